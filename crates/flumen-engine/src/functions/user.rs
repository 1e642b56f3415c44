//! Users' Functions and Aggregators, as expressions call them.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDFImpl, ColumnarValue, GroupsAccumulator, ScalarFunctionArgs,
    ScalarUDFImpl, Signature, Volatility,
};
use flumen_graph::{Aggregator, Context, Error, Function};

use super::FunctionKey;
use super::accumulators::Call;
use crate::error::{contain, to_datafusion};
use crate::types::{batch, canonical};

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct User {
    name: String,
    key: String,
    arguments: Option<Vec<String>>,
    signature: Signature,
}

impl User {
    pub(super) fn new(name: String, key: String, arguments: Option<Vec<String>>) -> Self {
        Self {
            name,
            key,
            arguments,
            signature: Signature::user_defined(Volatility::Immutable),
        }
    }

    pub(super) fn key(&self) -> FunctionKey {
        FunctionKey::User {
            name: self.name.clone(),
            key: self.key.clone(),
            arguments: self.arguments.clone(),
        }
    }

    fn coerce(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        match &self.arguments {
            Some(names) if names.len().max(1) != given.len() => {
                Err(to_datafusion(Error::mistake(format!(
                    "`{}` takes these arguments: {}",
                    self.name,
                    names.join(", ")
                ))))
            }
            _ => Ok(given.iter().map(canonical).collect()),
        }
    }

    fn schema<'a>(&self, types: impl IntoIterator<Item = &'a DataType>) -> SchemaRef {
        let field =
            |(name, data_type): (String, &DataType)| Field::new(name, data_type.clone(), true);
        let fields: Fields = match &self.arguments {
            Some(names) => names.iter().cloned().zip(types).map(field).collect(),
            None => (1..)
                .map(|number| format!("column_{number}"))
                .zip(types)
                .map(field)
                .collect(),
        };
        Arc::new(Schema::new(fields))
    }
}

pub(super) struct UserScalar {
    pub(super) user: User,
    pub(super) function: Arc<dyn Function>,
}

impl UserScalar {
    fn contain<T>(&self, call: impl FnOnce() -> flumen_graph::Result<T>) -> Result<T> {
        contain(call).map_err(|error| {
            to_datafusion(error.context(format_args!("the function `{}`", self.user.name)))
        })
    }
}

impl ScalarUDFImpl for UserScalar {
    fn name(&self) -> &str {
        &self.user.name
    }

    fn signature(&self) -> &Signature {
        &self.user.signature
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        self.user.coerce(given)
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.contain(
            || match &self.function.results(&self.user.schema(arguments))?[..] {
                [only] => Ok(only.data_type().clone()),
                _ => Err(
                    Error::mistake("it must have one result to stand in an expression")
                        .with_hint("use `apply`"),
                ),
            },
        )
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let (schema, rows) = (
            self.user
                .schema(call.arg_fields.iter().map(|field| field.data_type())),
            call.number_rows,
        );
        let columns = call
            .args
            .iter()
            .take(schema.fields().len())
            .map(|value| value.to_array(rows))
            .collect::<Result<_>>()?;
        self.contain(|| {
            let mut context = Context::default();
            let result = self
                .function
                .call(&batch(&schema, columns, rows)?, &mut context)?
                .pop();
            match (context.take_rejected().pop_first(), result) {
                (Some((_, why)), _) => Err(why),
                (None, Some(values))
                    if values.len() == rows && values.data_type() == call.return_type() =>
                {
                    Ok(values.into())
                }
                _ => Err(Error::operation(
                    "its column differs from its `results` in type or length",
                )),
            }
        })
    }
}

pub(super) struct UserAggregate {
    pub(super) user: User,
    pub(super) aggregator: Arc<dyn Aggregator>,
}

impl UserAggregate {
    fn call<'a>(&self, types: impl IntoIterator<Item = &'a DataType>) -> Call {
        Call {
            name: self.user.name.clone(),
            aggregator: Arc::clone(&self.aggregator),
            arguments: self.user.schema(types),
        }
    }

    fn call_on(&self, fields: &[FieldRef]) -> Call {
        self.call(fields.iter().map(|field| field.data_type()))
    }
}

impl AggregateUDFImpl for UserAggregate {
    fn name(&self) -> &str {
        &self.user.name
    }

    fn signature(&self) -> &Signature {
        &self.user.signature
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        self.user.coerce(given)
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        let call = self.call(arguments);
        call.contain(|| call.aggregator.result(&call.arguments))
    }

    fn state_fields(&self, state: StateFieldsArgs<'_>) -> Result<Vec<FieldRef>> {
        self.call_on(state.input_fields).state_fields(&state)
    }

    fn accumulator(&self, arguments: AccumulatorArgs<'_>) -> Result<Box<dyn Accumulator>> {
        let call = self.call_on(arguments.expr_fields);
        if arguments.is_distinct {
            call.distinct()
        } else {
            call.single()
        }
    }

    fn groups_accumulator_supported(&self, arguments: AccumulatorArgs<'_>) -> bool {
        !arguments.is_distinct
    }

    fn create_groups_accumulator(
        &self,
        arguments: AccumulatorArgs<'_>,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(self.call_on(arguments.expr_fields).groups()?))
    }
}

/// DataFusion compares functions to find common expressions. The key stands for the code.
macro_rules! known_by_key {
    ($($function:ty),*) => {$(
        impl PartialEq for $function {
            fn eq(&self, other: &Self) -> bool {
                self.user == other.user
            }
        }

        impl Eq for $function {}

        impl Hash for $function {
            fn hash<H: Hasher>(&self, state: &mut H) {
                self.user.hash(state);
            }
        }

        impl fmt::Debug for $function {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.user.fmt(f)
            }
        }
    )*};
}

known_by_key!(UserScalar, UserAggregate);
