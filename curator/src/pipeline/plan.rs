//! Stage 2: decides which inputs belong in the corpus, and which of those must be encoded.
//!
//! A recording enters once, however many copies of it there are, so that no two splits share it.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
};

use anyhow::{Result, anyhow};
use playtrace_schemas::corpus::{Correction, Corrections, Entry, StepTime, read_columns};
use playtrace_util::progress::Failure;

use super::{
    context::Context,
    input::{EntryIndex, ScannedInput, SourceNames},
    known_videos::ensure_no_play_returns,
    rules,
    transaction::Transaction,
    video_rate::VideoRates,
};
use crate::{
    profiles::Profiles,
    sources::{known_folders, name_list},
    store::Tombstones,
};

/// An input that is new or has changed.
pub struct PendingInput {
    pub input: ScannedInput,
    /// The entry that it is to replace.
    pub old: Option<Entry>,
    /// The ids of the plain videos for which it brings a log, and whose place it takes.
    pub plain_copy_ids: Vec<String>,
}

/// Returns the inputs to process. An unchanged input needs no more than a new name and the new
/// options, which its entry gets here.
pub fn plan(
    mut inputs: Vec<ScannedInput>,
    video_rates: &VideoRates,
    context: &Context,
    txn: &mut Transaction,
) -> Result<Vec<PendingInput>> {
    let Transaction { store, manifest, corrections, tombstones, failed, .. } = txn;
    let config = &context.config;
    let names = SourceNames::new(&context.inputs);
    inputs.iter_mut().for_each(|input| names.assign(input));
    known_folders::remember(inputs.iter().map(|input| (&*input.source, &*input.name)));
    fill_in_testers(&inputs, &mut manifest.recordings);
    // Any copy of a forgotten tester's recording goes too, even if the corpus already has it.
    let forgotten = inputs.iter().filter(|input| tombstones.has_tester(&input.origin.tester));
    let content_ids: Vec<&String> = forgotten.flat_map(|input| &input.content_id).collect();
    content_ids.iter().for_each(|id| tombstones.add_recording(id));
    manifest.recordings.retain(|entry| !tombstones.has_tester(&entry.tester));

    let entries = EntryIndex::new(&manifest.recordings);
    let mut filter = Filter { context, entries: &entries, failed };
    filter.drop_forgotten(&mut inputs, tombstones);
    filter.drop_model_play(&mut inputs);
    filter.drop_copies(&mut inputs);
    filter.drop_returning_play(&mut inputs, tombstones, corrections);
    note_plain_videos(&inputs, context);
    // A profile with a misspelt name would make several games into one, and mask them all for good.
    let named: Vec<&Entry> = inputs.iter().filter_map(|input| entries.same_id(input)).collect();
    if named.iter().any(|entry| entry.game != named[0].game) {
        config.ensure_profile_matches(&named)?;
    }
    txn.input_ids.extend(inputs.iter().map(|input| input.id.clone()));

    let profiles = Profiles::new(manifest);
    let mut unchanged = HashMap::new();
    let mut pending = Vec::new();
    for input in inputs {
        let old = entries.predecessor(&input);
        let rules = rules::from_profiles(&input, old, config, &profiles);
        let is_current =
            |old| input.is_up_to_date(old, &rules, manifest.settings, video_rates, &store.staging);
        if old.is_some_and(is_current) {
            unchanged.insert(input.id.clone(), input);
        } else {
            let plain_copy_ids =
                entries.plain_copies(&input).iter().map(|own| own.id.clone()).collect();
            pending.push(PendingInput { input, old: old.cloned(), plain_copy_ids });
        }
    }
    txn.unchanged = unchanged.len();
    for entry in &mut manifest.recordings {
        let Some(input) = unchanged.remove(&entry.id) else { continue };
        entry.source = input.name;
        entry.origin = input.origin;
        config.apply_to_entry(entry);
    }
    pending.iter().flat_map(|input| &input.old).try_for_each(|old| pin_modes(old, txn))?;
    Ok(pending)
}

/// A video may lack its log by mistake, so the user hears of each.
fn note_plain_videos(inputs: &[ScannedInput], context: &Context) {
    let videos = inputs.iter().filter(|input| input.is_plain_video());
    let count = videos.clone().count();
    if count > 0 {
        context.progress.note(&format!(
            "videos with no input log: {count} ({}). --game names their game, and `playtrace label` \
             infers their input. Any chat or typing that they show is kept",
            name_list(videos.map(|input| &input.name))
        ));
    }
}

/// Fills in an entry's missing tester from an input that has the same `content_id`.
fn fill_in_testers(inputs: &[ScannedInput], entries: &mut [Entry]) {
    let testers: HashMap<_, _> = inputs
        .iter()
        .filter(|input| !input.origin.tester.is_empty())
        .filter_map(|input| Some((input.content_id.as_ref()?, &*input.origin.tester)))
        .collect();
    for entry in entries.iter_mut().filter(|entry| entry.tester.is_empty()) {
        entry.tester.extend(entry.content_id.as_ref().and_then(|id| testers.get(id).copied()));
    }
}

