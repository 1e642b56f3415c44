//! The joins of a `FROM` clause.

use datafusion::common::{self, Column, JoinType, NullEquality};
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use datafusion::sql::sqlparser::ast::{self, Ident, Join, JoinConstraint, JoinOperator, Spanned};
use flumen_graph::{Error, unknown_name};

use super::context::QueryBinder;
use super::decorrelate::{OuterRow, dependent_join};
use super::items::parts_of_name;
use super::scope::{
    BoundTable, FieldVisibility, NameScope, ScopeField, Surroundings, TableLineage,
};
use super::state::{Clause, SelectState};
use crate::bind::primitives::{AsofSpec, JoinSpec, add_column, asof_join, join, side_by_side};
use crate::bind::relation::Relation;
use crate::restart::AttemptResult;
use crate::syntax::has_subquery;

/// The left and the right field of each key of `USING`.
type UsingKeys = Vec<(ScopeField, ScopeField)>;

impl QueryBinder<'_, '_, '_> {
    pub(super) fn bind_join(
        &mut self,
        left: BoundTable,
        join: &Join,
        around: &Surroundings,
    ) -> AttemptResult<BoundTable> {
        use JoinOperator as Written;
        let (join_type, constraint) = match &join.join_operator {
            Written::Join(on) | Written::Inner(on) | Written::CrossJoin(on) => {
                (JoinType::Inner, on)
            }
            Written::Left(on) | Written::LeftOuter(on) | Written::AsOf { constraint: on, .. } => {
                (JoinType::Left, on)
            }
            Written::Right(on) | Written::RightOuter(on) => (JoinType::Right, on),
            Written::FullOuter(on) => (JoinType::Full, on),
            Written::Semi(on) | Written::LeftSemi(on) => (JoinType::LeftSemi, on),
            Written::Anti(on) | Written::LeftAnti(on) => (JoinType::LeftAnti, on),
            Written::RightSemi(on) => (JoinType::RightSemi, on),
            Written::RightAnti(on) => (JoinType::RightAnti, on),
            Written::CrossApply => (JoinType::Inner, &JoinConstraint::None),
            Written::OuterApply => (JoinType::Left, &JoinConstraint::None),
            _ => return Err(Error::internal("a join that is refused was bound").into()),
        };
        // A right row that can come out by itself has no left row to refer to.
        let right = if follows_left(join_type) {
            self.bind_table(&join.relation, &around.beside(&left))?
        } else {
            self.bind_table(&join.relation, around)?
        };
        let time = match &join.join_operator {
            Written::AsOf {
                match_condition, ..
            } => Some(match_condition),
            _ => None,
        };
        // `sql_tokens` respells DuckDB's `ASOF` as `GLOBAL`, which the parser accepts before a join.
        if join.global || time.is_some() {
            self.join_as_of(left, right, join_type, constraint, time, around)
        } else {
            self.join_tables(left, right, join_type, constraint, around)
        }
    }

    pub(super) fn join_tables(
        &mut self,
        left: BoundTable,
        right: BoundTable,
        join_type: JoinType,
        constraint: &JoinConstraint,
        around: &Surroundings,
    ) -> AttemptResult<BoundTable> {
        let keys = self.using_keys(&left.scope, &right.scope, constraint)?;
        let mut both = SelectState::new(both_sides(&left, &right)?, around, Clause::Plain("ON"));
        let rows = match constraint {
            JoinConstraint::On(on) if has_subquery(on) => self.join_on_subquery(
                &mut both,
                left.rows.clone(),
                right.rows.clone(),
                join_type,
                on,
            )?,
            JoinConstraint::On(on) => {
                let on = self.bind_condition(&mut both, on)?;
                self.join_rows(left.rows.clone(), right.rows.clone(), join_type, Some(on))?
            }
            _ => {
                let on = conjunction(keys.iter().map(equality));
                self.join_rows(left.rows.clone(), right.rows.clone(), join_type, on)?
            }
        };
        self.joined_table(rows, [left, right], join_type, keys, both.lineage)
    }

    fn join_rows(
        &mut self,
        left: Relation,
        right: Relation,
        join_type: JoinType,
        filter: Option<Expr>,
    ) -> AttemptResult<Relation> {
        if OuterRow::of(&left.plan).ties(&right.plan) {
            return dependent_join(self, left, right, join_type, filter);
        }
        let spec = JoinSpec {
            on: Vec::new(),
            filter,
            join_type,
            constraint: common::JoinConstraint::On,
            null_equality: NullEquality::NullEqualsNothing,
        };
        join(self.binder, left, right, spec)
    }

    /// The condition filters the pairs of an inner join. In any other, it filters the rows of one
    /// side for each row of the other.
    fn join_on_subquery(
        &mut self,
        both: &mut SelectState,
        left: Relation,
        right: Relation,
        join_type: JoinType,
        on: &ast::Expr,
    ) -> AttemptResult<Relation> {
        let outer_ambiguities = both.rows.ambiguities_for_subquery();
        let (kept, filtered, join_type) = match join_type {
            JoinType::Inner => {
                both.rows = self.join_rows(left, right, join_type, None)?;
                both.rows.outer_ambiguities = outer_ambiguities;
                self.apply_condition(both, on)?;
                return Ok(both.rows.clone());
            }
            JoinType::Full => {
                let error = Error::mistake("the `ON` of a full join cannot hold a subquery");
                let hint = "compute it as a field of one side first";
                return Err(self.at(on.span(), error.with_hint(hint)));
            }
            _ if follows_left(join_type) => (left, right, join_type),
            _ => (right, left, join_type.swap()),
        };
        both.rows = filtered;
        both.rows.outer_ambiguities = outer_ambiguities;
        self.without_traps(|this| this.apply_condition(both, on))?;
        dependent_join(self, kept, both.rows.clone(), join_type, None)
    }

    fn join_as_of(
        &mut self,
        left: BoundTable,
        right: BoundTable,
        join_type: JoinType,
        constraint: &JoinConstraint,
        time: Option<&ast::Expr>,
        around: &Surroundings,
    ) -> AttemptResult<BoundTable> {
        if !matches!(join_type, JoinType::Inner | JoinType::Left) {
            return Err(Error::mistake("an `ASOF` join is an inner or a left join").into());
        }
        if !right.rows.plan.all_out_ref_exprs().is_empty() {
            let message = "the right side of an `ASOF` join cannot refer to another table's row";
            return Err(Error::mistake(message).into());
        }
        let keys = self.using_keys(&left.scope, &right.scope, constraint)?;
        let mut conditions: Vec<Expr> = keys.iter().map(equality).collect();
        // The last key of `USING` is the time.
        if let (None, Some(Expr::BinaryExpr(last))) = (time, conditions.last_mut()) {
            last.op = Operator::GtEq;
        }
        let on = match constraint {
            JoinConstraint::On(on) => Some(on),
            _ => None,
        };
        let mut both = SelectState::new(both_sides(&left, &right)?, around, Clause::Plain("ON"));
        for written in on.into_iter().chain(time) {
            if has_subquery(written) {
                return Err(self.mistake(written.span(), "an `ASOF` join cannot hold a subquery"));
            }
            let condition = self.bind_condition(&mut both, written)?;
            conditions.extend(split_conjunction_owned(condition));
        }
        let spec = asof_spec(&left.rows, conditions, join_type)?;
        let rows = asof_join(self.binder, left.rows.clone(), right.rows.clone(), spec)?;
        self.joined_table(rows, [left, right], join_type, keys, both.lineage)
    }

    fn using_keys(
        &self,
        left: &NameScope,
        right: &NameScope,
        constraint: &JoinConstraint,
    ) -> AttemptResult<UsingKeys> {
        let names: Vec<Ident> = match constraint {
            JoinConstraint::Using(names) => names.iter().flat_map(parts_of_name).collect(),
            JoinConstraint::Natural => {
                let mut names = right.names();
                names.retain(|name| left.has(name));
                if names.is_empty() {
                    let message = "the tables of this `NATURAL` join have no field in common";
                    let hint = "join with `ON`, or write `CROSS JOIN`";
                    return Err(Error::mistake(message).with_hint(hint).into());
                }
                names.into_iter().map(Ident::new).collect()
            }
            JoinConstraint::On(_) | JoinConstraint::None => Vec::new(),
        };
        let field_of = |scope: &NameScope, name: &Ident| {
            let error = match scope.find(None, &name.value) {
                Ok(Some(field)) => return Ok(field.clone()),
                Ok(None) => {
                    let known = scope.visible().map(|field| field.name.as_str());
                    unknown_name("field", &name.value, known)
                }
                Err(error) => error.with_hint("join with `ON`"),
            };
            Err(self.at(name.span, error))
        };
        let mut keys = UsingKeys::new();
        for name in &names {
            let key = (field_of(left, name)?, field_of(right, name)?);
            if keys.iter().all(|(known, _)| known.column != key.0.column) {
                keys.push(key);
            }
        }
        Ok(keys)
    }

    /// Names the `rows` of a join. `lineage` is that of the subqueries in its condition.
    fn joined_table(
        &mut self,
        mut rows: Relation,
        [left, right]: [BoundTable; 2],
        join_type: JoinType,
        keys: UsingKeys,
        mut lineage: TableLineage,
    ) -> AttemptResult<BoundTable> {
        let has_left = !matches!(join_type, JoinType::RightSemi | JoinType::RightAnti);
        let has_right = !matches!(join_type, JoinType::LeftSemi | JoinType::LeftAnti);
        let mut scope = NameScope::default();
        for (side, is_shown, is_own) in [
            (left, has_left, has_left),
            (right, has_right, !follows_left(join_type)),
        ] {
            if is_own {
                lineage.add_own(&side.lineage);
            }
            lineage.add_lookup(&side.lineage);
            if is_shown {
                scope.fields.extend(side.scope.fields);
            }
        }
        // A merged key stands where the left one did, and is that of whichever side has a row.
        for (left, right) in keys.into_iter().filter(|_| has_left && has_right) {
            let mut merged = ScopeField::new(left.name, left.column.clone(), left.data_type);
            merged.is_merged_key = true;
            if join_type == JoinType::Right {
                merged.column = right.column.clone();
            } else if join_type == JoinType::Full {
                merged.column =
                    Column::new_unqualified(self.binder.hidden_names.labelled(&merged.name));
                let sides = [left.column.clone(), right.column.clone()].map(Expr::from);
                rows = add_column(
                    self.binder,
                    rows,
                    coalesce(sides.into()).alias(&merged.column.name),
                )?;
            }
            merged.data_type = rows.type_of(&merged.column.clone().into())?;
            let mut position = None;
            for (at, field) in scope.fields.iter_mut().enumerate() {
                let is_key = field.column == left.column || field.column == right.column;
                if is_key && field.visibility != FieldVisibility::WithTable {
                    field.visibility = FieldVisibility::WithTable;
                    position.get_or_insert(at);
                }
            }
            scope.fields.insert(position.unwrap_or_default(), merged);
        }
        Ok(BoundTable {
            rows,
            scope,
            lineage,
        })
    }
}

