//! A connection with an open transaction, and blocking calls on it.

use std::time::Duration;

use bytes::Bytes;
use flumen_base::{Error, ErrorKind, Result};
use flumen_taps::Taps;
use futures::executor::block_on;
use tokio_postgres::config::{ChannelBinding, SslMode};
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Config, CopyInSink, CopyOutStream, SimpleQueryMessage, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::connection::ConnectionThread;
use super::options::ConnectOptions;
use super::tls::{TlsMode, client_config};

const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const KEEPALIVE_IDLE: Duration = Duration::from_secs(60);

/// Makes values print alike on every server, and a scan give its rows in one order. The settings
/// end with the transaction, so a pooler's other clients never get them.
const SETTINGS: &str = "SET LOCAL standard_conforming_strings = on; SET LOCAL TimeZone = 'UTC'; \
    SET LOCAL DateStyle = 'ISO, YMD'; SET LOCAL IntervalStyle = postgres; \
    SET LOCAL extra_float_digits = 3; SET LOCAL bytea_output = hex; \
    SET LOCAL synchronize_seqscans = off; SET LOCAL jit = off; \
    SET LOCAL idle_in_transaction_session_timeout = 0";

/// Dropping a session closes it, and the server then rolls its transaction back.
pub(super) struct Session {
    client: Client,
    pub(super) thread: ConnectionThread,
    taps: Taps,
}

impl Session {
    /// Connects, and starts a transaction with these statements.
    pub(super) fn begin(options: &ConnectOptions, statements: &str) -> Result<Self> {
        let (client, thread) = connect(options).map_err(|error| options.taps.redact(&error))?;
        let session = Self {
            client,
            thread,
            taps: options.taps.clone(),
        };
        session.execute(&format!("{statements}; {SETTINGS}"))?;
        Ok(session)
    }

    /// Waits for a call on the connection.
    pub(super) fn wait<T>(
        &self,
        call: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T> {
        block_on(call).map_err(|error| self.redact(&to_error(&error)))
    }

    /// An error without the secrets of the connection's URL.
    pub(super) fn redact(&self, error: &Error) -> Error {
        self.taps.redact(error)
    }

    pub(super) fn execute(&self, sql: &str) -> Result<()> {
        self.wait(self.client.batch_execute(sql))
    }

    /// The rows of a query, as text. A null is empty.
    pub(super) fn rows(&self, sql: &str) -> Result<Vec<Vec<String>>> {
        let messages = self.wait(self.client.simple_query(sql))?;
        let texts = |message: SimpleQueryMessage| {
            let SimpleQueryMessage::Row(row) = message else {
                return None;
            };
            let value = |index| row.get(index).unwrap_or_default().to_owned();
            Some((0..row.len()).map(value).collect())
        };
        Ok(messages.into_iter().filter_map(texts).collect())
    }

    /// The first row of a query with `N` columns.
    pub(super) fn row<const N: usize>(&self, sql: &str) -> Result<Option<[String; N]>> {
        let first = self.rows(sql)?.into_iter().next();
        Ok(first.and_then(|row| row.try_into().ok()))
    }

    /// Has the server parse one statement, which says what columns it returns.
    pub(super) fn describe(&self, sql: &str) -> Result<Statement> {
        self.wait(self.client.prepare(sql))
    }

    pub(super) fn copy_out(&self, query: &str) -> Result<CopyOutStream> {
        let sql = format!("COPY ({query}) TO STDOUT (FORMAT binary)");
        self.wait(self.client.copy_out(&sql))
    }

    pub(super) fn copy_in(&self, sql: &str) -> Result<CopyInSink<Bytes>> {
        self.wait(self.client.copy_in(sql))
    }
}

fn connect(options: &ConnectOptions) -> Result<(Client, ConnectionThread)> {
    let mode = TlsMode::of(options)?;
    let mut config = config(options)?;
    config.ssl_mode(match mode {
        TlsMode::Disable | TlsMode::Allow => SslMode::Disable,
        TlsMode::Prefer => SslMode::Prefer,
        _ => SslMode::Require,
    });
    let tls = MakeRustlsConnect::new(client_config(options, mode)?);
    let timeout = match options.get("connect_timeout").map(str::parse) {
        None => DEFAULT_CONNECT_TIMEOUT,
        Some(Ok(0)) => Duration::MAX,
        Some(Ok(seconds)) => Duration::from_secs(seconds),
        Some(Err(_)) => return Err(Error::mistake("`connect_timeout` is a number of seconds")),
    };
    let connecting = async move {
        let mut connected = config.connect(tls.clone()).await;
        let refusal = connected
            .as_ref()
            .err()
            .and_then(tokio_postgres::Error::code);
        if mode == TlsMode::Allow && refusal == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION)
        {
            connected = config.ssl_mode(SslMode::Prefer).connect(tls).await;
        }
        connected.map_err(|error| connect_error(&error))
    };
    ConnectionThread::start(async move {
        let late = |_| Error::io("cannot connect: the server did not answer in time");
        tokio::time::timeout(timeout, connecting)
            .await
            .map_err(late)?
    })
}

