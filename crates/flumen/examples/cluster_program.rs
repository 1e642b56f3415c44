//! A user's program that is driver, scheduler and worker, with operations of its own.
//!
//! The cluster's tests run this program, and choose what it does with `CLUSTER_PROGRAM`.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use flumen::arrow::array::{BooleanArray, RecordBatch};
use flumen::cluster::{Cluster, work_if_asked};
use flumen::prelude::*;
use flumen::{Context, Filter, Services};
use serde::Deserialize;

#[derive(Deserialize)]
struct Amount {
    amount: i64,
}

/// How many different amounts a group has.
#[derive(Deserialize)]
struct Variety;

impl Fold for Variety {
    type Row = Amount;
    type State = BTreeSet<i64>;
    type Value = i64;

    fn partial(&self, seen: &mut Self::State, row: Amount) {
        seen.insert(row.amount);
    }

    fn merge(&self, seen: &mut Self::State, other: Self::State) {
        seen.extend(other);
    }

    fn finish(&self, seen: Self::State) -> i64 {
        seen.len() as i64
    }
}

/// Passes and counts every row, and lets a test act at an exact moment.
///
/// Each batch, in whichever process, claims the next number and leaves the process's id in a file
/// of that name. The batch whose number is `holds` then waits until its file is removed.
#[derive(Deserialize)]
struct Gate {
    folder: PathBuf,
    holds: usize,
}

impl Filter for Gate {
    fn keep(&self, rows: &RecordBatch, context: &mut Context) -> flumen::Result<BooleanArray> {
        let claim = |number: usize| {
            let file = File::create_new(self.folder.join(format!("{number}.taken"))).ok()?;
            Some((number, file))
        };
        let (number, mut taken) = (1..1000)
            .find_map(claim)
            .ok_or_else(|| flumen::Error::operation("no number is free"))?;
        write!(taken, "{}", std::process::id())?;
        // Linking makes the file appear with the id already in it.
        let file = self.folder.join(number.to_string());
        fs::hard_link(file.with_extension("taken"), &file)?;
        while number == self.holds && file.exists() {
            std::thread::sleep(Duration::from_millis(5));
        }
        context.count("passed", rows.num_rows() as u64);
        Ok(vec![true; rows.num_rows()].into())
    }
}

/// A filter that holds a value and is not registered, so that no other process can make it.
struct AtLeast(i64);

impl Filter for AtLeast {
    fn keep(&self, rows: &RecordBatch, _: &mut Context) -> flumen::Result<BooleanArray> {
        let rows = flumen::from_batch::<Amount>(rows)?;
        Ok(rows.iter().map(|row| Some(row.amount >= self.0)).collect())
    }
}

/// Uses the library without the command line, on two local workers.
fn count_varieties() -> flumen::Result<()> {
    let varieties = Pipe::read("sales.csv")
        .group_by(["shop"])
        .every("kinds", "variety(amount)");
    let mut settings = Settings {
        services: services(),
        ..Settings::default()
    };
    settings.backend = Arc::new(Cluster::local(2, &settings)?);
    let rows: Vec<(String, i64)> = Pipe::from(varieties).collect(&Engine::with(settings)?)?;
    println!("{rows:?}");
    Ok(())
}

fn services() -> Services {
    let mut services = Services::default();
    services.operations.register::<Variety, _>("variety");
    services.operations.register::<Gate, _>("gate");
    services
}

fn main() -> flumen::Result<ExitCode> {
    let sales = Pipe::read("sales.csv");
    let app = App::new().services(|own| *own = services());
    Ok(match std::env::var("CLUSTER_PROGRAM").as_deref() {
        Ok("library") => {
            work_if_asked(&services());
            count_varieties()?;
            ExitCode::SUCCESS
        }
        Ok("flows") => {
            let kinds = sales.group_by(["shop"]).every("kinds", Variety);
            let unnamed = Flow::new("unnamed").sink(&kinds, "kinds.csv");
            let stateful = Flow::new("stateful").sink(&sales.each(AtLeast(3)), "large.csv");
            app.flow(unnamed).flow(stateful).main()
        }
        _ => app.main(),
    })
}
