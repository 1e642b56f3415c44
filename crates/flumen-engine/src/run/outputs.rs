//! The sinks and traps of an attempt: checked and staged before it runs, and gathered up after.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::logical_expr::LogicalPlan;
use flumen_graph::{Error, Params, Pipe, Result, Sink, Step, WriteOptions};
use flumen_schemes::{Input, Written};
use flumen_taps::{Address, Place, Staging};

use super::folder::Gathering;
use super::traps::TRAP_FIELDS;
use super::{Attempt, Batches, Built, Content, Outcome, Staged, Summary};
use crate::bind::{Binder, FlowNodes, Graph, PlannedSink, Purpose};
use crate::exec::{Arrangement, Shape, Spool, Write, WrittenFile};
use crate::plan::{Node, Spooled};
use crate::source::Counted;

pub(crate) struct Outputs {
    /// What there is to run. A collected pipe's spool comes last.
    pub(super) sinks: Vec<LogicalPlan>,
    flows: Vec<Vec<Output>>,
    collected: Option<(SchemaRef, Address)>,
}

/// A `write` or a `trap` of one flow.
struct Output {
    step: usize,
    sink: Sink,
    address: Address,
    /// None where nothing will run.
    staging: Option<Staging>,
    write: Write,
    written: Written,
    is_ordered: bool,
}

impl Outputs {
    pub(super) fn bind(binder: &mut Binder<'_, '_>, graph: &Graph, stages: bool) -> Outcome<Self> {
        let mut outputs = Self {
            sinks: Vec::new(),
            flows: Vec::new(),
            collected: None,
        };
        for flow in &graph.flows {
            let mut of_flow: Vec<Output> = Vec::new();
            for &step in &flow.nodes {
                let located = |error: Error| error.at(graph.nodes[step].pipe.location());
                let output = outputs.bind_one(binder, graph, step, stages, (flow, &of_flow));
                of_flow.extend(output.map_err(|setback| setback.map(located))?);
            }
            outputs.flows.push(of_flow);
            for &tail in &flow.loose_ends {
                let folder = binder.attempt.spool_folder();
                let (plan, arrangement) = if graph.purpose == Purpose::Rows {
                    let (schema, plan, arrangement) = binder.collected(tail)?;
                    outputs.collected = Some((schema, folder.clone()));
                    (plan, arrangement)
                } else {
                    (binder.discarded(tail)?, Arrangement::default())
                };
                outputs.sinks.push(Node::sink(
                    Spool {
                        folder,
                        arrangement,
                    },
                    plan,
                ));
            }
        }
        Ok(outputs)
    }

    /// Has later flows of the run read an empty file with the fields of each sink, in place of that sink.
    pub(super) fn stand_in(&self, attempt: &mut Attempt<'_>) -> Result<()> {
        self.flows.iter().flatten().try_for_each(
            |Output {
                 address,
                 sink,
                 written,
                 ..
             }| {
                attempt
                    .catalog
                    .stand_ins
                    .add(address, sink.is_folder(), written, &attempt.services)
            },
        )
    }

    fn bind_one(
        &mut self,
        binder: &mut Binder<'_, '_>,
        graph: &Graph,
        step: usize,
        stages: bool,
        flow: (&FlowNodes, &[Output]),
    ) -> Outcome<Option<Output>> {
        let sink = match graph.step(step) {
            Step::Write(sink) => sink.clone(),
            Step::Trap(trap) if trap.path.ends_with('/') => {
                return Err(Error::mistake("a trap is one file, not a folder").into());
            }
            Step::Trap(trap) => Sink::new(&trap.path, WriteOptions::default()),
            _ => return Ok(None),
        };
        let address = Address::parse(&sink.path, &binder.attempt.engine.settings().folder)?;
        check_place(binder, graph, &sink, &address, flow)?;
        let staging = stages
            .then(|| binder.attempt.services.taps.stage(&address))
            .transpose()?;
        let folder = staging
            .as_ref()
            .map_or(binder.attempt.scratch.folder(), Staging::folder)
            .clone();
        let (write, written, is_ordered) = if let Step::Write(_) = graph.step(step) {
            let PlannedSink {
                write,
                input,
                written,
                is_ordered,
            } = binder.sink(step, &sink, folder)?;
            self.sinks.push(Node::sink(write.clone(), input));
            (write, written, is_ordered)
        } else {
            let (format, fields) = (
                binder
                    .attempt
                    .services
                    .schemes
                    .format(&sink.path, &sink.options)?,
                Arc::clone(&TRAP_FIELDS),
            );
            let written = Written {
                format: format.clone(),
                schema: Arc::clone(&fields),
            };
            let (desk, shown, (partition_by, arrangement)) =
                (binder.attempt.desk(), sink.path.clone(), Default::default());
            (
                Write {
                    desk,
                    shown,
                    staging: folder,
                    format,
                    fields,
                    fragments: false,
                    partition_by,
                    arrangement,
                },
                written,
                false,
            )
        };
        Ok(Some(Output {
            step,
            sink,
            address,
            staging,
            write,
            written,
            is_ordered,
        }))
    }

