//! Streams the rows of one sheet.

use std::ops::ControlFlow;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use flumen_base::{Error, ErrorKind, Result};

use super::open::OpenWorkbook;
use super::row::SheetRow;
use crate::source::Source;

/// Rows are sent between threads in batches of about this many cells.
const BATCH_CELLS: usize = 4096;

/// An iterator over the rows of a sheet. The library's reader borrows its workbook, so both live on
/// a thread, which ends when this is dropped.
pub(super) struct SheetReader {
    batches: Receiver<Result<Vec<SheetRow>>>,
    run: std::vec::IntoIter<SheetRow>,
}

impl SheetReader {
    pub fn open(source: &Source, sheet: &str) -> Result<Self> {
        let mut workbook = OpenWorkbook::open(source)?;
        let (sender, batches) = sync_channel(2);
        let sheet = sheet.to_string();
        std::thread::Builder::new()
            .name("sheet".into())
            .spawn(move || send_rows(&mut workbook, &sheet, &sender))
            .map_err(|error| Error::new(ErrorKind::Memory, error))?;
        Ok(Self {
            batches,
            run: Vec::new().into_iter(),
        })
    }
}

impl Iterator for SheetReader {
    type Item = Result<SheetRow>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.run.len() == 0 {
            match self.batches.recv().ok()? {
                Ok(run) => self.run = run.into_iter(),
                Err(error) => return Some(Err(error)),
            }
        }
        self.run.next().map(Ok)
    }
}

fn send_rows(workbook: &mut OpenWorkbook, sheet: &str, sender: &SyncSender<Result<Vec<SheetRow>>>) {
    let mut run = Vec::new();
    let mut size = 0;
    let read = workbook.read_rows(sheet, |row| {
        size += row.cells.len();
        run.push(row);
        if size >= BATCH_CELLS {
            size = 0;
            if sender.send(Ok(std::mem::take(&mut run))).is_err() {
                return ControlFlow::Break(());
            }
        }
        ControlFlow::Continue(())
    });
    sender.send(read.map(|()| run)).ok();
}
