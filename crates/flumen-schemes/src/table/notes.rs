//! What a run says about the files that it read.

use flumen_graph::Error;

use super::SourceFile;
use super::matching::Matching;

/// Of each sort of note, no more than this many are spelled out.
const MAX_SHOWN: usize = 5;

pub(super) fn gather(
    files: &[SourceFile<'_>],
    matching: &Matching,
    refusals: &[Option<Error>],
) -> Vec<String> {
    let each = |note: fn(&SourceFile<'_>) -> Option<String>| {
        abridge(
            files
                .iter()
                .filter_map(|file| Some(format!("{}: {}", file.path, note(file)?))),
        )
    };
    let layouts = each(|file| {
        Some(file.profile.file.layout.notes.join("; ")).filter(|notes| !notes.is_empty())
    });
    let empty_files = each(|file| {
        (file.profile.file.layout.columns.is_empty() && !file.profile.file.exact)
            .then(|| "it has no fields or rows".into())
    });
    let empty_rows = each(|file| match file.profile.empty_rows {
        0 => None,
        1 => Some("skipped 1 empty row".into()),
        rows => Some(format!("skipped {rows} empty rows")),
    });
    let footers = each(|file| {
        let line = file.profile.likely_footer?;
        Some(format!(
            "line {line} looks like a total or a note; to leave out the lines from there on, set `footer`"
        ))
    });

    let has_header = |file: &SourceFile<'_>| {
        !file.profile.file.layout.keyed && !file.profile.file.layout.columns.is_empty()
    };
    let allowed = matching
        .fields
        .iter()
        .zip(refusals)
        .filter(|(_, refusal)| refusal.is_none());
    let filled = abridge(
        allowed
            .filter(|(field, _)| field.holders.len() < files.len())
            .filter_map(|(field, _)| {
                let holds = |index: usize| {
                    field
                        .holders
                        .binary_search_by_key(&index, |(file, _)| *file)
                        .is_ok()
                };
                let mut lacking = files
                    .iter()
                    .enumerate()
                    .filter(|(index, file)| has_header(file) && !holds(*index));
                let (name, first) = (&field.name, lacking.next()?.1.path);
                Some(match lacking.count() {
                    0 => format!("{first}: it has no field `{name}`, which is null there"),
                    more => format!(
                        "{first} and {more} more: they have no field `{name}`, which is null there"
                    ),
                })
            }),
    );
    [layouts, empty_files, empty_rows, footers, filled].concat()
}

fn abridge(mut notes: impl Iterator<Item = String>) -> Vec<String> {
    let mut shown: Vec<String> = notes.by_ref().take(MAX_SHOWN).collect();
    shown.extend(
        Some(notes.count())
            .filter(|more| *more > 0)
            .map(|more| format!("and {more} more like these")),
    );
    shown
}
