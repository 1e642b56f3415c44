//! Diagrams as boxes and arrows, before they have sizes or positions.

use std::collections::HashMap;

use flumen_cascade::Links;
use flumen_exec::{LogicalStep, Stage};
use index_vec::IndexVec;

use crate::format::plural;

/// The class of a node that stands for files.
pub(super) const FILE_CLASS: &str = "file";

index_vec::define_index_type! {
    /// The position of a node in its diagram.
    pub(super) struct DiagramNodeId = usize;
    DISPLAY_FORMAT = "{}";
}

pub(crate) struct Diagram {
    pub(super) title: String,
    pub(super) direction: DiagramDirection,
    pub(super) nodes: IndexVec<DiagramNodeId, DiagramNode>,
    pub(super) edges: Vec<DiagramEdge>,
}

/// The direction in which the arrows point.
#[derive(Clone, Copy)]
pub(super) enum DiagramDirection {
    LeftToRight,
    TopToBottom,
}

#[derive(Default)]
pub(super) struct DiagramNode {
    /// The node's class in `picture.css`.
    pub(super) class: &'static str,
    pub(super) title: String,
    /// Fainter text beside the title.
    pub(super) subtitle: String,
    pub(super) lines: Vec<String>,
    /// For a stage, the number of its partitions, each of which is drawn as a vertical track
    /// through the node's lines. Other nodes have 0.
    pub(super) partitions: usize,
    /// Where a click on the node leads.
    pub(super) href: Option<String>,
}

pub(super) struct DiagramEdge {
    pub(super) from: DiagramNodeId,
    pub(super) to: DiagramNodeId,
    /// Between stages, whether each partition sends rows to every other, not just to its own.
    pub(super) is_wide: bool,
}

/// A flow, as the diagram of a cascade shows it.
pub(crate) struct DiagramFlow<'a> {
    pub(crate) name: &'a str,
    /// How the flow ended, if it has run.
    pub(crate) state: Option<&'static str>,
    pub(crate) links: &'a Links,
    /// Where a click on the flow leads.
    pub(crate) href: Option<String>,
}

impl Diagram {
    /// A node for each flow, and one for each path that comes from outside the cascade.
    pub(crate) fn of_cascade(flows: &[DiagramFlow<'_>]) -> Self {
        let mut diagram = Self::new("Cascade".into(), DiagramDirection::LeftToRight);
        let mut flow_nodes = HashMap::new();
        for flow in flows {
            let id = diagram.nodes.push(DiagramNode {
                class: flow.state.unwrap_or("flow"),
                title: flow.name.into(),
                subtitle: flow.state.unwrap_or_default().into(),
                lines: flow.links.sinks.clone(),
                partitions: 0,
                href: flow.href.clone(),
            });
            flow_nodes.insert(flow.name, id);
        }
        let mut source_nodes = HashMap::new();
        for flow in flows {
            let to = flow_nodes[flow.name];
            for needed in &flow.links.needs {
                if let Some(&from) = flow_nodes.get(needed.as_str()) {
                    diagram.add_arrow(from, to);
                }
            }
            for source in &flow.links.sources {
                let from = *source_nodes.entry(source).or_insert_with(|| {
                    diagram.nodes.push(DiagramNode {
                        class: FILE_CLASS,
                        lines: vec![source.clone()],
                        ..DiagramNode::default()
                    })
                });
                diagram.add_arrow(from, to);
            }
        }
        diagram
    }

    /// The logical graph of a flow.
    pub(crate) fn of_steps(flow: &str, steps: &[LogicalStep]) -> Self {
        let mut diagram = Self::new(format!("Steps of {flow}"), DiagramDirection::TopToBottom);
        // Steps are numbered in order, from 1.
        let node_of = |step: usize| DiagramNodeId::new(step - 1);
        for step in steps {
            let (verb, details) = step.step.split_once(' ').unwrap_or((&step.step, ""));
            let mut node = DiagramNode {
                class: match verb {
                    "read" | "write" | "trap" => FILE_CLASS,
                    _ => "step",
                },
                title: verb.into(),
                ..DiagramNode::default()
            };
            if !details.is_empty() {
                node.lines.push(details.into());
            }
            diagram.nodes.push(node);
            for &input in &step.inputs {
                diagram.add_arrow(node_of(input), node_of(step.id));
            }
        }
        diagram
    }

    /// The physical plan of a flow.
    pub(crate) fn of_stages(flow: &str, stages: &[Stage]) -> Self {
        let mut diagram = Self::new(format!("Stages of {flow}"), DiagramDirection::TopToBottom);
        for stage in stages {
            let to = diagram.nodes.push(DiagramNode {
                class: "stage",
                title: format!("stage {}", stage.id),
                subtitle: plural(stage.tasks as u64, "task"),
                lines: stage.operators.clone(),
                partitions: stage.tasks,
                href: None,
            });
            for &input in &stage.depends_on {
                if let Some(index) = stages.iter().position(|stage| stage.id == input) {
                    diagram.edges.push(DiagramEdge {
                        from: DiagramNodeId::new(index),
                        to,
                        is_wide: stages[index].is_wide,
                    });
                }
            }
        }
        diagram
    }

    fn new(title: String, direction: DiagramDirection) -> Self {
        Self {
            title,
            direction,
            nodes: IndexVec::new(),
            edges: Vec::new(),
        }
    }

    fn add_arrow(&mut self, from: DiagramNodeId, to: DiagramNodeId) {
        self.edges.push(DiagramEdge {
            from,
            to,
            is_wide: false,
        });
    }
}
