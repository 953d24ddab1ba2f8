//! Frames that have arrived in a row, and are spared all that a single one needs.

use std::ptr::NonNull;

use btl::Run;

use super::{Channel, STAMP_STEP, Whereabouts, has_stamp, line_after, seize, seize_data};
use crate::ring::{INLINE_BYTES, Slot};

/// Why a loop over frames stopped.
enum End {
    Drained,
    Refused,
    /// The next is of a kind that this loop does not take.
    Longer,
}

impl Channel {
    /// Offers `take` the [`Run`] of frames that follow each other in the ring, if there is one.
    /// Says whether it took any.
    #[inline(always)]
    pub fn pop_run(&mut self, take: impl FnOnce(&mut Self)) -> bool {
        let first = self.read.slots;
        if self.has_next(self.incoming.slot(first)) {
            take(self);
        }
        self.read.slots != first
    }

    /// See [`btl::Express::take_while`].
    #[inline(always)]
    pub fn pop_while(&mut self, mut accept: impl FnMut(u8, &[u8]) -> bool) -> bool {
        match self.pop_inline_while(&mut accept) {
            End::Drained => true,
            End::Refused => false,
            End::Longer => {
                std::hint::cold_path();
                self.pop_longer_while(accept)
            }
        }
    }

    #[inline(always)]
    fn pop_inline_while(&mut self, accept: &mut impl FnMut(u8, &[u8]) -> bool) -> End {
        while let Some(index) = self.find_baton() {
            if let Err(end) = self.offer_inline(self.batons[index], accept) {
                return end;
            }
            self.keep_baton(index);
            self.next_received = self.next_received.wrapping_add(STAMP_STEP);
        }
        self.pop_slots_while(
            #[inline(always)]
            |this, slot| this.offer_inline(slot, accept),
        )
    }

    /// Apart from the loop for the shortest, which then needs no call and keeps all in registers.
    #[inline(always)]
    fn pop_longer_while(&mut self, mut accept: impl FnMut(u8, &[u8]) -> bool) -> bool {
        loop {
            let end = self.pop_slots_while(
                #[inline(always)]
                |this, slot| this.offer_from_data_area(slot, &mut accept),
            );
            if matches!(end, End::Refused) {
                return false;
            } else if !self.is_ready() {
                return true;
            }
            let taken = self.pop_if(
                || false,
                #[inline(always)]
                |kind, bytes| {
                    (bytes.len() < btl::MEDIUM_BYTES && accept(kind, bytes)).then_some(())
                },
            );
            if taken.is_none() {
                return false;
            }
        }
    }

    /// Removes the frames of the ring that `offer` gets rid of.
    #[inline(always)]
    fn pop_slots_while(
        &mut self,
        mut offer: impl FnMut(&mut Self, NonNull<Slot>) -> Result<(), End>,
    ) -> End {
        let (ring, mut count, mut stamp) = (self.incoming, self.read.slots, self.next_received);
        let end = loop {
            let slot = ring.slot(count);
            if !has_stamp(slot, stamp) {
                break End::Drained;
            } else if let Err(end) = offer(self, slot) {
                break end;
            }
            // SAFETY: it has not been given back.
            unsafe { seize(slot) };
            (count, stamp) = (count.wrapping_add(1), stamp.wrapping_add(STAMP_STEP));
        };
        if count != self.read.slots {
            (self.read.slots, self.next_received) = (count, stamp);
            self.give_back();
        }
        end
    }

    #[inline(always)]
    fn offer_inline(
        &self,
        slot: NonNull<Slot>,
        accept: &mut impl FnMut(u8, &[u8]) -> bool,
    ) -> Result<(), End> {
        self.with_body(
            slot,
            #[inline(always)]
            |body| {
                let bytes = body.inline().ok_or(End::Longer)?;
                accept(body.kind(), bytes).then_some(()).ok_or(End::Refused)
            },
        )
    }

    /// For a slot of the ring, whose frame is never a lone one.
    #[inline(always)]
    fn offer_from_data_area(
        &mut self,
        slot: NonNull<Slot>,
        accept: &mut impl FnMut(u8, &[u8]) -> bool,
    ) -> Result<(), End> {
        let (kind, len, whereabouts) =
            self.with_body(slot, |body| (body.kind(), body.len(), Whereabouts::read(&body.bytes)));
        let is_medium = (INLINE_BYTES + 1..btl::MEDIUM_BYTES).contains(&len);
        let (true, Whereabouts::DataArea { position }) = (is_medium, whereabouts) else {
            return Err(End::Longer);
        };
        let frame = self.incoming.data(position, len);
        // SAFETY: as for the slot.
        accept(kind, unsafe { &*frame }).then_some(()).ok_or(End::Refused)?;
        // SAFETY: it is given back with its slot.
        unsafe { seize_data(frame) };
        self.read.bytes = line_after(position, len);
        self.forecast_in_data_area(0);
        Ok(())
    }
}

impl Run for &mut Channel {
    #[inline(always)]
    fn take_while(self, accept: impl FnMut(u8, &[u8]) -> bool) {
        self.pop_while(accept);
    }
}
