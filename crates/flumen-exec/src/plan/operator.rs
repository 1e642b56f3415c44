//! The trait that Flumen's physical operators implement.

use std::any::Any;
use std::collections::BTreeSet;
use std::fmt::Debug;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::ExecutionPlanProperties;
use flumen_base::Result;
use flumen_tables::{ReportDir, SourceSplit};
use flumen_taps::Address;

use super::aliases::{BatchStream, ExecutionPlanRef};
use super::estimate::RowEstimate;
use super::properties::Properties;
use super::requirement::InputRequirement;
use super::task::OperatorTask;

/// An operator of any type.
pub type OperatorRef = Arc<dyn PhysicalOperator>;

/// A physical operator of Flumen's.
///
/// An operator is plain data, so that the [`Codec`](crate::Codec) can send it to a worker. Whatever
/// does not serialise (its inputs, its expressions and its branches) belongs to the
/// [`OperatorExec`](crate::OperatorExec) that holds it, and is passed to these methods.
pub trait PhysicalOperator: Any + Debug + Send + Sync {
    /// The name of the type, for DataFusion's own messages.
    fn name(&self) -> &'static str;

    /// The operator's line in `explain` and in metrics, given its expressions as text.
    fn describe(&self, exprs: &[String]) -> String;

    /// What the operator yields. The default suits a sink: no columns and no rows, in as many
    /// partitions as its input has.
    fn properties(&self, inputs: &[ExecutionPlanRef], _exprs: &[PhysicalExprRef]) -> Properties {
        Properties {
            schema: Arc::new(Schema::empty()),
            partitions: inputs[0].output_partitioning().partition_count(),
            hash_keys: None,
            estimate: RowEstimate::whole(0.0),
        }
    }

    /// How the rows of the input with this index must be partitioned and sorted.
    fn requirement(&self, _input: usize) -> InputRequirement {
        InputRequirement::default()
    }

    /// Starts one partition.
    fn execute(self: Arc<Self>, task: OperatorTask) -> Result<BatchStream>;

    /// The columns that the operator's expressions refer to; by default those of its first input.
    fn expr_schema(&self, inputs: &[ExecutionPlanRef]) -> SchemaRef {
        match inputs.first() {
            Some(input) => input.schema(),
            None => Arc::new(Schema::empty()),
        }
    }

    /// Whether the operator reads files itself. Such an operator never has to wait for an input, so
    /// its node gives the thread back to the runtime after every batch.
    fn is_source(&self) -> bool {
        false
    }

    /// Whether the operator yields exactly its input. Its node then shows DataFusion all the
    /// input's properties, including the order, which [`Properties`] cannot express.
    fn is_transparent(&self) -> bool {
        false
    }

    /// Whether the optimiser may fold a projection into the operator, by
    /// [`with_projection`](Self::with_projection).
    fn accepts_projection(&self) -> bool {
        false
    }

    /// A copy that yields only these of its columns, or all. Returns `None` if there can be none.
    fn with_projection(&self, _columns: Option<Vec<usize>>) -> Option<OperatorRef> {
        None
    }

    /// Where the operator's tasks write their reports, if they do.
    fn reports(&self) -> Option<&ReportDir> {
        None
    }

    /// Adds the files and folders that the operator's tasks use, apart from its reports.
    fn add_local_paths(&self, _inputs: &[ExecutionPlanRef], _paths: &mut LocalPaths) -> Result<()> {
        Ok(())
    }
}

impl dyn PhysicalOperator {
    /// The operator as a `T`, if it is one.
    pub fn downcast_ref<T: PhysicalOperator>(&self) -> Option<&T> {
        (self as &dyn Any).downcast_ref()
    }
}

/// Collects the paths that a plan uses on the local file system. Remote addresses are left out.
#[derive(Debug, Default)]
pub struct LocalPaths {
    sources: BTreeSet<PathBuf>,
    others: BTreeSet<PathBuf>,
}

impl LocalPaths {
    /// Adds the files of the user's that these splits are in.
    pub fn add_splits(&mut self, splits: &[SourceSplit]) {
        let paths = splits.iter().filter_map(SourceSplit::local_path);
        self.sources.extend(paths.map(PathBuf::from));
    }

    /// Adds a file or folder that is not a source.
    pub fn add_address(&mut self, address: &Address) {
        if let Some(path) = address.local_path() {
            self.add_path(path.into());
        }
    }

    /// Adds a local file or folder that is not a source.
    pub fn add_path(&mut self, path: PathBuf) {
        self.others.insert(path);
    }

    /// Sources come first: the user knows them by name, so they are the best to complain of.
    pub(super) fn into_vec(self) -> Vec<PathBuf> {
        self.sources.into_iter().chain(self.others).collect()
    }
}
