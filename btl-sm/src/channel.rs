//! One process's end of the two rings between it and another.
//!
//! What a message costs is the travel of cache lines between cores. A fresh slot travels twice,
//! since the sender must first take it from the receiver that polls it. A line that has just
//! brought a frame is here already. So each pair also has two slots, the *batons*, that belong to
//! whoever last received a frame in them, and a sender that holds one uses it. Frames are
//! numbered, and the receiver looks for the next in the ring and in the batons that it lacks.
//!
//! The receiver writes to each slot of the ring that it has read. The sender gets such a line back
//! sooner than one of which both have a copy.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use base::cache;
use btl::Run;

use crate::cells::{Cell, Cells, Fit, Place};
use crate::ring::{Body, INLINE_BYTES, LINE, Ring, Slot};

/// A stamp is a frame's number above two bits, which give its direction and make it non-zero.
const STAMP_STEP: u32 = 4;
/// A frame with none of these bits in its stamp goes by the ring. So no slot is left alone until
/// the numbers wrap and its old stamp looks new.
const BY_BATON: u32 = 0xffff * STAMP_STEP;

/// How much of the data area is fetched ahead of its use.
const CLAIM_BYTES: usize = 2048;

/// How far ahead of its use a slot is taken back from the peer's cache. One that is taken sooner is
/// lost again to the peer's prefetching.
const SLOTS_AHEAD: u32 = 4;

/// How many slots are given back at once, unless the ring runs empty.
const GIVEN_SLOTS: u32 = 32;

/// Totals since the ring was made, both wrapping.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Cursor {
    slots: u32,
    bytes: u32,
}

impl Cursor {
    fn pack(self) -> u64 {
        u64::from(self.slots) | u64::from(self.bytes) << 32
    }

    fn unpack(word: u64) -> Self {
        Self { slots: word as u32, bytes: (word >> 32) as u32 }
    }
}

/// What the slot of a long frame says.
#[derive(Clone, Copy)]
enum Whereabouts {
    DataArea { position: u32 },
    Cells(Place),
}

impl Whereabouts {
    fn write(self, bytes: &mut [u8; INLINE_BYTES]) {
        let (position, cell, given) = match self {
            Self::DataArea { position } => (position, 0, 0),
            Self::Cells(Place { first, offset, given }) => (offset, first.0 + 1, given),
        };
        bytes[..4].copy_from_slice(&position.to_ne_bytes());
        (bytes[4], bytes[5]) = (cell, given);
    }

    #[inline(always)]
    fn read(bytes: &[u8; INLINE_BYTES]) -> Self {
        let position = u32::from_ne_bytes(std::array::from_fn(|at| bytes[at]));
        match bytes[4].checked_sub(1).map(Cell) {
            Some(first) => Self::Cells(Place { first, offset: position, given: bytes[5] }),
            None => Self::DataArea { position },
        }
    }
}

/// A store brings a line here whole, and leaves no copy with the peer. A prefetch for writing then
/// fetches it back, whereas it may leave a line alone that both have for reading.
///
/// # Safety
/// The ring is alive, and the peer does not use the slot's body.
#[inline(always)]
unsafe fn seize(slot: NonNull<Slot>) {
    // SAFETY: the caller's promise.
    unsafe { slot.as_ref().body.with_mut(|body| (*body).label = 0) };
}

fn line_after(position: u32, len: usize) -> u32 {
    position.wrapping_add((len + LINE - 1) as u32) & !(LINE as u32 - 1)
}

#[inline(always)]
fn has_stamp(slot: NonNull<Slot>, stamp: u32) -> bool {
    // SAFETY: the rings outlive the channel.
    unsafe { slot.as_ref() }.stamp.load(Acquire) == stamp
}

pub struct Channel {
    outgoing: Ring,
    written: Cursor,
    /// What the peer had consumed when last asked.
    consumed: Cursor,
    /// Where `written.slots` ends until more slots are claimed.
    claimed: u32,
    next_sent: u32,
    incoming: Ring,
    read: Cursor,
    next_received: u32,
    /// The first `held` are this end's, the latest last.
    batons: [NonNull<Slot>; 2],
    held: usize,
    has_short_pauses: bool,
    cells: Cells,
}

// SAFETY: it points only into its rings, which are `Send`.
unsafe impl Send for Channel {}

