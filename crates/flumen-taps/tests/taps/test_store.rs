//! A fixture: an empty folder on some store, with short methods to fill and read it.

use std::any::Any;
use std::io::Write;
use std::path::{Path, PathBuf};

use flumen_base::Result;
use flumen_taps::{
    Address, ContentHash, FolderUpdate, ListedFile, Manifest, ManifestPart, PreparedSink,
    Published, Staging, StoredFile, Taps,
};
use serde_json::json;

pub struct TestStore {
    pub taps: Taps,
    pub root: Address,
    /// The servers and folders that must outlive the test.
    _resources: Box<dyn Any>,
}

impl TestStore {
    pub fn new(url: &str, environment: Vec<(&str, String)>, resources: impl Any) -> Self {
        Self::with(Taps::with_environment(environment), url, resources)
    }

    pub fn with(taps: Taps, url: &str, resources: impl Any) -> Self {
        Self {
            taps,
            root: Address::parse(url, Path::new("/")).unwrap(),
            _resources: Box::new(resources),
        }
    }

    pub fn local() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self {
            taps: Taps::default(),
            root: Address::parse(".", folder.path()).unwrap(),
            _resources: Box::new(folder),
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

    pub fn stat(&self, name: &str) -> ListedFile {
        self.taps.stat(&self.at(name)).unwrap().unwrap()
    }

    /// Whether a file's version proves that it has not changed since `before`.
    pub fn is_unchanged(&self, name: &str, before: &ListedFile) -> bool {
        let now = self.stat(name);
        before.version.is_trusted() && (now.size, &now.version) == (before.size, &before.version)
    }

    /// The paths that a pattern lists, relative to the root.
    pub fn names(&self, pattern: &str) -> Vec<String> {
        let files = self.taps.list(&self.at(pattern)).unwrap();
        files
            .iter()
            .map(|file| file.address.relative_to(&self.root).unwrap().to_owned())
            .collect()
    }

    /// The staging files and journals, of which none should remain after publishing.
    pub fn temporary_files(&self) -> Vec<String> {
        self.names("**/{.flumen-*,.flumen-*/.*,_flumen.pending.json}")
    }

    pub fn content(&self, file: &ListedFile) -> Result<Vec<u8>> {
        let mut bytes = vec![0; file.size as usize];
        self.taps.open(file)?.read_at(0, &mut bytes)?;
        Ok(bytes)
    }

    /// The content of each file that a pattern lists.
    pub fn texts(&self, pattern: &str) -> Vec<String> {
        let files = self.taps.list(&self.at(pattern)).unwrap();
        files
            .iter()
            .map(|file| String::from_utf8(self.content(file).unwrap()).unwrap())
            .collect()
    }

    pub fn upload(&self, staging: &Staging, content: &[u8]) -> Result<StoredFile> {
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
        let ours = ours.map(|text| ContentHash::of_bytes(text.as_bytes()));
        staging.publish_file(&file, ours.as_ref())
    }

    /// Prepares a folder in which the content of each part is its own name.
    pub fn prepare_folder(
        &self,
        name: &str,
        carried: &[&str],
        new: &[&str],
    ) -> Result<PreparedSink> {
        let (staging, update) = self.plan_folder(name, carried, new)?;
        staging.prepare_folder(update)
    }

    /// Stages the new parts of a folder, and reads its present manifest.
    pub fn plan_folder(
        &self,
        name: &str,
        carried: &[&str],
        new: &[&str],
    ) -> Result<(Staging, FolderUpdate)> {
        let staging = self.taps.stage(&self.at(name))?;
        let mut staged = Vec::new();
        for &part in new {
            staged.push((part.to_owned(), self.upload(&staging, part.as_bytes())?));
        }
        let update = FolderUpdate {
            previous: self.taps.manifest(&self.at(name))?,
            manifest: manifest(&[carried, new].concat()),
            staged,
            set_aside: Vec::new(),
        };
        Ok((staging, update))
    }

    pub fn publish_folder(&self, name: &str, carried: &[&str], new: &[&str]) -> Result<Published> {
        self.prepare_folder(name, carried, new)?.commit()
    }
}

pub fn manifest(names: &[&str]) -> Manifest {
    let part = |&name: &&str| ManifestPart {
        name: name.to_owned(),
        size: name.len() as u64,
        hash: ContentHash::of_bytes(name.as_bytes()),
        rows: 1,
        origin: json!({"input": name}),
        content: None,
    };
    Manifest {
        content: json!({"format": "csv"}),
        inputs: json!(names),
        parts: names.iter().map(part).collect(),
    }
}

/// Pseudo-random bytes with a prime period, so that reading the wrong range gives different ones.
pub fn test_bytes(length: usize) -> Vec<u8> {
    let period: Vec<u8> = (0..65_521_u32)
        .map(|n| (n.wrapping_mul(2_654_435_761) >> 24) as u8)
        .collect();
    let mut bytes = period.repeat(length.div_ceil(period.len()));
    bytes.truncate(length);
    bytes
}

/// Asserts that `result` is an error that contains all these words, and returns its text.
#[track_caller]
pub fn assert_error<T>(result: Result<T>, words: &[&str]) -> String {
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
