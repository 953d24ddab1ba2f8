//! What the accumulate family does to a target's elements, once nothing else can touch them.

use base::Result;
use datatype::{Basic, Buffer, Kernel, Op};

/// The widest type that can be compared and swapped.
const WIDEST_INTEGER: usize = 16;

/// An operation that is defined on a type.
#[derive(Clone, Copy, Debug)]
pub struct Rule {
    pub op: Op,
    pub basic: Basic,
    pub kernel: Kernel,
}

impl Rule {
    #[inline(always)]
    pub fn new(op: Op, basic: Basic) -> Option<Self> {
        Kernel::select(op, basic).map(|kernel| Self { op, basic, kernel })
    }

    #[inline(always)]
    pub fn element_bytes(self) -> usize {
        self.kernel.element_bytes()
    }

    /// The most bytes of whole elements that fit in `room`.
    pub fn whole(self, room: usize) -> usize {
        room - room % self.element_bytes()
    }
}

/// Whether it is an integer, a logical or a byte, whose values are equal when their bits are.
#[inline(always)]
pub fn is_discrete(basic: Basic) -> bool {
    Kernel::select(Op::Bor, basic).is_some() || Kernel::select(Op::Lor, basic).is_some()
}

/// Each buffer that is there is as long as the target.
#[derive(Clone, Copy)]
pub struct Update<'a> {
    pub rule: Rule,
    /// `None` for `MPI_NO_OP`.
    pub operand: Option<&'a Buffer>,
    /// For compare-and-swap, on one discrete element: the value without which nothing changes.
    pub expected: Option<&'a Buffer>,
    /// Where the target's old contents go.
    pub old: Option<&'a Buffer>,
}

impl Update<'_> {
    /// Applies the part that begins at packed byte `at` to `target`, which is that part alone.
    pub fn apply(&self, at: usize, target: &Buffer) {
        if let (Some(expected), Some(operand)) = (self.expected, self.operand) {
            return self.swap_if(expected, operand, target);
        }
        let part = |whole: &Buffer| whole.slice(at, target.len());
        self.old.inspect(|old| part(old).copy_from(target));
        match self.operand {
            None => {}
            Some(operand) if self.rule.op == Op::Replace => target.copy_from(&part(operand)),
            Some(operand) => self.rule.kernel.apply(&part(operand), target),
        }
    }

    /// An error if one of its buffers is on a device that has failed.
    #[inline(always)]
    pub fn check(&self) -> Result<()> {
        #[cold]
        fn all(buffers: [Option<&Buffer>; 3]) -> Result<()> {
            buffers.into_iter().flatten().try_for_each(Buffer::check)
        }
        if mpi_core::device::is_on() {
            all([self.operand, self.expected, self.old])
        } else {
            Ok(())
        }
    }

    /// Programs often give one variable as both the expected and the old value.
    fn swap_if(&self, expected: &Buffer, operand: &Buffer, target: &Buffer) {
        let value = |buffer: &Buffer| {
            let mut bytes = [0; WIDEST_INTEGER];
            buffer.pack(0, &mut bytes[..target.len()]);
            bytes
        };
        let found = value(target);
        if found == value(expected) {
            target.copy_from(operand);
        }
        self.old.inspect(|old| old.unpack(0, &found[..target.len()]));
    }
}
