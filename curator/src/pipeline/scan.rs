//! Stage 1: identifies each input, from its own files or from the result that a shard left of it.

use anyhow::{Result, anyhow};
use playtrace_util::progress::Failure;
use rayon::prelude::*;

use super::{
    context::Context,
    input::{FileHashes, ScannedInput, StampIndex},
    known_videos::KnownVideos,
    shards::{Merge, ShardResult, result_key, run_again},
    transaction::Transaction,
    video_rate::VideoRates,
    work::{WorkItem, WorkList},
};
use crate::{
    diagnostics::Warnings,
    tasks::{MAX_CONCURRENT_REQUESTS, catch_panic, par_map},
};

/// Returns the inputs in a fixed order, since the first of several equal copies is the one to keep.
/// Also returns the rates that these inputs give to plain videos.
pub fn scan(
    context: &Context,
    txn: &mut Transaction,
    merge: Option<&mut Merge>,
) -> Result<(Vec<ScannedInput>, VideoRates)> {
    if let Some(merge) = merge {
        let video_rates = VideoRates::new(&txn.manifest, &merge.work.items);
        return Ok((read_results(merge, txn)?, video_rates));
    }
    let work = WorkList::discover(context, &txn.manifest);
    let video_rates = VideoRates::new(&txn.manifest, &work.items);
    Ok((hash_inputs(work, txn), video_rates))
}

/// Hashes only the inputs whose files have been touched since they entered the corpus.
fn hash_inputs(work: WorkList, txn: &mut Transaction) -> Vec<ScannedInput> {
    let Transaction { manifest, tombstones, workers, failed, progress, .. } = txn;
    progress.stage("checking", 0, work.items.len() as u64);
    let stamps = StampIndex::new(&manifest.recordings);
    let hashes = FileHashes::default();
    let known_videos = KnownVideos::new(&manifest.recordings, tombstones);
    let identify = |item: &WorkItem| {
        let input = item.as_local().expect("inputs in buckets go through a shard");
        let scanned =
            catch_panic(|| match stamps.inputs(&item.stamp()?).unwrap_or_default().pop() {
                Some(untouched) => Ok(untouched.with_reader(input)),
                None => {
                    let mut scanned = ScannedInput::read(input, &hashes)?;
                    known_videos.recognise(&mut scanned, &hashes).map(|()| scanned)
                }
            });
        progress.advance("");
        scanned.map_err(|cause| item.failure(cause))
    };
    let results = work.items.par_iter().with_max_len(1).map(identify);
    let results: Vec<_> = workers.pool.install(|| results.collect());
    failed.extend(work.unusable);
    results.into_iter().flat_map(|result| result.map_err(|failure| failed.push(failure))).collect()
}

fn read_results(merge: &mut Merge, txn: &mut Transaction) -> Result<Vec<ScannedInput>> {
    let Transaction { manifest, failed, progress, .. } = txn;
    let Merge { job, work, staging, .. } = merge;
    failed.append(&mut work.unusable);
    progress.stage("checking", 0, work.items.len() as u64);
    let stamps = StampIndex::new(&manifest.recordings);
    let find_result = |item: &WorkItem, stamp: String| -> Result<Option<ShardResult>> {
        let result = staging.read_result(&result_key(item, &stamp, manifest.settings))?;
        Ok(result.or_else(|| Some(ShardResult { inputs: stamps.inputs(&stamp)?, failed: vec![] })))
    };
    let look_up = |(index, item): (usize, WorkItem)| {
        let lookup = catch_panic(|| item.stamp()).map(|stamp| find_result(&item, stamp));
        progress.advance("");
        (index, item, lookup)
    };
    let mut lookups = Vec::new();
    par_map(MAX_CONCURRENT_REQUESTS, work.items.drain(..).enumerate(), look_up, |lookup| {
        lookups.push(lookup);
        Ok(())
    })?;
    lookups.sort_by_key(|(index, ..)| *index);

    let warnings = Warnings::new(*progress);
    let mut inputs = Vec::new();
    for (_, item, lookup) in lookups {
        let Ok(result) = lookup.map_err(|cause| failed.push(item.failure(cause))) else {
            merge.has_unseen_inputs = true;
            continue;
        };
        let name = item.name();
        let shard = item.shard(job.shards);
        match result? {
            Some(result) => {
                let ids = result.inputs.iter().map(|input| input.id.clone());
                merge.shard_by_id.extend(ids.map(|id| (id, shard)));
                inputs.extend(result.inputs);
                failed.extend(result.failed);
            }
            None if staging.has_finished(job, shard) => {
                let fault = "is new or changed since its part ran, and waits for the next curation";
                warnings.add("late", &name, format!("{name} {fault}"));
            }
            None => {
                failed.push(Failure::new(name, &anyhow!(run_again(shard))));
                merge.awaits_shards = true;
            }
        }
        merge.seen.push(item);
    }
    Ok(inputs)
}
