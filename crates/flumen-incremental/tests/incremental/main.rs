//! Tests of strategies, fingerprints and the cache, which link no DataFusion.

mod cache;
mod fingerprints;
mod plans;
mod strategies;
