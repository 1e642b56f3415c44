//! What the names in a query mean.

use std::collections::{BTreeSet, HashSet};
use std::rc::Rc;

use arrow::datatypes::DataType;
use datafusion::common::{Column, DFSchemaRef};
use datafusion::logical_expr::LogicalPlanBuilder;
use datafusion::sql::sqlparser::ast::Ident;
use flumen_graph::{Error, Result};

use crate::bind::binder::Binder;
use crate::bind::primitives::project_checked;
use crate::bind::relation::{OuterAmbiguities, Relation};
use crate::restart::AttemptResult;
use crate::syntax::file_stem;

/// The rows of a table, a join or a query, with their names.
#[derive(Clone)]
pub(super) struct BoundTable {
    pub(super) rows: Relation,
    /// In the result of a query, these correspond to the fields of `rows` by position.
    pub(super) scope: NameScope,
    pub(super) lineage: TableLineage,
}

/// The fields that a `FROM` clause offers.
#[derive(Clone, Default)]
pub(super) struct NameScope {
    pub(super) fields: Vec<ScopeField>,
    /// Once the rows have been grouped, the columns that are left.
    pub(super) grouped: Option<DFSchemaRef>,
}

#[derive(Clone)]
pub(super) struct ScopeField {
    pub(super) table: Option<String>,
    pub(super) name: String,
    pub(super) column: Column,
    pub(super) data_type: DataType,
    pub(super) visibility: FieldVisibility,
    /// Whether `USING` has made this field of the keys of both sides.
    pub(super) is_merged_key: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FieldVisibility {
    Everywhere,
    /// One side's key of `USING`. A bare name and `*` mean the merged key.
    WithTable,
    /// A second name for a field, which no `*` shows.
    ByName,
}

/// How rows use the inputs of the step, which are known by their positions.
#[derive(Clone, Default)]
pub(super) struct TableLineage {
    /// The inputs that the rows come from, as opposed to inputs that only supply looked-up values.
    pub(super) own: BTreeSet<usize>,
    /// The inputs whose rows can reach this table without passing an aggregate.
    pub(super) unaggregated: BTreeSet<usize>,
}

/// What a query can name besides its own tables' fields, from the outside in.
#[derive(Clone, Default)]
pub(super) struct Surroundings {
    /// The rows of the queries around it, and the tables on its left.
    pub(super) scopes: Vec<Rc<NameScope>>,
    /// The inputs of the step, and then the `WITH` queries.
    pub(super) tables: Vec<Rc<(String, BoundTable)>>,
    /// The ambiguity of the fields of `scopes`.
    pub(super) ambiguities: OuterAmbiguities,
}

impl Surroundings {
    /// The surroundings of a subquery over `rows`, whose fields `scope` names.
    pub(super) fn inside(&self, scope: NameScope, rows: &Relation) -> Self {
        let mut inside = self.clone();
        inside.scopes.push(Rc::new(scope));
        inside.ambiguities.extend(rows.ambiguities_for_subquery());
        inside
    }

    /// The surroundings of a table that may refer to the one on its `left`.
    pub(super) fn beside(&self, left: &BoundTable) -> Self {
        self.inside(left.scope.clone(), &left.rows)
    }

    pub(super) fn with_table(mut self, name: &str, table: BoundTable) -> Self {
        self.tables.push(Rc::new((name.into(), table)));
        self
    }
}

impl TableLineage {
    pub(super) fn add_own(&mut self, other: &Self) {
        self.own.extend(&other.own);
        self.add_lookup(other);
    }

    pub(super) fn add_lookup(&mut self, other: &Self) {
        self.unaggregated.extend(&other.unaggregated);
    }
}

impl BoundTable {
    /// Rows whose fields have these names.
    pub(super) fn new(
        rows: Relation,
        names: Vec<String>,
        lineage: TableLineage,
    ) -> AttemptResult<Self> {
        let mut scope = NameScope::default();
        for (field, name) in rows.fields.iter().zip(names) {
            let data_type = rows.type_of(&field.expr())?;
            let field = ScopeField::new(name, field.column.clone(), data_type);
            scope.fields.push(field);
        }
        Ok(Self {
            rows,
            scope,
            lineage,
        })
    }

    /// The table of a `SELECT` that has no `FROM`.
    pub(super) fn one_row() -> AttemptResult<Self> {
        let rows = Relation::unordered(LogicalPlanBuilder::empty(true).build()?);
        Self::new(rows, Vec::new(), TableLineage::default())
    }

