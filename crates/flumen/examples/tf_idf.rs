//! TF-IDF: one pipe is split three ways and joined again, and is still computed once.

use flumen::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Document {
    name: String,
    text: String,
}

const DOCUMENTS: [(&str, &str); 3] = [
    ("delta", "the river drops silt on silt"),
    ("source", "snow feeds the river with snow"),
    ("strait", "the tide turns the tide"),
];

/// For each document, its most distinctive word, with that word's weight.
pub fn keywords() -> Pipe {
    let documents = Pipe::from_rows(DOCUMENTS.map(|(name, text)| Document {
        name: name.into(),
        text: text.into(),
    }));
    let uses = documents
        .split(Split::on("text", " ", "word"))
        .group_by(["name", "word"])
        .every("uses", count());
    let lengths = uses.group_by(["name"]).every("words", "sum(uses)");
    let spread = uses.group_by(["word"]).every("found_in", count());
    let total = lengths.group_all().every("documents", count());

    uses.join(&lengths, Join::on(["name"]))
        .join(&spread, Join::on(["word"]))
        .join(&total, Join::cross())
        .derive("weight", "uses / words * ln(documents / found_in)")
        .group_by(["name"])
        .top(1, ["weight desc", "word"])
        .select(["name", "word", "weight"])
}

fn main() -> flumen::Result<()> {
    for (document, word, weight) in keywords().collect::<(String, String, f64)>(&Engine::new()?)? {
        println!("{document}: {word} ({weight:.3})");
    }
    Ok(())
}
