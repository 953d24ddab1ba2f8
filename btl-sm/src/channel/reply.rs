//! When to look for the reply to a frame of a few cache lines.
//!
//! Such a reply comes in the baton and the cell that have just left. Its [`Pace`] travels with the
//! frames, because two ends that had a delay each would push each other's up. For the same reason
//! it rises only when both were early: an end whose pauses are shorter is early at any delay.

use base::cache;

use super::{Channel, Pace, Whereabouts};
use crate::ring::{Body, LINE};

/// From this length a reply takes too long to write, and is not awaited in this way.
pub const LONG_FRAME_BYTES: usize = btl::LONG_BYTES + LINE;

impl Pace {
    fn of(body: &Body) -> Option<Self> {
        match Whereabouts::read(&body.bytes) {
            Whereabouts::Cells(_, pace) if body.inline().is_none() => Some(pace),
            _ => None,
        }
    }
}

impl Channel {
    /// Whether [`await_reply`](Self::await_reply) would have anything to do.
    #[inline(always)]
    pub fn expects_long_reply(&self) -> bool {
        self.answerable.is_some()
    }

    /// Spins until a frame has come, for a moment at most. It takes none.
    #[inline(never)]
    pub fn await_reply(&mut self) {
        let (Some(cell), Some(&baton)) = (self.answerable.take(), self.batons.get(self.held))
        else {
            return;
        };
        if self.pace.pauses() != 0 {
            self.pace.sit_out();
            cache::claim(baton.as_ptr().cast());
            cache::claim_all(cell.as_ptr());
        }
        let looks = self.look_for(baton);
        let theirs = self.has_next(baton).then(|| self.with_body(baton, Pace::of)).flatten();
        let Some((pace, looks)) = theirs.zip(looks) else {
            self.pace = self.pace.after_surprise();
            return;
        };
        if looks != 0 {
            // Lines that were only read would have to be asked for again before the next frame.
            cache::claim_all(cell.as_ptr());
        }
        self.pace = pace.after_look(looks != 0);
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::super::tests::pair;
    use super::*;
    use crate::cells::Fit;

    fn send(channel: &mut Channel, len: usize) {
        assert!(channel.push(0, len, Fit::default(), |out| out.fill(0xff)));
    }

    #[test]
    fn a_reply_of_the_same_kind_brings_its_pace_and_anything_else_halves_it() {
        for (reply, pace) in [(Some(200), 499), (Some(8), 50), (None, 50)] {
            let (mut a, mut b) = pair(4, 1024);
            (a.pace, b.pace) = (Pace(100), Pace(500));
            send(&mut a, 100);
            b.pop(|_, _| ()).unwrap();
            reply.inspect(|&len| send(&mut b, len));
            assert!(a.expects_long_reply());
            a.await_reply();
            assert!(!a.expects_long_reply());
            assert_eq!((a.pace, a.pop(|_, bytes| bytes.len())), (Pace(pace), reply));
        }
    }

    #[test]
    fn frames_that_cross_are_no_replies() {
        let (mut a, mut b) = pair(4, 1024);
        (a.pace, b.pace) = (Pace(100), Pace(500));
        send(&mut a, 100);
        send(&mut b, 100);
        a.await_reply();
        assert_eq!(a.pace, Pace(50));
    }
}
