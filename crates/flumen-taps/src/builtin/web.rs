//! HTTP and HTTPS, as a source.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use flumen_base::Error;
use reqwest::header::{self, HeaderName};
use reqwest::{Client, Response, StatusCode};

use crate::hash::StreamHasher;
use crate::net::retry::{busy, retry};
use crate::net::runtime::block_on;
use crate::net::{ReadAhead, Spools, http};
use crate::source::changed;
use crate::{Entry, Node, Server, Source, Tap, Version};

pub(super) struct WebTap {
    site: Arc<Site>,
    spools: Spools,
}

struct Site {
    client: Client,
    scheme: String,
    host: String,
    user: Option<String>,
    password: Option<String>,
}

#[derive(Clone)]
struct Page {
    site: Arc<Site>,
    path: String,
}

/// What the reply to a request for the first byte shows. HEAD would not do: a signed URL allows only GET.
enum Probe {
    Absent,
    Ranged(u64, Version),
    /// The server sends only the whole page, but says enough about it to tell a change.
    Whole(u64, Version),
    /// The page has to be fetched to be known.
    Opaque,
}

struct Download {
    file: File,
    size: u64,
    stated: Version,
    hashed: Version,
}

impl WebTap {
    pub fn new(server: &Server) -> io::Result<Self> {
        let Server {
            scheme,
            host,
            user,
            password,
            ..
        } = server;
        let (scheme, host, user, password) =
            (scheme.clone(), host.clone(), user.clone(), password.clone());
        let site = Site {
            client: http::client(server)?,
            scheme,
            host,
            user,
            password,
        };
        Ok(Self {
            site: Arc::new(site),
            spools: Spools::default(),
        })
    }

    fn page(&self, path: &str) -> Page {
        Page {
            site: self.site.clone(),
            path: path.to_owned(),
        }
    }
}

impl Tap for WebTap {
    fn stat(&self, path: &str) -> io::Result<Option<Node>> {
        let (size, version) = match block_on(self.page(path).probe())? {
            Probe::Absent => return Ok(None),
            Probe::Ranged(size, version) | Probe::Whole(size, version) => (size, version),
            Probe::Opaque => {
                let Download {
                    file, size, hashed, ..
                } = block_on(self.page(path).download())?;
                self.spools.get(path, size, &hashed, || Ok(file))?;
                (size, hashed)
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
        let page = self.page(path);
        if !self.spools.holds(path, size, version)
            && matches!(block_on(page.clone().probe())?, Probe::Ranged(..))
        {
            let version = version.clone();
            return Ok(Arc::new(ReadAhead::new(size, move |range| {
                page.clone().fetch(range, version.clone())
            })));
        }
        self.spools.get(path, size, version, || {
            let download = block_on(page.download())?;
            if download.size != size || ![download.stated, download.hashed].contains(version) {
                return Err(changed("changed").into());
            }
            Ok(download.file)
        })
    }
}

impl Page {
    /// Returns the replies that say something about the page, and makes errors of the rest.
    async fn get(&self, range: Option<&Range<u64>>) -> io::Result<Response> {
        let Site {
            client,
            scheme,
            host,
            user,
            password,
        } = &*self.site;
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
        let response = request.send().await.map_err(|error| self.fault(error))?;
        let reply = format!("the server replied {}", response.status());
        match response.status() {
            StatusCode::OK | StatusCode::PARTIAL_CONTENT | StatusCode::RANGE_NOT_SATISFIABLE => {
                Ok(response)
            }
            StatusCode::NOT_FOUND | StatusCode::GONE => Ok(response),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Err(Error::io(reply)
                .with_hint("check the user, password or token in the URL")
                .into()),
            status if http::is_passing(status) => Err(busy(reply)),
            _ => Err(io::Error::other(reply)),
        }
    }

    fn fault(&self, error: reqwest::Error) -> io::Error {
        http::fault(&self.site.host, &error.without_url())
    }

    async fn probe(self) -> io::Result<Probe> {
        let response = retry(|| self.get(Some(&(0..1)))).await?;
        let version = version(&response);
        let total = text(&response, header::CONTENT_RANGE)
            .and_then(|range| range.rsplit_once('/')?.1.parse().ok());
        Ok(
            match (response.status(), total, response.content_length()) {
                (StatusCode::NOT_FOUND | StatusCode::GONE, ..) => Probe::Absent,
                // Ranges of a page that may change unseen could not be put together.
                _ if !version.is_trusted() => Probe::Opaque,
                (StatusCode::PARTIAL_CONTENT, Some(size), _) => Probe::Ranged(size, version),
                (StatusCode::OK, _, Some(size)) => Probe::Whole(size, version),
                _ => Probe::Opaque,
            },
        )
    }

    async fn fetch(self, range: Range<u64>, listed: Version) -> io::Result<Bytes> {
        retry(|| async {
            let response = self.get(Some(&range)).await?;
            if response.status() != StatusCode::PARTIAL_CONTENT || version(&response) != listed {
                return Err(changed("changed").into());
            }
            response.bytes().await.map_err(|error| self.fault(error))
        })
        .await
    }

    async fn download(self) -> io::Result<Download> {
        retry(|| async {
            let mut response = self.get(None).await?;
            if response.status() != StatusCode::OK {
                return Err(changed("was removed").into());
            }
            let (mut file, mut hasher) = (tempfile::tempfile()?, StreamHasher::default());
            while let Some(chunk) = response.chunk().await.map_err(|error| self.fault(error))? {
                file.write_all(&chunk)?;
                hasher.write(&chunk);
            }
            let hashed = Version::remote(Some(hasher.finish().to_string()), modified(&response));
            Ok(Download {
                file,
                size: hasher.size,
                stated: version(&response),
                hashed,
            })
        })
        .await
    }
}

fn text(response: &Response, name: HeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

fn modified(response: &Response) -> Option<std::time::SystemTime> {
    Some(
        chrono::DateTime::parse_from_rfc2822(text(response, header::LAST_MODIFIED)?)
            .ok()?
            .into(),
    )
}

/// A weak ETag may stay when the bytes change, so it does not count.
fn version(response: &Response) -> Version {
    let tag = text(response, header::ETAG).filter(|tag| !tag.starts_with("W/"));
    Version::remote(tag.map(str::to_owned), modified(response))
}
