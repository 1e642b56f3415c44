//! The fields that a `FROM` clause offers, once `USING` has made one field of each pair of keys.

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, ExcludeSelectItem, Expr, Ident, Join, JoinConstraint, JoinOperator, ObjectName,
    ReplaceSelectElement, ReplaceSelectItem, SelectItem, SelectItemQualifiedWildcardKind,
    WildcardAdditionalOptions,
};
use flumen_graph::{Error, Result, unknown_name};

use crate::syntax::{call_of, join_constraint_mut, visit_own_exprs};

#[derive(Default)]
pub(super) struct FromScope {
    tables: Vec<FromTable>,
}

struct FromTable {
    name: Ident,
    fields: Vec<FromField>,
}

struct FromField {
    name: String,
    role: KeyRole,
}

#[derive(PartialEq)]
enum KeyRole {
    NoKey,
    /// A left key. A bare name and `*` have this value in its place.
    Merged(Box<Expr>),
    /// A right key, which only a name with its table refers to.
    Hidden,
}

pub(super) fn is_merging(constraint: &JoinConstraint) -> bool {
    matches!(
        constraint,
        JoinConstraint::Using(_) | JoinConstraint::Natural
    )
}

/// The names after a wildcard's `EXCLUDE` or `EXCEPT`.
pub(super) fn excluded_names(options: &WildcardAdditionalOptions) -> Vec<String> {
    let mut names: Vec<String> = match &options.opt_exclude {
        Some(ExcludeSelectItem::Single(name)) => vec![last_part(name)],
        Some(ExcludeSelectItem::Multiple(names)) => names.iter().map(last_part).collect(),
        None => Vec::new(),
    };
    if let Some(except) = &options.opt_except {
        names.push(except.first_element.value.clone());
        let others = except.additional_elements.iter();
        names.extend(others.map(|name| name.value.clone()));
    }
    names
}

fn last_part(name: &ObjectName) -> String {
    let part = name.0.last().and_then(|part| part.as_ident());
    part.map(|part| part.value.clone()).unwrap_or_default()
}

fn quoted(name: &str) -> Ident {
    Ident::with_quote('"', name)
}

impl FromScope {
    pub(super) fn of_table(name: Ident, fields: Vec<String>) -> Self {
        let fields = fields.into_iter().map(|name| FromField {
            name,
            role: KeyRole::NoKey,
        });
        let fields = fields.collect();
        Self {
            tables: vec![FromTable { name, fields }],
        }
    }

    pub(super) fn append(&mut self, other: Self) {
        self.tables.extend(other.tables);
    }

    /// The names that `*` stands for.
    pub(super) fn visible_names(&self) -> Vec<String> {
        let names = self.visible().map(|(_, field)| field.name.clone());
        names.collect()
    }

    /// The names that `table.*` stands for.
    pub(super) fn names_of(&self, table: &ObjectName) -> Vec<String> {
        let name = last_part(table);
        let tables = self.tables.iter().filter(|table| table.name.value == name);
        let fields = tables.flat_map(|table| &table.fields);
        fields.map(|field| field.name.clone()).collect()
    }

    /// Adds the right side of a join, and gives the join an `ON` if it has `USING` or `NATURAL`.
    pub(super) fn join(&mut self, mut right: Self, join: &mut Join) -> Result<()> {
        let operator = join.join_operator.clone();
        if let Some(constraint) = join_constraint_mut(join) {
            if is_merging(constraint) {
                let condition = self.merge_keys(&mut right, constraint, &operator)?;
                *constraint = JoinConstraint::On(condition);
            } else {
                visit_own_exprs(constraint, |expr| {
                    self.resolve_key(expr);
                    right.resolve_key(expr);
                });
            }
        }
        match operator {
            JoinOperator::LeftSemi(_) | JoinOperator::LeftAnti(_) => {}
            JoinOperator::RightSemi(_) | JoinOperator::RightAnti(_) => {
                for field in right.tables.iter_mut().flat_map(|table| &mut table.fields) {
                    if field.role == KeyRole::Hidden && self.merged_value(&field.name).is_some() {
                        field.role = KeyRole::NoKey;
                    }
                }
                *self = right;
            }
            _ => self.append(right),
        }
        Ok(())
    }

    /// Returns the join's condition.
    fn merge_keys(
        &mut self,
        right: &mut Self,
        constraint: &JoinConstraint,
        operator: &JoinOperator,
    ) -> Result<Expr> {
        let keys = if let JoinConstraint::Using(keys) = constraint {
            keys.iter().map(last_part).collect()
        } else {
            let on_left = self.visible_names();
            let mut keys = right.visible_names();
            keys.retain(|name| on_left.contains(name));
            keys
        };
        let binary = |left, op, right| Expr::BinaryOp {
            left: Box::new(left),
            op,
            right: Box::new(right),
        };
        let mut equalities = Vec::new();
        for key in &keys {
            let left_key = self.value_of(key)?;
            let right_key = right.value_of(key)?;
            let value = match operator {
                JoinOperator::FullOuter(_) => {
                    call_of("coalesce", vec![left_key.clone(), right_key.clone()])
                }
                JoinOperator::Right(_) | JoinOperator::RightOuter(_) => right_key.clone(),
                _ => left_key.clone(),
            };
            self.set_role(key, KeyRole::Merged(Box::new(value)));
            right.set_role(key, KeyRole::Hidden);
            equalities.push(binary(left_key, BinaryOperator::Eq, right_key));
        }
        let both = |left, right| binary(left, BinaryOperator::And, right);
        equalities.into_iter().reduce(both).ok_or_else(|| {
            Error::mistake("the tables of this `NATURAL` join have no field in common")
                .with_hint("join with `ON`, or write `CROSS JOIN`")
        })
    }

