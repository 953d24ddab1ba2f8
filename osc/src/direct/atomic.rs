//! Updates by processor atomics, an element at a time.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use datatype::{Buffer, Op};

use crate::channel::lend;
use crate::update::{Rule, Update, is_discrete};

/// Beyond this many elements, one latch is cheaper than an atomic for each.
const MOST_ELEMENTS: usize = 8;

/// A few adjacent elements, each an aligned machine word.
pub struct Words {
    start: *mut u8,
    len: usize,
}

impl Words {
    #[inline(always)]
    pub fn of(memory: &Buffer, rule: Rule) -> Option<Self> {
        let (start, len, width) = (memory.as_contiguous()?, memory.len(), rule.element_bytes());
        let fits = matches!(width, 1 | 2 | 4 | 8) && start.addr() & (width - 1) == 0;
        (fits && len <= MOST_ELEMENTS * width).then_some(Self { start, len })
    }

    /// `update` has the rule that this was made for.
    #[inline(always)]
    pub fn apply(self, update: Update) {
        macro_rules! each {
            ($atomic:ty, $word:ty) => {{
                const WIDTH: usize = size_of::<$word>();
                for at in (0..self.len / WIDTH).map(|index| index * WIDTH) {
                    let read = |buffer: &Buffer| {
                        let mut bytes = [0; WIDTH];
                        buffer.pack(at, &mut bytes);
                        <$word>::from_ne_bytes(bytes)
                    };
                    // SAFETY: `of` found it aligned and in the buffer. While the gate is open, all
                    // updates of it are atomic.
                    let word = unsafe { <$atomic>::from_ptr(self.start.add(at).cast()) };
                    let old = match (update.operand.map(read), update.expected.map(read)) {
                        (None, _) => word.load(SeqCst),
                        (Some(new), Some(expected)) => word
                            .compare_exchange(expected, new, SeqCst, SeqCst)
                            .unwrap_or_else(|found| found),
                        (Some(operand), None) => match update.rule.op {
                            Op::Replace => word.swap(operand, SeqCst),
                            Op::Sum if is_discrete(update.rule.basic) => {
                                word.fetch_add(operand, SeqCst)
                            }
                            _ => word.update(SeqCst, SeqCst, |old| {
                                let mut value = old.to_ne_bytes();
                                combine(update.rule, &operand.to_ne_bytes(), &mut value);
                                <$word>::from_ne_bytes(value)
                            }),
                        },
                    };
                    if let Some(result) = update.old {
                        result.unpack(at, &old.to_ne_bytes());
                    }
                }
            }};
        }
        match update.rule.element_bytes() {
            8 => each!(AtomicU64, u64),
            4 => each!(AtomicU32, u32),
            2 => each!(AtomicU16, u16),
            _ => each!(AtomicU8, u8),
        }
    }
}

fn combine(rule: Rule, operand: &[u8], value: &mut [u8]) {
    // SAFETY: both are borrowed for the call, and only `value` is written.
    unsafe { rule.kernel.apply(&lend(operand), &lend(&raw mut *value)) };
}

#[cfg(test)]
mod tests {
    use datatype::Basic;

    use super::*;

    #[test]
    fn atomics_give_the_same_bytes_as_the_plain_update_for_every_narrow_type() {
        let rules = Op::ALL.iter().flat_map(|&op| Basic::ALL.iter().map(move |&b| (op, b)));
        let mut compared = 0;
        for rule in rules.filter_map(|(op, basic)| Rule::new(op, basic)) {
            let outcome = |atomic: bool| {
                let mut target = [0x3c11_3d22_3e33_3f44_u64; 8];
                let (operand, mut old) = ([0x4001_3b02_0000_39f4_u64; 8], [0_u64; 8]);
                // SAFETY: two of the widest elements fit each array, which outlives its buffer.
                let [memory, operand, result] =
                    [&raw mut target, (&raw const operand).cast_mut(), &raw mut old].map(
                        |array| unsafe {
                            Buffer::contiguous(array.cast(), 2 * rule.element_bytes())
                        },
                    );
                let operand = (rule.op != Op::NoOp).then_some(&operand);
                let update = Update { rule, operand, expected: None, old: Some(&result) };
                if atomic {
                    Words::of(&memory, rule)?.apply(update);
                } else {
                    update.apply(0, &memory);
                }
                Some((target, old))
            };
            if let Some(atomic) = outcome(true) {
                assert_eq!(Some(atomic), outcome(false), "{rule:?}");
                compared += 1;
            }
        }
        assert!(compared > 300, "only {compared} rules have atomics");
    }
}
