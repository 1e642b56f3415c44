//! Pictures of a cascade, of a flow's steps and of its stages, as SVG or in Graphviz's DOT.

mod dot;
mod layout;
mod svg;

use flumen_cascade::Links;
use flumen_engine::{LogicalStep, Stage};

pub(crate) use self::dot::dot;
pub(crate) use self::svg::{STYLE, Sheet};
use crate::words::plural;

/// Boxes and arrows.
pub(crate) struct Graph {
    title: String,
    /// From left to right, and not from the top down.
    is_sideways: bool,
    nodes: Vec<Node>,
    edges: Vec<Edge>,
}

#[derive(Default)]
struct Node {
    /// How it is styled.
    class: &'static str,
    title: String,
    /// Beside the title, and fainter.
    aside: String,
    lines: Vec<String>,
    /// Its partitions, which are drawn as tracks through its lines.
    tracks: usize,
    link: Option<String>,
}

struct Edge {
    from: usize,
    to: usize,
    /// Whether each partition sends rows to every other, and not just to its own.
    is_wide: bool,
}

/// A flow, as the picture of a cascade shows it.
pub(crate) struct Member<'a> {
    pub(crate) name: &'a str,
    /// How it ended, if it has run.
    pub(crate) state: Option<&'static str>,
    pub(crate) links: &'a Links,
    /// Where a click on it leads.
    pub(crate) link: Option<String>,
}

impl Graph {
    pub(crate) fn cascade(flows: &[Member<'_>]) -> Self {
        let node = |flow: &Member<'_>| Node {
            class: flow.state.unwrap_or("flow"),
            title: flow.name.into(),
            aside: flow.state.unwrap_or_default().into(),
            lines: flow.links.sinks.clone(),
            tracks: 0,
            link: flow.link.clone(),
        };
        let (mut nodes, mut edges) = (flows.iter().map(node).collect::<Vec<_>>(), Vec::new());
        for (to, flow) in flows.iter().enumerate() {
            let needed = flow
                .links
                .needs
                .iter()
                .filter_map(|name| flows.iter().position(|flow| flow.name == name));
            edges.extend(needed.map(|from| Edge {
                from,
                to,
                is_wide: false,
            }));
            for source in &flow.links.sources {
                let known = nodes[flows.len()..]
                    .iter()
                    .position(|node| node.lines[0] == *source);
                let from = known.map_or(nodes.len(), |known| flows.len() + known);
                if known.is_none() {
                    nodes.push(Node {
                        class: "file",
                        lines: vec![source.clone()],
                        ..Node::default()
                    });
                }
                edges.push(Edge {
                    from,
                    to,
                    is_wide: false,
                });
            }
        }
        Self {
            title: "Cascade".into(),
            is_sideways: true,
            nodes,
            edges,
        }
    }

    pub(crate) fn steps(flow: &str, steps: &[LogicalStep]) -> Self {
        let node = |LogicalStep { step, .. }: &LogicalStep| {
            let (verb, details) = step.split_once(' ').unwrap_or((step, ""));
            let class = if matches!(verb, "read" | "write" | "trap") {
                "file"
            } else {
                "step"
            };
            let lines = Vec::from_iter((!details.is_empty()).then(|| details.into()));
            Node {
                class,
                title: verb.into(),
                lines,
                ..Node::default()
            }
        };
        let edges = steps.iter().flat_map(|step| {
            step.inputs.iter().map(|input| Edge {
                from: input - 1,
                to: step.id - 1,
                is_wide: false,
            })
        });
        let nodes = steps.iter().map(node).collect();
        Self {
            title: format!("Steps of {flow}"),
            is_sideways: false,
            nodes,
            edges: edges.collect(),
        }
    }

    pub(crate) fn stages(flow: &str, stages: &[Stage]) -> Self {
        let node = |stage: &Stage| Node {
            class: "stage",
            title: format!("stage {}", stage.id),
            aside: plural(stage.tasks as u64, "task"),
            lines: stage.operators.clone(),
            tracks: stage.tasks,
            link: None,
        };
        let mut edges = Vec::new();
        for (to, stage) in stages.iter().enumerate() {
            let inputs = stage
                .depends_on
                .iter()
                .filter_map(|id| stages.iter().position(|stage| stage.id == *id));
            edges.extend(inputs.map(|from| Edge {
                from,
                to,
                is_wide: stages[from].is_wide,
            }));
        }
        Self {
            title: format!("Stages of {flow}"),
            is_sideways: false,
            nodes: stages.iter().map(node).collect(),
            edges,
        }
    }
}
