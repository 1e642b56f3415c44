//! SQL queries. DataFusion plans one, and each node of that plan is then rebuilt with the primitives that steps use.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Column, TableReference};
use datafusion::functions::expr_fn::greatest;
use datafusion::functions_nested::expr_fn::{array_length, range};
use datafusion::logical_expr::builder::unnest_with_options;
use datafusion::logical_expr::{
    Distinct, Expr, LogicalPlan, LogicalPlanBuilder, LogicalTableSource, SubqueryAlias,
    TableSource, Unnest, lit,
};
use datafusion::sql::planner::SqlToRel;
use datafusion::sql::sqlparser::ast::{self, SelectItem, SetExpr};
use flumen_graph::{Error, Query, Step, find_name};

use super::expression::Spellings;
use super::relation::Key;
use super::syntax::mend;
use super::{Binder, Draws, Field, Mentions, Order, Promise, Relation};
use crate::run::Outcome;

impl Binder<'_, '_> {
    pub(super) fn sql(
        &mut self,
        query: &Query,
        names: &[String],
        inputs: Vec<Relation>,
    ) -> Outcome<Relation> {
        query.text().check_bound([])?;
        let schemas = inputs
            .iter()
            .map(Relation::schema)
            .collect::<Outcome<Vec<_>>>()?;
        let mut spellings = Spellings::of(schemas.iter().map(|schema| schema.fields()));
        query.text().words().for_each(|word| spellings.learn(word));
        let (mut tables, mut sources) = (Vec::new(), Vec::new());
        for (name, input) in names.iter().zip(inputs) {
            let respelled = |field: &Field| {
                field.expr().alias(
                    spellings
                        .respell(field.name())
                        .unwrap_or(field.name().into()),
                )
            };
            let exprs = input.fields.iter().map(respelled).collect();
            let input = self.pick(input, exprs)?;
            sources.push((
                name.clone(),
                Arc::new(LogicalTableSource::new(input.schema()?)) as Arc<dyn TableSource>,
            ));
            tables.push((name.clone(), input));
        }
        let (mut tree, vocabulary) = (
            query.tree(&|word| spellings.respell(word))?,
            self.vocabulary(sources),
        );
        name_casts(&mut tree.body);
        let mentions = Mentions::of(&tree);
        mend(&mut tree, &self.attempt.services.operations)?;
        let planned = SqlToRel::new(&vocabulary).sql_statement_to_plan(ast::Statement::Query(tree));
        let plan = planned.map_err(|error| vocabulary.explain(error, query.text()))?;

        (self.tables, self.mentions) = (self.share_repeated(&plan, tables)?, mentions);
        self.draws = Draws::of(&plan)?;
        let rows = self.lift(&plan)?;
        let names = output_names(&query.tree(&|_| None)?.body, &rows);
        let exprs = rows
            .fields
            .iter()
            .zip(names)
            .map(|(field, name)| Ok(rows.canonical(field.expr())?.alias(name)))
            .collect::<Outcome<_>>()?;
        self.pick(
            Relation {
                origin: Vec::new(),
                ..rows
            },
            exprs,
        )
    }

