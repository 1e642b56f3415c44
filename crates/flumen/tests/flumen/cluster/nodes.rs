//! Processes that a test starts, watches and ends.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::{NamedTempFile, TempDir};

use crate::project::{ProgramOutput, Project};

/// Only so that a hang fails a test.
const FOREVER: Duration = Duration::from_secs(60);

pub static FLUMEN: LazyLock<PathBuf> = LazyLock::new(|| env!("CARGO_BIN_EXE_flumen").into());

/// The example `cluster_program`. `cargo test` builds it, unless it is given a target.
pub static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    let program = FLUMEN.with_file_name("examples/cluster_program");
    assert!(
        program.exists(),
        "build the examples first, with `cargo test --workspace --no-run`"
    );
    program
});

#[track_caller]
pub fn until<T>(mut found: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        match found() {
            Some(found) => return found,
            None if start.elapsed() > FOREVER => panic!("it never happened"),
            None => std::thread::sleep(Duration::from_millis(10)),
        }
    }
}

pub fn signal(process: u32, signal: Signal) {
    kill_process(Pid::from_raw(process as i32).unwrap(), signal).unwrap();
}

pub fn has_ended(process: u32) -> bool {
    fs::read_to_string(format!("/proc/{process}/stat")).map_or(true, |stat| stat.contains(") Z "))
}

/// The files under a folder, hidden ones included.
pub fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    entries
        .flat_map(|path| {
            if path.is_dir() {
                files(&path)
            } else {
                vec![path]
            }
        })
        .collect()
}

/// A program in a folder, with exactly these arguments.
pub fn command(program: &Path, folder: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.args(arguments).current_dir(folder);
    command
}

/// It is killed when this is dropped.
pub struct Process {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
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

    pub fn said(&self) -> String {
        fs::read_to_string(&self.stderr).unwrap()
    }

    /// Waits until it has said `words`, and returns the rest of that line.
    #[track_caller]
    pub fn says(&mut self, words: &str) -> String {
        until(|| {
            let (ended, said) = (self.child.try_wait().unwrap(), self.said());
            let rest = said
                .split_once(words)
                .and_then(|(_, rest)| rest.split_once('\n'));
            assert!(
                rest.is_some() || ended.is_none(),
                "no {words:?} in:\n{said}"
            );
            Some(rest?.0.to_owned())
        })
    }

    #[track_caller]
    pub fn wait(mut self) -> ProgramOutput {
        let status = until(|| self.child.try_wait().unwrap())
            .code()
            .unwrap_or(-1);
        assert!(!self.said().contains("panicked"), "{}", self.said());
        ProgramOutput {
            status,
            stdout: fs::read_to_string(&self.stdout).unwrap(),
            stderr: self.said(),
        }
    }

    /// Waits for it to succeed, and returns what it printed.
    #[track_caller]
    pub fn succeeds(self) -> String {
        self.ends_with(0, &[])
    }

    #[track_caller]
    pub fn ends_with(self, status: i32, words: &[&str]) -> String {
        let ended = self.wait();
        assert_eq!(ended.status, status, "{}", ended.stderr);
        words.iter().for_each(|word| {
            assert!(
                ended.stderr.contains(word),
                "no {word:?} in:\n{}",
                ended.stderr
            )
        });
        ended.stdout
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// A scheduler on loopback, with certificates of its own.
pub struct Standing {
    pub scheduler: Process,
    pub address: String,
    program: &'static Path,
    home: TempDir,
}

impl Standing {
    pub fn start(program: &'static Path) -> Self {
        let home = TempDir::new().unwrap();
        let start = |arguments: &[&str]| {
            Process::start(
                command(program, home.path(), arguments).env("FLUMEN_CERTIFICATES", "certificates"),
            )
        };
        start(&["cluster", "init"]).succeeds();
        let mut scheduler = start(&["scheduler", "--listen", "127.0.0.1:0"]);
        Self {
            address: scheduler.says("listening on "),
            scheduler,
            program,
            home,
        }
    }

    pub fn certificates(&self) -> PathBuf {
        self.home.path().join("certificates")
    }

    /// Where its workers keep their files.
    pub fn disk(&self) -> PathBuf {
        self.home.path().join("disk")
    }

    /// Starts a program that has this cluster's certificates.
    pub fn member(&self, program: &Path, folder: &Path, arguments: &[&str]) -> Process {
        Process::start(
            command(program, folder, arguments).env("FLUMEN_CERTIFICATES", self.certificates()),
        )
    }

    pub fn node(&self, arguments: &[&str]) -> Process {
        self.member(self.program, self.home.path(), arguments)
    }

    pub fn worker(&self) -> Process {
        let mut worker = self.node(&["worker", &self.address, "--scratch", "disk", "--tasks", "1"]);
        worker.says("joined");
        worker
    }

    pub fn drive(&self, project: &Project, arguments: &[&str]) -> Process {
        self.member(
            self.program,
            project.root(),
            &[arguments, &["--cluster", &self.address]].concat(),
        )
    }
}
