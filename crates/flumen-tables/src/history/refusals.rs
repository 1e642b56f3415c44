//! The errors with which a run stops rather than lose rows.

use std::collections::BTreeMap;

use flumen_base::Error;

use super::manifest::FolderInputs;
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

pub(super) fn lost_lookup(path: &str, name: &str) -> Error {
    let message = format!("`{path}` would lose rows that were joined with `{name}`, {GONE}");
    Error::data(message).with_hint(
        "history follows the left input of a join: restore that file, or start the flow with the \
         files that come and go; or let the rows go with `old: drop`, or by deleting their parts",
    )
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
