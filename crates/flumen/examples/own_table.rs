//! A kind of table of your own: shelves of titles, as `shelf://library/NAME`. They are in memory
//! here, where a real connector would call a server.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use flumen::arrow::array::{AsArray, StringArray};
use flumen::arrow::datatypes::DataType;
use flumen::prelude::*;
use flumen::tables::{
    Connector, ConnectorContext, PreparedTable, Provenance, SegmentBatch, SegmentBatches,
    SegmentRead, SinkDefinition, SnapshotField, SnapshotSegment, SnapshotSource, StagedRows,
    StagedTable, TableAddress, TableSink, TableSource, TaskFiles, WriteTarget,
};
use flumen::taps::{ContentHash, Published};
use flumen::{Error, Result};

const TITLES_IN_SEGMENT: usize = 100;

#[derive(Clone, Default)]
pub(crate) struct Library(Arc<Mutex<BTreeMap<String, Vec<String>>>>);

impl Library {
    pub(crate) fn shelf(&self, path: &str) -> Option<Vec<String>> {
        self.0.lock().unwrap().get(path).cloned()
    }

    pub(crate) fn put(&self, path: &str, titles: Vec<String>) {
        self.0.lock().unwrap().insert(path.into(), titles);
    }
}

fn hash(titles: &[String]) -> ContentHash {
    ContentHash::of_bytes(format!("{titles:?}").as_bytes())
}

impl Connector for Library {
    fn name(&self) -> &str {
        "shelf"
    }

    fn open_source(
        &self,
        table: &TableAddress,
        options: &ReadOptions,
        context: &ConnectorContext,
    ) -> Result<Box<dyn TableSource>> {
        let titles = self.shelf(&table.path);
        let titles = titles.ok_or_else(|| Error::io(format!("there is no `{}`", table.name)))?;
        // A segment whose fingerprint is the same as in the last run need not be read again.
        let mut segments = Vec::new();
        for start in (0..titles.len().max(1)).step_by(TITLES_IN_SEGMENT) {
            let range = start..titles.len().min(start + TITLES_IN_SEGMENT);
            let part = &titles[range.clone()];
            let plan = (&table.path, range, hash(part));
            let (bytes, rows) = (part.concat().len() as u64, part.len() as u64);
            let name = format!("{start:09}");
            segments.push(SnapshotSegment::new(name, bytes, rows, hash(part), &plan)?);
        }
        let fields = vec![SnapshotField::new("title", DataType::Utf8)];
        Ok(Box::new(SnapshotSource::new(
            table, options, context, fields, segments,
        )?))
    }

    fn read_segment(&self, read: SegmentRead, _: &ConnectorContext) -> Result<SegmentBatches> {
        let (path, range, expected): (String, std::ops::Range<usize>, ContentHash) = read.plan()?;
        let titles = self.shelf(&path).unwrap_or_default();
        let part = titles.get(range).filter(|part| hash(part) == expected);
        let part = part.ok_or_else(|| Error::io("it changed during the run"))?;
        let column = |_| Arc::new(StringArray::from_iter_values(part)) as _;
        let batch = SegmentBatch {
            columns: read.fields.iter().map(column).collect(),
            rows: part.len(),
            bytes: read.range.end,
            numbers: None,
        };
        Ok(Box::new(std::iter::once(Ok(batch))))
    }

    fn open_sink(
        &self,
        table: &TableAddress,
        definition: SinkDefinition,
        context: &ConnectorContext,
    ) -> Result<Box<dyn TableSink>> {
        let rows = StagedRows::new(&definition, context)?;
        if !matches!(&rows.schema().fields()[..], [only] if *only.data_type() == DataType::Utf8) {
            return Err(Error::mistake("a shelf takes one field of text"));
        }
        Ok(Box::new(ShelfSink {
            library: self.clone(),
            table: table.clone(),
            rows,
        }))
    }

    fn sink_version(
        &self,
        table: &TableAddress,
        _: &WriteOptions,
        _: &ConnectorContext,
    ) -> Result<Option<ContentHash>> {
        Ok(self.shelf(&table.path).map(|titles| hash(&titles)))
    }
}

/// A shelf while tasks write its rows.
struct ShelfSink {
    library: Library,
    table: TableAddress,
    rows: StagedRows,
}

/// A shelf's next titles, which nobody else sees yet.
struct NextShelf {
    library: Library,
    table: TableAddress,
    titles: Vec<String>,
}

impl TableSink for ShelfSink {
    fn target(&self) -> &WriteTarget {
        self.rows.target()
    }

    fn stage(
        mut self: Box<Self>,
        tasks: Vec<TaskFiles>,
        _: &Provenance<'_>,
    ) -> Result<Box<dyn StagedTable>> {
        self.rows.add(tasks);
        let mut titles = Vec::new();
        self.rows.for_each(|rows| {
            for title in rows.column(0).as_string::<i32>() {
                titles.push(title.ok_or_else(|| Error::data("a title is null"))?.into());
            }
            Ok(())
        })?;
        Ok(Box::new(NextShelf {
            library: self.library,
            table: self.table,
            titles,
        }))
    }
}

impl StagedTable for NextShelf {
    fn rows(&self) -> u64 {
        self.titles.len() as u64
    }

    fn difference(&self) -> Result<Option<String>> {
        let is_same = self.library.shelf(&self.table.path).as_ref() == Some(&self.titles);
        Ok((!is_same).then(|| format!("`{}` has other titles", self.table.name)))
    }

    fn prepare(self: Box<Self>, ours: &[ContentHash]) -> Result<Box<dyn PreparedTable>> {
        let present = self.library.shelf(&self.table.path);
        if present.is_some_and(|titles| titles != self.titles && !ours.contains(&hash(&titles))) {
            return Err(Error::data(format!(
                "somebody else has filled `{}`",
                self.table.name
            )));
        }
        Ok(self)
    }
}

impl PreparedTable for NextShelf {
    fn commit(self: Box<Self>) -> Result<Published> {
        let published = self.table.published(hash(&self.titles));
        self.library.put(&self.table.path, self.titles);
        Ok(published)
    }
}

/// An engine that knows the library, and keeps its records in `folder`.
pub(crate) fn engine(library: &Library, folder: &std::path::Path) -> Result<Engine> {
    let mut settings = Settings {
        folder: folder.into(),
        ..Settings::default()
    };
    settings.services.connectors.register(library.clone());
    Engine::with(settings)
}

pub(crate) fn cascade() -> Cascade {
    let rivers = Pipe::read("shelf://library/all").filter("title like '%River%'");
    Cascade::new([Flow::new("rivers").tail(&rivers.write("shelf://library/rivers"))])
}

fn main() -> Result<()> {
    let library = Library::default();
    let titles = ["A Bend in the River", "Middlemarch", "Mystic River"];
    library.put("shelf://library/all", titles.map(String::from).into());
    let folder = tempfile::tempdir()?;
    let engine = engine(&library, folder.path())?;
    for _ in 0..2 {
        println!("{:?}", cascade().run(&engine)?.flows[0].state);
    }
    println!("{:?}", library.shelf("shelf://library/rivers"));
    Ok(())
}
