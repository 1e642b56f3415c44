//! `flumen watch`.
//!
//! It lists the inputs again and again, which works alike for local files, network disks and remote stores.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use flumen_engine::{Engine, Interrupt, Settings};
use flumen_graph::Result;
use flumen_taps::Listed;

use super::console::{Console, Tone};
use super::project::{Definition, Project};
use super::{App, arguments, cascade, signals};

/// The wait is at least this many times as long as a look took, so that large or remote listings cost little.
const RESTRAINT: u32 = 10;
/// After a change it waits until two looks agree, so as not to read half a copy. A log may never hold still, though.
const MAX_CHANGES: usize = 10;
/// How soon Ctrl-C is noticed.
const NAP: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Only these flows, by name or glob, and those that they need [default: all]
    flows: Vec<String>,
    /// The least time between two looks at the inputs
    #[arg(long, value_name = "SECONDS", default_value = "0.5", value_parser = seconds)]
    interval: Duration,
    #[command(flatten)]
    project: arguments::Project,
}

/// What a run depends on.
#[derive(PartialEq)]
struct Sight {
    pipeline: BTreeMap<String, String>,
    inputs: Result<Vec<Listed>>,
}

pub(super) fn watch(app: &App, arguments: &Arguments, console: &mut Console) -> Result<()> {
    let interrupt = signals::interrupt();
    let mut sight = look(app, arguments);
    // No edit to the file would mend a wrong flag.
    arguments.project.resources.engine(Settings {
        services: app.services.clone(),
        ..Settings::default()
    })?;
    loop {
        let project = Project::open(app.clone(), &arguments.project, console);
        let ran = project.and_then(|project| {
            cascade::run(
                &project.cascade.only(&arguments.flows),
                &project.engine,
                console,
            )
        });
        ran.err().iter().for_each(|error| console.error(error));
        if interrupt.check().is_ok() {
            console.announce(Tone::Busy, "watching", "for changes; Ctrl-C stops");
        }
        let (mut changes, mut rest) = (0, arguments.interval);
        while changes < MAX_CHANGES {
            if sleep(rest, &interrupt).is_err() {
                return Ok(());
            }
            let start = Instant::now();
            let before = std::mem::replace(&mut sight, look(app, arguments));
            rest = arguments.interval.max(start.elapsed() * RESTRAINT);
            match (sight == before, changes) {
                (false, _) => changes += 1,
                (true, 0) => {}
                (true, _) => break,
            }
        }
    }
}

fn sleep(time: Duration, interrupt: &Interrupt) -> Result<()> {
    let start = Instant::now();
    while let Some(left) = time.checked_sub(start.elapsed()) {
        interrupt.check()?;
        std::thread::sleep(left.min(NAP));
    }
    interrupt.check()
}

fn look(app: &App, arguments: &Arguments) -> Sight {
    let Definition {
        cascade,
        settings,
        texts,
        ..
    } = Definition::read(app.clone(), &arguments.project);
    let engine = Engine::with(Settings {
        parallelism: 1,
        ..settings
    });
    Sight {
        pipeline: texts,
        inputs: engine.and_then(|engine| cascade.only(&arguments.flows).inputs(&engine)),
    }
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text
        .parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds
        .filter(|seconds| !seconds.is_zero())
        .ok_or("write it as a number above 0, such as 0.5 or 60")
}
