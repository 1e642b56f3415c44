//! Plans as users see them: a flow's steps, and the stages that run them.

mod describe;
mod explanation;
mod outline;
mod stage;

pub use explanation::{Explanation, LogicalStep};
pub(crate) use outline::{NodeRole, Outline};
pub use stage::Stage;
