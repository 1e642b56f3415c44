//! An SSH server with SFTP over a temporary folder. The user logs in to its subfolder `home`.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs::{self, File, Metadata};
use std::io;
use std::net::SocketAddr;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use russh::keys::PrivateKey;
use russh::keys::ssh_key::private::Ed25519Keypair;
use russh::server::{Auth, ChannelOpenHandle, Config, Msg, Response, Session, VerifiedPublicKey};
use russh::{Channel, ChannelId, MethodKind, MethodSet};
use russh_sftp::protocol::{
    self, Attrs, Data, FileAttributes, Handle, Name, OpenFlags, Packet, Status, StatusCode, Version,
};
use tempfile::TempDir;

use super::{Listener, PASSWORD};

/// How the server differs from OpenSSH.
#[derive(Clone, Copy, Default)]
pub struct SftpQuirks {
    /// No extensions, listings with names only, and at most 5,000 bytes for a read.
    pub is_minimal: bool,
    /// Whether a full disk is reported when a written file is closed.
    pub fails_on_close: bool,
    /// The only ways to log in, which must all be passed in this order. With none, any one will do.
    pub required_logins: &'static [MethodKind],
}

pub struct SftpServer {
    listener: Listener,
    pub root: TempDir,
    known_hosts: TempDir,
    passwords_seen: Arc<AtomicUsize>,
}

/// A key that is the same for the same `seed`.
pub fn ssh_key(seed: u8) -> PrivateKey {
    Ed25519Keypair::from_seed(&[seed; 32]).into()
}

impl SftpServer {
    pub const HOST_KEY_SEED: u8 = 1;
    pub const USER_KEY_SEED: u8 = 2;

    pub fn start(quirks: SftpQuirks) -> Self {
        let root = TempDir::new().unwrap();
        fs::create_dir(root.path().join("home")).unwrap();
        let mut config = Config::default();
        config.keys = vec![ssh_key(Self::HOST_KEY_SEED)];
        config.auth_rejection_time = Duration::ZERO;
        if let Some(first) = quirks.required_logins.get(..1) {
            config.methods = MethodSet::from(first);
        }
        let config = Arc::new(config);
        let folder = root.path().canonicalize().unwrap();
        let passwords_seen = Arc::<AtomicUsize>::default();
        let seen = passwords_seen.clone();
        let listener = Listener::start(move |socket| {
            let session = SshTestSession {
                root: folder.clone(),
                quirks,
                passwords_seen: seen.clone(),
                channel: None,
            };
            let running = russh::server::run_stream(config.clone(), socket, session);
            async { running.await?.await }
        });
        let known_hosts = TempDir::new().unwrap();
        let key = ssh_key(Self::HOST_KEY_SEED)
            .public_key()
            .to_openssh()
            .unwrap();
        // Any port will do, so that a proxy may stand in between.
        fs::write(
            known_hosts.path().join("file"),
            format!("[127.0.0.1]:* {key}\n"),
        )
        .unwrap();
        Self {
            listener,
            root,
            known_hosts,
            passwords_seen,
        }
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.address
    }

    /// The URL of a server at `address`, with a password.
    pub fn url(address: SocketAddr) -> String {
        format!("sftp://me:${{env:SFTP_PASSWORD}}@{address}")
    }

    pub fn known_hosts(&self) -> PathBuf {
        self.known_hosts.path().join("file")
    }

    pub fn environment(&self) -> Vec<(&'static str, String)> {
        vec![
            ("SFTP_PASSWORD", PASSWORD.into()),
            (
                "FLUMEN_KNOWN_HOSTS",
                self.known_hosts().display().to_string(),
            ),
        ]
    }

    /// How many passwords clients have sent.
    pub fn passwords_seen(&self) -> usize {
        self.passwords_seen.load(Ordering::Relaxed)
    }
}

struct SshTestSession {
    root: PathBuf,
    quirks: SftpQuirks,
    passwords_seen: Arc<AtomicUsize>,
    channel: Option<Channel<Msg>>,
}

impl SshTestSession {
    fn judge(&mut self, method: MethodKind, is_right: bool) -> Auth {
        let required = &mut self.quirks.required_logins;
        let has_passed = is_right && required.first().is_none_or(|&next| next == method);
        if has_passed {
            *required = required.get(1..).unwrap_or_default();
            if required.is_empty() {
                return Auth::Accept;
            }
        }
        Auth::Reject {
            proceed_with_methods: required.get(..1).map(MethodSet::from),
            partial_success: has_passed,
        }
    }
}

