//! A join hands its keys to the scans below it, which then leave out rows that cannot match.

use flumen_exec::Settings;
use flumen_graph::Pipe;
use rand::prelude::*;

use crate::counting::CountingBackend;
use crate::support::TestEngine;

/// A table of `id`, and of two keys with a few nulls: `k` is below `keys`, and `day` is a date.
fn csv(seed: u64, rows: usize, keys: i64) -> String {
    let mut random = StdRng::seed_from_u64(seed);
    let mut text = String::from("id,k,day\n");
    for id in 0..rows {
        let key = random.random_range(0..keys);
        text += &match key % 50 {
            0 => format!("{id},,\n"),
            _ => format!("{id},{key},2024-01-{:02}\n", 1 + key % 28),
        };
    }
    text
}

/// What follows `FROM` in a query of the large table `a` and the small one `b`, and how many keys
/// its joins hand on.
const JOINS: [(&str, usize); 10] = [
    ("a JOIN b ON a.k = b.k", 1),
    ("a JOIN b ON a.id = b.k AND a.id % 3 > 0", 1),
    ("a JOIN b ON a.k = b.k AND a.day = b.day", 2),
    ("b LEFT JOIN a ON a.k = b.k", 1),
    ("b FULL JOIN a ON a.k = b.k", 0),
    ("a LEFT JOIN b ON a.k = b.k", 0),
    ("a JOIN b ON a.k IS NOT DISTINCT FROM b.k", 0),
    ("a JOIN c ON a.k = c.id JOIN b ON c.k = b.k", 2),
    ("a LEFT JOIN c ON a.k = c.id JOIN b ON a.k = b.k", 1),
    (
        "(SELECT * FROM a ORDER BY id LIMIT 90000) a JOIN b ON a.k = b.k",
        0,
    ),
];

#[test]
fn the_rows_are_those_of_a_plain_plan() {
    let backend = CountingBackend::of("keys_for_scans");
    let settings = Settings {
        parallelism: 2,
        memory: 4 << 30,
        ..Settings::default()
    };
    let engine = TestEngine::on_backend(backend.clone(), settings.clone());
    let plain = TestEngine::with(Settings {
        memory: 1 << 30,
        optimize: false,
        ..settings
    });
    for engine in [&engine, &plain] {
        let large = engine.file("a.csv", csv(1, 120_000, 2000));
        engine.run(&large.write("a.parquet")).unwrap();
        engine.put("b.csv", csv(2, 60, 2000));
        engine.put("c.csv", csv(3, 2000, 2000));
    }
    for (index, (joined, keys)) in JOINS.into_iter().enumerate() {
        let large = ["a.csv", "a.parquet"][index % 2];
        let query = format!(
            "WITH a AS (FROM '{large}'), b AS (FROM 'b.csv'), c AS (FROM 'c.csv')
             SELECT count(*), sum(a.id), sum(b.id), sum(a.id * b.id) FROM {joined}"
        );
        let query = Pipe::query(query.as_str(), []);
        assert_eq!(engine.rows(&query), plain.rows(&query), "{joined}");
        assert_eq!(backend.take(), keys, "{joined}");
    }
}
