//! `flumen explain`: shows the steps and stages of flows, as text, JSON or a picture.

use std::collections::HashSet;
use std::io::{BufWriter, Write};

use askama::Template;
use flumen_cascade::Cascade;
use flumen_engine::{Engine, Run};
use flumen_exec::Explanation;
use flumen_graph::{Error, Flow, Result, find_name};

use crate::cli::args::{ExplainArgs, ExplainFormat};
use crate::cli::config::AppConfig;
use crate::cli::console::Console;
use crate::cli::output::{print_json, print_line, write_stdout};
use crate::cli::project::OpenProject;
use crate::format::printable_lines;
use crate::picture::{Diagram, DiagramFlow, SvgImage, write_dot};

pub(in crate::cli) fn explain(
    app: &AppConfig,
    args: &ExplainArgs,
    console: &mut Console,
) -> Result<()> {
    let project = OpenProject::open(app, &args.project, console)?;
    let mut flows = project.cascade.flows();
    if let Some(name) = &args.flow {
        let index = find_name("flow", name, flows.iter().map(Flow::name))?;
        flows = &flows[index..=index];
    }
    let explanations = explain_flows(&project, flows, console)?;
    let shows_cascade = flows.len() > 1;

    match args.format {
        ExplainFormat::Json => print_json(&serde_json::json!({ "flows": explanations })),
        ExplainFormat::Text => write_stdout(|stdout| {
            for explanation in &explanations {
                writeln!(stdout, "{}", printable_lines(&explanation.to_string()))?;
            }
            Ok(())
        }),
        ExplainFormat::Svg => {
            let rows = diagram_rows(&project, &explanations, shows_cascade)?;
            let svg = SvgImage::standalone(&rows).render();
            print_line(&svg.map_err(Error::internal)?)
        }
        ExplainFormat::Dot => {
            let rows = diagram_rows(&project, &explanations, shows_cascade)?;
            write_stdout(|stdout| {
                let mut buffered = BufWriter::new(stdout);
                write_dot(rows.iter().flatten(), &mut buffered)?;
                Ok(buffered.flush()?)
            })
        }
    }
}

/// Explains each flow. A flow that cannot be explained is left out, and its error is shown.
fn explain_flows(
    project: &OpenProject,
    flows: &[Flow],
    console: &mut Console,
) -> Result<Vec<Explanation>> {
    let mut explainer = FlowExplainer {
        project,
        run: project.cascade.start(&project.engine)?,
        placeholder_run: None,
    };
    let backend = &*project.engine.settings().backend;
    let mut explanations = Vec::new();
    for flow in flows {
        let explanation = explainer.explain(flow, console);
        match explanation.and_then(|explanation| explanation.on(backend)) {
            Ok(explanation) => explanations.push(explanation),
            Err(error) => console.error(&error),
        }
    }
    Ok(explanations)
}

struct FlowExplainer<'a> {
    project: &'a OpenProject,
    /// A run that sees the files as they are.
    run: Run,
    /// A run in which the outputs of flows are empty placeholders. It is started when first needed.
    placeholder_run: Option<Run>,
}

impl FlowExplainer<'_> {
    /// Plans a flow for its inputs as they are. If that fails, they may be yet to be built, so the
    /// flow is planned again for placeholders.
    fn explain(&mut self, flow: &Flow, console: &Console) -> Result<Explanation> {
        let first_error = match self.run.explain(flow) {
            Ok(explanation) => return Ok(explanation),
            Err(error) => error,
        };
        let run = match &mut self.placeholder_run {
            Some(run) => run,
            None => {
                let run = start_with_placeholders(&self.project.cascade, &self.project.engine)?;
                self.placeholder_run.insert(run)
            }
        };
        match run.explain(flow) {
            Ok(explanation) => {
                console.note(format_args!(
                    "`{}` is planned for an empty input, since that is yet to be built",
                    flow.name()
                ));
                Ok(explanation)
            }
            // The placeholders did not help, so the error about the real files is the useful one.
            Err(error) if error.location() == first_error.location() => Err(first_error),
            Err(error) => Err(error),
        }
    }
}

/// Starts a run in which each output that another flow reads has its fields and no rows.
fn start_with_placeholders(cascade: &Cascade, engine: &Engine) -> Result<Run> {
    let mut run = cascade.start(engine)?;
    let flows = cascade.links(engine)?;
    let all_needs = flows.iter().flat_map(|(_, links)| &links.needs);
    let needed: HashSet<&str> = all_needs.map(String::as_str).collect();
    for (flow, _) in &flows {
        if needed.contains(flow.name()) {
            // A flow that fails here leaves no placeholder, and its readers report what they miss.
            let _ = run.plan_dry(flow);
        }
    }
    Ok(run)
}

/// The rows of the picture: optionally the whole cascade, and then each flow's steps beside its
/// stages.
fn diagram_rows(
    project: &OpenProject,
    explanations: &[Explanation],
    shows_cascade: bool,
) -> Result<Vec<Vec<Diagram>>> {
    let mut rows = Vec::new();
    if shows_cascade {
        let links = project.cascade.links(&project.engine)?;
        let flows = links.iter().map(|(flow, links)| DiagramFlow {
            name: flow.name(),
            state: None,
            links,
            href: None,
        });
        rows.push(vec![Diagram::of_cascade(&flows.collect::<Vec<_>>())]);
    }
    for flow in explanations {
        rows.push(vec![
            Diagram::of_steps(&flow.name, &flow.steps),
            Diagram::of_stages(&flow.name, &flow.stages),
        ]);
    }
    Ok(rows)
}
