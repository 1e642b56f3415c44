//! An [`Aggregator`] as the accumulators that DataFusion's groups and windows call.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use arrow::compute::filter;
use arrow::datatypes::{DataType, Field, FieldRef, SchemaRef};
use datafusion::common::{Result, ScalarValue, not_impl_err};
use datafusion::functions_aggregate::array_agg::DistinctArrayAggAccumulator;
use datafusion::logical_expr::function::StateFieldsArgs;
use datafusion::logical_expr::{Accumulator, EmitTo, GroupsAccumulator};
use flumen_base::catch_panic;
use flumen_graph::{Aggregator, Partials};
use flumen_tables::record_batch;

use crate::error::to_datafusion;

/// An aggregator, with the arguments of one call of it.
#[derive(Clone)]
pub(super) struct AggregatorCall {
    pub(super) name: String,
    pub(super) aggregator: Arc<dyn Aggregator>,
    pub(super) arguments: SchemaRef,
}

impl AggregatorCall {
    /// Calls into the aggregator, and names it in any error or panic.
    pub(super) fn guarded<T>(&self, call: impl FnOnce() -> flumen_base::Result<T>) -> Result<T> {
        catch_panic(call).map_err(|error| {
            to_datafusion(error.context(format_args!("the aggregate `{}`", self.name)))
        })
    }

    pub(super) fn state_fields(&self, state: &StateFieldsArgs<'_>) -> Result<Vec<FieldRef>> {
        let types = if state.is_distinct {
            vec![DataType::new_list(self.only_argument()?.clone(), true)]
        } else {
            self.guarded(|| self.aggregator.state(&self.arguments))?
        };
        let fields = types.into_iter().enumerate().map(|(index, data_type)| {
            Field::new(format!("{}[{index}]", state.name), data_type, true)
        });
        Ok(fields.map(Arc::new).collect())
    }

    fn only_argument(&self) -> Result<&DataType> {
        match &self.arguments.fields()[..] {
            [only] => Ok(only.data_type()),
            _ => not_impl_err!("DISTINCT takes one argument"),
        }
    }

    /// An accumulator for many groups at once.
    pub(super) fn groups(&self) -> Result<GroupsAdapter> {
        let partials = self.guarded(|| Arc::clone(&self.aggregator).start(&self.arguments))?;
        Ok(GroupsAdapter {
            call: self.clone(),
            partials,
            count: 0,
        })
    }

    /// An accumulator for one group, as a window or an aggregate with no keys needs.
    pub(super) fn single(&self) -> Result<Box<dyn Accumulator>> {
        let mut groups = self.groups()?;
        groups.grow(1);
        Ok(Box::new(SingleGroupAdapter(groups.into())))
    }

    /// An accumulator for one group, which counts each different value once.
    pub(super) fn distinct(&self) -> Result<Box<dyn Accumulator>> {
        let values = DistinctArrayAggAccumulator::try_new(self.only_argument()?, None, false)?;
        Ok(Box::new(DistinctAdapter {
            call: self.clone(),
            values,
        }))
    }
}

impl fmt::Debug for AggregatorCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

pub(super) struct GroupsAdapter {
    call: AggregatorCall,
    partials: Box<dyn Partials>,
    /// The number of groups in `partials`.
    count: usize,
}

impl GroupsAdapter {
    fn grow(&mut self, count: usize) {
        self.count = count;
        self.partials.grow(count);
    }

    /// Forgets the groups that are about to be emitted, and returns their number.
    fn release(&mut self, emit: EmitTo) -> usize {
        let released = match emit {
            EmitTo::First(count) => count,
            EmitTo::All => self.count,
        };
        self.count -= released;
        released
    }
}

impl GroupsAccumulator for GroupsAdapter {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        keep: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        if let Some(keep) = keep {
            let values = values
                .iter()
                .map(|column| filter(column, keep))
                .collect::<Result<Vec<_>, _>>()?;
            let groups: Vec<usize> = groups
                .iter()
                .zip(keep)
                .filter_map(|(&group, keep)| keep?.then_some(group))
                .collect();
            return self.update_batch(&values, &groups, None, count);
        }
        self.grow(count);
        let Self { call, partials, .. } = self;
        // A call with no arguments is given a placeholder, which the aggregator must not see.
        let arguments = values[..call.arguments.fields().len()].to_vec();
        call.guarded(|| {
            partials.partial(
                &record_batch(&call.arguments, arguments, groups.len())?,
                groups,
            )
        })
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.grow(count);
        self.call.guarded(|| self.partials.merge(states, groups))
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        let count = self.release(emit);
        self.call.guarded(|| self.partials.save(count))
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let count = self.release(emit);
        self.call.guarded(|| self.partials.finish(count))
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        keep: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let rows = values[0].len();
        let mut group_per_row = self.call.groups()?;
        group_per_row.update_batch(values, &Vec::from_iter(0..rows), keep, rows)?;
        group_per_row.state(EmitTo::All)
    }

    fn size(&self) -> usize {
        self.partials.bytes()
    }
}

/// One group. The mutex is never contended; it is there because DataFusion asks for `Sync`.
struct SingleGroupAdapter(Mutex<GroupsAdapter>);

impl SingleGroupAdapter {
    fn groups(&mut self) -> &mut GroupsAdapter {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    /// The present state. Saving a state removes it, but a window asks again after more rows, so
    /// the state is merged back in.
    fn snapshot(&mut self) -> Result<Vec<ArrayRef>> {
        let state = self.groups().state(EmitTo::All)?;
        self.merge_batch(&state)?;
        Ok(state)
    }
}

impl Accumulator for SingleGroupAdapter {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.groups()
            .update_batch(values, &vec![0; values[0].len()], None, 1)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.groups()
            .merge_batch(states, &vec![0; states[0].len()], 1)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.snapshot()?
            .iter()
            .map(|column| ScalarValue::try_from_array(column, 0))
            .collect()
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let state = self.snapshot()?;
        let mut copy = self.groups().call.groups()?;
        copy.merge_batch(&state, &[0], 1)?;
        ScalarValue::try_from_array(&copy.evaluate(EmitTo::All)?, 0)
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.0.lock().map_or(0, |groups| groups.size())
    }
}

impl fmt::Debug for SingleGroupAdapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SingleGroupAdapter")
    }
}

/// Gathers the different values, and aggregates them last.
#[derive(Debug)]
struct DistinctAdapter {
    call: AggregatorCall,
    values: DistinctArrayAggAccumulator,
}

impl Accumulator for DistinctAdapter {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.values.update_batch(values)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.values.merge_batch(states)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.values.state()
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let mut single = self.call.single()?;
        let list = self.values.evaluate()?.to_array()?;
        single.update_batch(&[list.as_list::<i32>().value(0)])?;
        single.evaluate()
    }

    fn size(&self) -> usize {
        self.values.size()
    }
}
