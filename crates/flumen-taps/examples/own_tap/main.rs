//! Registers a custom tap, on which globs and publishing then work with no further code.

mod memory;

use std::io::Write;
use std::path::Path;

use flumen_taps::{Address, Taps};

fn main() -> flumen_base::Result<()> {
    let mut taps = Taps::default();
    taps.register("memory", |_server| Ok(memory::MemoryTap::default()));
    let folder = Address::parse("memory://demo/out", Path::new("."))?;

    let staging = taps.stage(&folder.join("cities.csv"))?;
    let mut upload = taps.create(&staging.folder().join("draft"))?;
    upload.write_all(b"city\nOslo\n")?;
    staging.publish_file(&upload.finish()?, None)?;

    for file in taps.list(&folder.join("*.csv"))? {
        println!("{}: {} bytes", file.address, file.size);
    }
    Ok(())
}
