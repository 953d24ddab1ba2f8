//! One process's end of the two rings between it and another.
//!
//! What a message costs is the travel of cache lines between cores. A fresh slot travels twice,
//! since the sender must first take it from the receiver that polls it. A line that has just
//! brought a frame is here already. So each pair also has two slots, the *batons*, that belong to
//! whoever last received a frame in them, and a sender that holds one uses it. Frames are
//! numbered, and the receiver looks for the next in the ring and in the batons that it lacks.
//!
//! The receiver writes to each slot of the ring that it has read, and to the lines of a streamed frame
//! in the data area. The sender gets such a line back sooner than one of which both have a copy.

mod forecast;
mod gait;
mod pace;
mod reply;
mod run;
#[cfg(test)]
pub mod tests;

use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use base::cache;
use forecast::Forecast;
use gait::Gait;
use pace::Pace;

use crate::cells::{Cell, Cells, Fit, Place};
use crate::ring::{Body, INLINE_BYTES, LINE, Ring, Slot};

/// A stamp is a frame's number above two bits, which give its direction and make it non-zero.
const STAMP_STEP: u32 = 4;
/// A frame with none of these bits in its stamp goes by the ring. So no slot is left alone until
/// the numbers wrap and its old stamp looks new.
const BY_BATON: u32 = 0xffff * STAMP_STEP;

/// How far ahead of its use a slot is taken back from the peer's cache. One that is taken sooner is
/// lost again to the peer's prefetching.
const SLOTS_AHEAD: u32 = 4;

/// The same for the data area, unless the frames there are lone ones.
const BYTES_AHEAD: u32 = SLOTS_AHEAD * LINE as u32;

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
    Cells(Place, Pace),
}

impl Whereabouts {
    fn write(self, bytes: &mut [u8; INLINE_BYTES]) {
        let (position, cell, given, pace) = match self {
            Self::DataArea { position } => (position, 0, 0, Pace(0)),
            Self::Cells(Place { first, offset, given }, pace) => (offset, first.0 + 1, given, pace),
        };
        bytes[..4].copy_from_slice(&position.to_ne_bytes());
        (bytes[4], bytes[5]) = (cell, given);
        bytes[6..8].copy_from_slice(&pace.0.to_ne_bytes());
    }

