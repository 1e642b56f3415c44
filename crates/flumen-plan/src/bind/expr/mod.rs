//! Expressions: from SQL text to DataFusion's `Expr`, and then through Flumen's rules for types.
//!
//! An expression is parsed with one `spelling` for each name, its tree is corrected by `rewrite`,
//! and DataFusion plans it with the functions of our `provider`. A primitive then has `check` go
//! through the result, before DataFusion's looser coercions can.

mod calls;
mod casts;
mod check;
mod coerce;
mod comparable;
mod compare;
mod constant;
mod conversions;
mod fallible;
mod json;
mod lambdas;
mod operators;
mod parse;
mod patterns;
mod provider;
mod rewrite;
mod spelling;
mod time_calls;
mod written_casts;

pub(crate) use casts::is_date_or_timestamp;
pub(crate) use check::{check_condition, check_expr};
pub(crate) use comparable::{has_floats, normalize_floats, unify_nans};
pub(crate) use compare::{check_orderable_exprs, unify_types};
pub(crate) use constant::constant_of;
pub(crate) use conversions::{cast_to_common, common_type, in_engine_zone, normalize_zero};
pub(crate) use fallible::{guard_arguments, is_fallible};
pub(crate) use parse::parse_expr;
pub(crate) use provider::SqlProvider;
pub(crate) use rewrite::{
    fields_of_table_function, is_aggregate_call, name_of_call, rewrite_syntax,
};
