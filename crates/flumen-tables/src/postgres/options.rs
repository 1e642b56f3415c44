//! Where and how to connect: a URL, filled in from the `PG*` variables and the password file.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use flumen_base::{ContentHash, Error, Result, unknown_name};
use flumen_taps::Taps;
use percent_encoding::percent_decode_str;

use crate::table_address::is_variable;

/// The parameters of a URL, each with the variable that is its default.
const PARAMETERS: [(&str, &str); 14] = [
    ("host", "PGHOST"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
];
const DEFAULT_PORT: &str = "5432";
/// Where a server on this machine has its socket, if no host is named.
const SOCKET_FOLDERS: [&str; 2] = ["/var/run/postgresql", "/tmp"];

/// The parameters of a connection, under libpq's names. They hold secrets, so they are never shown.
#[derive(Clone)]
pub(super) struct ConnectOptions {
    values: BTreeMap<String, String>,
    pub(super) taps: Taps,
}

impl ConnectOptions {
    pub(super) fn new(url: &str, taps: &Taps) -> Result<Self> {
        let mut options = Self {
            values: BTreeMap::new(),
            taps: taps.clone(),
        };
        if is_variable(url) {
            options.read_url(&taps.fill(url)?).map_err(|_| {
                Error::mistake(format!(
                    "`{url}` holds no `postgres://` URL that Flumen can use"
                ))
            })?;
        } else {
            options.read_url(url)?;
        }
        for (name, variable) in PARAMETERS {
            options.set_default(name, taps.variable(variable));
        }
        options.set_default("port", Some(DEFAULT_PORT));
        let socket = format!(".s.PGSQL.{}", options.get("port").unwrap_or_default());
        let mut folders = SOCKET_FOLDERS.into_iter();
        let folder = folders.find(|folder| Path::new(folder).join(&socket).exists());
        options.set_default("host", folder.or(Some("localhost")));
        options.set_default("user", taps.variable("USER").or(taps.variable("LOGNAME")));
        options.set_default("dbname", options.get("user").map(String::from).as_deref());
        options.set_default("sslrootcert", taps.variable("FLUMEN_CA_FILE"));
        if options.get("password").is_none() {
            options.set_default("password", options.password_from_file().as_deref());
        }
        Ok(options)
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    /// The same for options that connect alike.
    pub(super) fn identity(&self) -> ContentHash {
        ContentHash::of_bytes(format!("{:?}", self.values).as_bytes())
    }

    /// Whether the connection stays on this machine.
    pub(super) fn is_local(&self) -> bool {
        let host = self.get("host").unwrap_or_default();
        host.starts_with('/')
            || host == "localhost"
            || host
                .parse()
                .is_ok_and(|address: IpAddr| address.is_loopback())
    }

    /// The file that a parameter names, or else the one at `default` in the home folder if there is
    /// one.
    pub(super) fn file(&self, name: &str, default: &str) -> Option<PathBuf> {
        self.get(name).map(PathBuf::from).or_else(|| {
            Some(Path::new(self.taps.variable("HOME")?).join(default)).filter(|file| file.exists())
        })
    }

    fn set_default(&mut self, name: &str, value: Option<&str>) {
        if let Some(value) = value.filter(|value| !value.is_empty()) {
            self.values
                .entry(name.into())
                .or_insert_with(|| value.into());
        }
    }

    /// The URL is split before its variables are filled in, so a password needs no escapes.
    fn read_url(&mut self, url: &str) -> Result<()> {
        let Some(("postgres" | "postgresql", rest)) = url.split_once("://") else {
            return Err(Error::mistake(
                "a `postgres` table needs a `postgres://` URL",
            ));
        };
        let (rest, parameters) = rest.split_once('?').unwrap_or((rest, ""));
        let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (server, database) = rest.split_once('/').unwrap_or((rest, ""));
        let (user, password) = split_at_colon(login);
        let (host, port) = match server
            .strip_prefix('[')
            .and_then(|rest| rest.split_once(']'))
        {
            Some((address, rest)) => (address, rest.trim_start_matches(':')),
            None => split_at_colon(server),
        };
        let parameters = parameters.split('&').filter(|pair| !pair.is_empty());
        let parameters = parameters.map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        let parts = [
            ("user", user),
            ("password", password),
            ("host", host),
            ("port", port),
            ("dbname", database),
        ];
        for (name, value) in parameters.chain(parts) {
            if PARAMETERS.iter().all(|(known, _)| *known != name) {
                return Err(unknown_name(
                    "parameter",
                    name,
                    PARAMETERS.map(|(name, _)| name),
                ));
            }
            let value = self
                .taps
                .fill(&percent_decode_str(value).decode_utf8_lossy())?;
            self.set_default(name, Some(&value));
        }
        // One variable may stand for both the host and the port.
        if let Some((host, port)) = self.get("host").and_then(|host| host.split_once(':'))
            && port.parse::<u16>().is_ok()
        {
            let both =
                [("host", host), ("port", port)].map(|(name, value)| (name.into(), value.into()));
            self.values.extend(both);
        }
        Ok(())
    }

    /// The password in the first line of the password file that matches. Like libpq, this ignores a
    /// file that other users can read.
    fn password_from_file(&self) -> Option<String> {
        let file = self.file("passfile", ".pgpass")?;
        if file.metadata().ok()?.permissions().mode() & 0o077 != 0 {
            return None;
        }
        let host = self.get("host").map(|host| {
            if host.starts_with('/') {
                "localhost"
            } else {
                host
            }
        });
        let wanted = [host, self.get("port"), self.get("dbname"), self.get("user")];
        let text = std::fs::read_to_string(file).ok()?;
        text.lines()
            .map(password_file_fields)
            .find_map(|mut fields| {
                let mut pairs = fields.iter().zip(wanted);
                let is_match =
                    pairs.all(|(field, wanted)| field == "*" || Some(&**field) == wanted);
                (is_match && fields.len() > wanted.len()).then(|| fields.swap_remove(wanted.len()))
            })
    }
}

/// Splits at the first colon that is not that of a `${env:NAME}`.
fn split_at_colon(text: &str) -> (&str, &str) {
    let mut colons = text.match_indices(':');
    match colons.find(|(at, _)| !text[..*at].ends_with("${env")) {
        Some((at, _)) => (&text[..at], &text[at + 1..]),
        None => (text, ""),
    }
}

/// Splits `host:port:database:user:password`, in which a backslash escapes the next character.
fn password_file_fields(line: &str) -> Vec<String> {
    let mut fields = Vec::new();
    let mut field = String::new();
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => field.extend(characters.next()),
            ':' => fields.push(std::mem::take(&mut field)),
            other => field.push(other),
        }
    }
    fields.push(field);
    fields
}
