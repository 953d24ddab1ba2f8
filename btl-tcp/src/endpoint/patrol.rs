//! The losses that no descriptor shows: a host that has fallen silent, and a peer that has said
//! goodbye and then stopped waiting for ours.

use std::io::ErrorKind;

use btl::Sink;

use super::TcpEndpoint;
use super::link::{Link, State};

/// More reads than it takes to empty a socket, so that a peer that still sends cannot prolong them.
const LAST_READS: usize = 1 << 16;

impl TcpEndpoint {
    pub(super) fn keep_alive(&mut self, index: usize) {
        let link = &mut self.links[index];
        link.is_kept_alive = true;
        if let Some(connection) = link.connection() {
            // Without it the link works too, and a silent host is noticed by whoever sends to it.
            let _ = connection.socket.keep_alive(self.timeout);
        }
    }

    pub(super) fn inspect(&mut self, index: usize, sink: &mut impl Sink) {
        let Link { state: State::Open(connection), vigil, is_kept_alive, .. } =
            &mut self.links[index]
        else {
            return;
        };
        let socket = &connection.socket;
        vigil.take_if(|vigil| !*is_kept_alive && vigil.is_over(socket));
        if vigil.as_mut().is_some_and(|vigil| vigil.is_silent(socket, self.timeout)) {
            self.break_off(index, &ErrorKind::TimedOut.into(), sink);
        } else if connection.inbox.heard_goodbye
            && let Err(cause) = socket.receive(&mut [0])
        {
            self.break_off(index, &cause, sink);
        }
    }

    /// Delivers all that the kernel holds of a link.
    pub(super) fn drain(&mut self, index: usize, sink: &mut impl Sink) {
        let Link { peer, state: State::Open(connection), .. } = &mut self.links[index] else {
            return;
        };
        for _ in 0..LAST_READS {
            let was_paused = connection.inbox.paused;
            match connection.inbox.read(&connection.socket, *peer, sink) {
                Ok(moved) if moved || was_paused => {}
                _ => break,
            }
        }
    }
}
