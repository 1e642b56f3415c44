//! Pictures of a cascade, of a flow's steps and of its stages.
//!
//! A `diagram` says which boxes there are and how they are connected. `dot` writes that for
//! Graphviz to lay out. For `svg`, each `svg_node` is measured, `layout` places the nodes, and
//! `svg_path` draws the edges.

mod diagram;
mod dot;
mod layout;
mod svg;
mod svg_node;
mod svg_path;

pub(crate) use diagram::{Diagram, DiagramFlow};
pub(crate) use dot::write_dot;
pub(crate) use svg::{STYLE, SvgImage};
