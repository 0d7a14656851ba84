//! What a recording was before each of its cuts, so that a copy of it can be told for an older one.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::contents;
use crate::{corpus::sha256_of, document::Document};

#[derive(Default, Serialize, Deserialize)]
pub struct Cuts {
    /// Each is an [`outline`].
    pub before: Vec<String>,
}

impl Document for Cuts {
    const FILE: &'static str = "cuts.json";
    const FORMAT: &'static str = "playtrace-cuts";
    const VERSION: u32 = 1;
}

impl Cuts {
    pub fn read_or_default(recording: &Path) -> Result<Self> {
        if recording.join(Self::FILE).exists() {
            Self::read(recording)
        } else {
            Ok(Self::default())
        }
    }

    /// Comes before its files change.
    pub fn add(recording: &Path) -> Result<()> {
        let mut cuts = Self::read_or_default(recording)?;
        cuts.before.push(outline(&contents(recording)?));
        cuts.write(recording)
    }
}

/// A hash of a recording's [`contents`].
pub fn outline(contents: &[(String, u64)]) -> String {
    let lines: String = contents.iter().map(|(name, bytes)| format!("{name} {bytes}\n")).collect();
    sha256_of(lines.as_bytes())[..32].into()
}