impl Channel {
    /// The two ends give the same rings and opposite sides.
    pub fn new(rings: [Ring; 2], side: bool) -> Self {
        let (outgoing, incoming) = (rings[usize::from(side)], rings[usize::from(!side)]);
        let first_stamp = |side| STAMP_STEP | u32::from(side) << 1 | 1;
        Self {
            outgoing,
            written: Cursor::default(),
            consumed: Cursor::default(),
            claimed: 0,
            next_sent: first_stamp(side),
            incoming,
            read: Cursor::default(),
            next_received: first_stamp(!side),
            batons: [outgoing, incoming].map(|ring| NonNull::from(&ring.control().baton.0)),
            held: 1,
            has_short_pauses: base::cores::has_short_pauses(),
            cells: Cells::new(rings, side),
        }
    }

    /// Appends a frame, unless the ring is full.
    #[inline(always)]
    pub fn push(&mut self, kind: u8, len: usize, fit: Fit, fill: impl FnOnce(&mut [u8])) -> bool {
        match len {
            0..=INLINE_BYTES => {
                self.keep_slots_claimed();
                self.push_inline(kind, len, fill)
            }
            _ => self.push_long(kind, len, fit, fill),
        }
    }

    /// The same, for a frame that fits a slot. It may refuse although the peer has made room.
    #[inline(always)]
    pub fn push_inline(&mut self, kind: u8, len: usize, fill: impl FnOnce(&mut [u8])) -> bool {
        let Some(slot) = self.take_slot() else { return false };
        self.publish(
            slot,
            kind,
            len,
            #[inline(always)]
            |bytes| fill(&mut bytes[..len]),
        );
        true
    }

    #[inline(never)]
    fn push_long(&mut self, kind: u8, len: usize, fit: Fit, fill: impl FnOnce(&mut [u8])) -> bool {
        if self.has_cell() {
            return self.push_to_cells(kind, len, fit, fill);
        }
        let skip = fit.skip;
        let before_end = self.outgoing.before_end(self.written.bytes);
        let gap = if skip + len > before_end { before_end + skip } else { skip };
        let position = self.written.bytes.wrapping_add(gap as u32);
        let (end, area) = (line_after(position, len), self.outgoing.geometry.data_bytes);
        if !self.has_room(|consumed| end.wrapping_sub(consumed.bytes) <= area) {
            return false;
        }
        self.keep_slots_claimed();
        let Some(slot) = self.take_slot() else { return false };
        // SAFETY: the peer has finished with this stretch, and nothing points it here yet.
        fill(unsafe { &mut *self.outgoing.data(position, len) });
        self.written.bytes = end;
        self.publish(slot, kind, len, |bytes| Whereabouts::DataArea { position }.write(bytes));
        if len <= CLAIM_BYTES {
            self.claim_data(len);
        }
        true
    }

    /// The same, for a frame that does not fit a slot, while this end [has a cell](Self::has_cell).
    #[inline(always)]
    pub fn push_to_cells(
        &mut self,
        kind: u8,
        len: usize,
        fit: Fit,
        fill: impl FnOnce(&mut [u8]),
    ) -> bool {
        self.keep_slots_claimed();
        let Some(slot) = self.take_slot() else { return false };
        if len >= btl::LONG_BYTES {
            // Or the next piece would wait behind the store to it.
            cache::claim(slot.as_ptr().cast());
        }
        let place = self.cells.place(len, fit);
        // SAFETY: those bytes are this end's until the stamp changes.
        fill(unsafe { &mut *self.cells.frame(place, len) });
        self.publish(slot, kind, len, |bytes| Whereabouts::Cells(place).write(bytes));
        true
    }

    /// Whether the next long frame will be written to lines that are here already.
    pub fn has_cell(&self) -> bool {
        self.cells.has_any()
    }

    /// A slot that the peer has finished with, and that is then to be published.
    #[inline(always)]
    fn take_slot(&mut self) -> Option<NonNull<Slot>> {
        if self.held != 0 && self.next_sent & BY_BATON != 0 {
            self.held -= 1;
            return Some(self.batons[self.held & 1]);
        }
        let used = Some(self.written.slots).filter(|&used| used != self.claimed)?;
        self.written.slots = used.wrapping_add(1);
        cache::claim(self.outgoing.slot(used.wrapping_add(SLOTS_AHEAD)).as_ptr().cast());
        Some(self.outgoing.slot(used))
    }

