//! A few connections, shared by all threads. Servers limit how many one client may have.

use std::io;
use std::sync::{Condvar, Mutex};

use super::connect::Login;
use super::session::Session;
use crate::net::retry::Backoff;

const MAX_CONNECTIONS: usize = 4;

pub(super) struct Pool {
    login: Login,
    state: Mutex<State>,
    freed: Condvar,
}

#[derive(Default)]
struct State {
    idle: Vec<Session>,
    busy: usize,
}

impl Pool {
    pub fn new(login: Login) -> Self {
        Self {
            login,
            state: Mutex::default(),
            freed: Condvar::new(),
        }
    }

    /// Does `work` on a connection, and again on another after a passing fault.
    pub fn run<T>(&self, mut work: impl FnMut(&mut Session) -> io::Result<T>) -> io::Result<T> {
        let mut backoff = Backoff::default();
        loop {
            let mut session = self.take();
            let result = match &mut session {
                Some(session) => work(session),
                None => self
                    .login
                    .connect()
                    .and_then(|new| work(session.insert(new))),
            };
            let progressed = session.as_mut().is_some_and(Session::take_progress);
            self.give_back(session.filter(|_| result.is_ok()));
            match result {
                Ok(value) => return Ok(value),
                Err(error) => {
                    // A long download may be cut any number of times, as long as it gets further.
                    if progressed {
                        backoff = Backoff::default();
                    }
                    std::thread::sleep(backoff.after(error)?);
                }
            }
        }
    }

    /// Waits for a turn. With no idle session, the caller may connect.
    fn take(&self) -> Option<Session> {
        let mut state = self
            .freed
            .wait_while(self.state.lock().unwrap(), |state| {
                state.busy == MAX_CONNECTIONS
            })
            .unwrap();
        state.busy += 1;
        state.idle.pop()
    }

    fn give_back(&self, session: Option<Session>) {
        let mut state = self.state.lock().unwrap();
        state.busy -= 1;
        state.idle.extend(session);
        self.freed.notify_one();
    }
}
