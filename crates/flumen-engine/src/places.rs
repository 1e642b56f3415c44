//! Where a plan reads and writes, for a backend whose tasks run elsewhere.

use std::collections::BTreeSet;
use std::path::PathBuf;

use arrow::array::AsArray;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use flumen_graph::{Error, Result};
use flumen_taps::Address;
use serde::de::DeserializeOwned;

use crate::exec::{Errand, Operator, OperatorExec, Plan, Split};

/// The local files and folders that the tasks of a plan use. Some are yet to be made.
pub fn local_paths(plan: &Plan) -> Result<Vec<PathBuf>> {
    let (mut sources, mut others) = (BTreeSet::new(), BTreeSet::new());
    let local = |address: &Address| address.local_path().map(PathBuf::from);
    let file = |split: &Split| local(&split.file.address);
    for (node, operator) in operators(plan) {
        others.extend(desk_of(operator).and_then(local));
        match operator {
            Operator::Scan(_) => sources.extend(assigned::<Split>(node)?.iter().filter_map(file)),
            Operator::Piecewise(_) => {
                for errand in assigned(node)? {
                    match errand {
                        Errand::Read(unit) => sources.extend(unit.splits.iter().filter_map(file)),
                        Errand::Replay(saved) => others.extend(local(&saved.stored.address)),
                    }
                }
            }
            Operator::Save(save) => others.extend(local(&save.folder)),
            Operator::Write(write) => others.extend(local(&write.staging)),
            Operator::Spool(spool) => others.extend(local(&spool.folder)),
            Operator::Command(command) => others.extend([command.folder.clone()]),
            _ => {}
        }
    }
    // The user knows the sources by name, so those are the best to complain of.
    Ok(sources.into_iter().chain(others).collect())
}

/// The folder in which a plan's tasks leave their reports.
pub fn scratch_of(plan: &Plan) -> Option<&Address> {
    operators(plan)
        .into_iter()
        .find_map(|(_, operator)| desk_of(operator))
}

fn desk_of(operator: &Operator) -> Option<&Address> {
    let desk = match operator {
        Operator::Scan(scan) => &scan.desk,
        Operator::Each(each) => &each.desk,
        Operator::CoGroup(cogroup) => &cogroup.desk,
        Operator::Command(command) => &command.desk,
        Operator::Write(write) => &write.desk,
        _ => return None,
    };
    Some(&desk.folder)
}

/// All that the tasks of a source operator are assigned.
fn assigned<T: DeserializeOwned>(node: &Plan) -> Result<Vec<T>> {
    let table = node.children().first().and_then(|table| {
        table
            .downcast_ref::<DataSourceExec>()?
            .data_source()
            .downcast_ref()
    });
    let rows = table
        .map(MemorySourceConfig::partitions)
        .unwrap_or_default()
        .iter()
        .flatten();
    let lists =
        rows.map(|row| serde_json::from_str::<Vec<T>>(row.column(0).as_string::<i64>().value(0)));
    Ok(lists
        .collect::<Result<Vec<_>, _>>()
        .map_err(Error::internal)?
        .into_iter()
        .flatten()
        .collect())
}

/// Our nodes in a plan and in its branches.
fn operators(plan: &Plan) -> Vec<(&Plan, &Operator)> {
    let (mut found, mut waiting) = (Vec::new(), vec![plan]);
    while let Some(node) = waiting.pop() {
        waiting.extend(node.children());
        if let Some(ours) = node.downcast_ref::<OperatorExec>() {
            waiting.extend(ours.branches());
            found.push((node, ours.operator()));
        }
    }
    found
}
