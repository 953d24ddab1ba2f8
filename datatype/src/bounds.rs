//! Lower and upper bounds, by the standard's rules. Every `None` from an operation is an overflow.

/// From `low` up to `high`. A negative extent puts `high` below `low`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Span {
    pub low: isize,
    pub high: isize,
}

impl Span {
    /// Guarantees that [`len`](Self::len) does not overflow.
    fn new(low: isize, high: isize) -> Option<Span> {
        high.checked_sub(low).map(|_| Span { low, high })
    }

    #[inline]
    pub fn len(self) -> isize {
        self.high - self.low
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Bounds {
    /// What the extent is measured over.
    pub outer: Span,
    /// What the data covers.
    pub data: Span,
    has_data: bool,
    /// A bound that was set explicitly overrides every bound that was not, in all derived types.
    marked_low: bool,
    marked_high: bool,
    alignment: usize,
}

impl Bounds {
    pub fn of_data(size: usize, alignment: usize) -> Bounds {
        let span = Span { low: 0, high: size as isize };
        Bounds { outer: span, data: span, has_data: true, alignment, ..Bounds::default() }
    }

    pub fn of_marker(low: bool) -> Bounds {
        Bounds { marked_low: low, marked_high: !low, ..Bounds::default() }
    }

    /// Whether the type map has no entry at all.
    fn is_void(self) -> bool {
        !(self.has_data || self.marked_low || self.marked_high)
    }

    pub fn resize(self, low: isize, extent: isize) -> Option<Bounds> {
        let outer = Span::new(low, low.checked_add(extent)?)?;
        Some(Bounds { outer, marked_low: true, marked_high: true, ..self })
    }

    pub fn shift(self, by: isize) -> Option<Bounds> {
        self.stretch(by, by)
    }

    pub fn repeat(self, count: usize, stride: isize) -> Option<Bounds> {
        let Some(last) = count.checked_sub(1) else { return Some(Bounds::default()) };
        let last = isize::try_from(last).ok()?.checked_mul(stride)?;
        self.stretch(last.min(0), last.max(0))
    }

    fn stretch(mut self, low: isize, high: isize) -> Option<Bounds> {
        let moved =
            |span: Span| Span::new(span.low.checked_add(low)?, span.high.checked_add(high)?);
        if !self.is_void() {
            self.outer = moved(self.outer)?;
        }
        if self.has_data {
            self.data = moved(self.data)?;
        }
        Some(self)
    }

    pub fn join(self, other: Bounds) -> Option<Bounds> {
        if self.is_void() || other.is_void() {
            return Some(if self.is_void() { other } else { self });
        }
        let low = match (self.marked_low, other.marked_low) {
            (true, false) => self.outer.low,
            (false, true) => other.outer.low,
            _ => self.outer.low.min(other.outer.low),
        };
        let high = match (self.marked_high, other.marked_high) {
            (true, false) => self.outer.high,
            (false, true) => other.outer.high,
            _ => self.outer.high.max(other.outer.high),
        };
        let data = match (self.has_data, other.has_data) {
            (_, false) => self.data,
            (false, true) => other.data,
            _ => Span::new(self.data.low.min(other.data.low), self.data.high.max(other.data.high))?,
        };
        Some(Bounds {
            outer: Span::new(low, high)?,
            data,
            has_data: self.has_data || other.has_data,
            marked_low: self.marked_low || other.marked_low,
            marked_high: self.marked_high || other.marked_high,
            alignment: self.alignment.max(other.alignment),
        })
    }

    /// Rounds the extent up as a C compiler rounds a struct, unless the upper bound is explicit.
    pub fn pad(mut self) -> Option<Bounds> {
        if self.has_data && !self.marked_high {
            let alignment = self.alignment as isize;
            let padding = (alignment - self.outer.len().rem_euclid(alignment)) % alignment;
            self.outer = Span::new(self.outer.low, self.outer.high.checked_add(padding)?)?;
        }
        Some(self)
    }
}