/// Whether every row of a join stems from a left row.
fn follows_left(join_type: JoinType) -> bool {
    use JoinType::{Inner, Left, LeftAnti, LeftSemi};
    matches!(join_type, Inner | Left | LeftSemi | LeftAnti)
}

fn equality((left, right): &(ScopeField, ScopeField)) -> Expr {
    Expr::from(left.column.clone()).eq(right.column.clone().into())
}

/// What a join's condition sees.
fn both_sides(left: &BoundTable, right: &BoundTable) -> AttemptResult<BoundTable> {
    let mut scope = left.scope.clone();
    scope.fields.extend(right.scope.fields.iter().cloned());
    Ok(BoundTable {
        rows: side_by_side(&left.rows, &right.rows)?,
        scope,
        lineage: TableLineage::default(),
    })
}

/// Sorts the conditions of an as-of join into its keys and its one inequality.
fn asof_spec(
    left: &Relation,
    conditions: Vec<Expr>,
    join_type: JoinType,
) -> Result<AsofSpec, Error> {
    let refusal = || {
        Error::mistake(
            "an `ASOF` join takes one inequality between its sides, and any number of equalities",
        )
        .with_hint("write `ON a.key = b.key AND a.time >= b.time`, and filter in a subquery")
    };
    // `None` for a value of both sides, or of neither.
    let is_left = |value: &Expr| {
        let columns = value.column_refs().into_iter();
        let mut sides = columns.map(|column| left.plan.schema().has_column(column));
        let first = sides.next()?;
        (sides.all(|side| side == first) && !value.contains_outer()).then_some(first)
    };
    let mut keys = Vec::new();
    let mut times = Vec::new();
    for condition in conditions {
        let Expr::BinaryExpr(test) = condition else {
            return Err(refusal());
        };
        let test = match (is_left(&test.left), is_left(&test.right), test.op.swap()) {
            (Some(true), Some(false), _) => test,
            (Some(false), Some(true), Some(swapped)) => {
                BinaryExpr::new(test.right, swapped, test.left)
            }
            _ => return Err(refusal()),
        };
        match test.op {
            Operator::Eq => keys.push((*test.left, *test.right)),
            Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq => times.push(test),
            _ => return Err(refusal()),
        }
    }
    let [time] = times.try_into().map_err(|_| refusal())?;
    Ok(AsofSpec {
        keys,
        time,
        join_type,
        null_equality: NullEquality::NullEqualsNothing,
    })
}
