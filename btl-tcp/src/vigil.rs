//! Tells a host that has fallen silent from an outage that has passed, while bytes wait for it.
//!
//! Keep-alive is off while bytes wait, and `TCP_USER_TIMEOUT` would also give up on a process that
//! is only stopped. Nor is the kernel's own silence proof: unless it can be hurried it doubles its
//! pauses, and may not have tried since the outage ended. So a fresh connection is tried too, which
//! a live host takes or refuses at once.

use std::io::ErrorKind;
use std::time::{Duration, Instant};

use base::{Deadline, Error};

use crate::socket::Socket;

pub const SILENT: &str = "its host has stopped answering (KEEL_TIMEOUT)";

/// Whether a peer was lost because its host answers nothing.
pub fn is_silence(cause: &Error) -> bool {
    cause.message().ends_with(SILENT)
}

/// The kernel knocks twice in this time.
const KNOCK_FOR: Duration = Duration::from_millis(1200);
/// The kernel's clock is coarser than ours.
const TICK: Duration = Duration::from_millis(20);
const ROUND_TRIP: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Vigil {
    silence: Option<Box<Silence>>,
    is_hurrying: bool,
}

struct Silence {
    since: Instant,
    stage: Stage,
}

enum Stage {
    Young,
    Knocking(Option<Socket>, Deadline),
    /// The host answered when the connection had been tried so often.
    Reprieved(u8),
    /// It has been tried again since, so only something between the hosts can bar it.
    Retried(Deadline),
}

impl Vigil {
    /// For a connection that has been kept alive and idle until now, so that the probes that it has
    /// missed count too.
    pub fn resume(&mut self, socket: &Socket) {
        let (tries, quiet_for) = socket.unanswered();
        let since = Instant::now().checked_sub(quiet_for).filter(|_| tries > 0);
        self.silence = since.map(|since| Box::new(Silence { since, stage: Stage::Young }));
    }

    /// To be asked every second or sooner, until the vigil [is over](Self::is_over).
    pub fn is_silent(&mut self, socket: &Socket, timeout: Duration) -> bool {
        let (tries, quiet_for) = socket.unanswered();
        let hurries = tries > 0 && !socket.is_acknowledged();
        if std::mem::replace(&mut self.is_hurrying, hurries) != hurries {
            // The kernel counts its tries in a byte.
            socket.hurry(hurries.then_some(timeout / 100));
        }
        self.silence.take_if(|silence| quiet_for + TICK < silence.since.elapsed() || tries == 0);
        if tries == 0 {
            return false;
        }
        let new = || Box::new(Silence { since: Instant::now(), stage: Stage::Young });
        let Silence { since, stage } = &mut **self.silence.get_or_insert_with(new);
        match stage {
            Stage::Young if since.elapsed() >= timeout => {
                let knock = socket.peer().and_then(|address| Socket::connect(address).ok());
                *stage = Stage::Knocking(knock, Deadline::after(KNOCK_FOR));
            }
            Stage::Knocking(Some(knock), _) if is_answered(knock) => {
                *stage = Stage::Reprieved(tries);
            }
            Stage::Reprieved(then) if tries != *then => {
                *stage = Stage::Retried(Deadline::after(ROUND_TRIP));
            }
            Stage::Young | Stage::Reprieved(_) => {}
            Stage::Knocking(_, deadline) | Stage::Retried(deadline) => {
                return deadline.has_passed();
            }
        }
        false
    }

    /// Whether all that was sent is acknowledged, and the socket is as it was before.
    pub fn is_over(&self, socket: &Socket) -> bool {
        !self.is_hurrying && socket.is_acknowledged()
    }
}

fn is_answered(knock: &Socket) -> bool {
    knock.is_connected().unwrap_or_else(|cause| cause.kind() == ErrorKind::ConnectionRefused)
}
