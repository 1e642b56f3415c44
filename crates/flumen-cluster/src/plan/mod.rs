//! A job's plan on its way from the driver, through Ballista's scheduler, to a task.
//!
//! 1. On the driver, `exchanges` makes every exchange of rows explicit, and `seal` puts a
//!    [`SealedExec`] in place of each operator that Ballista must leave as it is.
//! 2. Ballista cuts the plan at its repartitions and gathers, and narrows it for each task.
//! 3. On a worker, `unseal` decodes the operators again, over the task's own input.

mod exchanges;
mod extensions;
mod operator_codec;
mod partitions;
mod placeholder;
mod seal;
mod sealed;
mod spreading;
mod unseal;

pub(crate) use exchanges::add_exchanges;
pub(crate) use operator_codec::OperatorCodec;
pub(crate) use partitions::{block_rows, partition_count};
pub(crate) use placeholder::{PlaceholderExec, PlaceholderRows};
pub(crate) use seal::seal;
pub(crate) use sealed::{SealedExec, ballista_codec};
pub(crate) use unseal::{BlocksByPartition, Unsealer};
