//! A non-blocking TCP socket that raises no signal and is not inherited.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::ptr::null;
use std::time::Duration;

use base::fd::Private;
use libc::{c_long, iovec};
use socket2::{Domain, TcpKeepalive, Type};

const LONGEST_TIMEOUT: Duration = Duration::from_millis(i32::MAX as u64);

#[derive(Debug)]
pub struct Socket(Private<socket2::Socket>);

impl Socket {
    fn new(address: SocketAddr) -> io::Result<Self> {
        let domain = Domain::for_address(address);
        Ok(Self(Private::new(socket2::Socket::new(domain, Type::STREAM.nonblocking(), None)?)))
    }

    #[cfg(any(test, feature = "fuzz"))]
    pub(crate) fn stand_in(stream: std::os::unix::net::UnixStream) -> Self {
        Self(Private::new(stream.into()))
    }

    /// Listens on a port of the kernel's choice.
    pub(crate) fn listen(loopback_only: bool) -> io::Result<(Self, SocketAddr)> {
        if loopback_only {
            return Self::listen_at((Ipv4Addr::LOCALHOST, 0).into());
        }
        Self::listen_at((Ipv6Addr::UNSPECIFIED, 0).into())
            .or_else(|_| Self::listen_at((Ipv4Addr::UNSPECIFIED, 0).into()))
    }

    fn listen_at(address: SocketAddr) -> io::Result<(Self, SocketAddr)> {
        let socket = Self::new(address)?;
        if address.is_ipv6() {
            socket.0.set_only_v6(false)?;
        }
        socket.0.bind(&address.into())?;
        // The kernel cuts this down to the longest queue that it allows.
        socket.0.listen(i32::MAX)?;
        let bound = socket.0.local_addr()?.as_socket().ok_or(ErrorKind::AddrNotAvailable)?;
        Ok((socket, bound))
    }

    pub(crate) fn accept(&self) -> io::Result<Self> {
        let (socket, _) = self.0.accept4(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK)?;
        Ok(Self(Private::new(socket)))
    }

    /// Begins to connect. The socket becomes writable when [`Self::is_connected`] has news.
    pub(crate) fn connect(address: SocketAddr) -> io::Result<Self> {
        let socket = Self::new(address)?;
        match socket.0.connect(&address.into()) {
            Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
            _ => Ok(socket),
        }
    }

    pub(crate) fn is_connected(&self) -> io::Result<bool> {
        self.0.take_error()?.map_or_else(|| Ok(self.0.peer_addr().is_ok()), Err)
    }

    /// Sets the options of a connection that is to carry frames.
    pub fn tune(&self) -> io::Result<()> {
        self.0.set_tcp_nodelay(true)?;
        if self.peer().is_some_and(|address| address.ip().to_canonical().is_loopback()) {
            // Loopback has no congestion, and a default that paces, as BBR does, only slows it.
            // Where the choice is forbidden the default still works.
            let _ = self.0.set_tcp_congestion(b"reno");
        }
        Ok(())
    }

    /// Makes an idle connection fail once the other end's kernel has been silent for `timeout`. The
    /// probes span all of that, so no shorter outage can take them all.
    pub fn keep_alive(&self, timeout: Duration) -> io::Result<()> {
        let pause = (timeout.as_secs() / 60).clamp(1, i16::MAX as u64);
        let probes = (timeout.as_secs_f64() / pause as f64).ceil().min(126.) as u32 + 1;
        let pause = Duration::from_secs(pause);
        let keepalive = TcpKeepalive::new().with_time(pause).with_interval(pause);
        self.0.set_tcp_keepalive(&keepalive.with_retries(probes))
    }

    /// Makes the connection fail after so long a silence, idle or not. It is only for a handshake:
    /// it would also give up on a process that is stopped with its buffer full.
    pub(crate) fn bound_silence(&self, timeout: Option<Duration>) -> io::Result<()> {
        self.0.set_tcp_user_timeout(timeout.map(|timeout| timeout.min(LONGEST_TIMEOUT)))?;
        timeout.map_or_else(|| self.0.set_keepalive(false), |timeout| self.keep_alive(timeout))
    }

    /// Has the kernel try again after at most `pause`, and never give up by itself; or undoes that.
    /// Before Linux 6.15 it keeps its pauses.
    pub(crate) fn hurry(&self, pause: Option<Duration>) {
        const TCP_RTO_MAX_MS: libc::c_int = 44;
        let millis = pause.map_or(u128::MAX, |it| it.as_millis()).clamp(1000, 120_000) as u32;
        let _ = self.0.set_tcp_user_timeout(pause.map(|_| LONGEST_TIMEOUT));
        // SAFETY: the option takes one `int`, and may be refused.
        unsafe {
            let value = (&raw const millis).cast();
            libc::setsockopt(self.0.as_raw_fd(), libc::SOL_TCP, TCP_RTO_MAX_MS, value, 4);
        }
    }