    #[inline(always)]
    fn keep_slots_claimed(&mut self) {
        if self.written.slots == self.claimed {
            self.claim_slots();
        }
    }

    #[cold]
    #[inline(never)]
    fn claim_slots(&mut self) {
        let slots = self.outgoing.geometry.slots;
        self.refresh();
        // To follow a slow receiver too closely would take the lines that it is reading.
        self.claimed = self.consumed.slots.wrapping_add(slots - slots / 16);
    }

    #[inline(always)]
    fn publish(
        &mut self,
        slot: NonNull<Slot>,
        kind: u8,
        len: usize,
        fill: impl FnOnce(&mut [u8; INLINE_BYTES]),
    ) {
        // SAFETY: the rings outlive the channel.
        let slot = unsafe { slot.as_ref() };
        slot.body.with_mut(
            #[inline(always)]
            |body| {
                // SAFETY: the peer does not look at the body until the stamp changes.
                let body = unsafe { &mut *body };
                fill(&mut body.bytes);
                body.label = (len as u32) << 8 | u32::from(kind);
            },
        );
        slot.stamp.store(self.next_sent, Release);
        self.next_sent = self.next_sent.wrapping_add(STAMP_STEP);
    }

    /// Nobody polls the data area, so its lines can be taken back from the peer's cache while
    /// nothing waits for them. The next frame is likely to be as long as the last.
    #[inline(never)]
    fn claim_data(&self, len: usize) {
        let Cursor { bytes: position, .. } = self.written;
        let free = self.outgoing.geometry.data_bytes - position.wrapping_sub(self.consumed.bytes);
        let len = len.min(free as usize).min(self.outgoing.before_end(position));
        let start = self.outgoing.data(position, len).cast::<u8>();
        (0..len).step_by(LINE).for_each(|offset| cache::claim(start.wrapping_add(offset)));
    }

    #[inline(always)]
    fn has_room(&mut self, suffices: impl Fn(Cursor) -> bool) -> bool {
        suffices(self.consumed) || self.refresh() && suffices(self.consumed)
    }

    /// Asks how far the peer is, and says whether it has moved.
    #[inline(always)]
    pub fn refresh(&mut self) -> bool {
        let now = Cursor::unpack(self.outgoing.control().consumed.0.load(Acquire));
        std::mem::replace(&mut self.consumed, now) != now
    }

    pub fn set_wants_room(&self, wants: bool) {
        self.outgoing.control().wants_room.0.store(wants.into(), Relaxed);
    }

    pub fn peer_wants_room(&self) -> bool {
        self.incoming.control().wants_room.0.load(Relaxed) != 0
    }

    #[inline(always)]
    fn has_next(&self, slot: NonNull<Slot>) -> bool {
        has_stamp(slot, self.next_received)
    }

    /// The one that has the next frame.
    #[inline(always)]
    fn find_baton(&self) -> Option<usize> {
        let has_it = |index: usize| index >= self.held && self.has_next(self.batons[index]);
        if has_it(0) { Some(0) } else { has_it(1).then_some(1) }
    }

    /// The slot that has the next frame, and which baton it is.
    #[inline(always)]
    fn find(&self) -> Option<(NonNull<Slot>, Option<usize>)> {
        if let Some(index) = self.find_baton() {
            return Some((self.batons[index], Some(index)));
        }
        let slot = self.incoming.slot(self.read.slots);
        self.has_next(slot).then_some((slot, None))
    }

    #[inline(always)]
    pub fn is_ready(&self) -> bool {
        self.find().is_some()
    }

    /// Shows the oldest frame to `take`, and then frees its space.
    #[inline(always)]
    pub fn pop<R>(&mut self, take: impl FnOnce(u8, &[u8]) -> R) -> Option<R> {
        self.pop_if(
            || false,
            #[inline(always)]
            |kind, bytes| Some(take(kind, bytes)),
        )
    }

