//! Finds a function's overloads by its name, and adapts them to DataFusion.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{self as df, ScalarValue, internal_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};
use flumen_base::{Error, Result};
use flumen_graph::type_name;
use flumen_schemes::unify_nans;

use super::call::{NativeCall, is_constant};
use super::overload::{CallTypes, Overload};
use super::{casts, json, list, maps, numbers, ordering, structs, text, time};
use crate::error::to_datafusion;

static FAMILIES: &[&[Overload]] = &[
    casts::OVERLOADS,
    json::building::OVERLOADS,
    json::editing::OVERLOADS,
    json::reading::OVERLOADS,
    json::typed::OVERLOADS,
    list::aggregates::OVERLOADS,
    list::items::OVERLOADS,
    maps::OVERLOADS,
    numbers::OVERLOADS,
    ordering::OVERLOADS,
    structs::OVERLOADS,
    text::encodings::OVERLOADS,
    text::formatting::OVERLOADS,
    text::pieces::OVERLOADS,
    text::replace::OVERLOADS,
    text::regexes::OVERLOADS,
    text::similarity::OVERLOADS,
    text::trim::OVERLOADS,
    time::buckets::OVERLOADS,
    time::construction::OVERLOADS,
    time::differences::OVERLOADS,
    time::finiteness::OVERLOADS,
    time::intervals::OVERLOADS,
    time::parts::OVERLOADS,
    time::series::OVERLOADS,
    time::strptime::OVERLOADS,
];

/// A scalar function of Flumen's that is known by its name alone.
pub struct NativeFunction {
    name: &'static str,
    overloads: Vec<&'static Overload>,
    signature: Signature,
}

impl NativeFunction {
    pub(in crate::functions) fn named(name: &str) -> Result<Self> {
        let all = FAMILIES.iter().copied().flatten();
        let overloads: Vec<&Overload> = all.filter(|overload| overload.name == name).collect();
        let Some(first) = overloads.first() else {
            return Err(Error::internal(format!("there is no function `{name}`")));
        };
        Ok(Self {
            name: first.name,
            overloads,
            signature: Signature::user_defined(Volatility::Immutable),
        })
    }

    /// A call of the function of this name.
    pub fn call(name: &str, arguments: Vec<Expr>) -> Result<Expr> {
        Ok(ScalarUDF::from(Self::named(name)?).call(arguments))
    }

    /// The first overload that takes arguments of the `given` types, with the types that they are
    /// cast to. An overload that takes text as text is preferred to one that would read it.
    fn resolve(&self, given: &[DataType]) -> Result<(&'static Overload, Vec<DataType>)> {
        for reads_text in [false, true] {
            for overload in &self.overloads {
                if let Some(types) = overload.accept(given, reads_text) {
                    return Ok((overload, types));
                }
            }
        }
        let given: Vec<String> = given.iter().map(type_name).collect();
        let (name, given) = (self.name, given.join(", "));
        Err(Error::mistake(format!("`{name}` cannot take ({given})")))
    }

    fn result_type(&self, call: &ReturnFieldArgs<'_>) -> Result<DataType> {
        let (overload, types) = self.resolve(&types_of(call.arg_fields))?;
        let call = CallTypes {
            name: self.name,
            types,
            constants: call.scalar_arguments,
        };
        if let Some(check) = overload.check {
            check(&call)?;
        }
        overload.result.data_type(&call)
    }

    fn compute(&self, source: &ScalarFunctionArgs) -> Result<ColumnarValue> {
        let given: Vec<DataType> = source.args.iter().map(ColumnarValue::data_type).collect();
        let (overload, _) = self.resolve(&given)?;
        let values = (overload.compute)(&NativeCall::new(source)?)?;
        Ok(unify_nans(&cast(&values, source.return_type())?).into())
    }
}

fn types_of(fields: &[FieldRef]) -> Vec<DataType> {
    fields
        .iter()
        .map(|field| field.data_type().clone())
        .collect()
}

impl ScalarUDFImpl for NativeFunction {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, given: &[DataType]) -> df::Result<Vec<DataType>> {
        let (_, types) = self.resolve(given).map_err(to_datafusion)?;
        Ok(types)
    }

    fn return_type(&self, _: &[DataType]) -> df::Result<DataType> {
        internal_err!("the type of `{}` may depend on its constants", self.name)
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs<'_>) -> df::Result<FieldRef> {
        let result = self.result_type(&call).map_err(Error::into_mistake);
        let result = result.map_err(to_datafusion)?;
        Ok(Arc::new(Field::new(self.name, result, true)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> df::Result<ColumnarValue> {
        match self.compute(&call).map_err(to_datafusion)? {
            ColumnarValue::Array(values) if is_constant(&call) => {
                Ok(ScalarValue::try_from_array(&values, 0)?.into())
            }
            values => Ok(values),
        }
    }
}

impl fmt::Debug for NativeFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl PartialEq for NativeFunction {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for NativeFunction {}

impl Hash for NativeFunction {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
