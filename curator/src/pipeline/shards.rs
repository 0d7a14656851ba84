//! The corpus's `.parts` folder, which is all that the shards of a curation share.
//!
//! It holds `jobs/`, the shards' results in `receipts/`, and their files in the folders of a corpus.
//! Every file is named after what it depends on and is written whole, so a shard may die, or run
//! twice at once.

use std::{
    collections::{BTreeSet, HashMap},
    path::PathBuf,
};

use anyhow::Result;
use playtrace_schemas::{corpus::Settings, document::Document, folder::PARTS_FOLDER};
use playtrace_storage::Location;
use playtrace_util::progress::{Failure, Progress};
use serde::{Deserialize, Serialize};

use super::{
    context::{Config, Context},
    input::ScannedInput,
    work::{Shard, WorkItem, WorkList},
};
use crate::{
    ids::short_hash,
    store::LiveFiles,
    tasks::{MAX_CONCURRENT_REQUESTS, par_map},
};

const JOBS: &str = "jobs/";
/// The stored format calls a result a receipt, and a config a request.
const RESULTS: &str = "receipts/";

/// The stored form of the [`Context`] that all the shards of a curation have.
#[derive(Serialize, Deserialize)]
pub struct Job {
    /// The name of its folder. It is the same for any number of shards, so that a try with another
    /// number takes over.
    #[serde(skip)]
    pub name: String,
    pub inputs: Vec<PathBuf>,
    #[serde(rename = "request")]
    pub config: Config,
    #[serde(rename = "parts")]
    pub shards: u32,
}

impl Document for Job {
    const FILE: &'static str = "job.json";
    const FORMAT: &'static str = "playtrace-job";
    const VERSION: u32 = 1;
}

impl Job {
    pub fn new(Context { inputs, config, .. }: &Context, shards: u32) -> Result<Self> {
        let name = short_hash(&serde_json::to_string(&(inputs, config))?);
        Ok(Self { name, inputs: inputs.clone(), config: config.clone(), shards })
    }

    pub fn folder(&self) -> String {
        format!("{JOBS}{}/", self.name)
    }

    /// Returns the name of the empty file that says that a shard has finished.
    fn marker(&self, Shard { number, count }: Shard) -> String {
        format!("{}{number}-of-{count}", self.folder())
    }
}

/// What a shard found in one work item.
#[derive(Default, Serialize, Deserialize)]
pub struct ShardResult {
    pub inputs: Vec<ScannedInput>,
    pub failed: Vec<Failure>,
}

impl ShardResult {
    pub fn push(&mut self, input: Result<ScannedInput, Failure>) {
        self.inputs.extend(input.map_err(|failure| self.failed.push(failure)));
    }
}

impl Document for ShardResult {
    const FILE: &'static str = "receipt.json";
    const FORMAT: &'static str = "playtrace-receipt";
    const VERSION: u32 = 1;
}

/// Names the result for a work item as it now is, under some settings.
pub fn result_key(item: &WorkItem, stamp: &str, Settings { rate, size, .. }: Settings) -> String {
    result_prefix(item) + &short_hash(&format!("{stamp} {size} {}", rate.map_or(0, i64::from)))
}

fn result_prefix(item: &WorkItem) -> String {
    format!("{RESULTS}{:016x}-", item.hash())
}

pub struct ShardStaging {
    pub files: LiveFiles,
    /// The files that were there on opening. No file that came later is ever removed.
    names: BTreeSet<String>,
}

impl ShardStaging {
    pub fn open(corpus: &Location) -> Result<Self> {
        let location = corpus.within(PARTS_FOLDER);
        let names: BTreeSet<String> = location.list()?.into_iter().map(|(name, _)| name).collect();
        Ok(Self { files: LiveFiles::new(location, names.iter().cloned()), names })
    }

    pub fn jobs(&self) -> Result<Vec<Job>> {
        let mut jobs = Vec::new();
        for path in &self.names {
            let name = path.strip_prefix(JOBS).and_then(|rest| rest.split_once('/'));
            if let Some((name, Job::FILE)) = name {
                jobs.extend(self.read(path)?.map(|job| Job { name: name.into(), ..job }));
            }
        }
        Ok(jobs)
    }

    pub fn mark_started(&mut self, job: &Job, shard: Shard) -> Result<()> {
        self.write(&(job.folder() + Job::FILE), job)?;
        self.remove(vec![job.marker(shard)])
    }

    pub fn mark_finished(&self, job: &Job, shard: Shard) -> Result<()> {
        // The merge of an earlier try may have removed the job since this shard started.
        self.write(&(job.folder() + Job::FILE), job)?;
        self.files.location.write(&job.marker(shard), Vec::new())
    }

    pub fn has_finished(&self, job: &Job, shard: Shard) -> bool {
        self.names.contains(&job.marker(shard))
    }