    /// See [`btl::Express::take`].
    #[inline(always)]
    pub fn pop_if<R>(
        &mut self,
        mut wait: impl FnMut() -> bool,
        accept: impl FnOnce(u8, &[u8]) -> Option<R>,
    ) -> Option<R> {
        let (slot, baton) = loop {
            if let Some(found) = self.find() {
                break found;
            }
            let goes_on = wait();
            if goes_on && self.has_short_pauses {
                // Or the baton would be taken back from the peer before it has written its reply.
                std::hint::spin_loop();
            }
            // A reply will come in the baton that left last. Asking for it as a writer would, just
            // before the look, brings it in one trip, ready for the next frame from here.
            self.batons.get(self.held).inspect(|baton| cache::claim(baton.as_ptr().cast()));
            goes_on.then_some(())?;
        };
        // A reply's slot can travel while this frame is dealt with.
        let reply = if baton.is_some() { slot } else { self.outgoing.slot(self.written.slots) };
        cache::claim(reply.as_ptr().cast());
        let (mut next, mut gained) = (self.read, None);
        let result = self.with_body(
            slot,
            #[inline(always)]
            |body| {
                let bytes = body.inline().unwrap_or_else(|| {
                    let frame = match Whereabouts::read(&body.bytes) {
                        Whereabouts::Cells(place) => {
                            self.cells.frame(*gained.insert(place), body.len())
                        }
                        Whereabouts::DataArea { position } => {
                            next.bytes = line_after(position, body.len());
                            self.incoming.data(position, body.len())
                        }
                    };
                    // SAFETY: as for the slot.
                    unsafe { &*frame }
                });
                accept(body.kind(), bytes)
            },
        )?;
        match baton {
            Some(index) => self.keep_baton(index),
            None => {
                // SAFETY: it has not been given back.
                unsafe { seize(slot) };
                next.slots = next.slots.wrapping_add(1);
            }
        }
        if let Some(place) = gained {
            self.cells.keep(place);
        }
        let has_freed_data = std::mem::replace(&mut self.read, next).bytes != next.bytes;
        self.next_received = self.next_received.wrapping_add(STAMP_STEP);
        if has_freed_data || baton.is_none() && self.is_time_to_give_slots() {
            self.give_back();
        }
        Some(result)
    }

    /// Offers `take` the [`Run`] of short frames that follow each other in the ring, if there is one.
    /// Says whether it took any.
    #[inline(always)]
    pub fn pop_run(&mut self, take: impl FnOnce(&mut Self)) -> bool {
        let first = self.read.slots;
        if self.has_next(self.incoming.slot(first)) {
            take(self);
        }
        self.read.slots != first
    }

    /// See [`btl::Express::take_while`]. The frames are spared all that a single one needs.
    #[inline(always)]
    pub fn pop_while(&mut self, mut accept: impl FnMut(u8, &[u8]) -> bool) -> bool {
        while let Some(index) = self.find_baton() {
            if !self.offer_inline(self.batons[index], &mut accept) {
                return false;
            }
            self.keep_baton(index);
            self.next_received = self.next_received.wrapping_add(STAMP_STEP);
        }
        let (ring, mut count, mut stamp) = (self.incoming, self.read.slots, self.next_received);
        let is_drained = loop {
            let slot = ring.slot(count);
            if !has_stamp(slot, stamp) {
                break true;
            } else if !self.offer_inline(slot, &mut accept) {
                break false;
            }
            // SAFETY: it has not been given back.
            unsafe { seize(slot) };
            (count, stamp) = (count.wrapping_add(1), stamp.wrapping_add(STAMP_STEP));
        };
        if count != self.read.slots {
            (self.read.slots, self.next_received) = (count, stamp);
            self.give_back();
        }
        is_drained
    }

    #[inline(always)]
    fn offer_inline(
        &self,
        slot: NonNull<Slot>,
        accept: &mut impl FnMut(u8, &[u8]) -> bool,
    ) -> bool {
        self.with_body(
            slot,
            #[inline(always)]
            |body| match body.inline() {
                Some(bytes) => accept(body.kind(), bytes),
                None => false,
            },
        )
    }

    /// A number that changes whenever a frame is taken.
    #[inline(always)]
    pub fn frames_taken(&self) -> u32 {
        self.next_received
    }

    /// For one whose frame has been read.
    #[inline(always)]
    fn keep_baton(&mut self, index: usize) {
        self.batons.swap(index, self.held & 1);
        self.held += 1;
    }

