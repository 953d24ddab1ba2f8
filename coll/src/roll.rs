//! A barrier on the board in which nobody waits for a go-between, for a host with more ranks than
//! cores. The last rank to come goes straight on, and each other at its next turn on a core.
//!
//! Each rank *answers* on a card of its own, and reads everyone's. One that tires of looking *asks*
//! an absent rank, by a mark on that rank's card, for a message with its answer. So a long wait is a
//! receive like any other, which may sleep, and which a failure ends.
//!
//! A rank is at most one roll call ahead of another. So two sets of cards take turns, and one bit
//! tells a card's answer from the one before. All-zero cards are ready for turn zero.

use std::ptr::NonNull;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use crate::shape::Members;

/// Each reads the cards of all, and has a bit on each.
pub(crate) const MOST_RANKS: usize = u32::BITS as usize;
pub(crate) const CARDS_BYTES: usize = size_of::<Cards>();

const ASKERS: u64 = u32::MAX as u64;
const HAS_FAILED: u64 = 1 << 32;
const MARK: u64 = 1 << 33;
/// The bits from here up give the core on which the rank answered.
const CORE_SHIFT: u32 = 34;

#[derive(Default)]
pub(crate) struct Card {
    state: AtomicU64,
    /// What the ranks compare, to know that they are in the same call.
    call: AtomicU64,
}

pub(crate) type Cards = [[Card; MOST_RANKS]; 2];

/// One rank's part in one roll call.
#[derive(Clone, Copy)]
pub struct Roll {
    cards: NonNull<[Card]>,
    rank: usize,
    mark: u64,
    /// As it stands on a card.
    core: u64,
    call: u64,
}

impl Roll {
    /// `turn` counts the roll calls before it, modulo any multiple of four.
    ///
    /// # Safety
    /// The cards outlive it.
    #[inline]
    pub(crate) unsafe fn new(
        cards: NonNull<Cards>,
        members: Members,
        turn: usize,
        call: u64,
    ) -> Self {
        // SAFETY: the caller's promise.
        let cards = NonNull::from(&unsafe { cards.as_ref() }[turn % 2][..members.size as usize]);
        let (mark, core) = (if turn & 2 == 0 { MARK } else { 0 }, base::cores::current() as u64);
        Self { cards, rank: members.rank.index(), mark, core: core << CORE_SHIFT, call }
    }

    #[inline]
    fn cards(&self) -> &[Card] {
        // SAFETY: `new`'s caller keeps them alive.
        unsafe { self.cards.as_ref() }
    }

    /// Gives the ranks that have asked, each of which must be sent a message.
    pub(crate) fn answer(&self, has_failed: bool) -> impl Iterator<Item = usize> + use<> {
        let own = &self.cards()[self.rank];
        own.call.store(self.call, Relaxed);
        let askers =
            own.state.swap(self.mark | self.core | (u64::from(has_failed) * HAS_FAILED), AcqRel);
        (0..self.cards().len()).filter(move |rank| askers >> rank & 1 == 1)
    }

    /// Answers only if no rank has asked, and says whether it did.
    #[inline]
    pub(crate) fn answer_unasked(&self) -> bool {
        let own = &self.cards()[self.rank];
        own.call.store(self.call, Relaxed);
        let answer = |state| (state & ASKERS == 0).then_some(self.mark | self.core);
        own.state.fetch_update(AcqRel, Relaxed, answer).is_ok()
    }

    /// The highest rank below `limit` that has yet to answer.
    #[inline]
    pub(crate) fn absent_below(&self, limit: usize) -> Option<usize> {
        let cards = &self.cards()[..limit.min(self.cards().len())];
        cards.iter().rposition(|card| card.state.load(Acquire) & MARK != self.mark)
    }

    #[inline]
    pub fn ranks(&self) -> usize {
        self.cards().len()
    }

    /// Whether a rank that has yet to answer was on this one's core when it last used that card.
    #[inline]
    pub fn misses_any_of_this_core(&self) -> bool {
        let absent_here = self.core | (self.mark ^ MARK);
        self.cards().iter().any(|card| card.state.load(Relaxed) & !(MARK - 1) == absent_here)
    }

