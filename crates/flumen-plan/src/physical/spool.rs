//! Plans that write and read spools: rows that wait on disk between two jobs.

use flumen_base::Result;
use flumen_exec::{
    ExecutionPlanRef, InputRequirement, OperatorExec, Properties, SpoolExec, SpoolInput,
    UnspoolExec, assign,
};
use flumen_taps::Address;

use crate::logical::Spooled;

/// Writes each partition of `input` to `folder` as it is.
pub(super) fn write_spool(folder: &Address, input: ExecutionPlanRef) -> ExecutionPlanRef {
    let spool = SpoolExec {
        folder: folder.clone(),
        requirement: InputRequirement::default(),
    };
    OperatorExec::over(spool, input)
}

/// Reads these columns of a spool, in the partitions that it was written in.
pub(super) fn read_spool(spooled: &Spooled, columns: Vec<usize>) -> Result<ExecutionPlanRef> {
    let tasks: Vec<Vec<SpoolInput>> = spooled
        .files()
        .map(|file| vec![SpoolInput::Spool(file)])
        .collect();
    let unspool = UnspoolExec {
        folder: spooled.folder.clone(),
        properties: spooled.properties.project(&columns),
        columns,
    };
    Ok(OperatorExec::over(unspool, assign(&tasks)?))
}

/// Reads all of a spool as one partition.
pub(super) fn gather_spool(spooled: &Spooled) -> Result<ExecutionPlanRef> {
    let files: Vec<SpoolInput> = spooled.files().map(SpoolInput::Spool).collect();
    let unspool = UnspoolExec {
        folder: spooled.folder.clone(),
        columns: spooled.all_columns(),
        properties: Properties {
            hash_keys: None,
            ..spooled.properties.clone()
        },
    };
    Ok(OperatorExec::over(unspool, assign(&[files])?))
}
