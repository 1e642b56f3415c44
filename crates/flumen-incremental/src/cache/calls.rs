//! Which saved results of Python functions are still of use.
//!
//! Tasks write those results themselves, into a folder for each function, and report the entries
//! that they use. An entry is kept for as long as some flow has a *claim* to it.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use flumen_base::{ContentHash, Error, Result, VersionedFile, digest};
use flumen_taps::{Address, Taps};

const FORMAT: VersionedFile = VersionedFile {
    kind: "claims",
    version: 1,
};
/// A listing of the saved work leaves out a name that starts with `_`.
const FOLDER: &str = "_calls";
const CLAIMS_FILE: &str = "claims";

/// The entries of each function that a flow uses.
pub type CallClaims = BTreeMap<ContentHash, BTreeSet<ContentHash>>;
/// By the flows' names. A function is known here by the name of its folder.
type ClaimsByFlow = BTreeMap<String, CallClaims>;

/// The saved results of the functions of one cascade. A function is known by a hash of its code.
pub struct CallStore {
    taps: Taps,
    folder: Address,
    epoch: &'static str,
    /// The flows whose claims count.
    flows: BTreeSet<String>,
    reuses: bool,
}

impl CallStore {
    pub(super) fn new(
        taps: Taps,
        saved_work: &Address,
        epoch: &'static str,
        flows: BTreeSet<String>,
        reuses: bool,
    ) -> Self {
        Self {
            taps,
            folder: saved_work.join(FOLDER),
            epoch,
            flows,
            reuses,
        }
    }

    /// The folder of a function's entries.
    pub fn folder_of(&self, function: ContentHash) -> Result<Address> {
        Ok(self.folder.join(&self.name_of(function)?.to_string()))
    }

    /// Notes the functions that flows are about to call. What those save then outlasts a run that
    /// fails or is killed, and is yet removed in the end.
    pub fn claim(&self, functions: &[(&str, ContentHash)]) -> Result<()> {
        if functions.is_empty() {
            return Ok(());
        }
        let old = self.load()?;
        if old.is_none() {
            self.taps.remove(&self.folder)?;
        }
        let mut claims = old.clone().unwrap_or_default();
        for &(flow, function) in functions {
            let own = claims.entry(flow.into()).or_default();
            own.entry(self.name_of(function)?).or_default();
            if !self.reuses {
                self.taps.remove(&self.folder_of(function)?)?;
            }
        }
        self.save_if_changed(old.as_ref(), &claims)
    }

    /// Replaces the claims of flows that have just been built, and removes what has none left.
    pub fn keep_only(&self, built: &[(&str, CallClaims)]) -> Result<()> {
        let Some(old) = self.load()? else {
            return Ok(());
        };
        let mut claims = old.clone();
        claims.retain(|flow, _| self.flows.contains(flow));
        let mut called = BTreeSet::new();
        for (flow, functions) in built {
            let mut own = CallClaims::new();
            for (&function, entries) in functions {
                own.insert(self.name_of(function)?, entries.clone());
            }
            called.extend(own.keys().copied());
            claims.insert((*flow).into(), own);
        }
        claims.retain(|_, own| !own.is_empty());

        let known = BTreeSet::from_iter(old.values().flat_map(CallClaims::keys));
        for name in known {
            let folder = self.folder.join(&name.to_string());
            let users = Vec::from_iter(claims.values().filter_map(|own| own.get(name)));
            if users.is_empty() {
                self.taps.remove(&folder)?;
            } else if called.contains(name) {
                let entries = users.into_iter().flatten();
                self.remove_others(&folder, &entries.map(ToString::to_string).collect())?;
            }
        }
        self.save_if_changed(Some(&old), &claims)
    }

    /// The files of an entry have its name, and perhaps an extension.
    fn remove_others(&self, folder: &Address, entries: &HashSet<String>) -> Result<()> {
        for file in self.taps.list(folder)? {
            let entry = file.address.name().split('.').next().unwrap_or_default();
            if !entries.contains(entry) {
                self.taps.remove(&file.address)?;
            }
        }
        Ok(())
    }

    fn name_of(&self, function: ContentHash) -> Result<ContentHash> {
        digest(&(self.epoch, function))
    }

    /// Returns `None` if the file is missing or damaged.
    fn load(&self) -> Result<Option<ClaimsByFlow>> {
        let file = self.folder.join(CLAIMS_FILE);
        let bytes = self.taps.read(&file)?.unwrap_or_default();
        let json = FORMAT.decode(&file, &bytes)?;
        Ok(json.and_then(|json| serde_json::from_slice(json).ok()))
    }

    fn save_if_changed(&self, old: Option<&ClaimsByFlow>, claims: &ClaimsByFlow) -> Result<()> {
        if old == Some(claims) {
            return Ok(());
        }
        let json = serde_json::to_vec(claims).map_err(Error::internal)?;
        let file = self.folder.join(CLAIMS_FILE);
        self.taps.write(&file, &FORMAT.encode(&json))
    }
}
