//! What is rebuilt, what is not, and what a failure leaves behind.

mod by_key;
mod deliveries;
mod dimensions;
mod faults;
#[path = "../../../../flumen-taps/tests/taps/faulty.rs"]
mod faulty;
mod file_origins;
mod history;
mod kept_keys;
mod killed_runs;
mod large_parquet;
mod library;
mod links;
mod many_files;
mod nightly;
mod per_file;
mod random_edits;
mod random_history;
mod random_keys;
mod repeats;
mod restarts;
mod reuse;
#[expect(dead_code, unused_imports, reason = "the taps' own tests use the rest")]
#[path = "../../../../flumen-taps/tests/taps/servers/mod.rs"]
mod servers;
mod staleness;
mod stores;
mod support;
mod web_queries;
