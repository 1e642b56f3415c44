//! Skipping groups of rows whose statistics rule out the filter.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, UInt64Array, new_null_array};
use flumen_graph::Result;

use super::rows::repeat;
use super::{Bounds, Origin, Reading, RowFilter};
use crate::types::{widen_array, widens_to};
use crate::values::Rules;

/// What a file says about one column in each group of rows. Null is unknown.
pub struct Statistics {
    /// No value is below this, in the column's own type.
    pub min: ArrayRef,
    /// No value is above this.
    pub max: ArrayRef,
    /// How many are null.
    pub nulls: UInt64Array,
}

/// Says which groups of a file's rows need not be read.
#[derive(Default)]
pub struct GroupFilter(pub(super) Option<(Arc<dyn RowFilter>, Reading)>);

impl GroupFilter {
    /// Which groups may hold a wanted row, given the rows of each and a way to get the statistics of a column.
    pub fn keep(
        &self,
        rows: &UInt64Array,
        statistics: impl Fn(usize) -> Option<Statistics>,
    ) -> Result<Vec<bool>> {
        let groups = rows.len();
        let Some((filter, reading)) = self.0.as_ref().filter(|_| groups > 0) else {
            return Ok(vec![true; groups]);
        };
        let rules = Rules::new(&reading.conventions)?;
        let bounds = |field: &usize| {
            let supply = &reading.supplies[*field];
            let to = &supply.parser.data_type;
            let known = match &supply.origin {
                Origin::Column(column) => statistics(*column)
                    .filter(|own| widens_to(own.min.data_type(), to))
                    .and_then(|own| {
                        Some((
                            widen_array(&own.min, to).ok()?,
                            widen_array(&own.max, to).ok()?,
                            own.nulls,
                        ))
                    }),
                Origin::Constant(text) => {
                    let value = supply.parse_constant(text.as_deref(), &rules)?;
                    let nulls = if value.is_null(0) {
                        rows.clone()
                    } else {
                        UInt64Array::from_value(0, groups)
                    };
                    let values = repeat(&value, groups)?;
                    Some((values.clone(), values, nulls))
                }
                Origin::Line => None,
            };
            let unknown = || {
                (
                    new_null_array(to, groups),
                    new_null_array(to, groups),
                    UInt64Array::new_null(groups),
                )
            };
            let (min, max, nulls) = known.unwrap_or_else(unknown);
            Ok(Bounds {
                min,
                max,
                nulls,
                rows: rows.clone(),
            })
        };
        let mut keep = filter.may_match(
            &filter
                .fields()
                .iter()
                .map(bounds)
                .collect::<Result<Vec<_>>>()?,
        );
        keep.resize(groups, true);
        Ok(keep)
    }
}
