//! A scan right below a group by text passes on the numbers of the keys, and never copies them.
//!
//! Each test compares that with a group by `key || ''`, which is no field of the scan.

use flumen_exec::Settings;
use flumen_graph::Pipe;

use crate::counting::CountingBackend;
use crate::support::TestEngine;

/// The first `FEW_KEYS_UNTIL` rows have few keys, and nearly each of the others has its own.
const FEW_KEYS_UNTIL: usize = 1500;

fn csv(rows: usize) -> String {
    let line = |id: usize| {
        let key = match id % 307 {
            0 => String::new(),
            1 => "\"\"".to_owned(),
            2 => format!("\"a \"\"long\"\" key, é, of many bytes {}\"", id % 7),
            _ if id < FEW_KEYS_UNTIL => format!("k{}", id % 50),
            _ => format!("k{id}"),
        };
        format!("{key},{id}\n")
    };
    format!("key,id\n{}", (0..rows).map(line).collect::<String>())
}

/// Groups so many rows of a file both ways, and returns for how many the scan numbered the keys.
fn numbered_rows(file: &str, rows: usize, condition: &str, memory: usize) -> usize {
    let backend = CountingBackend::of("keys_from_scan");
    let settings = Settings {
        parallelism: 1,
        memory,
        ..Settings::default()
    };
    let engine = TestEngine::on_backend(backend.clone(), settings);
    engine.put("t.csv", csv(rows));
    if file != "t.csv" {
        engine.run(&Pipe::read("t.csv").write(file)).unwrap();
    }
    let group_by = |key: &str| {
        let query = format!(
            "SELECT {key} AS k, count(*), max(id) FROM '{file}' WHERE {condition} GROUP BY 1"
        );
        engine.rows(&Pipe::query(query.as_str(), []))
    };

    let expected = group_by("key || ''");
    assert_eq!(backend.take(), 0);
    assert!(group_by("key") == expected, "{file} where {condition}");
    backend.take()
}

#[test]
fn few_keys_are_all_numbered_in_text_and_in_parquet() {
    for file in ["t.csv", "t.parquet"] {
        let all = numbered_rows(file, FEW_KEYS_UNTIL, "true", 1 << 30);
        assert_eq!(all, FEW_KEYS_UNTIL, "{file}");
        let even = numbered_rows(file, FEW_KEYS_UNTIL, "id % 2 = 0", 1 << 30);
        assert_eq!(even, FEW_KEYS_UNTIL / 2, "{file}");
    }
}

#[test]
fn the_scan_goes_back_to_text_once_the_group_gives_up() {
    let numbered = numbered_rows("t.csv", 150_000, "true", 1 << 30);
    assert!((1..150_000).contains(&numbered), "{numbered}");
}

#[test]
fn the_numbers_start_again_when_memory_runs_out() {
    assert_eq!(numbered_rows("t.csv", 90_000, "true", 16 << 20), 90_000);
}
