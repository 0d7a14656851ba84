//! `curate`: takes inputs into a corpus.

use std::{
    collections::{HashMap, HashSet},
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};
use playtrace_schemas::{
    corpus::{Entry, Manifest},
    folder::is_remote,
};
use playtrace_util::progress::Progress;

use crate::{
    Failure, Options, Report,
    annotate::Annotator,
    commands::correct::pin_modes,
    guarded, parts,
    profiles::Profiles,
    read::Reader,
    request::Request,
    source_names::SourceNames,
    sources,
    store::Store,
    survey::{self, Held, Surveyed},
    threads::side_by_side,
    update::Update,
};

/// What a kill can cost, beside the recordings in hand.
const COMMIT_EVERY: Duration = Duration::from_secs(10);

/// An input, and the entry that it is to replace.
pub type Newcomer = (Surveyed, Option<Entry>);

/// Adds the inputs to the corpus at `out`. A bad input is reported, and stops no other.
pub fn curate(options: &Options, progress: &dyn Progress) -> Result<Report> {
    let (Options { inputs, out, jobs, .. }, request) = (options, Request::of(options)?);
    if inputs.is_empty() {
        let mut update = Update::begin(Store::open(out)?, *jobs, progress)?;
        request.apply_to_every_entry(&mut update.manifest)?;
        update.apply(&request);
        return update.finish();
    } else if inputs.iter().chain([out]).any(|path| is_remote(path)) {
        return parts::curate_as_one(options, progress);
    }
    let mut update = Update::begin(Store::open_or_create(out)?, *jobs, progress)?;
    update.apply(&request);
    let names = SourceNames::below(inputs);
    let (inputs, unusable) =
        sources::search(inputs, &request.camera_choice(&update.manifest), progress);
    update.failed.extend(unusable);
    let (stored, mut known) = (&update.manifest.recordings, Vec::new());
    for input in update.workers.pool.install(|| survey::identify(inputs, stored, progress)) {
        input.map_or_else(|failure| update.failed.push(failure), |input| known.push(input));
    }
    let (current, newcomers) = admit(known, &names, &request, &mut update)?;
    if !newcomers.is_empty() {
        update.prepare_for_early_commits()?;
    }
    read_all(newcomers, &request, &mut update)?;
    conclude(update, current)
}

/// Of the inputs that belong in the corpus, each once: how many it has, and the others.
pub fn admit(
    mut known: Vec<Surveyed>,
    names: &SourceNames,
    request: &Request,
    update: &mut Update,
) -> Result<(usize, Vec<Newcomer>)> {
    known.iter_mut().for_each(|input| names.label(input));
    survey::name_testers(&known, &mut update.manifest.recordings);
    leave_out_forgotten(&mut known, request, update);
    leave_out_model_play(&mut known, request, update);
    let Update { store, manifest, failed, progress, named, .. } = update;
    let admitted = survey::without_copies(known, &manifest.recordings, failed, *progress);

    let held = Held::of(&manifest.recordings);
    request.ensure_profile_merges_no_games(admitted.iter().filter_map(|input| held.own(input)))?;
    named.extend(admitted.iter().map(|input| input.id.clone()));
    let (mut current, mut newcomers) = (0, Vec::new());
    let profiles = &Profiles::of(manifest);
    let Manifest { recordings, settings, .. } = manifest;
    let places: HashMap<_, _> = recordings.iter().map(|entry| entry.id.clone()).zip(0..).collect();
    let is_current = |input: &Surveyed, old: &Entry| {
        let rules = input.rules(Some(old), request, profiles);
        input.is_current_in(old, &rules, *settings, &store.staging)
    };
    for input in admitted {
        match places.get(&input.id).map(|&place| &mut recordings[place]) {
            Some(old) if is_current(&input, old) => {
                (old.source, old.origin) = (input.name, input.origin);
                request.apply_to_entry(old);
                current += 1;
            }
            old => newcomers.push((input, old.cloned())),
        }
    }
    newcomers.iter().flat_map(|(_, old)| old).try_for_each(|old| pin_modes(old, update))?;
    Ok((current, newcomers))
}

