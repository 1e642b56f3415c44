//! Cuts a web log into visits with a Buffer, which sees each visitor's requests in order of time.

use flumen::arrow::datatypes::{Fields, SchemaRef};
use flumen::prelude::*;
use flumen::{Result, fields_of};
use serde::{Deserialize, Serialize};

const LOG: [&str; 6] = [
    "10.0.0.1 [2024-05-01 09:21:00] /cart",
    "10.0.0.2 [2024-05-01 09:00:10] /home",
    "10.0.0.1 [2024-05-01 09:00:00] /home",
    "10.0.0.1 [2024-05-01 11:00:00] /home",
    "10.0.0.2 [2024-05-01 09:00:40] /help",
    "10.0.0.1 [2024-05-01 09:01:00] /shoes",
];
/// A longer pause than this, in seconds, ends a visit.
const MAX_PAUSE: i64 = 30 * 60;

#[derive(Serialize, Deserialize)]
struct LogLine {
    line: String,
}

#[derive(Deserialize)]
struct RequestTime {
    second: i64,
}

#[derive(Serialize, Deserialize)]
struct Visit {
    start: i64,
    seconds: i64,
    pages: i64,
}

struct Visits;

impl Buffer for Visits {
    fn results(&self, _: &[SchemaRef]) -> Result<Fields> {
        fields_of::<Visit>()
    }

    fn operate(&self, requests: &Group<'_>) -> Result<()> {
        let mut open: Option<Visit> = None;
        for request in requests.rows::<RequestTime>(0) {
            let now = request?.second;
            let has_ended = |visit: &mut Visit| now - (visit.start + visit.seconds) > MAX_PAUSE;
            if let Some(ended) = open.take_if(has_ended) {
                requests.emit(&[ended])?;
            }
            let visit = open.get_or_insert(Visit {
                start: now,
                seconds: 0,
                pages: 0,
            });
            visit.seconds = now - visit.start;
            visit.pages += 1;
        }
        requests.emit(open.as_slice())
    }
}

/// A row per visit: `visitor`, `start`, `seconds` and `pages`.
pub fn sessions() -> Pipe {
    Pipe::from_rows(LOG.map(|line| LogLine { line: line.into() }))
        .parse(
            Parse::new("line", r"^(?<visitor>\S+) \[(?<time>.+)\]")
                .typed("time", FieldType::Timestamp),
        )
        .derive("second", "to_unixtime(time)")
        .group_by(["visitor"])
        .buffer(["second"], Visits)
        .derive("start", "from_unixtime(start)")
}

fn main() -> Result<()> {
    let visits: Vec<(String, String, i64, i64)> = sessions().collect(&Engine::new()?)?;
    for (visitor, start, seconds, pages) in visits {
        println!("{visitor} came at {start} for {seconds} s, and saw {pages} pages");
    }
    Ok(())
}
