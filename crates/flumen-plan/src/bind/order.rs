//! The order of a relation's rows.
//!
//! Every relation has a total order that does not depend on how the work is cut: a scan's rows are
//! in the order of their files and lines, a group's in that of its keys, and so on. The order is
//! only a list of columns, most of them hidden. Nothing is sorted until a step or a sink needs it,
//! and if none does, the optimiser prunes those columns.

use std::collections::HashSet;

use datafusion::common::Column;
use datafusion::logical_expr::{Expr, SortExpr};
use flumen_exec::SortDirection;

#[derive(Clone)]
pub(crate) struct RowOrder {
    pub(crate) keys: Vec<OrderKey>,
    pub(crate) guarantee: OrderGuarantee,
}

#[derive(Clone)]
pub(crate) struct OrderKey {
    pub(crate) column: Column,
    pub(crate) direction: SortDirection,
}

/// What a sink must do to keep the order that the user was promised, from least work to most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum OrderGuarantee {
    /// Nothing, because the partitions, one after the other, are in order as they are.
    AlreadyInOrder,
    /// Nothing, because no order is promised, as after a join.
    Unordered,
    /// A single file must be sorted, but a folder need not be, as after `group`.
    SortedInSingleFile,
    /// Every sink must be sorted, as after `sort`.
    Sorted,
}

impl OrderKey {
    pub(crate) fn ascending(column: Column) -> Self {
        Self {
            column,
            direction: SortDirection::default(),
        }
    }

    pub(crate) fn expr(&self) -> Expr {
        Expr::Column(self.column.clone())
    }
}

impl RowOrder {
    pub(crate) fn ascending(
        columns: impl IntoIterator<Item = Column>,
        guarantee: OrderGuarantee,
    ) -> Self {
        Self {
            keys: columns.into_iter().map(OrderKey::ascending).collect(),
            guarantee,
        }
    }

    /// The order by `first`, in which ties keep this order.
    pub(crate) fn with_leading_keys(
        &self,
        first: Vec<OrderKey>,
        guarantee: OrderGuarantee,
    ) -> Self {
        let mut keys = first;
        keys.extend(self.keys.iter().cloned());
        let mut seen = HashSet::new();
        keys.retain(|key| seen.insert(key.column.clone()));
        Self { keys, guarantee }
    }

    /// The same order, for rows that have left the partitions in which they were read.
    pub(crate) fn after_repartition(mut self) -> Self {
        if self.guarantee == OrderGuarantee::AlreadyInOrder {
            self.guarantee = OrderGuarantee::SortedInSingleFile;
        }
        self
    }

    pub(crate) fn exprs(&self) -> Vec<Expr> {
        self.keys.iter().map(OrderKey::expr).collect()
    }

    pub(crate) fn sort_exprs(&self) -> Vec<SortExpr> {
        self.keys
            .iter()
            .map(|key| {
                key.expr()
                    .sort(!key.direction.descending, key.direction.nulls_first)
            })
            .collect()
    }
}
