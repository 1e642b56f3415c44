//! Takes a query from its text to its rows.

use std::cell::RefCell;
use std::sync::Arc;

use datafusion::logical_expr::{LogicalPlan, LogicalTableSource, TableSource};
use datafusion::sql::planner::SqlToRel;
use datafusion::sql::sqlparser::ast;
use flumen_graph::{Query, Step};

use super::correlation::check_outer_references;
use super::false_aliases::refuse_false_aliases;
use super::lower::lower_plan;
use super::output_names::{name_casts, output_names};
use super::own_tables::own_tables;
use super::tables::{count_scans, unaggregated_tables};
use super::using_joins::spell_out_using;
use super::volatile_ctes::find_volatile_ctes;
use crate::bind::binder::Binder;
use crate::bind::expr::{Spellings, SqlProvider, rewrite_syntax};
use crate::bind::primitives::{project_checked, share};
use crate::bind::query_scope::QueryScope;
use crate::bind::relation::Relation;
use crate::graph::StepId;
use crate::restart::AttemptResult;

/// How a query uses the inputs of its step.
pub(crate) struct QueryInputs {
    /// Those whose rows can reach the result without passing an aggregate.
    pub(crate) unaggregated: Vec<StepId>,
    /// Those that the result's rows stem from.
    pub(crate) own: Vec<StepId>,
}

/// Lowers a query that reads `inputs` under these `names`.
pub(crate) fn lower_query(
    binder: &mut Binder,
    query: &Query,
    names: &[String],
    inputs: Vec<Relation>,
) -> AttemptResult<(Relation, QueryInputs)> {
    query.text().check_bound([])?;
    let (tree, spellings) = parse(query, &inputs)?;
    refuse_false_aliases(&query.text().to_string())?;
    let mut tables = Vec::new();
    for (name, input) in names.iter().zip(inputs) {
        tables.push((name.clone(), respell_fields(binder, input, &spellings)?));
    }
    let plan = plan_query(binder, query, tree, &tables)?;
    check_outer_references(&plan)?;

    let unaggregated = unaggregated_tables(&plan, &tables)?;
    let unaggregated = unaggregated
        .into_iter()
        .map(|table| binder.step().inputs[table])
        .collect();
    let own = own_tables(&plan, &tables)?.into_iter();
    let own = own.map(|table| binder.step().inputs[table]).collect();
    binder.current.query = QueryScope {
        tables: share_repeated_tables(binder, &plan, tables)?,
        volatile_ctes: find_volatile_ctes(&plan)?,
    };
    let rows = lower_plan(binder, &plan)?;

    let as_written = query.tree(&|_| None)?;
    let mut exprs = Vec::new();
    for (field, name) in rows
        .fields
        .iter()
        .zip(output_names(&as_written.body, &rows))
    {
        exprs.push(rows.cast_to_canonical(field.expr())?.alias(name));
    }
    let rows = project_checked(binder, rows.without_origin(), exprs)?;
    Ok((rows, QueryInputs { unaggregated, own }))
}

/// Parses a query with one spelling for each name: that of a field, or else the query's first.
fn parse(query: &Query, inputs: &[Relation]) -> AttemptResult<(Box<ast::Query>, Spellings)> {
    let schemas = inputs
        .iter()
        .map(Relation::schema)
        .collect::<AttemptResult<Vec<_>>>()?;
    let spellings = RefCell::new(Spellings::of(schemas.iter().map(|schema| schema.fields())));
    let tree = query.tree(&|word| {
        let mut spellings = spellings.borrow_mut();
        spellings.learn(word);
        spellings.respell(word)
    })?;
    Ok((tree, spellings.into_inner()))
}

/// Two tables may spell one name differently, and the query has only one spelling for both.
fn respell_fields(
    binder: &mut Binder,
    rows: Relation,
    spellings: &Spellings,
) -> AttemptResult<Relation> {
    let mut exprs = Vec::new();
    for field in &rows.fields {
        let name = spellings.respell(field.name());
        exprs.push(field.expr().alias(name.as_deref().unwrap_or(field.name())));
    }
    project_checked(binder, rows, exprs)
}

/// DataFusion's plan for a query, over tables that have only the fields' schemas.
fn plan_query(
    binder: &Binder,
    query: &Query,
    mut tree: Box<ast::Query>,
    tables: &[(String, Relation)],
) -> AttemptResult<LogicalPlan> {
    let mut sources: Vec<(String, Arc<dyn TableSource>)> = Vec::new();
    for (name, rows) in tables {
        sources.push((
            name.clone(),
            Arc::new(LogicalTableSource::new(rows.schema()?)),
        ));
    }
    name_casts(&mut tree.body);
    rewrite_syntax(&mut tree, binder.operations())?;
    let fields = tables.iter().map(|(name, rows)| {
        let fields = rows.names().map(String::from).collect();
        (name.clone(), fields)
    });
    spell_out_using(&mut tree, fields.collect())?;
    let provider = SqlProvider::new(binder.inputs.session, binder.operations(), sources);
    let planned = SqlToRel::new(&provider).sql_statement_to_plan(ast::Statement::Query(tree));
    Ok(planned.map_err(|error| provider.explain(error, query.text()))?)
}

/// Has a table that the query scans twice computed once. Plain files are rather read again, each
/// time with its own filter, unless their bad rows would then be found twice.
fn share_repeated_tables(
    binder: &mut Binder,
    plan: &LogicalPlan,
    tables: Vec<(String, Relation)>,
) -> AttemptResult<Vec<(String, Relation)>> {
    let scans = count_scans(plan, &tables)?;
    let mut shared = Vec::new();
    for (position, (name, mut rows)) in tables.into_iter().enumerate() {
        let input = binder.graph.step(binder.step().inputs[position]);
        let is_plain_read = matches!(input, Step::Read(_)) && rows.origin.is_empty();
        if scans[position] > 1 && !is_plain_read {
            rows = share(binder, rows)?;
        }
        shared.push((name, rows));
    }
    Ok(shared)
}
