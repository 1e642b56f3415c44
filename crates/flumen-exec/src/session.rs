//! DataFusion, set up so that it keeps Flumen's promises and its plans can cross a cluster.

use std::sync::Arc;

use datafusion::common::config::{ConfigNonZeroUsize, ConfigOptions};
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::prelude::SessionConfig;
use flumen_base::Result;

use crate::error::IntoFlumenResult;
use crate::settings::Settings;

/// The largest estimate for the small side of a join at which it is given whole to every task.
const MAX_BROADCAST_BYTES: usize = 64 << 20;
/// With this much memory, joins spend some of it to be faster.
const AMPLE_MEMORY: usize = 2 << 30;

/// A DataFusion session for these settings.
///
/// The session has no physical optimiser rules, because the planner first cuts a plan at its shared
/// pipes, and then applies rules of its own. Tasks also need a [`JobContext`](crate::JobContext).
pub fn session_state(settings: &Settings) -> Result<SessionState> {
    let mut config = SessionConfig::from(options(settings)?);
    if !settings.optimize {
        config.set_extension(Arc::new(Unoptimized));
    }
    if settings.backend.shares_memory() && settings.memory >= AMPLE_MEMORY {
        config.set_extension(Arc::new(SharedMemory {
            max_held_bytes: settings.memory / 16,
        }));
    }
    Ok(SessionStateBuilder::new()
        .with_config(config)
        .with_default_features()
        .with_physical_optimizer_rules(Vec::new())
        .build())
}

/// Marks a session whose tasks run in one process with memory to spare. A broadcast then makes one
/// hash table, and not one for each task.
pub struct SharedMemory {
    /// The largest estimate for the side of a join that is held in such a table.
    pub max_held_bytes: usize,
}

/// Marks a session whose plans get only the rules that they need to run.
struct Unoptimized;

/// Whether the session's settings have [`optimize`](Settings::optimize).
pub fn is_optimizing(session: &SessionState) -> bool {
    session.config().get_extension::<Unoptimized>().is_none()
}

fn options(settings: &Settings) -> Result<ConfigOptions> {
    let mut options = ConfigOptions::new();
    options.catalog.create_default_catalog_and_schema = false;

    let sql = &mut options.sql_parser;
    sql.parse_float_as_decimal = true;
    sql.enable_ident_normalization = false;
    sql.default_null_ordering = "nulls_last".into();
    sql.enable_subquery_sort_elimination = false;
    sql.map_string_types_to_utf8view = false;

    let execution = &mut options.execution;
    execution.target_partitions = settings.parallelism;
    if let Ok(batch_size) = ConfigNonZeroUsize::try_new(settings.batch_size) {
        execution.batch_size = batch_size;
    }
    execution.time_zone = Some(settings.timezone.clone().unwrap_or("UTC".into()));
    // An array that is indexed by the key is much faster to build and probe than a hash table, and
    // at this density takes at most 64 bytes a row.
    if settings.memory >= AMPLE_MEMORY {
        execution.perfect_hash_join_min_key_density = 1.0 / 16.0;
    }
    execution.skip_physical_aggregate_schema_check = true;
    execution.sort_spill_reservation_bytes = execution
        .sort_spill_reservation_bytes
        .min(settings.memory / settings.parallelism / 16);

    let optimizer = &mut options.optimizer;
    // Rows stay in their partition, and so in input order, until a step needs them elsewhere.
    optimizer.enable_round_robin_repartition = false;
    optimizer.repartition_file_scans = false;
    optimizer.prefer_existing_union = true;
    // Partitioning that the plan declares must not be rearranged beneath it.
    optimizer.top_down_join_key_reordering = false;
    optimizer.subset_repartition_threshold = 1;
    optimizer.enable_leaf_expression_pushdown = false;
    optimizer.hash_join_single_partition_threshold = MAX_BROADCAST_BYTES.min(settings.memory / 16);
    // The next two features share state between operators, which stages on different machines
    // cannot do.
    optimizer.enable_physical_uncorrelated_scalar_subquery = false;
    options
        .set(
            "datafusion.optimizer.enable_dynamic_filter_pushdown",
            "false",
        )
        .into_flumen()?;
    Ok(options)
}
