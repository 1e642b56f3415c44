//! What `--help` adds to the arguments' own descriptions: the order of the commands, and examples.

use clap::builder::styling::{AnsiColor, Styles};
use clap::{Command, CommandFactory};

use super::args::CliArgs;

const STYLES: Styles = Styles::styled().literal(AnsiColor::Cyan.on_default().bold());

/// A command line, and what it is for.
struct HelpExample {
    line: &'static str,
    about: &'static str,
}

/// The examples in the program's own help.
const FIRST_STEPS: &[HelpExample] = &[
    HelpExample {
        line: "flumen init sales.csv",
        about: "Start a project for a file",
    },
    HelpExample {
        line: "flumen run",
        about: "Build what is stale",
    },
    HelpExample {
        line: "flumen show summary",
        about: "See a flow's first rows",
    },
];

/// Each command with its examples, in the order in which a user meets them.
const COMMANDS: &[(&str, &[HelpExample])] = &[
    (
        "init",
        &[
            HelpExample {
                line: "flumen init",
                about: "With sample data",
            },
            HelpExample {
                line: "flumen init 'logs/*.jsonl'",
                about: "For your own files",
            },
        ],
    ),
    (
        "run",
        &[
            HelpExample {
                line: "flumen run",
                about: "All that is stale",
            },
            HelpExample {
                line: "flumen run 'sales_*' -p from=2025-01-01",
                about: "Some flows, with a parameter",
            },
            HelpExample {
                line: "flumen run --force --cluster local:4",
                about: "From scratch, on four workers",
            },
        ],
    ),
    (
        "watch",
        &[
            HelpExample {
                line: "flumen watch",
                about: "All flows",
            },
            HelpExample {
                line: "flumen watch summary --interval 60",
                about: "One flow, looking once a minute",
            },
        ],
    ),
    (
        "status",
        &[HelpExample {
            line: "flumen status --json",
            about: "For a script",
        }],
    ),
    (
        "check",
        &[HelpExample {
            line: "flumen check -f etl/flumen.yaml",
            about: "A file in another folder",
        }],
    ),
    (
        "show",
        &[
            HelpExample {
                line: "flumen show summary -n 50",
                about: "A flow or a pipe",
            },
            HelpExample {
                line: "flumen show export.csv",
                about: "A file, and the options that read it",
            },
        ],
    ),
    (
        "sql",
        &[
            HelpExample {
                line: "flumen sql \"SELECT count(*) FROM 'logs/*.jsonl'\"",
                about: "Query files",
            },
            HelpExample {
                line: "flumen sql \"SELECT * FROM 'in.xlsx'\" -o out.parquet",
                about: "Convert one",
            },
        ],
    ),
    (
        "explain",
        &[
            HelpExample {
                line: "flumen explain summary",
                about: "As text",
            },
            HelpExample {
                line: "flumen explain --format svg > plan.svg",
                about: "All flows, as a picture",
            },
        ],
    ),
    (
        "report",
        &[
            HelpExample {
                line: "flumen report",
                about: "To flumen-report.html",
            },
            HelpExample {
                line: "flumen report -o -",
                about: "To standard output",
            },
        ],
    ),
    (
        "verify",
        &[HelpExample {
            line: "flumen verify",
            about: "Status 1 if an output differs",
        }],
    ),
    (
        "clean",
        &[HelpExample {
            line: "flumen clean",
            about: "The next run reads everything again",
        }],
    ),
    (
        "cluster",
        &[
            HelpExample {
                line: "flumen cluster init",
                about: "Once; then copy the certificates to every node",
            },
            HelpExample {
                line: "flumen cluster status 10.0.0.1:7411",
                about: "The workers, and how far each job has come",
            },
        ],
    ),
    (
        "scheduler",
        &[HelpExample {
            line: "flumen scheduler --listen 10.0.0.1",
            about: "On port 7411",
        }],
    ),
    (
        "worker",
        &[HelpExample {
            line: "flumen worker 10.0.0.1:7411 --listen 10.0.0.2",
            about: "With all the cores of this machine",
        }],
    ),
    (
        "schema",
        &[HelpExample {
            line: "flumen schema > .flumen.schema.json",
            about: "Update the copy that `init` wrote",
        }],
    ),
    (
        "completions",
        &[
            HelpExample {
                line: "source <(flumen completions bash)",
                about: "In ~/.bashrc",
            },
            HelpExample {
                line: "source <(flumen completions zsh)",
                about: "In ~/.zshrc, after compinit",
            },
            HelpExample {
                line: "flumen completions fish | source",
                about: "In config.fish",
            },
        ],
    ),
];

/// The definition of the whole command line, with its help.
pub(super) fn command() -> Command {
    let program = CliArgs::command().styles(STYLES);
    with_examples(program, FIRST_STEPS).mut_subcommands(with_order_and_examples)
}

fn with_order_and_examples(command: Command) -> Command {
    for (position, (name, examples)) in COMMANDS.iter().enumerate() {
        if *name == command.get_name() {
            return with_examples(command.display_order(position), examples);
        }
    }
    command
}

fn with_examples(command: Command, examples: &[HelpExample]) -> Command {
    let header = STYLES.get_header();
    let literal = STYLES.get_literal();
    let lengths = examples.iter().map(|example| example.line.len());
    let width = lengths.max().unwrap_or_default();
    // A style is switched on by `{style}`, and off by `{style:#}`.
    let mut text = format!("{header}Examples:{header:#}");
    for HelpExample { line, about } in examples {
        text += &format!("\n  {literal}{line:width$}{literal:#}  {about}");
    }
    command.after_help(text)
}
