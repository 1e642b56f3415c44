//! The parameters under which a sink's rows were made: the flow's own, the clock, and the variables
//! in its URLs.

use std::collections::{BTreeMap, BTreeSet};

use arrow::array::timezone::Tz;
use flumen_base::Result;
use flumen_graph::{Flow, Pipe, Step};
use flumen_plan::{BindInputs, Clock, step_facts};
use flumen_tables::history::part_names::without_query;
use flumen_tables::path_variables;

/// Values as text, by name.
#[derive(Default)]
pub(super) struct SinkParams {
    pub(super) plain: BTreeMap<String, String>,
    /// The values that a manifest may hold only a hash of.
    pub(super) secret: BTreeMap<String, String>,
    /// The fields that only stamp each row with the time, in lower case. They are no parameters.
    pub(super) stamps: BTreeSet<String>,
}

impl SinkParams {
    /// `above` are the sink's pipe and all that it reads.
    pub(super) fn new(flow: &Flow, above: &[&Pipe], inputs: BindInputs<'_>) -> Result<Self> {
        let mut params = Self::default();
        let secret_names = secret_params(flow);
        let texts = above.iter().flat_map(|pipe| pipe.step().sql());
        let in_pipes: Vec<_> = texts.flat_map(|text| text.params().clone()).collect();
        for secret in in_pipes.iter().filter_map(|(_, value)| value.as_secret()) {
            let name = format!("env:{}", secret.variable());
            params.secret.insert(name, secret.reveal()?);
        }
        for (name, value) in in_pipes.into_iter().chain(flow.params().clone()) {
            if secret_names.contains(&name) {
                params.secret.insert(name, value.to_string());
            } else {
                params.plain.insert(name, value.to_string());
            }
        }
        for pipe in above {
            let Step::Read(source) = pipe.step() else {
                continue;
            };
            for name in source.paths.iter().flat_map(|path| path_variables(path)) {
                let value = inputs.services.taps.variable(name).unwrap_or_default();
                params.secret.insert(format!("env:{name}"), value.into());
            }
        }

        let started = inputs.session.execution_props().query_execution_start_time;
        let clock = selecting_clock(above, inputs, &mut params.stamps);
        if let Some((clock, now)) = clock.zip(started) {
            let zone: Tz = inputs
                .settings
                .timezone
                .as_deref()
                .unwrap_or("UTC")
                .parse()?;
            let (name, value) = match clock {
                Clock::Date => (
                    "current_date",
                    now.with_timezone(&zone).date_naive().to_string(),
                ),
                Clock::Time => ("now()", now.to_rfc3339()),
            };
            params.plain.insert(name.into(), value);
        }
        Ok(params)
    }
}

/// How finely the clock decides which rows a sink gets, and in which partitions. A field that only
/// stamps each row with the time decides neither, and is added to `stamps`.
fn selecting_clock(
    above: &[&Pipe],
    inputs: BindInputs<'_>,
    stamps: &mut BTreeSet<String>,
) -> Option<Clock> {
    let facts = |step: &Step| step_facts(step, &inputs.services.operations);
    let mut named = BTreeSet::new();
    for pipe in above {
        named.extend(
            facts(pipe.step())
                .fields
                .iter()
                .map(|name| name.to_lowercase()),
        );
        if let Step::Write(sink) = pipe.step() {
            named.extend(
                sink.options
                    .partition_by
                    .iter()
                    .map(|name| name.to_lowercase()),
            );
        }
    }
    let clocks = above.iter().map(|pipe| match pipe.step() {
        Step::Derive(fields) => {
            let (used, unused): (Vec<_>, Vec<_>) = (fields.iter().cloned())
                .partition(|(name, _)| named.contains(&name.to_lowercase()));
            for field in unused {
                let name = field.0.to_lowercase();
                let clock = facts(&Step::Derive([field].into_iter().collect())).clock;
                stamps.extend(clock.map(|_| name));
            }
            facts(&Step::Derive(used.into_iter().collect())).clock
        }
        step => facts(step).clock,
    });
    clocks.max().flatten()
}

/// The names of a flow's parameters that may hold a token: a URL with a query, or a value that goes
/// into the query of a URL and into no expression. Their values must not be stored or shown.
pub fn secret_params(flow: &Flow) -> BTreeSet<String> {
    let query_of = |url: &str| url[without_query(url).len()..].to_owned();
    let mut queries = Vec::new();
    let mut in_expressions = BTreeSet::new();
    for pipe in flow.pipes() {
        if let Step::Read(source) = pipe.step() {
            queries.extend(source.paths.iter().map(|path| query_of(path)));
        }
        for text in pipe.step().sql() {
            in_expressions.extend(text.placeholders().map(String::from));
        }
    }
    let mut names = BTreeSet::new();
    for (name, value) in flow.params() {
        let value = value.to_string();
        // A parameter may also hold a file's name together with its query.
        let tail = value.rsplit('?').next().unwrap_or_default();
        let is_in_query = !tail.is_empty() && queries.iter().any(|query| query.contains(tail));
        if !query_of(&value).is_empty() || is_in_query && !in_expressions.contains(name) {
            names.insert(name.clone());
        }
    }
    names
}
