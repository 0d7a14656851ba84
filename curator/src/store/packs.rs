//! Joins the tables of small recordings, so that a query over a glob has few files to open.
//!
//! A packed recording keeps its own tables, in a folder that no documented glob reads. playtrace
//! reads those, and can make any pack again from them.

use std::collections::HashSet;

use anyhow::{Context, Result};
use arrow_array::{RecordBatch, StringArray};
use playtrace_schemas::corpus::{
    Clip, Entry, Episode, LiveFile, Manifest, Pack, Step, Table, TableWriter, column, read_batches,
};
use rayon::prelude::*;

use super::{
    EPISODES, EVENTS, STEPS, Staging,
    groups::{self, Group, Limits},
    layout::{FileKind, PACK_STEM},
};

/// A recording of up to so many steps is small. That is 14 minutes at 20 steps a second.
const MAX_SMALL_STEPS: u64 = 16_384;
/// Fewer small recordings than this are quick to read as they are.
const MIN_SMALL_RECORDINGS: usize = 64;
/// A pack is one row group of about the size that DuckDB writes. A larger one would take longer to
/// write again after a change to one recording.
const LIMITS: Limits = Limits { recordings: 1024, steps: 131_072 };

/// The batches of the episodes, steps and events tables, in that order.
type Tables = [Vec<RecordBatch>; 3];

/// Makes the packs agree with the recordings' tables, and moves each own table to where it belongs.
pub fn update(manifest: &mut Manifest, staging: &Staging) -> Result<()> {
    let is_small = |entry: &&Entry| entry.stats.steps <= MAX_SMALL_STEPS && entry.events.is_some();
    let small = manifest.recordings.iter().filter(is_small);
    let groups = match small.clone().count() >= MIN_SMALL_RECORDINGS {
        true => groups::divide(small, LIMITS),
        false => Vec::new(),
    };
    let pack = |group| update_pack(group, &manifest.packs, staging);
    let updated: Vec<_> = groups.into_par_iter().map(pack).collect::<Result<_>>()?;
    let members = updated.iter().flat_map(|(_, members)| members);
    let packed: HashSet<String> = members.map(|entry| entry.id.clone()).collect();
    manifest.packs = updated.into_iter().map(|(pack, _)| pack).collect();
    manifest.recordings.par_iter_mut().try_for_each(|entry| {
        match (packed.contains(&entry.id), entry.is_packed()) {
            (true, false) => move_tables(entry, LiveFile::PER_RECORDING, staging),
            (false, true) if has_tables(entry, staging) => move_tables(entry, "", staging),
            _ => Ok(()),
        }
    })
}

/// Whether the packs were made from just those tables that are outside the globs.
pub fn are_current(manifest: &Manifest) -> bool {
    let groups = groups::divide(manifest.recordings.iter().filter(|own| own.is_packed()), LIMITS);
    let digests = groups.iter().map(|group| group.digest(Entry::labelled_files));
    digests.eq(manifest.packs.iter().map(|pack| &*pack.digest))
}

/// Returns the group's pack, and the members that are in it. A member with a damaged table is left
/// out. Labelling has already reported it.
fn update_pack<'a>(
    mut group: Group<'a>,
    old_packs: &[Pack],
    staging: &Staging,
) -> Result<(Pack, Vec<&'a Entry>)> {
    let digest = group.digest(Entry::labelled_files);
    let is_current = |pack: &&Pack| {
        (&pack.prefix, &pack.digest) == (&group.prefix, &digest)
            && pack.files().into_iter().all(|file| staging.has(file))
    };
    if let Some(pack) = old_packs.iter().find(is_current) {
        return Ok((pack.clone(), group.members));
    }
    let mut tables = Tables::default();
    let reused = reuse_rows(&group, old_packs, staging, &mut tables)?;
    group.members.retain(|entry| {
        let read = || read_tables(entry.labelled_files(), staging);
        reused.contains(&entry.id) || read().map(|own| append(&mut tables, own)).is_ok()
    });
    let [episodes, steps, events] = tables;
    let stem = format!("{PACK_STEM}{}", group.prefix);
    let pack = Pack {
        digest: group.digest(Entry::labelled_files),
        episodes: write::<Episode>(&episodes, EPISODES, &stem, staging)?,
        steps: write::<Step>(&steps, STEPS, &stem, staging)?,
        events: write::<Clip>(&events, EVENTS, &stem, staging)?,
        prefix: group.prefix,
    };
    Ok((pack, group.members))
}

/// Copies the rows of unchanged members from the old packs, and returns those members' ids. A new
/// table is always staged outside [`LiveFile::PER_RECORDING`], so an entry that is packed is unchanged.
fn reuse_rows(
    group: &Group,
    old_packs: &[Pack],
    staging: &Staging,
    tables: &mut Tables,
) -> Result<HashSet<String>> {
    let unchanged = group.members.iter().filter(|entry| entry.is_packed());
    let unchanged: HashSet<&str> = unchanged.map(|entry| &*entry.id).collect();
    let mut reused = HashSet::new();
    for pack in old_packs.iter().filter(|pack| group.overlaps(&pack.prefix)) {
        let Ok(old) = read_tables(pack.files(), staging) else { continue };
        for (table, batches) in tables.iter_mut().zip(old) {
            for batch in batches {
                let ids = recording_ids(&batch)?;
                let mut start = 0;
                for run in
                    ids.chunk_by(|a, b| a == b || unchanged.contains(a) == unchanged.contains(b))
                {
                    if unchanged.contains(run[0]) {
                        table.push(batch.slice(start, run.len()));
                        reused.extend(run.chunk_by(|a, b| a == b).map(|same| same[0].to_owned()));
                    }
                    start += run.len();
                }
            }
        }
    }
    Ok(reused)
}

/// Returns the recording of each row.
fn recording_ids(batch: &RecordBatch) -> Result<Vec<&str>> {
    let episode_ids = column::<StringArray>(batch, "episode_id")?.iter();
    let ids = episode_ids.map(|id| Entry::id_from_episode(id?));
    ids.collect::<Option<_>>().context("a pack has a row of no episode")
}

fn read_tables<'a>(
    files: impl IntoIterator<Item = &'a LiveFile>,
    staging: &Staging,
) -> Result<Tables> {
    let mut tables = Tables::default();
    for (table, file) in tables.iter_mut().zip(files) {
        read_batches(&staging.find(file)?, None, |batch| {
            table.push(batch.clone());
            Ok(())
        })?;
    }
    Ok(tables)
}

fn append(tables: &mut Tables, more: Tables) {
    tables.iter_mut().zip(more).for_each(|(table, batches)| table.extend(batches));
}

fn write<T: Table>(
    batches: &[RecordBatch],
    kind: FileKind,
    stem: &str,
    staging: &Staging,
) -> Result<LiveFile> {
    let draft = staging.draft();
    let mut writer = TableWriter::<T>::with_row_groups(&draft, LIMITS.steps as usize)?;
    batches.iter().try_for_each(|batch| writer.push_batch(batch))?;
    writer.finish()?;
    staging.seal(&draft, kind, stem)
}

fn has_tables(entry: &Entry, staging: &Staging) -> bool {
    entry.labelled_files().all(|file| staging.has(file))
}

fn move_tables(entry: &mut Entry, folder: &str, staging: &Staging) -> Result<()> {
    for file in [&mut entry.episodes, &mut entry.steps].into_iter().chain(&mut entry.events) {
        *file = staging.relocate(file, folder)?;
    }
    Ok(())
}
