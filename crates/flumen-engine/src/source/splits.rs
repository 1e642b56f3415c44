//! Cuts a source into near-equal shares, one for each task.

use std::ops::Range;

use flumen_graph::Result;
use flumen_schemes::Cutting;

use super::{Catalog, Counted};
use crate::exec::Split;

impl Catalog {
    /// The splits of each task, in input order and numbered from `first_id`. No split spans files.
    pub(crate) fn splits(&mut self, source: usize, first_id: u32) -> Result<Vec<Vec<Split>>> {
        let (settings, files) = (self.engine.settings(), &self.sources[source]);
        let length = |body: Range<u64>| body.end - body.start;
        let total: u64 = files.files.iter().map(|file| length(file.profile.body())).sum();
        let shares = Shares { total: total.max(1), count: settings.parallelism };
        let (mut tasks, mut before, mut ids) = (vec![Vec::new(); shares.count], 0, first_id..);
        for (index, (file, reading)) in (0..).zip(files.files.iter().zip(&files.table.readings)) {
            let body = file.profile.body();
            let wanted =
                shares.ends_within(before..before + length(body.clone())).map(|end| body.start + (end - before));
            let cuts = allowed(wanted, &file.profile.cutting(), &body);
            let mut starts = vec![(body.start, Some(file.profile.first_line()))];
            if !cuts.is_empty() && (file.misleading || reading.needs_true_lines()) {
                let input = Counted::new(settings.services.taps.open(&file.listed)?);
                let exact = settings.services.schemes.boundaries(input.clone(), reading, &cuts)?;
                starts.extend(
                    exact
                        .into_iter()
                        .filter(|start| start.offset < body.end)
                        .map(|start| (start.offset, Some(start.line))),
                );
                starts.dedup_by_key(|(offset, _)| *offset);
                self.bytes_read += input.bytes_read();
            } else {
                starts.extend(cuts.into_iter().map(|cut| (cut, None)));
            }
            let ends = starts.iter().skip(1).map(|(start, _)| *start).chain([body.end]);
            for ((&(start, first_line), end), id) in starts.iter().zip(ends).zip(&mut ids) {
                let (file, shown, reading) = (file.listed.clone(), file.shown.clone(), reading.clone());
                let task = shares.holding(before + (start.midpoint(end) - body.start));
                tasks[task].push(Split { id, index, file, shown, reading, range: start..end, first_line });
            }
            before += length(body);
        }
        tasks.retain(|splits| !splits.is_empty());
        tasks.resize(tasks.len().max(1), Vec::new());
        Ok(tasks)
    }
}

/// Equal shares of the bytes of all files, laid end to end.
struct Shares {
    total: u64,
    count: usize,
}

impl Shares {
    fn holding(&self, byte: u64) -> usize {
        ((u128::from(byte) * self.count as u128 / u128::from(self.total)) as usize).min(self.count - 1)
    }

    fn ends_within(&self, bytes: Range<u64>) -> impl Iterator<Item = u64> {
        let ends = self.holding(bytes.start) + 1..=self.holding(bytes.end);
        ends.map(|share| (u128::from(self.total) * share as u128).div_ceil(self.count as u128) as u64)
    }
}

/// The places inside `body` nearest to the wanted ones at which the format can be cut.
fn allowed(wanted: impl Iterator<Item = u64>, cutting: &Cutting, body: &Range<u64>) -> Vec<u64> {
    let nearest = |cut: u64| match cutting {
        Cutting::Anywhere => Some(cut),
        Cutting::At(places) => places.iter().copied().min_by_key(|place| place.abs_diff(cut)),
        Cutting::Never => None,
    };
    let mut cuts: Vec<u64> = wanted.filter_map(nearest).filter(|&cut| body.start < cut && cut < body.end).collect();
    cuts.dedup();
    cuts
}