    /// Resets the connections that wait to be accepted, and refuses any more.
    pub(crate) fn stop_listening(&self) {
        let _ = self.0.shutdown(std::net::Shutdown::Read);
    }

    pub fn peer(&self) -> Option<SocketAddr> {
        self.0.peer_addr().ok()?.as_socket()
    }

    /// How often the kernel has asked in vain, and how long ago it was last answered.
    pub fn unanswered(&self) -> (u8, Duration) {
        let mut len = size_of::<libc::tcp_info>() as libc::socklen_t;
        // SAFETY: the structure is all integers, and the kernel writes at most `len` bytes of it.
        let info = unsafe {
            let mut info: libc::tcp_info = std::mem::zeroed();
            let into = (&raw mut info).cast();
            libc::getsockopt(self.0.as_raw_fd(), libc::SOL_TCP, libc::TCP_INFO, into, &raw mut len);
            info
        };
        let tries = info.tcpi_retransmits.max(info.tcpi_probes);
        (tries, Duration::from_millis(info.tcpi_last_ack_recv.into()))
    }

    /// Whether the other end's kernel has acknowledged every byte that was sent.
    pub fn is_acknowledged(&self) -> bool {
        let mut bytes: libc::c_int = 0;
        // SAFETY: the request writes one `int`.
        unsafe {
            libc::ioctl(self.0.as_raw_fd(), libc::TIOCOUTQ, &raw mut bytes) == 0 && bytes == 0
        }
    }

    /// Returns how many bytes came, which is zero if none is waiting. The end of the stream is
    /// the error [`ErrorKind::UnexpectedEof`].
    #[inline]
    pub fn receive(&self, into: &mut [u8]) -> io::Result<usize> {
        // SAFETY: a slice is valid for writes of its length.
        unsafe { self.receive_raw(into.as_mut_ptr(), into.len()) }
    }

    /// [`Self::receive`] for memory that may be uninitialised.
    ///
    /// # Safety
    /// `into` is valid for writes of `len` bytes.
    #[inline]
    pub(crate) unsafe fn receive_raw(&self, into: *mut u8, len: usize) -> io::Result<usize> {
        debug_assert!(len > 0, "an empty read looks like the end of the stream");
        let none = null::<u8>();
        // SAFETY: the caller vouches for the buffer, and no address is asked for.
        match unsafe { libc::syscall(libc::SYS_recvfrom, self.number(), into, len, 0, none, none) }
        {
            0 => Err(ErrorKind::UnexpectedEof.into()),
            result => count(result),
        }
    }

    /// Returns how many bytes the kernel took, which is zero if it has no room.
    #[inline]
    pub fn send(&self, bytes: &[u8]) -> io::Result<usize> {
        let (data, len, flags) = (bytes.as_ptr(), bytes.len(), libc::MSG_NOSIGNAL);
        // SAFETY: a slice is valid for reads of its length, and no address is given.
        count(unsafe {
            libc::syscall(libc::SYS_sendto, self.number(), data, len, flags, null::<u8>(), 0)
        })
    }

    /// [`Self::send`] for several pieces.
    ///
    /// # Safety
    /// Every piece is valid for reads.
    pub(crate) unsafe fn send_pieces(&self, pieces: &mut [iovec]) -> io::Result<usize> {
        // SAFETY: all zeros is an empty header, and the caller vouches for the pieces.
        count(unsafe {
            let mut header: libc::msghdr = std::mem::zeroed();
            header.msg_iov = pieces.as_mut_ptr();
            header.msg_iovlen = pieces.len() as _;
            libc::syscall(libc::SYS_sendmsg, self.number(), &raw const header, libc::MSG_NOSIGNAL)
        })
    }

    /// The data path calls the kernel by number. The C library's wrappers are cancellation points,
    /// which cost locked instructions and would let a thread end halfway through a frame.
    fn number(&self) -> c_long {
        self.0.as_raw_fd().into()
    }
}

/// Whether it is descriptors that have run out.
pub fn is_shortage(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
}

#[inline]
fn count(result: c_long) -> io::Result<usize> {
    usize::try_from(result).or_else(|_| match nix::Error::last() {
        // A call that never sleeps is not interrupted, and if it were the next poll repeats it.
        nix::Error::EAGAIN | nix::Error::EINTR => Ok(0),
        error => Err(error.into()),
    })
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
