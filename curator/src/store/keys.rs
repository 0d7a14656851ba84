//! The secret keys under which corpora remember the testers that they have forgotten.
//!
//! Ids such as `t07` are easy to guess, so any hash that a corpus could check alone would give them
//! away. The keys therefore stay in the user's configuration, and never in a corpus.

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    io::Write,
    path::PathBuf,
};

use anyhow::{Context, Result};
use playtrace_schemas::{checksum::sha256_of, text};
use uuid::Uuid;

const EXTENSION: &str = "key";

/// The keys on this machine, by their public names.
#[derive(Default)]
pub struct Keys {
    secrets: BTreeMap<String, String>,
    /// The names of empty files, by which a user says that a key is lost for good.
    lost: BTreeSet<String>,
}

impl Keys {
    pub fn read() -> Result<Self> {
        let mut keys = Self::default();
        let Some(folder) = folder().ok().filter(|folder| folder.is_dir()) else { return Ok(keys) };
        for entry in fs_err::read_dir(folder)? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == EXTENSION) {
                match text::read(&path)?.trim() {
                    "" => keys.lost.extend(path.file_stem().map(|stem| stem.display().to_string())),
                    secret => drop(keys.add(secret.into())),
                }
            }
        }
        Ok(keys)
    }

    pub fn lacks(&self, name: &str) -> bool {
        !self.secrets.contains_key(name) && !self.lost.contains(name)
    }

    /// Returns the name of a key to hash with: one of the `preferred` if this machine has it, or
    /// else any other, or else a new one.
    pub fn choose<'a>(&mut self, mut preferred: impl Iterator<Item = &'a str>) -> Result<String> {
        let first = self.secrets.keys().next().map(String::as_str);
        if let Some(name) = preferred.find(|name| self.secrets.contains_key(*name)).or(first) {
            return Ok(name.into());
        }
        let secret = format!("{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple());
        let name = self.add(secret.clone());
        store(&name, &secret).context(
            "cannot store the key that keeps forgotten testers out; set PLAYTRACE_KEYS to a folder \
             that you can write to",
        )?;
        Ok(name)
    }

    /// Returns `None` if this machine lacks the key. `digest` has a fixed length, so needs no HMAC.
    pub fn hash(&self, name: &str, digest: &str) -> Option<String> {
        Some(sha256_of(format!("{}{digest}", self.secrets.get(name)?).as_bytes()))
    }

    /// Returns the file in which the key of this name belongs.
    pub fn path(name: &str) -> Result<PathBuf> {
        Ok(folder()?.join(format!("{name}.{EXTENSION}")))
    }

    fn add(&mut self, secret: String) -> String {
        let name = sha256_of(secret.as_bytes())[..12].to_owned();
        self.secrets.insert(name.clone(), secret);
        name
    }
}

fn folder() -> Result<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let configs = variable("XDG_CONFIG_HOME").or_else(|| Some(env::home_dir()?.join(".config")));
    let folder = variable("PLAYTRACE_KEYS").or(configs.map(|root| root.join("playtrace/keys")));
    folder.context("there is no home folder; set PLAYTRACE_KEYS to a folder for playtrace's keys")
}

/// Writes through a temporary file, which only its owner can read and which keeps that mode.
fn store(name: &str, secret: &str) -> Result<()> {
    fs_err::create_dir_all(folder()?)?;
    let mut file = tempfile::NamedTempFile::new_in(folder()?)?;
    writeln!(file, "{secret}")?;
    file.as_file().sync_data()?;
    file.persist(Keys::path(name)?)?;
    Ok(())
}
