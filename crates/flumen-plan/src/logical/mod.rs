//! Flumen's own parts of a logical plan: its leaves, and its operators.

mod leaf;
mod node;

pub use leaf::{LeafRows, LeafTable, Spooled};
pub(crate) use node::FilterPushdown;
pub use node::OperatorNode;
