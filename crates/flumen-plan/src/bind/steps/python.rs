//! The `python` step.
//!
//! A function of rows, batches or groups is an operation that `each` applies, so traps, reuse and
//! the cluster need nothing more for it. Its fields are not declared. The first attempt therefore
//! tries it on a sample and restarts with the fields that it returned, and a task that meets
//! results which do not fit those causes another restart.
//!
//! A function that starts a flow, or takes all rows at once, is called only once. That happens
//! while the step is being bound, and its results are then read like any spool.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, Fields, Schema};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::lit;
use flumen_base::{ContentHash, digest};
use flumen_exec::{
    FIRST_CALL_ROWS, InputRequirement, Operation, Properties, RequiredDistribution, WholeGroupsExec,
};
use flumen_graph::{Error, FunctionFields, PythonKind, PythonStep, SortKey, Step};
use flumen_interpreter::{PythonCall, fields_for_no_rows, probe};
use flumen_tables::BadRowPolicy;

use super::cast::cast;
use super::rows::sort;
use crate::bind::binder::Binder;
use crate::bind::expr::{has_floats, in_engine_zone, normalize_zero, unify_nans};
use crate::bind::order::OrderGuarantee;
use crate::bind::primitives::{
    each, materialize, order_columns, project_checked, sink_input, unqualify,
};
use crate::bind::relation::{Relation, named_exprs_of};
use crate::evaluator::{FunctionInput, SpoolLifetime};
use crate::graph::{StepGraph, StepId};
use crate::logical::{LeafRows, LeafTable, OperatorNode, Spooled};
use crate::restart::{AttemptResult, RestartCause};

/// A function of batches is tried on more rows than one of rows, since it must also be found out
/// if it depends on the batch.
const BATCH_SAMPLE_ROWS: usize = 512;
/// So much input is sure to be worth a worker.
const MIN_WORKER_BYTES: u64 = 8 << 20;

pub(super) fn python(
    binder: &mut Binder,
    input: Option<Relation>,
    step: &PythonStep,
) -> AttemptResult<Relation> {
    let results = match input {
        None => call_once(binder, None, step)?,
        Some(rows) => {
            let rows = typed(binder, rows)?;
            match &step.by {
                Some(by) if by.is_empty() => {
                    let rows = sort(binder, rows, &step.order)?;
                    call_once(binder, Some(rows), step)?
                }
                _ => call_in_tasks(binder, rows, step)?,
            }
        }
    };
    finish_fields(binder, results, step)
}

/// Gives a field that has no type that of text, which every library can hold.
fn typed(binder: &mut Binder, rows: Relation) -> AttemptResult<Relation> {
    let mut exprs = Vec::new();
    for field in &rows.fields {
        let value = rows.cast_if_untyped(field.expr(), &DataType::Utf8)?;
        exprs.push(value.alias(field.name()));
    }
    project_checked(binder, rows, exprs)
}

fn new_call(binder: &Binder, step: &PythonStep, input: &Fields) -> AttemptResult<PythonCall> {
    let code = binder.graph.python_key(step);
    // Code that cannot be compared is the same only within this process.
    let id = code.is_none().then_some(&step.function.launch.id);
    let names_and_types = input.iter().map(|field| (field.name(), field.data_type()));
    let key = digest(&(code, id, Vec::from_iter(names_and_types)))?;
    let saved_calls = &binder.inputs.hints.saved_calls;
    Ok(PythonCall {
        launch: Arc::clone(&step.function.launch),
        kind: step.function.kind,
        keys: None,
        declared: step.types.clone(),
        fields: FunctionFields::default(),
        key,
        fields_key: digest(&(key, hash_of_input(binder.graph, binder.current.id)?))?,
        saved: code.and_then(|code| saved_calls.get(&code)).cloned(),
        is_repeatable: code.is_some(),
        stops_at_bad_row: binder.current.bad_row_policy != BadRowPolicy::Collect,
        workers: binder.inputs.settings.parallelism,
    })
}

