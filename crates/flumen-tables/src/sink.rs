//! The driver's view of a table that is written.
//!
//! A sink goes through three types, one for each step, so that no step can be skipped. Dropping any
//! of them leaves the table as it was.
//!
//! 1. [`TableSink`]: tasks write to its target. *Staging* assembles their files, and decides what
//!    to keep of the old content.
//! 2. [`StagedTable`]: *preparing* does all that can still fail, and changes nothing that a reader
//!    sees. A flow prepares all its sinks before it commits any.
//! 3. [`PreparedTable`]: *committing* replaces the table in one step.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use flumen_base::{ContentHash, Result};
use flumen_graph::Sink;
use flumen_schemes::Written;
use flumen_taps::{Address, Published};

use crate::history::{StepKey, unsettled};
use crate::ids::{SegmentId, SourceId};
use crate::report::WrittenFile;
use crate::source::{Sources, TableSource};
use crate::table_address::TableAddress;
use crate::write_target::WriteTarget;

/// A table that tasks are writing the next content of.
pub trait TableSink: Send {
    /// Where and how tasks write.
    fn target(&self) -> &WriteTarget;

    /// Assembles what the tasks wrote, which comes in input order.
    fn stage(
        self: Box<Self>,
        tasks: Vec<TaskFiles>,
        provenance: &Provenance<'_>,
    ) -> Result<Box<dyn StagedTable>>;
}

/// The next content of a table, which nobody else can see yet.
pub trait StagedTable: Send {
    /// The rows that this run made, without those that are kept as history.
    fn rows(&self) -> u64;

    /// What the run should tell the user.
    fn notes(&self) -> Vec<String> {
        Vec::new()
    }

    /// Whether the table keeps rows of earlier runs.
    fn has_history(&self) -> bool {
        false
    }

    /// Whether any of those may have come from an input of this name.
    fn keeps_rows_of(&self, _file: &str) -> bool {
        false
    }

    /// How the table's present content differs from this one, if it does. Rows that are kept as
    /// history are left out.
    fn difference(&self) -> Result<Option<String>>;

    /// Does all that can fail before the table is replaced. `ours` are the contents that Flumen may
    /// have left there: any other is the user's, and is set aside.
    fn prepare(self: Box<Self>, ours: &[ContentHash]) -> Result<Box<dyn PreparedTable>>;
}

/// A table that is ready to be replaced.
pub trait PreparedTable {
    /// Replaces the table, durably.
    fn commit(self: Box<Self>) -> Result<Published>;
}

/// A sink, with what binding has found out about its rows.
#[derive(Clone, Debug)]
pub struct SinkDefinition {
    /// The sink as the flow names it.
    pub sink: Sink,
    /// Where it is.
    pub address: Address,
    /// The table, if a [`Connector`](crate::Connector) writes it.
    pub table: Option<TableAddress>,
    /// Its format, and the fields that a reader gets back.
    pub written: Written,
    /// The fields inside each file.
    pub fields: SchemaRef,
    /// The fields that become `key=value` folders.
    pub partition_by: Vec<String>,
    /// Whether each task writes a fragment of one file.
    pub fragments: bool,
    /// Whether the order of the rows is part of the result.
    pub is_ordered: bool,
}

impl SinkDefinition {
    /// How tasks write this sink's rows into the folder `staging`.
    pub fn target(&self, staging: &Address) -> WriteTarget {
        WriteTarget {
            name: self.sink.name(),
            staging: staging.clone(),
            format: self.written.format.clone(),
            fields: Arc::clone(&self.fields),
            fragments: self.fragments,
            partition_by: self.partition_by.clone(),
        }
    }
}

/// The files that one task wrote for a sink, in this run or in an earlier one.
pub struct TaskFiles {
    /// The files.
    pub files: Vec<WrittenFile>,
    /// The segment that all their rows came from, if the plan shows that there is only one.
    pub input: Option<PartInput>,
    /// The number in the names of its parts, if that must not depend on the parts before them.
    pub number: Option<usize>,
}

impl TaskFiles {
    /// How many rows the files hold.
    pub fn rows(&self) -> u64 {
        self.files.iter().map(|file| file.rows).sum()
    }
}

/// The one segment that a part's rows came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PartInput {
    /// Which input of a `merge` it came through, if the rows of several reach the sink.
    pub merge_input: Option<usize>,
    /// The segment's source.
    pub source: SourceId,
    /// The segment.
    pub segment: SegmentId,
}

/// What a folder's history needs to know of the pipeline file or cascade that writes it.
#[derive(Clone, Debug, Default)]
pub struct PipelineFacts {
    /// Its name, if it has one. A folder records this as its owner.
    pub name: Option<String>,
    /// Whether any of its sinks has `old: keep`. Such a folder may be made from another, which must
    /// then know its deliveries by their decoded content too.
    pub has_archive: bool,
    /// The single files that record which deliveries they were made from.
    pub files_with_origins: BTreeSet<Address>,
}

/// Where a sink's rows came from, which decides what it keeps as history.
pub struct Provenance<'a> {
    /// All the sources of the run.
    pub sources: &'a Sources,
    /// The sources that the rows depend on.
    pub inputs: &'a [SourceId],
    /// Those of `inputs` that the rows stem from. The others are lookups, as on the right of a
    /// join.
    pub own: &'a [SourceId],
    /// Those of `inputs` whose rows can reach the sink without being aggregated.
    pub copied: &'a [SourceId],
    /// The parameters that the rows depend on, as text.
    pub params: BTreeMap<String, String>,
    /// Further parameters, of whose values only a hash may be stored.
    pub secret_params: BTreeMap<String, String>,
    /// The fields that only stamp each row with the time, in lower case.
    pub stamps: BTreeSet<String>,
    /// The name of the flow.
    pub flow: &'a str,
    /// The pipeline file or cascade that it is in.
    pub pipeline: &'a PipelineFacts,
    /// A hash of the steps above the sink.
    pub steps: ContentHash,
    /// Whether a partition can depend on files that have no rows in it, as a running total does.
    pub crosses_partitions: bool,
    /// For a folder with `old: keep`, the keys of the steps above it.
    pub keys: &'a [StepKey],
}

impl Provenance<'_> {
    /// The inputs that have `settle`.
    pub(crate) fn settling_sources(&self) -> impl Iterator<Item = &dyn TableSource> {
        let sources = self
            .inputs
            .iter()
            .map(|&id| &*self.sources[id] as &dyn TableSource);
        sources.filter(|source| source.waits_to_settle())
    }

    /// Fails if `settle` holds back one of the `missing` files, which the `sink` has rows of and
    /// this run has not read.
    pub(crate) fn check_settled<'n>(
        &self,
        sink: &str,
        missing: impl Iterator<Item = &'n str>,
        exists: impl Fn(&str) -> Result<bool>,
    ) -> Result<()> {
        for name in missing {
            if self
                .settling_sources()
                .any(|source| source.would_read(name))
                && exists(name)?
            {
                return Err(unsettled(sink, name));
            }
        }
        Ok(())
    }
}
