//! Users' `Function`s and `Aggregator`s, as expressions call them.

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
use flumen_base::{Error, catch_panic};
use flumen_graph::{Aggregator, Context, Function};
use flumen_tables::record_batch;
use serde::{Deserialize, Serialize};

use super::accumulators::AggregatorCall;
use crate::error::to_datafusion;
use crate::types::canonical;

/// Identifies a user's operation in an expression.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct UserFunctionKey {
    /// The name that plans and messages show.
    pub name: String,
    /// The key by which its code is found among the operations.
    pub key: String,
    /// The names under which the code sees its arguments; `column_1` and so on by default.
    pub arguments: Option<Vec<String>>,
}

impl UserFunctionKey {
    /// Checks the number of arguments. An operation that takes none is given one placeholder, as
    /// DataFusion needs something to count rows by.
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

    /// The schema of arguments of these types, without any placeholder.
    fn schema<'a>(&self, types: impl IntoIterator<Item = &'a DataType>) -> SchemaRef {
        let field =
            |(name, data_type): (String, &DataType)| Field::new(name, data_type.clone(), true);
        let fields: Fields = match &self.arguments {
            Some(names) => names.iter().cloned().zip(types).map(field).collect(),
            None => {
                let names = (1..).map(|number| format!("column_{number}"));
                names.zip(types).map(field).collect()
            }
        };
        Arc::new(Schema::new(fields))
    }
}

pub(super) struct UserScalar {
    pub(super) key: UserFunctionKey,
    function: Arc<dyn Function>,
    signature: Signature,
}

impl UserScalar {
    pub(super) fn new(key: UserFunctionKey, function: Arc<dyn Function>) -> Self {
        Self {
            key,
            function,
            signature: Signature::user_defined(Volatility::Immutable),
        }
    }

    /// Calls into the user's code, and names the function in any error or panic.
    fn guarded<T>(&self, call: impl FnOnce() -> flumen_base::Result<T>) -> Result<T> {
        catch_panic(call).map_err(|error| {
            to_datafusion(error.context(format_args!("the function `{}`", self.key.name)))
        })
    }
}

impl ScalarUDFImpl for UserScalar {
    fn name(&self) -> &str {
        &self.key.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        self.key.coerce(given)
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.guarded(|| {
            let results = self.function.results(&self.key.schema(arguments))?;
            match &results[..] {
                [only] => Ok(only.data_type().clone()),
                _ => Err(
                    Error::mistake("it must have one result to stand in an expression")
                        .with_hint("use `apply`"),
                ),
            }
        })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let types = call.arg_fields.iter().map(|field| field.data_type());
        let schema = self.key.schema(types);
        let rows = call.number_rows;
        let columns = call
            .args
            .iter()
            .take(schema.fields().len())
            .map(|value| value.to_array(rows))
            .collect::<Result<_>>()?;
        self.guarded(|| {
            let arguments = record_batch(&schema, columns, rows)?;
            let mut context = Context::default();
            let result = self.function.call(&arguments, &mut context)?.pop();
            // An expression cannot drop a row. Under a trap, an `EachExec` finds the row again.
            if let Some((_row, why)) = context.take_rejected().pop_first() {
                return Err(why);
            }
            match result {
                Some(values)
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
    pub(super) key: UserFunctionKey,
    aggregator: Arc<dyn Aggregator>,
    signature: Signature,
}

impl UserAggregate {
    pub(super) fn new(key: UserFunctionKey, aggregator: Arc<dyn Aggregator>) -> Self {
        Self {
            key,
            aggregator,
            signature: Signature::user_defined(Volatility::Immutable),
        }
    }

    fn call<'a>(&self, types: impl IntoIterator<Item = &'a DataType>) -> AggregatorCall {
        AggregatorCall {
            name: self.key.name.clone(),
            aggregator: Arc::clone(&self.aggregator),
            arguments: self.key.schema(types),
        }
    }

    fn call_on(&self, fields: &[FieldRef]) -> AggregatorCall {
        self.call(fields.iter().map(|field| field.data_type()))
    }
}

impl AggregateUDFImpl for UserAggregate {
    fn name(&self) -> &str {
        &self.key.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        self.key.coerce(given)
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        let call = self.call(arguments);
        call.guarded(|| call.aggregator.result(&call.arguments))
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

/// DataFusion compares functions to find common expressions. Users' code cannot be compared, so
/// its key stands for it.
macro_rules! known_by_key {
    ($($function:ty),*) => {$(
        impl PartialEq for $function {
            fn eq(&self, other: &Self) -> bool {
                self.key == other.key
            }
        }

        impl Eq for $function {}

        impl Hash for $function {
            fn hash<H: Hasher>(&self, state: &mut H) {
                self.key.hash(state);
            }
        }

        impl fmt::Debug for $function {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.key.fmt(f)
            }
        }
    )*};
}

known_by_key!(UserScalar, UserAggregate);