    /// Replaces an expression that is a bare key by the key's value.
    pub(super) fn resolve_key(&self, expr: &mut Expr) {
        if let Expr::Identifier(name) = expr
            && let Some(value) = self.merged_value(&name.value)
        {
            *expr = value.clone();
        }
    }

    /// Keeps the name of each item that is a bare key. One side's key of the same name must then
    /// have another, as DataFusion cannot tell the two apart.
    pub(super) fn name_keys(&self, items: &mut [SelectItem]) {
        let mut shown = Vec::new();
        for item in items.iter_mut() {
            match item {
                SelectItem::Wildcard(_) => shown.extend(self.visible_names()),
                SelectItem::UnnamedExpr(Expr::Identifier(name))
                    if self.merged_value(&name.value).is_some() =>
                {
                    shown.push(name.value.clone());
                    *item = SelectItem::ExprWithAlias {
                        alias: name.clone(),
                        expr: Expr::Identifier(name.clone()),
                    };
                }
                _ => {}
            }
        }
        for item in items {
            if let SelectItem::UnnamedExpr(Expr::CompoundIdentifier(parts)) = item
                && let [_, name] = &parts[..]
                && shown.contains(&name.value)
                && self.merged_value(&name.value).is_some()
            {
                let uses = shown.iter().filter(|shown| **shown == name.value).count();
                shown.push(name.value.clone());
                *item = SelectItem::ExprWithAlias {
                    alias: quoted(&format!("{}_{}", name.value, uses + 1)),
                    expr: Expr::CompoundIdentifier(parts.clone()),
                };
            }
        }
    }

    /// Replaces each `*` by a wildcard for each table.
    pub(super) fn expand_wildcards(&self, items: &mut Vec<SelectItem>) -> Result<()> {
        for item in std::mem::take(items) {
            let SelectItem::Wildcard(options) = item else {
                items.push(item);
                continue;
            };
            let excluded = excluded_names(&options);
            let replaced = options.opt_replace.map(|replace| replace.items);
            let replaced = replaced.unwrap_or_default();
            let known = self.visible_names();
            let replaced_names = replaced.iter().map(|element| &element.column_name.value);
            let mut named = excluded.iter().chain(replaced_names);
            if let Some(name) = named.find(|name| !known.contains(name)) {
                return Err(unknown_name(
                    "field",
                    name,
                    known.iter().map(String::as_str),
                ));
            }
            let tables = self.tables.iter();
            items.extend(tables.map(|table| table.wildcard(&excluded, &replaced)));
        }
        Ok(())
    }

    fn visible(&self) -> impl Iterator<Item = (&FromTable, &FromField)> {
        let tables = self.tables.iter();
        tables
            .flat_map(|table| table.fields.iter().map(move |field| (table, field)))
            .filter(|(_, field)| field.role != KeyRole::Hidden)
    }

    /// The value of a bare name, if that is a merged key and nothing else.
    fn merged_value(&self, name: &str) -> Option<&Expr> {
        let mut namesakes = self.visible().filter(|(_, field)| field.name == name);
        match (&namesakes.next()?.1.role, namesakes.next()) {
            (KeyRole::Merged(value), None) => Some(value),
            _ => None,
        }
    }

    fn value_of(&self, key: &str) -> Result<Expr> {
        let mut namesakes = self.visible().filter(|(_, field)| field.name == key);
        match (namesakes.next(), namesakes.next()) {
            (Some((table, field)), None) => Ok(match &field.role {
                KeyRole::Merged(value) => Expr::clone(value),
                _ => Expr::CompoundIdentifier(vec![table.name.clone(), quoted(key)]),
            }),
            (Some(_), Some(_)) => Err(Error::mistake(format!(
                "several tables on one side of `USING` have a field `{key}`"
            ))
            .with_hint("join with `ON`")),
            (None, _) => {
                let known = self.visible().map(|(_, field)| field.name.as_str());
                Err(unknown_name("field", key, known.collect::<Vec<_>>()))
            }
        }
    }

    fn set_role(&mut self, key: &str, role: KeyRole) {
        let mut fields = self.tables.iter_mut().flat_map(|table| &mut table.fields);
        if let Some(field) = fields.find(|field| field.name == key && field.role != KeyRole::Hidden)
        {
            field.role = role;
        }
    }
}

impl FromTable {
    /// This table's share of a `*` with these options.
    fn wildcard(&self, excluded: &[String], replaced: &[Box<ReplaceSelectElement>]) -> SelectItem {
        let mut exclude = Vec::new();
        let mut replace = Vec::new();
        for FromField { name, role } in &self.fields {
            let mut replacements = replaced.iter();
            if *role == KeyRole::Hidden || excluded.contains(name) {
                exclude.push(ObjectName::from(vec![quoted(name)]));
            } else if let Some(element) = replacements.find(|new| new.column_name.value == *name) {
                replace.push(element.clone());
            } else if let KeyRole::Merged(value) = role {
                replace.push(Box::new(ReplaceSelectElement {
                    expr: Expr::clone(value),
                    column_name: quoted(name),
                    as_keyword: true,
                }));
            }
        }
        let options = WildcardAdditionalOptions {
            opt_exclude: (!exclude.is_empty()).then_some(ExcludeSelectItem::Multiple(exclude)),
            opt_replace: (!replace.is_empty()).then_some(ReplaceSelectItem { items: replace }),
            ..WildcardAdditionalOptions::default()
        };
        let table = ObjectName::from(vec![self.name.clone()]);
        SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table), options)
    }
}
