//! The logical optimiser: those of DataFusion's rules that keep the rows right, and our own
//! simplifier in place of DataFusion's. A rule joins the list only once the generated queries in
//! `crates/flumen/tests/flumen/generated` have come through it.

mod guarded;
mod keep_group_keys;
mod list;
mod push_filters;
mod simplify;

pub(crate) use list::apply_logical_rules;
pub(crate) use simplify::{factor_out_common, is_secret, is_try};
