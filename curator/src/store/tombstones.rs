//! What a corpus remembers of the testers and recordings that it has forgotten.
//!
//! Each member of the manifest's `forgotten` is `recording:HASH`, `superseded:HASH`, or
//! `KIND:KEY:HASH` for a hash under one of the [`Keys`].

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::{Result, bail};
use playtrace_schemas::{
    checksum::sha256_of,
    corpus::{Entry, Manifest},
};

use super::keys::Keys;

const RECORDING: &str = "recording";
const SUPERSEDED: &str = "superseded";
const TESTER: &str = "tester";
const SOURCE: &str = "source";
/// A version 2 corpus did not say which kind each hash was.
const ANY: &str = "any";

pub struct Tombstones {
    stored: BTreeSet<String>,
    keys: Keys,
    /// The kinds and key names that `stored` uses.
    keyed: BTreeSet<(String, String)>,
}

impl Tombstones {
    pub fn read(manifest: &Manifest) -> Result<Self> {
        let stored = manifest.forgotten.clone();
        let keyed: BTreeSet<_> = stored.iter().filter_map(|token| kind_and_key(token)).collect();
        let keys = if stored.is_empty() { Keys::default() } else { Keys::read()? };
        Ok(Self { stored, keys, keyed })
    }

    pub fn write(&self, manifest: &mut Manifest) {
        manifest.forgotten.clone_from(&self.stored);
    }

    /// Puts any plain hashes of a version 2 corpus under a key, and then returns the key's file.
    pub fn upgrade(&mut self) -> Result<Option<PathBuf>> {
        let plain: Vec<_> = self.stored.extract_if(.., |token| !token.contains(':')).collect();
        plain.iter().try_for_each(|digest| self.add_keyed(ANY, digest))?;
        let key = self.keyed.first().filter(|_| !plain.is_empty());
        key.map(|(_, key)| Keys::path(key)).transpose()
    }

    pub fn add_tester(&mut self, tester: &str) -> Result<()> {
        let digest = digest(TESTER, tester);
        if self.has_digest(&digest) { Ok(()) } else { self.add_keyed(TESTER, &digest) }
    }

    pub fn add_recording(&mut self, id: &str) {
        self.stored.insert(format!("{RECORDING}:{}", digest(RECORDING, id)));
    }

    /// Keeps out a plain video whose place a logged recording has taken.
    pub fn add_superseded(&mut self, id: &str) {
        self.stored.insert(format!("{SUPERSEDED}:{}", digest(RECORDING, id)));
    }

    pub fn has_superseded(&self, id: &str) -> bool {
        self.stored.contains(&format!("{SUPERSEDED}:{}", digest(RECORDING, id)))
    }

    pub fn is_empty(&self) -> bool {
        self.stored.is_empty()
    }

    /// Keeps out whatever lies where the entry's source did and names no tester.
    pub fn add_location(&mut self, entry: &Entry) -> Result<()> {
        self.add_keyed(SOURCE, &entry.origin.location)
    }

    pub fn has_tester(&self, tester: &str) -> bool {
        self.has_digest(&digest(TESTER, tester))
    }

    pub fn has_recording(&self, id: &str) -> bool {
        let digest = digest(RECORDING, id);
        self.stored.contains(&format!("{RECORDING}:{digest}")) || self.has_digest(&digest)
    }

    /// Fails if this machine lacks a key that it needs to tell whose play was forgotten.
    pub fn ensure_keys_present(&self) -> Result<()> {
        if let Some((_, key)) = self.keyed.iter().find(|(_, key)| self.keys.lacks(key)) {
            bail!(
                "the corpus has forgotten someone, and this machine lacks the key that tells whether \
                 this is their play; copy {} from the machine that made it, or, if it is lost, \
                 create an empty file of that name and forget those testers again",
                Keys::path(key)?.display()
            );
        }
        Ok(())
    }

    /// Whether a tester, a recording or a location with this digest is forgotten.
    pub fn has_digest(&self, digest: &str) -> bool {
        let under = |(kind, key): &(String, String)| {
            Some(format!("{kind}:{key}:{}", self.keys.hash(key, digest)?))
        };
        // A shard reads a version 2 corpus without upgrading it.
        self.stored.contains(digest)
            || self.keyed.iter().filter_map(under).any(|token| self.stored.contains(&token))
    }

    fn add_keyed(&mut self, kind: &str, digest: &str) -> Result<()> {
        if self.keyed.is_empty() {
            self.keys = Keys::read()?;
        }
        let key = self.keys.choose(self.keyed.iter().map(|(_, key)| key.as_str()))?;
        let hash = self.keys.hash(&key, digest).expect("the key was just chosen");
        self.stored.insert(format!("{kind}:{key}:{hash}"));
        self.keyed.insert((kind.into(), key));
        Ok(())
    }
}

/// Returns what an entry stores in place of its source's absolute path or address.
pub fn location_digest(source: &str) -> String {
    digest(SOURCE, source)
}

fn digest(kind: &str, name: &str) -> String {
    sha256_of(format!("{kind}:{name}").as_bytes())
}

fn kind_and_key(token: &str) -> Option<(String, String)> {
    let (kind, rest) = token.split_once(':')?;
    Some((kind.into(), rest.split_once(':')?.0.into()))
}
