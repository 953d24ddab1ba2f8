//! The contract of a transport: move bytes to a peer, reliably and in order.
//!
//! A transport knows nothing of tags or communicators. It carries *frames*, each a kind and some
//! bytes that mean nothing to it, and optionally *direct transfers*, which go from one user
//! buffer to another with no copy in between.
//!
//! - **Order.** What [`Transport::send`] and [`Transport::send_direct`] accept for one peer
//!   arrives once, whole and in that order, unless the peer is reported [`Sink::lost`]. A direct
//!   transfer begins in its turn, but what follows may arrive before it has landed.
//! - **Nothing blocks.** A post is done or is to be retried. What is queued inside is bounded.
//! - **One caller.** The engine calls a transport from one thread at a time, but not always from
//!   the same one. Work that must go on without the engine belongs in a [`Service`].
//! - **No exit.** A transport prints nothing and never ends the process. Trouble with a peer
//!   goes to the sink, once, and later posts to that peer are refused.
//!
//! Every transport passes the suite in `conformance`.

#[cfg(feature = "conformance")]
pub mod conformance;
mod express;
mod loopback;
mod rdma;

use std::os::fd::BorrowedFd;
use std::time::Duration;

use base::{Error, Process, Result, Secret, Settings};
pub use express::{EXPRESS_BYTES, Express, Lane, MEDIUM_BYTES, Patience, Run};
pub use loopback::Loopback;
pub use rdma::{Access, DeviceBytes, Key, Pin, Rdma, Way};

/// Frame kinds are below this. A transport may use the rest for itself.
pub const KINDS: u8 = 128;

/// The name of the counter for connections that did not prove themselves.
pub const STRAYS: &str = "strays dropped";

/// The names of the counters for bytes that this process has pulled, and that peers have from it.
pub const PULLED_IN: &str = "bytes pulled from peers";
pub const PULLED_OUT: &str = "bytes pulled by peers";

/// The sizes that suit a transport.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The longest frame that holds a whole message, at least 1 KiB. Longer messages are cut into
    /// frames of this size, unless `pieces` says otherwise.
    pub frame_bytes: usize,
    /// The longest message worth sending before its receiver has asked for it.
    pub eager_bytes: usize,
    /// Whether [`Transport::send_direct`] may be called.
    pub direct: bool,
    /// If the receiver copies a piece out as soon as the sender has copied it in.
    pub pieces: Option<Pieces>,
    /// Whether one end may be able to [`pull`](Transport::pull) from the other.
    pub can_pull: bool,
}

/// How the payloads of a message's frames grow. All are whole cache lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pieces {
    /// With a header, it fits [`Limits::frame_bytes`].
    pub first: usize,
    /// A frame may have so much after its header, even if that exceeds [`Limits::frame_bytes`].
    pub longest: usize,
    /// Or so much, which is no less, where dozens of such are to follow. Only
    /// [`send_long`](Transport::send_long) takes such a frame.
    pub in_bulk: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Post {
    /// The transport has taken it.
    Done,
    /// There is no room now, or the peer is gone. Nothing was taken; poll and try again.
    Retry,
}

/// What a sink wants after a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Continue,
    /// Later frames from this peer are better left for the next poll. It is only advice.
    Pause,
}

/// What follows the header of a long frame.
pub enum Payload<'a> {
    Bytes(&'a [u8]),
    /// So many bytes, which the function writes.
    Packed(usize, &'a dyn Fn(&mut [u8])),
}

impl Payload<'_> {
    #[inline]
    pub fn size(&self) -> usize {
        match self {
            Self::Bytes(bytes) => bytes.len(),
            Self::Packed(len, _) => *len,
        }
    }

    #[inline]
    pub fn write(&self, out: &mut [u8]) {
        match self {
            Self::Bytes(bytes) => base::cache::copy_through(out, bytes),
            Self::Packed(_, pack) => pack(out),
        }
    }

    #[inline]
    pub fn write_after(&self, header: &[u8], out: &mut [u8]) {
        let (front, rest) = out.split_at_mut(header.len());
        front.copy_from_slice(header);
        self.write(rest);
    }
}

/// From this many bytes of payload, [`Transport::send_long`] is the better way to post a frame.
pub const LONG_BYTES: usize = 4096;

/// Contiguous bytes to be moved without a copy.
#[derive(Clone, Copy, Debug)]
pub struct Direct {
    pub data: *const u8,
    /// Any number above zero.
    pub len: usize,
    /// Names the transfer in the sender's [`Sink::sent`].
    pub source: u32,
    /// Names the transfer in the receiver's [`Sink::landing`] and [`Sink::landed`].
    pub target: u32,
}

/// A message that lies in a peer's memory.
pub struct Pull<'a> {
    pub address: usize,
    pub into: &'a mut [u8],
    /// How much of it has been copied.
    pub done: usize,
}

