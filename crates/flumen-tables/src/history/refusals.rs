//! The errors with which a run stops rather than lose rows.

use std::collections::BTreeMap;

use flumen_base::Error;

use super::manifest::{DeliveryRecord, FolderInputs};
use super::run::OldPart;

const GONE: &str = "which is no longer among the inputs";

fn must_choose(path: &str, rows: &str) -> Error {
    Error::data(format!("`{path}` would lose {rows}")).with_hint(
        "give this `write` either `old: keep`, to keep such rows, or `old: drop`, to delete them",
    )
}

fn cannot_keep(path: &str, rows: &str) -> Error {
    Error::data(format!("`{path}` would lose {rows}")).with_hint(
        "`old: keep` cannot keep a share of a part: keep the rows with a flow of narrow steps, \
         and have this one read that folder; or let them go with `old: drop`, or by deleting \
         those parts",
    )
}

pub(super) fn lost_delivery(path: &str, name: &str) -> Error {
    must_choose(path, &format!("the rows of `{name}`, {GONE}"))
}

pub(super) fn other_params(path: &str, part: &OldPart, params: &BTreeMap<String, String>) -> Error {
    let values: String = (part.origin.params.iter())
        .filter(|(name, value)| params.get(*name) != Some(value))
        .map(|(name, value)| format!(", with `{name}` as {value}"))
        .collect();
    let rows = match &*part.partition {
        "" => &part.entry.name,
        partition => partition,
    };
    must_choose(
        path,
        &format!("`{rows}`, which was written under other parameters{values}"),
    )
}

pub(super) fn mixed_rows(path: &str, name: &str) -> Error {
    let rows = format!("what came from `{name}`, {GONE}, in parts that other files went into");
    cannot_keep(path, &rows)
}

pub(super) fn totals(path: &str, partition: &str, name: &str) -> Error {
    let rows = format!("the totals in `{partition}`, which may be from `{name}`, {GONE}");
    cannot_keep(path, &rows)
}

/// `partition` has the new rows for which a `step` with keys may need those of the file `name`.
pub(super) fn kept_key(path: &str, partition: &str, name: &str, step: &str) -> Error {
    let place = match partition {
        "" => String::new(),
        _ => format!(" in `{partition}`"),
    };
    Error::data(format!(
        "`{path}` keeps rows of `{name}`, {GONE}, and {step} may need them for its new rows{place}"
    ))
    .with_hint(
        "a step sees only the files that remain: keep the rows with a flow of narrow steps, and \
         have this one read that folder with `old: drop`; or, if each partition stands alone, add \
         the fields of `partition_by` to the step's keys",
    )
}

pub(super) fn lost_lookup(path: &str, name: &str) -> Error {
    let message = format!("`{path}` would lose rows that were joined with `{name}`, {GONE}");
    Error::data(message).with_hint(
        "history follows the left input of a join: restore that file, or start the flow with the \
         files that come and go; or let the rows go with `old: drop`, or by deleting their parts",
    )
}

/// How to let the rows in some parts go.
fn move_parts_out(path: &str, parts: &[&OldPart]) -> String {
    const MAX_NAMED: usize = 20;
    let names = parts.iter().take(MAX_NAMED).map(|part| &*part.entry.name);
    let names = names.collect::<Vec<_>>().join("`, `");
    match parts.len().saturating_sub(MAX_NAMED) {
        0 => format!("move `{names}` out of `{path}`"),
        more => format!("move `{names}` and {more} more parts of that file out of `{path}`"),
    }
}

pub(super) fn repeated(
    path: &str,
    parts: &[&OldPart],
    old: &DeliveryRecord,
    new: &DeliveryRecord,
) -> Error {
    Error::data(format!(
        "`{path}` may get rows twice: `{}` gives the rows that it keeps from `{}`",
        new.name, old.name
    ))
    .with_hint(format!(
        "if they are the same records, {}; if not, write a field that tells them apart, such as \
         one from `file_field`",
        move_parts_out(path, parts)
    ))
}

/// `is_kept` says whether the `later` version is there only as its `parts`.
pub(super) fn older_version(
    path: &str,
    parts: &[&OldPart],
    later: &DeliveryRecord,
    restored: &DeliveryRecord,
    is_kept: bool,
) -> Error {
    let other_way = if is_kept {
        move_parts_out(path, parts)
    } else {
        format!("move it onto `{}`", later.name)
    };
    Error::data(format!(
        "`{path}` would get rows twice: `{}` was archived before, and `{}` has taken its place",
        restored.name, later.name
    ))
    .with_hint(format!(
        "take `{}` out of the inputs; or, to go back to it, {other_way}",
        restored.name
    ))
}

pub(super) fn late_correction(path: &str, parts: &[&OldPart], file: &DeliveryRecord) -> Error {
    Error::data(format!(
        "`{path}` may get rows twice: `{}` seems to correct what it held before it was emptied or \
         overwritten",
        file.name
    ))
    .with_hint(format!(
        "if it does, {}; if its rows are new, give it a name of its own",
        move_parts_out(path, parts)
    ))
}

pub(super) fn late_rows(path: &str, parts: &[&OldPart], file: &DeliveryRecord) -> Error {
    Error::data(format!(
        "`{path}` would lose the rows that `{}` held: it now has only a few for `{}`, and none of \
         the old ones",
        file.name, parts[0].partition
    ))
    .with_hint(format!(
        "if those are late rows, give the file a name of its own; if they replace the old ones, {}",
        move_parts_out(path, parts)
    ))
}

pub(crate) fn unsettled(path: &str, name: &str) -> Error {
    Error::data(format!(
        "`{path}` would lose what came from `{name}`, which has changed and is younger than `settle`"
    ))
    .with_hint("run again once the file has settled")
}

pub(super) fn other_owner(path: &str, old: &FolderInputs) -> Error {
    let flow = old.flow.as_deref().unwrap_or_default();
    let owner = match &old.pipeline {
        Some(pipeline) => format!("the flow `{flow}` of `{pipeline}`"),
        None => format!("`{flow}`, which is in no pipeline file"),
    };
    Error::data(format!("`{path}` belongs to {owner}")).with_hint(
        "write to another folder; or, to take this one over, remove the line `\"flow\"` from its \
         `_flumen.json`, or drop its rows with `old: drop`",
    )
}
