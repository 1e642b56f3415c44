//! Word count, in two stages: each task counts its own words, and the partial counts are then
//! added up by word.
//!
//! `cargo run --example word_count -- 'books/*.txt'`

use flumen::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Line {
    line: String,
}

/// Something to count when no files are named.
pub fn poem() -> Pipe {
    let lines = [
        "The river takes the rain,",
        "the river takes the snow;",
        "a river gives them back again.",
    ];
    Pipe::from_rows(lines.map(|line| Line { line: line.into() }))
}

/// How often each word occurs in the field `line`.
pub fn counts(lines: &Pipe) -> Pipe {
    let words = lines
        .split(Split::pattern("line", r"\W+", "word"))
        .derive("word", "lower(word)");
    words.group_by(["word"]).every("n", count()).into()
}

fn main() -> flumen::Result<()> {
    let lines = std::env::args().nth(1).map_or_else(poem, Pipe::read);
    let commonest = counts(&lines).top(10, ["n desc"]);
    for (word, n) in commonest.collect::<(String, u64)>(&Engine::new()?)? {
        println!("{n:>8} {word}");
    }
    Ok(())
}
