//! When a rank that is stuck gives more credit to senders that are starved of it.

use std::time::{Duration, Instant};

use pml::{Relief, Urgency};

use super::Engine;

/// How long nothing must move before starved senders that a receive waits for get more credit,
/// and before all of them do.
const STUCK_ON_SENDER: Duration = Duration::from_millis(10);
const STUCK_ON_ANYTHING: Duration = Duration::from_secs(1);

/// How long the engine has been stuck with senders starved of credit.
#[derive(Default)]
pub(super) struct Stall {
    since: Option<Instant>,
    tried: Option<Urgency>,
    warned_of_growth: bool,
    warned_of_cap: bool,
}

impl Stall {
    #[inline(always)]
    pub(super) fn end(&mut self) {
        self.since = None;
    }
}

impl Engine {
    /// Gives starved senders more credit once nothing has moved for a while. Returns how soon to
    /// call it again.
    #[inline]
    pub(super) fn relieve_if_stuck(&mut self) -> Option<Duration> {
        if self.link.pml.has_starved_senders() { self.relieve() } else { None }
    }

    #[cold]
    fn relieve(&mut self) -> Option<Duration> {
        let since = *self.stall.since.get_or_insert_with(|| {
            self.stall.tried = None;
            Instant::now()
        });
        let (urgency, due) = match self.stall.tried {
            None => (Urgency::Awaited, STUCK_ON_SENDER),
            Some(Urgency::Awaited) => (Urgency::All, STUCK_ON_ANYTHING),
            Some(Urgency::All) => return None,
        };
        if let Some(remaining) = due.checked_sub(since.elapsed()) {
            return Some(remaining);
        }
        self.stall.tried = Some(urgency);
        match self.link.pml.relieve(&mut self.link.net, urgency) {
            Relief::Granted(sender)
                if !std::mem::replace(&mut self.stall.warned_of_growth, true) =>
            {
                crate::lifecycle::say(format_args!(
                    "warning: {sender} has sent more unreceived messages than KEEL_BUFFER allows \
                     while this rank waits for something else; buffering more, up to KEEL_BUFFER_MAX"
                ));
            }
            Relief::Refused(sender) if !std::mem::replace(&mut self.stall.warned_of_cap, true) => {
                crate::lifecycle::say(format_args!(
                    "warning: unreceived messages have filled KEEL_BUFFER_MAX, so {sender} is held \
                     up; if the job is stuck, raise it or post the receives earlier"
                ));
            }
            _ => {}
        }
        Some(Duration::ZERO)
    }
}
