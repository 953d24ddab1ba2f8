//! Frames of a few cache lines that go one way while only short ones come back.
//!
//! A broadcast between barriers sends such a *lone* frame. Its sender has run out of cells but holds
//! a baton, so it lies in the data area and is probably waited for. Both ends know where the next will
//! lie. The sender takes those lines back at once, and the receiver asks for them together with the
//! baton, at a [`Pace`] of its own.

use std::hint::spin_loop;

use base::cache;

use super::{CLAIM_BYTES, Channel, Pace, Whereabouts};
use crate::ring::{Body, LINE};

/// Lines that are asked for too early have to go back to the sender. That outweighs the gain if more
/// of the last 32 first looks were in vain.
const MOST_EARLY: u32 = 8;

/// For a frame in the data area.
#[inline(always)]
pub fn is_lone(len: usize, is_in_baton: bool) -> bool {
    is_in_baton && len <= CLAIM_BYTES
}

/// What is left unused after a frame. The receiver's processor reads on past it, and would take the
/// next one's lines from the sender before they are written.
#[inline(always)]
pub fn gap(is_lone: bool, area_bytes: u32) -> u32 {
    if is_lone { (area_bytes / 16).min(1024) & !(LINE as u32 - 1) } else { 0 }
}

/// What a receiver knows of them.
#[derive(Default)]
pub struct Lone {
    /// The length of the last frame in the data area if that was one, until the next is awaited.
    len: u16,
    pace: Pace,
    /// A bit for each of the last waits, which is set if its first look was in vain.
    early: u32,
}

impl Lone {
    /// For 0, none is expected.
    #[inline(always)]
    pub fn expect(&mut self, len: usize) {
        self.len = len as u16;
    }

    fn is_punctual(&self) -> bool {
        self.early.count_ones() <= MOST_EARLY
    }

    /// `None` is for a frame that is late, or of another kind.
    fn note(&mut self, looks_in_vain: Option<u32>) {
        self.early = self.early << 1 | u32::from(looks_in_vain != Some(0));
        self.pace = match looks_in_vain {
            Some(looks) => self.pace.after_look(looks != 0),
            None => self.pace.after_surprise(),
        };
    }
}

fn is_in_data_area(body: &Body) -> bool {
    body.inline().is_none()
        && matches!(Whereabouts::read(&body.bytes), Whereabouts::DataArea { .. })
}

impl Channel {
    /// Whether [`await_lone`](Self::await_lone) would have anything to do.
    #[inline(always)]
    pub fn expects_lone(&self) -> bool {
        self.lone.len != 0
    }

    /// Spins until a frame has come, for a moment at most. It takes none.
    #[inline(never)]
    pub fn await_lone(&mut self) {
        let (position, len) = (self.read.bytes, usize::from(std::mem::take(&mut self.lone.len)));
        let Some(&baton) = self.batons.get(self.held) else { return };
        (0..self.lone.pace.pauses()).for_each(|_| spin_loop());
        if self.lone.is_punctual() {
            cache::claim(baton.as_ptr().cast());
            cache::claim_all(
                self.incoming.data(position, len.min(self.incoming.before_end(position))),
            );
        }
        let looks = self.look_for(baton);
        let is_lone = self.has_next(baton) && self.with_body(baton, is_in_data_area);
        self.lone.note(looks.filter(|_| is_lone));
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::super::tests::{pair, pass};
    use super::*;
    use crate::cells::Fit;

    const AREA_BYTES: u32 = 16 << 10;

    /// The first has no cell left and holds a baton, and the second expects a lone frame.
    fn ends() -> (Channel, Channel) {
        let (mut a, mut b) = pair(4, AREA_BYTES);
        while !b.expects_lone() {
            pass(&mut a, &mut b, 100);
            pass(&mut b, &mut a, 8);
        }
        (a, b)
    }

    #[test]
    fn both_ends_leave_the_same_gap_after_a_lone_frame_and_none_after_others() {
        let (mut a, mut b) = ends();
        for (len, is_answered, step) in
            [(126, false, 1152), (126, true, 128), (2051, true, 2112), (63, true, 1088)]
        {
            let before = a.written.bytes;
            pass(&mut a, &mut b, len);
            assert_eq!((a.written.bytes - before, b.read.bytes), (step, a.written.bytes));
            assert_eq!(b.expects_lone(), step as usize > len + 1000);
            is_answered.then(|| pass(&mut b, &mut a, 8));
        }
    }

    #[test]
    fn they_go_round_the_data_area_at_any_length() {
        let (mut a, mut b) = ends();
        for len in 57..=a.outgoing.geometry.frame_bytes() {
            b.await_lone();
            pass(&mut a, &mut b, len);
            pass(&mut b, &mut a, 8);
        }
        assert!(a.written.bytes > 100 * AREA_BYTES);
    }

    #[test]
    fn one_in_time_shortens_the_delay_and_anything_else_halves_it() {
        for (frame, pace) in [(Some(200), 99), (Some(8), 50), (None, 50)] {
            let (mut a, mut b) = ends();
            b.lone.pace = Pace(100);
            frame.inspect(|&len| assert!(a.push(0, len, Fit::default(), |out| out.fill(0))));
            b.await_lone();
            assert!(!b.expects_lone());
            assert_eq!((b.lone.pace, b.pop(|_, bytes| bytes.len())), (Pace(pace), frame));
        }
    }

    #[test]
    fn lines_are_left_with_a_sender_that_is_often_late() {
        let mut lone = Lone::default();
        for (one_in, late, is_punctual) in [(3, Some(7), false), (5, None, true), (1, None, false)]
        {
            (0..64).for_each(|turn| lone.note(if turn % one_in == 0 { late } else { Some(0) }));
            assert_eq!(lone.is_punctual(), is_punctual);
        }
    }
}