/// Drops the inputs that do not belong in the corpus, and says why.
struct Filter<'a> {
    context: &'a Context<'a>,
    entries: &'a EntryIndex<'a>,
    failed: &'a mut Vec<Failure>,
}

impl Filter<'_> {
    fn drop_forgotten(&mut self, inputs: &mut Vec<ScannedInput>, tombstones: &Tombstones) {
        let Context { config, progress, .. } = self.context;
        let count = inputs.extract_if(.., |input| input.is_forgotten(tombstones, config)).count();
        if count > 0 {
            progress.note(&format!("recordings left out because they were forgotten: {count}"));
        }
        let count = inputs.extract_if(.., |input| input.is_superseded(tombstones)).count();
        if count > 0 {
            progress
                .note(&format!("videos left out as they were curated with their logs: {count}"));
        }
        if let Err(cause) = tombstones.ensure_keys_present() {
            let new = inputs.extract_if(.., |input| self.entries.same_id(input).is_none());
            self.failed.extend(new.map(|input| Failure::new(&input.source, &cause)));
        }
    }

    fn drop_returning_play(
        &mut self,
        inputs: &mut Vec<ScannedInput>,
        tombstones: &Tombstones,
        corrections: &Corrections,
    ) {
        inputs.retain(|input| {
            let checked = ensure_no_play_returns(input, self.entries, tombstones, corrections);
            checked.map_err(|cause| self.failed.push(input.failure(cause))).is_ok()
        });
    }

    fn drop_model_play(&mut self, inputs: &mut Vec<ScannedInput>) {
        const REMEDY: &str = "give --model-play to train on it";
        let Context { config, progress, .. } = self.context;
        let is_unwanted =
            |input: &mut ScannedInput| input.is_unwanted_model_play(self.entries, config);
        let dropped: Vec<ScannedInput> = inputs.extract_if(.., is_unwanted).collect();
        let count = dropped.len();
        if inputs.is_empty() {
            let cause = anyhow!("a model played it; {REMEDY}");
            self.failed.extend(dropped.iter().map(|input| Failure::new(&input.source, &cause)));
        } else if count > 0 {
            progress.note(&format!("recordings left out as a model's own play: {count}; {REMEDY}"));
        }
    }

    /// Keeps the best copy of each recording. The criteria, in order, are that it has its video, is
    /// the largest, has its own name, and lies where the corpus's entry came from.
    fn drop_copies(&mut self, inputs: &mut Vec<ScannedInput>) {
        let mut ranked: Vec<(usize, &ScannedInput)> = inputs.iter().enumerate().collect();
        ranked.sort_by_key(|(_, input)| {
            let is_renamed = input.content_id.as_ref() == Some(&input.id);
            let old_stamp = self.entries.same_id(input).map(|entry| &entry.origin.stamp);
            let is_elsewhere = old_stamp != Some(&input.origin.stamp);
            (!input.has_video, Reverse(input.origin.bytes), is_renamed, is_elsewhere)
        });
        let note_copy = |copy: &ScannedInput, original: &str| {
            let note = format!("{} is a copy of {original}, and counts once", copy.title());
            self.context.progress.note(&note)
        };
        let mut best_by_id = HashMap::<&String, &ScannedInput>::new();
        let mut kept = HashSet::new();
        for (index, input) in ranked {
            if let Some(best) = input.ids().find_map(|id| best_by_id.get(id)) {
                let shares_rows = best.content_id.is_some() && best.content_id == input.content_id;
                if shares_rows || best.origin.digest == input.origin.digest {
                    note_copy(input, &best.source);
                } else {
                    self.failed.push(input.failure(anyhow!(
                        "it has the same id as {}, which was used, but other content; curate only one of them",
                        best.source
                    )));
                }
            } else if let Some(entry) = self.entries.original(input) {
                note_copy(input, &entry.source);
            } else {
                best_by_id.extend(input.ids().map(|id| (id, input)));
                kept.insert(index);
            }
        }
        let mut indices = 0..;
        inputs.retain(|_| indices.next().is_some_and(|index| kept.contains(&index)));
    }
}

/// Pins mode corrections to the pictures that they now cover. This must come before the recording
/// is encoded again, which can move its steps.
fn pin_modes(entry: &Entry, txn: &mut Transaction) -> Result<()> {
    let is_unpinned = |fix: &Correction| fix.mode.is_some() && fix.pictures_ns.is_none();
    if !txn.corrections.for_recording(&entry.id).iter().any(is_unpinned) {
        return Ok(());
    }
    // Encoding the recording again mends a damaged table, so the damage must not prevent that.
    let Ok(table) = txn.store.staging.find(&entry.steps) else { return Ok(()) };
    let mut times = Vec::new();
    read_columns(&table, Some(&StepTime::COLUMNS), |time: StepTime| {
        times.push(time);
        Ok(())
    })?;
    Corrections::rewrite(txn.store.folder(), |correction| {
        if correction.recording_id == entry.id {
            correction.pin_to_pictures(&times);
        }
        true
    })?;
    txn.reload_corrections()
}
