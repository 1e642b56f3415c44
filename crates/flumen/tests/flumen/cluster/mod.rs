//! Flows on a cluster of separate processes.