impl russh::server::Handler for SshTestSession {
    type Error = russh::Error;

    async fn auth_password(&mut self, _: &str, password: &str) -> Result<Auth, Self::Error> {
        self.passwords_seen.fetch_add(1, Ordering::Relaxed);
        Ok(self.judge(MethodKind::Password, password == PASSWORD))
    }

    async fn auth_publickey(
        &mut self,
        _: &str,
        key: VerifiedPublicKey<'_>,
    ) -> Result<Auth, Self::Error> {
        let known = ssh_key(SftpServer::USER_KEY_SEED);
        let is_right = key.public_key.key_data() == known.public_key().key_data();
        Ok(self.judge(MethodKind::PublicKey, is_right))
    }

    async fn auth_keyboard_interactive<'a>(
        &'a mut self,
        _: &str,
        _: &str,
        response: Option<Response<'a>>,
    ) -> Result<Auth, Self::Error> {
        let Some(mut answers) = response else {
            return Ok(Auth::Partial {
                name: "".into(),
                instructions: "".into(),
                prompts: Cow::Owned(vec![("Password: ".into(), false)]),
            });
        };
        let is_right = answers.next().is_some_and(|answer| answer == PASSWORD);
        Ok(self.judge(MethodKind::KeyboardInteractive, is_right))
    }

    async fn channel_open_session(
        &mut self,
        channel: Channel<Msg>,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> Result<(), Self::Error> {
        self.channel = Some(channel);
        reply.accept().await;
        Ok(())
    }

    async fn subsystem_request(
        &mut self,
        id: ChannelId,
        _: &str,
        session: &mut Session,
    ) -> Result<(), Self::Error> {
        session.channel_success(id)?;
        let files = SftpTestFiles {
            root: self.root.clone(),
            quirks: self.quirks,
            files: HashMap::new(),
            listings: HashMap::new(),
        };
        russh_sftp::server::run(self.channel.take().unwrap().into_stream(), files).await;
        Ok(())
    }
}

struct SftpTestFiles {
    root: PathBuf,
    quirks: SftpQuirks,
    /// The open files, with whether each is written.
    files: HashMap<String, (File, bool)>,
    /// The entries of each open folder that are still to be sent.
    listings: HashMap<String, Vec<protocol::File>>,
}

impl SftpTestFiles {
    fn real(&self, path: &str) -> PathBuf {
        match path.strip_prefix('/') {
            Some(path) => self.root.join(path),
            None => self.root.join("home").join(path),
        }
    }
}

fn status_code(error: io::Error) -> StatusCode {
    match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => StatusCode::NoSuchFile,
        _ => StatusCode::Failure,
    }
}

fn status(id: u32, result: io::Result<()>) -> Result<Status, StatusCode> {
    result.map_err(status_code)?;
    Ok(Status {
        id,
        status_code: StatusCode::Ok,
        error_message: String::new(),
        language_tag: String::new(),
    })
}

fn attributes(metadata: &Metadata) -> FileAttributes {
    FileAttributes {
        permissions: Some(metadata.mode()),
        ..metadata.into()
    }
}

impl russh_sftp::server::Handler for SftpTestFiles {
    type Error = StatusCode;

    fn unimplemented(&self) -> StatusCode {
        StatusCode::OpUnsupported
    }

    async fn init(&mut self, _: u32, _: HashMap<String, String>) -> Result<Version, StatusCode> {
        let mut version = Version::new();
        if !self.quirks.is_minimal {
            version
                .extensions
                .insert("posix-rename@openssh.com".into(), "1".into());
        }
        Ok(version)
    }

    async fn open(
        &mut self,
        id: u32,
        path: String,
        flags: OpenFlags,
        _: FileAttributes,
    ) -> Result<Handle, StatusCode> {
        let file = fs::OpenOptions::from(flags)
            .open(self.real(&path))
            .map_err(status_code)?;
        let handle = id.to_string();
        self.files
            .insert(handle.clone(), (file, flags.contains(OpenFlags::WRITE)));
        Ok(Handle { id, handle })
    }

    async fn close(&mut self, id: u32, handle: String) -> Result<Status, StatusCode> {
        self.listings.remove(&handle);
        match self.files.remove(&handle) {
            Some((_, true)) if self.quirks.fails_on_close => Err(StatusCode::Failure),
            _ => status(id, Ok(())),
        }
    }

