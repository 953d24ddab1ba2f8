//! The switchboard as a service of the service thread.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Duration;

use base::{OsContext, Poller, Result};
use btl::{Endpoint, Service};
use nix::sys::epoll::EpollFlags;
use parking_lot::Mutex;

use super::Switchboard;

/// Of the side channel.
const POLLS_PER_RUN: usize = 64;
const RESOLVE_EVERY: Duration = Duration::from_millis(100);

/// Runs a [`Switchboard`], and the side channel's own service.
pub struct Operator<S> {
    poller: Poller,
    board: Arc<Mutex<Switchboard<S>>>,
    side_service: Option<Box<dyn Service>>,
}

impl<S: Endpoint> Operator<S> {
    pub fn new(
        board: &Arc<Mutex<Switchboard<S>>>,
        side_service: Option<Box<dyn Service>>,
    ) -> Result<Self> {
        let (poller, held) = (Poller::new()?, board.lock());
        let fds = [held.side.wake_fd(), held.kit.queues.device.context.event_fd()];
        for fd in fds.into_iter().chain(side_service.as_ref().map(|service| service.fd())) {
            poller.add(fd, EpollFlags::EPOLLIN, 0).cannot("watch the adapter")?;
        }
        Ok(Self { poller, board: board.clone(), side_service })
    }
}

impl<S: Endpoint + Send> Service for Operator<S> {
    fn fd(&self) -> BorrowedFd<'_> {
        self.poller.as_fd()
    }

    fn run(&mut self) -> Option<Duration> {
        let due = self.side_service.as_mut().and_then(|service| service.run());
        let board = &mut *self.board.lock();
        if board.is_listening {
            board.read_events();
        }
        if !board.is_listening {
            self.poller.remove(board.kit.queues.device.context.event_fd());
        }
        board.try_one_again();
        board.side.disarm();
        let is_busy = (0..POLLS_PER_RUN).all(|_| board.with_side(S::poll));
        let is_quiet = !is_busy && board.side.arm();
        if board.is_closing {
            board.bulletin.news.ring(None);
        }
        let retry = (!board.unresolved.is_empty()).then_some(RESOLVE_EVERY);
        [due, retry, (!is_quiet).then_some(Duration::ZERO)].into_iter().flatten().min()
    }
}
