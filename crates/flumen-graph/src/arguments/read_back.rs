//! Reading what a sink has written.

use super::sink::{Sink, WriteOptions};
use super::source::{ReadOptions, Sheets, Source};

impl Sink {
    /// The source that reads this sink's rows.
    pub fn read_back(&self) -> Source {
        let WriteOptions {
            format,
            table,
            delimiter,
            sheet,
            decimal,
            encoding,
            // The files themselves, or their folder's manifest, tell a reader these.
            codec: _,
            spreadsheet: _,
            partition_by: _,
            key: _,
            old: _,
        } = self.options.clone();
        let options = ReadOptions {
            format,
            table,
            delimiter,
            sheet: sheet.map(Sheets::from),
            decimal,
            encoding,
            ..ReadOptions::default()
        };
        Source::new([&self.path], options)
    }
}
