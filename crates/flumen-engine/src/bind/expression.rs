//! SQL text into DataFusion's expressions: which functions there are, and how names are spelled.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{DataType, Fields};
use datafusion::common::config::ConfigOptions;
use datafusion::common::{DFSchema, Result, TableReference};
use datafusion::execution::SessionState;
use datafusion::logical_expr::planner::{
    ContextProvider, ExprPlanner, PlannerResult, RawBinaryExpr, TypePlanner,
};
use datafusion::logical_expr::{
    AggregateUDF, Expr, ExprSchemable, HigherOrderUDF, Operator, ScalarUDF, TableSource, WindowUDF,
};
use datafusion::sql::planner::{PlannerContext, SqlToRel};
use datafusion::sql::sqlparser::ast::BinaryOperator;
use flumen_graph::{Error, Operations, SqlText, find_name, unknown_name};

use super::conversions::TypeNames;
use super::syntax::mend;
use super::{Binder, Relation};
use crate::error::{from_datafusion, to_datafusion};
use crate::functions::{Arithmetic, FunctionKey};
use crate::run::Outcome;

impl Binder<'_, '_> {
    /// An expression over the fields of `rows`, not yet checked.
    pub(super) fn expr(&self, rows: &Relation, expr: &flumen_graph::Expr) -> Outcome<Expr> {
        expr.text().check_bound([])?;
        let schema = rows.schema()?;
        let spellings = Spellings::of([schema.fields()]);
        let (mut tree, schema) = (
            expr.tree(&|word| spellings.respell(word))?,
            DFSchema::try_from(schema)?,
        );
        mend(&mut tree, &self.attempt.services.operations)?;
        let vocabulary = self.vocabulary(Vec::new());
        let planned =
            SqlToRel::new(&vocabulary).sql_to_expr(tree, &schema, &mut PlannerContext::new());
        Ok(planned
            .map_err(|error| vocabulary.explain(error, expr.text()))?
            .unalias_nested()
            .data)
    }

    pub(super) fn vocabulary(&self, tables: Vec<(String, Arc<dyn TableSource>)>) -> Vocabulary<'_> {
        let session = &self.attempt.session;
        let planners = [Arc::new(ArithmeticPlanner) as _]
            .into_iter()
            .chain(session.expr_planners().iter().cloned())
            .collect();
        Vocabulary {
            session,
            operations: &self.attempt.services.operations,
            planners,
            tables,
        }
    }
}

/// One spelling for each name, whatever its letter case, since DataFusion tells `Amount` from `amount`.
#[derive(Default)]
pub(super) struct Spellings {
    by_lower: HashMap<String, String>,
    /// Names that must stay as they are: members of structs, and fields that differ only in case from another.
    exact: HashSet<String>,
}

impl Spellings {
    pub(super) fn of<'a>(tables: impl IntoIterator<Item = &'a Fields>) -> Self {
        let mut spellings = Self::default();
        for fields in tables {
            let mut seen = HashMap::new();
            for field in fields {
                if let Some(twin) = seen.insert(field.name().to_lowercase(), field.name()) {
                    spellings.exact.extend([twin.clone(), field.name().clone()]);
                }
                spellings.learn(field.name());
                spellings.keep_members(field.data_type());
            }
        }
        spellings
    }

    fn keep_members(&mut self, data_type: &DataType) {
        match data_type {
            DataType::List(item) => self.keep_members(item.data_type()),
            DataType::Struct(members) => {
                for member in members {
                    self.exact.insert(member.name().clone());
                    self.keep_members(member.data_type());
                }
            }
            _ => {}
        }
    }

    /// The first spelling of a name is the one that counts.
    pub(super) fn learn(&mut self, name: &str) {
        self.by_lower
            .entry(name.to_lowercase())
            .or_insert_with(|| name.into());
    }

    pub(super) fn respell(&self, word: &str) -> Option<String> {
        let lower = word.to_lowercase();
        let spelling = self
            .by_lower
            .get(&lower)
            .filter(|spelling| !self.exact.contains(word) && !self.exact.contains(*spelling));
        spelling.cloned()
    }
}

/// The tables and functions that SQL may name.
pub(super) struct Vocabulary<'a> {
    session: &'a SessionState,
    operations: &'a Operations,
    planners: Vec<Arc<dyn ExprPlanner>>,
    tables: Vec<(String, Arc<dyn TableSource>)>,
}

