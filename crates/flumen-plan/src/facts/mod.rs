//! What can be said of a step from its syntax alone, with no schema and no session.

mod sql;
mod step;

pub use step::{Clock, StepFacts, step_facts};
