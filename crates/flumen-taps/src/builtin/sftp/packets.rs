//! The packets of SFTP version 3, as `draft-ietf-secsh-filexfer-02` defines them.

use std::io;

use bytes::{Buf, BufMut, Bytes};

const VERSION: u32 = 3;

const HAS_SIZE: u32 = 0x1;
const HAS_OWNER: u32 = 0x2;
const HAS_PERMISSIONS: u32 = 0x4;
const HAS_TIMES: u32 = 0x8;
const HAS_EXTENSIONS: u32 = 0x8000_0000;

/// The types of the requests that Flumen sends.
#[derive(Clone, Copy)]
pub(super) enum SftpCommand {
    Init = 1,
    Open = 3,
    Close = 4,
    Read = 5,
    Write = 6,
    Lstat = 7,
    SetStat = 9,
    OpenDir = 11,
    ReadDir = 12,
    Remove = 13,
    MkDir = 14,
    RmDir = 15,
    RealPath = 16,
    Stat = 17,
    Rename = 18,
    Extended = 200,
}

/// A request that is being built: a length, a type, an id, and then its fields.
pub(super) struct SftpRequest(Vec<u8>);

impl SftpRequest {
    pub fn new(command: SftpCommand) -> Self {
        Self(vec![0, 0, 0, 0, command as u8, 0, 0, 0, 0])
    }

    /// The first packet of a session, which has the version in place of an id.
    pub fn init() -> Vec<u8> {
        Self::new(SftpCommand::Init).encode(VERSION)
    }

    pub fn string(self, bytes: &[u8]) -> Self {
        let mut request = self.u32(bytes.len() as u32);
        request.0.put_slice(bytes);
        request
    }

    pub fn u32(mut self, number: u32) -> Self {
        self.0.put_u32(number);
        self
    }

    pub fn u64(mut self, number: u64) -> Self {
        self.0.put_u64(number);
        self
    }

    /// Appends a file's attributes, which set at most its permissions.
    pub fn attributes(self, permissions: Option<u32>) -> Self {
        match permissions {
            Some(permissions) => self.u32(HAS_PERMISSIONS).u32(permissions),
            None => self.u32(0),
        }
    }

    pub fn encode(mut self, id: u32) -> Vec<u8> {
        let length = self.0.len() as u32 - 4;
        self.0[..4].copy_from_slice(&length.to_be_bytes());
        self.0[5..9].copy_from_slice(&id.to_be_bytes());
        self.0
    }
}

pub(super) enum SftpReply {
    /// The answer to [`SftpRequest::init`], with the names of the server's extensions.
    Version(Vec<Bytes>),
    Status {
        code: u32,
        message: String,
    },
    Handle(Bytes),
    Data(Bytes),
    Names(Vec<(Bytes, SftpAttributes)>),
    Attributes(SftpAttributes),
}

/// What a server says of a file. It may leave out anything.
#[derive(Clone, Copy, Default)]
pub(super) struct SftpAttributes {
    pub size: Option<u64>,
    /// The type and the permissions, as in `st_mode`.
    pub mode: Option<u32>,
    /// Seconds since 1970.
    pub modified: Option<u32>,
}

impl SftpReply {
    /// Decodes a packet without its length. Also returns the id of the request that it answers.
    pub fn decode(mut packet: Bytes) -> io::Result<(u32, Self)> {
        let kind = packet.try_get_u8().map_err(|_| malformed_error())?;
        let mut fields = PacketFields(packet);
        let id = fields.u32()?;
        let reply = match kind {
            2 if id < VERSION => {
                let message = format!("the server speaks only version {id} of SFTP");
                return Err(io::Error::other(message));
            }
            2 => {
                let mut extensions = Vec::new();
                while fields.0.has_remaining() {
                    extensions.push(fields.string()?);
                    fields.string()?;
                }
                Self::Version(extensions)
            }
            101 => Self::Status {
                code: fields.u32()?,
                // Some servers send only the code.
                message: String::from_utf8_lossy(&fields.string().unwrap_or_default()).into_owned(),
            },
            102 => Self::Handle(fields.string()?),
            103 => Self::Data(fields.string()?),
            104 => {
                let mut names = Vec::new();
                for _ in 0..fields.u32()? {
                    let name = fields.string()?;
                    let _line_for_people = fields.string()?;
                    names.push((name, fields.attributes()?));
                }
                Self::Names(names)
            }
            105 => Self::Attributes(fields.attributes()?),
            _ => return Err(malformed_error()),
        };
        Ok((id, reply))
    }
}

/// The fields of a packet that have not been read yet.
struct PacketFields(Bytes);

impl PacketFields {
    fn u32(&mut self) -> io::Result<u32> {
        self.0.try_get_u32().map_err(|_| malformed_error())
    }

    fn u64(&mut self) -> io::Result<u64> {
        self.0.try_get_u64().map_err(|_| malformed_error())
    }

    fn string(&mut self) -> io::Result<Bytes> {
        let length = self.u32()? as usize;
        if length > self.0.len() {
            return Err(malformed_error());
        }
        Ok(self.0.split_to(length))
    }

    fn attributes(&mut self) -> io::Result<SftpAttributes> {
        let flags = self.u32()?;
        let mut attributes = SftpAttributes::default();
        if flags & HAS_SIZE != 0 {
            attributes.size = Some(self.u64()?);
        }
        if flags & HAS_OWNER != 0 {
            let _user_and_group = self.u64()?;
        }
        if flags & HAS_PERMISSIONS != 0 {
            attributes.mode = Some(self.u32()?);
        }
        if flags & HAS_TIMES != 0 {
            let _accessed = self.u32()?;
            attributes.modified = Some(self.u32()?);
        }
        if flags & HAS_EXTENSIONS != 0 {
            for _ in 0..self.u32()? {
                self.string()?;
                self.string()?;
            }
        }
        Ok(attributes)
    }
}

pub(super) fn malformed_error() -> io::Error {
    let error = flumen_base::Error::io("the server's reply is not SFTP");
    error
        .with_hint("check that the account's login scripts print nothing")
        .into()
}
