//! The sequence of predefined types in a type map, run-length encoded.

use std::sync::Arc;

use crate::basic::{Basic, Form};
use crate::external32;

/// `count` times a unit. The constructors have checked that its bytes fit.
#[derive(Clone)]
pub(crate) struct Signature {
    count: usize,
    unit: Unit,
}

#[derive(Clone)]
enum Unit {
    Basic(Basic),
    Sequence(Arc<Sequence>),
}

/// Two or more terms, none of them empty.
struct Sequence {
    terms: Vec<Signature>,
    /// By [`Measure`].
    totals: [usize; 3],
}

#[derive(Clone, Copy)]
pub(crate) enum Measure {
    Bytes,
    /// A pair counts as two.
    Elements,
    External32,
}

impl Measure {
    fn of(self, basic: Basic) -> usize {
        match (self, basic.form()) {
            (_, Form::Marker) => 0,
            (_, Form::Pair(value, index)) => self.of(value) + self.of(index),
            (Measure::Bytes, _) => basic.size(),
            (Measure::Elements, _) => 1,
            (Measure::External32, _) => external32::size(basic),
        }
    }
}

impl Unit {
    fn total(&self, measure: Measure) -> usize {
        match self {
            Unit::Basic(basic) => measure.of(*basic),
            Unit::Sequence(sequence) => sequence.totals[measure as usize],
        }
    }

    fn is(&self, other: &Unit) -> bool {
        match (self, other) {
            (Unit::Basic(a), Unit::Basic(b)) => a == b,
            (Unit::Sequence(a), Unit::Sequence(b)) => Arc::ptr_eq(a, b),
            _ => false,
        }
    }
}

impl Signature {
    pub fn of(basic: Basic) -> Signature {
        Signature { count: usize::from(basic.size() > 0), unit: Unit::Basic(basic) }
    }

    pub fn repeat(&self, count: usize) -> Signature {
        Signature { count: self.count * count, unit: self.unit.clone() }
    }

    /// Adds `next` to terms that are bound for [`concat`](Self::concat).
    pub fn append(terms: &mut Vec<Signature>, next: Signature) {
        match terms.last_mut() {
            // An empty term is kept only while it is alone, to say what an empty type is made of.
            Some(last) if last.count == 0 => *last = next,
            Some(last) if next.count == 0 || last.unit.is(&next.unit) => last.count += next.count,
            _ => terms.push(next),
        }
    }

    pub fn concat(mut terms: Vec<Signature>) -> Signature {
        if terms.len() < 2 {
            return terms.pop().unwrap_or_else(|| Signature::of(Basic::Byte).repeat(0));
        }
        let totals = [Measure::Bytes, Measure::Elements, Measure::External32]
            .map(|measure| terms.iter().map(|term| term.total(measure)).sum());
        Signature { count: 1, unit: Unit::Sequence(Arc::new(Sequence { terms, totals })) }
    }

    #[inline]
    pub fn uniform(&self) -> Option<Basic> {
        match self.unit {
            Unit::Basic(basic) => Some(basic),
            Unit::Sequence(_) => None,
        }
    }

    pub fn total(&self, measure: Measure) -> usize {
        self.count * self.unit.total(measure)
    }

    /// Measures anew a prefix of this signature repeated without end. `None` if the prefix ends
    /// inside an element, or if the answer overflows.
    pub fn convert(&self, mut amount: usize, from: Measure, to: Measure) -> Option<usize> {
        if self.count == 0 {
            return (amount == 0).then_some(0);
        }
        let (mut unit, mut result) = (&self.unit, 0usize);
        loop {
            result =
                result.checked_add((amount / unit.total(from)).checked_mul(unit.total(to))?)?;
            amount %= unit.total(from);
            let sequence = match unit {
                _ if amount == 0 => return Some(result),
                Unit::Sequence(sequence) => sequence,
                Unit::Basic(basic) => {
                    let Form::Pair(value, _) = basic.form() else { return None };
                    return result.checked_add(to.of(value)).filter(|_| amount == from.of(value));
                }
            };
            for term in &sequence.terms {
                unit = &term.unit;
                let Some(rest) = amount.checked_sub(term.total(from)) else { break };
                (amount, result) = (rest, result.checked_add(term.total(to))?);
            }
        }
    }

    /// Visits the runs of one predefined type in `items` repetitions, in order.
    pub fn for_each(&self, items: usize, mut visit: impl FnMut(Basic, usize)) {
        let mut stack = vec![(&self.unit, self.count * items)];
        while let Some((unit, count)) = stack.pop() {
            match unit {
                _ if count == 0 => {}
                Unit::Basic(basic) => visit(*basic, count),
                Unit::Sequence(sequence) => {
                    stack.push((unit, count - 1));
                    stack.extend(sequence.terms.iter().rev().map(|term| (&term.unit, term.count)));
                }
            }
        }
    }
}

/// A loop, because the user chooses the depth.
impl Drop for Sequence {
    fn drop(&mut self) {
        while let Some(term) = self.terms.pop() {
            if let Unit::Sequence(sequence) = term.unit
                && let Some(mut orphan) = Arc::into_inner(sequence)
            {
                self.terms.append(&mut orphan.terms);
            }
        }
    }
}
