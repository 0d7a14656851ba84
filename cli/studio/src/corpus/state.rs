//! A corpus or one of its subsets, with all that the studio remembers about it between requests.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{Arc, Mutex, Weak},
};

use playtrace_curator::changes::{ChangeKind, ChangeTotal, ChangedSpan};
use playtrace_schemas::{
    Rate,
    corpus::{Correction, Manifest},
};
use serde::Serialize;
use serde_json::Value;

use super::{jobs::Jobs, reader::Reader, summary::Summaries};
use crate::folder::{FileStamp, Folder};

pub struct Corpus {
    pub reader: Arc<Reader>,
    pub summaries: Arc<Summaries>,
    /// The paths of the studio's command line. A clip uses only a source recording under one of them.
    pub studio_paths: Arc<[PathBuf]>,
    /// This is also locked while a correction is saved, so that tabs take turns and no job starts.
    pub job: Mutex<Option<ApplyJob>>,
    /// The corrections that this studio has removed, so that undo can restore them.
    pub removed: Mutex<Vec<Correction>>,
    pub jobs: Jobs,
    pub last_list: Mutex<Option<CachedList>>,
}

/// The list that was read last, which is kept so that turning its pages reads no table.
#[derive(Clone)]
pub struct CachedList {
    /// The rows hold for as long as these three stay the same.
    pub query: Vec<(String, String)>,
    pub version: String,
    pub manifest: Weak<Manifest>,
    pub rows: Arc<dyn Rows>,
}

/// The rows of a list of any kind.
pub trait Rows: Send + Sync {
    fn count(&self) -> usize;
    /// Returns up to `count` rows as a JSON array.
    fn page(&self, first: usize, count: usize) -> Value;
}

/// The state of the latest job that applies the corrections to the tables.
#[derive(Clone, Serialize)]
#[serde(tag = "state", rename_all = "lowercase")]
pub enum ApplyJob {
    Running {
        stage: String,
        done: u64,
        total: u64,
    },
    Failed {
        error: String,
        #[serde(skip)]
        manifest: Option<FileStamp>,
    },
    Done(ApplyReport),
}

/// What a finished job changed.
#[derive(Clone, Serialize)]
pub struct ApplyReport {
    pub relabelled: usize,
    pub faults: Vec<String>,
    pub totals: BTreeMap<ChangeKind, ChangeTotal>,
    pub changes: Vec<ShownChange>,
}

#[derive(Clone, Serialize)]
pub struct ShownChange {
    #[serde(flatten)]
    pub change: ChangedSpan,
    pub footage: String,
    pub rate: Rate,
}

impl Corpus {
    pub fn new(folder: Folder, studio_paths: Arc<[PathBuf]>) -> Self {
        Self::with_reader(Reader::new(folder), studio_paths)
    }

    pub fn subset(&self, name: &str) -> Self {
        Self::with_reader(self.reader.subset(name), self.studio_paths.clone())
    }

    fn with_reader(reader: Reader, studio_paths: Arc<[PathBuf]>) -> Self {
        let reader = Arc::new(reader);
        let summaries = Arc::new(Summaries::new(reader.clone()));
        Self {
            reader,
            summaries,
            studio_paths,
            job: Mutex::default(),
            removed: Mutex::default(),
            jobs: Jobs::default(),
            last_list: Mutex::default(),
        }
    }
}
