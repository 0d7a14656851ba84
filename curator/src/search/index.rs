//! The index of key frames, which lets a search see a whole corpus without reading its evidence.

use std::collections::HashMap;

use anyhow::Result;
use playtrace_schemas::corpus::{Entry, IndexPart, Manifest};
use rayon::prelude::*;

use super::{
    key_frames::{self, KeyFrame},
    scope::Scope,
};
use crate::store::{Staging, index};

const NAME: &str = "key-frames";
/// Raise this when the same evidence would have other key frames, to index every corpus again.
const METHOD_VERSION: &str = "1";
/// Searching more steps than this without an index takes long enough to need a word.
const MAX_QUICK_STEPS: u64 = 200_000;

/// Gives the index a row for each recording that lacks one.
pub fn update(manifest: &mut Manifest, staging: &Staging) -> Result<()> {
    index::update(manifest, staging, NAME, METHOD_VERSION, &|entry| {
        let frames = key_frames::from_evidence(&staging.find_evidence(entry)?)?;
        Ok(key_frames::to_bytes(&key_frames::thin(&frames, entry)))
    })
}

/// Calls `visit` with the key frames of each of the `entries` that has pictures, and returns the
/// results in the same order. An older corpus has no index, so its key frames are worked out.
pub fn map<'a, T: Send>(
    scope: &Scope,
    entries: &'a [Entry],
    visit: impl Fn(&Entry, Vec<KeyFrame>) -> T + Sync,
) -> Result<Vec<(&'a Entry, T)>> {
    let entries: Vec<&Entry> = entries.iter().filter(|entry| entry.video.is_some()).collect();
    // Two recordings may have the very same evidence.
    let mut by_evidence = HashMap::<&str, Vec<usize>>::new();
    for (at, entry) in entries.iter().enumerate() {
        entry
            .evidence
            .iter()
            .for_each(|file| by_evidence.entry(&file.sha256).or_default().push(at));
    }
    let visit_part = |part: &IndexPart| {
        let mut results = Vec::new();
        for row in index::read_part(&scope.location.verified(&part.file)?)? {
            for &at in by_evidence.get(&*row.evidence).into_iter().flatten() {
                results.push((at, visit(entries[at], key_frames::from_bytes(&row.data))));
            }
        }
        Ok(results)
    };
    let index = scope.manifest.indexes.get(NAME).filter(|index| index.method == METHOD_VERSION);
    let parts = index.map_or(&[][..], |index| &index.parts);
    // The recordings of a damaged part are searched like those that have no row.
    let visit_if_intact = |part| Result::<_>::ok(visit_part(part));
    let indexed: Vec<_> = parts.par_iter().filter_map(visit_if_intact).collect();
    let mut results: HashMap<usize, T> = indexed.into_iter().flatten().collect();

    let missing: Vec<usize> = (0..entries.len()).filter(|at| !results.contains_key(at)).collect();
    let is_slow = missing.iter().map(|&at| entries[at].stats.steps).sum::<u64>() > MAX_QUICK_STEPS;
    if is_slow {
        scope.progress.note(&format!(
            "recordings that are not in the corpus's index, and are slow to search: {}; `playtrace \
             curate --out CORPUS` indexes all but those that only a subset still has",
            missing.len()
        ));
        scope.progress.stage("searching", 0, missing.len() as u64);
    }
    let visit_missing = |at: usize| {
        let frames = key_frames::thin(&scope.all_frames(entries[at])?, entries[at]);
        if is_slow {
            scope.progress.advance("");
        }
        Ok((at, visit(entries[at], frames)))
    };
    results.extend(missing.into_par_iter().map(visit_missing).collect::<Result<Vec<_>>>()?);
    let numbered = entries.iter().enumerate();
    Ok(numbered.filter_map(|(at, &entry)| Some((entry, results.remove(&at)?))).collect())
}
