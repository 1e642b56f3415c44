//! An HTTP server whose replies a test writes out, for those that no ordinary server gives.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::{Arc, Mutex};

use super::Listener;

pub struct ScriptedServer {
    listener: Listener,
    requests: Arc<Mutex<Vec<String>>>,
}

impl ScriptedServer {
    /// `answer` gets the head of each request. It returns the status with any header lines, and the
    /// body.
    pub fn start(answer: impl Fn(&str) -> (String, String) + Send + Sync + 'static) -> Self {
        let requests = Arc::<Mutex<Vec<String>>>::default();
        let log = requests.clone();
        let answer = Arc::new(move |request: &str| {
            log.lock().unwrap().push(request.to_owned());
            answer(request)
        });
        let listener = Listener::start(move |socket| {
            let socket = socket.into_std().unwrap();
            socket.set_nonblocking(false).unwrap();
            let answer = answer.clone();
            tokio::task::spawn_blocking(move || serve(socket, &*answer))
        });
        Self { listener, requests }
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.address
    }

    /// The heads of the requests so far that contain `text`.
    pub fn requests(&self, text: &str) -> Vec<String> {
        let mut requests = self.requests.lock().unwrap().clone();
        requests.retain(|request| request.contains(text));
        requests
    }
}

fn serve(socket: TcpStream, answer: &dyn Fn(&str) -> (String, String)) -> io::Result<()> {
    let mut socket = BufReader::new(socket);
    loop {
        let lines = (&mut socket).lines().map_while(Result::ok);
        let lines: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        if lines.is_empty() {
            return Ok(());
        }
        let length = lines
            .iter()
            .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        io::copy(
            &mut (&mut socket).take(length.unwrap_or(0)),
            &mut io::sink(),
        )?;
        let (head, body) = answer(&lines.join("\n"));
        let head = head.replace('\n', "\r\n");
        let sent = if lines[0].starts_with("HEAD") {
            ""
        } else {
            &body
        };
        let reply = format!(
            "HTTP/1.1 {head}\r\ncontent-length: {}\r\n\r\n{sent}",
            body.len()
        );
        socket.get_mut().write_all(reply.as_bytes())?;
    }
}