    /// For a slot that has the next frame.
    #[inline(always)]
    fn with_body<R>(&self, slot: NonNull<Slot>, look: impl FnOnce(&Body) -> R) -> R {
        // SAFETY: the rings outlive the channel. The stamp says that the peer has finished with this
        // slot and its data, and it will not write them again until they are given back.
        unsafe {
            slot.as_ref().body.with(
                #[inline(always)]
                |body| look(&*body),
            )
        }
    }

    /// A sender that waits for room polls the count, so each store to it takes a trip.
    #[inline(always)]
    fn is_time_to_give_slots(&self) -> bool {
        self.read.slots.is_multiple_of(GIVEN_SLOTS)
            || !self.has_next(self.incoming.slot(self.read.slots))
    }

    #[inline(always)]
    fn give_back(&self) {
        self.incoming.control().consumed.0.store(self.read.pack(), Release);
    }
}

impl Run for &mut Channel {
    #[inline(always)]
    fn take_while(self, accept: impl FnMut(u8, &[u8]) -> bool) {
        self.pop_while(accept);
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::ring::Geometry;

    pub fn pair(slots: u32, data_bytes: u32) -> (Channel, Channel) {
        let rings = [(); 2].map(|()| Ring::leaked(Geometry { slots, data_bytes }));
        (Channel::new(rings, false), Channel::new(rings, true))
    }

    /// Sends a frame and takes it.
    #[cfg(not(loom))]
    fn pass(from: &mut Channel, to: &mut Channel, len: usize) {
        assert!(!to.is_ready());
        assert!(from.push(len as u8, len, Fit { skip: len % 7 * 9, is_continued: false }, |out| {
            out.fill(len as u8)
        }));
        assert!(!from.is_ready());
        let frame = to.pop(|kind, bytes| (kind, bytes.to_vec()));
        assert_eq!(frame, Some((len as u8, vec![len as u8; len])));
    }

    #[cfg(not(loom))]
    #[test]
    fn frames_survive_the_wrap_of_every_counter() {
        let (mut sender, mut receiver) = pair(4, 1024);
        let start = Cursor { slots: u32::MAX - 1, bytes: u32::MAX - 639 };
        (sender.written, sender.consumed, receiver.read) = (start, start, start);
        receiver.give_back();
        sender.claimed = start.slots;
        sender.next_sent = sender.next_sent.wrapping_sub(5 * STAMP_STEP);
        receiver.next_received = sender.next_sent;
        (0..=256).for_each(|len| pass(&mut sender, &mut receiver, len));
    }

    #[cfg(not(loom))]
    #[test]
    fn replies_go_by_baton_yet_no_slot_grows_stale() {
        let (mut a, mut b) = pair(4, 1024);
        for turn in 0..3 << 16 {
            pass(&mut a, &mut b, turn % 100);
            pass(&mut b, &mut a, turn % 60);
        }
        assert_eq!((a.written.slots, b.written.slots), (3, 3));
    }

    #[cfg(not(loom))]
    #[test]
    fn long_replies_go_by_cell_and_one_way_traffic_by_the_data_area() {
        let (mut a, mut b) = pair(4, 4096);
        for len in INLINE_BYTES + 1..=a.outgoing.geometry.frame_bytes() {
            pass(&mut a, &mut b, len);
            pass(&mut b, &mut a, len);
        }
        assert_eq!((a.written.bytes, b.written.bytes), (0, 0));
        (0..3).for_each(|_| pass(&mut a, &mut b, 1000));
        assert!(a.written.bytes > 0 && !a.has_cell());
    }

    #[cfg(not(loom))]
    #[test]
    fn any_interleaving_keeps_each_direction_in_order() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (a, b) = pair(4, 4096);
        let (mut ends, mut sent, mut received) = ([a, b], [0usize; 2], [0usize; 2]);
        let contents =
            |number: usize| vec![number as u8; number * 37 % [200, 1000][number / 50 % 2]];
        for _ in 0..200_000 {
            let end = rng.usize(0..2);
            if rng.bool() {
                let bytes = contents(sent[end]);
                let fill = |out: &mut [u8]| out.copy_from_slice(&bytes);
                let fit = Fit { skip: rng.usize(0..LINE), is_continued: rng.bool() };
                sent[end] += usize::from(ends[end].push(0, bytes.len(), fit, fill));
            } else if rng.u8(..4) == 0 {
                let mut left = rng.usize(..4);
                let is_drained = ends[end].pop_while(|_, bytes| {
                    assert_eq!(bytes, contents(received[end]));
                    received[end] += usize::from(left != 0);
                    left.checked_sub(1).map(|rest| left = rest).is_some()
                });
                let is_refused = left == 0 || contents(received[end]).len() > INLINE_BYTES;
                assert!(is_drained || is_refused && received[end] < sent[1 - end]);
            } else if let Some(bytes) = ends[end].pop(|_, bytes| bytes.to_vec()) {
                assert_eq!(bytes, contents(received[end]));
                received[end] += 1;
            } else {
                assert_eq!(received[end], sent[1 - end]);
            }
        }
        assert!(received.iter().all(|&count| count > 30_000));
    }

