//! The read-only tap for HTTP and HTTPS.
//!
//! If the server supports ranges and gives an ETag or a time, a file is read by ranges as on S3.
//! Otherwise the file is downloaded whole, and without an ETag or a time its hash is its version.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use flumen_base::Error;
use reqwest::header::{self, HeaderName};
use reqwest::{Client, Response, StatusCode};

use crate::hash::StreamHasher;
use crate::net::retry::{busy_error, retry};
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
            client: http::client(server)?,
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
            let version = version.clone();
            return Ok(Arc::new(ReadAhead::new(size, move |range| {
                file.clone().fetch(range, version.clone())
            })));
        }
        self.downloads.get(path, size, version, || {
            let download = block_on(file.download())?;
            let has_version =
                download.header_version == *version || download.content_version == *version;
            if download.size != size || !has_version {
                return Err(changed_error("changed").into());
            }
            Ok(download.file)
        })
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
        let mut request = client.get(format!("{scheme}://{host}{}", self.path));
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
            StatusCode::OK | StatusCode::PARTIAL_CONTENT | StatusCode::RANGE_NOT_SATISFIABLE => {
                Ok(response)
            }
            StatusCode::NOT_FOUND | StatusCode::GONE => Ok(response),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Err(Error::io(reply)
                .with_hint("check the user, password or token in the URL")
                .into()),
            status if http::is_transient(status) => Err(busy_error(reply)),
            _ => Err(io::Error::other(reply)),
        }
    }

    fn request_error(&self, error: reqwest::Error) -> io::Error {
        http::request_error(&self.web.host, &error.without_url())
    }

    async fn probe(self) -> io::Result<ProbeResult> {
        let response = retry(|| self.get(Some(&(0..1)))).await?;
        let version = response_version(&response);
        let total_size = header_text(&response, header::CONTENT_RANGE)
            .and_then(|range| range.rsplit_once('/')?.1.parse().ok());
        let result = match (response.status(), total_size, response.content_length()) {
            (StatusCode::NOT_FOUND | StatusCode::GONE, ..) => ProbeResult::Absent,
            // Without a version, two ranges might come from different contents.
            _ if !version.is_trusted() => ProbeResult::Unversioned,
            (StatusCode::PARTIAL_CONTENT, Some(size), _) => ProbeResult::Ranged { size, version },
            (StatusCode::OK, _, Some(size)) => ProbeResult::Whole { size, version },
            _ => ProbeResult::Unversioned,
        };
        Ok(result)
    }

    async fn fetch(self, range: Range<u64>, listed: Version) -> io::Result<Bytes> {
        retry(|| async {
            let response = self.get(Some(&range)).await?;
            if response.status() != StatusCode::PARTIAL_CONTENT
                || response_version(&response) != listed
            {
                return Err(changed_error("changed").into());
            }
            response
                .bytes()
                .await
                .map_err(|error| self.request_error(error))
        })
        .await
    }

    async fn download(self) -> io::Result<WebDownload> {
        retry(|| async {
            let mut response = self.get(None).await?;
            if response.status() != StatusCode::OK {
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
            let content_version =
                Version::remote(Some(hasher.finish().to_string()), last_modified(&response));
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

fn header_text(response: &Response, name: HeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

fn last_modified(response: &Response) -> Option<std::time::SystemTime> {
    let text = header_text(response, header::LAST_MODIFIED)?;
    let time = chrono::DateTime::parse_from_rfc2822(text).ok()?;
    Some(time.into())
}

/// A weak ETag may stay when the bytes change, so it does not count.
fn response_version(response: &Response) -> Version {
    let tag = header_text(response, header::ETAG).filter(|tag| !tag.starts_with("W/"));
    Version::remote(tag.map(str::to_owned), last_modified(response))
}
