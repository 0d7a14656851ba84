//! The steps that one search may find, and the files that it reads.
//!
//! Filtering by mode, screen, task or flag reads a recording's steps, which would take minutes for
//! a large corpus. A search therefore applies those filters only to the recordings that it is about
//! to take hits from.

use std::{collections::HashMap, mem::take, slice, sync::Mutex};

use anyhow::Result;
use playtrace_schemas::corpus::{
    Corrections, Entry, Manifest, Selection, SelectionError, Selector, flag,
};
use playtrace_storage::{Location, Selected};
use playtrace_util::progress::Progress;
use rayon::prelude::*;

use super::{
    key_frames::{self, KeyFrame},
    query::{Hit, Search},
};
use crate::episodes::open_corpus_video;

/// This many recordings are filtered and searched at a time.
const BATCH: usize = 8;

/// A selection, divided by the cost of its filters.
pub struct Filters {
    of_recordings: Selection,
    of_steps: Selection,
}

impl Filters {
    pub fn new(selection: &Selection) -> Self {
        let mut rest = selection.clone();
        let of_steps = Selection {
            modes: take(&mut rest.modes),
            screens: take(&mut rest.screens),
            tasks: take(&mut rest.tasks),
            flags: take(&mut rest.flags),
            skip_modes: take(&mut rest.skip_modes),
            skip_screens: take(&mut rest.skip_screens),
            skip_tasks: take(&mut rest.skip_tasks),
            skip_flags: take(&mut rest.skip_flags),
            ..Selection::default()
        };
        Self { of_recordings: rest, of_steps }
    }
}

pub struct Scope<'a> {
    pub location: &'a Location,
    /// The recordings that pass the filters which need no steps.
    pub manifest: Manifest,
    pub corrections: Corrections,
    /// The names of the whole corpus's screens, by id.
    pub screen_names: HashMap<String, String>,
    pub search: &'a Search,
    pub progress: &'a dyn Progress,
    step_selector: Mutex<Selector<'a>>,
}

/// A recording that may have hits.
pub struct Candidate<'a, T> {
    pub entry: &'a Entry,
    /// None of the recording's hits scores more than this.
    pub bound: f32,
    pub details: T,
}

impl<'a> Scope<'a> {
    pub fn new(
        location: &'a Location,
        Selected { mut manifest, corrections }: Selected,
        filters: &'a Filters,
        search: &'a Search,
        progress: &'a dyn Progress,
    ) -> Result<Self> {
        let screens = manifest.recordings.iter().flat_map(|entry| &entry.screens);
        let screen_names = screens.filter_map(|own| Some((own.id.clone(), own.name.clone()?)));
        let screen_names = screen_names.collect();
        let step_selector = Selector::new(&filters.of_steps, slice::from_ref(&manifest))?.into();
        let mut selector = Selector::new(&filters.of_recordings, slice::from_ref(&manifest))?;
        selector.narrow(&mut manifest, &corrections, |file| location.verified(file))?;
        selector.finish()?;
        Ok(Self { location, manifest, corrections, screen_names, search, progress, step_selector })
    }

    /// Whether a task or a screen that the filters name is in none of the steps that were read.
    pub fn has_unseen_name(self) -> bool {
        let selector = self.step_selector.into_inner().expect("a panic ends the search");
        matches!(selector.finish(), Err(SelectionError::UnknownName { .. }))
    }

    /// Returns those of the entries that have steps which can be hits, with only those selected.
    pub fn select(&self, recordings: Vec<Entry>) -> Result<Vec<Entry>> {
        let mut manifest = Manifest { recordings, ..Manifest::default() };
        let mut selector = self.step_selector.lock().expect("a panic ends the search");
        selector.narrow(&mut manifest, &self.corrections, |file| self.location.verified(file))?;
        self.without_excluded(manifest.recordings)
    }

    /// Deselects the steps that are excluded, or that a saved correction will erase.
    pub fn without_excluded(&self, entries: Vec<Entry>) -> Result<Vec<Entry>> {
        let may_have_some = |entry: &Entry| {
            let mut saved = self.corrections.for_recording(&entry.id).iter();
            saved.any(|line| line.erase || line.exclude == Some(true))
                || entry.ledger.iter().any(|row| row.reason.as_deref() == Some(flag::EXCLUDED))
        };
        let (recordings, mut kept): (Vec<_>, Vec<_>) = entries.into_iter().partition(may_have_some);
        let mut manifest = Manifest { recordings, ..Manifest::default() };
        let selection = Selection { skip_flags: vec![flag::EXCLUDED.into()], ..Default::default() };
        let find = |file: &_| self.location.verified(file);
        Selector::new(&selection, &[])?.narrow(&mut manifest, &self.corrections, find)?;
        kept.extend(manifest.recordings);
        Ok(kept)
    }

    /// Returns the best hits, and reads only the recordings that could have one of them. `find`
    /// returns the hits within an entry's selected steps.
    pub fn best_hits<T: Sync>(
        &self,
        mut candidates: Vec<Candidate<T>>,
        find: impl Fn(&Entry, &T) -> Result<Vec<Hit>> + Sync,
    ) -> Result<Vec<Hit>> {
        let Search { limit, min_score, .. } = *self.search;
        candidates.retain(|candidate| candidate.bound >= min_score);
        candidates.sort_by(|a, b| b.bound.total_cmp(&a.bound));
        let mut hits = Vec::<Hit>::new();
        for batch in candidates.chunks(BATCH) {
            if hits.len() >= limit && hits.last().is_none_or(|last| last.score >= batch[0].bound) {
                break;
            }
            let entries = self.select(batch.iter().map(|own| own.entry.clone()).collect())?;
            let find_in = |Candidate { entry, details, .. }: &Candidate<T>| {
                let selected = entries.iter().find(|selected| selected.id == entry.id);
                selected.map_or(Ok(Vec::new()), |selected| find(selected, details))
            };
            let found: Vec<_> = batch.par_iter().map(find_in).collect::<Result<_>>()?;
            hits.extend(found.into_iter().flatten().filter(|hit| hit.score >= min_score));
            hits.sort_by(|a, b| b.score.total_cmp(&a.score));
            hits.truncate(limit);
        }
        Ok(hits)
    }

    /// Returns every picture of a recording that is described, and not only those of the index.
    pub fn all_frames(&self, entry: &Entry) -> Result<Vec<KeyFrame>> {
        match &entry.evidence {
            Some(file) => key_frames::from_evidence(&self.location.verified(file)?),
            None => key_frames::from_video(open_corpus_video(self.location, entry)?, entry),
        }
    }
}
