//! Seeded random queries and flows, whose answers must not depend on the optimiser, the parallelism or the
//! backend. `.ci/compare_with_duckdb.py` checks the same answers against DuckDB's.
//! `edits` checks the keys of saved work with such queries, and `messages` their errors.
//!
//! | Variable | Means |
//! |---|---|
//! | `FLUMEN_QUERY_SEEDS=1000..5000` | The queries to run, one for each seed |
//! | `FLUMEN_QUERY_EXPORT=FOLDER` | Where to leave the tables and the answers for that script |
//! | `FLUMEN_QUERY_PROGRAM=PATH` | Runs the queries through that build of the program, such as a release, at two parallelisms. The optimiser is then always on, and steps run as their SQL |
//! | `FLUMEN_TEST_CLUSTER=local:2` | Also runs each query through the program on that cluster |

mod answer;
mod edits;
mod expressions;
mod flows;
mod from;
mod messages;
mod oracles;
mod program;
mod queries;
mod scope;
mod seeds;
mod subqueries;
mod tables;
mod windows;
