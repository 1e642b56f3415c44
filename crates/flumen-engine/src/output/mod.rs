//! The sinks and traps of an attempt: checked and opened before its jobs, and staged after them.

mod built;
mod open;
mod params;
mod place;
mod stage;
mod trap;
mod workbook;

pub use built::{Batches, Built, StagedSink, Summary};
pub(crate) use open::{Outputs, StagingPlace};
pub use params::secret_params;
pub(crate) use stage::stage_flow;
