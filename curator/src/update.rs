//! One command's change to a corpus, which ends by redoing whatever depends on what changed.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use playtrace_schemas::{
    corpus::{CorpusSummary, Corrections, DECODED_FOLDER, Entry, Manifest, Redaction, sha256_of},
    profile::{GameIdentity, Profile},
    recording::MODEL_TESTER,
};
use playtrace_util::progress::Progress;
use rayon::prelude::*;

use crate::{
    Failure, Report,
    annotate::{Annotator, Taught, clips},
    commands::{
        forget::{Tombstones, remove_path, remove_recordings},
        rebuild::discard_set_aside,
    },
    encode::Workers,
    guarded,
    label::{Classifier, Lessons},
    privacy,
    profiles::Profiles,
    quality::duplicates,
    request::Request,
    store::{Store, migrate},
};

pub struct Update<'a> {
    pub store: Store,
    pub manifest: Manifest,
    pub corrections: Corrections,
    pub tombstones: Tombstones,
    pub workers: Workers,
    pub failed: Vec<Failure>,
    /// The ids of the recordings that this command ingested.
    pub fresh: HashSet<String>,
    /// The ids of all the recordings that this command was given as inputs.
    pub named: HashSet<String>,
    pub progress: &'a dyn Progress,
    /// The profile that this command was given.
    new_profile: Option<Profile>,
    relabelled: HashSet<String>,
    as_found: Manifest,
}

impl<'a> Update<'a> {
    pub fn begin(
        opened: (Store, Manifest),
        jobs: Option<usize>,
        progress: &'a dyn Progress,
    ) -> Result<Self> {
        let update = Self::begin_unchecked(opened, jobs, progress)?;
        let corpus = update.store.staging.place().name();
        update.corrections.ensure_none_lost(&update.manifest, &corpus)?;
        Ok(update)
    }

    /// For removing recordings, whose own corrections may be lost without harm.
    pub fn begin_removal(opened: (Store, Manifest), progress: &'a dyn Progress) -> Result<Self> {
        Self::begin_unchecked(opened, None, progress)
    }

    fn begin_unchecked(
        (store, as_found): (Store, Manifest),
        jobs: Option<usize>,
        progress: &'a dyn Progress,
    ) -> Result<Self> {
        store.check_files_are_explained(&as_found, progress)?;
        let mut manifest = as_found.clone();
        for entry in &mut manifest.recordings {
            migrate::fill_in_names(entry, &store.staging);
            migrate::hide_source_path(entry);
        }
        let mut tombstones = Tombstones::read(&manifest)?;
        if let Some(key) = tombstones.upgrade()? {
            progress.note(&format!(
                "the testers that the corpus has forgotten are now hashed with the key {}; keep it, \
                 and copy it to each machine that curates into this corpus",
                key.display()
            ));
        }
        Ok(Self {
            corrections: Corrections::read(store.folder())?,
            workers: Workers::start(jobs)?,
            store,
            manifest,
            tombstones,
            failed: Vec::new(),
            fresh: HashSet::new(),
            named: HashSet::new(),
            progress,
            new_profile: None,
            relabelled: HashSet::new(),
            as_found,
        })
    }

    /// Takes on the settings and the profile that a request gives to the whole corpus.
    pub fn apply(&mut self, request: &Request) {
        request.apply_to_corpus(&mut self.manifest, &self.tombstones);
        self.new_profile.clone_from(&request.profile);
    }

    /// Decoded frames are a second copy of the pictures, which must not outlive their video.
    fn remove_outdated_decoded_frames(&self) -> Result<()> {
        let live: HashSet<&String> = self.manifest.files().map(|file| &file.path).collect();
        let mut videos = self.as_found.recordings.iter().filter_map(|entry| entry.video.as_ref());
        if videos.any(|video| !live.contains(&video.path)) {
            remove_path(&self.store.folder().join(DECODED_FOLDER))?;
        }
        Ok(())
    }

    /// Brings old recordings into line with new settings, as any commit must have them.
    pub fn prepare_for_early_commits(&mut self) -> Result<()> {
        let failed_before = self.failed.len();
        if self.manifest.settings.split_by != self.as_found.settings.split_by {
            self.migrate();
        }
        self.relabel()?;
        // Those that failed may be about to be replaced, and are tried again at the end.
        self.failed.truncate(failed_before);
        Ok(())
    }

