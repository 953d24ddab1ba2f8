//! Frames of a few cache lines that are no replies, and whose place is known all the same.
//!
//! - A *lone* one goes one way while only short ones come back, as a broadcast between barriers does.
//!   Its sender has run out of cells but holds a baton. The next will follow it in the data area.
//! - Two *crossing* ones swap their cells, as in an allreduce. The next will come in the cell that left.
//!
//! The receiver asks for those lines together with the baton, at a [`Pace`] of its own.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;

use base::cache;

use super::{Channel, Pace, STAMP_STEP};
use crate::cells::Place;
use crate::ring::{LINE, Slot};

/// Lines that are asked for too early have to go back to the sender. That outweighs the gain if more
/// of the last 32 first looks were in vain.
const MOST_EARLY: u32 = 8;

// Longer frames gain little by a forecast, and lose between cores that share a cache.
const MOST_LONE_BYTES: usize = 3072 + LINE;
const MOST_CROSSING_BYTES: usize = 1024 + LINE;

/// A short frame that has not come in its baton after so many looks may come by the ring.
const CROSSING_LOOKS: u32 = 8;

/// For a frame in the data area.
#[inline(always)]
pub fn is_lone(len: usize, is_in_baton: bool) -> bool {
    is_in_baton && len <= MOST_LONE_BYTES
}

/// What is left unused after the frame at `position`. The receiver's processor reads on past it, and
/// would take the next one's lines from the sender before they are written. It would also learn a
/// steady stride, so a hash makes the gap up to three times the least.
#[inline(always)]
pub fn gap(is_lone: bool, position: u32, area_bytes: u32) -> u32 {
    if !is_lone {
        return 0;
    }
    // One multiplication would fall into a stride of its own at some lengths.
    let mix = |word: u32| (word ^ word >> 15).wrapping_mul(0x9e37_79b1);
    let (least, sixteenths) = ((area_bytes / 16).min(1024), mix(mix(position)) >> 27);
    (least + least * sixteenths / 16) & !(LINE as u32 - 1)
}

#[derive(Default)]
pub struct Forecast {
    /// Where the next long frame is expected, until it is awaited.
    lines: Option<NonNull<[u8]>>,
    is_crossing: bool,
    /// Where the last frame that left in a cell lay, until one comes in a cell.
    pub sent: Option<NonNull<[u8]>>,
    pace: Pace,
    /// A bit for each of the last waits, which is set if its first look was in vain.
    early: u32,
}

impl Forecast {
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

impl Channel {
    /// After a frame from the data area. `len` is 0 unless it was a lone one.
    #[inline(always)]
    pub(super) fn forecast_in_data_area(&mut self, len: usize) {
        let position = self.read.bytes;
        let lines = || self.incoming.data(position, len.min(self.incoming.before_end(position)));
        self.forecast.lines = (len != 0).then(lines).and_then(NonNull::new);
        self.forecast.is_crossing = false;
    }

    /// After a frame from a cell.
    #[inline(always)]
    pub(super) fn forecast_in_cell(&mut self, place: Place) {
        let is_crossed = |sent: &NonNull<[u8]>| {
            sent.len() <= MOST_CROSSING_BYTES
                && !std::ptr::addr_eq(sent.as_ptr(), self.cells.frame(place, 0))
        };
        self.forecast.lines = self.forecast.sent.take().filter(is_crossed);
        self.forecast.is_crossing = true;
    }

    /// Whether [`await_forecast`](Self::await_forecast) would have anything to do.
    #[inline(always)]
    pub fn has_forecast(&self) -> bool {
        self.forecast.lines.is_some()
    }

