//! DataFusion, set up so that it keeps Flumen's promises and its plans can cross a cluster.

use datafusion::common::config::{ConfigNonZeroUsize, ConfigOptions};
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::prelude::SessionConfig;
use flumen_graph::{Operations, Result};
use flumen_schemes::Schemes;
use flumen_taps::Taps;

use crate::Settings;
use crate::error::Ours;

/// The most that the small side of a join may be estimated at, for it to be given whole to every task.
const MAX_BROADCAST: usize = 64 << 20;
const AMPLE_MEMORY: usize = 2 << 30;

/// What a plan refers to by name. Every process that runs a task needs the same.
#[derive(Clone, Default)]
pub struct Services {
    /// Where data can live.
    pub taps: Taps,
    /// How it can be encoded.
    pub schemes: Schemes,
    /// The user's operations.
    pub operations: Operations,
}

/// Physical plans come out unoptimised: `plan` cuts them at splits first, and then applies its own rules.
pub(crate) fn state(settings: &Settings) -> Result<SessionState> {
    let builder = SessionStateBuilder::new().with_config(SessionConfig::from(options(settings)?));
    Ok(builder
        .with_default_features()
        .with_physical_optimizer_rules(Vec::new())
        .build())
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
    execution.batch_size = ConfigNonZeroUsize::try_new(settings.batch_size)
        .ok()
        .unwrap_or(execution.batch_size);
    execution.time_zone = Some(settings.timezone.clone().unwrap_or("UTC".into()));
    // An array that is indexed by the key is built and probed much sooner than a hash table, for 64 bytes a row at most.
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
    optimizer.hash_join_single_partition_threshold = MAX_BROADCAST.min(settings.memory / 16);
    // These share state between operators, which stages on different machines cannot.
    optimizer.enable_physical_uncorrelated_scalar_subquery = false;
    options
        .set(
            "datafusion.optimizer.enable_dynamic_filter_pushdown",
            "false",
        )
        .ours()?;
    Ok(options)
}
