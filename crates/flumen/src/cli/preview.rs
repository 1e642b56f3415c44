//! Gets the first rows of a pipe, while writing nothing and reading as little as possible.
//!
//! If every step works row by row, the pipe is run on just the start of each source. That is tried
//! again with more input until there are enough rows. Any other pipe must be run in full.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use flumen_engine::{Engine, Run};
use flumen_graph::{
    Error, Location, Operations, Pipe, ReadOptions, Result, Source, Step, Tolerance, Trap,
};
use flumen_plan::step_facts;
use flumen_tables::is_standard_input;
use tempfile::TempDir;

use super::table::TextTable;

/// How much of each source the first try reads.
const FIRST_HEAD_BYTES: u64 = 256 << 10;
/// Each try reads this many times as much, so that the earlier tries cost little beside the last.
const HEAD_GROWTH: u64 = 16;

pub(super) struct Preview {
    pub(super) table: TextTable,
    /// Whether all the input was read, so that the types and the counts are final.
    pub(super) is_complete: bool,
    pub(super) rows_trapped: u64,
    pub(super) notes: Vec<String>,
}

impl Preview {
    /// Previews up to `max_rows` rows of `pipe`. Each try gets a new run from `start_run`.
    pub(super) fn new(
        pipe: &Pipe,
        max_rows: usize,
        start_run: &dyn Fn() -> Result<Run>,
    ) -> Result<Self> {
        // Other users of the machine must not read the trapped rows.
        let private = Permissions::from_mode(0o700);
        let trap_dir = tempfile::Builder::new().permissions(private).tempdir()?;
        let pipe = without_outputs(pipe, &trap_dir);
        let all_pipes = Pipe::upstream([&pipe], |_| false);
        let can_read_head = all_pipes.iter().all(|pipe| is_row_by_row(pipe.step()));
        let mut head_bytes = can_read_head.then_some(FIRST_HEAD_BYTES);
        loop {
            let mut run = start_run()?.with_head(head_bytes);
            let (built, batches) = run.collect(&pipe)?;
            let table = TextTable::new(batches, max_rows)?;
            let is_complete = !run.has_left_out();
            if is_complete || table.shown_rows == max_rows {
                return Ok(Self {
                    table,
                    is_complete,
                    rows_trapped: built.summary.rows_trapped,
                    notes: built.summary.notes,
                });
            }
            head_bytes = head_bytes.and_then(|bytes| bytes.checked_mul(HEAD_GROWTH));
        }
    }
}

/// The preview of a path that the user typed.
pub(super) struct PathPreview {
    pub(super) preview: Preview,
    /// The different layouts that were detected among the path's files.
    pub(super) layouts: Vec<DetectedLayout>,
}

pub(super) struct DetectedLayout {
    /// The first file that has the layout.
    pub(super) file: String,
    /// The options of a `read` step that spell the layout out.
    pub(super) options: ReadOptions,
}

impl PathPreview {
    pub(super) fn new(path: &str, max_rows: usize, engine: &Engine) -> Result<Self> {
        let source = Source::from(path);
        // A step needs a location, but this one has none that is worth showing in an error.
        let location = Location {
            file: "the command line".into(),
            line: 1,
            column: 1,
        };
        let pipe = Pipe::new(Step::Read(Box::new(source.clone())), Vec::new(), location);
        let preview = Preview::new(&pipe, max_rows, &|| Ok(engine.start()))
            .map_err(Error::without_location)?;

        let mut layouts: Vec<DetectedLayout> = Vec::new();
        if !is_standard_input(&source) {
            for (file, options) in engine.start().describe(&source)? {
                if layouts.iter().all(|known| known.options != options) {
                    layouts.push(DetectedLayout { file, options });
                }
            }
        }
        Ok(Self { preview, layouts })
    }
}

/// Removes the `write` steps of a pipe, and points its traps at files in `trap_dir`.
///
/// The traps lose their limits, since the start of a file is no fair sample of its bad rows.
fn without_outputs(pipe: &Pipe, trap_dir: &TempDir) -> Pipe {
    let mut trap_count = 0;
    let rewrite = |pipe: &Pipe, mut inputs: Vec<Pipe>| match pipe.step() {
        Step::Write(_) => inputs.remove(0),
        Step::Trap(_) => {
            trap_count += 1;
            let path = trap_dir.path().join(format!("{trap_count}.csv"));
            let trap = Trap {
                path: path.display().to_string(),
                max: Some(Tolerance::Percent(100.0)),
            };
            Pipe::new(Step::Trap(trap), inputs, pipe.location().clone())
        }
        _ => pipe.over(inputs),
    };
    Pipe::rewrite(std::slice::from_ref(pipe), rewrite).remove(0)
}

/// Whether a step's first rows follow from the first rows of its input alone.
fn is_row_by_row(step: &Step) -> bool {
    match step {
        // Standard input cannot be read again for a second try.
        Step::Read(source) => !is_standard_input(source),
        Step::Filter(_) | Step::Derive(_) | Step::Assert(_) => {
            !step_facts(step, &Operations::default()).calls_window
        }
        Step::Python(python) => python.is_narrow(),
        Step::Select(_)
        | Step::Drop(_)
        | Step::Rename(_)
        | Step::Cast(_)
        | Step::Parse(_)
        | Step::Split(_)
        | Step::Explode(_)
        | Step::Unpivot(_)
        | Step::Each(_)
        | Step::Sample { .. }
        | Step::Trap(_) => true,
        _ => false,
    }
}
