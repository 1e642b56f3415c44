//! Hashes of what expressions and operations compute.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{AggregateUDF, Expr, SortExpr};
use datafusion::physical_expr::expressions::{Column, Literal};
use datafusion::physical_expr::{PhysicalExprRef, ScalarFunctionExpr};
use datafusion_proto::physical_plan::to_proto::serialize_physical_expr;
use flumen_base::{ContentHash, Result, digest};
use flumen_exec::{Codec, FilteredAggregate, FunctionKey, IntoFlumenResult};
use flumen_incremental::{Expression, Obstacle};
use flumen_interpreter::PythonCall;
use prost::Message;

use crate::graph::StepGraph;

/// Makes the recipes of one node at a time, and notes what would make that node unrepeatable.
pub(super) struct Recipes<'a> {
    session: &'a SessionState,
    codec: Codec,
    /// What stands for each of the users' operations in the plan, by its key.
    operations: HashMap<String, Option<ContentHash>>,
    unrepeatable: Option<Obstacle>,
}

impl<'a> Recipes<'a> {
    pub(super) fn new(session: &'a SessionState, codec: Codec, graph: &StepGraph) -> Self {
        let operations = graph.steps.iter().flat_map(|step| &step.facts.operations);
        Self {
            session,
            codec,
            operations: operations
                .map(|op| (op.key(), graph.code_key(op)))
                .collect(),
            unrepeatable: None,
        }
    }

    /// Why the recipes since the last call do not stand for their results, if they do not.
    pub(super) fn take_unrepeatable(&mut self) -> Option<Obstacle> {
        self.unrepeatable.take()
    }

    /// What stands for the code of the user's operation with this key.
    pub(super) fn code(&mut self, key: &str) -> Option<ContentHash> {
        let code = self.operations.get(key).copied().flatten();
        if code.is_none() {
            self.unrepeatable.get_or_insert(Obstacle::Unversioned);
        }
        code
    }

    /// What stands for an aggregate function.
    pub(super) fn aggregate(&mut self, function: &AggregateUDF) -> Result<ContentHash> {
        if let Some(inner) = FilteredAggregate::inside(function) {
            return digest(&("filtered", self.aggregate(inner)?));
        }
        match FunctionKey::of_aggregate(function) {
            Some(FunctionKey::User(user)) => digest(&(self.code(&user.key), user.arguments)),
            own => digest(&(own, function.name())),
        }
    }

    /// What stands for a Python function.
    pub(super) fn python(&mut self, call: &PythonCall) -> ContentHash {
        if !call.is_repeatable {
            self.unrepeatable.get_or_insert(Obstacle::Unversioned);
        }
        call.key
    }

    pub(super) fn expressions<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e Expr>,
        schema: &DFSchema,
    ) -> Vec<Expression> {
        exprs
            .into_iter()
            .map(|expr| self.expression(expr, schema))
            .collect()
    }

    /// The expressions of a projection. A struct that it passes on is not yet used whole.
    pub(super) fn projected(&mut self, exprs: &[Expr], schema: &DFSchema) -> Vec<Expression> {
        let describe = |expr| match column_index(expr, schema) {
            Some(index) => Expression::Column(index),
            None => self.expression(expr, schema),
        };
        exprs.iter().map(describe).collect()
    }

    fn expression(&mut self, expr: &Expr, schema: &DFSchema) -> Expression {
        match column_index(expr, schema) {
            Some(index) if !is_struct(schema.field(index).data_type()) => Expression::Column(index),
            _ => self
                .computed(without_alias(expr), schema)
                .unwrap_or_else(|_| self.unknown()),
        }
    }

    /// An expression that has no recipe. If it is a mistake, physical planning will say so.
    pub(super) fn unknown(&mut self) -> Expression {
        self.unrepeatable.get_or_insert(Obstacle::Other);
        Expression::Computed {
            recipe: ContentHash::of_bytes(&[]),
            columns: Vec::new(),
        }
    }

    /// An expression is known by the bytes that a cluster's worker would be sent, since those are
    /// all that it needs to compute it. Its columns are blanked out, and users' code is added.
    /// So are the types of structs that it takes whole, and not just a member of.
    fn computed(&mut self, expr: &Expr, schema: &DFSchema) -> Result<Expression> {
        let physical = self
            .session
            .create_physical_expr(expr.clone(), schema)
            .into_flumen()?;
        let mut columns = Vec::new();
        let mut code = Vec::new();
        let mut structs = Vec::new();
        let blanked = physical.transform_up(|node| {
            if let Some(column) = node.downcast_ref::<Column>() {
                columns.push(column.index());
                let data_type = schema.field(column.index()).data_type();
                structs.push(is_struct(data_type).then_some(data_type));
                return Ok(Transformed::yes(
                    Arc::new(Column::new("", 0)) as PhysicalExprRef
                ));
            }
            if takes_member_of_column(&node)
                && let Some(whole) = structs.last_mut()
            {
                *whole = None;
            }
            if node.is_volatile_node() {
                self.unrepeatable.get_or_insert(Obstacle::Volatile);
            }
            if let Some(call) = node.downcast_ref::<ScalarFunctionExpr>()
                && let Some(FunctionKey::User(user)) = FunctionKey::of_scalar(call.fun())
            {
                code.push(self.code(&user.key));
            }
            Ok(Transformed::no(node))
        });
        let message =
            serialize_physical_expr(&blanked.into_flumen()?.data, &self.codec).into_flumen()?;
        let recipe = digest(&(
            ContentHash::of_bytes(&message.encode_to_vec()),
            code,
            structs,
        ))?;
        Ok(Expression::Computed { recipe, columns })
    }
}

fn column_index(expr: &Expr, schema: &DFSchema) -> Option<usize> {
    schema.maybe_index_of_column(without_alias(expr).try_as_col()?)
}

/// Whether an expression is `column.member`. Its own type is then that of the member.
fn takes_member_of_column(expr: &PhysicalExprRef) -> bool {
    let Some(call) = expr.downcast_ref::<ScalarFunctionExpr>() else {
        return false;
    };
    let [whole, path @ ..] = call.args() else {
        return false;
    };
    call.name() == "get_field" && whole.is::<Column>() && path.iter().all(|it| it.is::<Literal>())
}

pub(super) fn is_struct(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Struct(_))
}

pub(super) fn without_alias(expr: &Expr) -> &Expr {
    match expr {
        Expr::Alias(alias) => without_alias(&alias.expr),
        expr => expr,
    }
}

pub(super) fn directions(order: &[SortExpr]) -> Vec<(bool, bool)> {
    order.iter().map(|key| (key.asc, key.nulls_first)).collect()
}
