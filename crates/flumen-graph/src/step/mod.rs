//! The steps that a pipe can be.

mod arguments;
mod display;
mod held;

pub use arguments::{
    Command, How, Join, Nulls, Parse, Sink, SortKey, Source, Split, Tolerance, Trap, Unpivot,
};
pub use held::{Kept, Memory};
use serde::Serialize;

use crate::{Expr, FieldType, Missing, Op, Query, SqlText};

/// What a pipe does to its inputs: see the [`Pipe`](crate::Pipe) method of the same name.
///
/// A step serialises to its meaning alone, which is how two of them are found to be the same.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "each is documented once, at its method")]
pub enum Step {
    Read(Box<Source>),
    Rows(Memory),
    Filter(Expr),
    Derive(Vec<(String, Expr)>),
    Select(Vec<String>),
    Drop(Vec<String>),
    Rename(Vec<(String, String)>),
    Cast(Vec<(String, FieldType)>),
    Parse(Parse),
    Split(Split),
    Explode(String),
    Unpivot(Unpivot),
    Each(Op),
    Group {
        by: Vec<String>,
        aggregates: Vec<(String, Aggregate)>,
    },
    Buffer {
        by: Vec<String>,
        order: Vec<SortKey>,
        op: Op,
    },
    Top {
        count: usize,
        by: Vec<String>,
        order: Vec<SortKey>,
    },
    Distinct(Vec<String>),
    Crosstab {
        by: Vec<String>,
        column: String,
        value: Expr,
    },
    Join(Join),
    Merge(Missing),
    Sort(Vec<SortKey>),
    Limit(usize),
    Sample {
        fraction: f64,
        seed: u64,
    },
    Partition {
        by: Vec<String>,
        count: Option<usize>,
    },
    Sql {
        query: Query,
        tables: Vec<String>,
    },
    Command(Command),
    Assert(Expr),
    Unique(Vec<String>),
    Trap(Trap),
    Write(Sink),
    Persist(Kept),
}

/// One value of a group.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Aggregate {
    /// An expression over aggregate functions and the keys.
    Expr(Expr),
    /// An [`Aggregator`](crate::Aggregator).
    Op(Op),
}

impl Step {
    /// The expressions and queries in it.
    pub fn sql(&self) -> Vec<SqlText> {
        let mut texts = Vec::new();
        self.clone().visit_sql(&mut |text| texts.push(text.clone()));
        texts
    }

    /// The user's operations in it.
    pub fn ops(&self) -> Vec<Op> {
        let mut ops = Vec::new();
        self.clone().visit_ops(&mut |op| ops.push(op.clone()));
        ops
    }

    /// Calls `visit` on each of its expressions and queries.
    pub fn visit_sql(&mut self, visit: &mut dyn FnMut(&mut SqlText)) {
        match self {
            Self::Filter(expr) | Self::Assert(expr) | Self::Crosstab { value: expr, .. } => {
                visit(&mut expr.0)
            }
            Self::Derive(fields) => fields.iter_mut().for_each(|(_, expr)| visit(&mut expr.0)),
            Self::Sql { query, .. } => visit(&mut query.0),
            Self::Group { aggregates, .. } => {
                for (_, aggregate) in aggregates {
                    if let Aggregate::Expr(expr) = aggregate {
                        visit(&mut expr.0);
                    }
                }
            }
            _ => {}
        }
    }

    pub(crate) fn visit_ops(&mut self, visit: &mut dyn FnMut(&mut Op)) {
        match self {
            Self::Each(op) | Self::Buffer { op, .. } => visit(op),
            Self::Group { aggregates, .. } => {
                for (_, aggregate) in aggregates {
                    if let Aggregate::Op(op) = aggregate {
                        visit(op);
                    }
                }
            }
            _ => {}
        }
    }
}
