//! Hashes the source code that decides what a flow computes. See `src/epoch.rs`.

use std::error::Error;
use std::fs;
use std::path::Path;

use twox_hash::XxHash3_64;

const CRATES: [&str; 11] = [
    "base",
    "kernels",
    "graph",
    "taps",
    "schemes",
    "tables",
    "interpreter",
    "exec",
    "incremental",
    "plan",
    "engine",
];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    let mut hashes = Vec::new();
    // A published crate has no siblings beside it. There the version tells the code apart.
    let folders = CRATES.map(|name| format!("../flumen-{name}/src"));
    for folder in folders.iter().filter(|folder| Path::new(folder).exists()) {
        println!("cargo::rerun-if-changed={folder}");
        let sources = glob::glob(&format!("{folder}/**/*.rs"))?;
        for file in sources.chain(glob::glob(&format!("{folder}/worker/*.py"))?) {
            hashes.extend(XxHash3_64::oneshot(&fs::read(file?)?).to_le_bytes());
        }
    }
    println!(
        "cargo::rustc-env=FLUMEN_SOURCE_HASH={:016x}",
        XxHash3_64::oneshot(&hashes)
    );
    Ok(())
}
