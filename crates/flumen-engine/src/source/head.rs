//! Reading only the start of a source, for a look at its first rows.

use super::Catalog;
use crate::exec::Split;

/// How much of each source a run reads.
pub(crate) struct Head {
    pub(crate) bytes: u64,
    /// Whether a source has had more than that.
    pub(crate) has_left_out: bool,
}

impl Catalog {
    /// The splits of one task that reads about so many bytes, in input order and numbered from `first_id`.
    pub(super) fn head_splits(
        &mut self,
        source: usize,
        mut bytes: u64,
        first_id: u32,
    ) -> Vec<Split> {
        let mut splits = Vec::new();
        for ((index, file), id) in self.sources[source]
            .files
            .iter()
            .enumerate()
            .zip(first_id..)
        {
            let (body, first_line) = (file.profile.body(), Some(file.profile.first_line()));
            let left = bytes.checked_sub(body.end - body.start);
            splits.push(Split {
                id,
                most_bytes: left.is_none().then_some(bytes),
                ..self.split(source, index, body, first_line)
            });
            let Some(left) = left else {
                self.head
                    .iter_mut()
                    .for_each(|head| head.has_left_out = true);
                break;
            };
            bytes = left;
        }
        splits
    }
}
