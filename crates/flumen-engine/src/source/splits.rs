//! Cuts a source into near-equal shares, one for each task.

use std::ops::Range;

use flumen_graph::Result;
use flumen_schemes::{Boundary, Cutting};
use flumen_taps::Listed;

use super::{Catalog, Counted};
use crate::exec::Split;

/// What is to be read of one file: its records from `start` on.
pub(crate) struct Stretch {
    pub(crate) file: usize,
    pub(crate) start: Boundary,
    pub(crate) may_cut: bool,
}

impl Catalog {
    /// The splits of each task, in input order and numbered from `first_id`. No split spans files.
    pub(crate) fn splits(&mut self, source: usize, first_id: u32) -> Result<Vec<Vec<Split>>> {
        if let Some(head) = &self.head {
            return Ok(vec![self.head_splits(source, head.bytes, first_id)]);
        }
        let files = 0..self.sources[source].files.len();
        let stretches: Vec<Stretch> = files.map(|file| self.whole(source, file)).collect();
        let mut tasks = vec![Vec::new(); self.engine.settings().parallelism];
        for ((task, split), id) in self
            .cut(source, &stretches, tasks.len())?
            .into_iter()
            .zip(first_id..)
        {
            tasks[task].push(Split { id, ..split });
        }
        tasks.retain(|splits| !splits.is_empty());
        tasks.resize(tasks.len().max(1), Vec::new());
        Ok(tasks)
    }

    pub(crate) fn whole(&self, source: usize, file: usize) -> Stretch {
        let profile = &self.sources[source].files[file].profile;
        Stretch {
            file,
            start: Boundary {
                offset: profile.body().start,
                line: profile.first_line(),
            },
            may_cut: true,
        }
    }

    /// Cuts stretches into `count` shares. Returns their splits in order, not yet numbered, each with its share.
    pub(crate) fn cut(
        &mut self,
        source: usize,
        stretches: &[Stretch],
        count: usize,
    ) -> Result<Vec<(usize, Split)>> {
        let (services, files) = (&self.engine.settings().services, &self.sources[source]);
        let bytes =
            |stretch: &Stretch| stretch.start.offset..files.files[stretch.file].profile.body().end;
        let length = |bytes: &Range<u64>| bytes.end - bytes.start;
        let total: u64 = stretches
            .iter()
            .map(|stretch| length(&bytes(stretch)))
            .sum();
        let (shares, mut splits, mut before) = (
            Shares {
                total: total.max(1),
                count,
            },
            Vec::new(),
            0,
        );
        for stretch in stretches {
            let (file, reading, body) = (
                &files.files[stretch.file],
                &files.table.readings[stretch.file],
                bytes(stretch),
            );
            let wanted = shares
                .ends_within(before..before + length(&body))
                .map(|end| body.start + (end - before));
            let cuts = allowed(
                wanted.filter(|_| stretch.may_cut),
                &file.profile.cutting(),
                &body,
            );
            let mut starts = vec![(body.start, Some(stretch.start.line))];
            if !cuts.is_empty() && (file.misleading || reading.needs_true_lines()) {
                let input = Counted::new(services.taps.open(&file.listed)?);
                let exact = services
                    .schemes
                    .boundaries(input.clone(), reading, &cuts)?
                    .into_iter();
                starts.extend(
                    exact
                        .filter(|start| start.offset < body.end)
                        .map(|start| (start.offset, Some(start.line))),
                );
                starts.dedup_by_key(|(offset, _)| *offset);
                self.bytes_read += input.bytes_read();
            } else {
                starts.extend(cuts.into_iter().map(|cut| (cut, None)));
            }
            // A text is hashed even if its hash is known: that costs little, and shows an edit during the run.
            let hashes = self.hashes
                && body == file.profile.body()
                && !(file.hash.is_some() && file.is_columnar());
            let ends = starts
                .iter()
                .skip(1)
                .map(|(start, _)| *start)
                .chain([body.end]);
            for (&(start, first_line), end) in starts.iter().zip(ends) {
                let owned_start = if start == body.start { 0 } else { start };
                let hashed = hashes.then_some(
                    owned_start..if end == body.end {
                        file.listed.size
                    } else {
                        end
                    },
                );
                let share = shares.holding(before + (start.midpoint(end) - body.start));
                splits.push((
                    share,
                    Split {
                        hashed,
                        ..self.split(source, stretch.file, start..end, first_line)
                    },
                ));
            }
            before += length(&body);
        }
        Ok(splits)
    }

    /// A split that is not yet numbered, and hashes nothing.
    pub(crate) fn split(
        &self,
        source: usize,
        index: usize,
        range: Range<u64>,
        first_line: Option<u64>,
    ) -> Split {
        let files = &self.sources[source];
        let (file, reading) = (&files.files[index], files.table.readings[index].clone());
        let (file, shown) = (
            Listed {
                written: None,
                ..file.listed.clone()
            },
            file.shown.clone(),
        );
        Split {
            id: 0,
            index: index as u32,
            file,
            shown,
            reading,
            range,
            first_line,
            hashed: None,
            most_bytes: None,
        }
    }
}

/// Equal shares of the bytes of all files, laid end to end.
struct Shares {
    total: u64,
    count: usize,
}

impl Shares {
    fn holding(&self, byte: u64) -> usize {
        ((u128::from(byte) * self.count as u128 / u128::from(self.total)) as usize)
            .min(self.count - 1)
    }

    fn ends_within(&self, bytes: Range<u64>) -> impl Iterator<Item = u64> {
        let ends = self.holding(bytes.start) + 1..=self.holding(bytes.end);
        ends.map(|share| {
            (u128::from(self.total) * share as u128).div_ceil(self.count as u128) as u64
        })
    }
}

/// The places inside `body` nearest to the wanted ones at which the format can be cut.
fn allowed(wanted: impl Iterator<Item = u64>, cutting: &Cutting, body: &Range<u64>) -> Vec<u64> {
    let nearest = |cut: u64| match cutting {
        Cutting::Anywhere => Some(cut),
        Cutting::At(places) => places
            .iter()
            .copied()
            .min_by_key(|place| place.abs_diff(cut)),
        Cutting::Never => None,
    };
    let mut cuts: Vec<u64> = wanted
        .filter_map(nearest)
        .filter(|&cut| body.start < cut && cut < body.end)
        .collect();
    cuts.dedup();
    cuts
}
