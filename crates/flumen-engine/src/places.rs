//! Where a plan reads and writes, for a backend whose tasks run elsewhere.

use std::collections::BTreeSet;
use std::path::PathBuf;

use arrow::array::AsArray;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use flumen_graph::{Error, Result};
use flumen_taps::Address;

use crate::exec::{Operator, OperatorExec, Plan, Split};

/// The local files and folders that the tasks of a plan use. Some are yet to be made.
pub fn local_paths(plan: &Plan) -> Result<Vec<PathBuf>> {
    let (mut sources, mut others) = (BTreeSet::new(), BTreeSet::new());
    let local = |address: &Address| address.local_path().map(PathBuf::from);
    for (node, operator) in operators(plan) {
        others.extend(desk_of(operator).and_then(local));
        match operator {
            Operator::Scan(_) => {
                sources.extend(splits(node.children()[0])?.iter().filter_map(|split| local(&split.file.address)));
            }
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
    operators(plan).into_iter().find_map(|(_, operator)| desk_of(operator))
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

/// The splits in the table of assignments beneath a scan.
fn splits(table: &Plan) -> Result<Vec<Split>> {
    let table = table.downcast_ref::<DataSourceExec>().and_then(|source| source.data_source().downcast_ref());
    let rows = table.map(MemorySourceConfig::partitions).unwrap_or_default().iter().flatten();
    let lists = rows.map(|row| serde_json::from_str::<Vec<Split>>(row.column(0).as_string::<i64>().value(0)));
    Ok(lists.collect::<Result<Vec<_>, _>>().map_err(Error::internal)?.concat())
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
