//! Which rows of a chunk are decoded.

/// Some rows of a chunk, by their numbers in its files.
#[derive(Clone, Debug)]
pub enum RowSelection {
    /// All of so many.
    All(usize),
    /// These, in ascending order.
    Only(Vec<u32>),
}

impl RowSelection {
    /// How many rows it has.
    pub fn len(&self) -> usize {
        match self {
            Self::All(count) => *count,
            Self::Only(rows) => rows.len(),
        }
    }

    /// Whether it has no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A value for each row.
    #[inline]
    pub fn map<T>(&self, mut value: impl FnMut(usize) -> T) -> Vec<T> {
        match self {
            Self::All(count) => (0..*count).map(value).collect(),
            Self::Only(rows) => rows.iter().map(|&row| value(row as usize)).collect(),
        }
    }

    /// The same rows, except for the `others`, which are in ascending order.
    pub(super) fn without(self, others: &[u32]) -> Self {
        if others.is_empty() {
            return self;
        }
        let mut kept = Vec::with_capacity(self.len());
        match self {
            Self::All(count) => {
                let mut start = 0;
                for &other in others {
                    kept.extend(start..other);
                    start = other + 1;
                }
                kept.extend(start..count as u32);
            }
            Self::Only(rows) => {
                let mut others = others.iter().copied().peekable();
                for row in rows {
                    while others.next_if(|&other| other < row).is_some() {}
                    if others.peek() != Some(&row) {
                        kept.push(row);
                    }
                }
            }
        }
        Self::Only(kept)
    }
}
