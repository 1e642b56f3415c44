//! An output folder may be the only place where some rows still exist. The rule is that a run never
//! destroys rows that it cannot make again, and never stores a delivery twice.
//!
//! | Step | Module |
//! |---|---|
//! | Read what the manifest says of each part's origin | `manifest`, and `upgrade` for version 1 |
//! | Find each old delivery among this run's | `matching`, and `growth` |
//! | Say which deliveries each new part came from | `origins` |
//! | Keep, replace or set aside each old part, or stop the run | `retention`, and `windows` |
//! | Let a part give way to the same rows in other bytes | `repeats` |
//! | Stop if a file may be another version of an archived one | `versions` |
//! | Stop if a step with keys would have needed the kept rows | `kept_keys` |
//!
//! All of this rests on the folder's manifest alone, so it holds whatever becomes of the state. It
//! is pure: what it learns of the world comes through [`InputLookup`].

mod delivery_set;
mod growth;
mod kept_keys;
mod manifest;
mod matching;
mod origins;
pub mod part_names;
mod refusals;
mod repeats;
mod retention;
mod run;
mod secrets;
mod superseded;
mod update;
mod upgrade;
mod versions;
mod windows;

pub use delivery_set::DeliverySet;
pub use manifest::{DeliveryRecord, FolderInputs, PartOrigin, RowSignature};
pub(crate) use refusals::unsettled;
pub use run::{FolderRun, InputLookup, InputStatus, NewPart, OldFolder, OldPart, StepKey};
pub(crate) use secrets::SecretHasher;
pub use superseded::SupersededParts;
pub(crate) use update::inputs_with_growth;
pub use update::{HistoryUpdate, update_history};
pub(crate) use upgrade::version_1_deliveries;
