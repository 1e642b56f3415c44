//! A logical plan, with what Flumen knows about its rows and DataFusion does not.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::Column;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Projection, SortExpr};
use flumen_exec::types::canonical;
use flumen_graph::{Error, find_name};

use super::ambiguity::AmbiguitySource;
use super::order::{OrderGuarantee, RowOrder};
use crate::functions::{HandsOn, called_function};
use crate::restart::AttemptResult;

/// Expressions, each with the name that it is to have.
pub(crate) type NamedExprs = Vec<(String, Expr)>;

/// For the columns of outer rows, where to ask whether they are ambiguous.
pub(crate) type OuterAmbiguities = HashMap<Column, Vec<AmbiguitySource>>;

/// The rows of a step, or of a node of a query.
///
/// The plan has a column for each field, and hidden columns for the order and the origin. Hidden
/// columns that nothing comes to need are pruned like any other, so they cost nothing.
#[derive(Clone)]
pub(crate) struct Relation {
    pub(crate) plan: LogicalPlan,
    /// The columns that the user sees.
    pub(crate) fields: Vec<RelationField>,
    pub(crate) order: RowOrder,
    /// The columns for the split, line and record that each row came from. There are none after a
    /// step that combines rows, or if no bad row is looked for.
    pub(crate) origin: Vec<Column>,
    /// In a subquery, the ambiguity of the outer fields that its expressions may refer to.
    pub(crate) outer_ambiguities: OuterAmbiguities,
}

#[derive(Clone)]
pub(crate) struct RelationField {
    pub(crate) column: Column,
    /// For text or structs that have come unchanged from elsewhere, where to ask whether they are
    /// ambiguous.
    pub(crate) ambiguity: Vec<AmbiguitySource>,
}

impl RelationField {
    pub(crate) fn new(column: Column) -> Self {
        Self {
            column,
            ambiguity: Vec::new(),
        }
    }

    pub(crate) fn name(&self) -> &str {
        &self.column.name
    }

    pub(crate) fn expr(&self) -> Expr {
        Expr::Column(self.column.clone())
    }
}

impl Relation {
    /// Rows that have only their values to be ordered by.
    pub(crate) fn unordered(plan: LogicalPlan) -> Self {
        let columns = plan.schema().columns();
        Self {
            plan,
            order: RowOrder::ascending(columns.clone(), OrderGuarantee::Unordered),
            fields: columns.into_iter().map(RelationField::new).collect(),
            origin: Vec::new(),
            outer_ambiguities: OuterAmbiguities::new(),
        }
    }

    /// Rows that are in order, and whose last column is not a field but numbers them.
    pub(crate) fn numbered(plan: LogicalPlan) -> Self {
        let mut columns = plan.schema().columns();
        Self {
            plan,
            order: RowOrder::ascending(columns.pop(), OrderGuarantee::AlreadyInOrder),
            fields: columns.into_iter().map(RelationField::new).collect(),
            origin: Vec::new(),
            outer_ambiguities: OuterAmbiguities::new(),
        }
    }

    pub(crate) fn without_origin(mut self) -> Self {
        self.origin.clear();
        self
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.fields.iter().map(RelationField::name)
    }

    pub(crate) fn exprs(&self) -> Vec<Expr> {
        exprs_of(&self.fields)
    }

    /// The position of the field that a user means by `name`.
    pub(crate) fn index_of(&self, name: &str) -> AttemptResult<usize> {
        Ok(find_name("field", name, self.names())?)
    }

    /// The field that a user means by `name`.
    pub(crate) fn field(&self, name: &str) -> AttemptResult<&RelationField> {
        Ok(&self.fields[self.index_of(name)?])
    }

    /// The fields that a user means by `names`. Naming one twice is a mistake.
    pub(crate) fn fields_named(&self, names: &[String]) -> AttemptResult<Vec<RelationField>> {
        let mut fields = Vec::new();
        for name in names {
            fields.push(self.field(name)?.clone());
        }
        check_distinct_names(fields.iter().map(RelationField::name))?;
        Ok(fields)
    }