/// Where a transport reports what it finds while it is polled.
///
/// # Safety
/// A pointer returned by `landing` is valid for writes of `len` bytes until the transport calls
/// `landed` for that target or `lost` for that peer, or is dropped.
pub unsafe trait Sink {
    /// A whole frame. The bytes have no particular alignment.
    fn frame(&mut self, from: Process, kind: u8, bytes: &[u8]) -> Flow;

    /// Takes as many frames as need no call. A transport may offer it those that follow a first in a
    /// stream, and is done with the peer for this poll if any is taken.
    #[inline(always)]
    fn run(&mut self, _from: Process, _frames: impl Run) {}

    /// Where a direct transfer is to be written. `None` means that nobody asked for it, and the
    /// transport then gives the peer up as lost.
    fn landing(&mut self, from: Process, target: u32, len: usize) -> Option<*mut u8>;

    /// Writes part of a landing that has come by copy after all. A transport that gives out a
    /// [`Pin`] never does so itself.
    ///
    /// # Safety
    /// The place is within the landing of `target`.
    unsafe fn store(&mut self, _from: Process, _target: u32, place: *mut u8, bytes: &[u8]) {
        // SAFETY: the caller's promise.
        unsafe { place.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) }
    }

    /// The last byte of a direct transfer has been written.
    fn landed(&mut self, from: Process, target: u32);

    /// The data of a direct transfer is no longer needed.
    fn sent(&mut self, to: Process, source: u32);

    /// The peer cannot be reached any more, and did not say goodbye. The transport has let go of
    /// the memory of every direct transfer to or from it.
    ///
    /// A transport that has failed as a whole first reports this process itself.
    fn lost(&mut self, peer: Process, cause: Error);

    /// Something that the user should hear once, in words that are the same on every rank.
    fn warn(&mut self, _warning: &str) {}
}

/// The data path.
pub trait Transport {
    /// The limits towards `peer`. They never change.
    fn limits(&mut self, peer: Process) -> Limits;

    /// For a peer whose limits have been asked, if the transport is [`Express`] towards it.
    fn lane(&mut self, _peer: Process) -> Option<Lane> {
        None
    }

    /// Posts a frame of `len` bytes, from zero to what its [`Limits`] allow, which `fill` writes in
    /// place. `fill` runs exactly when the result is [`Post::Done`].
    ///
    /// A transport may hold a frame back to gather it with the next, but no longer than until the
    /// next [`poll`](Self::poll) or [`flush`](Self::flush).
    fn send(&mut self, to: Process, kind: u8, len: usize, fill: impl FnOnce(&mut [u8])) -> Post;

    /// The same as [`send`](Self::send), but lets the transport choose how the bytes are copied.
    /// The last argument is a hint that the next frame will go on where this one ends.
    fn send_long(
        &mut self,
        to: Process,
        kind: u8,
        header: &[u8],
        payload: &Payload,
        _is_continued: bool,
    ) -> Post {
        self.send(to, kind, header.len() + payload.size(), |out| payload.write_after(header, out))
    }

    /// Posts a direct transfer.
    ///
    /// # Safety
    /// After [`Post::Done`] the bytes stay valid and unchanged until [`Sink::sent`] or
    /// [`Sink::lost`] reports them, or the transport is dropped.
    unsafe fn send_direct(&mut self, to: Process, transfer: Direct) -> Post {
        unreachable!("{transfer:?} to {to} over a transport whose limits forbid it")
    }

    /// Whether a message of `len` bytes would come sooner by [`pull`](Self::pull). If not, the
    /// caller asks for it in frames.
    fn prefers_pull(&mut self, _from: Process, _len: usize) -> bool {
        false
    }

    /// Copies a bounded part of what is left, with no help from the peer, and gives where that ends.
    /// After `None` the place for the message may hold anything.
    fn pull(&mut self, _from: Process, _message: Pull) -> Option<usize> {
        None
    }

    /// Lets direct transfers with `peer` use a GPU's memory, if the hardware can reach that.
    ///
    /// # Safety
    /// The bytes stay allocated for as long as the result is kept.
    unsafe fn pin(&mut self, _peer: Process, _bytes: DeviceBytes) -> Option<Pin> {
        None
    }

    /// Starts whatever was held back on its way. It costs one test when nothing was.
    #[inline]
    fn flush(&mut self) {}

    /// Moves a bounded amount in both directions, and says whether anything moved.
    fn poll(&mut self, sink: &mut impl Sink) -> bool;

    /// True only if a poll now would find nothing to do. It is a few loads, with no call.
    #[inline]
    fn is_quiet(&self) -> bool {
        false
    }

