//! A small pool of connections that all threads share, since servers limit how many one client may
//! have.

use std::io;
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use super::connect::FtpLogin;
use super::session::FtpSession;
use crate::net::retry::Backoff;

const MAX_CONNECTIONS: usize = 4;
/// An unused connection is soon closed, since a worker on the same host may be waiting for its slot.
const MAX_IDLE_TIME: Duration = Duration::from_secs(2);
const IDLE_CHECK_INTERVAL: Duration = Duration::from_millis(500);

pub(super) struct FtpPool {
    login: FtpLogin,
    state: Mutex<FtpPoolState>,
    freed: Condvar,
}

struct FtpPoolState {
    /// The unused connections, with when each was released. The latest is last.
    idle: Vec<(FtpSession, Instant)>,
    /// The number of connections, idle or in use.
    open: usize,
    /// The most connections to have. This falls to what the server turns out to allow.
    limit: usize,
    /// Connections are made one at a time, so that a refusal shows how many the server allows.
    is_connecting: bool,
}

impl FtpPool {
    pub fn start(login: FtpLogin) -> io::Result<Arc<Self>> {
        let pool = Arc::new(Self {
            login,
            state: Mutex::new(FtpPoolState {
                idle: Vec::new(),
                open: 0,
                limit: MAX_CONNECTIONS,
                is_connecting: false,
            }),
            freed: Condvar::new(),
        });
        let weak = Arc::downgrade(&pool);
        thread::Builder::new()
            .name("flumen-ftp".into())
            .spawn(move || {
                loop {
                    thread::sleep(IDLE_CHECK_INTERVAL);
                    match weak.upgrade() {
                        Some(pool) => pool.close_idle(),
                        None => return,
                    }
                }
            })?;
        Ok(pool)
    }

    fn close_idle(&self) {
        let mut state = self.state.lock().unwrap();
        let expired = state
            .idle
            .partition_point(|(_, released)| released.elapsed() > MAX_IDLE_TIME);
        state.idle.drain(..expired);
        state.open -= expired;
    }

    /// Runs `work` on a connection, and retries it on another after a transient failure.
    pub fn run<T>(&self, mut work: impl FnMut(&mut FtpSession) -> io::Result<T>) -> io::Result<T> {
        let mut backoff = Backoff::default();
        loop {
            let error = match self.acquire() {
                Ok(mut session) => {
                    let result = work(&mut session);
                    // A long download may be cut any number of times, as long as it gets further.
                    if session.take_progress() {
                        backoff = Backoff::default();
                    }
                    // After an error the state of the connection is unknown, so it is closed.
                    self.release(result.is_ok().then_some(session));
                    match result {
                        Ok(value) => return Ok(value),
                        Err(error) => error,
                    }
                }
                Err(error) => error,
            };
            thread::sleep(backoff.next_pause(error)?);
        }
    }

    /// Takes an idle connection, opens a new one, or waits for one to be released.
    fn acquire(&self) -> io::Result<FtpSession> {
        let must_wait = |state: &mut FtpPoolState| {
            state.idle.is_empty() && (state.is_connecting || state.open >= state.limit)
        };
        let mut state = self.state.lock().unwrap();
        loop {
            state = self.freed.wait_while(state, must_wait).unwrap();
            if let Some((session, _)) = state.idle.pop() {
                return Ok(session);
            }
            state.is_connecting = true;
            drop(state);
            let connected = self.login.connect();
            state = self.state.lock().unwrap();
            state.is_connecting = false;
            self.freed.notify_all();
            match connected {
                Err(_) if state.open > 0 => state.limit = state.open,
                connected => return connected.inspect(|_| state.open += 1),
            }
        }
    }

    /// Gives a connection back, or reports with `None` that it was closed.
    fn release(&self, session: Option<FtpSession>) {
        let mut state = self.state.lock().unwrap();
        match session {
            Some(session) => state.idle.push((session, Instant::now())),
            None => state.open -= 1,
        }
        self.freed.notify_all();
    }
}