    /// Spins until a frame has come, for a moment at most. It takes none.
    #[inline(never)]
    pub fn await_forecast(&mut self) {
        let Some(lines) = self.forecast.lines.take() else { return };
        self.answerable = None;
        if self.forecast.is_crossing {
            self.expect_crossing();
        }
        let Some(&baton) = self.batons.get(self.held) else { return };
        self.forecast.pace.sit_out();
        if self.forecast.is_punctual() {
            cache::claim(baton.as_ptr().cast());
            cache::claim_all(lines.as_ptr());
        }
        let looks = self.look_for(baton);
        let is_it = self.has_next(baton) && self.with_body(baton, |body| body.inline().is_none());
        if is_it && self.forecast.is_crossing {
            // Lines that were only read would have to be asked for again before the next frame.
            cache::claim_all(lines.as_ptr());
        }
        self.forecast.note(looks.filter(|_| is_it));
    }

    /// Before a short frame that may cross the peer's, asks for the baton of that. It then
    /// comes in one trip, ready for the next frame from here.
    #[inline(always)]
    pub fn begin_crossing(&self) {
        if let Some(baton) = self.peers_baton() {
            cache::claim(baton.as_ptr().cast());
        }
    }

    /// While each end holds one.
    #[inline(always)]
    fn peers_baton(&self) -> Option<NonNull<Slot>> {
        (self.held == 1).then_some(self.batons[1])
    }

    /// After such a frame, watches that baton alone, for a moment at most. It takes no frame.
    #[inline(always)]
    pub fn await_crossing(&mut self, mut goes_on: impl FnMut() -> bool) {
        let Some(baton) = self.expect_crossing() else { return };
        cache::claim(baton.as_ptr().cast());
        for _ in 0..CROSSING_LOOKS {
            if self.gait.is_brisk {
                return;
            }
            if self.has_next(baton) {
                return self.keep_next_claim_behind(baton);
            }
            if !goes_on() {
                return;
            }
            cache::claim(baton.as_ptr().cast());
            self.gait.note_wait(self.next_received / STAMP_STEP);
        }
    }

    /// The processor runs ahead of a look that is under way, as far as into the next exchange. It
    /// would ask for the other baton before the peer has written in it, unless that one's address
    /// seems to depend on what has come.
    #[inline(always)]
    fn keep_next_claim_behind(&mut self, arrived: NonNull<Slot>) {
        // SAFETY: the rings outlive the channel. The stamp stays until this end uses the baton, so
        // nothing is added.
        unsafe {
            let zero = arrived.as_ref().stamp.load(Relaxed) ^ self.next_received;
            self.batons[1] = self.batons[1].byte_add(zero as usize);
        }
    }

    /// A look at the baton that has just left would take it from the peer that is reading it.
    #[inline(always)]
    fn expect_crossing(&mut self) -> Option<NonNull<Slot>> {
        (self.held == 0).then(|| {
            self.batons.swap(0, 1);
            self.batons[0]
        })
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
        while !b.has_forecast() {
            pass(&mut a, &mut b, 100);
            pass(&mut b, &mut a, 8);
        }
        (a, b)
    }

    #[test]
    fn a_short_frame_that_crosses_comes_in_the_baton_that_is_asked_for() {
        let (mut a, mut b) = pair(4, AREA_BYTES);
        for turn in 0..4 {
            let asked = [&a, &b].map(|end| end.peers_baton().unwrap());
            for end in [&mut a, &mut b] {
                assert!(end.push_inline(turn, 8, |out| out.fill(turn)));
                end.await_crossing(|| true);
            }
            for (end, asked) in [&mut a, &mut b].into_iter().zip(asked) {
                assert_eq!((end.find_baton(), end.batons[0]), (Some(0), asked));
                assert_eq!(end.pop(|kind, _| kind), Some(turn));
            }
        }
    }

    #[test]
    fn a_reply_arrives_although_a_crossing_frame_was_expected() {
        let (mut a, mut b) = pair(4, AREA_BYTES);
        for len in 0..100 {
            pass(&mut a, &mut b, len);
            a.await_crossing(|| len % 2 == 0);
            pass(&mut b, &mut a, len);
        }
    }

