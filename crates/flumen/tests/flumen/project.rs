//! A project in a temporary folder, and ways to run the program in it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use flumen::{Engine, Settings};
use serde_json::Value;
use tempfile::TempDir;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_flumen");

/// A temporary folder, which is removed when the test ends.
pub struct TestProject {
    folder: TempDir,
}

/// How a run of the program ended.
pub struct ProgramOutput {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

/// The cluster that the program is to run on, or `None` for the embedded backend.
pub fn test_cluster() -> Option<String> {
    std::env::var("FLUMEN_TEST_CLUSTER").ok()
}

/// A path under this crate's `tests` folder.
pub fn test_data(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests")
        .join(path)
}

/// A path under the root of the repository.
pub fn repository_path(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .join(path)
}

/// Whether tests are to rewrite the files that they compare with.
pub fn is_blessing() -> bool {
    std::env::var_os("FLUMEN_BLESS").is_some()
}

/// Every file under a folder, hidden ones too, relative to that folder and in path order. A running
/// program may remove folders meanwhile, so one that cannot be listed counts as empty.
pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let path = entry.path();
        let name = Path::new(path.file_name().unwrap());
        if path.is_dir() {
            files.extend(files_under(&path).iter().map(|file| name.join(file)));
        } else {
            files.push(name.to_owned());
        }
    }
    files.sort();
    files
}

/// Checks that a text has each of these phrases.
#[track_caller]
pub fn assert_contains(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "no {phrase:?} in:\n{text}");
    }
}

impl ProgramOutput {
    /// Runs a command to its end. It may fail, but must not panic.
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert!(!stderr.contains("panicked"), "{stderr}");
        Self {
            status: output.status.code().unwrap(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr,
        }
    }

    /// Checks the exit status, and that standard error has each of `phrases`. Returns standard
    /// output.
    #[track_caller]
    pub fn expect(self, status: i32, phrases: &[&str]) -> String {
        assert_eq!(self.status, status, "{}", self.stderr);
        assert_contains(&self.stderr, phrases);
        self.stdout
    }
}

/// The project's files.
impl TestProject {
    pub fn new() -> Self {
        Self {
            folder: TempDir::new().unwrap(),
        }
    }

    pub fn copy_of(folder: &Path) -> Self {
        assert!(folder.is_dir(), "there is no folder {folder:?}");
        let project = Self::new();
        for file in files_under(folder) {
            let content = fs::read(folder.join(&file)).unwrap();
            project.put(file.to_str().unwrap(), content);
        }
        project
    }

    pub fn root(&self) -> &Path {
        self.folder.path()
    }

    /// Writes a file, and the folders above it.
    pub fn put(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.root().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    /// Writes a pipeline of one flow, called `main`. Its first step is on line 3.
    pub fn flow(&self, steps: &[&str]) -> &Self {
        let steps: String = steps.iter().map(|step| format!("    - {step}\n")).collect();
        self.put("flumen.yaml", format!("flows:\n  main:\n{steps}"))
    }

    /// Replaces every `old` in a file, which must have at least one.
    #[track_caller]
    pub fn edit(&self, name: &str, old: &str, new: &str) -> &Self {
        let text = self.text(name);
        assert!(text.contains(old), "no {old:?} in {name}");
        self.put(name, text.replace(old, new))
    }

    pub fn rename(&self, from: &str, to: &str) -> &Self {
        fs::rename(self.root().join(from), self.root().join(to)).unwrap();
        self
    }

    /// Removes a file or a folder.
    pub fn remove(&self, name: &str) -> &Self {
        let path = self.root().join(name);
        if path.is_dir() {
            fs::remove_dir_all(path).unwrap();
        } else {
            fs::remove_file(path).unwrap();
        }
        self
    }

    #[track_caller]
    pub fn text(&self, name: &str) -> String {
        fs::read_to_string(self.root().join(name)).unwrap()
    }

    pub fn has(&self, name: &str) -> bool {
        self.root().join(name).exists()
    }

    /// The data files under a folder, in path order. As for Flumen, a name that starts with `.` or
    /// `_` is not data.
    pub fn parts(&self, folder: impl AsRef<Path>) -> Vec<PathBuf> {
        let mut parts = Vec::new();
        for entry in fs::read_dir(self.root().join(folder)).unwrap() {
            let entry = entry.unwrap();
            if entry.file_name().to_str().unwrap().starts_with(['.', '_']) {
                continue;
            }
            let path = entry.path();
            if path.is_dir() {
                parts.extend(self.parts(path));
            } else {
                parts.push(path);
            }
        }
        parts.sort();
        parts
    }
}

/// Running the program and the library.
impl TestProject {
    /// An engine of the library that works in this folder.
    pub fn engine(&self, settings: Settings) -> Engine {
        let folder = self.root().into();
        Engine::with(Settings { folder, ..settings }).unwrap()
    }

    /// An engine with this parallelism, and otherwise the default settings.
    pub fn engine_with_parallelism(&self, parallelism: usize) -> Engine {
        self.engine(Settings {
            parallelism,
            ..Settings::default()
        })
    }

    /// The program, set to run in this folder and on the backend under test.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(PROGRAM);
        command
            .args(arguments)
            .current_dir(self.root())
            .env_remove("RUST_BACKTRACE");
        let runs_flows = matches!(arguments[0], "run" | "sql" | "verify");
        if runs_flows
            && !arguments.contains(&"--cluster")
            && let Some(cluster) = test_cluster()
        {
            command.args(["--cluster", &cluster]);
        }
        command
    }

    /// Runs a command that may fail, but must not panic.
    pub fn attempt(&self, arguments: &[&str]) -> ProgramOutput {
        ProgramOutput::of(&mut self.command(arguments))
    }

    /// Runs a command that must succeed, and returns its standard output.
    #[track_caller]
    pub fn flumen(&self, arguments: &[&str]) -> String {
        self.attempt(arguments).expect(0, &[])
    }

    /// Runs a command that must succeed and print JSON.
    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.flumen(arguments)).unwrap()
    }

    /// Runs a command that must fail with `status`, and have each of `phrases` in standard error.
    #[track_caller]
    pub fn refuses(&self, arguments: &[&str], status: i32, phrases: &[&str]) {
        self.attempt(arguments).expect(status, phrases);
    }

    /// Runs a command that must succeed, and have each of `phrases` in standard error.
    #[track_caller]
    pub fn says(&self, arguments: &[&str], phrases: &[&str]) {
        self.attempt(arguments).expect(0, phrases);
    }

    /// Runs a line of `sh` that may call `flumen`. Returns its status, and both its outputs as a
    /// terminal would mix them.
    pub fn shell(&self, line: &str) -> (i32, String) {
        let programs = Path::new(PROGRAM).parent().unwrap();
        let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
        let output = Command::new("sh")
            .args(["-c", &format!("exec 2>&1; {line}")])
            .env("PATH", path)
            .current_dir(self.root())
            .output()
            .unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        (output.status.code().unwrap(), text)
    }
}
