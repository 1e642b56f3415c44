//! Turns the text of a step's expression into DataFusion's `Expr`.

use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::logical_expr::Expr;
use datafusion::sql::planner::{PlannerContext, SqlToRel};
use flumen_graph::Error;

use super::provider::SqlProvider;
use super::rewrite::rewrite_syntax;
use super::spelling::Spellings;
use crate::bind::binder::Binder;
use crate::bind::relation::Relation;
use crate::restart::AttemptResult;
use crate::syntax::has_subquery;

/// An expression over the fields of `rows`. Its names are resolved, but its types are not checked.
pub(crate) fn parse_expr(
    binder: &Binder,
    rows: &Relation,
    expr: &flumen_graph::Expr,
) -> AttemptResult<Expr> {
    expr.text().check_bound([])?;
    // Only the fields that are named are needed, which is far quicker if there are many. An error
    // may suggest any other.
    let words = expr.text().words();
    let mut named = Vec::new();
    for field in &rows.fields {
        if words.contains(&field.name().to_lowercase()) {
            named.push(Field::new(field.name(), rows.type_of(&field.expr())?, true));
        }
    }
    parse_over(binder, Schema::new(named).into(), expr)
        .or_else(|_| parse_over(binder, rows.schema()?, expr))
}

fn parse_over(
    binder: &Binder,
    schema: SchemaRef,
    expr: &flumen_graph::Expr,
) -> AttemptResult<Expr> {
    let spellings = Spellings::of([schema.fields()]);
    let mut tree = expr.tree(&|word| spellings.respell(word))?;
    let schema = DFSchema::try_from(schema)?;
    if has_subquery(&tree) {
        let error = Error::mistake("this step cannot hold a subquery");
        return Err(error
            .with_hint("compute it with `derive` or `sql` first")
            .into());
    }
    rewrite_syntax(&mut tree, binder.operations(), expr.text())?;
    let provider = SqlProvider::new(binder.inputs.session, binder.operations());
    let planned = SqlToRel::new(&provider)
        .sql_to_expr(tree, &schema, &mut PlannerContext::new())
        .map_err(|error| provider.explain(error, expr.text()))?;
    Ok(planned.unalias_nested().data)
}
