//! The functions that apply a lambda to the items of a list. The lambda is computed for the items
//! of a whole batch at once, and may read the other fields of its row.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int64Array, ListArray, UInt32Array, new_null_array,
};
use arrow::compute::{CastOptions, cast_with_options, filter, interleave, not, take, take_arrays};
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common as df;
use datafusion::logical_expr::{
    ColumnarValue, HigherOrderFunctionArgs, HigherOrderReturnFieldArgs, HigherOrderSignature,
    HigherOrderUDF, HigherOrderUDFImpl, LambdaArgument, LambdaParametersProgress, ValueOrLambda,
    Volatility,
};
use flumen_base::{Error, Result};
use flumen_graph::type_name;

use super::list_array::list_array;
use super::try_value::TryValue;
use crate::error::{IntoFlumenResult, to_datafusion};
use crate::types::{MAX_DIGITS, canonical, common};

/// A function of a list and a lambda.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LambdaFunction {
    /// `list_transform(list, lambda item, position: …)`
    Transform,
    /// `list_filter(list, lambda item, position: …)`
    Filter,
    /// `list_reduce(list, lambda total, item, position: …, initial)`
    Reduce,
}

impl LambdaFunction {
    /// The function of this name, or `try`. The name is all that a worker needs to find one.
    pub fn named(name: &str) -> Option<Arc<HigherOrderUDF>> {
        if name == TryValue::NAME {
            return Some(Arc::new(HigherOrderUDF::new_from_impl(TryValue::new())));
        }
        let mut all = [Self::Transform, Self::Filter, Self::Reduce].into_iter();
        Some(Arc::new(HigherOrderUDF::new_from_impl(
            LambdaFunctionImpl {
                function: all.find(|function| function.name() == name)?,
                signature: HigherOrderSignature::user_defined(Volatility::Immutable),
            },
        )))
    }

    fn name(self) -> &'static str {
        match self {
            Self::Transform => "list_transform",
            Self::Filter => "list_filter",
            Self::Reduce => "list_reduce",
        }
    }

    fn misuse(self) -> df::DataFusionError {
        let name = self.name();
        to_datafusion(Error::mistake(format!(
            "`{name}` takes a list and a lambda"
        )))
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct LambdaFunctionImpl {
    function: LambdaFunction,
    signature: HigherOrderSignature,
}

fn nullable_field(data_type: DataType) -> FieldRef {
    Arc::new(Field::new("", data_type, true))
}

fn item_type(list: &DataType) -> &DataType {
    match list {
        DataType::List(item) => item.data_type(),
        _ => &DataType::Null,
    }
}

/// The type of what `list_reduce` carries from item to item. A decimal has room for a sum.
fn total_type(item: &DataType, initial: Option<&DataType>) -> DataType {
    let both = match initial {
        Some(initial) => common(item, initial).unwrap_or_else(|| initial.clone()),
        None => item.clone(),
    };
    match both {
        DataType::Decimal128(_, scale) => DataType::Decimal128(MAX_DIGITS, scale),
        other => other,
    }
}

impl LambdaFunctionImpl {
    /// The list, the lambda and any initial value, if the arguments are those.
    fn split<'a, V, L>(
        &self,
        arguments: &'a [ValueOrLambda<V, L>],
    ) -> df::Result<(&'a V, &'a L, Option<&'a V>)> {
        use ValueOrLambda::{Lambda, Value};
        match (self.function, arguments) {
            (_, [Value(list), Lambda(lambda)]) => Ok((list, lambda, None)),
            (LambdaFunction::Reduce, [Value(list), Lambda(lambda), Value(initial)]) => {
                Ok((list, lambda, Some(initial)))
            }
            _ => Err(self.function.misuse()),
        }
    }
}

impl HigherOrderUDFImpl for LambdaFunctionImpl {
    fn name(&self) -> &str {
        self.function.name()
    }

    fn signature(&self) -> &HigherOrderSignature {
        &self.signature
    }