/// A hash of the steps whose rows reach a step. It does not depend on the other flows of the graph.
fn hash_of_input(graph: &StepGraph, step: StepId) -> AttemptResult<Vec<ContentHash>> {
    let mut hashes: HashMap<StepId, ContentHash> = HashMap::new();
    let of_inputs = |hashes: &HashMap<StepId, ContentHash>, step: StepId| {
        Vec::from_iter(graph.steps[step].inputs.iter().map(|input| hashes[input]))
    };
    for earlier in graph.upstream(step) {
        let own = graph.step(earlier);
        let mut code = Vec::from_iter(own.ops().iter().map(|op| graph.code_key(op)));
        let mut id = None;
        if let Step::Python(python) = own {
            code.push(graph.python_key(python));
            id = python.private_id().filter(|_| python.version.is_none());
        }
        let hash = digest(&(own, code, id, of_inputs(&hashes, earlier)))?;
        hashes.insert(earlier, hash);
    }
    Ok(of_inputs(&hashes, step))
}

fn call_once(
    binder: &mut Binder,
    rows: Option<Relation>,
    step: &PythonStep,
) -> AttemptResult<Relation> {
    let mut given = Fields::empty();
    let mut input = None;
    if let Some(mut rows) = rows {
        given = rows.schema()?.fields().clone();
        // The function may use the order of its rows, so they have one even where none is promised.
        if rows.order.guarantee == OrderGuarantee::Unordered {
            rows.order.guarantee = OrderGuarantee::Sorted;
        }
        let exprs = rows.exprs();
        let sorted = sink_input(binder, rows, exprs, OrderGuarantee::SortedInSingleFile)?;
        input = Some(FunctionInput {
            plan: sorted.plan,
            requirement: sorted.requirement,
            width: given.len(),
        });
    }
    let call = PythonCall {
        workers: 1,
        ..new_call(binder, step, &given)?
    };
    let number = binder.hidden_names.fresh();
    let spooled =
        (binder.evaluator).call_function(binder.context, binder.current.id, &call, input)?;

    let mut fields = spooled.properties.schema.fields().to_vec();
    if let Some(last) = fields.last_mut() {
        *last = Arc::new(last.as_ref().clone().with_name(number));
    }
    let schema = Arc::new(Schema::new(fields));
    // The evaluator keeps the files for as long as the graph lasts.
    let renamed = Spooled {
        folder: spooled.folder.clone(),
        properties: Properties {
            schema: Arc::clone(&schema),
            ..spooled.properties.clone()
        },
        scratch: None,
    };
    let plan = LeafTable::plan(schema, LeafRows::Spooled(Arc::new(renamed)))?;
    let rows = unqualify(binder, Relation::numbered(plan))?;
    let mut exprs = Vec::new();
    for field in &rows.fields {
        exprs.push(unify_nans(&rows, field.expr())?.alias(field.name()));
    }
    project_checked(binder, rows, exprs)
}

fn call_in_tasks(
    binder: &mut Binder,
    mut rows: Relation,
    step: &PythonStep,
) -> AttemptResult<Relation> {
    let mut call = new_call(binder, step, rows.schema()?.fields())?;
    let known = binder.inputs.hints.function_fields.get(&call.fields_key);
    // The sample would otherwise cost a whole run of an earlier function.
    let keeps_input = known.is_none() && samples_all_of_a_function(binder.graph, binder.current.id);
    if keeps_input {
        rows = materialize(binder, rows, SpoolLifetime::Attempt)?;
    }
    let is_unordered = rows.order.guarantee == OrderGuarantee::Unordered;
    match &step.by {
        Some(by) => {
            let keys = by.iter().map(|key| rows.index_of(key));
            call.keys = Some(keys.collect::<AttemptResult<_>>()?);
            rows = gather_groups(binder, rows, by, &step.order)?;
        }
        // The rows that come of a batch stand in for it as a whole, so it must be a run of rows.
        None if call.kind != PythonKind::Row
            && rows.order.guarantee > OrderGuarantee::Unordered =>
        {
            rows = gather(binder, rows, RequiredDistribution::Single)?;
        }
        None => {}
    }

    call.fields = match known {
        Some(fields) => fields.clone(),
        None if keeps_input => sample(binder, &rows, &call)?,
        // The jobs for the sample stop halfway, so nothing of this attempt can be used.
        None => {
            let fields = sample(binder, &rows, &call)?;
            return Err(RestartCause::FunctionFields(call.fields_key, fields).into());
        }
    };
    if call.fields.fields.is_empty() {
        return search_for_results(binder, rows, &call);
    }
    let takes_frames = call.kind != PythonKind::Row;
    let mut results = apply(binder, rows, call)?;
    if takes_frames {
        // A frame does not say which line each of its rows came from.
        results = results.without_origin();
        if is_unordered && step.by.is_none() {
            results = Relation::unordered(results.into_plan_of_fields()?);
        }
    }
    Ok(results)
}

