//! Rewrites a syntax tree where the parser or DataFusion would take it for something else, and
//! spells out shorthands.

mod precedence;
mod quantified;
mod template;
mod visitor;

pub(crate) use visitor::rewrite_syntax;
