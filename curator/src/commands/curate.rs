//! `curate` and `merge`, which take inputs into a corpus in one process or in shards.

use std::{collections::HashMap, path::Path};

use anyhow::{Result, bail, ensure};
use playtrace_schemas::folder::{self, is_remote};
use playtrace_storage::Location;
use playtrace_util::progress::Progress;

use super::label::merge_labels;
use crate::{
    pipeline::{
        self, Context, Job, Merge, Options, Report, Shard, ShardReport, ShardStaging, WorkList,
        process_shard,
    },
    store,
};

/// Adds the inputs to the corpus at `out`. A bad input is reported, and stops no other.
pub fn curate(options: &Options, progress: &dyn Progress) -> Result<Report> {
    if options.inputs.is_empty() {
        return pipeline::refresh(&Context::new(options, progress)?);
    } else if !options.inputs.iter().chain([&options.out]).any(|path| is_remote(path)) {
        return pipeline::run(&Context::new(options, progress)?, None);
    }
    // A curation that involves a bucket runs as a single shard and its merge.
    let context = shard_context(options, progress)?;
    let corpus = Location::open(&options.out)?;
    let snapshot = store::peek(&corpus)?;
    let work = WorkList::discover(&context, &snapshot.manifest);
    let whole = Shard { number: 1, count: 1 };
    process_shard(&work.items, whole, &context, snapshot, &ShardStaging::open(&corpus)?)?;
    merge_only(&context, 1, work)
}

/// Encodes one share of the inputs for a later [`merge`], and leaves the corpus itself as it is.
pub fn curate_shard(
    options: &Options,
    shard: Shard,
    progress: &dyn Progress,
) -> Result<ShardReport> {
    let context = shard_context(options, progress)?;
    let job = Job::new(&context, shard.count)?;
    let corpus = Location::open(&options.out)?;
    let snapshot = store::peek(&corpus)?;
    let mut staging = ShardStaging::open(&corpus)?;
    staging.mark_started(&job, shard)?;
    let work = WorkList::discover(&context, &snapshot.manifest);
    let mut report = process_shard(&work.items, shard, &context, snapshot, &staging)?;
    if !report.has_unseen_inputs && work.unusable.is_empty() {
        staging.mark_finished(&job, shard)?;
    }
    report.failed.extend(work.unusable);
    Ok(report)
}

/// Commits what all shards have made. An input that none has curated is reported, and stops no other.
pub fn merge(path: &Path, jobs: Option<usize>, progress: &dyn Progress) -> Result<Report> {
    let corpus = Location::open(path)?;
    let staging = ShardStaging::open(&corpus)?;
    let mut waiting = Vec::<(Context, Job, WorkList)>::new();
    let mut first_job_by_item = HashMap::new();
    for job in staging.jobs()? {
        let inputs = job.inputs.clone();
        let config = job.config.clone();
        let context = Context { inputs, corpus: path.into(), config, jobs, progress };
        let work = WorkList::discover(&context, &store::peek(&corpus)?.manifest);
        // If two jobs ask different things of one input, neither is known to be the wanted one.
        for item in &work.items {
            let first = waiting.get(*first_job_by_item.entry(item.hash()).or_insert(waiting.len()));
            if let Some((_, other, _)) = first.filter(|(_, other, _)| other.config != job.config) {
                let parts = staging.files.location.name();
                bail!(
                    "{} has parts with different options, and nothing was changed; delete {} or {}, \
                     whichever has the job.json that is not wanted",
                    item.name(),
                    parts.join(other.folder()).display(),
                    parts.join(job.folder()).display()
                );
            }
        }
        waiting.push((context, job, work));
    }
    let mut total: Option<Report> = None;
    for (context, job, work) in waiting {
        let mut report = run_merge(&context, Merge::new(job, work, ShardStaging::open(&corpus)?))?;
        total.into_iter().for_each(|earlier| report.include(earlier));
        total = Some(report);
    }
    if let Some(mut report) = merge_labels(path, jobs, progress)? {
        total.into_iter().for_each(|earlier| report.include(earlier));
        return Ok(report);
    }
    let Some(report) = total else {
        progress.note(&format!("{} has no parts to merge", path.display()));
        return curate(&Options { out: path.into(), jobs, ..Options::default() }, progress);
    };
    Ok(report)
}

/// Merges only the `shards` that had these options, and gives up other jobs of the same inputs.
pub fn merge_job(options: &Options, shards: u32, progress: &dyn Progress) -> Result<Report> {
    let context = shard_context(options, progress)?;
    let snapshot = store::peek(&Location::open(&options.out)?)?;
    merge_only(&context, shards, WorkList::discover(&context, &snapshot.manifest))
}

fn merge_only(context: &Context, shards: u32, work: WorkList) -> Result<Report> {
    let job = Job::new(context, shards)?;
    let mut staging = ShardStaging::open(&Location::open(&context.corpus)?)?;
    let is_superseded = |other: &&Job| other.inputs == job.inputs && other.name != job.name;
    staging.jobs()?.iter().filter(is_superseded).try_for_each(|other| staging.remove_job(other))?;
    run_merge(context, Merge::new(job, work, staging))
}

fn run_merge(context: &Context, mut merge: Merge) -> Result<Report> {
    let report = pipeline::run(context, Some(&mut merge))?;
    merge.clean_up().map(|()| report)
}

/// Makes the inputs absolute, since the shards and the merge may run in different folders.
fn shard_context<'a>(options: &Options, progress: &'a dyn Progress) -> Result<Context<'a>> {
    ensure!(!options.inputs.is_empty(), "a part needs inputs; give every part the same ones");
    store::refuse_subset(&options.out)?;
    let inputs = options.inputs.iter().map(|path| folder::absolute(path));
    Ok(Context { inputs: inputs.collect::<Result<_, _>>()?, ..Context::new(options, progress)? })
}
