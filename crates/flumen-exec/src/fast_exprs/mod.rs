//! Faster ways to evaluate some of DataFusion's expressions. An operator puts them in as it starts,
//! so no plan holds one.

mod case;
mod conditions;
mod cost;
mod like;

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{FieldRef, Schema};
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::expressions::{BinaryExpr, CaseExpr, LikeExpr};
use datafusion::physical_expr::{PhysicalExpr, PhysicalExprRef};

/// An expression that gives the same values and errors as `expr`, with the fast paths that apply.
pub fn with_fast_exprs(expr: &PhysicalExprRef) -> Result<PhysicalExprRef> {
    let rewritten = Arc::clone(expr).transform_down(|node| {
        let is_fast = node.downcast_ref().and_then(like::longest_piece).is_some()
            || node.downcast_ref().is_some_and(case::is_cheap)
            || node.downcast_ref().is_some_and(conditions::applies);
        Ok(if is_fast {
            Transformed::yes(Arc::new(FastExpr(node)) as PhysicalExprRef)
        } else {
            Transformed::no(node)
        })
    });
    Ok(rewritten?.data)
}

/// Stands in for its reference, to which it leaves any batch that the fast path declines.
#[derive(Debug, Eq)]
struct FastExpr(PhysicalExprRef);

// A derived comparison would move out of the `Arc`.
impl PartialEq for FastExpr {
    fn eq(&self, other: &Self) -> bool {
        self.0.eq(&other.0)
    }
}

impl Hash for FastExpr {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl PhysicalExpr for FastExpr {
    fn return_field(&self, schema: &Schema) -> Result<FieldRef> {
        self.0.return_field(schema)
    }

    fn evaluate(&self, rows: &RecordBatch) -> Result<ColumnarValue> {
        let values = if let Some(like) = self.0.downcast_ref::<LikeExpr>() {
            like::evaluate(like, rows)?
        } else if let Some(binary) = self.0.downcast_ref::<BinaryExpr>() {
            conditions::evaluate(binary, rows)
        } else {
            let case = self.0.downcast_ref::<CaseExpr>();
            case.and_then(|case| case::evaluate(case, rows))
        };
        values.map_or_else(|| self.0.evaluate(rows), |values| Ok(values.into()))
    }

    fn children(&self) -> Vec<&PhysicalExprRef> {
        self.0.children()
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<PhysicalExprRef>,
    ) -> Result<PhysicalExprRef> {
        Ok(Arc::new(Self(
            Arc::clone(&self.0).with_new_children(children)?,
        )))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt_sql(f)
    }
}

impl fmt::Display for FastExpr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}