    pub(crate) fn fields_except(&self, excluded: &[RelationField]) -> Vec<RelationField> {
        let mut fields = self.fields.clone();
        fields.retain(|field| excluded.iter().all(|other| other.column != field.column));
        fields
    }

    /// The column that an expression is, if it is no more than a column.
    pub(crate) fn column_of(&self, expr: &Expr) -> Option<Column> {
        match expr {
            Expr::Alias(alias) => self.column_of(&alias.expr),
            Expr::Column(column) => {
                let field = self
                    .plan
                    .schema()
                    .qualified_field_from_column(column)
                    .ok()?;
                Some(Column::from(field))
            }
            _ => None,
        }
    }

    /// The field that an expression is, if it is no more than a field.
    pub(crate) fn field_of(&self, expr: &Expr) -> Option<&RelationField> {
        let column = self.column_of(expr)?;
        self.fields.iter().find(|field| field.column == column)
    }

    /// The ambiguity of an expression that is a field, a member of one, or hands on the values of
    /// fields unchanged, alone or in a list or a struct. A computed value has none.
    pub(crate) fn ambiguity_of(&self, expr: &Expr) -> Vec<AmbiguitySource> {
        match expr {
            Expr::Alias(alias) => self.ambiguity_of(&alias.expr),
            Expr::ScalarFunction(call) if called_function(call.name()).gets_a_member => {
                self.ambiguity_of_member(call).unwrap_or_default()
            }
            Expr::ScalarFunction(call) if call.name() == "normalize_floats" => {
                self.ambiguity_of(&call.args[0])
            }
            Expr::ScalarFunction(call) => self.ambiguity_of_call(call.name(), &call.args),
            Expr::Case(case) => {
                let results = case.when_then_expr.iter().map(|(_, then)| then);
                let results = results.chain(&case.else_expr);
                results
                    .flat_map(|result| self.ambiguity_of(result))
                    .collect()
            }
            Expr::AggregateFunction(call) => {
                self.ambiguity_of_call(call.func.name(), &call.params.args)
            }
            Expr::WindowFunction(call) => {
                self.ambiguity_of_call(call.fun.name(), &call.params.args)
            }
            Expr::OuterReferenceColumn(_, column) => {
                let sources = self.outer_ambiguities.get(column);
                sources.cloned().unwrap_or_default()
            }
            _ => self
                .field_of(expr)
                .map(|field| field.ambiguity.clone())
                .unwrap_or_default(),
        }
    }

    /// The ambiguity of all that a subquery over these rows may refer to.
    pub(crate) fn ambiguities_for_subquery(&self) -> OuterAmbiguities {
        let mut ambiguities = self.outer_ambiguities.clone();
        for field in &self.fields {
            if !field.ambiguity.is_empty() {
                ambiguities.insert(field.column.clone(), field.ambiguity.clone());
            }
        }
        ambiguities
    }

    fn ambiguity_of_call(&self, function: &str, arguments: &[Expr]) -> Vec<AmbiguitySource> {
        let of_member = |name: &str, value: &Expr| -> Vec<AmbiguitySource> {
            let sources = self.ambiguity_of(value).into_iter();
            sources.map(|source| source.in_struct(name)).collect()
        };
        match (called_function(function).hands_on, arguments) {
            (Some(HandsOn::First), [values, ..]) => self.ambiguity_of(values),
            (Some(HandsOn::Any), _) => arguments
                .iter()
                .flat_map(|value| self.ambiguity_of(value))
                .collect(),
            (Some(HandsOn::NumberedMembers), _) => {
                let members = arguments.iter().enumerate();
                members
                    .flat_map(|(index, value)| of_member(&format!("c{index}"), value))
                    .collect()
            }
            (Some(HandsOn::NamedMembers), _) => {
                let (members, _) = arguments.as_chunks::<2>();
                let members = members.iter().filter_map(|[name, value]| {
                    Some(of_member(name.as_literal()?.try_as_str()??, value))
                });
                members.flatten().collect()
            }
            _ => Vec::new(),
        }
    }

