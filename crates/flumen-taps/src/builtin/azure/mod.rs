//! The tap for Azure Blob Storage, with or without a hierarchical namespace.

mod container;
mod replies;
mod settings;

pub(crate) use settings::connect;
