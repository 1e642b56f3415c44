//! `flumen check`.

use std::collections::{BTreeSet, HashMap};

use flumen_engine::Run;
use flumen_graph::{Error, ErrorKind, Expr, Flow, Pipe, Result, Step};

use crate::cli::console::{Console, Tone};
use crate::cli::project::Definition;
use crate::cli::{App, arguments};
use crate::words::plural;

/// What is known of the fields that a flow writes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Knowledge {
    Exact,
    /// They depend on data, so only what the flow last wrote can tell.
    FromData,
    /// The flow has a mistake.
    None,
}

pub(super) fn check(app: App, arguments: &arguments::Project, console: &mut Console) -> Result<()> {
    let Definition {
        settings,
        cascade,
        mut mistakes,
        texts,
        ..
    } = Definition::read(app, arguments);
    console.texts = texts;
    let engine = arguments.resources.engine(settings)?;
    // A flow with a mistake in its spelling is not among the flows, and may write what the others miss.
    let at_best = if mistakes.is_empty() {
        Knowledge::Exact
    } else {
        Knowledge::FromData
    };
    let (mut run, mut known, mut unchecked) = (cascade.start(&engine)?, HashMap::new(), Vec::new());
    match cascade.links(&engine) {
        Ok(links) => {
            for (flow, links) in links {
                let name = flow.name();
                let of_inputs = links
                    .needs
                    .iter()
                    .map(|needed| known[needed])
                    .fold(at_best, Knowledge::max);
                let knowledge = match (of_inputs != Knowledge::None).then(|| run.foresee(flow)) {
                    Some(Ok(true)) => Knowledge::Exact,
                    Some(Ok(false)) => {
                        unchecked.push(format!(
                            "`{name}` is checked as far as a step whose fields depend on the data"
                        ));
                        Knowledge::FromData
                    }
                    Some(Err(error))
                        if error.kind() == ErrorKind::Io && of_inputs == Knowledge::FromData =>
                    {
                        unchecked.push(format!("`{name}` is not checked: {}", error.message()));
                        Knowledge::FromData
                    }
                    Some(Err(error)) => {
                        mistakes.extend(with_those_below(error, flow, &mut run));
                        Knowledge::None
                    }
                    None => {
                        unchecked.push(format!(
                            "`{name}` is not checked, since a flow that it needs has a mistake"
                        ));
                        Knowledge::None
                    }
                };
                known.insert(name.to_owned(), knowledge);
            }
        }
        // With no order to go by, each flow is checked against the files that there are.
        Err(error) => {
            let found = cascade
                .flows()
                .iter()
                .filter_map(|flow| run.check(flow).err());
            mistakes.extend(
                found
                    .filter(|error| error.kind() == ErrorKind::Mistake)
                    .chain([error]),
            );
        }
    }
    engine.settings().interrupt.check()?;

    // Flows that use one pipe each find its mistakes.
    mistakes.sort_by_cached_key(|mistake| (mistake.location().cloned(), mistake.to_string()));
    mistakes.dedup();
    mistakes.iter().for_each(|mistake| console.error(mistake));
    console.notes(&unchecked);
    match mistakes.len() {
        0 => console.announce(
            Tone::Good,
            "checked",
            format_args!("{}: no mistakes", plural(known.len() as u64, "flow")),
        ),
        count => console.announce(Tone::Bad, "found", plural(count as u64, "mistake")),
    }
    Ok(())
}

/// A flow's first mistake, and those that show once the steps at fault are out of the way.
fn with_those_below(first: Error, flow: &Flow, run: &mut Run) -> Vec<Error> {
    let (mut flow, mut last, mut has_lost_types) = (flow.clone(), first.clone(), false);
    let (mut found, mut patched) = (vec![first], BTreeSet::new());
    while let Some(culprit) =
        culprit(&last, &flow).filter(|culprit| patched.insert(culprit.location().clone()))
    {
        let substitute = match culprit.step() {
            Step::Filter(_)
            | Step::Assert(_)
            | Step::Unique(_)
            | Step::Sort(_)
            | Step::Top { .. } => None,
            Step::Distinct(_)
            | Step::Sample { .. }
            | Step::Partition { .. }
            | Step::Trap(_)
            | Step::Write(_) => None,
            Step::Derive(fields) => Some(Step::Derive(
                fields
                    .iter()
                    .map(|(name, _)| (name.clone(), Expr::new("null")))
                    .collect(),
            )),
            _ => break,
        };
        has_lost_types |= substitute.is_some();
        let patch = |pipe: &Pipe, inputs: Vec<Pipe>| match &substitute {
            _ if *pipe != culprit => pipe.over(inputs),
            Some(step) => Pipe::new(step.clone(), inputs, pipe.location().clone()),
            None => inputs[0].clone(),
        };
        flow = Pipe::rewrite(flow.tails(), patch)
            .iter()
            .fold(Flow::new(flow.name()), Flow::tail);
        let Err(next) = run.check(&flow) else { break };
        // Below a field of unknown type, a complaint of types may be the substitute's fault.
        if next.kind() == ErrorKind::Mistake && (!has_lost_types || next.unknown_name().is_some()) {
            found.push(next.clone());
        }
        last = next;
    }
    found
}

/// The step that a mistake points at or into.
fn culprit(mistake: &Error, flow: &Flow) -> Option<Pipe> {
    let place = mistake.location()?;
    let above = flow
        .pipes()
        .into_iter()
        .filter(|pipe| pipe.location().file == place.file && pipe.location() <= place);
    above.max_by_key(|pipe| pipe.location()).cloned()
}
