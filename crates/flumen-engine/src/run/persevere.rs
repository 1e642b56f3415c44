//! Attempts, one after another, until the guesses of one all hold.

use std::sync::Arc;

use flumen_graph::{Error, ErrorKind, Result};

use super::{Attempt, Mode, Outcome, Run, Setback};
use crate::bind::Graph;
use crate::error::contain;
use crate::reuse::Reuse;

/// Each wrong guess is corrected for good, so a run that needs this many attempts is not getting anywhere.
const MAX_ATTEMPTS: usize = 64;
/// Planning recurses along a flow. Only the pages that are touched count.
const DRIVER_STACK: usize = 512 << 20;

impl Run {
    /// Makes attempts, on a thread that may block and recurse, until one succeeds or nothing more can be tried.
    pub(super) fn persevere<T: Send>(
        &mut self,
        graph: &Graph,
        work: impl Fn(&mut Attempt<'_>) -> Outcome<T> + Send,
    ) -> Result<T> {
        let mut services = self.engine.settings().services.clone();
        services
            .operations
            .adopt(graph.nodes.iter().map(|node| &node.pipe));
        let services = Arc::new(services);
        let attempts = move || {
            let mut mode = Mode::default();
            for _ in 0..MAX_ATTEMPTS {
                let mut attempt = Attempt::new(
                    &self.engine,
                    &mut self.catalog,
                    &services,
                    self.scratch.as_ref(),
                    mode,
                    Reuse::new(graph),
                )?;
                match work(&mut attempt) {
                    Ok(done) => return Ok(done),
                    Err(Setback::Again | Setback::NeedsData) => {}
                    Err(Setback::Crashed(error))
                        if error.kind() == ErrorKind::Memory && !mode.frugal =>
                    {
                        mode.frugal = true
                    }
                    Err(Setback::Crashed(error))
                        if error.kind() == ErrorKind::Data && !mode.careful =>
                    {
                        mode.careful = true
                    }
                    Err(Setback::Crashed(error) | Setback::Failed(error)) => return Err(error),
                }
            }
            Err(Error::data("the input keeps changing while it is read")
                .with_hint("`settle` leaves out files that are still being written"))
        };
        std::thread::scope(|scope| {
            let driver = std::thread::Builder::new()
                .name("flumen-driver".into())
                .stack_size(DRIVER_STACK);
            driver
                .spawn_scoped(scope, || contain(attempts))?
                .join()
                .unwrap_or_else(|_| Err(Error::internal("the driver died")))
        })
    }
}
