//! Writes diagrams in DOT, the language of Graphviz.

use std::io::{self, Write};

use super::diagram::{Diagram, DiagramNode, FILE_CLASS};
use crate::format::printable;

const HEADER: &str = "\
digraph flumen {
  graph [fontname=Helvetica, labeljust=l, color=gray80, style=rounded];
  node [fontname=Courier, fontsize=11, shape=box, style=rounded];
  edge [fontname=Helvetica, fontsize=10];";

/// Writes one `digraph`, with a cluster for each diagram.
pub(crate) fn write_dot<'a>(
    diagrams: impl IntoIterator<Item = &'a Diagram>,
    out: &mut impl Write,
) -> io::Result<()> {
    writeln!(out, "{HEADER}")?;
    for (cluster, diagram) in diagrams.into_iter().enumerate() {
        write_cluster(cluster, diagram, out)?;
    }
    writeln!(out, "}}")
}

/// Node names are global in DOT, so each has the number of its `cluster` in it.
fn write_cluster(cluster: usize, diagram: &Diagram, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "  subgraph cluster_{cluster} {{")?;
    writeln!(out, "    label=\"{}\";", escape(&diagram.title))?;
    for (id, node) in diagram.nodes.iter_enumerated() {
        let label = label(node);
        let shape = match node.class {
            FILE_CLASS => ", shape=note",
            _ => "",
        };
        writeln!(out, "    n{cluster}_{id} [label=\"{label}\"{shape}];")?;
    }
    for edge in &diagram.edges {
        let leaves_stage = diagram.nodes[edge.from].partitions > 0;
        let style = if !leaves_stage {
            ""
        } else if edge.is_wide {
            " [label=\" wide\", penwidth=3]"
        } else {
            " [label=\" narrow\", style=dashed]"
        };
        let from = format!("n{cluster}_{}", edge.from);
        let to = format!("n{cluster}_{}", edge.to);
        writeln!(out, "    {from} -> {to}{style};")?;
    }
    writeln!(out, "  }}")
}

fn label(node: &DiagramNode) -> String {
    let heading = if node.subtitle.is_empty() {
        node.title.clone()
    } else {
        format!("{}: {}", node.title, node.subtitle)
    };
    let mut label = String::new();
    for line in [&heading].into_iter().chain(&node.lines) {
        if !line.is_empty() {
            // `\l` ends a line that is aligned to the left.
            label += &escape(line);
            label += "\\l";
        }
    }
    label
}

/// Escapes text for a quoted string. Graphviz reads HTML entities in any label, so `&` is escaped
/// too.
fn escape(text: &str) -> String {
    printable(text)
        .replace('\\', "\\\\")
        .replace('"', "\\\"")
        .replace('&', "&amp;")
}
