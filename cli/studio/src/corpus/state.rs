//! A corpus or one of its subsets, with all that the studio remembers about it between requests.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use playtrace_curator::changes::{ChangeKind, ChangeTotal, ChangedSpan};
use playtrace_schemas::{Rate, corpus::Correction};
use serde::Serialize;

use super::{jobs::Jobs, reader::Reader, summary::Summaries};
use crate::folder::{FileStamp, Folder};

pub struct Corpus {
    pub reader: Arc<Reader>,
    pub summaries: Arc<Summaries>,
    /// This is also locked while a correction is saved, so that tabs take turns and no job starts.
    pub job: Mutex<Option<ApplyJob>>,
    /// The corrections that this studio has removed, so that undo can restore them.
    pub removed: Mutex<Vec<Correction>>,
    pub jobs: Jobs,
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
    pub fn new(folder: Folder) -> Self {
        Self::with_reader(Reader::new(folder))
    }

    pub fn subset(&self, name: &str) -> Self {
        Self::with_reader(self.reader.subset(name))
    }

    fn with_reader(reader: Reader) -> Self {
        let reader = Arc::new(reader);
        let summaries = Arc::new(Summaries::new(reader.clone()));
        let jobs = Jobs::default();
        Self { reader, summaries, job: Mutex::default(), removed: Mutex::default(), jobs }
    }
}
