//! Processes that a test starts, watches and ends.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::{NamedTempFile, TempDir};

use crate::project::{ProgramOutput, TestProject};

/// The limit is only there to end a test that hangs.
const TIMEOUT: Duration = Duration::from_secs(60);

pub static FLUMEN: LazyLock<PathBuf> = LazyLock::new(|| env!("CARGO_BIN_EXE_flumen").into());

/// The example `cluster_program`. `cargo test` builds it, unless it is given a target.
pub static CLUSTER_PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    let program = FLUMEN.with_file_name("examples/cluster_program");
    assert!(
        program.exists(),
        "build the examples first, with `cargo test --workspace --no-run`"
    );
    program
});

/// Calls `poll` until it gives a value.
#[track_caller]
pub fn wait_for<T>(mut poll: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = poll() {
            return value;
        }
        assert!(start.elapsed() <= TIMEOUT, "timed out");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    wait_for(|| condition().then_some(()));
}

pub fn signal(process: u32, signal: Signal) {
    kill_process(Pid::from_raw(process as i32).unwrap(), signal).unwrap();
}

/// Whether a process has gone, or is a zombie that its parent has yet to wait for.
pub fn has_ended(process: u32) -> bool {
    fs::read_to_string(format!("/proc/{process}/stat")).map_or(true, |stat| stat.contains(") Z "))
}

/// A program in a folder, with exactly these arguments.
pub fn command(program: &Path, folder: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.args(arguments).current_dir(folder);
    command
}

/// A child process whose outputs go to files. It is killed when this is dropped.
pub struct TestProcess {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl TestProcess {
    pub fn start(command: &mut Command) -> Self {
        let stdout = NamedTempFile::new().unwrap();
        let stderr = NamedTempFile::new().unwrap();
        let open = |file: &NamedTempFile| File::options().append(true).open(file).unwrap();
        let child = command
            .stdin(Stdio::null())
            .stdout(open(&stdout))
            .stderr(open(&stderr))
            .spawn()
            .unwrap();
        Self {
            child,
            stdout,
            stderr,
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    fn stderr(&self) -> String {
        fs::read_to_string(&self.stderr).unwrap()
    }

    /// Waits for a line of standard error with `phrase` in it, and returns the rest of that line.
    #[track_caller]
    pub fn wait_for_message(&mut self, phrase: &str) -> String {
        wait_for(|| {
            // Asked first, so that all the output of a process that has ended is there to read.
            let has_ended = self.child.try_wait().unwrap().is_some();
            let stderr = self.stderr();
            if let Some((_, rest)) = stderr.split_once(phrase)
                && let Some((rest_of_line, _)) = rest.split_once('\n')
            {
                return Some(rest_of_line.to_owned());
            }
            assert!(!has_ended, "no {phrase:?} in:\n{stderr}");
            None
        })
    }

    /// Waits for the process to end. The status is -1 if a signal killed it.
    #[track_caller]
    pub fn wait(mut self) -> ProgramOutput {
        let status = wait_for(|| self.child.try_wait().unwrap());
        let stderr = self.stderr();
        assert!(!stderr.contains("panicked"), "{stderr}");
        ProgramOutput {
            status: status.code().unwrap_or(-1),
            stdout: fs::read_to_string(&self.stdout).unwrap(),
            stderr,
        }
    }

    /// Waits for the process to succeed, and returns its standard output.
    #[track_caller]
    pub fn succeeds(self) -> String {
        self.ends_with(0, &[])
    }

    #[track_caller]
    pub fn ends_with(self, status: i32, phrases: &[&str]) -> String {
        self.wait().expect(status, phrases)
    }
}

impl Drop for TestProcess {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// A scheduler on loopback, with certificates of its own.
pub struct StandingCluster {
    pub scheduler: TestProcess,
    pub address: String,
    program: &'static Path,
    home: TempDir,
}

impl StandingCluster {
    pub fn start(program: &'static Path) -> Self {
        let home = TempDir::new().unwrap();
        let start = |arguments: &[&str]| {
            TestProcess::start(
                command(program, home.path(), arguments).env("FLUMEN_CERTIFICATES", "certificates"),
            )
        };
        start(&["cluster", "init"]).succeeds();
        let mut scheduler = start(&["scheduler", "--listen", "127.0.0.1:0"]);
        Self {
            address: scheduler.wait_for_message("listening on "),
            scheduler,
            program,
            home,
        }
    }

    pub fn certificates(&self) -> PathBuf {
        self.home.path().join("certificates")
    }

    /// Where the workers keep their files.
    pub fn disk(&self) -> PathBuf {
        self.home.path().join("disk")
    }

    /// Starts a program that has this cluster's certificates.
    pub fn member(&self, program: &Path, folder: &Path, arguments: &[&str]) -> TestProcess {
        TestProcess::start(
            command(program, folder, arguments).env("FLUMEN_CERTIFICATES", self.certificates()),
        )
    }

    /// Starts the cluster's own program, in its home folder.
    pub fn node(&self, arguments: &[&str]) -> TestProcess {
        self.member(self.program, self.home.path(), arguments)
    }

    /// Starts a worker that runs one task at a time, and waits until it has joined.
    pub fn worker(&self) -> TestProcess {
        let mut worker = self.node(&["worker", &self.address, "--scratch", "disk", "--tasks", "1"]);
        worker.wait_for_message("joined");
        worker
    }

    /// Starts a command that runs on this cluster.
    pub fn driver(&self, project: &TestProject, arguments: &[&str]) -> TestProcess {
        self.member(
            self.program,
            project.root(),
            &[arguments, &["--cluster", &self.address]].concat(),
        )
    }
}
