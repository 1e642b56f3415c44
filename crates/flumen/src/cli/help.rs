//! The order of the commands in `--help`, and their examples.

use clap::builder::styling::{AnsiColor, Styles};
use clap::{Command, CommandFactory};

use super::arguments::Arguments;

/// An example is a command line and what it does.
type Examples = &'static [(&'static str, &'static str)];

const FIRST_STEPS: Examples = &[
    ("flumen init sales.csv", "Start a project for a file"),
    ("flumen run", "Build what is stale"),
    ("flumen show summary", "See a flow's first rows"),
];

/// In the order in which a user meets them.
const COMMANDS: &[(&str, Examples)] = &[
    (
        "init",
        &[
            ("flumen init", "With sample data"),
            ("flumen init 'logs/*.jsonl'", "For your own files"),
        ],
    ),
    (
        "run",
        &[
            ("flumen run", "All that is stale"),
            (
                "flumen run 'sales_*' -p from=2025-01-01",
                "Some flows, with a parameter",
            ),
            (
                "flumen run --force --cluster local:4",
                "From scratch, on four workers",
            ),
        ],
    ),
    (
        "watch",
        &[
            ("flumen watch", "All flows"),
            (
                "flumen watch summary --interval 60",
                "One flow, looking once a minute",
            ),
        ],
    ),
    ("status", &[("flumen status --json", "For a script")]),
    (
        "check",
        &[(
            "flumen check -f etl/flumen.yaml",
            "A file in another folder",
        )],
    ),
    (
        "show",
        &[
            ("flumen show summary -n 50", "A flow or a pipe"),
            (
                "flumen show export.csv",
                "A file, and the options that read it",
            ),
        ],
    ),
    (
        "sql",
        &[
            (
                "flumen sql \"SELECT count(*) FROM 'logs/*.jsonl'\"",
                "Query files",
            ),
            (
                "flumen sql \"SELECT * FROM 'in.xlsx'\" -o out.parquet",
                "Convert one",
            ),
        ],
    ),
    (
        "explain",
        &[
            ("flumen explain summary", "As text"),
            (
                "flumen explain --format svg > plan.svg",
                "All flows, as a picture",
            ),
        ],
    ),
    (
        "report",
        &[
            ("flumen report", "To flumen-report.html"),
            ("flumen report -o -", "To standard output"),
        ],
    ),
    (
        "verify",
        &[("flumen verify", "Status 1 if an output differs")],
    ),
    (
        "clean",
        &[("flumen clean", "The next run reads everything again")],
    ),
    (
        "cluster",
        &[(
            "flumen cluster init",
            "Once; then copy the certificates to every node",
        )],
    ),
    (
        "scheduler",
        &[("flumen scheduler --listen 10.0.0.1", "On port 7411")],
    ),
    (
        "worker",
        &[(
            "flumen worker 10.0.0.1:7411 --listen 10.0.0.2",
            "With all the cores of this machine",
        )],
    ),
    (
        "schema",
        &[(
            "flumen schema > .flumen.schema.json",
            "Update the copy that `init` wrote",
        )],
    ),
    (
        "completions",
        &[
            ("source <(flumen completions bash)", "In ~/.bashrc"),
            (
                "source <(flumen completions zsh)",
                "In ~/.zshrc, after compinit",
            ),
            ("flumen completions fish | source", "In config.fish"),
        ],
    ),
];

const STYLES: Styles = Styles::styled().literal(AnsiColor::Cyan.on_default().bold());

/// The whole command line.
pub(super) fn command() -> Command {
    let describe = |command: Command| match COMMANDS
        .iter()
        .position(|(name, _)| *name == command.get_name())
    {
        Some(place) => with_examples(command.display_order(place), COMMANDS[place].1),
        None => command,
    };
    with_examples(Arguments::command().styles(STYLES), FIRST_STEPS).mut_subcommands(describe)
}

fn with_examples(command: Command, examples: Examples) -> Command {
    let width = examples
        .iter()
        .map(|(line, _)| line.len())
        .max()
        .unwrap_or_default();
    let (header, literal) = (STYLES.get_header(), STYLES.get_literal());
    let lines = examples
        .iter()
        .map(|(line, about)| format!("\n  {literal}{line:width$}{literal:#}  {about}"));
    command.after_help(format!(
        "{header}Examples:{header:#}{}",
        lines.collect::<String>()
    ))
}