fn config(options: &ConnectOptions) -> Result<Config> {
    let required = |name: &str| {
        options.get(name).ok_or_else(|| {
            Error::mistake(format!("the URL names no `{name}`"))
                .with_hint("write `postgres://user@host/database`")
        })
    };
    let port = required("port")?.parse();
    let mut config = Config::new();
    config
        .host(required("host")?)
        .port(port.map_err(|_| Error::mistake("the URL's port is not a number"))?)
        .user(required("user")?)
        .dbname(required("dbname")?)
        .application_name(options.get("application_name").unwrap_or("flumen"))
        .keepalives_idle(KEEPALIVE_IDLE)
        .channel_binding(match options.get("channel_binding") {
            Some("disable") => ChannelBinding::Disable,
            None | Some("prefer") => ChannelBinding::Prefer,
            Some("require") => ChannelBinding::Require,
            Some(_) => {
                return Err(Error::mistake(
                    "`channel_binding` is `disable`, `prefer` or `require`",
                ));
            }
        });
    if let Some(password) = options.get("password") {
        config.password(password);
    }
    if let Some(server_options) = options.get("options") {
        config.options(server_options);
    }
    Ok(config)
}

fn connect_error(error: &tokio_postgres::Error) -> Error {
    let cause = to_error(error);
    let error = Error::io(format!("cannot connect: {}", cause.message()));
    if cause.message().contains("TLS") {
        error.with_hint(
            "set `PGSSLROOTCERT` to the certificate of the server or its authority; on a network \
             that you trust, end the URL with `?sslmode=prefer`",
        )
    } else if cause.message().contains("password") {
        error.with_hint(
            "the password is in `PGPASSWORD`, in `~/.pgpass`, or in the URL as `${env:NAME}`",
        )
    } else {
        error
    }
}

pub(super) fn to_error(error: &tokio_postgres::Error) -> Error {
    let Some(refusal) = error.as_db_error() else {
        return match std::error::Error::source(error) {
            Some(cause) => Error::io(format!("{error}: {cause}")),
            None => Error::io(error),
        };
    };
    let code = refusal.code();
    let kind = match &code.code()[..2] {
        // A table may be missing only because another flow has yet to write it.
        _ if [SqlState::UNDEFINED_TABLE, SqlState::INSUFFICIENT_PRIVILEGE].contains(code) => {
            ErrorKind::Io
        }
        "22" | "23" => ErrorKind::Data,
        "42" | "0A" | "25" => ErrorKind::Mistake,
        _ => ErrorKind::Io,
    };
    let error = match refusal.detail() {
        Some(detail) => Error::new(kind, format!("{}: {detail}", refusal.message())),
        None => Error::new(kind, refusal.message()),
    };
    match refusal.hint() {
        Some(hint) => error.with_hint(hint),
        None => error,
    }
}

/// A number that the server has printed.
pub(super) fn parse_number<T: std::str::FromStr>(text: &str) -> Result<T> {
    let unexpected = |_| Error::io(format!("the server gave `{text}` in place of a number"));
    text.parse().map_err(unexpected)
}