    #[test]
    fn a_wait_for_a_crossing_frame_ends_when_told_to_or_after_a_few_looks() {
        for (goes_on, looks) in [(false, 1), (true, CROSSING_LOOKS)] {
            let (mut a, _b) = pair(4, AREA_BYTES);
            let mut asked = 0;
            assert!(a.push_inline(0, 8, |out| out.fill(0)));
            a.await_crossing(|| {
                asked += 1;
                goes_on
            });
            assert_eq!(asked, looks);
        }
    }

    #[test]
    fn both_ends_leave_the_same_gap_after_a_lone_frame_and_none_after_others() {
        let (mut a, mut b) = ends();
        for (len, is_answered, is_lone) in [
            (126, false, true),
            (126, true, false),
            (MOST_LONE_BYTES + 1, true, false),
            (63, true, true),
        ] {
            let before = a.written.bytes;
            pass(&mut a, &mut b, len);
            let gap = (a.written.bytes - before) as usize - len.next_multiple_of(LINE);
            assert!(if is_lone { (1024..3072).contains(&gap) } else { gap == 0 }, "{len}: {gap}");
            assert_eq!((b.read.bytes, b.has_forecast()), (a.written.bytes, is_lone));
            is_answered.then(|| pass(&mut b, &mut a, 8));
        }
    }

    #[test]
    fn lone_frames_of_one_length_keep_to_no_stride() {
        for len in (LINE..=MOST_LONE_BYTES).step_by(LINE) {
            let step = |position: &mut u32, _| {
                let stride = len as u32 + gap(true, *position, AREA_BYTES);
                *position += stride;
                Some(stride)
            };
            let strides = Vec::from_iter((0..1000).scan(0, step));
            let repeats = strides.windows(2).filter(|two| two[0] == two[1]).count();
            assert!(repeats < 150, "{len} bytes: {repeats}");
        }
    }

    #[test]
    fn they_go_round_the_data_area_at_any_length() {
        let (mut a, mut b) = ends();
        for len in 57..=a.outgoing.geometry.frame_bytes() {
            b.await_forecast();
            pass(&mut a, &mut b, len);
            pass(&mut b, &mut a, 8);
        }
        assert!(a.written.bytes > 100 * AREA_BYTES);
    }

    #[test]
    fn the_lines_and_the_baton_of_a_crossing_frame_are_foreseen_and_a_reply_is_not() {
        let (a, b) = pair(4, AREA_BYTES);
        let mut ends = [a, b];
        for turn in 0..6 {
            for end in &mut ends {
                assert!(end.push(0, 100, Fit::default(), |out| out.fill(0)));
            }
            for end in &mut ends {
                let foreseen = end.forecast.lines.map(|lines| lines.as_ptr().cast_const());
                end.await_forecast();
                assert_eq!(end.has_next(end.batons[end.held]), turn != 0);
                let found = end.pop(|_, bytes| std::ptr::from_ref(bytes));
                assert_eq!(foreseen, found.filter(|_| turn != 0));
            }
        }
        let [a, b] = &mut ends;
        for _ in 0..2 {
            pass(a, b, 100);
            pass(b, a, 100);
        }
        assert!(!a.has_forecast() && !b.has_forecast());
    }

    #[test]
    fn one_in_time_shortens_the_delay_and_anything_else_halves_it() {
        for (frame, pace) in [(Some(200), 99), (Some(8), 50), (None, 50)] {
            let (mut a, mut b) = ends();
            b.forecast.pace = Pace(100);
            frame.inspect(|&len| assert!(a.push(0, len, Fit::default(), |out| out.fill(0))));
            b.await_forecast();
            assert!(!b.has_forecast());
            assert_eq!((b.forecast.pace, b.pop(|_, bytes| bytes.len())), (Pace(pace), frame));
        }
    }

    #[test]
    fn lines_are_left_with_a_sender_that_is_often_late() {
        let mut forecast = Forecast::default();
        for (one_in, late, is_punctual) in [(3, Some(7), false), (5, None, true), (1, None, false)]
        {
            (0..64).for_each(|turn| forecast.note(if turn % one_in == 0 { late } else { Some(0) }));
            assert_eq!(forecast.is_punctual(), is_punctual);
        }
    }
}