    /// A table that is read twice is computed once. Plain files are rather scanned again, each time with its own filter.
    fn share_repeated(
        &mut self,
        plan: &LogicalPlan,
        tables: Vec<(String, Relation)>,
    ) -> Outcome<Vec<(String, Relation)>> {
        let mut uses = vec![0; tables.len()];
        plan.apply_with_subqueries(|node| {
            if let LogicalPlan::TableScan(scan) = node {
                uses[table_named(&tables, &scan.table_name)?] += 1;
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        let mut shared = Vec::new();
        for (((name, rows), uses), &input) in tables
            .into_iter()
            .zip(uses)
            .zip(&self.graph.nodes[self.step].inputs)
        {
            let is_plain =
                matches!(self.graph.step(input), Step::Read(_)) && rows.origin.is_empty();
            shared.push((
                name,
                if uses > 1 && !is_plain {
                    self.share(rows)?
                } else {
                    rows
                },
            ));
        }
        Ok(shared)
    }

    /// Returns the node's columns as the fields, under the same names.
    pub(super) fn lift(&mut self, node: &LogicalPlan) -> Outcome<Relation> {
        match (node, &node.inputs()[..]) {
            (LogicalPlan::TableScan(scan), _) => {
                let rows = self.tables[table_named(&self.tables, &scan.table_name)?]
                    .1
                    .clone();
                let rows = self.tidy(rows)?;
                aliased(&rows, &scan.table_name)
            }
            (LogicalPlan::Values(values), _) => {
                let numbered = (0i64..)
                    .zip(&values.values)
                    .map(|(number, row)| row.iter().cloned().chain([lit(number)]).collect());
                let mut rows =
                    Relation::unordered(LogicalPlanBuilder::values(numbered.collect())?.build()?);
                rows.order = Order::by(
                    rows.fields.pop().map(|number| number.column),
                    Promise::InPlace,
                );
                self.tidy(rows)
            }
            (LogicalPlan::EmptyRelation(_), _) => Ok(Relation::unordered(node.clone())),
            (LogicalPlan::Subquery(subquery), _) => Ok(Relation::unordered(LogicalPlan::Subquery(
                self.subquery(subquery)?,
            ))),
            (LogicalPlan::SubqueryAlias(alias), _) => {
                aliased(&self.definition(alias)?, &alias.alias)
            }
            (LogicalPlan::Union(_), inputs) => {
                let inputs = inputs
                    .iter()
                    .map(|input| self.lift(input))
                    .collect::<Outcome<_>>()?;
                self.union(inputs)
            }
            (LogicalPlan::Join(join), _) => {
                let (left, right) = (self.lift(&join.left)?, self.lift(&join.right)?);
                self.lift_join(join, left, right)
            }
            (_, [input]) => {
                let rows = self.lift(input)?;
                self.lift_onto(node, rows)
            }
            _ => Err(unsupported(node).into()),
        }
    }

    /// The rows that an alias names, under the names that it gives their fields.
    fn definition(&mut self, alias: &SubqueryAlias) -> Outcome<Relation> {
        if let Some(drawn) = self.draws.rows_of(alias).and_then(|drawn| drawn.clone()) {
            return self.tidy(drawn);
        }
        let rows = self.lift(&alias.input)?;
        let named = rows
            .fields
            .iter()
            .zip(alias.schema.fields())
            .map(|(field, named)| field.expr().alias(named.name()));
        let exprs = named.collect();
        let mut rows = self.pick(rows, exprs)?;
        if self.draws.rows_of(alias).is_some() {
            rows = self.share(rows)?;
            self.draws
                .rows_of(alias)
                .into_iter()
                .for_each(|drawn| *drawn = Some(rows.clone()));
        }
        Ok(rows)
    }

    fn lift_onto(&mut self, node: &LogicalPlan, mut rows: Relation) -> Outcome<Relation> {
        match node {
            LogicalPlan::Projection(projection) => self.project(rows, projection.expr.clone()),
            LogicalPlan::Filter(filter) => self.filter(rows, filter.predicate.clone()),
            LogicalPlan::Aggregate(aggregate) => self.aggregate(
                rows,
                aggregate.group_expr.clone(),
                aggregate.aggr_expr.clone(),
            ),
            LogicalPlan::Sort(sort) => self.sort(rows, sort.expr.clone()),
            LogicalPlan::Limit(limit) => {
                Ok(Self::limit(rows, limit.skip.clone(), limit.fetch.clone()))
            }
            LogicalPlan::Window(window) => {
                for function in &window.window_expr {
                    let column;
                    (rows, column) = self.window(rows, function.clone())?;
                    rows.fields.push(Field::new(column));
                }
                Ok(rows)
            }
            LogicalPlan::Distinct(Distinct::All(_)) => {
                let (keys, earlier) = (rows.exprs(), rows.order.clone());
                let mut rows = self.aggregate(rows, keys, Vec::new())?;
                let kept = earlier
                    .keys
                    .into_iter()
                    .take_while(|key| rows.plan.schema().has_column(&key.column));
                rows.order = rows
                    .order
                    .under(kept.collect(), earlier.promise.max(Promise::Keyed));
                Ok(rows)
            }
            LogicalPlan::Distinct(Distinct::On(on)) => {
                rows = self.sort(rows, on.sort_expr.clone().unwrap_or_default())?;
                let keys = on
                    .on_expr
                    .iter()
                    .map(|key| Ok(self.prepare(&rows, key.clone())?.unalias()))
                    .collect::<Outcome<_>>()?;
                rows = self.firsts(rows, keys, 1)?;
                self.project(rows, on.select_expr.clone())
            }
            LogicalPlan::Unnest(unnest) => self.unnest(rows, unnest),
            _ => Err(unsupported(node).into()),
        }
    }

    /// A list of ordinals is unnested beside the query's lists, to keep the elements in order.
    fn unnest(&mut self, mut rows: Relation, unnest: &Unnest) -> Outcome<Relation> {
        let lists = unnest
            .list_type_columns
            .iter()
            .map(|(place, _)| Expr::from(unnest.input.schema().qualified_field(*place)));
        let lengths = lists
            .map(|list| rows.cast(array_length(list), &DataType::Int64))
            .collect::<Outcome<Vec<_>>>()?;
        let mut columns = unnest.exec_columns.clone();
        if !lengths.is_empty() {
            let (name, ordinals) = (
                self.hidden(),
                range(lit(0i64), greatest(lengths), lit(1i64)),
            );
            let exprs = rows
                .exprs()
                .into_iter()
                .chain([ordinals.alias(&name)])
                .collect();
            rows = self.pick(rows, exprs)?;
            columns.push(Column::new_unqualified(&name));
            rows.order
                .keys
                .push(Key::ascending(Column::new_unqualified(name)));
        }
        let plan = unnest_with_options(rows.plan, columns, unnest.options.clone())?;
        Ok(Relation {
            plan,
            fields: unnest
                .schema
                .columns()
                .into_iter()
                .map(Field::new)
                .collect(),
            ..rows
        })
    }
}

fn table_named(tables: &[(String, Relation)], name: &TableReference) -> Outcome<usize> {
    Ok(find_name(
        "table",
        &name.to_string(),
        tables.iter().map(|(name, _)| name.as_str()),
    )?)
}

fn aliased(rows: &Relation, alias: &TableReference) -> Outcome<Relation> {
    Ok(
        rows.moved_to(LogicalPlan::SubqueryAlias(SubqueryAlias::try_new(
            Arc::new(rows.plan.clone()),
            alias.clone(),
        )?)),
    )
}

fn unsupported(node: &LogicalPlan) -> Error {
    Error::mistake(format!("a query cannot hold this: {}", node.display()))
}

/// Names each cast in the result as it was written. DataFusion would name it after its field, which may clash.
fn name_casts(body: &mut SetExpr) {
    let SetExpr::Select(select) = body else {
        return;
    };
    for item in &mut select.projection {
        if let SelectItem::UnnamedExpr(expr @ ast::Expr::Cast { .. }) = item {
            *item = SelectItem::ExprWithAlias {
                alias: expr.to_string().as_str().into(),
                expr: expr.clone(),
            };
        }
    }
}

/// An alias as it was spelled, an expression as it was written, and `_2` after a name that repeats.
fn output_names(body: &SetExpr, rows: &Relation) -> Vec<String> {
    let mut names: Vec<String> = rows
        .fields
        .iter()
        .map(
            |Field {
                 column: Column { name, .. },
                 ..
             }| name.clone(),
        )
        .collect();
    let items = select_items(body);
    let written = |item: &SelectItem| match item {
        SelectItem::ExprWithAlias { alias, .. } => Some(Some(alias.value.clone())),
        SelectItem::UnnamedExpr(ast::Expr::Identifier(_) | ast::Expr::CompoundIdentifier(_)) => {
            Some(None)
        }
        SelectItem::UnnamedExpr(expr) => Some(Some(expr.to_string())),
        _ => None,
    };
    // A wildcard stands for any number of fields, so the items are matched from both ends up to one.
    let from_start = (0..names.len()).zip(items.iter().map_while(written));
    for (place, name) in from_start.chain(
        (0..names.len())
            .rev()
            .zip(items.iter().rev().map_while(written)),
    ) {
        if let Some(name) = name {
            names[place] = name;
        }
    }
    let mut seen = HashSet::new();
    let unused = |name: String| {
        [name.clone()]
            .into_iter()
            .chain((2..).map(|number| format!("{name}_{number}")))
            .find(|name| seen.insert(name.clone()))
    };
    names.into_iter().filter_map(unused).collect()
}

fn select_items(body: &SetExpr) -> &[SelectItem] {
    match body {
        SetExpr::Select(select) => &select.projection,
        SetExpr::Query(query) => select_items(&query.body),
        SetExpr::SetOperation { left, .. } => select_items(left),
        _ => &[],
    }
}