    #[cfg(not(loom))]
    #[test]
    fn a_frame_that_is_refused_stays_the_next() {
        let (mut sender, mut receiver) = pair(4, 1024);
        for (kind, len) in [(0, 8), (1, 8), (2, 200)] {
            assert!(sender.push(kind, len, Fit::default(), |out| out.fill(kind)));
            assert_eq!(receiver.pop_if(|| unreachable!(), |_, _| None::<()>), None);
            assert_eq!(receiver.pop(|_, bytes| bytes.to_vec()), Some(vec![kind; len]));
        }
    }

    #[cfg(not(loom))]
    #[test]
    fn a_run_ends_at_a_long_frame_and_gives_its_slots_back() {
        let (mut sender, mut receiver) = pair(4, 1024);
        let mut push =
            |kind| sender.push(kind, if kind == 3 { 100 } else { 8 }, Fit::default(), |_| {});
        assert_eq!([0, 1, 2, 3, 4, 5].map(&mut push), [true, true, true, true, true, false]);
        let mut kinds = Vec::from_iter(receiver.pop(|kind, _| kind));
        assert!(!receiver.pop_run(|run| run.take_while(|_, _| false)));
        assert!(receiver.pop_run(|run| run.take_while(|kind, _| (kinds.push(kind), true).1)));
        assert_eq!(kinds, [0, 1, 2]);
        assert_eq!([5, 6, 7].map(push), [true, true, false]);
    }

    #[cfg(not(loom))]
    #[test]
    fn a_full_data_area_refuses_until_a_frame_is_taken() {
        let (mut sender, mut receiver) = pair(16, 1024);
        let mut push = || sender.push(0, 250, Fit::default(), |_| {});
        assert!(push() && push(), "by the two cells");
        assert_eq!([(); 5].map(|()| push()), [true, true, true, true, false]);
        (0..3).for_each(|_| receiver.pop(|_, _| ()).unwrap());
        assert_eq!([(); 2].map(|()| push()), [true, false]);
    }

    #[cfg(loom)]
    fn send(channel: &mut Channel, kind: u8, len: usize) {
        while !channel.push(kind, len, Fit::default(), |out| out.fill(kind)) {
            loom::thread::yield_now();
        }
    }

    #[cfg(loom)]
    fn expect(channel: &mut Channel, kind: u8, len: usize) {
        let frame = loop {
            match channel.pop(|kind, bytes| (kind, bytes.to_vec())) {
                Some(frame) => break frame,
                None => loom::thread::yield_now(),
            }
        };
        assert_eq!(frame, (kind, vec![kind; len]));
    }

    #[cfg(loom)]
    #[test]
    fn slots_are_reused_without_a_race() {
        loom::model(|| {
            let (mut sender, mut receiver) = pair(1, 128);
            let frames = [(0, 8), (1, 100), (2, 8)];
            loom::thread::spawn(move || frames.map(|(kind, len)| send(&mut sender, kind, len)));
            frames.into_iter().for_each(|(kind, len)| expect(&mut receiver, kind, len));
        });
    }

    #[cfg(loom)]
    #[test]
    fn batons_change_hands_without_a_race() {
        loom::model(|| {
            let exchange = |mut channel| {
                for kind in 0..2 {
                    send(&mut channel, kind, 8);
                    expect(&mut channel, kind, 8);
                }
            };
            let (a, b) = pair(1, 128);
            loom::thread::spawn(move || exchange(a));
            exchange(b);
        });
    }
}
