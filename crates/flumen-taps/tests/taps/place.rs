//! An empty folder on some store, and short ways to use it.

use std::any::Any;
use std::io::Write;
use std::path::{Path, PathBuf};

use flumen_base::Result;
use flumen_taps::{
    Address, ContentHash, Listed, Manifest, Part, Prepared, Published, Staging, Stored, Taps,
};
use serde_json::json;

pub struct Place {
    pub taps: Taps,
    pub root: Address,
    /// The servers and folders that must outlive the test.
    _alive: Box<dyn Any>,
}

impl Place {
    pub fn new(url: &str, environment: Vec<(&str, String)>, alive: impl Any) -> Self {
        Self::with(Taps::with_environment(environment), url, alive)
    }

    pub fn with(taps: Taps, url: &str, alive: impl Any) -> Self {
        Self {
            taps,
            root: Address::parse(url, Path::new("/")).unwrap(),
            _alive: Box::new(alive),
        }
    }

    pub fn local() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self {
            taps: Taps::default(),
            root: Address::parse(".", folder.path()).unwrap(),
            _alive: Box::new(folder),
        }
    }

    pub fn at(&self, name: &str) -> Address {
        self.root.join(name)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.at(name).local_path().unwrap().to_owned()
    }

    pub fn put(&self, name: &str, content: impl AsRef<[u8]>) {
        self.taps.write(&self.at(name), content.as_ref()).unwrap();
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.taps
            .read(&self.at(name))
            .unwrap()
            .map(|bytes| String::from_utf8(bytes).unwrap())
    }

    pub fn stat(&self, name: &str) -> Listed {
        self.taps.stat(&self.at(name)).unwrap().unwrap()
    }

    /// Whether a file is known, without reading it, to hold what it held.
    pub fn is_unchanged(&self, name: &str, before: &Listed) -> bool {
        let now = self.stat(name);
        before.version.is_trusted() && (now.size, &now.version) == (before.size, &before.version)
    }

    pub fn names(&self, pattern: &str) -> Vec<String> {
        let files = self.taps.list(&self.at(pattern)).unwrap();
        files
            .iter()
            .map(|file| file.address.relative_to(&self.root).unwrap().to_owned())
            .collect()
    }

    /// The hidden files that Flumen makes for a while.
    pub fn litter(&self) -> Vec<String> {
        self.names("**/{.flumen-*,.flumen-*/.*,_flumen.pending.json}")
    }

    pub fn content(&self, file: &Listed) -> Result<Vec<u8>> {
        let mut bytes = vec![0; file.size as usize];
        self.taps.open(file)?.read_at(0, &mut bytes)?;
        Ok(bytes)
    }

    /// What a flow would read there.
    pub fn texts(&self, pattern: &str) -> Vec<String> {
        let files = self.taps.list(&self.at(pattern)).unwrap();
        files
            .iter()
            .map(|file| String::from_utf8(self.content(file).unwrap()).unwrap())
            .collect()
    }

    pub fn upload(&self, staging: &Staging, content: &[u8]) -> Result<Stored> {
        let mut upload = self
            .taps
            .create(&staging.folder().join(&uuid::Uuid::new_v4().to_string()))?;
        upload.write_all(content)?;
        upload.finish()
    }

    pub fn publish_file(
        &self,
        name: &str,
        content: impl AsRef<[u8]>,
        ours: Option<&str>,
    ) -> Result<Published> {
        let staging = self.taps.stage(&self.at(name))?;
        let file = self.upload(&staging, content.as_ref())?;
        staging.publish_file(
            &file,
            ours.map(|text| ContentHash::of_bytes(text.as_bytes()))
                .as_ref(),
        )
    }

    /// Each part holds its own name.
    pub fn prepare_folder(&self, name: &str, carried: &[&str], new: &[&str]) -> Result<Prepared> {
        let staging = self.taps.stage(&self.at(name))?;
        let staged = new
            .iter()
            .map(|&name| Ok((name.to_owned(), self.upload(&staging, name.as_bytes())?)));
        let staged = staged.collect::<Result<Vec<_>>>()?;
        staging.prepare_folder(manifest(&[carried, new].concat()), &staged)
    }

    pub fn publish_folder(&self, name: &str, carried: &[&str], new: &[&str]) -> Result<Published> {
        self.prepare_folder(name, carried, new)?.commit()
    }
}

pub fn manifest(names: &[&str]) -> Manifest {
    let part = |&name: &&str| {
        let (size, hash) = (name.len() as u64, ContentHash::of_bytes(name.as_bytes()));
        Part {
            name: name.to_owned(),
            size,
            hash,
            rows: 1,
            origin: json!({"input": name}),
            content: None,
        }
    };
    Manifest {
        content: json!({"format": "csv"}),
        inputs: json!(names),
        parts: names.iter().map(part).collect(),
    }
}

/// Bytes in which a misplaced range shows.
pub fn noise(length: usize) -> Vec<u8> {
    let period: Vec<u8> = (0..65_521_u32)
        .map(|n| (n.wrapping_mul(2_654_435_761) >> 24) as u8)
        .collect();
    let mut bytes = period.repeat(length.div_ceil(period.len()));
    bytes.truncate(length);
    bytes
}

/// The text of the error, which must hold all these words.
#[track_caller]
pub fn refused<T>(result: Result<T>, words: &[&str]) -> String {
    let Err(error) = result else {
        panic!("expected an error with {words:?}")
    };
    let text = error.to_string();
    assert!(
        words.iter().all(|word| text.contains(word)),
        "expected {words:?} in: {text}"
    );
    text
}
