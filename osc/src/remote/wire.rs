//! The commands that an origin sends to a target.
//!
//! A command is a header, the [`Area`] that it concerns, and any data. Numbers are little-endian.
//! An area lists bytes, not types, so the target builds and keeps nothing for a derived datatype.
//!
//! | Bytes | |
//! |---|---|
//! | 8 | the window's id |
//! | 4 | the kind, then the operation, the type and whether to fetch |
//! | 4 | how many strides follow; zero if one block does |
//! | 16 or 32 each | a block's offset and length, or a stride's, with its step and count |

use datatype::{Basic, Datatype, Op, Run};

use crate::LockKind;
use crate::update::{Rule, is_discrete};

/// The most data in a command, or in the reply to one that has strides or an update.
pub const PIECE_BYTES: usize = 32 << 10;
/// A command takes strides up to this many, and then only those that finish an element.
const STRIDES: usize = 256;
const HEADER_BYTES: usize = 16;
const STRIDE_BYTES: usize = 32;
/// An element is at most two runs, of which the first may have opened the last stride.
pub const LONGEST: usize = HEADER_BYTES + (STRIDES + 1) * STRIDE_BYTES + PIECE_BYTES;

#[derive(Clone, Copy, Debug)]
pub enum Action {
    Put,
    /// A put into one block, whose data follows in a message of its own.
    PutBulk,
    Get,
    Update {
        rule: Rule,
        fetch: bool,
    },
    /// The data is the new value and then the expected one.
    CompareAndSwap(Rule),
    /// The origin's later commands wait until it has the lock.
    Lock(LockKind),
    Unlock,
    /// It does nothing, and is answered.
    Flush,
}

impl Action {
    fn to_bytes(self) -> [u8; 4] {
        match self {
            Self::Put => [0; 4],
            Self::PutBulk => [1, 0, 0, 0],
            Self::Get => [2, 0, 0, 0],
            Self::Update { rule, fetch } => [3, rule.op as u8, rule.basic as u8, fetch.into()],
            Self::CompareAndSwap(rule) => [4, rule.op as u8, rule.basic as u8, 0],
            Self::Lock(LockKind::Shared) => [5, 0, 0, 0],
            Self::Lock(LockKind::Exclusive) => [6, 0, 0, 0],
            Self::Unlock => [7, 0, 0, 0],
            Self::Flush => [8, 0, 0, 0],
        }
    }

    fn from_bytes([kind, op, basic, fetch]: [u8; 4]) -> Option<Self> {
        let rule = || Rule::new(*Op::ALL.get(op as usize)?, *Basic::ALL.get(basic as usize)?);
        Some(match kind {
            0 => Self::Put,
            1 => Self::PutBulk,
            2 => Self::Get,
            3 => Self::Update { rule: rule()?, fetch: fetch != 0 },
            4 => Self::CompareAndSwap(rule().filter(|rule| is_discrete(rule.basic))?),
            5 => Self::Lock(LockKind::Shared),
            6 => Self::Lock(LockKind::Exclusive),
            7 => Self::Unlock,
            8 => Self::Flush,
            _ => return None,
        })
    }

    pub fn is_answered(self) -> bool {
        use Action::*;
        matches!(self, Get | Update { fetch: true, .. } | CompareAndSwap(_) | Flush)
    }
}

/// `count` runs of `len` bytes, each `step` after the last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stride {
    pub offset: isize,
    pub len: usize,
    step: isize,
    count: usize,
}

impl Stride {
    pub fn block(offset: isize, len: usize) -> Self {
        Self { offset, len, step: 0, count: 1 }
    }

    fn offset_of(&self, index: usize) -> isize {
        self.offset.wrapping_add(self.step.wrapping_mul(index as isize))
    }

    pub fn runs(self) -> impl DoubleEndedIterator<Item = Run> {
        (0..self.count).map(move |index| Run { offset: self.offset_of(index), len: self.len })
    }

