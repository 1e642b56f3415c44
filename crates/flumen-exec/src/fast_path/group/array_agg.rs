//! `array_agg` with an order, for all groups at once. DataFusion's makes an object of every value.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, StructArray};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{Result, internal_err};
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;

use super::gathered::{GatheredRows, lists, tagged, tagged_elements};

/// The state is DataFusion's: a list of the values, which is null if there are none, and a list of
/// structs of their order keys.
pub(super) struct OrderedArrayAgg {
    states: Vec<FieldRef>,
    order: Vec<SortOptions>,
    ignores_nulls: bool,
    /// The value and the order keys of each row.
    rows: GatheredRows,
    groups: usize,
}

impl OrderedArrayAgg {
    pub(super) fn new(call: &AggregateFunctionExpr) -> Result<Self> {
        Ok(Self {
            states: call.state_fields()?,
            order: call.order_bys().iter().map(|key| key.options).collect(),
            ignores_nulls: call.ignore_nulls(),
            rows: GatheredRows::default(),
            groups: 0,
        })
    }

    fn order_keys(&self, keys: Vec<ArrayRef>) -> Result<ArrayRef> {
        if let DataType::List(element) = self.states[1].data_type()
            && let DataType::Struct(fields) = element.data_type()
        {
            return Ok(Arc::new(StructArray::try_new(fields.clone(), keys, None)?));
        }
        internal_err!("the state of `array_agg` has no order keys")
    }
}

impl GroupsAccumulator for OrderedArrayAgg {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        self.groups = count;
        let ignored = self.ignores_nulls.then(|| values[0].logical_nulls());
        let ignored = ignored.flatten();
        self.rows
            .push(tagged(groups, values, filter, ignored.as_ref())?)
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.groups = count;
        let mut columns = tagged_elements(groups, states)?;
        let order_keys = columns.remove(2);
        columns.extend_from_slice(order_keys.as_struct().columns());
        self.rows.push(columns)
    }

    /// Only ever asked for all groups.
    fn state(&mut self, _: EmitTo) -> Result<Vec<ArrayRef>> {
        let (offsets, mut columns) = self.rows.take(self.groups, &self.order)?;
        let values = columns.remove(0);
        let has_values = offsets.lengths().map(|length| length > 0).collect();
        Ok(vec![
            lists(&self.states[0], offsets.clone(), values, Some(has_values))?,
            lists(&self.states[1], offsets, self.order_keys(columns)?, None)?,
        ])
    }

    fn evaluate(&mut self, groups: EmitTo) -> Result<ArrayRef> {
        Ok(self.state(groups)?.remove(0))
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let mut group_per_row = Self {
            states: self.states.clone(),
            order: self.order.clone(),
            rows: GatheredRows::default(),
            ..*self
        };
        let rows = values[0].len();
        group_per_row.update_batch(values, &Vec::from_iter(0..rows), filter, rows)?;
        group_per_row.state(EmitTo::All)
    }

    fn size(&self) -> usize {
        self.rows.bytes
    }
}
