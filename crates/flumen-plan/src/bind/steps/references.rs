//! `assert: {in, on}`, which checks that each row's key is among another pipe's.

use datafusion::common::{JoinConstraint, JoinType, NullEquality};
use datafusion::logical_expr::Expr;
use flumen_exec::Operation;
use flumen_graph::Error;

use super::join::key_type;
use crate::bind::binder::Binder;
use crate::bind::expr::cast_to_common;
use crate::bind::primitives::{self, JoinSpec, aggregate, keep_where, project_checked};
use crate::bind::relation::{Relation, named_exprs_of};
use crate::restart::AttemptResult;

/// A row is bad if `referenced` lacks its key. As for a foreign key in SQL, a key with a null in it
/// refers to nothing, and passes.
pub(super) fn references(
    binder: &mut Binder,
    rows: Relation,
    referenced: Relation,
    on: &[(String, String)],
) -> AttemptResult<Relation> {
    if on.is_empty() {
        return Err(Error::mistake("`on` needs at least one field").into());
    }
    let mut key_fields = Vec::new();
    let mut keys = Vec::new();
    let mut referenced_keys = Vec::new();
    for (name, referenced_name) in on {
        let field = rows.field(name)?;
        let referenced_field = referenced.field(referenced_name)?;
        let data_type = key_type(&[(&rows, field), (&referenced, referenced_field)])?;
        keys.push(cast_to_common(&rows, field, &data_type)?);
        let referenced_key = cast_to_common(&referenced, referenced_field, &data_type)?;
        referenced_keys.push(referenced_key.alias(binder.hidden_names.fresh()));
        key_fields.push(field.clone());
    }

    // With each key once, a left join gives back each row once.
    let known = project_checked(binder, referenced.without_origin(), referenced_keys)?;
    let known_keys = known.exprs();
    let known = aggregate(binder, known, known_keys, Vec::new())?;
    let known_keys = known.exprs();
    let is_found = known_keys[0].clone().is_not_null();
    let spec = JoinSpec {
        on: std::iter::zip(keys, known_keys).collect(),
        filter: None,
        join_type: JoinType::Left,
        constraint: JoinConstraint::On,
        null_equality: NullEquality::NullEqualsNothing,
    };
    let joined = primitives::join(binder, rows.clone(), known, spec)?;
    let rows = Relation {
        plan: joined.plan,
        order: rows.order.after_repartition(),
        ..rows
    };

    let has_null = key_fields.iter().map(|field| field.expr().is_null());
    let mut arguments = vec![("holds".into(), has_null.fold(is_found, Expr::or))];
    // The keys are arguments only so that the message shows them.
    arguments.extend(named_exprs_of(&key_fields));
    let require = Operation::Require("the key is not found".into());
    keep_where(binder, rows, require, arguments)
}
