//! Aggregate functions that work on the user's structs.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Schema};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::structs::{column_of, field_names, field_of, from_batch, values_of};
use crate::{Aggregator, Partials, Result};

/// An aggregate function that works on one struct at a time. Every `Fold` is an [`Aggregator`].
///
/// A group's rows may be spread over several partitions. Each partition adds its rows to a default
/// state, and the states are then merged in no fixed order.
///
/// ```
/// use flumen_graph::{Fold, Pipe};
///
/// #[derive(serde::Deserialize)]
/// struct Reading {
///     celsius: f64,
/// }
///
/// struct Frosts;
///
/// impl Fold for Frosts {
///     type Row = Reading;
///     type State = i64;
///     type Value = i64;
///
///     fn partial(&self, frosts: &mut i64, row: Reading) {
///         *frosts += i64::from(row.celsius < 0.0);
///     }
///
///     fn merge(&self, frosts: &mut i64, others: i64) {
///         *frosts += others;
///     }
///
///     fn finish(&self, frosts: i64) -> i64 {
///         frosts
///     }
/// }
///
/// let frosts = Pipe::read("readings.csv").group_by(["city"]).every("frosts", Frosts);
/// ```
pub trait Fold: Send + Sync + 'static {
    /// The fields to read. A row that does not fit this type fails the flow.
    type Row: DeserializeOwned;
    /// The partial result for some of a group's rows.
    type State: Default + Serialize + DeserializeOwned + Send;
    /// The final result for a group.
    type Value: Serialize + DeserializeOwned;

    /// Adds a row to a state.
    fn partial(&self, state: &mut Self::State, row: Self::Row);

    /// Adds the state of other rows of the same group.
    fn merge(&self, state: &mut Self::State, other: Self::State);

    /// Turns the state of a whole group into its value.
    fn finish(&self, state: Self::State) -> Self::Value;

    /// The heap memory that a state holds. Implement this if the state grows, so that states spill
    /// to disk before memory runs out.
    fn heap_bytes(&self, _state: &Self::State) -> usize {
        0
    }
}

impl<F: Fold> Aggregator for F {
    fn arguments(&self) -> Option<Vec<String>> {
        field_names::<F::Row>()
    }

    fn result(&self, _: &Schema) -> Result<DataType> {
        Ok(field_of::<F::Value>()?.data_type().clone())
    }

    fn state(&self, _: &Schema) -> Result<Vec<DataType>> {
        Ok(vec![field_of::<F::State>()?.data_type().clone()])
    }

    fn start(self: Arc<Self>, _: &Schema) -> Result<Box<dyn Partials>> {
        Ok(Box::new(FoldStates {
            fold: self,
            states: Vec::new(),
            heap_bytes: 0,
        }))
    }
}

struct FoldStates<F: Fold> {
    fold: Arc<F>,
    states: Vec<F::State>,
    /// The sum of [`Fold::heap_bytes`] over the states, kept up to date so that asking is cheap.
    heap_bytes: usize,
}

impl<F: Fold> FoldStates<F> {
    fn add<T>(&mut self, items: Vec<T>, groups: &[usize], add: impl Fn(&F, &mut F::State, T)) {
        for (item, &group) in items.into_iter().zip(groups) {
            let state = &mut self.states[group];
            let before = self.fold.heap_bytes(state);
            add(&self.fold, state, item);
            self.heap_bytes =
                (self.heap_bytes + self.fold.heap_bytes(state)).saturating_sub(before);
        }
    }

    /// Removes and returns the first `count` states.
    fn take(&mut self, count: usize) -> Vec<F::State> {
        let rest = self.states.split_off(count);
        self.heap_bytes = rest.iter().map(|state| self.fold.heap_bytes(state)).sum();
        std::mem::replace(&mut self.states, rest)
    }
}

impl<F: Fold> Partials for FoldStates<F> {
    fn grow(&mut self, count: usize) {
        self.states.resize_with(count, Default::default);
    }

    fn partial(&mut self, rows: &RecordBatch, groups: &[usize]) -> Result<()> {
        self.add(from_batch(rows)?, groups, F::partial);
        Ok(())
    }

    fn merge(&mut self, states: &[ArrayRef], groups: &[usize]) -> Result<()> {
        self.add(values_of(&states[0])?, groups, F::merge);
        Ok(())
    }

    fn save(&mut self, count: usize) -> Result<Vec<ArrayRef>> {
        Ok(vec![column_of(&self.take(count))?])
    }

    fn finish(&mut self, count: usize) -> Result<ArrayRef> {
        let values: Vec<F::Value> = self
            .take(count)
            .into_iter()
            .map(|state| self.fold.finish(state))
            .collect();
        column_of(&values)
    }

    fn bytes(&self) -> usize {
        self.states.capacity() * size_of::<F::State>() + self.heap_bytes
    }
}
