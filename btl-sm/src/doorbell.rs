//! The one socket of a rank, through which its neighbours wake it and hand it the segment.
//!
//! It is a datagram socket in the abstract namespace, so it leaves no file and can be waited on
//! together with other descriptors, which a futex cannot. Anyone on the host can see its name, so
//! every datagram opens with a random key that only the job knows. A socket filter has the kernel
//! drop all others before they take a place in the queue.

use std::io::{ErrorKind, IoSlice, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use base::fd::{Private, retry, wait_readable};
use base::{Deadline, OsContext, Result, random_bytes};
use nix::sys::socket::{
    self, AddressFamily, ControlMessage, ControlMessageOwned, MsgFlags, SockFlag, SockType,
    UnixAddr,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Address {
    pub name: [u8; 16],
    pub key: [u8; 16],
}

impl Address {
    fn socket(&self) -> UnixAddr {
        let name = format!("keel-{:032x}", u128::from_le_bytes(self.name));
        UnixAddr::new_abstract(name.as_bytes()).expect("the name is short")
    }
}

pub struct Doorbell {
    socket: Private<OwnedFd>,
    address: Address,
}

fn datagram_socket() -> nix::Result<Private<OwnedFd>> {
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    socket::socket(AddressFamily::Unix, SockType::Datagram, flags, None).map(Private::new)
}

impl Doorbell {
    pub fn new() -> Result<Self> {
        let address = Address { name: random_bytes()?, key: random_bytes()? };
        let socket = datagram_socket().cannot("open a local socket")?;
        admit_only(socket.as_fd(), address.key);
        socket::bind(socket.as_raw_fd(), &address.socket()).cannot("name a local socket")?;
        Ok(Self { socket, address })
    }

    pub fn address(&self) -> Address {
        self.address
    }

    /// Wakes the owner of `to`. One that has gone, or whose queue is full, needs no waking.
    pub fn ring(&self, to: &Address) {
        let _ = self.send(to, &[]);
    }

    /// Whether the owner of `to` has ended. With no key the datagram wakes nobody. Unlike a process
    /// id, the name means the same in every container and is never given out again.
    pub fn is_gone(&self, to: &Address) -> bool {
        let name = to.socket();
        socket::sendto(self.socket.as_raw_fd(), &[], &name, MsgFlags::MSG_NOSIGNAL)
            == Err(nix::Error::ECONNREFUSED)
    }

    pub fn hand_over(&self, to: &Address, file: BorrowedFd) -> std::io::Result<()> {
        self.send(to, &[ControlMessage::ScmRights(&[file.as_raw_fd()])])
    }

    fn send(&self, to: &Address, extras: &[ControlMessage]) -> std::io::Result<()> {
        let (key, name) = ([IoSlice::new(&to.key)], to.socket());
        let send_from = |from: &OwnedFd| {
            retry(|| {
                socket::sendmsg(from.as_raw_fd(), &key, extras, MsgFlags::MSG_NOSIGNAL, Some(&name))
            })
        };
        match send_from(&self.socket) {
            // Datagrams that others have yet to read count against the socket that sent them.
            Err(error) if error.kind() == ErrorKind::WouldBlock => send_from(&*datagram_socket()?),
            result => result,
        }
        .map(drop)
    }

    /// Forgets one ring, if there was one.
    pub fn silence(&self) {
        let _ = socket::recv(self.socket.as_raw_fd(), &mut [], MsgFlags::empty());
    }

    /// Waits for a file from [`hand_over`](Self::hand_over); `None` if the deadline passes.
    pub fn accept_file(&self, deadline: Deadline) -> std::io::Result<Option<Private<OwnedFd>>> {
        while wait_readable(&self.socket, deadline)? {
            let mut key = [0; 16];
            let mut extras = nix::cmsg_space!(RawFd);
            let mut parts = [IoSliceMut::new(&mut key)];
            let flags = MsgFlags::MSG_CMSG_CLOEXEC;
            let message = socket::recvmsg::<()>(
                self.socket.as_raw_fd(),
                &mut parts,
                Some(&mut extras),
                flags,
            )?;
            // The kernel cuts the extras short when it has no descriptor left to give.
            let mut files: Vec<_> = (message.cmsgs().map_err(|_| nix::Error::EMFILE)?)
                .flat_map(|extra| match extra {
                    ControlMessageOwned::ScmRights(fds) => fds,
                    _ => Vec::new(),
                })
                // SAFETY: the kernel has just made these descriptors, for this call alone.
                .map(|fd| Private::new(unsafe { OwnedFd::from_raw_fd(fd) }))
                .collect();
            if key == self.address.key && files.len() == 1 {
                return Ok(files.pop());
            }
            if deadline.has_passed() {
                break;
            }
        }
        Ok(None)
    }
}

impl AsFd for Doorbell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

/// Where a sandbox refuses filters, a stranger can cause needless wake-ups and nothing else:
/// `accept_file` checks the key too.
fn admit_only(socket: BorrowedFd, key: [u8; 16]) {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, sock_filter};
    let step = |code: u32, skip_if_false: u8, k: u32| sock_filter {
        code: code as u16,
        jt: 0,
        jf: skip_if_false,
        k,
    };
    let mut program = Vec::new();
    for (index, word) in (0..).zip(key.as_chunks().0) {
        program.push(step(BPF_LD | BPF_W | BPF_ABS, 0, 4 * u32::from(index)));
        program.push(step(BPF_JMP | BPF_JEQ | BPF_K, 7 - 2 * index, u32::from_be_bytes(*word)));
    }
    program.extend([step(BPF_RET | BPF_K, 0, u32::MAX), step(BPF_RET | BPF_K, 0, 0)]);
    let filter = libc::sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr() };
    // SAFETY: `filter` and the program that it points to outlive the call, which copies them.
    unsafe {
        libc::setsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_ATTACH_FILTER,
            (&raw const filter).cast(),
            size_of_val(&filter) as libc::socklen_t,
        );
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::time::Duration;

    use super::*;

    fn is_ringing(bell: &Doorbell) -> bool {
        wait_readable(bell, Deadline::after(Duration::ZERO)).unwrap()
    }

    #[test]
    fn a_key_with_any_wrong_byte_neither_rings_nor_hands_over() {
        let (bell, stranger) = (Doorbell::new().unwrap(), Doorbell::new().unwrap());
        for byte in 0..16 {
            let mut guess = bell.address();
            guess.key[byte] ^= 1;
            stranger.ring(&guess);
            stranger.hand_over(&guess, stranger.as_fd()).unwrap();
        }
        assert!(!is_ringing(&bell));
        stranger.ring(&bell.address());
        assert!(is_ringing(&bell));
        bell.silence();
        assert!(!is_ringing(&bell));
    }

    #[test]
    fn unread_rings_to_many_neighbours_do_not_use_up_the_bell() {
        let ringer = Doorbell::new().unwrap();
        socket::setsockopt(&ringer, socket::sockopt::SndBuf, &0).unwrap();
        let bells: Vec<_> = (0..50).map(|_| Doorbell::new().unwrap()).collect();
        bells.iter().for_each(|bell| ringer.ring(&bell.address()));
        assert!(bells.iter().all(is_ringing));
    }
}