    /// Its bytes, from its offset on.
    pub fn layout(&self) -> Option<Datatype> {
        Datatype::hvector(self.count, self.len, self.step, &Datatype::basic(Basic::Byte)).ok()
    }

    /// Takes `run` in if it continues the pattern, and says whether it did.
    fn absorb(&mut self, run: Run) -> bool {
        if self.count == 1 {
            self.step = run.offset.wrapping_sub(self.offset);
        }
        let continues = run.len == self.len && run.offset == self.offset_of(self.count);
        self.count += usize::from(continues);
        continues
    }
}

/// Describes as much of the start of `runs` as one command takes, and returns how many bytes that
/// is. They are whole elements of `element_bytes`, and no more than `most`, which is whole too.
pub fn cut(
    runs: impl Iterator<Item = Run>,
    most: usize,
    element_bytes: usize,
    strides: &mut Vec<Stride>,
) -> usize {
    let (mut taken, mut most) = (0, most);
    strides.clear();
    for run in runs {
        if strides.len() + 1 >= STRIDES {
            most = most.min((taken + 1usize).next_multiple_of(element_bytes));
        }
        let run = Run { len: run.len.min(most - taken), ..run };
        if !strides.last_mut().is_some_and(|last| last.absorb(run)) {
            strides.push(Stride::block(run.offset, run.len));
        }
        taken += run.len;
        if taken == most {
            break;
        }
    }
    taken
}

/// Makes `out` a command that lacks only its data.
pub fn write(out: &mut Vec<u8>, window: u64, action: Action, area: &[Stride]) {
    let block = match area {
        [] => Some(Stride::default()),
        [block @ Stride { count: 1, .. }] => Some(*block),
        _ => None,
    };
    out.clear();
    out.extend(window.to_le_bytes());
    out.extend(action.to_bytes());
    out.extend(block.map_or(area.len() as u32, |_| 0).to_le_bytes());
    let mut words = |words: &[usize]| words.iter().for_each(|word| out.extend(word.to_le_bytes()));
    match block {
        Some(block) => words(&[block.offset as usize, block.len]),
        None => {
            area.iter().for_each(|s| words(&[s.offset as usize, s.len, s.step as usize, s.count]));
        }
    }
}

/// Bytes of a window, in the order in which they are packed.
#[derive(Clone, Copy)]
pub enum Area<'a> {
    Block(Run),
    Strides(&'a [[u8; STRIDE_BYTES]]),
}

fn words<const N: usize>(bytes: &[u8]) -> [usize; N] {
    std::array::from_fn(|at| usize::from_le_bytes(bytes.as_chunks().0[at]))
}

fn stride(bytes: &[u8; STRIDE_BYTES]) -> Stride {
    let [offset, len, step, count] = words(bytes);
    Stride { offset: offset as isize, len, step: step as isize, count }
}

impl Area<'_> {
    pub fn for_each_stride(self, mut visit: impl FnMut(Stride)) {
        match self {
            Self::Block(run) => visit(Stride::block(run.offset, run.len)),
            Self::Strides(strides) => strides.iter().map(stride).for_each(visit),
        }
    }

    pub fn for_each_run(self, mut visit: impl FnMut(Run)) {
        self.for_each_stride(|stride| stride.runs().for_each(&mut visit));
    }

    /// `None` if no origin would have sent it.
    fn len(self) -> Option<usize> {
        let add = |sum: usize, stride: Stride| {
            sum.checked_add(stride.len.checked_mul(stride.count).filter(|&len| len > 0)?)
        };
        match self {
            Self::Block(run) => Some(run.len),
            Self::Strides(strides) => {
                strides.iter().map(stride).try_fold(0, add).filter(|&len| len <= PIECE_BYTES)
            }
        }
    }
}

pub struct Command<'a> {
    pub window: u64,
    pub action: Action,
    pub area: Area<'a>,
    /// The bytes in the area.
    pub len: usize,
    pub data: &'a [u8],
}