    /// `params` are those of each flow, and `shapes` those of [`sinks`](Self::sinks).
    pub(super) fn finish(
        self,
        binder: &mut Binder<'_, '_>,
        graph: &Graph,
        params: &[Params],
        mut shapes: Vec<Shape>,
    ) -> (Vec<Result<Built>>, Option<Batches>) {
        let rows = self
            .collected
            .zip(shapes.pop())
            .map(|((schema, folder), shape)| {
                let spooled = Spooled {
                    folder,
                    shape,
                    _scratch: Some(binder.attempt.scratch.clone()),
                };
                Batches::new(&binder.attempt.services.taps, schema, spooled)
            });
        let flows =
            graph
                .flows
                .iter()
                .zip(self.flows)
                .zip(params)
                .map(|((flow, outputs), params)| {
                    let (sinks, summary) = finish_flow(binder, graph, (flow, params), outputs)?;
                    Ok(Built {
                        sinks,
                        summary,
                        workload: binder.attempt.workload(graph, flow)?,
                    })
                });
        (flows.collect(), rows)
    }
}

/// Refuses a sink that would replace something that the flow reads or writes, or that is not Flumen's.
fn check_place(
    binder: &Binder<'_, '_>,
    graph: &Graph,
    sink: &Sink,
    address: &Address,
    (flow, earlier): (&FlowNodes, &[Output]),
) -> Result<()> {
    let (attempt, path) = (&*binder.attempt, &sink.path);
    let taps = &attempt.services.taps;
    let place = Place::of(address.clone());
    let overlaps = |other: &Address| {
        Place::of(other.clone()).overlaps(&place) || taps.same_place(other, address)
    };
    if let Some(other) = earlier.iter().find(|other| overlaps(&other.address)) {
        return Err(Error::mistake(format!(
            "`{path}` is also written at {}",
            graph.nodes[other.step].pipe.location()
        )));
    }
    let old = match sink.is_folder() {
        true => None,
        false => taps
            .stat(address)
            .map_err(|error| error.with_hint("end the path with `/` to write a folder"))?,
    };
    for &step in &flow.nodes {
        let Step::Read(source) = graph.step(step) else {
            continue;
        };
        let mut patterns = source
            .paths
            .iter()
            .filter_map(|path| Address::parse(path, &attempt.engine.settings().folder).ok());
        let mut files = binder
            .sources_of(step)
            .iter()
            .flat_map(|&source| &attempt.catalog.sources[source].files);
        let is_read = patterns.any(|pattern| Place::of(pattern).covers(&place, sink.is_folder()))
            || old.as_ref().is_some_and(|old| {
                files.any(|file| {
                    file.listed.version == old.version
                        && taps.same_place(&file.listed.address, address)
                })
            });
        if is_read {
            let error = Error::mistake(format!(
                "`{path}` is among what this flow reads as `{}`",
                source.paths.join(", ")
            ));
            return Err(
                error.with_hint("write it somewhere else, so that no input is lost or read twice")
            );
        }
    }
    if sink.is_folder() {
        taps.check_folder(address)
    } else {
        Ok(())
    }
}

