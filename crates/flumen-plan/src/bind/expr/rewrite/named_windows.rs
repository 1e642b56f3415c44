//! Writes each named window out where it is used. DataFusion ignores the name that a window builds
//! on, and looks for names only among the items of a SELECT.

use datafusion::sql::sqlparser::ast::{
    Expr, Ident, NamedWindowDefinition, NamedWindowExpr, VisitMut, WindowSpec, WindowType,
};
use flumen_graph::{Error, Result, find_name};

use crate::syntax::visit_own_exprs;

/// Resolves the windows of the calls in `tree`, but not those of its subqueries.
pub(super) fn resolve_windows(
    tree: &mut impl VisitMut,
    definitions: &[NamedWindowDefinition],
) -> Result<()> {
    let mut outcome = Ok(());
    visit_own_exprs(tree, |expr| {
        let Expr::Function(call) = expr else { return };
        let resolved = match &call.over {
            Some(WindowType::NamedWindow(name)) => look_up(name, definitions),
            Some(WindowType::WindowSpec(window)) => with_base(window, definitions),
            None => return,
        };
        match resolved {
            Ok(window) => call.over = Some(WindowType::WindowSpec(window)),
            Err(error) => outcome = Err(error),
        }
    });
    outcome
}

/// A definition can build only on those before it, so no lookup goes round in a circle.
fn look_up(name: &Ident, definitions: &[NamedWindowDefinition]) -> Result<WindowSpec> {
    let names = definitions.iter().map(|window| window.0.value.as_str());
    let position = find_name("window", &name.value, names)?;
    let earlier = &definitions[..position];
    match &definitions[position].1 {
        NamedWindowExpr::NamedWindow(name) => look_up(name, earlier),
        NamedWindowExpr::WindowSpec(window) => with_base(window, earlier),
    }
}

fn with_base(window: &WindowSpec, definitions: &[NamedWindowDefinition]) -> Result<WindowSpec> {
    let Some(name) = &window.window_name else {
        return Ok(window.clone());
    };
    let mut base = look_up(name, definitions)?;
    let adds_order = !window.order_by.is_empty();
    let clash = if !window.partition_by.is_empty() {
        "`PARTITION BY`"
    } else if adds_order && !base.order_by.is_empty() {
        "`ORDER BY`"
    } else if window.window_frame.is_some() && base.window_frame.is_some() {
        "the frame"
    } else {
        base.order_by.extend(window.order_by.iter().cloned());
        base.window_frame = base.window_frame.or_else(|| window.window_frame.clone());
        return Ok(base);
    };
    let message = format!(
        "a window that builds on `{}` cannot change {clash}",
        name.value
    );
    Err(Error::mistake(message))
}
