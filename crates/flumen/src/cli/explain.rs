//! `flumen explain`.

use std::io::{BufWriter, Write};

use askama::Template;
use flumen_cascade::{Cascade, Links};
use flumen_engine::{Engine, Explanation};
use flumen_graph::{Error, Flow, Result, find_name};

use super::App;
use super::arguments::{self, ExplainFormat};
use super::console::Console;
use super::output::{print, print_json};
use super::project::Project;
use crate::picture::{Graph, Member, Sheet, dot};
use crate::words::printable_lines;

pub(super) fn explain(
    app: App,
    arguments: arguments::Explain,
    console: &mut Console,
) -> Result<()> {
    let Project { engine, cascade } = Project::open(app, &arguments.project, console)?;
    let (all, names) = (cascade.flows(), cascade.flows().iter().map(Flow::name));
    let wanted = arguments
        .flow
        .map(|name| find_name("flow", &name, names))
        .transpose()?;
    let explained = explain_each(
        &cascade,
        wanted.map_or(all, |flow| &all[flow..=flow]),
        &engine,
        console,
    )?;
    let pictures = || {
        let whole = (wanted.is_none() && all.len() > 1)
            .then(|| cascade.links(&engine))
            .transpose()?;
        let flows = explained.iter().map(|flow| {
            vec![
                Graph::steps(&flow.name, &flow.steps),
                Graph::stages(&flow.name, &flow.stages),
            ]
        });
        Ok::<Vec<_>, Error>(
            whole
                .map(|links| vec![picture_of(&links)])
                .into_iter()
                .chain(flows)
                .collect(),
        )
    };
    match arguments.format {
        ExplainFormat::Json => print_json(&serde_json::json!({ "flows": explained })),
        ExplainFormat::Text => print(|output| {
            explained.iter().try_for_each(|flow| {
                Ok(writeln!(output, "{}", printable_lines(&flow.to_string()))?)
            })
        }),
        ExplainFormat::Svg => {
            let svg = Sheet::of(&pictures()?).render().map_err(Error::internal)?;
            print(|output| Ok(writeln!(output, "{svg}")?))
        }
        ExplainFormat::Dot => print(|output| {
            let mut output = BufWriter::new(output);
            dot(pictures()?.iter().flatten(), &mut output)?;
            Ok(output.flush()?)
        }),
    }
}

/// A flow is planned for its inputs as they are. If that fails, those that other flows write are taken to be empty.
fn explain_each(
    cascade: &Cascade,
    flows: &[Flow],
    engine: &Engine,
    console: &mut Console,
) -> Result<Vec<Explanation>> {
    let (mut real, mut foreseen, mut explained) = (cascade.start(engine)?, None, Vec::new());
    for flow in flows {
        let explanation = real.explain(flow).or_else(|error| {
            let foreseen = match &mut foreseen {
                Some(run) => run,
                None => foreseen.insert(foresee(cascade, engine)?),
            };
            let explanation = foreseen.explain(flow).map_err(|own| {
                if own.location() == error.location() {
                    error
                } else {
                    own
                }
            })?;
            console.notes(&[format!(
                "`{}` is planned for an empty input, since that is yet to be built",
                flow.name()
            )]);
            Ok(explanation)
        });
        match explanation.and_then(|explanation| explanation.on(&*engine.settings().backend)) {
            Ok(explanation) => explained.push(explanation),
            Err(error) => console.error(&error),
        }
    }
    Ok(explained)
}

fn foresee(cascade: &Cascade, engine: &Engine) -> Result<flumen_engine::Run> {
    let (mut run, links) = (cascade.start(engine)?, cascade.links(engine)?);
    let is_needed = |flow: &Flow| {
        links
            .iter()
            .any(|(_, links)| links.needs.iter().any(|needed| needed == flow.name()))
    };
    // A flow that fails here leaves no stand-in, and its readers then say what they miss.
    links
        .iter()
        .filter(|(flow, _)| is_needed(flow))
        .for_each(|(flow, _)| drop(run.foresee(flow)));
    Ok(run)
}

fn picture_of(flows: &[(&Flow, Links)]) -> Graph {
    let members = flows.iter().map(|(flow, links)| Member {
        name: flow.name(),
        state: None,
        links,
        link: None,
    });
    Graph::cascade(&members.collect::<Vec<_>>())
}