    /// Prefers a result that has no failure.
    pub fn read_result(&self, key: &str) -> Result<Option<ShardResult>> {
        let names = [format!("{key}.json"), format!("{key}.failed.json")];
        names
            .iter()
            .find(|name| self.names.contains(*name))
            .map_or(Ok(None), |name| self.read(name))
    }

    /// A result with failures has a name of its own, so that it never replaces one without.
    pub fn write_result(&self, key: &str, result: &ShardResult) -> Result<()> {
        let extension = if result.failed.is_empty() { "json" } else { "failed.json" };
        self.write(&format!("{key}.{extension}"), result)
    }

    pub fn remove_job(&mut self, job: &Job) -> Result<()> {
        self.remove(self.with_prefix(&job.folder()))
    }

    /// Deletes all that waits to be merged, if `is_unwanted` holds for any input of it.
    pub fn discard_if(
        self,
        progress: &dyn Progress,
        is_unwanted: impl Fn(&ScannedInput) -> bool,
    ) -> Result<()> {
        for name in self.with_prefix(RESULTS).iter().filter(|name| name.ends_with(".json")) {
            let result = self.read::<ShardResult>(name)?.unwrap_or_default();
            if result.inputs.iter().any(&is_unwanted) {
                return self.discard(progress);
            }
        }
        Ok(())
    }

    /// Deletes all that waits to be merged, and the files of killed shards, which no result names.
    pub fn discard(mut self, progress: &dyn Progress) -> Result<()> {
        if !self.names.is_empty() {
            self.remove(self.with_prefix(""))?;
            progress.warn("parts that were not merged have been deleted; run them again");
        }
        Ok(())
    }

    /// Removes all that any shard has made of these items, under any stamp and settings.
    fn remove_results(&mut self, items: &[WorkItem]) -> Result<()> {
        let prefixes = items.iter().map(result_prefix);
        let results: Vec<String> = prefixes.flat_map(|prefix| self.with_prefix(&prefix)).collect();
        let mut names = results.clone();
        let read = |name: String| self.read::<ShardResult>(&name);
        par_map(MAX_CONCURRENT_REQUESTS, results, read, |result| {
            let inputs = result?.unwrap_or_default().inputs;
            let files = inputs.iter().flat_map(ScannedInput::encoded_files);
            names.extend(files.map(|file| file.path.clone()));
            Ok(())
        })?;
        self.remove(names)
    }

    fn with_prefix(&self, prefix: &str) -> Vec<String> {
        let later = self.names.range(prefix.to_owned()..);
        later.take_while(|name| name.starts_with(prefix)).cloned().collect()
    }

    fn read<T: Document>(&self, name: &str) -> Result<Option<T>> {
        let path = self.files.location.name().join(name);
        self.files.location.read(name)?.map(|json| T::parse(&*json, &path)).transpose()
    }

    fn write(&self, name: &str, document: &impl Document) -> Result<()> {
        self.files.location.write(name, document.to_json()?.into())
    }

    fn remove(&mut self, mut names: Vec<String>) -> Result<()> {
        names.retain(|name| self.names.remove(name));
        self.files.location.remove(names.iter().map(String::as_str))
    }
}

/// The state of merging one job, which the scan and process stages fill in.
pub struct Merge {
    pub job: Job,
    pub work: WorkList,
    pub staging: ShardStaging,
    pub shard_by_id: HashMap<String, Shard>,
    /// The work items that could be looked at.
    pub seen: Vec<WorkItem>,
    pub has_unseen_inputs: bool,
    /// Whether some shard must still run, or run again.
    pub awaits_shards: bool,
}

impl Merge {
    pub fn new(job: Job, work: WorkList, staging: ShardStaging) -> Self {
        Self {
            has_unseen_inputs: !work.unusable.is_empty(),
            job,
            work,
            staging,
            shard_by_id: HashMap::new(),
            seen: Vec::new(),
            awaits_shards: false,
        }
    }

    /// Removes what has been merged, unless the job is still incomplete.
    pub fn clean_up(mut self) -> Result<()> {
        if self.awaits_shards {
            return Ok(());
        }
        let staging = &mut self.staging;
        staging.remove_results(&self.seen)?;
        let has_results = !staging.with_prefix(RESULTS).is_empty();
        // The remaining results may be those of inputs that this machine cannot see.
        if !(has_results && self.has_unseen_inputs) {
            staging.remove_job(&self.job)?;
        }
        // The files of killed shards go only once no job can want them.
        if !has_results && staging.with_prefix(JOBS).is_empty() {
            staging.remove(staging.with_prefix(""))?;
        }
        Ok(())
    }
}

/// Returns the message for an input of which its shard left no usable result.
pub fn run_again(shard: Shard) -> String {
    match shard.count {
        1 => "it was not curated; curate it again".into(),
        _ => format!("it was not curated; run its part again, with --part {shard}, then merge"),
    }
}
