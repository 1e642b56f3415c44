//! The saved result of a [`KeyedSubplan`](crate::KeyedSubplan), and how a run brings it up to date.
//!
//! The pipelines below the subplan save their rows as chunks, or only the chunks' keys if the rows
//! are large. The result is chunks too, and is saved with a list of the input chunks that it was
//! computed from. Comparing that list with this run's gives the keys to redo, so the two can be
//! committed apart, and a file that has gone is never needed.

mod balanced;
mod changes;
mod inputs;
mod shrunk;
mod table;
mod unchanged;
mod update;

pub use changes::WholeReason;
pub use inputs::KeyedInput;
pub use table::ResultTable;
pub use update::{ChangedKeys, KeyedRequest, KeyedResult, KeyedUpdate, KeysToRedo};
