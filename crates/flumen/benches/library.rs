//! Times steps and closures, each beside a query that gives the same rows: `cargo bench`.

use std::time::{Duration, Instant};

use flumen::Result;
use flumen::prelude::*;
use serde::{Deserialize, Serialize};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SIZES: [usize; 2] = [1_000, 5_000_000];
const RUNS: usize = 3;

#[derive(Serialize, Deserialize)]
struct Parcel {
    grams: i64,
    cents: i64,
}

#[derive(Deserialize)]
struct Town {
    town: String,
}

#[derive(Serialize, Deserialize)]
struct Charge {
    charge: i64,
}

/// A few towns get most of the parcels, and senders have names of any length.
fn parcels(rows: usize) -> Pipe {
    let query = format!(
        "SELECT i AS id, 'town ' || 100000 // (1 + i * 7919 % 100000) AS town, \
         repeat('s', i * 31 % 200003 % 9) || i * 31 % 200003 AS sender, \
         i * 37 % 30000 AS grams, i * 101 % 2500 AS cents FROM range({rows}) t(i)"
    );
    Pipe::query(query.as_str(), [])
}

/// Each job's name, its steps, and its query.
fn jobs(parcels: &Pipe) -> Vec<(&'static str, Pipe, &'static str)> {
    let by_sender = parcels.group_by(["sender"]);
    let add = |one: Parcel, other: Parcel| Parcel {
        grams: one.grams + other.grams,
        cents: one.cents + other.cents,
    };
    let charge = |parcel: Parcel| Charge {
        charge: parcel.cents + parcel.grams * 2,
    };
    vec![
        (
            "group",
            by_sender.every("cents", "sum(cents)").into(),
            "SELECT sender, sum(cents) AS cents FROM input GROUP BY sender",
        ),
        (
            "top",
            by_sender.top(2, ["grams desc"]),
            "FROM input QUALIFY row_number() OVER (PARTITION BY sender ORDER BY grams DESC) <= 2",
        ),
        (
            "distinct",
            parcels.distinct(["sender"]),
            "SELECT DISTINCT ON (sender) * FROM input",
        ),
        (
            "filter_with",
            parcels.filter_with(|parcel: Town| parcel.town.ends_with('7')),
            "FROM input WHERE ends_with(town, '7')",
        ),
        (
            "map",
            parcels.map(charge),
            "SELECT cents + grams * 2 AS charge FROM input",
        ),
        (
            "reduce_by_key",
            parcels.reduce_by_key(["town"], add),
            "SELECT town, sum(grams) AS grams, sum(cents) AS cents FROM input GROUP BY town",
        ),
    ]
}

/// The best time to write a pipe's rows.
fn time(pipe: &Pipe, path: &str, engine: &Engine) -> Result<Duration> {
    let mut best = Duration::MAX;
    for _ in 0..RUNS {
        let start = Instant::now();
        let _report = pipe.write(path).run(engine)?;
        best = best.min(start.elapsed());
    }
    Ok(best)
}

fn main() -> Result<()> {
    let engine = Engine::new()?;
    let folder = tempfile::tempdir()?;
    let path = |name: &str| folder.path().join(name).display().to_string();
    for rows in SIZES {
        let input = path(&format!("{rows}.csv"));
        let _report = parcels(rows).write(input.as_str()).run(&engine)?;
        let parcels = Pipe::read(input.as_str());
        println!("{rows} rows");
        for (name, steps, query) in jobs(&parcels) {
            let own = time(&steps, &path("steps.parquet"), &engine)?;
            let sql = time(&parcels.sql(query), &path("query.parquet"), &engine)?;
            let ratio = own.div_duration_f64(sql);
            println!("  {name:14} {own:8.1?}   the query {sql:8.1?}   {ratio:.2} times its time");
        }
    }
    Ok(())
}
