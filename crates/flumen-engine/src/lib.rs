//! Flumen's planner, operators and embedded backend, on DataFusion.
