//! The read-only tap for HTTP and HTTPS.
//!
//! If the server supports ranges and gives an ETag or a time, a file is read by ranges as on S3.
//! Otherwise the file is downloaded whole, and without an ETag or a time its hash is its version.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use flumen_base::Error;
use reqwest::header;
use reqwest::{Client, Response, StatusCode};
use tokio::sync::OnceCell;

use crate::hash::StreamHasher;
use crate::net::http::{header_text, header_time, server_time};
use crate::net::retry::retry;
use crate::net::runtime::block_on;
use crate::net::{DownloadCache, ReadAhead, http};
use crate::source::changed_error;
use crate::{Entry, Node, Server, Source, Tap, Version};

pub(crate) struct WebTap {
    web: Arc<WebClient>,
    downloads: DownloadCache,
}

struct WebClient {
    client: Client,
    scheme: String,
    host: String,
    user: Option<String>,
    password: Option<String>,
}

#[derive(Clone)]
struct WebFile {
    web: Arc<WebClient>,
    path: String,
}

/// A file that is read by ranges, and must stay as it was listed.
struct RangedFile {
    file: WebFile,
    size: u64,
    version: Version,
    /// A server may ignore any request for a range. The file is then downloaded, once.
    whole: OnceCell<File>,
}

/// What a request for a file's first byte shows. A HEAD request would not do, because a signed URL
/// allows only GET.
enum ProbeResult {
    Absent,
    /// The server supports ranges.
    Ranged {
        size: u64,
        version: Version,
    },
    /// The server sends only the whole file, but its headers are enough to detect a change.
    Whole {
        size: u64,
        version: Version,
    },
    /// Only downloading the file shows its size and whether it has changed.
    Unversioned,
}

struct WebDownload {
    file: File,
    size: u64,
    /// The version according to the reply's headers.
    header_version: Version,
    /// A version made from the hash of the content.
    content_version: Version,
}

impl WebTap {
    pub fn new(server: &Server) -> io::Result<Self> {
        let web = WebClient {
            client: http::client(server, None)?,
            scheme: server.scheme.clone(),
            host: server.host.clone(),
            user: server.user.clone(),
            password: server.password.clone(),
        };
        Ok(Self {
            web: Arc::new(web),
            downloads: DownloadCache::default(),
        })
    }

    fn file(&self, path: &str) -> WebFile {
        WebFile {
            web: self.web.clone(),
            path: path.to_owned(),
        }
    }
}

impl Tap for WebTap {
    fn stat(&self, path: &str) -> io::Result<Option<Node>> {
        let (size, version) = match block_on(self.file(path).probe())? {
            ProbeResult::Absent => return Ok(None),
            ProbeResult::Ranged { size, version } | ProbeResult::Whole { size, version } => {
                (size, version)
            }
            ProbeResult::Unversioned => {
                let WebDownload {
                    file,
                    size,
                    content_version,
                    ..
                } = block_on(self.file(path).download())?;
                // The copy is cached, so that opening the file needs no second download.
                self.downloads
                    .get(path, size, &content_version, || Ok(file))?;
                (size, content_version)
            }
        };
        Ok(Some(Node::File { size, version }))
    }

    fn list(&self, _: &str, _: &dyn Fn(&str) -> bool) -> io::Result<Vec<Entry>> {
        Err(io::Error::new(
            io::ErrorKind::Unsupported,
            "a web address can only be read, one file at a time",
        ))
    }

    fn open(&self, path: &str, size: u64, version: &Version) -> io::Result<Arc<dyn Source>> {
        let file = self.file(path);
        if !self.downloads.contains(path, size, version)
            && matches!(block_on(file.clone().probe())?, ProbeResult::Ranged { .. })
        {
            let ranged = Arc::new(RangedFile {
                file,
                size,
                version: version.clone(),
                whole: OnceCell::new(),
            });
            return Ok(Arc::new(ReadAhead::new(size, move |range| {
                ranged.clone().fetch(range)
            })));
        }
        self.downloads.get(path, size, version, || {
            block_on(file.download())?.into_listed(size, version)
        })
    }
}

impl WebDownload {
    /// Returns the file if it is still as it was listed.
    fn into_listed(self, size: u64, version: &Version) -> io::Result<File> {
        let has_version = self.header_version == *version || self.content_version == *version;
        if self.size != size || !has_version {
            return Err(changed_error("changed").into());
        }
        Ok(self.file)
    }
}

impl RangedFile {
    async fn fetch(self: Arc<Self>, range: Range<u64>) -> io::Result<Bytes> {
        let length = (range.end - range.start) as usize;
        let mut bytes = BytesMut::new();
        // A server may send less than it is asked for.
        while !self.whole.initialized() {
            let rest = range.start + bytes.len() as u64..range.end;
            let Some(piece) = retry(|| self.fetch_start(&rest)).await? else {
                break;
            };
            if piece.len() == length {
                return Ok(piece);
            }
            bytes.extend_from_slice(&piece);
            if bytes.len() == length {
                return Ok(bytes.freeze());
            }
        }
        let download = async || {
            self.file
                .clone()
                .download()
                .await?
                .into_listed(self.size, &self.version)
        };
        let whole = self.whole.get_or_try_init(download).await?;
        bytes.resize(length, 0);
        whole.read_exact_at(&mut bytes, range.start)?;
        Ok(bytes.freeze())
    }

