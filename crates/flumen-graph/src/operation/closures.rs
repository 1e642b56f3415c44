//! The operations behind the methods of a pipe that take a closure.
//!
//! An unnamed operation is known by the name of its type, so the names of these types appear in
//! plans and in stored fingerprints.

use std::marker::PhantomData;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::datatypes::{DataType, FieldRef, Fields, Schema};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::structs::{field_names, fields_of, from_batch_by_row, to_batch};
use crate::{Context, Error, Filter, Fold, Function, Generated, Generator, Result, find_name};

/// Calls a closure that pushes any number of structs for each row, or returns why the row is bad.
pub(crate) struct FlatMap<F, In, Out> {
    map: F,
    types: PhantomData<fn(In) -> Out>,
}

impl<F: Fn(In, &mut Vec<Out>) -> Result<(), String>, In, Out> FlatMap<F, In, Out> {
    pub(crate) fn new(map: F) -> Self {
        Self {
            map,
            types: PhantomData,
        }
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
        let mut parents = Vec::new();
        let mut outputs = Vec::new();
        for (position, row) in from_batch_by_row(rows)?.into_iter().enumerate() {
            let mapped = row.and_then(|row| (self.map)(row, &mut outputs).map_err(Error::data));
            if let Err(error) = mapped {
                context.reject_with(position, error);
            }
            parents.resize(outputs.len(), position as u32);
        }
        Ok(Generated {
            parents,
            columns: to_batch(&outputs)?.columns().to_vec(),
        })
    }
}

/// Keeps the rows for which a closure returns true.
pub(crate) struct Keep<F, In> {
    predicate: F,
    types: PhantomData<fn(In)>,
}

impl<F, In> Keep<F, In> {
    pub(crate) fn new(predicate: F) -> Self {
        Self {
            predicate,
            types: PhantomData,
        }
    }
}

impl<F: Fn(In) -> bool + Send + Sync + 'static, In: DeserializeOwned + 'static> Filter
    for Keep<F, In>
{
    fn arguments(&self) -> Option<Vec<String>> {
        field_names::<In>()
    }

    fn keep(&self, rows: &RecordBatch, context: &mut Context) -> Result<BooleanArray> {
        let rows = from_batch_by_row(rows)?.into_iter().enumerate();
        let decisions = rows.map(|(position, row)| match row {
            Ok(row) => Some((self.predicate)(row)),
            Err(error) => {
                context.reject_with(position, error);
                None
            }
        });
        Ok(decisions.collect())
    }
}

/// Combines the structs of a group in pairs, with a closure.
pub(crate) struct Reduce<F, T> {
    reduce: F,
    types: PhantomData<fn(T)>,
}

impl<F, T> Reduce<F, T> {
    pub(crate) fn new(reduce: F) -> Self {
        Self {
            reduce,
            types: PhantomData,
        }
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
            Some(so_far) => (self.reduce)(so_far, row),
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

/// Turns the members of a reduced struct into fields. The arguments are the group's keys, and then
/// the struct.
pub(crate) struct Unpack;

impl Unpack {
    /// The temporary field that holds the struct.
    pub(crate) const FIELD: &str = "reduced struct";

    /// The struct's members with their positions, except the keys, which the row has already.
    fn members(arguments: &Schema) -> Vec<(usize, FieldRef)> {
        let fields = arguments.fields();
        let Some(DataType::Struct(members)) = fields.last().map(|field| field.data_type()) else {
            return Vec::new();
        };
        let is_key = |name: &str| {
            let names = fields.iter().map(|field| field.name().as_str());
            find_name("field", name, names).is_ok()
        };
        let members = members.iter().cloned().enumerate();
        members
            .filter(|(_, member)| !is_key(member.name()))
            .collect()
    }
}

impl Function for Unpack {
    fn results(&self, arguments: &Schema) -> Result<Fields> {
        let members = Self::members(arguments).into_iter();
        Ok(members.map(|(_, member)| member).collect())
    }

    fn call(&self, rows: &RecordBatch, _: &mut Context) -> Result<Vec<ArrayRef>> {
        let reduced = rows.column(rows.num_columns() - 1).as_struct();
        let (_, columns) = reduced.flatten();
        let members = Self::members(&rows.schema()).into_iter();
        Ok(members
            .map(|(position, _)| Arc::clone(&columns[position]))
            .collect())
    }
}
