//! Values that are kept with their groups' numbers, and become a list for each group.
//!
//! *Tagged* columns start with a `UInt32` column that holds the group of each row.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, ListArray, UInt32Array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{FilterBuilder, SortOptions};
use arrow::datatypes::{DataType, Field, UInt32Type};
use datafusion::common::{Result, internal_err};
use flumen_kernels::{Clusters, concat_arrays, size_of_columns, sorted_rows, take_rows};

/// While rows are taken out, they are held this many times.
const COPIES: usize = 3;

/// Tags the rows that pass `filter` and are not null in `nulls`.
pub(super) fn tagged(
    groups: &[usize],
    columns: &[ArrayRef],
    filter: Option<&BooleanArray>,
    nulls: Option<&NullBuffer>,
) -> Result<Vec<ArrayRef>> {
    let tags = UInt32Array::from_iter_values(groups.iter().map(|&group| group as u32));
    let mut tagged = vec![Arc::new(tags) as ArrayRef];
    tagged.extend_from_slice(columns);
    let passes = filter.map(|filter| NullBuffer::new(filter.values().clone()));
    let is_known = NullBuffer::union(filter.and_then(Array::nulls), nulls);
    let Some(kept) = NullBuffer::union(passes.as_ref(), is_known.as_ref()) else {
        return Ok(tagged);
    };
    let kept = FilterBuilder::new(&BooleanArray::new(kept.into_inner(), None)).build();
    let filtered = tagged.iter().map(|column| Ok(kept.filter(column)?));
    filtered.collect()
}

/// Tags the elements of columns of lists, in which the lists of a row have one length.
pub(super) fn tagged_elements(groups: &[usize], lists: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
    let present = tagged(groups, lists, None, lists[0].nulls())?;
    let groups = present[0].as_primitive::<UInt32Type>().values();
    let mut tags = Vec::new();
    for (&group, length) in groups
        .iter()
        .zip(present[1].as_list::<i32>().offsets().lengths())
    {
        tags.resize(tags.len() + length, group);
    }
    let count = tags.len();
    let mut elements = vec![Arc::new(UInt32Array::from(tags)) as ArrayRef];
    for lists in &present[1..] {
        let lists = lists.as_list::<i32>();
        elements.push(lists.values().slice(lists.offsets()[0] as usize, count));
    }
    Ok(elements)
}

/// A column of the list type of `field`.
pub(super) fn lists(
    field: &Field,
    offsets: OffsetBuffer<i32>,
    elements: ArrayRef,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let DataType::List(element) = field.data_type() else {
        return internal_err!("`{}` is no list", field.name());
    };
    let lists = ListArray::try_new(Arc::clone(element), offsets, elements, nulls)?;
    Ok(Arc::new(lists))
}

/// Batches of tagged columns.
#[derive(Default)]
pub(super) struct GatheredRows {
    batches: Vec<Vec<ArrayRef>>,
    /// The most memory that the rows will take.
    pub(super) bytes: usize,
}

impl GatheredRows {
    pub(super) fn push(&mut self, tagged: Vec<ArrayRef>) -> Result<()> {
        self.bytes += COPIES * size_of_columns(&tagged)?;
        self.batches.push(tagged);
        Ok(())
    }

    /// Takes out the rows, of which there must have been a batch. Returns where each of `groups`
    /// starts, and the columns without their tags.
    ///
    /// The rows of a group are sorted by the last columns, one for each entry of `order`.
    pub(super) fn take(
        &mut self,
        groups: usize,
        order: &[SortOptions],
    ) -> Result<(OffsetBuffer<i32>, Vec<ArrayRef>)> {
        let batches = std::mem::take(self).batches;
        let whole = |column| concat_arrays(batches.iter().map(|batch| &batch[column]));
        let columns = (0..batches[0].len())
            .map(whole)
            .collect::<Result<Vec<_>, _>>()?;
        drop(batches);

        let tags = columns[0].as_primitive::<UInt32Type>().values();
        let clusters = Clusters::new(tags.iter().map(|&tag| tag as usize), groups);
        let lengths = Clusters::ranges(&clusters.starts).map(|rows| rows.len());
        let offsets = OffsetBuffer::from_lengths(lengths);
        let rows = if order.is_empty() {
            clusters.order.into()
        } else {
            let order_keys = columns[columns.len() - order.len()..].iter().cloned();
            let mut keys = vec![(Arc::clone(&columns[0]), SortOptions::default())];
            keys.extend(order_keys.zip(order.iter().copied()));
            sorted_rows(&keys)?
        };
        let taken = columns[1..].iter().map(|column| take_rows(column, &rows));
        Ok((offsets, taken.collect::<Result<_, _>>()?))
    }
}
