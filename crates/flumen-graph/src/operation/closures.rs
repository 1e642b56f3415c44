//! Closures over the user's structs, as operations.

use std::marker::PhantomData;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::datatypes::{DataType, Fields, Schema};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::structs::{each_from_batch, field_names, fields_of, to_batch};
use crate::{Context, Error, Filter, Fold, Function, Generated, Generator, Result, find_name};

/// Pushes any number of structs for each row, or says why the row is bad.
pub(crate) struct FlatMap<F, In, Out>(F, PhantomData<fn(In) -> Out>);

impl<F: Fn(In, &mut Vec<Out>) -> Result<(), String>, In, Out> FlatMap<F, In, Out> {
    pub(crate) fn new(map: F) -> Self {
        Self(map, PhantomData)
    }
}

impl<F, In, Out> Generator for FlatMap<F, In, Out>
where
    F: Fn(In, &mut Vec<Out>) -> Result<(), String> + Send + Sync + 'static,
    In: DeserializeOwned + 'static,
    Out: Serialize + DeserializeOwned + 'static,
{
    fn arguments(&self) -> Option<Vec<String>> {
        field_names::<In>()
    }

    fn results(&self, _: &Schema) -> Result<Fields> {
        fields_of::<Out>()
    }

    fn keeps_fields(&self) -> bool {
        false
    }

    fn generate(&self, rows: &RecordBatch, context: &mut Context) -> Result<Generated> {
        let (mut parents, mut made) = (Vec::new(), Vec::new());
        for (position, row) in each_from_batch(rows)?.into_iter().enumerate() {
            if let Err(error) = row.and_then(|row| (self.0)(row, &mut made).map_err(Error::data)) {
                context.reject_with(position, error);
            }
            parents.resize(made.len(), position as u32);
        }
        Ok(Generated {
            parents,
            columns: to_batch(&made)?.columns().to_vec(),
        })
    }
}

pub(crate) struct Keep<F, In>(F, PhantomData<fn(In)>);

impl<F, In> Keep<F, In> {
    pub(crate) fn new(keep: F) -> Self {
        Self(keep, PhantomData)
    }
}

impl<F: Fn(In) -> bool + Send + Sync + 'static, In: DeserializeOwned + 'static> Filter
    for Keep<F, In>
{
    fn arguments(&self) -> Option<Vec<String>> {
        field_names::<In>()
    }

    fn keep(&self, rows: &RecordBatch, context: &mut Context) -> Result<BooleanArray> {
        let rows = each_from_batch(rows)?.into_iter().enumerate();
        Ok(rows
            .map(|(position, row)| {
                row.map(&self.0)
                    .map_err(|error| context.reject_with(position, error))
                    .ok()
            })
            .collect())
    }
}

pub(crate) struct Reduce<F, T>(F, PhantomData<fn(T)>);

impl<F, T> Reduce<F, T> {
    pub(crate) fn new(reduce: F) -> Self {
        Self(reduce, PhantomData)
    }
}

impl<F, T> Fold for Reduce<F, T>
where
    F: Fn(T, T) -> T + Send + Sync + 'static,
    T: Serialize + DeserializeOwned + Send + 'static,
{
    type Row = T;
    type State = Option<T>;
    type Value = Option<T>;

    fn partial(&self, state: &mut Option<T>, row: T) {
        *state = Some(match state.take() {
            Some(so_far) => (self.0)(so_far, row),
            None => row,
        });
    }

    fn merge(&self, state: &mut Option<T>, other: Option<T>) {
        if let Some(row) = other {
            Fold::partial(self, state, row);
        }
    }

    fn finish(&self, state: Option<T>) -> Option<T> {
        state
    }
}

/// Spreads a reduced struct, which follows the keys, into the fields that are not keys.
pub(crate) struct Unpack;

impl Unpack {
    pub(crate) const FIELD: &str = "reduced struct";

    fn members(arguments: &Schema) -> Vec<(usize, arrow::datatypes::FieldRef)> {
        let Some(DataType::Struct(members)) =
            arguments.fields().last().map(|field| field.data_type())
        else {
            return Vec::new();
        };
        let is_key = |name: &str| {
            find_name(
                "field",
                name,
                arguments.fields().iter().map(|key| key.name().as_str()),
            )
            .is_ok()
        };
        members
            .iter()
            .cloned()
            .enumerate()
            .filter(|(_, member)| !is_key(member.name()))
            .collect()
    }
}

impl Function for Unpack {
    fn results(&self, arguments: &Schema) -> Result<Fields> {
        Ok(Self::members(arguments)
            .into_iter()
            .map(|(_, member)| member)
            .collect())
    }

    fn call(&self, rows: &RecordBatch, _: &mut Context) -> Result<Vec<ArrayRef>> {
        let (_, members) = rows.column(rows.num_columns() - 1).as_struct().flatten();
        Ok(Self::members(&rows.schema())
            .into_iter()
            .map(|(index, _)| Arc::clone(&members[index]))
            .collect())
    }
}
