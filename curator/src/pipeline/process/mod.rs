//! Stage 3: turns each pending input into an entry whose files are staged, either by encoding it or
//! by importing what a shard has encoded.

mod encoder;
mod plain_copies;
mod replacement;
pub mod shard;

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result};
use playtrace_schemas::corpus::{Entry, Manifest};

use super::{
    context::Context,
    plan::PendingInput,
    relabel::relabel,
    shards::{Merge, run_again},
    transaction::Transaction,
    video_rate::VideoRates,
};
use crate::{
    diagnostics::Warnings,
    profiles::Profiles,
    store::packs,
    subsets,
    tasks::{MAX_CONCURRENT_REQUESTS, catch_panic, par_map},
};
use encoder::Encoder;
use plain_copies::PlainCopies;
use replacement::ensure_may_replace;

/// A kill costs this much finished work, besides the recordings that are being encoded.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(10);
/// Where a commit is slow, the next one waits this many times as long as it took.
const WORK_PER_CHECKPOINT: u32 = 20;

pub fn process(
    pending: Vec<PendingInput>,
    video_rates: &VideoRates,
    context: &Context,
    txn: &mut Transaction,
    merge: Option<&mut Merge>,
) -> Result<()> {
    let plain_copies = PlainCopies::new(&pending, context.progress);
    let mut entries = match merge {
        Some(merge) => import_all(pending, context, txn, merge)?,
        None => encode_all(pending, &plain_copies, video_rates, context, txn)?,
    };
    upsert(&mut entries, &mut txn.manifest, &mut txn.encoded_ids);
    if !plain_copies.is_empty() {
        plain_copies.remove(
            &txn.encoded_ids,
            &mut txn.manifest,
            &mut txn.tombstones,
            &txn.store,
        )?;
        txn.reload_corrections()?;
    }
    Ok(())
}

/// Commits finished entries from time to time, and returns those since the last such checkpoint.
fn encode_all(
    pending: Vec<PendingInput>,
    plain_copies: &PlainCopies,
    video_rates: &VideoRates,
    context: &Context,
    txn: &mut Transaction,
) -> Result<Vec<Entry>> {
    if !pending.is_empty() {
        // Every checkpoint must have its old recordings in line with the new settings. Those that
        // fail here may be about to be replaced, and the last commit tries them again.
        relabel(txn)?;
    }
    let Transaction {
        store, manifest, corrections, tombstones, workers, failed, encoded_ids, ..
    } = txn;
    let progress = context.progress;
    let staging = &store.staging;
    tombstones.write(manifest);
    let encoder = Encoder {
        context,
        settings: manifest.settings,
        video_rates,
        profiles: Profiles::new(manifest),
        corrections,
        workers,
        warnings: Warnings::new(progress),
    };
    let encode = |PendingInput { input, old, .. }| {
        let entry = catch_panic(|| {
            let entry = encoder.encode(&input, old.as_ref(), staging)?;
            ensure_may_replace(&entry, old.as_ref(), staging, progress).map(|()| entry)
        });
        entry.map_err(|cause| input.failure(cause))
    };
    progress.stage("curating", 0, pending.len() as u64);
    let mut next_checkpoint = Instant::now() + CHECKPOINT_INTERVAL;
    let mut entries = Vec::new();
    par_map(encoder.threads(), pending, encode, |result| {
        progress.advance("");
        entries.extend(result.map_err(|failure| failed.push(failure)));
        let now = Instant::now();
        if now >= next_checkpoint && !entries.is_empty() {
            upsert(&mut entries, manifest, encoded_ids);
            plain_copies.remove(encoded_ids, manifest, tombstones, store)?;
            manifest.recordings.sort_by(|a, b| a.id.cmp(&b.id));
            packs::update(manifest, staging)?;
            // The last commit tries again whatever fails here, and reports it.
            subsets::update(manifest, staging, workers, progress)?;
            store.commit(manifest)?;
            let interval = CHECKPOINT_INTERVAL.max(now.elapsed() * WORK_PER_CHECKPOINT);
            next_checkpoint = Instant::now() + interval;
        }
        Ok(())
    })?;
    Ok(entries)
}

fn import_all(
    pending: Vec<PendingInput>,
    context: &Context,
    txn: &mut Transaction,
    merge: &mut Merge,
) -> Result<Vec<Entry>> {
    txn.store.journal_imports(pending.iter().flat_map(|pending| pending.input.encoded_files()))?;
    let staging = &txn.store.staging;
    let import = |PendingInput { mut input, old, .. }| {
        let remedy = || run_again(merge.shard_by_id[&input.id]);
        let imported = input.encoded.take().with_context(remedy).and_then(|entry| {
            let copied =
                entry.files().try_for_each(|file| staging.import(file, &merge.staging.files));
            copied.with_context(remedy).map(|()| *entry)
        });
        let is_lost = imported.is_err();
        let entry = imported.and_then(|mut entry| {
            entry.source = input.name.clone();
            entry.origin = input.origin.clone();
            context.config.inherit_overrides(&mut entry, old.as_ref());
            ensure_may_replace(&entry, old.as_ref(), staging, context.progress).map(|()| entry)
        });
        (entry.map_err(|cause| input.failure(cause)), is_lost)
    };
    context.progress.stage("merging", 0, pending.len() as u64);
    let mut entries = Vec::new();
    par_map(MAX_CONCURRENT_REQUESTS, pending, import, |(result, is_lost)| {
        context.progress.advance("");
        entries.extend(result.map_err(|failure| txn.failed.push(failure)));
        merge.awaits_shards |= is_lost;
        Ok(())
    })?;
    Ok(entries)
}

/// Moves entries into the manifest, in place of any with their ids.
fn upsert(entries: &mut Vec<Entry>, manifest: &mut Manifest, encoded_ids: &mut HashSet<String>) {
    if entries.is_empty() {
        return;
    }
    let ids: HashSet<String> = entries.iter().map(|entry| entry.id.clone()).collect();
    manifest.recordings.retain(|old| !ids.contains(&old.id));
    manifest.recordings.append(entries);
    encoded_ids.extend(ids);
    // The clips and the duplicates depend on every recording, so the last commit finds them again.
    manifest.clips = None;
    manifest.duplicates_digest.clear();
}