impl Vocabulary<'_> {
    fn user(&self, name: &str) -> Option<FunctionKey> {
        let op = self.operations.get(name, serde_json::json!({})).ok()?;
        Some(FunctionKey::user(&op, op.code().arguments()))
    }

    /// A planning error in our words, at its place in `text`.
    pub(super) fn explain(
        &self,
        error: datafusion::common::DataFusionError,
        text: &SqlText,
    ) -> Error {
        let mut error = from_datafusion(error);
        if let Some(function) = error
            .message()
            .strip_prefix("invalid function '")
            .and_then(|rest| rest.split('\'').next())
        {
            let names = [
                self.udf_names(),
                self.udaf_names(),
                self.udwf_names(),
                self.operations.names().map(String::from).collect(),
            ];
            let mut names: Vec<&str> = names.iter().flatten().map(String::as_str).collect();
            names.sort_unstable();
            error = unknown_name("function", function, names);
        }
        let location = error
            .unknown_name()
            .map_or(text.location().clone(), |name| text.locate(name));
        error.at(&location)
    }
}

impl ContextProvider for Vocabulary<'_> {
    fn get_table_source(&self, name: TableReference) -> Result<Arc<dyn TableSource>> {
        let found = find_name(
            "table",
            &name.to_string(),
            self.tables.iter().map(|(name, _)| name.as_str()),
        );
        let hinted = |error: Error| {
            to_datafusion(error.with_hint(match self.tables[..] {
                [] if name.table().contains(['.', '/']) => {
                    "only an `sql` step reads files: use one, or a `join` with `how: semi`"
                }
                _ => "write a file's path in single quotes, as in FROM 'data.csv'",
            }))
        };
        Ok(Arc::clone(&self.tables[found.map_err(hinted)?].1))
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        &self.planners
    }

    fn get_type_planner(&self) -> Option<Arc<dyn TypePlanner>> {
        Some(Arc::new(TypeNames(
            self.options().execution.time_zone.clone(),
        )))
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        let users = self
            .user(name)
            .and_then(|key| key.scalar(self.operations).ok());
        users.or_else(|| {
            self.session
                .scalar_functions()
                .get(&name.to_lowercase())
                .cloned()
        })
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        let name = name.to_lowercase();
        let key = self.user(&name).or(match name.as_str() {
            "sum" => Some(FunctionKey::Sum),
            "avg" | "mean" => Some(FunctionKey::Average),
            _ => None,
        });
        // These estimates depend on how the work is cut.
        let name = if name.starts_with("approx_") && name != "approx_distinct" {
            &name["approx_".len()..]
        } else {
            &name
        };
        key.and_then(|key| key.aggregate(self.operations).ok())
            .or_else(|| self.session.aggregate_functions().get(name).cloned())
    }

    fn get_higher_order_meta(&self, name: &str) -> Option<Arc<HigherOrderUDF>> {
        self.session
            .higher_order_functions()
            .get(&name.to_lowercase())
            .cloned()
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        self.session
            .window_functions()
            .get(&name.to_lowercase())
            .cloned()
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

/// Shortens DataFusion's account of every signature that a call did not match, and makes it a mistake.
pub(super) fn plain_signature(error: Error) -> Error {
    let message = error.message();
    let after = |start: &str, end: &str| message.split_once(start)?.1.split(end).next();
    if ![
        "No function matches",
        "failed to match any signature",
        "coercion failed",
    ]
    .iter()
    .any(|words| message.contains(words))
    {
        return error;
    }
    let plain = match (
        after("External error: ", ". No function"),
        after("unction '", "'").or(after("types '", "(")),
    ) {
        (Some(ours), _) => Error::mistake(ours),
        (None, Some(function)) => Error::mistake(format!(
            "`{function}` cannot take arguments of that number or those types"
        ))
        .with_hint("`flumen show` prints the types of fields"),
        (None, None) => return error,
    };
    error
        .location()
        .map_or(plain.clone(), |location| plain.at(location))
}

/// Plans our arithmetic as a query is read, so that what stands above it sees the right types.
#[derive(Debug)]
struct ArithmeticPlanner;

impl ExprPlanner for ArithmeticPlanner {
    fn plan_binary_op(
        &self,
        raw: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        let operator = match raw.op {
            BinaryOperator::Plus => Operator::Plus,
            BinaryOperator::Minus => Operator::Minus,
            BinaryOperator::Multiply => Operator::Multiply,
            BinaryOperator::Divide => Operator::Divide,
            BinaryOperator::Modulo => Operator::Modulo,
            _ => return Ok(PlannerResult::Original(raw)),
        };
        let types = raw
            .left
            .get_type(schema)
            .ok()
            .zip(raw.right.get_type(schema).ok());
        Ok(
            match types.and_then(|(left, right)| Arithmetic::replacing(operator, &left, &right)) {
                Some(function) => PlannerResult::Planned(function.call(vec![raw.left, raw.right])),
                None => PlannerResult::Original(raw),
            },
        )
    }
}