fn finish_flow(
    binder: &Binder<'_, '_>,
    graph: &Graph,
    (flow, params): (&FlowNodes, &Params),
    outputs: Vec<Output>,
) -> Result<(Vec<Staged>, Summary)> {
    let attempt = &*binder.attempt;
    let mut watched: Vec<_> = attempt
        .watched
        .iter()
        .filter(|watched| flow.nodes.contains(&watched.step))
        .collect();
    watched.sort_by_key(|watched| watched.step);
    // Another flow's trap may have had a shared step set its bad rows aside.
    let uncaught = watched
        .iter()
        .filter(|watched| !flow.caught_by.contains_key(&watched.step));
    if let Some(fault) = uncaught
        .flat_map(|watched| &watched.reports)
        .find_map(|report| report.first_bad.as_ref())
    {
        return Err(attempt.blame(fault));
    }

    let mut summary = Summary::default();
    for (counter, amount) in watched
        .iter()
        .flat_map(|watched| &watched.reports)
        .flat_map(|report| &report.counters)
    {
        *summary.counters.entry(counter.clone()).or_default() += amount;
    }
    for &step in flow
        .nodes
        .iter()
        .filter(|&&step| matches!(graph.step(step), Step::Read(_)))
    {
        summary.notes.extend(
            binder
                .sources_of(step)
                .iter()
                .flat_map(|&source| attempt.catalog.sources[source].table.notes.clone()),
        );
    }
    summary.notes.extend(
        binder
            .notes
            .iter()
            .filter(|(step, _)| flow.nodes.contains(step))
            .map(|(_, note)| note.clone()),
    );

    let mut sinks = Vec::new();
    for Output {
        step,
        sink,
        address,
        staging,
        write,
        written,
        is_ordered,
    } in outputs
    {
        let located = |error: Error| error.at(graph.nodes[step].pipe.location());
        let content = if let Step::Trap(trap) = graph.step(step) {
            let caught: Vec<_> = watched
                .iter()
                .copied()
                .filter(|watched| flow.caught_by.get(&watched.step) == Some(&step))
                .collect();
            let file = attempt
                .fill_trap(graph, trap, &write, &caught)
                .map_err(located)?;
            summary.rows_trapped += file.rows;
            Content::File(file.stored)
        } else if sink.is_folder() {
            let pipes = Pipe::upstream([&graph.nodes[step].pipe], |_| false);
            let (params, copied) = (
                params_of(&pipes, params),
                copied_sources(binder, graph, step),
            );
            let (sink, address, write, written, sources) =
                (&sink, &address, &write, &written, binder.sources_of(step));
            let gathering = Gathering {
                attempt,
                sink,
                address,
                write,
                written,
                sources,
                params,
                copied,
            };
            let folder = gathering.folder(&mut summary.notes).map_err(located)?;
            summary.rows_written += folder.rows_made();
            Content::Folder(folder)
        } else {
            let files: Vec<_> = attempt
                .reports(&write.desk)?
                .into_iter()
                .flat_map(|report| report.files)
                .collect();
            summary.rows_written += files.iter().map(|file| file.rows).sum::<u64>();
            Content::File(joined(attempt, &write, files)?)
        };
        sinks.extend(staging.map(|staging| Staged {
            address,
            sink,
            written,
            content,
            staging,
            is_ordered,
        }));
    }
    Ok((sinks, summary))
}

/// The parameters of a flow, and any that were bound in these pipes alone, as text.
fn params_of(pipes: &[&Pipe], of_flow: &Params) -> BTreeMap<String, String> {
    let bound = pipes
        .iter()
        .flat_map(|pipe| pipe.step().sql())
        .flat_map(|text| text.params().clone());
    bound
        .chain(of_flow.clone())
        .map(|(name, value)| (name, value.to_string()))
        .collect()
}

/// The sources whose rows can reach a step without being summed up on the way.
fn copied_sources(binder: &Binder<'_, '_>, graph: &Graph, step: usize) -> Vec<usize> {
    let (mut reached, mut sources) = (BTreeSet::from([step]), BTreeSet::new());
    while let Some(step) = reached.pop_last() {
        match graph.step(step) {
            Step::Read(_) => sources.extend(binder.sources_of(step)),
            other if summarises(other) => {}
            _ => reached.extend(&graph.nodes[step].inputs),
        }
    }
    sources.into_iter().collect()
}

fn summarises(step: &Step) -> bool {
    match step {
        Step::Sql { query, .. } => query.is_grouped(),
        step => matches!(
            step,
            Step::Group { .. } | Step::Crosstab { .. } | Step::Top { .. } | Step::Buffer { .. }
        ),
    }
}

/// One file of the tasks' fragments, in order.
fn joined(
    attempt: &Attempt<'_>,
    write: &Write,
    mut files: Vec<WrittenFile>,
) -> Result<flumen_taps::Stored> {
    if !write.fragments {
        return files
            .pop()
            .map(|file| file.stored)
            .ok_or_else(|| Error::internal("a sink has no file"));
    }
    let (taps, schemes) = (&attempt.services.taps, &attempt.services.schemes);
    let fragments = files
        .iter()
        .map(|file| Ok(Counted::new(taps.open_stored(&file.stored)?) as Arc<dyn Input>));
    let mut whole = taps.create(&write.staging.join("whole"))?.lasting();
    schemes.join(
        &write.format,
        Arc::clone(&write.fields),
        &fragments.collect::<Result<Vec<_>>>()?,
        &mut whole,
    )?;
    whole.finish()
}