    /// Leaves the corpus as it was.
    pub fn abandon(self) -> Report {
        report(&self.as_found, &self.corrections, self.failed, 0)
    }

    pub fn finish(mut self) -> Result<Report> {
        self.manifest.recordings.sort_by(|a, b| a.id.cmp(&b.id));
        self.migrate();
        self.redact()?;
        self.remove_outdated_decoded_frames()?;
        self.tombstones.write(&mut self.manifest);
        self.workers.pool.install(|| duplicates::update(&mut self.manifest, &self.store.staging));
        self.relabel()?;
        let relabelled = self.relabelled.difference(&self.fresh).count();
        if let Err(cause) = clips::update(&mut self.manifest, &self.store.staging) {
            self.manifest.clips = None;
            self.failed.push(Failure::new(
                self.store.staging.place().name(),
                &cause.context("it has no index of clips"),
            ));
        }
        if self.manifest == self.as_found && self.store.staging.is_unused() {
            self.store.tidy(&self.manifest)?;
        } else {
            self.store.commit(&mut self.manifest)?;
        }
        let is_held = |id: &String| {
            self.manifest.recordings.binary_search_by(|entry| entry.id.cmp(id)).is_ok()
        };
        for id in self.corrections.recording_ids().filter(|id| !is_held(id)) {
            self.progress.warn(&format!("corrections name the recording {id}, which the corpus does not have; they are kept for it"));
        }
        self.warn_of_older_recordings();
        Ok(report(&self.manifest, &self.corrections, self.failed, relabelled))
    }

    fn migrate(&mut self) {
        let old: Vec<&mut Entry> =
            self.manifest.recordings.iter_mut().filter(|entry| entry.evidence.is_none()).collect();
        if !old.is_empty() {
            self.progress.stage("upgrading", 0, old.len() as u64);
        }
        for entry in old {
            let upgraded =
                guarded(|| migrate::add_evidence(entry, &self.store.staging, &self.workers));
            self.failed.extend(upgraded.err().map(|cause| Failure::new(&entry.source, &cause)));
            self.progress.advance("");
        }
    }

    /// Applies to each recording's files the rules that they do not follow yet.
    fn redact(&mut self) -> Result<()> {
        let profiles = Profiles::of(&self.manifest);
        let mut erased = HashSet::new();
        let mut all_private = HashSet::new();
        for place in 0..self.manifest.recordings.len() {
            let entry = &self.manifest.recordings[place];
            let rules = self.rules_for(entry, &profiles).beyond(&entry.redaction);
            if rules.is_empty() {
                continue;
            }
            let staging = &self.store.staging;
            match guarded(|| privacy::redact_stored(entry, &rules, staging, &self.workers)) {
                Ok(Some(redacted)) => {
                    if redacted.video != entry.video && rules.erased_ns.is_empty() {
                        let id = &entry.id;
                        self.progress.note(&format!("private text was cut or masked in {id}"));
                    }
                    if redacted.evidence != entry.evidence {
                        discard_set_aside(staging.place(), std::slice::from_ref(entry))?;
                    }
                    self.manifest.recordings[place] = redacted;
                }
                Ok(None) if rules.erased_ns.is_empty() => _ = all_private.insert(entry.id.clone()),
                Ok(None) => drop(erased.insert(entry.id.clone())),
                Err(cause) => {
                    let cause = cause.context("it still has what was to be erased or masked");
                    self.failed.push(Failure::new(&entry.source, &cause));
                }
            }
        }
        // Another profile may let such a recording in again, so it is not forgotten.
        for entry in self.manifest.recordings.extract_if(.., |it| all_private.contains(&it.id)) {
            self.progress.warn(&format!(
                "all of {} is typing or chat, so it was left out; for a game that is played by \
                 typing, set detect_typing = false in its profile",
                entry.id
            ));
        }
        if !erased.is_empty() {
            for entry in remove_recordings(self, |entry| erased.contains(&entry.id))? {
                self.progress.note(&format!("no step of {} is left, so it is forgotten", entry.id));
            }
        }
        Ok(())
    }