    /// True means that `peer` will send a message, and false that it has answered meanwhile.
    pub(crate) fn ask(&self, peer: usize) -> bool {
        let ask = |state| (state & MARK != self.mark).then_some(state | 1 << self.rank);
        self.cards()[peer].state.fetch_update(Relaxed, Acquire, ask).is_ok()
    }

    /// Says whether all that have answered are in the same call, and whether any has failed or is
    /// absent.
    #[inline]
    pub(crate) fn compare(&self) -> (bool, bool) {
        self.cards().iter().fold((true, false), |(is_alike, has_failed), card| {
            let state = card.state.load(Acquire);
            let is_absent = state & MARK != self.mark;
            let is_same = is_absent || card.call.load(Relaxed) == self.call;
            (is_alike && is_same, has_failed || is_absent || state & HAS_FAILED != 0)
        })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;
    use std::time::Duration;

    use base::Rank;

    use super::*;

    fn roll(cards: &Cards, rank: usize, turn: usize, call: u64) -> Roll {
        let members = Members { rank: Rank(rank as u32), size: 3, remote_size: None };
        // SAFETY: each test keeps its cards to the end.
        unsafe { Roll::new(cards.into(), members, turn, call) }
    }

    #[test]
    fn only_those_that_ask_in_time_are_owed_a_message() {
        let cards = Cards::default();
        for turn in 0..9 {
            let [a, b, c] = [0, 1, 2].map(|rank| roll(&cards, rank, turn, 7));
            assert!(a.answer_unasked() && !b.ask(0));
            assert_eq!([3, 2, 1].map(|limit| a.absent_below(limit)), [Some(2), Some(1), None]);
            assert!(a.ask(2) && !c.answer_unasked());
            assert_eq!(Vec::from_iter(c.answer(false)), [0]);
            assert_eq!(a.compare(), (true, true));
            assert_eq!(b.answer(turn == 4).count(), 0);
            assert_eq!(c.compare(), (true, turn == 4));
            assert_eq!(roll(&cards, 0, turn, 8).compare(), (false, turn == 4));
        }
    }

    #[test]
    fn an_absent_rank_is_looked_for_on_the_core_that_its_card_names() {
        let cards = Cards::default();
        let on = |rank, turn, core: u64| Roll {
            core: core << CORE_SHIFT,
            ..roll(&cards, rank, turn, 7)
        };
        assert!([0, 1, 2].map(|rank| on(rank, 0, [5, 5, 6][rank]).answer_unasked()) == [true; 3]);
        let [a, b] = [0, 1].map(|rank| on(rank, 2, 5));
        assert!(a.answer_unasked() && a.ask(1) && a.misses_any_of_this_core());
        assert_eq!(b.answer(true).count(), 1);
        assert!(!a.misses_any_of_this_core() && on(0, 2, 6).misses_any_of_this_core());
    }

    #[test]
    fn threads_that_ask_at_any_moment_get_each_message_once_and_never_leave_early() {
        let cards = &Cards::default();
        let (senders, receivers): (Vec<_>, Vec<_>) = (0..3).map(|_| channel()).unzip();
        std::thread::scope(|scope| {
            for (rank, receiver) in receivers.into_iter().enumerate() {
                let senders = &senders;
                scope.spawn(move || {
                    for turn in 0..20_000 {
                        let roll = roll(cards, rank, turn, turn as u64);
                        roll.answer(false).for_each(|to| senders[to].send((rank, turn)).unwrap());
                        while let Some(peer) = roll.absent_below(3) {
                            if fastrand::u8(..16) == 0 && roll.ask(peer) {
                                let heard = receiver.recv_timeout(Duration::from_secs(30));
                                assert_eq!(heard, Ok((peer, turn)));
                            }
                        }
                        assert_eq!(roll.compare(), (true, false));
                    }
                    assert!(receiver.try_recv().is_err());
                });
            }
        });
    }
}
