//! Seeded random queries and flows, whose answers must not depend on the optimiser, the parallelism or the
//! backend. `.ci/compare_with_duckdb.py` checks the same answers against DuckDB's.
//!
//! | Variable | Means |
//! |---|---|
//! | `FLUMEN_QUERY_SEEDS=1000..5000` | The queries to run, one for each seed |
//! | `FLUMEN_QUERY_EXPORT=FOLDER` | Where to leave the tables and the answers for that script |
//! | `FLUMEN_TEST_CLUSTER=local:2` | Also runs each query through the program on that cluster |

mod answer;
mod expressions;
mod flows;
mod from;
mod oracles;
mod queries;
mod scope;
mod subqueries;
mod tables;
mod windows;