impl<'a> Command<'a> {
    /// `None` if its parts do not agree.
    pub fn read(bytes: &'a [u8]) -> Option<Self> {
        let (&window, bytes) = bytes.split_first_chunk()?;
        let (&action, bytes) = bytes.split_first_chunk()?;
        let (&strides, bytes) = bytes.split_first_chunk()?;
        let (area, data) = match u32::from_le_bytes(strides) as usize {
            0 => bytes.split_at_checked(16).map(|(block, data)| {
                let [offset, len] = words(block);
                (Area::Block(Run { offset: offset as isize, len }), data)
            })?,
            count => (bytes.split_at_checked(count * STRIDE_BYTES))
                .map(|(strides, data)| (Area::Strides(strides.as_chunks().0), data))?,
        };
        let (action, len) = (Action::from_bytes(action)?, area.len()?);
        let sound = match action {
            Action::Put => data.len() == len,
            Action::PutBulk => matches!(area, Area::Block(_)),
            Action::Update { rule, .. } => {
                let operand = if rule.op == Op::NoOp { 0 } else { len };
                data.len() == operand && len <= PIECE_BYTES && rule.whole(len) == len
            }
            Action::CompareAndSwap(rule) => len == rule.element_bytes() && data.len() == 2 * len,
            Action::Get | Action::Lock(_) | Action::Unlock | Action::Flush => true,
        };
        sound.then_some(Self { window: u64::from_le_bytes(window), action, area, len, data })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offsets(run: Run) -> std::ops::Range<isize> {
        run.offset..run.offset + run.len as isize
    }

    /// Sends the whole type, checks what arrives, and returns how long the commands were.
    fn command_lengths(datatype: &Datatype, count: usize) -> Vec<usize> {
        let rule = Rule::new(Op::Replace, datatype.uniform().unwrap()).unwrap();
        let (total, mut arrived, mut lengths) = (count * datatype.size(), Vec::new(), Vec::new());
        let (mut strides, mut bytes) = (Vec::new(), Vec::new());
        while arrived.len() < total {
            let most = rule.whole(PIECE_BYTES).min(total - arrived.len());
            let runs = datatype.runs(count, arrived.len());
            let len = cut(runs, most, rule.element_bytes(), &mut strides);
            write(&mut bytes, 9, Action::Update { rule, fetch: false }, &strides);
            bytes.resize(bytes.len() + len, 0);
            assert!(strides.len() <= STRIDES + 1 && bytes.len() <= LONGEST);
            Command::read(&bytes).unwrap().area.for_each_run(|run| arrived.extend(offsets(run)));
            lengths.push(bytes.len());
        }
        assert!(datatype.runs(count, 0).flat_map(offsets).eq(arrived));
        lengths
    }

    #[test]
    fn a_vector_of_any_length_is_one_stride() {
        let backwards = Datatype::vector(1000, 2, -5, &Datatype::basic(Basic::Int)).unwrap();
        assert_eq!(command_lengths(&backwards, 1), [HEADER_BYTES + STRIDE_BYTES + 8000]);
    }

    #[test]
    fn irregular_layouts_are_cut_between_elements_even_where_those_have_holes() {
        for basic in [Basic::Char, Basic::ShortInt, Basic::LongDoubleInt] {
            let blocks = (0..3000).map(|at| (1 + at as usize % 3, 5 * at + at % 2));
            let irregular = Datatype::indexed(blocks, &Datatype::basic(basic)).unwrap();
            assert!(command_lengths(&irregular, 2).len() > 10);
            assert!(command_lengths(&Datatype::basic(basic), 40_000).len() > 1);
        }
    }

    #[test]
    fn a_command_that_is_cut_short_is_not_read() {
        let mut bytes = Vec::new();
        write(&mut bytes, 9, Action::Put, &[Stride::block(0, 3), Stride::block(8, 2)]);
        bytes.extend([1; 5]);
        assert_eq!(Command::read(&bytes).unwrap().len, 5);
        assert!((0..bytes.len()).all(|len| Command::read(&bytes[..len]).is_none()));
    }
}
