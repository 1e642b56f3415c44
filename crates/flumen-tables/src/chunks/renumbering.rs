//! Brings the ids in saved rows up to date.
//!
//! Hidden columns hold the ids of segments and splits, which count from the start of a source. They
//! change when a file comes or goes ahead of others, although those files' rows do not.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, UInt32Array};
use arrow::datatypes::UInt32Type;
use serde::{Deserialize, Serialize};

/// What to add to each id: a step function. The default changes none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Renumbering {
    /// In ascending order. A step lasts until the next, and the first also covers all lower ids.
    steps: Vec<ShiftFrom>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct ShiftFrom {
    first: i64,
    shift: i64,
}

impl Renumbering {
    /// Adds `shift` to every id.
    pub fn by(shift: i64) -> Self {
        let mut renumbering = Self::default();
        renumbering.shift_from(0, shift);
        renumbering
    }

    /// Adds `shift` to the ids from `first` on. Calls must come in ascending order of `first`.
    pub fn shift_from(&mut self, first: i64, shift: i64) {
        if self.steps.last().is_none_or(|last| last.shift != shift) {
            self.steps.push(ShiftFrom { first, shift });
        }
    }

    /// Whether every id stays as it is.
    pub fn is_identity(&self) -> bool {
        self.steps.iter().all(|step| step.shift == 0)
    }

    /// This renumbering, and then `next`.
    #[must_use]
    pub fn then(&self, next: &Self) -> Self {
        let mut starts = vec![0];
        starts.extend(self.steps.iter().map(|step| step.first));
        let shifts = self.steps.iter().map(|step| step.shift).chain([0]);
        for shift in shifts {
            let landing = next.steps.iter().map(|step| step.first - shift);
            starts.extend(landing.filter(|&id| self.shift_at(id) == shift));
        }
        starts.retain(|&id| id >= 0);
        starts.sort_unstable();

        let mut both = Self::default();
        for id in starts {
            let shift = self.shift_at(id);
            both.shift_from(id, shift + next.shift_at(id + shift));
        }
        both
    }

    /// A column of ids, renumbered.
    pub fn apply(&self, ids: &ArrayRef) -> ArrayRef {
        let renumber = |id: u32| (i64::from(id) + self.shift_at(id.into())) as u32;
        Arc::<UInt32Array>::new(ids.as_primitive::<UInt32Type>().unary(renumber))
    }

    fn shift_at(&self, id: i64) -> i64 {
        let after = self.steps.partition_point(|step| step.first <= id);
        let step = self.steps.get(after.saturating_sub(1));
        step.map_or(0, |step| step.shift)
    }
}
