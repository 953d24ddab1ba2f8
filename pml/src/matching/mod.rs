//! The two queues of matching: receives that wait for a message, and the reverse.
//!
//! Each gives the oldest entry that matches, in amortised constant time. Entries start in a plain
//! queue, of which only the first few are ever compared; programs that receive in the order of
//! sending stay there and never hash. When a search passes those few, the queue moves into a
//! hash index, from its front. So indexed entries are always older than queued ones, and each moves
//! only once.

mod posted;
mod ring;
mod tally;
mod unexpected;

pub use posted::{PostedQueue, Ticket};
pub use unexpected::UnexpectedQueue;

/// How many entries are compared one by one before the index is the better way.
const SCAN: usize = 8;

#[cfg(test)]
mod tests {
    use base::Rank;

    use super::*;
    use crate::{Context, Envelope, Pattern, RequestId, Tag};

    fn envelope(source: u32, tag: u32) -> Envelope {
        Envelope { context: Context(1), source: Rank(source), tag: Tag(tag) }
    }

    fn random_envelope(rng: &mut fastrand::Rng) -> Envelope {
        Envelope { context: Context(rng.u64(0..2)), ..envelope(rng.u32(0..4), rng.u32(0..6)) }
    }

    fn random_pattern(rng: &mut fastrand::Rng) -> Pattern {
        Pattern::of_form(rng.usize(0..8).saturating_sub(4), &random_envelope(rng))
    }

    #[test]
    fn wildcard_receive_takes_the_oldest_message() {
        let mut queue = UnexpectedQueue::default();
        (0..100).for_each(|tag| queue.push(envelope(tag % 3, tag), tag));
        let mut take = |source, tag| queue.take(&Pattern::new(Context(1), source, tag)).unwrap().1;
        assert_eq!(take(Some(Rank(0)), Some(Tag(99))), 99);
        assert_eq!(take(Some(Rank(2)), None), 2);
        assert_eq!(take(None, Some(Tag(1))), 1);
        assert_eq!([take(None, None), take(None, None)], [0, 3]);
    }

    #[test]
    fn posted_queue_agrees_with_a_list() {
        for seed in 0..300 {
            let rng = &mut fastrand::Rng::with_seed(seed);
            let (mut queue, mut list) = (PostedQueue::default(), Vec::new());
            for id in (0..600).map(RequestId) {
                // The queue swells and drains by turns.
                if rng.u32(0..10) < [8, 1][id.0 as usize / 100 % 2] {
                    let pattern = random_pattern(rng);
                    list.push((pattern, id, queue.push(pattern, id)));
                } else if rng.u32(0..8) == 0 && !list.is_empty() {
                    let (pattern, _, ticket) = list.remove(rng.usize(..list.len()));
                    queue.withdraw(&pattern, ticket);
                } else {
                    let envelope = random_envelope(rng);
                    let oldest = list.iter().position(|(pattern, ..)| pattern.matches(&envelope));
                    assert_eq!(
                        queue.take(&envelope),
                        oldest.map(|at| list.remove(at).1),
                        "seed {seed}"
                    );
                }
                assert_eq!((queue.is_empty(), queue.count()), (list.is_empty(), list.len()));
            }
        }
    }

    #[test]
    fn unexpected_queue_agrees_with_a_list() {
        for seed in 0..300 {
            let rng = &mut fastrand::Rng::with_seed(seed);
            let (mut queue, mut list) = (UnexpectedQueue::default(), Vec::new());
            for id in 0..600 {
                if rng.u32(0..10) < [8, 1][id / 100 % 2] {
                    let envelope = random_envelope(rng);
                    queue.push(envelope, id);
                    list.push((envelope, id));
                } else if rng.u32(0..8) == 0 && !list.is_empty() {
                    let (envelope, id) = list.remove(rng.usize(..list.len()));
                    assert_eq!(queue.withdraw(&envelope, |&each| each == id), Some(id));
                } else {
                    let pattern = random_pattern(rng);
                    let oldest = list.iter().position(|(envelope, _)| pattern.matches(envelope));
                    assert_eq!(
                        queue.peek(&pattern).map(|found| *found.1),
                        oldest.map(|at| list[at].1)
                    );
                    assert_eq!(
                        queue.take(&pattern),
                        oldest.map(|at| list.remove(at)),
                        "seed {seed}"
                    );
                }
            }
        }
    }
}