fn apply(binder: &mut Binder, rows: Relation, call: PythonCall) -> AttemptResult<Relation> {
    let arguments = named_exprs_of(&rows.fields);
    let call = Arc::new(call);
    let functions = &mut binder.context.functions;
    functions.push((binder.current.id, Arc::clone(&call)));
    let (rows, results) = each(binder, rows, Operation::Python(call), arguments)?;
    let exprs = results.into_iter().map(|(name, value)| value.alias(name));
    project_checked(binder, rows, exprs.collect())
}

/// Puts the rows of each key together, in `order`.
fn gather_groups(
    binder: &mut Binder,
    rows: Relation,
    by: &[String],
    order: &[SortKey],
) -> AttemptResult<Relation> {
    let by_keys = by.iter().map(|field| SortKey {
        field: field.clone(),
        descending: false,
    });
    let keys_then_order: Vec<SortKey> = by_keys.chain(order.iter().cloned()).collect();
    let rows = with_one_zero(binder, rows, by)?;
    let rows = sort(binder, rows, &keys_then_order)?;
    // The fields are the first columns of the plan that is gathered.
    let keys = by.iter().map(|key| rows.index_of(key));
    let distribution = RequiredDistribution::ByKeys(keys.collect::<AttemptResult<_>>()?);
    let mut rows = gather(binder, rows, distribution)?;
    rows.order.guarantee = OrderGuarantee::SortedInSingleFile;
    Ok(rows)
}

/// Turns `-0.0` into `0.0` in the fields that are `keys`, so that the two make one group.
fn with_one_zero(binder: &mut Binder, rows: Relation, keys: &[String]) -> AttemptResult<Relation> {
    let mut exprs = rows.exprs();
    for key in keys {
        let index = rows.index_of(key)?;
        let field = &rows.fields[index];
        let mut key = field.expr();
        if has_floats(&rows.type_of(&key)?) {
            normalize_zero(&rows, &mut key)?;
            exprs[index] = key.alias(field.name());
        }
    }
    if exprs == rows.exprs() {
        return Ok(rows);
    }
    project_checked(binder, rows, exprs)
}

/// Distributes the rows, and sorts each partition in their order.
fn gather(
    binder: &mut Binder,
    rows: Relation,
    distribution: RequiredDistribution,
) -> AttemptResult<Relation> {
    let rows = unqualify(binder, rows)?;
    let requirement = InputRequirement {
        distribution,
        order: order_columns(&rows)?,
    };
    let operator = WholeGroupsExec { requirement };
    let plan = OperatorNode::passing_on(binder.current.id, operator, rows.plan.clone())?;
    Ok(rows.with_plan(plan))
}

/// Tries the function on the first rows of its input.
fn sample(
    binder: &mut Binder,
    rows: &Relation,
    call: &PythonCall,
) -> AttemptResult<FunctionFields> {
    let graph = binder.graph;
    let step = binder.current.id;
    let takes_rows = |step: StepId| matches!(graph.step(step), Step::Python(python) if python.function.kind == PythonKind::Row);
    let is_costly = takes_rows(step) || graph.upstream(step).into_iter().any(takes_rows);
    let count = if is_costly {
        FIRST_CALL_ROWS
    } else {
        BATCH_SAMPLE_ROWS
    };

    let schema = rows.schema()?;
    let plan = rows.clone().into_plan_of_fields()?;
    let batches = binder
        .evaluator
        .first_rows(binder.context, step, plan, count)?;
    let mut sample = concat_batches(&schema, &batches).map_err(Error::from)?;
    if call.keys.is_none() {
        sample = sample.slice(0, sample.num_rows().min(BATCH_SAMPLE_ROWS));
    }
    let interrupt = &binder.inputs.settings.interrupt;
    if needs_every_worker(binder) {
        call.start_workers(&|| interrupt.check());
    }
    let outcome = probe(call, &sample, &|| interrupt.check());
    Ok(outcome.map_err(|error| error.context(binder.pipe().step()))?)
}

