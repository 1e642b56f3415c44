//! A scratch folder, and the program run in it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

pub struct Project(TempDir);

pub struct Ended {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Project {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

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

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_flumen"));
        command
            .args(arguments)
            .current_dir(self.root())
            .env_remove("RUST_BACKTRACE");
        let runs =
            matches!(arguments[0], "run" | "sql" | "verify") && !arguments.contains(&"--cluster");
        if let (true, Ok(cluster)) = (runs, std::env::var("FLUMEN_TEST_CLUSTER")) {
            command.args(["--cluster", &cluster]);
        }
        command
    }

    pub fn attempt(&self, arguments: &[&str]) -> Ended {
        let output = self.command(arguments).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let ended = Ended {
            status: output.status.code().unwrap(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        };
        assert!(!ended.stderr.contains("panicked"), "{}", ended.stderr);
        ended
    }

    /// Runs a line of `sh` that may call `flumen`. Returns its status, and both its outputs as a terminal would mix them.
    pub fn shell(&self, line: &str) -> (i32, String) {
        let programs = Path::new(env!("CARGO_BIN_EXE_flumen")).parent().unwrap();
        let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
        let mut shell = Command::new("sh");
        let output = shell
            .args(["-c", &format!("exec 2>&1; {line}")])
            .env("PATH", path)
            .current_dir(self.root())
            .output()
            .unwrap();
        (
            output.status.code().unwrap(),
            String::from_utf8(output.stdout).unwrap(),
        )
    }

    /// Runs a command that must succeed, and returns what it printed.
    #[track_caller]
    pub fn flumen(&self, arguments: &[&str]) -> String {
        let ended = self.attempt(arguments);
        assert_eq!(ended.status, 0, "{}", ended.stderr);
        ended.stdout
    }

    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.flumen(arguments)).unwrap()
    }

    /// Runs a command that must end with `status`, and say each of `words`.
    #[track_caller]
    pub fn refuses(&self, arguments: &[&str], status: i32, words: &[&str]) {
        let ended = self.attempt(arguments);
        assert_eq!(ended.status, status, "{}", ended.stderr);
        for word in words {
            assert!(
                ended.stderr.contains(word),
                "no {word:?} in:\n{}",
                ended.stderr
            );
        }
    }

    #[track_caller]
    pub fn text(&self, name: &str) -> String {
        fs::read_to_string(self.root().join(name)).unwrap()
    }

    pub fn has(&self, name: &str) -> bool {
        self.root().join(name).exists()
    }

    /// The data files under a folder, in path order.
    pub fn parts(&self, folder: impl AsRef<Path>) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.root().join(folder))
            .unwrap()
            .map(|entry| entry.unwrap().path());
        let shown = entries.filter(|path| {
            !path
                .file_name()
                .unwrap()
                .to_str()
                .unwrap()
                .starts_with(['.', '_'])
        });
        let mut parts: Vec<PathBuf> = shown
            .flat_map(|path| {
                if path.is_dir() {
                    self.parts(path)
                } else {
                    vec![path]
                }
            })
            .collect();
        parts.sort();
        parts
    }
}
