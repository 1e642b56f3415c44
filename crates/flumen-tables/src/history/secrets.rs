//! The hashes by which a manifest shows that a secret has changed.
//!
//! History must outlive the state, so a hash cannot rest on a key that is kept anywhere but in the
//! folder. Whoever reads the manifest can therefore test a guess. As for a stored password, a salt
//! and a slow hash make each guess dear, and good for one folder only.

use std::collections::HashMap;
use std::num::NonZeroU32;

use flumen_base::ContentHash;
use ring::pbkdf2::{PBKDF2_HMAC_SHA256, derive};
use uuid::Uuid;

/// Manifests store the results, so this cannot change.
const ITERATIONS: NonZeroU32 = NonZeroU32::new(100_000).unwrap();

/// Hashes the secrets of one folder, each only once.
pub(crate) struct SecretHasher {
    salt: Option<String>,
    known: HashMap<String, ContentHash>,
}

impl SecretHasher {
    /// `salt` is the folder's, if it has one yet.
    pub(crate) fn new(salt: Option<String>) -> Self {
        Self {
            salt,
            known: HashMap::new(),
        }
    }

    /// The salt for the next manifest, once there has been a secret to hash.
    pub(crate) fn salt(&self) -> Option<String> {
        self.salt.clone()
    }

    pub(crate) fn hash(&mut self, secret: &str) -> ContentHash {
        let salt = (self.salt).get_or_insert_with(|| Uuid::new_v4().simple().to_string());
        *self.known.entry(secret.into()).or_insert_with(|| {
            let mut derived = [0; 32];
            derive(
                PBKDF2_HMAC_SHA256,
                ITERATIONS,
                salt.as_bytes(),
                secret.as_bytes(),
                &mut derived,
            );
            ContentHash::of_bytes(&derived)
        })
    }

    /// What a manifest holds in place of a secret parameter's value.
    pub(crate) fn hide(&mut self, value: &str) -> String {
        format!("#{}", self.hash(value))
    }
}
