//! A program that goes on running while a test talks to it.

use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

/// How long to wait for more output. The limit is only there to end a test that hangs.
const TIMEOUT: Duration = Duration::from_secs(120);

/// A child process, which is killed when this is dropped.
pub struct RunningProgram {
    child: Child,
    output: Receiver<Vec<u8>>,
    unread: Vec<u8>,
}

impl RunningProgram {
    /// Starts a command, with its standard output and standard error in one stream.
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

    /// Returns the output from where the last call ended up to the end of `phrase`.
    #[track_caller]
    pub fn read_until(&mut self, phrase: &str) -> String {
        loop {
            let mut windows = self.unread.windows(phrase.len());
            if let Some(start) = windows.position(|window| window == phrase.as_bytes()) {
                let read = self.unread.drain(..start + phrase.len()).collect();
                return String::from_utf8(read).unwrap();
            }
            let Ok(more) = self.output.recv_timeout(TIMEOUT) else {
                let unread = String::from_utf8_lossy(&self.unread);
                panic!("no {phrase:?} in:\n{unread}");
            };
            self.unread.extend(more);
        }
    }

    pub fn send(&mut self, bytes: &[u8]) {
        let stdin = self.child.stdin.as_mut().unwrap();
        stdin.write_all(bytes).unwrap();
    }

    /// Sends the signal of Ctrl-C, and returns the exit status.
    pub fn interrupt(&mut self) -> Option<i32> {
        kill_process(Pid::from_child(&self.child), Signal::INT).unwrap();
        self.wait()
    }

    pub fn wait(&mut self) -> Option<i32> {
        self.child.wait().unwrap().code()
    }
}

impl Drop for RunningProgram {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
