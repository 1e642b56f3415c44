//! An [`Aggregator`] as the accumulators that DataFusion's groups and windows call.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use arrow::compute::filter;
use arrow::datatypes::{DataType, Field, FieldRef, SchemaRef};
use datafusion::common::{Result, ScalarValue, not_impl_err};
use datafusion::functions_aggregate::array_agg::DistinctArrayAggAccumulator;
use datafusion::logical_expr::function::StateFieldsArgs;
use datafusion::logical_expr::{Accumulator, EmitTo, GroupsAccumulator};
use flumen_graph::{Aggregator, Partials};

use crate::error::{contain, to_datafusion};
use crate::types::batch;

/// An aggregator, with the arguments of one call of it.
#[derive(Clone)]
pub(super) struct Call {
    pub(super) name: String,
    pub(super) aggregator: Arc<dyn Aggregator>,
    pub(super) arguments: SchemaRef,
}

impl Call {
    pub(super) fn contain<T>(&self, call: impl FnOnce() -> flumen_graph::Result<T>) -> Result<T> {
        contain(call).map_err(|error| {
            to_datafusion(error.context(format_args!("the aggregate `{}`", self.name)))
        })
    }

    pub(super) fn state_fields(&self, state: &StateFieldsArgs<'_>) -> Result<Vec<FieldRef>> {
        let types = if state.is_distinct {
            vec![DataType::new_list(self.only_argument()?.clone(), true)]
        } else {
            self.contain(|| self.aggregator.state(&self.arguments))?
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

    pub(super) fn groups(&self) -> Result<Groups> {
        let partials = self.contain(|| Arc::clone(&self.aggregator).start(&self.arguments))?;
        Ok(Groups {
            call: self.clone(),
            partials,
            count: 0,
        })
    }

    pub(super) fn single(&self) -> Result<Box<dyn Accumulator>> {
        let mut groups = self.groups()?;
        groups.grow(1);
        Ok(Box::new(Single(groups.into())))
    }

    pub(super) fn distinct(&self) -> Result<Box<dyn Accumulator>> {
        let values = DistinctArrayAggAccumulator::try_new(self.only_argument()?, None, false)?;
        Ok(Box::new(Distinct {
            call: self.clone(),
            values,
        }))
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

pub(super) struct Groups {
    call: Call,
    partials: Box<dyn Partials>,
    count: usize,
}

impl Groups {
    fn grow(&mut self, count: usize) {
        self.count = count;
        self.partials.grow(count);
    }

    fn release(&mut self, emit: EmitTo) -> usize {
        let released = if let EmitTo::First(count) = emit {
            count
        } else {
            self.count
        };
        self.count -= released;
        released
    }
}

impl GroupsAccumulator for Groups {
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
        let arguments = values[..call.arguments.fields().len()].to_vec();
        call.contain(|| partials.partial(&batch(&call.arguments, arguments, groups.len())?, groups))
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.grow(count);
        self.call.contain(|| self.partials.merge(states, groups))
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        let count = self.release(emit);
        self.call.contain(|| self.partials.save(count))
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let count = self.release(emit);
        self.call.contain(|| self.partials.finish(count))
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        keep: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let (mut alone, rows) = (self.call.groups()?, values[0].len());
        alone.update_batch(values, &Vec::from_iter(0..rows), keep, rows)?;
        alone.state(EmitTo::All)
    }

    fn size(&self) -> usize {
        self.partials.bytes()
    }
}

/// One group. The lock is never contended: DataFusion only asks for `Sync`.
struct Single(std::sync::Mutex<Groups>);

impl Single {
    fn groups(&mut self) -> &mut Groups {
        self.0
            .get_mut()
            .unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    /// A window asks again after more rows, so the state is put back.
    fn saved(&mut self) -> Result<Vec<ArrayRef>> {
        let state = self.groups().state(EmitTo::All)?;
        self.merge_batch(&state)?;
        Ok(state)
    }
}

impl Accumulator for Single {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.groups()
            .update_batch(values, &vec![0; values[0].len()], None, 1)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.groups()
            .merge_batch(states, &vec![0; states[0].len()], 1)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.saved()?
            .iter()
            .map(|column| ScalarValue::try_from_array(column, 0))
            .collect()
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let (state, mut copy) = (self.saved()?, self.groups().call.groups()?);
        copy.merge_batch(&state, &[0], 1)?;
        ScalarValue::try_from_array(&copy.evaluate(EmitTo::All)?, 0)
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.0.lock().map_or(0, |groups| groups.size())
    }
}

impl fmt::Debug for Single {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Single")
    }
}

/// Gathers the different values, and aggregates them last.
#[derive(Debug)]
struct Distinct {
    call: Call,
    values: DistinctArrayAggAccumulator,
}

impl Accumulator for Distinct {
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
        single.update_batch(&[self
            .values
            .evaluate()?
            .to_array()?
            .as_list::<i32>()
            .value(0)])?;
        single.evaluate()
    }

    fn size(&self) -> usize {
        self.values.size()
    }
}