    fn coerce_value_types(&self, given: &[DataType]) -> df::Result<Vec<DataType>> {
        let mut types: Vec<DataType> = given.iter().map(canonical).collect();
        let Some(list @ (DataType::List(_) | DataType::Null)) = types.first_mut() else {
            return Err(self.function.misuse());
        };
        *list = DataType::new_list(item_type(list).clone(), true);
        Ok(types)
    }

    fn lambda_parameters(
        &self,
        _: usize,
        arguments: &[ValueOrLambda<FieldRef, Option<FieldRef>>],
    ) -> df::Result<LambdaParametersProgress> {
        let (list, _, initial) = self.split(arguments)?;
        let item = item_type(list.data_type());
        let mut types = vec![item.clone(), DataType::Int64];
        if self.function == LambdaFunction::Reduce {
            types.insert(
                0,
                total_type(item, initial.map(|initial| initial.data_type())),
            );
        }
        let parameters = types.into_iter().map(nullable_field).collect();
        Ok(LambdaParametersProgress::Complete(vec![parameters]))
    }

    fn return_field_from_args(&self, call: HigherOrderReturnFieldArgs<'_>) -> df::Result<FieldRef> {
        let (list, lambda, initial) = self.split(call.arg_fields)?;
        let given = canonical(lambda.data_type());
        let (wanted, result) = match self.function {
            LambdaFunction::Transform => (given.clone(), DataType::new_list(given.clone(), true)),
            LambdaFunction::Filter => (DataType::Boolean, list.data_type().clone()),
            LambdaFunction::Reduce => {
                let initial = initial.map(|initial| initial.data_type());
                let total = total_type(item_type(list.data_type()), initial);
                (total.clone(), total)
            }
        };
        if !wanted.is_null() && common(&given, &wanted).as_ref() != Some(&wanted) {
            let (name, wanted, given) = (self.name(), type_name(&wanted), type_name(&given));
            let message = format!("the lambda of `{name}` must give {wanted}, and not {given}");
            return Err(to_datafusion(Error::mistake(message)));
        }
        Ok(nullable_field(result))
    }

    fn invoke_with_args(&self, call: HigherOrderFunctionArgs) -> df::Result<ColumnarValue> {
        let (lists, lambda, initial) = self.split(&call.args)?;
        let lists = lists.to_array(call.number_rows)?;
        let initial = initial
            .map(|initial| initial.to_array(call.number_rows))
            .transpose()?;
        let applied = LambdaCall {
            lists: lists.as_list(),
            lambda,
        };
        let result = match self.function {
            LambdaFunction::Transform => applied.transform(item_type(call.return_type())),
            LambdaFunction::Filter => applied.filter(),
            LambdaFunction::Reduce => applied.reduce(initial, call.return_type()),
        };
        result.map(ColumnarValue::Array).map_err(to_datafusion)
    }
}

struct LambdaCall<'a> {
    lists: &'a ListArray,
    lambda: &'a LambdaArgument,
}

/// Some items of some lists: for each, the row of its list and its index in that list.
#[derive(Default)]
struct ItemPlaces {
    rows: Vec<u32>,
    indices: Vec<u32>,
}

fn cast_exactly(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let strict = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    Ok(cast_with_options(values, to, &strict)?)
}

