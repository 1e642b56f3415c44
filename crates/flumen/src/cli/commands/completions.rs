//! `flumen completions`: prints a shell's completion script.

use clap_complete::Shell;
use flumen_graph::Result;

use crate::cli::help;
use crate::cli::output::print_bytes;

pub(in crate::cli) fn completions(shell: Shell) -> Result<()> {
    // Writing straight to standard output, the generator would panic at a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut help::command(), "flumen", &mut script);
    print_bytes(&script)
}
