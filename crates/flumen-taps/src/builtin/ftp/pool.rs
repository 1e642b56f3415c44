//! A small pool of connections that all threads share, since servers limit how many one client may
//! have.

use std::io;
use std::sync::{Condvar, Mutex};

use super::connect::FtpLogin;
use super::session::FtpSession;
use crate::net::retry::Backoff;

const MAX_CONNECTIONS: usize = 4;

pub(super) struct FtpPool {
    login: FtpLogin,
    state: Mutex<FtpPoolState>,
    freed: Condvar,
}

#[derive(Default)]
struct FtpPoolState {
    idle: Vec<FtpSession>,
    busy: usize,
}

impl FtpPool {
    pub fn new(login: FtpLogin) -> Self {
        Self {
            login,
            state: Mutex::default(),
            freed: Condvar::new(),
        }
    }

    /// Runs `work` on a connection, and retries it on another after a transient failure.
    pub fn run<T>(&self, mut work: impl FnMut(&mut FtpSession) -> io::Result<T>) -> io::Result<T> {
        let mut backoff = Backoff::default();
        loop {
            let mut session = self.acquire();
            let result = match &mut session {
                Some(session) => work(session),
                None => self
                    .login
                    .connect()
                    .and_then(|new| work(session.insert(new))),
            };
            let progressed = session.as_mut().is_some_and(FtpSession::take_progress);
            // After an error the state of the connection is unknown, so it is closed.
            self.release(if result.is_ok() { session } else { None });
            match result {
                Ok(value) => return Ok(value),
                Err(error) => {
                    // A long download may be cut any number of times, as long as it gets further.
                    if progressed {
                        backoff = Backoff::default();
                    }
                    std::thread::sleep(backoff.next_pause(error)?);
                }
            }
        }
    }

    /// Waits for a free slot. Returns an idle connection, or `None` if the caller should open one.
    fn acquire(&self) -> Option<FtpSession> {
        let state = self.state.lock().unwrap();
        let is_full = |state: &mut FtpPoolState| state.busy == MAX_CONNECTIONS;
        let mut state = self.freed.wait_while(state, is_full).unwrap();
        state.busy += 1;
        state.idle.pop()
    }

    fn release(&self, session: Option<FtpSession>) {
        let mut state = self.state.lock().unwrap();
        state.busy -= 1;
        state.idle.extend(session);
        self.freed.notify_one();
    }
}
