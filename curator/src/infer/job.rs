//! What one `label` command is to do, and the names of its results in the `.labelling` folder.

use anyhow::Result;
use playtrace_schemas::{
    Rate,
    corpus::{Entry, InputModel},
    document::Document,
    protocol::infer::About,
    recording::PAD_BUTTONS,
};
use serde::{Deserialize, Serialize};

use crate::{
    ids::short_hash,
    pipeline::Shard,
    store::{InferenceCache, footage_key},
};

const JOB_PREFIX: &str = "job-";

/// Shards store this, so that `merge` can check and commit their results without the model.
#[derive(Serialize, Deserialize)]
pub struct Job {
    pub model: InputModel,
    pub rate: Rate,
    /// The games that the model learned from, in lower case.
    pub games: Vec<String>,
    pub audits: bool,
    pub shards: u32,
}

impl Document for Job {
    const FILE: &'static str = "job.json";
    const FORMAT: &'static str = "playtrace-label-job";
    const VERSION: u32 = 1;
    const REMEDY: &'static str = "delete it, and run a part of `playtrace label` again";
}

impl Job {
    pub fn new(about: &About, run_name: &str, audits: bool, shards: u32) -> Self {
        let has_pad_button = about.keys.iter().any(|key| PAD_BUTTONS.contains(&key.as_str()));
        let model = InputModel {
            version: about.version.clone(),
            run: run_name.into(),
            context: about.context as u32,
            has_pad: has_pad_button || !about.pad_axes.is_empty(),
            pad_axes: about.pad_axes.clone(),
        };
        Self { model, rate: about.rate, games: about.games.clone(), audits, shards }
    }

    /// Reads the jobs whose shards have started, and have not all been merged.
    pub fn read_all(cache: &InferenceCache) -> Result<Vec<Self>> {
        let read = |name: &String| {
            let path = cache.location.name().join(name);
            cache.location.read(name)?.map(|json| Self::parse(&*json, &path)).transpose()
        };
        cache.with_prefix(JOB_PREFIX).filter_map(|name| read(name).transpose()).collect()
    }

    pub fn file_name(&self) -> String {
        format!("{JOB_PREFIX}{}.json", short_hash(&self.model.version))
    }

    /// An entry's inferred input is up to date while it has this digest.
    pub fn digest(&self, entry: &Entry) -> String {
        short_hash(&format!("{} {}", footage_key(entry), self.model.version))
    }

    /// An entry's audit is up to date while it has this digest.
    pub fn audit_digest(&self, entry: &Entry) -> String {
        short_hash(&format!("{} {}", self.digest(entry), entry.labelling.corrections))
    }

    pub fn has_labelled(&self, entry: &Entry) -> bool {
        entry.inferred_input.as_ref().is_some_and(|own| own.digest == self.digest(entry))
    }

    pub fn has_audited(&self, entry: &Entry) -> bool {
        entry.input_audit.as_ref().is_some_and(|own| own.digest == self.audit_digest(entry))
    }

    /// Returns the folder of this model's results for a recording.
    pub fn folder(&self, entry: &Entry) -> String {
        format!("{}/{}/", footage_key(entry), short_hash(&self.model.version))
    }

    pub fn has_results(&self, entry: &Entry, cache: &InferenceCache) -> bool {
        cache.with_prefix(&self.folder(entry)).next().is_some()
    }

    pub fn result_name(&self, entry: &Entry, unit: Unit) -> String {
        match unit {
            Unit::Piece(number) => format!("{}{number:06}.parquet", self.folder(entry)),
            Unit::Audit => format!("{}audit-{}.json", self.folder(entry), self.audit_digest(entry)),
        }
    }

    /// A recording's pieces go to the shards in turn, so that even one long video is shared evenly.
    pub fn shard_of(&self, entry: &Entry, unit: Unit) -> Shard {
        let hash = u64::from_str_radix(&short_hash(&entry.id)[..8], 16).expect("it is hexadecimal");
        let offset = if let Unit::Piece(number) = unit { number.into() } else { 0 };
        let number = ((hash + offset) % u64::from(self.shards)) as u32 + 1;
        Shard { number, count: self.shards }
    }
}

/// A part of a recording's work whose result is one file.
#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    /// The answers for one stretch of the recording, by its number.
    Piece(u32),
    Audit,
}
