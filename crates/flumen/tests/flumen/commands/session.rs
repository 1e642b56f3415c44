//! A program that goes on running while a test talks to it.

use std::io::Read;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

/// Only so that a broken test ends.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Session {
    child: Child,
    output: Receiver<Vec<u8>>,
    unread: Vec<u8>,
}

impl Session {
    /// Both of its outputs are read as one.
    pub fn start(mut command: Command) -> Self {
        let (mut reader, writer) = std::io::pipe().unwrap();
        let child = command
            .stdin(Stdio::piped())
            .stdout(writer.try_clone().unwrap())
            .stderr(writer)
            .spawn()
            .unwrap();
        let (sender, output) = channel();
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = reader.read(&mut buffer) {
                let _ = sender.send(buffer[..length].to_vec());
            }
        });
        Self {
            child,
            output,
            unread: Vec::new(),
        }
    }

    /// What it prints from where the last call ended up to the end of `words`.
    #[track_caller]
    pub fn until(&mut self, words: &str) -> String {
        loop {
            if let Some(start) = self
                .unread
                .windows(words.len())
                .position(|window| window == words.as_bytes())
            {
                return String::from_utf8(self.unread.drain(..start + words.len()).collect())
                    .unwrap();
            }
            match self.output.recv_timeout(PATIENCE) {
                Ok(more) => self.unread.extend(more),
                Err(_) => panic!(
                    "no {words:?} in:\n{}",
                    String::from_utf8_lossy(&self.unread)
                ),
            }
        }
    }

    pub fn send(&mut self, bytes: &[u8]) {
        std::io::Write::write_all(self.child.stdin.as_mut().unwrap(), bytes).unwrap();
    }

    /// Sends it a signal such as `INT`, and returns its exit status.
    pub fn stop(&mut self, signal: &str) -> Option<i32> {
        assert!(
            Command::new("kill")
                .args(["-s", signal, &self.child.id().to_string()])
                .status()
                .unwrap()
                .success()
        );
        self.wait()
    }

    pub fn wait(&mut self) -> Option<i32> {
        self.child.wait().unwrap().code()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
