//! Builds syntax trees from pieces of SQL that have holes.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, Query, Value, VisitMut, VisitorMut};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use flumen_graph::{Error, Result};

/// Parses `template`, with `arguments` in place of `$0`, `$1` and so on, and `subquery` in place of
/// `SELECT $subquery`.
pub(super) fn fill_template(
    template: &str,
    arguments: &[Expr],
    subquery: Option<&Query>,
) -> Result<Expr> {
    let mut expr = Parser::new(&GenericDialect)
        .try_with_sql(template)
        .and_then(|mut parser| parser.parse_expr())
        .map_err(Error::internal)?;
    let ControlFlow::Continue(()) = expr.visit(&mut TemplateFiller {
        arguments,
        subquery,
    });
    Ok(Expr::Nested(Box::new(expr)))
}

/// Fills each hole after visiting it, so that the user's own SQL is never searched for holes.
struct TemplateFiller<'a> {
    arguments: &'a [Expr],
    subquery: Option<&'a Query>,
}

impl VisitorMut for TemplateFiller<'_> {
    type Break = Infallible;

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        if let Expr::Value(value) = expr
            && let Value::Placeholder(name) = &value.value
            && let Ok(position) = name[1..].parse::<usize>()
            && let Some(argument) = self.arguments.get(position)
        {
            *expr = Expr::Nested(Box::new(argument.clone()));
        }
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Infallible> {
        // In a template, only `SELECT $subquery` has no FROM.
        if let Some(subquery) = self.subquery
            && let Some(select) = query.body.as_select()
            && select.from.is_empty()
        {
            query.clone_from(subquery);
        }
        ControlFlow::Continue(())
    }
}
