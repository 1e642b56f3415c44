//! The functions, operators and types that DataFusion's SQL planner finds under each name.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion::common::config::ConfigOptions;
use datafusion::common::{DataFusionError, Result, TableReference};
use datafusion::execution::SessionState;
use datafusion::logical_expr::planner::{ContextProvider, ExprPlanner, TypePlanner};
use datafusion::logical_expr::{AggregateUDF, HigherOrderUDF, ScalarUDF, TableSource, WindowUDF};
use datafusion::sql::sqlparser::ast::{self, TimezoneInfo};
use flumen_exec::types::MAX_DIGITS;
use flumen_exec::{FunctionKey, LambdaFunction, from_datafusion, to_datafusion, workarounds};
use flumen_graph::{Error, Operations, Secret, SqlText};

use super::operators::OperatorPlanner;
use crate::functions::{find_function, unknown_function};

pub(crate) struct SqlProvider<'a> {
    session: &'a SessionState,
    operations: &'a Operations,
    planners: Vec<Arc<dyn ExprPlanner>>,
}

impl<'a> SqlProvider<'a> {
    pub(crate) fn new(session: &'a SessionState, operations: &'a Operations) -> Self {
        let mut planners: Vec<Arc<dyn ExprPlanner>> = vec![Arc::new(OperatorPlanner)];
        planners.extend(session.expr_planners().iter().cloned());
        Self {
            session,
            operations,
            planners,
        }
    }

    /// A planning error in Flumen's words, at its place in `text`.
    pub(crate) fn explain(&self, error: DataFusionError, text: &SqlText) -> Error {
        let mut error = from_datafusion(error);
        if let Some(function) = workarounds::unknown_function(&error) {
            error = unknown_function(function, self.operations.names());
        }
        let location = match error.unknown_name() {
            Some(name) => text.locate(name),
            None => text.location().clone(),
        };
        error.at(&location)
    }

    /// The registered operation of this name, if it can be made without options, or else Flumen's
    /// own function.
    fn function_key(&self, name: &str) -> Option<FunctionKey> {
        if let Ok(op) = self.operations.get(name, serde_json::json!({})) {
            return Some(FunctionKey::user(&op, op.code().arguments()));
        }
        if let Some(secret) = Secret::from_reference(name) {
            return Some(FunctionKey::Secret(secret));
        }
        find_function(name)?.key()
    }
}

/// The function of DataFusion's that SQL calls by this name, if the table leaves the name to it.
fn datafusions<F>(functions: &HashMap<String, Arc<F>>, name: &str) -> Option<Arc<F>> {
    let function = find_function(name).filter(|function| function.is_datafusions())?;
    functions.get(function.name).cloned()
}

impl ContextProvider for SqlProvider<'_> {
    fn get_table_source(&self, name: TableReference) -> Result<Arc<dyn TableSource>> {
        let error = Error::internal(format!("DataFusion was asked to plan the table `{name}`"));
        Err(to_datafusion(error))
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        &self.planners
    }

    fn get_type_planner(&self) -> Option<Arc<dyn TypePlanner>> {
        let time_zone = self.options().execution.time_zone.clone();
        Some(Arc::new(FieldTypePlanner { time_zone }))
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        if let Some(key) = self.function_key(name)
            && let Ok(function) = key.scalar(self.operations)
        {
            return Some(function);
        }
        datafusions(self.session.scalar_functions(), name)
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        if let Some(key) = self.function_key(&name.to_lowercase())
            && let Ok(function) = key.aggregate(self.operations)
        {
            return Some(function);
        }
        datafusions(self.session.aggregate_functions(), name)
    }

    fn get_higher_order_meta(&self, name: &str) -> Option<Arc<HigherOrderUDF>> {
        LambdaFunction::named(find_function(name)?.name)
            .or_else(|| datafusions(self.session.higher_order_functions(), name))
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        datafusions(self.session.window_functions(), name)
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        self.session.config_options()
    }

    fn udf_names(&self) -> Vec<String> {
        self.session.scalar_functions().keys().cloned().collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        self.session
            .higher_order_functions()
            .keys()
            .cloned()
            .collect()
    }

    fn udaf_names(&self) -> Vec<String> {
        self.session.aggregate_functions().keys().cloned().collect()
    }

    fn udwf_names(&self) -> Vec<String> {
        self.session.window_functions().keys().cloned().collect()
    }
}

/// Makes `int`, `float` and `timestamp` mean in SQL what they do in a step.
#[derive(Debug)]
struct FieldTypePlanner {
    time_zone: Option<String>,
}

impl TypePlanner for FieldTypePlanner {
    fn plan_type_field(&self, name: &ast::DataType) -> Result<Option<FieldRef>> {
        let data_type = match name {
            ast::DataType::Int(_) | ast::DataType::Integer(_) => DataType::Int64,
            ast::DataType::Float(_) | ast::DataType::Real => DataType::Float64,
            ast::DataType::Timestamp(None, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => {
                DataType::Timestamp(TimeUnit::Microsecond, None)
            }
            ast::DataType::Timestamp(None, _) => DataType::Timestamp(
                TimeUnit::Microsecond,
                self.time_zone.as_deref().map(Into::into),
            ),
            ast::DataType::Datetime(None) => DataType::Timestamp(TimeUnit::Microsecond, None),
            ast::DataType::HugeInt => DataType::Decimal128(MAX_DIGITS, 0),
            ast::DataType::Blob(None) => DataType::Binary,
            ast::DataType::Uuid
            | ast::DataType::CharacterVarying(_)
            | ast::DataType::CharVarying(_)
            | ast::DataType::Character(_) => DataType::Utf8,
            ast::DataType::Signed | ast::DataType::SignedInteger => DataType::Int64,
            ast::DataType::UTinyInt => DataType::UInt8,
            ast::DataType::USmallInt => DataType::UInt16,
            ast::DataType::UBigInt => DataType::UInt64,
            ast::DataType::Custom(name, _) => match &*name.to_string().to_lowercase() {
                "bpchar" => DataType::Utf8,
                "logical" => DataType::Boolean,
                "long" => DataType::Int64,
                "short" => DataType::Int16,
                "uinteger" => DataType::UInt32,
                _ => return Ok(None),
            },
            _ => return Ok(None),
        };
        Ok(Some(Arc::new(Field::new("", data_type, true))))
    }
}