    /// Fetches at least the first byte of `range`. Returns `None` if the server sends something
    /// else of the same file.
    async fn fetch_start(&self, range: &Range<u64>) -> io::Result<Option<Bytes>> {
        let response = self.file.get(Some(range)).await?;
        let has_changed = !response.status().is_success()
            || response_version(&response) != self.version
            || total_size(&response).is_some_and(|size| size != self.size);
        if has_changed {
            return Err(changed_error("changed").into());
        }
        let Some(sent) = sent_range(&response).filter(|sent| sent.contains(&range.start)) else {
            return Ok(None);
        };
        let body = response.bytes().await;
        let body = body.map_err(|error| self.file.request_error(error))?;
        if body.len() as u64 != sent.end - sent.start {
            return Ok(None);
        }
        let end = range.end.min(sent.end);
        Ok(Some(body.slice(
            (range.start - sent.start) as usize..(end - sent.start) as usize,
        )))
    }
}

impl WebFile {
    /// Sends one GET. A reply that says something about the file, even that it is absent, is
    /// returned; any other is an error.
    async fn get(&self, range: Option<&Range<u64>>) -> io::Result<Response> {
        let WebClient {
            client,
            scheme,
            host,
            user,
            password,
        } = &*self.web;
        // Without this header, a server is free to compress its reply in any way.
        let mut request = client
            .get(format!("{scheme}://{host}{}", self.path))
            .header(header::ACCEPT_ENCODING, "identity");
        if let Some(user) = user {
            request = request.basic_auth(user, password.as_ref());
        }
        if let Some(range) = range {
            request = request.header(
                header::RANGE,
                format!("bytes={}-{}", range.start, range.end - 1),
            );
        }
        let response = request
            .send()
            .await
            .map_err(|error| self.request_error(error))?;
        let reply = format!("the server replied {}", response.status());
        match response.status() {
            status if is_whole_file(status) => Ok(response),
            StatusCode::PARTIAL_CONTENT | StatusCode::RANGE_NOT_SATISFIABLE if range.is_some() => {
                Ok(response)
            }
            StatusCode::NOT_FOUND | StatusCode::GONE => Ok(response),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Err(Error::io(reply)
                .with_hint("check the user, password or token in the URL")
                .into()),
            status if http::is_transient(status) => {
                Err(http::busy_reply_error(reply, response.headers()))
            }
            _ => Err(io::Error::other(reply)),
        }
    }

    fn request_error(&self, error: reqwest::Error) -> io::Error {
        http::request_error(&self.web.host, &error.without_url())
    }

    async fn probe(self) -> io::Result<ProbeResult> {
        let response = retry(|| self.get(Some(&(0..1)))).await?;
        let version = response_version(&response);
        let result = match (
            response.status(),
            total_size(&response),
            response.content_length(),
        ) {
            (StatusCode::NOT_FOUND | StatusCode::GONE, ..) => ProbeResult::Absent,
            // Without a version, two ranges might come from different contents.
            _ if !version.is_trusted() => ProbeResult::Unversioned,
            (StatusCode::PARTIAL_CONTENT, Some(size), _) => ProbeResult::Ranged { size, version },
            (StatusCode::OK, _, Some(size)) => ProbeResult::Whole { size, version },
            _ => ProbeResult::Unversioned,
        };
        Ok(result)
    }

    async fn download(self) -> io::Result<WebDownload> {
        retry(|| async {
            let mut response = self.get(None).await?;
            if !is_whole_file(response.status()) {
                return Err(changed_error("was removed").into());
            }
            let mut file = tempfile::tempfile()?;
            let mut hasher = StreamHasher::default();
            while let Some(chunk) = response
                .chunk()
                .await
                .map_err(|error| self.request_error(error))?
            {
                file.write_all(&chunk)?;
                hasher.write(&chunk);
            }
            let content_version = Version::remote(
                Some(hasher.finish().to_string()),
                header_time(response.headers(), header::LAST_MODIFIED),
            );
            Ok(WebDownload {
                file,
                size: hasher.size,
                header_version: response_version(&response),
                content_version,
            })
        })
        .await
    }
}

/// Whether a reply's body is the file: as it is, by way of a proxy, or empty.
fn is_whole_file(status: StatusCode) -> bool {
    matches!(status.as_u16(), 200 | 203 | 204)
}

/// The bytes that a partial reply holds, by its `Content-Range: bytes 0-9/100`.
fn sent_range(response: &Response) -> Option<Range<u64>> {
    if response.status() != StatusCode::PARTIAL_CONTENT {
        return None;
    }
    let text = header_text(response.headers(), header::CONTENT_RANGE)?;
    let (first, last) = text
        .strip_prefix("bytes ")?
        .split_once('/')?
        .0
        .split_once('-')?;
    Some(first.parse().ok()?..last.parse::<u64>().ok()?.checked_add(1)?)
}

fn total_size(response: &Response) -> Option<u64> {
    let text = header_text(response.headers(), header::CONTENT_RANGE)?;
    text.rsplit_once('/')?.1.parse().ok()
}

fn response_version(response: &Response) -> Version {
    let headers = response.headers();
    let modified = header_time(headers, header::LAST_MODIFIED);
    let by_time = Version::remote_at(None, modified, server_time(headers));
    let tag = match (header_text(headers, header::ETAG), &by_time) {
        (Some(strong), _) if !strong.starts_with("W/") => strong.to_owned(),
        // A weak ETag may stay when the bytes change, so it counts only together with a time.
        (
            Some(weak),
            Version::Time {
                modified,
                settled: true,
            },
        ) => format!("{weak} {modified}"),
        _ => return by_time,
    };
    Version::remote(Some(tag), modified)
}