    /// The result of a query with new columns, so that it can meet another use of the same rows.
    pub(super) fn with_new_columns(mut self, binder: &mut Binder) -> AttemptResult<Self> {
        let mut exprs = Vec::new();
        for (field, named) in self.rows.fields.iter().zip(&mut self.scope.fields) {
            named.column = Column::new_unqualified(binder.hidden_names.labelled(&named.name));
            exprs.push(field.expr().alias(&named.column.name));
        }
        self.rows = project_checked(binder, self.rows, exprs)?;
        Ok(self)
    }
}

impl ScopeField {
    pub(super) fn new(name: String, column: Column, data_type: DataType) -> Self {
        Self {
            table: None,
            name,
            column,
            data_type,
            visibility: FieldVisibility::Everywhere,
            is_merged_key: false,
        }
    }

    /// A file is also called by its name without folder and extension.
    pub(super) fn is_of(&self, wanted: &str) -> bool {
        self.table.as_deref().is_some_and(|table| {
            is_same_name(table, wanted) || is_same_name(file_stem(table), wanted)
        })
    }
}

impl NameScope {
    /// The fields that `*` stands for.
    pub(super) fn visible(&self) -> impl Iterator<Item = &ScopeField> + Clone {
        let fields = self.fields.iter();
        fields.filter(|field| field.visibility == FieldVisibility::Everywhere)
    }

    pub(super) fn names(&self) -> Vec<String> {
        self.visible().map(|field| field.name.clone()).collect()
    }

    /// The field that a path such as `a.b.c` starts with, and the members that follow it.
    pub(super) fn resolve<'p>(
        &self,
        path: &'p [Ident],
    ) -> Result<Option<(&ScopeField, &'p [Ident])>> {
        if let [table, name, members @ ..] = path
            && let Some(field) = self.find(Some(&table.value), &name.value)?
        {
            return Ok(Some((field, members)));
        }
        let [name, members @ ..] = path else {
            return Ok(None);
        };
        // With a dot after it, the name of a table is no field unless that has members.
        let is_table = !members.is_empty() && self.has_table(&name.value);
        let field = self.find(None, &name.value)?;
        let field = field.filter(|field| !is_table || field.data_type.is_nested());
        Ok(field.map(|field| (field, members)))
    }

    /// Lets a field be called by another name too, unless that means something already.
    pub(super) fn add_second_name(&mut self, field: &ScopeField, name: String) {
        if !self.has(&name) {
            self.fields.push(ScopeField {
                name,
                visibility: FieldVisibility::ByName,
                ..field.clone()
            });
        }
    }

    /// The fields that `table.*` stands for.
    pub(super) fn fields_of(&self, table: &str) -> impl Iterator<Item = &ScopeField> {
        let fields = self.fields.iter();
        fields
            .filter(move |field| field.is_of(table) && field.visibility != FieldVisibility::ByName)
    }

    pub(super) fn has_table(&self, name: &str) -> bool {
        self.fields.iter().any(|field| field.is_of(name))
    }

    /// Whether a bare name means some field, or several.
    pub(super) fn has(&self, name: &str) -> bool {
        !matches!(self.find(None, name), Ok(None))
    }

    /// Letter case matters only between the fields of one table.
    pub(super) fn find(&self, table: Option<&str>, name: &str) -> Result<Option<&ScopeField>> {
        let is_in_reach = |field: &&ScopeField| match table {
            Some(table) => field.is_of(table),
            None => field.visibility != FieldVisibility::WithTable,
        };
        let fields = self.fields.iter();
        let namesakes = fields.filter(|field| is_same_name(&field.name, name));
        let namesakes: Vec<_> = namesakes.filter(is_in_reach).collect();
        let [first, second, ..] = namesakes[..] else {
            return Ok(namesakes.first().copied());
        };
        let mut exact = namesakes.iter().filter(|field| field.name == name);
        let is_one_table = namesakes.iter().all(|field| field.table == first.table);
        match (exact.next(), exact.next()) {
            (Some(field), None) if is_one_table => Ok(Some(field)),
            (None, _) if is_one_table && first.name != second.name => Err(Error::mistake(format!(
                "`{name}` may mean the field `{}` or `{}`",
                first.name, second.name
            ))
            .with_hint("write it in the same letter case")),
            _ => Err(
                Error::mistake(format!("several tables have a field `{name}`"))
                    .with_hint("put the table's name and a dot before it"),
            ),
        }
    }
}

pub(super) fn is_same_name(one: &str, other: &str) -> bool {
    one.eq_ignore_ascii_case(other)
        || (!one.is_ascii() && one.to_lowercase() == other.to_lowercase())
}

/// Puts `_2`, `_3` and so on after each name that repeats, but makes no name that a field has.
pub(super) fn distinct_names(mut names: Vec<String>) -> Vec<String> {
    let mut taken: HashSet<String> = names.iter().cloned().collect();
    let mut seen = HashSet::new();
    for name in &mut names {
        if seen.insert(name.clone()) {
            continue;
        }
        let stem = name.clone();
        let mut number = 1;
        while !taken.insert(name.clone()) {
            number += 1;
            *name = format!("{stem}_{number}");
        }
    }
    names
}
