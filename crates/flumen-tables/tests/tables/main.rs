//! Tests of tables, which link no DataFusion.
