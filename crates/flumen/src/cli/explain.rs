//! `flumen explain`.

use std::io::Write;

use flumen_graph::{Flow, Result, find_name};

use super::App;
use super::arguments::{self, ExplainFormat};
use super::console::{Console, print, print_json};
use super::project::Project;

pub(super) fn explain(app: App, arguments: arguments::Explain, console: &mut Console) -> Result<()> {
    let Project { engine, mut flows } = Project::open(app, &arguments.project, console)?;
    if let Some(name) = &arguments.flow {
        flows = vec![flows.swap_remove(find_name("flow", name, flows.iter().map(Flow::name))?)];
    }
    let mut run = engine.start();
    let mut explain = |flow| run.explain(flow)?.on(&*engine.settings().backend);
    let explained: Vec<_> =
        flows.iter().filter_map(|flow| explain(flow).map_err(|error| console.error(&error)).ok()).collect();
    match arguments.format {
        ExplainFormat::Json => print_json(&serde_json::json!({ "flows": explained })),
        ExplainFormat::Text => print(|output| explained.iter().try_for_each(|flow| Ok(writeln!(output, "{flow}")?))),
    }
}
