//! Tells a host that has fallen silent from an outage that has passed, while bytes wait for it.
//!
//! Keep-alive is off while bytes wait, and `TCP_USER_TIMEOUT` would also give up on a process that
//! is only stopped. Nor is the kernel's own silence proof: it doubles its pauses, so it may not have
//! tried since the outage ended. So the last word is with a fresh connection, which a live host
//! takes or refuses at once.

use std::io::ErrorKind;
use std::time::{Duration, Instant};

use base::Deadline;

use crate::socket::Socket;

pub const SILENT: &str = "its host has stopped answering (KEEL_TIMEOUT)";

/// The kernel knocks twice in this time.
const KNOCK_FOR: Duration = Duration::from_millis(1200);

#[derive(Default)]
pub struct Vigil(Option<Box<Silence>>);

struct Silence {
    since: Instant,
    stage: Stage,
}

enum Stage {
    Young,
    Knocking(Option<Socket>, Deadline),
    /// The host answered when the connection had been tried so often.
    Reprieved(u8),
}

impl Vigil {
    /// To be asked every second or sooner, until all that was sent is acknowledged.
    pub fn is_silent(&mut self, socket: &Socket, timeout: Duration) -> bool {
        let (tries, quiet_for) = socket.unanswered();
        self.0.take_if(|silence| tries == 0 || quiet_for < silence.since.elapsed());
        if tries == 0 {
            return false;
        }
        let new = || Box::new(Silence { since: Instant::now(), stage: Stage::Young });
        let Silence { since, stage } = &mut **self.0.get_or_insert_with(new);
        match stage {
            Stage::Young if since.elapsed() >= timeout => {
                let knock = socket.peer().and_then(|address| Socket::connect(address).ok());
                *stage = Stage::Knocking(knock, Deadline::after(KNOCK_FOR));
            }
            Stage::Young => {}
            Stage::Knocking(Some(knock), _) if is_answered(knock) => {
                *stage = Stage::Reprieved(tries);
            }
            Stage::Knocking(_, deadline) => return deadline.has_passed(),
            // A whole try has failed since, so something between the hosts bars this connection.
            Stage::Reprieved(then) => return tries.saturating_sub(*then) >= 2,
        }
        false
    }
}

fn is_answered(knock: &Socket) -> bool {
    knock.is_connected().unwrap_or_else(|cause| cause.kind() == ErrorKind::ConnectionRefused)
}
