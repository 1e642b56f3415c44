//! The state of binding one query.

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::optimizer::OptimizerConfig;
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::sql::sqlparser::tokenizer::Span;
use flumen_graph::{Error, SqlText};
use flumen_tables::BadRowPolicy;

use super::sharing::QueryShares;
use crate::bind::binder::Binder;
use crate::logical_rules::{is_secret, is_try};
use crate::restart::{AttemptError, AttemptResult};

pub(super) struct QueryBinder<'q, 'a, 'c> {
    pub(super) binder: &'q mut Binder<'a, 'c>,
    pub(super) text: &'q SqlText,
    pub(super) shares: QueryShares,
}

impl<'q, 'a, 'c> QueryBinder<'q, 'a, 'c> {
    pub(super) fn new(binder: &'q mut Binder<'a, 'c>, text: &'q SqlText) -> Self {
        Self {
            binder,
            text,
            shares: QueryShares::default(),
        }
    }

    /// Points an error at a part of the query, unless it points at a smaller part already.
    pub(super) fn at(&self, span: Span, error: impl Into<AttemptError>) -> AttemptError {
        match error.into() {
            AttemptError::Failed(error) => self.text.point_at(span, error).into(),
            other => other,
        }
    }

    pub(super) fn mistake(&self, span: Span, message: impl std::fmt::Display) -> AttemptError {
        self.at(span, Error::mistake(message))
    }

    /// Binds a subquery of an expression. It may be computed for rows that no outer row asks for,
    /// and more than once, so no bad rows are set aside in it.
    pub(super) fn without_traps<T>(&mut self, bind: impl FnOnce(&mut Self) -> T) -> T {
        let policy = std::mem::replace(&mut self.binder.current.bad_row_policy, BadRowPolicy::Fail);
        let bound = bind(self);
        self.binder.current.bad_row_policy = policy;
        bound
    }
}

/// The value of a checked expression, if it is the same for every row and holds no secret.
pub(super) fn constant_of(binder: &Binder, value: &Expr) -> AttemptResult<Option<ScalarValue>> {
    if value.any_column_refs()
        || value.contains_outer()
        || value.exists(|node| Ok(is_secret(node)))?
    {
        return Ok(None);
    }
    let session = binder.inputs.session;
    let context = SimplifyContext::builder()
        .with_schema(DFSchema::empty().into())
        .with_config_options(OptimizerConfig::options(session))
        .with_query_execution_start_time(session.query_execution_start_time())
        .build();
    match ExprSimplifier::new(context).simplify(value.clone().unalias()) {
        Ok(simplified) => Ok(simplified.as_literal().cloned()),
        // The simplifier fails on a part that `try` would make a null of.
        Err(_) if value.exists(|node| Ok(is_try(node)))? => Ok(None),
        Err(error) => Err(error.into()),
    }
}
