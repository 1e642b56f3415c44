//! The front door: everything that can be done with an address.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::{fmt, io};

use flumen_base::{Error, Result};

use crate::builtin::{self, local};
use crate::publish::Survey;
use crate::server::Environment;
use crate::store::Store;
use crate::{
    Address, ContentHash, Listed, Lock, Manifest, Server, Source, Staging, Stored, Tap, Upload,
    Version, listing,
};

type Connect = dyn Fn(&Server) -> io::Result<Arc<dyn Tap>> + Send + Sync;

/// The taps that are known, by URL scheme. Clones share their connections.
#[derive(Clone)]
pub struct Taps {
    schemes: BTreeMap<String, Arc<Connect>>,
    environment: Arc<Environment>,
    stores: Arc<Mutex<HashMap<String, Store>>>,
}

impl Default for Taps {
    /// The built-in taps, with the process's environment.
    fn default() -> Self {
        let is_text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        Self::with_environment(std::env::vars_os().filter_map(is_text))
    }
}

impl Taps {
    /// The built-in taps, which take secrets and settings from these variables instead of the process's.
    pub fn with_environment(
        variables: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        let variables = variables
            .into_iter()
            .map(|(name, value)| (name.into(), value.into()))
            .collect();
        let environment = Arc::new(Environment::new(variables));
        let mut taps = Self {
            schemes: BTreeMap::new(),
            environment,
            stores: Arc::default(),
        };
        builtin::register(&mut taps);
        taps
    }

    /// Serves `url_scheme://` URLs, or local paths for `file`. `connect` is called once for each server.
    pub fn register<T: Tap + 'static>(
        &mut self,
        url_scheme: &str,
        connect: impl Fn(&Server) -> io::Result<T> + Send + Sync + 'static,
    ) -> &mut Self {
        self.schemes.insert(
            url_scheme.to_ascii_lowercase(),
            Arc::new(move |server| Ok(Arc::new(connect(server)?))),
        );
        self.stores = Arc::default();
        self
    }

    fn store(&self, address: &Address) -> Result<Store> {
        let mut stores = self.stores.lock().unwrap();
        if let Some(store) = stores.get(address.server()) {
            return Ok(store.clone());
        }
        let context = |error: Error| {
            self.environment
                .scrub(&error)
                .context(format_args!("cannot use `{address}`"))
        };
        let server = Server::new(address.server(), &self.environment).map_err(context)?;
        let connect = self.schemes.get(&server.scheme).ok_or_else(|| {
            let known: Vec<_> = self.schemes.keys().map(String::as_str).collect();
            let unknown = Error::mistake(format!("there is no tap for `{}://`", server.scheme));
            context(unknown.with_hint(format!("the taps are {}", known.join(", "))))
        })?;
        let tap = connect(&server).map_err(|error| context(error.into()))?;
        let store = Store {
            tap,
            environment: self.environment.clone(),
        };
        stores.insert(address.server().to_owned(), store.clone());
        Ok(store)
    }

    /// The files of a file, a folder with its subfolders, or a glob, in path order. No match is no error.
    ///
    /// Names that start with `.` or `_` are skipped unless the pattern spells that start out. A folder with a manifest
    /// gives just what that lists. Links are followed, but not in circles.
    pub fn list(&self, pattern: &Address) -> Result<Vec<Listed>> {
        listing::list(&self.store(pattern)?, pattern)
    }

    /// The file at this address, if there is one. A folder there is an error.
    pub fn stat(&self, file: &Address) -> Result<Option<Listed>> {
        self.store(file)?.stat(file)
    }

    /// Opens a file up to its listed size. One that has since been replaced or has shrunk is an error.
    pub fn open(&self, file: &Listed) -> Result<Arc<dyn Source>> {
        self.store(&file.address)?
            .open(&file.address, file.size, &file.version)
    }

    /// Opens a file that was just written.
    pub fn open_stored(&self, file: &Stored) -> Result<Arc<dyn Source>> {
        self.store(&file.address)?
            .open(&file.address, file.size, &Version::Unknown)
    }

    /// Starts a file, making the folders above it. It is not synced to disk: publishing does that.
    pub fn create(&self, file: &Address) -> Result<Upload> {
        self.store(file)?.create(file)
    }

    /// The whole of a small file, if it exists.
    pub fn read(&self, file: &Address) -> Result<Option<Vec<u8>>> {
        self.store(file)?.read(file)
    }

    /// Writes a small file atomically. It is not synced to disk.
    pub fn write(&self, file: &Address, bytes: &[u8]) -> Result<()> {
        self.store(file)?.write(file, bytes)
    }

    /// Removes a file, or a folder with all that is in it. An absent one is fine.
    pub fn remove(&self, file_or_folder: &Address) -> Result<()> {
        self.store(file_or_folder)?.remove(file_or_folder)
    }

    /// Reads a file to hash it.
    pub fn hash(&self, file: &Listed) -> Result<ContentHash> {
        self.store(&file.address)?.hash(file)
    }

    /// Whether two addresses name one file or folder, be it through local symbolic or hard links.
    pub fn same_place(&self, a: &Address, b: &Address) -> bool {
        a == b
            || a.local_path()
                .zip(b.local_path())
                .is_some_and(|(a, b)| local::same_place(a, b))
    }

    /// The manifest of a folder, if it has one.
    pub fn manifest(&self, folder: &Address) -> Result<Option<Manifest>> {
        Manifest::read(&self.store(folder)?, folder)
    }

    /// Those parts in a folder's manifest that exist. Unlike [`list`](Self::list), it does not mind a missing one.
    pub fn parts(&self, folder: &Address) -> Result<Vec<Listed>> {
        Ok(Survey::of(&self.store(folder)?, folder)?.parts())
    }

    /// Fails if publishing to this folder would destroy a file that its manifest does not know.
    pub fn check_folder(&self, folder: &Address) -> Result<()> {
        Survey::of(&self.store(folder)?, folder)?.check()
    }

    /// Makes a hidden folder in which to gather the next content of `sink`, and removes those of dead runs.
    pub fn stage(&self, sink: &Address) -> Result<Staging> {
        Staging::new(self.store(sink)?, sink)
    }

    /// Takes the lock of a state folder. While another run has it, this calls `on_wait` before each look, and
    /// gives up if that fails.
    pub fn lock(
        &self,
        state_folder: &Address,
        on_wait: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Lock> {
        Lock::acquire(
            &self.store(state_folder)?,
            &state_folder.join("lock"),
            on_wait,
        )
    }
}

impl fmt::Debug for Taps {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.schemes.keys()).finish()
    }
}
