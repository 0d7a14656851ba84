//! Files that each cover a group of recordings, and that can be made again from the recordings' own.
//!
//! A group is the recordings whose ids' hashes begin with the same bits. Those bits are the group's
//! `prefix`. A change to one recording therefore rewrites only the files of one group.

use serde::{Deserialize, Serialize};

use super::LiveFile;

/// The tables of a group of small recordings, joined so that a glob has few files to open.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pack {
    pub prefix: String,
    /// A hash of the tables that were joined.
    pub digest: String,
    pub episodes: LiveFile,
    pub steps: LiveFile,
    pub events: LiveFile,
}

impl Pack {
    pub fn files(&self) -> [&LiveFile; 3] {
        [&self.episodes, &self.steps, &self.events]
    }
}

/// What is compared across recordings, kept so that a comparison need not read their evidence.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Index {
    /// Names the way in which the rows were computed.
    pub method: String,
    pub parts: Vec<IndexPart>,
}

impl Index {
    pub fn files(&self) -> impl Iterator<Item = &LiveFile> {
        self.parts.iter().map(|part| &part.file)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IndexPart {
    pub prefix: String,
    /// A hash of the group's evidence.
    pub digest: String,
    /// Whether every recording of the group has a row.
    pub is_whole: bool,
    pub file: LiveFile,
}