    async fn read(
        &mut self,
        id: u32,
        handle: String,
        offset: u64,
        length: u32,
    ) -> Result<Data, StatusCode> {
        let limit = if self.quirks.is_minimal {
            5_000
        } else {
            length
        };
        let mut data = vec![0; length.min(limit) as usize];
        let count = self.files[&handle]
            .0
            .read_at(&mut data, offset)
            .map_err(status_code)?;
        data.truncate(count);
        if data.is_empty() {
            return Err(StatusCode::Eof);
        }
        Ok(Data { id, data })
    }

    async fn write(
        &mut self,
        id: u32,
        handle: String,
        offset: u64,
        data: Vec<u8>,
    ) -> Result<Status, StatusCode> {
        status(id, self.files[&handle].0.write_all_at(&data, offset))
    }

    async fn stat(&mut self, id: u32, path: String) -> Result<Attrs, StatusCode> {
        let attrs = attributes(&self.real(&path).metadata().map_err(status_code)?);
        Ok(Attrs { id, attrs })
    }

    async fn lstat(&mut self, id: u32, path: String) -> Result<Attrs, StatusCode> {
        let attrs = attributes(&self.real(&path).symlink_metadata().map_err(status_code)?);
        Ok(Attrs { id, attrs })
    }

    async fn setstat(
        &mut self,
        id: u32,
        path: String,
        attrs: FileAttributes,
    ) -> Result<Status, StatusCode> {
        let mode = attrs.permissions.filter(|_| !self.quirks.is_minimal);
        let permissions = fs::Permissions::from_mode(mode.ok_or(StatusCode::OpUnsupported)?);
        status(id, fs::set_permissions(self.real(&path), permissions))
    }

    async fn opendir(&mut self, id: u32, path: String) -> Result<Handle, StatusCode> {
        let mut listing = vec![protocol::File::dummy("."), protocol::File::dummy("..")];
        for entry in self.real(&path).read_dir().map_err(status_code)?.flatten() {
            let attrs = match entry.metadata() {
                Ok(metadata) if !self.quirks.is_minimal => attributes(&metadata),
                _ => FileAttributes::empty(),
            };
            listing.push(protocol::File::new(
                entry.file_name().to_string_lossy(),
                attrs,
            ));
        }
        let handle = id.to_string();
        self.listings.insert(handle.clone(), listing);
        Ok(Handle { id, handle })
    }

    async fn readdir(&mut self, id: u32, handle: String) -> Result<Name, StatusCode> {
        let listing = self.listings.get_mut(&handle).unwrap();
        let files = listing.split_off(listing.len().saturating_sub(3));
        if files.is_empty() {
            return Err(StatusCode::Eof);
        }
        Ok(Name { id, files })
    }

    async fn realpath(&mut self, id: u32, path: String) -> Result<Name, StatusCode> {
        let real = self.real(&path).canonicalize().map_err(status_code)?;
        let path = format!("/{}", real.strip_prefix(&self.root).unwrap().display());
        let files = vec![protocol::File::dummy(path)];
        Ok(Name { id, files })
    }

    async fn remove(&mut self, id: u32, path: String) -> Result<Status, StatusCode> {
        status(id, fs::remove_file(self.real(&path)))
    }

    async fn mkdir(
        &mut self,
        id: u32,
        path: String,
        _: FileAttributes,
    ) -> Result<Status, StatusCode> {
        status(id, fs::create_dir(self.real(&path)))
    }

    async fn rmdir(&mut self, id: u32, path: String) -> Result<Status, StatusCode> {
        status(id, fs::remove_dir(self.real(&path)))
    }

    async fn rename(&mut self, id: u32, from: String, to: String) -> Result<Status, StatusCode> {
        if self.real(&to).exists() {
            return Err(StatusCode::Failure);
        }
        status(id, fs::rename(self.real(&from), self.real(&to)))
    }

    /// The only extension is `posix-rename`, which takes two strings.
    async fn extended(&mut self, id: u32, _: String, data: Vec<u8>) -> Result<Packet, StatusCode> {
        let (length, rest) = data.split_first_chunk().unwrap();
        let (from, rest) = rest.split_at(u32::from_be_bytes(*length) as usize);
        let [from, to] = [from, &rest[4..]].map(|path| self.real(str::from_utf8(path).unwrap()));
        status(id, fs::rename(from, to)).map(Packet::Status)
    }
}
