//! What an operator is.

use std::ops::Deref;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use datafusion::physical_plan::{ExecutionPlanProperties, PhysicalExpr};
use flumen_graph::Result;
use serde::{Deserialize, Serialize};

use super::{
    Arrangement, CoGroup, Command, Each, Fanout, Feed, Partition, Piecewise, Plan, Probe, Prune,
    Rows, Save, Scan, Shape, Size, Spool, Task, Unspool, Write,
};

pub(crate) trait Behaviour {
    /// A line for `explain`, given its expressions as text.
    fn describe(&self, exprs: &[String]) -> String;

    /// What it yields. By default nothing, in each partition of its input: it is a sink.
    fn shape(&self, inputs: &[Plan], _exprs: &[Arc<dyn PhysicalExpr>]) -> Result<Shape> {
        let partitions = inputs[0].output_partitioning().partition_count();
        Ok(Shape {
            schema: Arc::new(Schema::empty()),
            partitions,
            keys: None,
            size: Size::whole(0.0),
        })
    }

    /// How the rows of an input must be partitioned and sorted.
    fn arrangement(&self, _input: usize) -> Arrangement {
        Arrangement::default()
    }

    /// Starts one partition.
    fn run(self: Arc<Self>, task: Task) -> Result<Rows>;
}

macro_rules! operators {
    ($($name:ident),*) => {
        #[derive(Clone, Debug, Serialize, Deserialize)]
        pub(crate) enum Operator {
            $($name(Arc<$name>)),*
        }

        $(impl From<$name> for Operator {
            fn from(operator: $name) -> Self {
                Self::$name(Arc::new(operator))
            }
        })*

        impl Deref for Operator {
            type Target = dyn Behaviour;

            fn deref(&self) -> &Self::Target {
                match self {
                    $(Self::$name(operator) => &**operator),*
                }
            }
        }

        impl Operator {
            pub(crate) fn name(&self) -> &'static str {
                match self {
                    $(Self::$name(_) => stringify!($name)),*
                }
            }

            pub(super) fn start(&self, task: Task) -> Result<Rows> {
                match self {
                    $(Self::$name(operator) => Arc::clone(operator).run(task)),*
                }
            }
        }
    };
}

operators!(
    Scan, Each, Prune, Partition, CoGroup, Command, Write, Fanout, Feed, Spool, Unspool, Piecewise,
    Save, Probe
);

impl Operator {
    /// The columns that its expressions refer to.
    pub(crate) fn expr_schema(&self, inputs: &[Plan]) -> SchemaRef {
        match (self, inputs) {
            (Self::Scan(scan), _) => Arc::clone(&scan.filter_schema),
            (_, [input, ..]) => input.schema(),
            (_, []) => Arc::new(Schema::empty()),
        }
    }
}
