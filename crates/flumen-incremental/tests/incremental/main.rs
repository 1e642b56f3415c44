//! Tests of strategies, fingerprints and the cache, which link no DataFusion.
