//! Rewrites a syntax tree where the parser or DataFusion would take it for something else, and
//! spells out shorthands.

mod precedence;
mod quantified;
mod template;
mod visitor;

pub(in crate::bind) use visitor::rewrite_syntax;