/// Whether this process's tasks will call the step's function, over input that keeps them all busy.
fn needs_every_worker(binder: &Binder) -> bool {
    let settings = binder.inputs.settings;
    let upstream = binder.graph.upstream(binder.current.id);
    let sources = (upstream.iter()).filter_map(|step| binder.inputs.sources.get(step));
    let bytes: u64 = sources.map(|&id| binder.context.catalog[id].size()).sum();
    settings.backend.shares_memory() && bytes >= settings.parallelism as u64 * MIN_WORKER_BYTES
}

/// Whether the first rows that reach a step can be had only by running an earlier function on all
/// of its input.
fn samples_all_of_a_function(graph: &StepGraph, step: StepId) -> bool {
    let takes_all_rows = |step: StepId| match graph.step(step) {
        Step::Python(python) => python.by.is_some(),
        Step::Group { .. } | Step::Top { .. } | Step::Sort(_) | Step::Distinct(_) => true,
        Step::Buffer { .. } | Step::Limit(_) | Step::Unique(_) | Step::Sql { .. } => true,
        _ => graph.steps[step].facts.calls_window,
    };
    let runs_in_tasks = |step: StepId| match graph.step(step) {
        Step::Python(python) => python.is_narrow() || python.by.iter().flatten().next().is_some(),
        _ => false,
    };
    let mut steps = graph.upstream(step).into_iter().chain([step]);
    steps.any(|wide| takes_all_rows(wide) && graph.upstream(wide).into_iter().any(runs_in_tasks))
}

/// Runs a function whose first rows gave no result on all the others. Its first result restarts the
/// attempt with that result's fields. If there is none, the step has no rows, and their fields can
/// only be guessed.
fn search_for_results(
    binder: &mut Binder,
    rows: Relation,
    call: &PythonCall,
) -> AttemptResult<Relation> {
    let step = binder.pipe().step();
    let input = rows.schema()?;
    let results = apply(binder, rows, call.clone())?;
    let results = materialize(binder, results, SpoolLifetime::Attempt)?;
    if let Some(raised) = &call.fields.raised {
        let message = format!("`{step}` gave no row, so its fields are not known: {raised}");
        let hint = "if that is fine, name them in `types`";
        return Err(Error::operation(message).with_hint(hint).into());
    }
    let interrupt = &binder.inputs.settings.interrupt;
    let returned = fields_for_no_rows(call, Arc::clone(&input), &|| interrupt.check())?;
    if returned.is_none() {
        binder.current.notes.push(format!(
            "`{step}` gave no row, so it is taken to have the fields of its input; `types` can \
             name others"
        ));
    }
    let fields = returned.unwrap_or_else(|| input.fields().clone());
    let mut exprs = Vec::new();
    for field in &fields {
        exprs.push(lit(ScalarValue::try_from(field.data_type())?).alias(field.name()));
    }
    project_checked(binder, results, exprs)
}

/// Puts instants in the engine's zone, and gives the declared fields exactly their types.
fn finish_fields(
    binder: &mut Binder,
    rows: Relation,
    step: &PythonStep,
) -> AttemptResult<Relation> {
    let mut exprs = Vec::new();
    let mut casts = Vec::new();
    for field in &rows.fields {
        exprs.push(in_engine_zone(binder, &rows, field.expr())?.alias(field.name()));
        let Some(&declared) = step.types.get(field.name()) else {
            continue;
        };
        let has_type = match (declared.data_type(), rows.type_of(&field.expr())?) {
            (Some(DataType::Timestamp(..)), DataType::Timestamp(..)) => true,
            (declared, found) => declared == Some(found),
        };
        if !has_type {
            casts.push((field.name().to_owned(), declared));
        }
    }
    let rows = project_checked(binder, rows, exprs)?;
    cast(binder, rows, &casts)
}
