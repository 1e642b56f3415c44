//! The `flumen` program, inside a Python process.

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;

use flumen::cluster::{self, HostedProgram};
use flumen::{App, Services};
use pyo3::prelude::*;

/// Says how this process's program is started: by `interpreter` with `arguments`, which loads the
/// `library` that this code is in.
///
/// If the process was started as a local cluster's worker, it serves as one and then exits.
#[pyfunction]
pub(crate) fn set_program(
    py: Python<'_>,
    interpreter: PathBuf,
    arguments: Vec<OsString>,
    library: PathBuf,
) {
    flumen_interpreter::set_host_interpreter(interpreter.clone());
    cluster::set_hosted_program(HostedProgram {
        host: interpreter,
        arguments,
        library,
    });
    py.detach(|| cluster::work_if_asked(&Services::default()));
}

/// Runs a command line, and returns its exit status.
#[pyfunction]
pub(crate) fn main(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| {
        let status = App::new().main_with(arguments);
        // Only a program that starts in Rust does this when it exits.
        let _ = std::io::stdout().flush();
        status
    })
}