/// Whatever is a copy of a forgotten tester's recording goes too, even if the corpus has it already.
fn leave_out_forgotten(inputs: &mut Vec<Surveyed>, request: &Request, update: &mut Update) {
    let Update { manifest, tombstones, failed, progress, .. } = update;
    for input in inputs.iter() {
        if tombstones.has_tester(&input.origin.tester) {
            input.content_id.iter().for_each(|id| tombstones.add_recording(id));
        }
    }
    manifest.recordings.retain(|entry| !tombstones.has_tester(&entry.tester));
    let found = inputs.len();
    inputs.retain(|input| !tombstones.has_input(input, request.tester.as_ref()));
    if inputs.len() < found {
        let forgotten = found - inputs.len();
        progress.note(&format!("recordings left out because they were forgotten: {forgotten}"));
    }
    let held = Held::of(&manifest.recordings);
    inputs.retain(|input| {
        let checked =
            if held.own(input).is_some() { Ok(()) } else { tombstones.ensure_can_check() };
        checked.map_err(|cause| failed.push(Failure::new(&input.source, &cause))).is_ok()
    });
}

fn leave_out_model_play(inputs: &mut Vec<Surveyed>, request: &Request, update: &mut Update) {
    const REMEDY: &str = "give --model-play to train on it";
    let held = Held::of(&update.manifest.recordings);
    let is_unwanted =
        |input: &mut Surveyed| input.is_unwanted_model_play(request) && held.own(input).is_none();
    let left_out: Vec<Surveyed> = inputs.extract_if(.., is_unwanted).collect();
    if inputs.is_empty() {
        let cause = anyhow!("a model played it; {REMEDY}");
        update.failed.extend(left_out.iter().map(|input| Failure::new(&input.source, &cause)));
    } else if !left_out.is_empty() {
        let count = left_out.len();
        update
            .progress
            .note(&format!("recordings left out as a model's own play: {count}; {REMEDY}"));
    }
}

/// `current` inputs needed no reading.
pub fn conclude(update: Update, current: usize) -> Result<Report> {
    let encoded = update.fresh.len();
    if current + encoded == 0 && !update.failed.is_empty() {
        return Ok(update.abandon());
    }
    Ok(Report { curated: current + encoded, encoded, ..update.finish()? })
}

fn read_all(newcomers: Vec<Newcomer>, request: &Request, update: &mut Update) -> Result<()> {
    update.tombstones.write(&mut update.manifest);
    let Update { store, manifest, corrections, workers, failed, progress, fresh, .. } = update;
    let (profiles, settings) = (Profiles::of(manifest), manifest.settings);
    let annotator = Annotator {
        staging: &store.staging,
        profiles: &profiles,
        corrections,
        split_by: settings.split_by,
    };
    let reader = Reader { request, annotator, settings, workers, progress: *progress };
    progress.stage("curating", 0, newcomers.len() as u64);
    let read = |(input, old): Newcomer| {
        guarded(|| reader.read(&input, old.as_ref())).map_err(|cause| input.failure(cause))
    };
    let (mut due, mut done) = (Instant::now() + COMMIT_EVERY, Vec::new());
    side_by_side(reader.threads(), newcomers, read, |result| {
        progress.advance("");
        result.map_or_else(|failure| failed.push(failure), |entry| done.push(entry));
        if Instant::now() >= due && !done.is_empty() {
            due = Instant::now();
            enter(&mut done, manifest, fresh);
            store.commit(manifest)?;
            due = Instant::now() + COMMIT_EVERY.max(due.elapsed() * 20);
        }
        Ok(())
    })?;
    enter(&mut done, manifest, fresh);
    Ok(())
}

/// Moves entries into the manifest, in place of any with their ids.
pub fn enter(entries: &mut Vec<Entry>, manifest: &mut Manifest, fresh: &mut HashSet<String>) {
    if entries.is_empty() {
        return;
    }
    let ids: HashSet<String> = entries.iter().map(|entry| entry.id.clone()).collect();
    manifest.recordings.retain(|old| !ids.contains(&old.id));
    manifest.recordings.append(entries);
    fresh.extend(ids);
    // Both depend on every recording, and are made again at the end.
    (manifest.clips, manifest.duplicates_digest) = Default::default();
}
