//! Encodes a job for the scheduler.

use std::collections::BTreeSet;
use std::path::PathBuf;

use ballista_core::config::BALLISTA_SHUFFLE_COMPRESSION_CODEC;
use ballista_core::extension::SessionConfigHelperExt;
use ballista_core::serde::protobuf::KeyValuePair;
use bytes::Bytes;
use datafusion::execution::TaskContext;
use datafusion_proto::bytes::physical_plan_to_bytes_with_extension_codec;
use flumen_base::Result;
use flumen_exec::{ExecutionPlanRef, IntoFlumenResult, fast_path, local_paths};

use crate::messages::JobRequest;
use crate::plan::{add_exchanges, ballista_codec, seal};
use crate::task_settings::TaskSettings;

/// Makes the request for a job. `is_local` says that all the workers are on this machine.
pub(super) fn job_request(
    job: &ExecutionPlanRef,
    context: &TaskContext,
    is_local: bool,
) -> Result<JobRequest> {
    let settings = TaskSettings {
        has_fast_paths: fast_path::uses_fast_path(job),
        queries: flumen_taps::hidden_queries(),
        output_folders: (!is_local).then(|| output_folders(job)).transpose()?,
        ..TaskSettings::default()
    };
    let config = context.session_config().clone();
    let mut options = config.with_option_extension(settings).to_key_value_pairs();
    // Compression only pays if the shuffle crosses a network.
    let compression = if is_local { "none" } else { "lz4" };
    options.push(KeyValuePair {
        key: BALLISTA_SHUFFLE_COMPRESSION_CODEC.into(),
        value: Some(compression.into()),
    });
    let plan = encode_plan(job).into_flumen()?;
    Ok(JobRequest { options, plan })
}

fn encode_plan(job: &ExecutionPlanRef) -> datafusion::common::Result<Bytes> {
    let sealed = seal(&add_exchanges(job)?)?;
    physical_plan_to_bytes_with_extension_codec(sealed, ballista_codec().physical_extension_codec())
}

/// For each path that the job is yet to make, the nearest folder above it that exists.
fn output_folders(job: &ExecutionPlanRef) -> Result<BTreeSet<PathBuf>> {
    let mut folders = BTreeSet::new();
    for path in local_paths(job)? {
        if let Some(existing) = path.ancestors().find(|ancestor| ancestor.exists())
            && existing != path
        {
            folders.insert(existing.to_owned());
        }
    }
    Ok(folders)
}
