//! The first rows of a pipe, with nothing written and as little as possible read.

use flumen_engine::Run;
use flumen_graph::{Pipe, Result, Step, Tolerance, Trap};
use tempfile::TempDir;

use super::table::Rows;

const FIRST_BYTES: u64 = 256 << 10;
/// So that the tries before the last cost little beside it.
const GROWTH: u64 = 16;

pub(in crate::cli) struct Preview {
    pub(in crate::cli) rows: Rows,
    /// Whether all the input was read, so that the types and the counts are final.
    pub(in crate::cli) is_whole: bool,
    pub(super) rows_trapped: u64,
    pub(super) notes: Vec<String>,
}

impl Preview {
    /// `start` makes a run for each try.
    pub(in crate::cli) fn of(
        pipe: &Pipe,
        most_rows: usize,
        start: &dyn Fn() -> Result<Run>,
    ) -> Result<Self> {
        let traps = TempDir::new()?;
        let pipe = without_outputs(pipe, &traps);
        let mut head = Pipe::upstream([&pipe], |_| false)
            .into_iter()
            .all(goes_row_by_row)
            .then_some(FIRST_BYTES);
        loop {
            let mut run = start()?.with_head(head);
            let (built, batches) = run.collect(&pipe)?;
            let (rows, is_whole) = (Rows::first(most_rows, batches)?, !run.has_left_out());
            if is_whole || rows.shown == most_rows {
                return Ok(Self {
                    rows,
                    is_whole,
                    rows_trapped: built.summary.rows_trapped,
                    notes: built.summary.notes,
                });
            }
            head = head.and_then(|bytes| bytes.checked_mul(GROWTH));
        }
    }
}

/// Traps still catch, in a folder that is thrown away. They have no limit, since a file's start is no fair sample.
fn without_outputs(pipe: &Pipe, traps: &TempDir) -> Pipe {
    let mut count = 0;
    let strip = |pipe: &Pipe, mut inputs: Vec<Pipe>| match pipe.step() {
        Step::Write(_) => inputs.remove(0),
        Step::Trap(_) => {
            count += 1;
            let path = traps
                .path()
                .join(format!("{count}.csv"))
                .display()
                .to_string();
            Pipe::new(
                Step::Trap(Trap {
                    path,
                    max: Some(Tolerance::Percent(100.0)),
                }),
                inputs,
                pipe.location().clone(),
            )
        }
        _ => pipe.over(inputs),
    };
    Pipe::rewrite(std::slice::from_ref(pipe), strip).remove(0)
}

/// Whether a step's first rows follow from the first rows of its input alone.
fn goes_row_by_row(pipe: &Pipe) -> bool {
    let step = pipe.step();
    let has_window = step
        .sql()
        .iter()
        .any(|text| text.words().any(|word| word.eq_ignore_ascii_case("over")));
    match step {
        // It can be read only once.
        Step::Read(source) => !flumen_engine::is_standard_input(source),
        Step::Filter(_) | Step::Derive(_) | Step::Assert(_) => !has_window,
        Step::Select(_)
        | Step::Drop(_)
        | Step::Rename(_)
        | Step::Cast(_)
        | Step::Parse(_)
        | Step::Split(_) => true,
        Step::Explode(_)
        | Step::Unpivot(_)
        | Step::Each(_)
        | Step::Sample { .. }
        | Step::Trap(_) => true,
        _ => false,
    }
}
