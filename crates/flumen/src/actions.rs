//! Actions: the methods that make a lazy pipe run.

use flumen_engine::{Batches, Engine, Summary};
use flumen_exec::Explanation;
use flumen_graph::{Pipe, Result, count, from_batch};
use serde::de::DeserializeOwned;

/// Runs a pipe now, whether or not anything has changed, and publishes the sinks and traps in it.
///
/// An action blocks until the engine's own threads are done. An action may be called inside a Tokio
/// runtime, where `spawn_blocking` keeps it from holding up other tasks.
pub trait Actions {
    /// Runs the pipe for the sake of its `write` and `trap` steps and its counters.
    ///
    /// ```no_run
    /// use flumen::prelude::*;
    ///
    /// let summary = Pipe::read("orders.csv").write("orders.parquet").run(&Engine::new()?)?;
    /// println!("{} rows", summary.rows_written);
    /// # Ok::<(), flumen::Error>(())
    /// ```
    fn run(&self, engine: &Engine) -> Result<Summary>;

    /// The pipe's rows as Arrow batches, in the order in which a file would get them. They take
    /// at most a quarter of the engine's memory, and the rest wait on disk.
    fn batches(&self, engine: &Engine) -> Result<Batches>;

    /// The pipe's rows as structs, matched by name, or as tuples, matched by position.
    fn collect<T: DeserializeOwned + 'static>(&self, engine: &Engine) -> Result<Vec<T>>;

    /// The pipe's first rows, as [`collect`](Self::collect) gives them.
    fn take<T: DeserializeOwned + 'static>(&self, rows: usize, engine: &Engine) -> Result<Vec<T>>;

    /// The number of the pipe's rows.
    fn count(&self, engine: &Engine) -> Result<u64>;

    /// The pipe's steps, and the stages that would run them.
    fn explain(&self, engine: &Engine) -> Result<Explanation>;
}

impl Actions for Pipe {
    fn run(&self, engine: &Engine) -> Result<Summary> {
        engine.start().perform(self)?.publish()
    }

    fn batches(&self, engine: &Engine) -> Result<Batches> {
        let (built, batches) = engine.start().collect(self)?;
        built.publish()?;
        Ok(batches)
    }

    fn collect<T: DeserializeOwned + 'static>(&self, engine: &Engine) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        for batch in self.batches(engine)? {
            rows.extend(from_batch(&batch?)?);
        }
        Ok(rows)
    }

    fn take<T: DeserializeOwned + 'static>(&self, rows: usize, engine: &Engine) -> Result<Vec<T>> {
        self.limit(rows).collect(engine)
    }

    fn count(&self, engine: &Engine) -> Result<u64> {
        let counted = self.group_all().every("rows", count());
        let counts: Vec<(u64,)> = counted.collect(engine)?;
        Ok(counts.iter().map(|(rows,)| rows).sum())
    }

    fn explain(&self, engine: &Engine) -> Result<Explanation> {
        let explanation = engine.start().explain_pipe(self)?;
        explanation.on(&*engine.settings().backend)
    }
}