    #[inline(always)]
    fn read(bytes: &[u8; INLINE_BYTES]) -> Self {
        let position = u32::from_ne_bytes(std::array::from_fn(|at| bytes[at]));
        match bytes[4].checked_sub(1).map(Cell) {
            Some(first) => {
                let pace = Pace(u16::from_ne_bytes([bytes[6], bytes[7]]));
                Self::Cells(Place { first, offset: position, given: bytes[5] }, pace)
            }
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

/// The same for a [streamed](is_streamed) frame.
///
/// # Safety
/// The ring is alive, and the frame has been read but not given back.
#[inline(always)]
unsafe fn seize_data(frame: *mut [u8]) {
    let mut offset = 0;
    while offset < frame.len() {
        // SAFETY: the caller's promise.
        unsafe { frame.cast::<u8>().add(offset).write_volatile(0) };
        offset += LINE;
    }
}

/// Whether a frame in the data area is a medium one of a stream, whose lines are worth moving ahead
/// of their use. One in a baton has an answer coming, which that would hold up.
#[inline(always)]
fn is_streamed(len: usize, is_in_baton: bool) -> bool {
    !is_in_baton && len < btl::MEDIUM_BYTES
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
    /// The first `held` are this end's, the latest last. The next is the likeliest to bring a frame.
    batons: [NonNull<Slot>; 2],
    held: usize,
    has_short_pauses: bool,
    cells: Cells,
    /// Where the last frame in a cell lay, if it was of a few lines, until a reply is awaited.
    answerable: Option<NonNull<[u8]>>,
    pace: Pace,
    /// It equals `next_sent` while the last frame was one of many lines, in a cell.
    after_long: u32,
    gait: Gait,
    forecast: Forecast,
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
            cells: Cells::new(rings, side, cache::prefers_pages_in_turn()),
            answerable: None,
            pace: Pace::default(),
            after_long: 0,
            gait: Gait::NEW,
            forecast: Forecast::default(),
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
        self.push_longer(kind, len, fit, fill)
    }

    /// The same, for a frame that does not fit a slot.
    #[inline(always)]
    pub fn push_longer(
        &mut self,
        kind: u8,
        len: usize,
        fit: Fit,
        fill: impl FnOnce(&mut [u8]),
    ) -> bool {
        if self.has_cell_for(len) {
            return self.push_to_cells(kind, len, fit, fill);
        }
        let skip = fit.skip;
        let before_end = self.outgoing.before_end(self.written.bytes);
        let gap = if skip + len > before_end { before_end + skip } else { skip };
        let position = self.written.bytes.wrapping_add(gap as u32);
        let (is_in_baton, area) = (self.has_baton(), self.outgoing.geometry.data_bytes);
        let is_lone = forecast::is_lone(len, is_in_baton);
        let end = line_after(position, len).wrapping_add(forecast::gap(is_lone, position, area));
        if !self.has_room(|consumed| end.wrapping_sub(consumed.bytes) <= area) {
            return false;
        }
        self.keep_slots_claimed();
        let Some(slot) = self.take_slot() else { return false };
        // SAFETY: the peer has finished with this stretch, and nothing points it here yet.
        fill(unsafe { &mut *self.outgoing.data(position, len) });
        self.written.bytes = end;
        self.publish(slot, kind, len, |bytes| Whereabouts::DataArea { position }.write(bytes));
        if is_lone || is_streamed(len, is_in_baton) {
            self.claim_data(if is_lone { 0 } else { BYTES_AHEAD }, len);
        }
        true
    }

    /// The same, for a frame that does not fit a slot, while this end [has a cell](Self::has_cell_for).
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
        if len >= btl::LONG_BYTES && !self.is_wide() {
            // Or the next piece would wait behind the store to it.
            cache::claim(slot.as_ptr().cast());
        }
        let place = self.cells.place(len, fit);
        let frame = self.cells.frame(place, len);
        // SAFETY: those bytes are this end's until the stamp changes.
        fill(unsafe { &mut *frame });
        let whereabouts = Whereabouts::Cells(place, self.pace);
        self.publish(slot, kind, len, |bytes| whereabouts.write(bytes));
        self.answerable = NonNull::new(frame).filter(|_| len < reply::LONG_FRAME_BYTES);
        self.forecast.sent = self.answerable;
        if self.answerable.is_none() {
            self.after_long = self.next_sent;
        }
        true
    }

    /// A copy of the kind that suits such rings waits for every line that has been asked for before it.
    #[inline(always)]
    fn is_wide(&self) -> bool {
        self.outgoing.geometry.is_wide
    }

    /// Whether such a long frame will be written to lines that are here already. Pieces in bulk fit no
    /// cell, which would have left the caches before its next use.
    #[inline(always)]
    pub fn has_cell_for(&self, len: usize) -> bool {
        self.cells.has_any() && len + LINE <= self.outgoing.cell_bytes
    }

    /// Whether so many frames in a row will all be [pushed to cells](Self::push_to_cells).
    #[inline(always)]
    pub fn has_room_in_cells(&mut self, frames: usize) -> bool {
        let slots = |it: &Self| it.claimed.wrapping_sub(it.written.slots) as usize;
        self.cells.suffice_for(frames) && {
            if slots(self) < frames {
                self.claim_slots();
            }
            slots(self) >= frames
        }
    }

    /// Whether the next frame will go in one.
    #[inline(always)]
    fn has_baton(&self) -> bool {
        self.held != 0 && self.next_sent & BY_BATON != 0
    }

    /// A slot that the peer has finished with, and that is then to be published.
    #[inline(always)]
    fn take_slot(&mut self) -> Option<NonNull<Slot>> {
        if self.has_baton() {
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
    /// nothing waits for them. That saves up to a third of a medium frame's time between chiplets.
    /// The next frame is likely to be as long as the last.
    #[inline(never)]
    fn claim_data(&self, ahead: u32, len: usize) {
        let position = self.written.bytes.wrapping_add(ahead);
        let used = position.wrapping_sub(self.consumed.bytes);
        let free = self.outgoing.geometry.data_bytes.saturating_sub(used);
        let len = len.min(free as usize).min(self.outgoing.before_end(position));
        cache::claim_all(self.outgoing.data(position, len));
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
            // A reply will come in the baton that left last. Its address is read before the pause, so
            // that the next look cannot overtake the claim below and fetch the line for reading only.
            let awaited = self.batons.get(self.held).copied();
            let goes_on = wait();
            if goes_on {
                self.gait.note_wait(self.next_received / STAMP_STEP);
            }
            // A long reply takes too long to write, and its stores would queue up behind the baton's loss.
            if self.after_long != self.next_sent && !self.gait.is_brisk {
                if goes_on && self.has_short_pauses {
                    // Or the baton would be taken back from the peer before it has written its reply.
                    std::hint::spin_loop();
                }
                // Asking for it as a writer would, just before the look, brings it in one trip, ready
                // for the next frame from here.
                awaited.inspect(|baton| cache::claim(baton.as_ptr().cast()));
            }
            goes_on.then_some(())?;
        };
        // A reply's slot can travel while this frame is dealt with.
        let reply = if baton.is_some() { slot } else { self.outgoing.slot(self.written.slots) };
        if self.with_body(slot, |body| body.len()) < btl::LONG_BYTES || !self.is_wide() {
            cache::claim(reply.as_ptr().cast());
        }
        let (mut next, mut gained, mut lone_bytes, mut spent) = (self.read, None, 0, None);
        let result = self.with_body(
            slot,
            #[inline(always)]
            |body| {
                let bytes = body.inline().unwrap_or_else(
                    #[inline(always)]
                    || {
                        std::hint::cold_path();
                        self.expect_more_after(body.len(), baton.is_some());
                        let frame = match Whereabouts::read(&body.bytes) {
                            Whereabouts::Cells(place, _) => {
                                self.cells.frame(*gained.insert(place), body.len())
                            }
                            Whereabouts::DataArea { position } => {
                                let is_lone = forecast::is_lone(body.len(), baton.is_some());
                                let area = self.incoming.geometry.data_bytes;
                                let gap = forecast::gap(is_lone, position, area);
                                next.bytes = line_after(position, body.len()).wrapping_add(gap);
                                lone_bytes = if is_lone { body.len() } else { 0 };
                                let frame = self.incoming.data(position, body.len());
                                spent = is_streamed(body.len(), baton.is_some()).then_some(frame);
                                frame
                            }
                        };
                        // SAFETY: as for the slot.
                        unsafe { &*frame }
                    },
                );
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
            self.forecast_in_cell(place);
        }
        let has_freed_data = std::mem::replace(&mut self.read, next).bytes != next.bytes;
        self.next_received = self.next_received.wrapping_add(STAMP_STEP);
        if has_freed_data {
            // SAFETY: it is given back below.
            spent.inspect(|&frame| unsafe { seize_data(frame) });
            self.forecast_in_data_area(lone_bytes);
        }
        if has_freed_data || baton.is_none() && self.is_time_to_give_slots() {
            self.give_back();
        }
        Some(result)
    }

    /// A long frame is likely to have another behind it, whose slot can travel during the copy.
    #[inline(always)]
    fn expect_more_after(&self, len: usize, is_in_baton: bool) {
        if len >= btl::LONG_BYTES && !self.is_wide() {
            let next = self.read.slots.wrapping_add((!is_in_baton).into());
            cache::claim(self.incoming.slot(next).as_ptr().cast());
        }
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