    /// The corpus may be the only copy of the play, so a command removes only what it was asked to:
    /// all that the rules say from its inputs, and from others what its own profile says.
    fn rules_for(&self, entry: &Entry, profiles: &Profiles) -> Redaction {
        let names = [&*entry.game, &entry.origin.game];
        let mut rules = match entry.origin.player.filter(|_| self.named.contains(&entry.id)) {
            Some(player) => privacy::rules(player, &names, profiles),
            None => privacy::rules_written_for_game(&names, self.new_profile.as_slice()),
        };
        let own_profiles = GameIdentity::named(&names).matches(self.new_profile.as_slice());
        rules.typing |=
            entry.may_be_by_tester() && own_profiles.iter().any(|it| it.asks_to_detect_typing());
        rules.add(&privacy::erasures(self.corrections.for_recording(&entry.id)));
        rules
    }

    fn warn_of_older_recordings(&self) {
        let is_by_model =
            |entry: &&Entry| entry.origin.player.is_none() && entry.origin.tester == MODEL_TESTER;
        for Entry { id, .. } in self.manifest.recordings.iter().filter(is_by_model) {
            self.progress.warn(&format!(
                "a model played {id}; unless it should train, run `playtrace forget CORPUS --recording {id}`"
            ));
        }
        self.manifest.unsearched_warning().inspect(|warning| self.progress.warn(warning));
    }

    fn relabel(&mut self) -> Result<()> {
        let profiles = &Profiles::of(&self.manifest);
        let Manifest { recordings, settings, .. } = &mut self.manifest;
        let staging = &self.store.staging;
        let annotator = Annotator {
            staging,
            profiles,
            corrections: &self.corrections,
            split_by: settings.split_by,
        };
        let mut games = BTreeMap::<String, Vec<&mut Entry>>::new();
        for entry in recordings.iter_mut().filter(|entry| entry.evidence.is_some()) {
            games.entry(entry.game.to_lowercase()).or_default().push(entry);
        }
        for entries in games.into_values() {
            let teachers = || entries.iter().filter(|entry| annotator.teaches(entry));
            let lessons = teachers()
                .map(|entry| annotator.lesson_digest(entry))
                .collect::<Result<String>>()?;
            let digest = if lessons.is_empty() { lessons } else { sha256_of(lessons.as_bytes()) };
            let is_stale = |entry: &&mut Entry| {
                let has_tables = entry.labelled_files().all(|file| staging.has(file));
                Ok(!has_tables
                    || !self.corrections.are_applied_to(entry)
                    || self.corrections.files_of(&entry.id) != entry.labelling.correction_files
                    || annotator.digest(entry, &digest)? != entry.labelling.digest)
            };
            let stale: Vec<bool> = entries.iter().map(is_stale).collect::<Result<_>>()?;
            let count = stale.iter().filter(|&&is_stale| is_stale).count();
            if count == 0 {
                continue;
            }
            self.progress.stage("labelling", 0, count as u64);
            let mut lessons = Lessons::default();
            // A teacher that cannot be read is stale too, and is reported below.
            teachers().for_each(|entry| drop(guarded(|| annotator.teach(entry, &mut lessons))));
            let taught = Taught { classifier: Classifier::train(&lessons), digest };
            let annotate = |(entry, _): (&mut Entry, bool)| {
                let done = guarded(|| annotator.annotate(entry, &taught));
                self.progress.advance("");
                done.map(|()| entry.id.clone()).map_err(|cause| Failure::new(&entry.source, &cause))
            };
            let stale = entries
                .into_par_iter()
                .zip(stale)
                .with_max_len(1)
                .filter(|(_, is_stale)| *is_stale);
            for done in self.workers.pool.install(|| stale.map(annotate).collect::<Vec<_>>()) {
                match done {
                    Ok(id) => drop(self.relabelled.insert(id)),
                    Err(failure) => self.failed.push(failure),
                }
            }
        }
        Ok(())
    }
}

fn report(
    manifest: &Manifest,
    corrections: &Corrections,
    mut failed: Vec<Failure>,
    relabelled: usize,
) -> Report {
    failed.sort_by(|a, b| a.input.cmp(&b.input));
    Report {
        curated: 0,
        encoded: 0,
        relabelled,
        failed,
        corpus: CorpusSummary::new(manifest, corrections),
    }
}
