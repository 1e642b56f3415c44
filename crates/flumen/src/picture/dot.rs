//! Graphs in Graphviz's language.

use std::io::{self, Write};

use super::{Edge, Graph, Node};
use crate::words::printable;

/// One `digraph`, with a cluster for each graph.
pub(crate) fn dot<'a>(
    graphs: impl IntoIterator<Item = &'a Graph>,
    out: &mut impl Write,
) -> io::Result<()> {
    writeln!(out, "digraph flumen {{")?;
    writeln!(
        out,
        "  graph [fontname=Helvetica, labeljust=l, color=gray80, style=rounded];"
    )?;
    writeln!(
        out,
        "  node [fontname=Courier, fontsize=11, shape=box, style=rounded];"
    )?;
    writeln!(out, "  edge [fontname=Helvetica, fontsize=10];")?;
    for (number, graph) in graphs.into_iter().enumerate() {
        writeln!(
            out,
            "  subgraph cluster_{number} {{\n    label=\"{}\";",
            escaped(&graph.title)
        )?;
        for (
            id,
            Node {
                class,
                title,
                aside,
                lines,
                ..
            },
        ) in graph.nodes.iter().enumerate()
        {
            let heading = if aside.is_empty() {
                title.clone()
            } else {
                format!("{title}: {aside}")
            };
            let lines = [&heading]
                .into_iter()
                .chain(lines)
                .filter(|line| !line.is_empty());
            let label: String = lines.map(|line| escaped(line) + "\\l").collect();
            let shape = if *class == "file" { ", shape=note" } else { "" };
            writeln!(out, "    n{number}_{id} [label=\"{label}\"{shape}];")?;
        }
        for &Edge { from, to, is_wide } in &graph.edges {
            let style = match graph.nodes[from].tracks {
                0 => "",
                _ if is_wide => " [label=\" wide\", penwidth=3]",
                _ => " [label=\" narrow\", style=dashed]",
            };
            writeln!(out, "    n{number}_{from} -> n{number}_{to}{style};")?;
        }
        writeln!(out, "  }}")?;
    }
    writeln!(out, "}}")
}

/// Graphviz reads HTML's entities in any label.
fn escaped(text: &str) -> String {
    printable(text)
        .replace('\\', "\\\\")
        .replace('"', "\\\"")
        .replace('&', "&amp;")
}