    /// Whether something that was accepted still needs polling to leave this process. It is asked
    /// at the end of every MPI call, so it must be a load and no more.
    #[inline]
    fn has_unsent(&self) -> bool {
        false
    }
}

/// What a transport to other processes adds to the data path: choosing it, sleeping on it and
/// closing it.
pub trait Endpoint: Transport {
    /// Says whether this transport reaches `peer`, and if so readies it for posts. The engine
    /// calls it once, before the first post to that peer; frames may arrive from a peer earlier.
    /// It makes no connection, and asks `cards` only if it must.
    fn reach(&mut self, peer: Process, cards: &dyn Cards) -> Result<bool>;

    /// Makes sure that the end of a peer that was reached is reported, even if nothing is ever sent.
    /// The class is `ProcAborted` if the peer had closed its transport.
    fn watch(&mut self, peer: Process);

    /// Looks for the losses that no descriptor shows. It makes system calls, so the engine calls it
    /// only a few times a second.
    fn patrol(&mut self, sink: &mut impl Sink);

    /// For a peer that is known to be gone, reached or not: delivers what has arrived from it, and
    /// lets go of its direct transfers. The caller then reports it lost, and posts to it no more.
    fn abandon(&mut self, peer: Process, sink: &mut impl Sink);

    /// Prepares for sleep. True promises that [`wake_fd`](Self::wake_fd) is readable whenever a
    /// poll would move something or a refused post would now be taken, until the next `disarm`.
    /// False means that the caller should poll instead. Arming twice is harmless.
    fn arm(&mut self) -> bool;

    /// Ends the promise of `arm`. The engine may post and poll before it disarms.
    fn disarm(&mut self);

    /// The same descriptor for the transport's whole life. It is only waited on, never read.
    fn wake_fd(&self) -> BorrowedFd<'_>;

    /// Begins to say goodbye. Nothing is posted afterwards; the engine polls and sleeps as usual
    /// until [`is_closed`](Self::is_closed), or until its own deadline.
    fn close(&mut self) {}

    /// Whether dropping the transport now would lose nothing that it accepted.
    fn is_closed(&self) -> bool {
        true
    }

    /// Whether all that was accepted would arrive even if this process ended now. If not, there is
    /// news when that changes.
    fn may_exit(&mut self) -> bool {
        !self.has_unsent()
    }

    /// Less than [`is_closed`](Self::is_closed), for peers that may compute for hours before they
    /// answer goodbye: their hosts have every byte. No descriptor signals it.
    fn has_delivered(&mut self) -> bool {
        self.may_exit()
    }

    /// Named totals, for `KEEL_VERBOSE`.
    fn counters(&self) -> Vec<(&'static str, u64)>;
}

/// The part of a transport that runs on the service thread, without the engine.
pub trait Service: Send {
    /// Readable when `run` has work. The same descriptor for the service's whole life.
    fn fd(&self) -> BorrowedFd<'_>;

    /// Does a bounded amount of work without blocking, and returns how soon it must run again
    /// even if `fd` stays quiet.
    fn run(&mut self) -> Option<Duration>;
}

/// The addresses that the job's processes published for one transport. An address is called a
/// card; it is opaque to everyone but that transport, and at most [`CARD_BYTES`] long, not
/// counting that of another transport which it builds on.
pub trait Cards {
    /// `None` if `peer` does not have this transport. It may cost a round trip to the launcher.
    fn card(&self, peer: Process) -> Result<Option<Vec<u8>>>;
}

pub const CARD_BYTES: usize = 200;

/// What a transport is told about the job.
#[derive(Clone, Copy, Debug)]
pub struct Job<'a> {
    pub me: Process,
    pub size: u32,
    /// The processes that the launcher put on this host, ascending, `me` among them.
    pub neighbours: &'a [Process],
    pub secret: &'a Secret,
    pub settings: &'a Settings,
}

/// A transport between its probe and the exchange of cards.
pub trait Component: Sized {
    type Endpoint: Endpoint + Send;

    /// Whether a job on one host does without it, unless the user names it.
    const IS_FOR_OTHER_HOSTS: bool = false;

    /// Takes what the transport needs of this machine, or says why it cannot be used.
    /// `one_host` says that the launcher put every process of the job on this host.
    fn probe(settings: &Settings, one_host: bool) -> Result<Self>;

    /// What the probe has chosen, if it had a choice.
    fn choice(&self) -> Option<String> {
        None
    }

    fn card(&self) -> Vec<u8>;

    /// Called once every process has published its card. Any wait is under `KEEL_TIMEOUT`.
    fn start(self, job: Job, cards: &dyn Cards) -> Result<Started<Self::Endpoint>>;
}

pub struct Started<E> {
    pub endpoint: E,
    pub service: Option<Box<dyn Service>>,
}
