//! Rewrites a syntax tree where the parser or DataFusion would take it for something else, spells
//! out shorthands, and refuses what would not be obeyed.

mod clauses;
mod modifiers;
mod named_windows;
mod precedence;
mod quantified;
mod template;
mod unsupported;
mod visitor;

pub(crate) use visitor::rewrite_syntax;