impl LambdaCall<'_> {
    /// The length of a row's list, which is 0 for a null.
    fn length(&self, row: usize) -> usize {
        if self.lists.is_valid(row) {
            self.lists.value_length(row) as usize
        } else {
            0
        }
    }

    fn lengths(&self) -> impl Iterator<Item = usize> {
        (0..self.lists.len()).map(|row| self.length(row))
    }

    fn all_places(&self) -> ItemPlaces {
        let mut places = ItemPlaces::default();
        for (row, length) in self.lengths().enumerate() {
            places.indices.extend(0..length as u32);
            places.rows.resize(places.indices.len(), row as u32);
        }
        places
    }

    fn items(&self, places: &ItemPlaces) -> Result<ArrayRef> {
        let starts = places
            .rows
            .iter()
            .map(|&row| self.lists.value_offsets()[row as usize] as u32);
        let indices = starts
            .zip(&places.indices)
            .map(|(start, index)| start + index);
        Ok(take(
            self.lists.values(),
            &UInt32Array::from_iter_values(indices),
            None,
        )?)
    }

    /// The lambda's value at each place, as the type `result`. `totals` is a parameter before the
    /// item and its position.
    fn evaluate(
        &self,
        places: &ItemPlaces,
        totals: Option<&ArrayRef>,
        result: &DataType,
    ) -> Result<ArrayRef> {
        if places.rows.is_empty() {
            return Ok(new_null_array(result, 0));
        }
        let items = || self.items(places).map_err(to_datafusion);
        let positions = || -> df::Result<ArrayRef> {
            let positions = places.indices.iter().map(|&index| i64::from(index) + 1);
            Ok(Arc::new(Int64Array::from_iter_values(positions)))
        };
        let spread_fields = |fields: &[ArrayRef]| {
            Ok(take_arrays(
                fields,
                &UInt32Array::from(places.rows.clone()),
                None,
            )?)
        };
        let values = match totals {
            Some(totals) => self.lambda.evaluate(
                &[&|| Ok(Arc::clone(totals)), &items, &positions],
                spread_fields,
            ),
            None => self.lambda.evaluate(&[&items, &positions], spread_fields),
        };
        let values = values.and_then(|values| values.into_array(places.rows.len()));
        cast_exactly(&values.into_flumen()?, result)
    }

    fn transform(&self, item: &DataType) -> Result<ArrayRef> {
        let items = self.evaluate(&self.all_places(), None, item)?;
        list_array(items, self.lengths(), self.lists.nulls().cloned())
    }

    fn filter(&self) -> Result<ArrayRef> {
        let places = self.all_places();
        let keeps = self.evaluate(&places, None, &DataType::Boolean)?;
        let mut lengths = vec![0; self.lists.len()];
        for (keep, &row) in keeps.as_boolean().iter().zip(&places.rows) {
            lengths[row as usize] += usize::from(keep == Some(true));
        }
        let kept = filter(&self.items(&places)?, keeps.as_boolean())?;
        list_array(kept, lengths, self.lists.nulls().cloned())
    }

    /// Takes in the first item of every list, then the second of those that have one, and so on.
    fn reduce(&self, initial: Option<ArrayRef>, result: &DataType) -> Result<ArrayRef> {
        let first_index = usize::from(initial.is_none());
        let has_total = |&row: &usize| self.lists.is_valid(row) && self.length(row) >= first_index;
        let mut rows: Vec<u32> = (0..self.lists.len())
            .filter(has_total)
            .map(|row| row as u32)
            .collect();
        let places_at = |rows: &[u32], index: usize| ItemPlaces {
            rows: rows.to_vec(),
            indices: vec![index as u32; rows.len()],
        };
        let mut totals = match initial {
            Some(initial) => take(&initial, &UInt32Array::from(rows.clone()), None)?,
            None => self.items(&places_at(&rows, 0))?,
        };
        totals = cast_exactly(&totals, result)?;

        // The totals of the lists that have ended, and where among them each row's is.
        let mut finished = vec![new_null_array(result, 1)];
        let mut sources = vec![(0, 0); self.lists.len()];
        for index in first_index.. {
            let goes_on = BooleanArray::from_iter(
                rows.iter()
                    .map(|&row| Some(self.length(row as usize) > index)),
            );
            let ended = rows.extract_if(.., |row| self.length(*row as usize) <= index);
            for (position, row) in ended.enumerate() {
                sources[row as usize] = (finished.len(), position);
            }
            if rows.len() < totals.len() {
                finished.push(filter(&totals, &not(&goes_on)?)?);
            }
            if rows.is_empty() {
                break;
            }
            totals = self.evaluate(
                &places_at(&rows, index),
                Some(&filter(&totals, &goes_on)?),
                result,
            )?;
        }
        let finished: Vec<&dyn Array> = finished.iter().map(AsRef::as_ref).collect();
        Ok(interleave(&finished, &sources)?)
    }
}