    fn ambiguity_of_member(&self, call: &ScalarFunction) -> Option<Vec<AmbiguitySource>> {
        let (value, path) = call.args.split_first()?;
        let mut sources = self.ambiguity_of(value);
        for name in path {
            let name = name.as_literal()?.try_as_str()??;
            sources = sources
                .into_iter()
                .filter_map(|source| source.of_member(name))
                .collect();
        }
        Some(sources)
    }

    pub(crate) fn type_of(&self, expr: &Expr) -> AttemptResult<DataType> {
        Ok(expr.get_type(self.plan.schema())?)
    }

    pub(crate) fn cast(&self, expr: Expr, to: &DataType) -> AttemptResult<Expr> {
        Ok(expr.cast_to(to, self.plan.schema())?)
    }

    /// `expr` as the type that steps use for such values.
    pub(crate) fn cast_to_canonical(&self, expr: Expr) -> AttemptResult<Expr> {
        let to = canonical(&self.type_of(&expr)?);
        self.cast(expr, &to)
    }

    /// `expr` as `fallback`, if it has no type.
    pub(crate) fn cast_if_untyped(&self, expr: Expr, fallback: &DataType) -> AttemptResult<Expr> {
        if self.type_of(&expr)?.is_null() {
            self.cast(expr, fallback)
        } else {
            Ok(expr)
        }
    }

    /// Extends `keys` so that ties follow the order of the rows.
    pub(crate) fn break_ties(&self, keys: &mut Vec<SortExpr>) {
        keys.extend(self.order.sort_exprs());
        // DataFusion's accumulators fail on a key that is repeated.
        let mut seen = HashSet::new();
        keys.retain(|key| {
            let column = self.column_of(&key.expr);
            seen.insert(column.map_or_else(|| key.expr.clone(), Expr::Column))
        });
    }

    /// The schema of the fields, without the hidden columns.
    pub(crate) fn schema(&self) -> AttemptResult<SchemaRef> {
        let mut fields = Vec::new();
        for field in &self.fields {
            fields.push(Field::new(field.name(), self.type_of(&field.expr())?, true));
        }
        Ok(Arc::new(Schema::new(fields)))
    }

    /// The same fields, order and origin, in a plan whose columns correspond to this one's by
    /// position.
    pub(crate) fn with_plan(&self, plan: LogicalPlan) -> Self {
        let old_columns = self.plan.schema().columns();
        let renamed: HashMap<Column, Column> = old_columns
            .into_iter()
            .zip(plan.schema().columns())
            .collect();
        let mut relation = Self {
            plan,
            ..self.clone()
        };
        let fields = relation.fields.iter_mut().map(|field| &mut field.column);
        let keys = relation.order.keys.iter_mut().map(|key| &mut key.column);
        for column in fields.chain(keys).chain(&mut relation.origin) {
            *column = renamed[column].clone();
        }
        relation
    }

    /// The plan of the fields, without the hidden columns.
    pub(crate) fn into_plan_of_fields(self) -> AttemptResult<LogicalPlan> {
        Ok(LogicalPlan::Projection(Projection::try_new(
            self.exprs(),
            Arc::new(self.plan),
        )?))
    }
}

pub(crate) fn exprs_of(fields: &[RelationField]) -> Vec<Expr> {
    fields.iter().map(RelationField::expr).collect()
}

pub(crate) fn named_exprs_of(fields: &[RelationField]) -> NamedExprs {
    fields
        .iter()
        .map(|field| (field.name().into(), field.expr()))
        .collect()
}

pub(crate) fn check_distinct_names<'a>(
    names: impl IntoIterator<Item = &'a str>,
) -> Result<(), Error> {
    let mut seen = HashSet::new();
    match names.into_iter().find(|name| !seen.insert(*name)) {
        Some(name) => Err(Error::mistake(format!(
            "two fields would be named `{name}`"
        ))),
        None => Ok(()),
    }
}
