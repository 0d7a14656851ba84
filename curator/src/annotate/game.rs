//! Gathers what is known of a game as a whole, from a sample of its recordings and its corrections.

use std::{
    collections::{BTreeMap, HashMap},
    path::Path,
};

use anyhow::{Context, Result};
use playtrace_schemas::{
    checksum::sha256_of,
    corpus::{Correction, Entry, Manifest},
    seconds,
};
use rayon::prelude::*;

use super::Annotator;
use crate::{
    features::table::FeatureTable,
    ids::short_hash,
    label::{
        Footage, GameModel, Verdict, WeightSet,
        lessons::{Lessons, NO_SCREEN},
        step_labels::{self, StepLabel},
    },
    profiles::Profiles,
    quality::sync::SyncEstimate,
    tasks::catch_panic,
};

/// A game's model is fitted to at most so many recordings, and to no more once they last this long.
const MAX_SAMPLE_RECORDINGS: usize = 32;
const MAX_SAMPLE_SECONDS: f64 = 3600.0;

/// The recordings of one game that the labels of all its recordings depend on.
pub struct GameSources {
    sample: Vec<Entry>,
    corrected: Vec<Entry>,
    /// A hash of all that the game's model is fitted to.
    model_digest: String,
}

/// Hashes of what is known of a game. A recording's labels depend on the game's model, and on what
/// corrections teach about the screens that the recording shows.
#[derive(Default)]
pub struct GameDigest {
    model: String,
    by_screen: BTreeMap<String, String>,
}

impl GameDigest {
    fn new<'a>(model: &str, taught: impl Iterator<Item = &'a BTreeMap<String, String>>) -> Self {
        let mut by_screen = BTreeMap::<String, String>::new();
        for (screen, digest) in taught.flatten() {
            let so_far = by_screen.entry(screen.clone()).or_default();
            *so_far = short_hash(&format!("{so_far}{digest}"));
        }
        Self { model: model.into(), by_screen }
    }

    /// Returns the hashes that an entry's labels depend on.
    pub fn for_entry(&self, entry: &Entry) -> Vec<&str> {
        let has_other_steps = entry.steps_by_screen.values().sum::<u64>() < entry.stats.steps;
        let screens = entry.steps_by_screen.keys().map(String::as_str);
        let screens = screens.chain(has_other_steps.then_some(NO_SCREEN));
        let taught = screens.filter_map(|screen| self.by_screen.get(screen));
        [&self.model].into_iter().chain(taught).map(String::as_str).collect()
    }
}

#[derive(Default)]
pub struct Game {
    model: Option<(GameModel, Lessons)>,
    /// The sample is kept by id, so that it need not be read and judged again.
    sample: HashMap<String, (Footage, Verdict)>,
    /// What each corrected recording teaches, as its entry is to store it.
    taught: BTreeMap<String, BTreeMap<String, String>>,
    pub digest: GameDigest,
}

impl GameSources {
    /// The sample goes by a hash of the ids. It is thus the same in whatever order the recordings
    /// came, and one more recording seldom changes that of a large corpus.
    pub fn choose<'a>(
        annotator: &Annotator,
        game: impl Iterator<Item = &'a Entry>,
    ) -> Result<Self> {
        let inferred: Vec<_> = game.filter(|entry| entry.labelling.has_inferred_modes).collect();
        // A log makes the labels much surer, so plain videos are sampled only if there is nothing else.
        let is_logged =
            |entry: &Entry| !entry.is_plain_video() && entry.stats.steps_by_input().logged > 0;
        let has_log = inferred.iter().any(|entry| is_logged(entry));
        let mut shuffled = inferred.clone();
        shuffled.retain(|entry| is_logged(entry) == has_log);
        shuffled.sort_by_cached_key(|entry| sha256_of(entry.id.as_bytes()));
        let mut total = 0.0;
        let has_room = |entry: &&Entry| {
            let has_room = total < MAX_SAMPLE_SECONDS;
            total += seconds(entry.length_ns());
            has_room
        };
        let sample = shuffled.into_iter().take(MAX_SAMPLE_RECORDINGS).take_while(has_room);
        let sample: Vec<Entry> = sample.cloned().collect();
        let corrected =
            inferred.into_iter().filter(|own| !mode_corrections(annotator, own).is_empty());
        let corrected: Vec<Entry> = corrected.cloned().collect();
        let inputs: Vec<_> =
            sample.iter().map(|own| (&own.id, &own.evidence, annotator.controls(own))).collect();
        let model_digest = sha256_of(&serde_json::to_vec(&inputs)?);
        Ok(Self { sample, corrected, model_digest })
    }

    /// Returns the digest that the game had when its corrected recordings were last annotated.
    pub fn stored_digest(&self) -> GameDigest {
        GameDigest::new(&self.model_digest, self.corrected.iter().map(|own| &own.labelling.teaches))
    }

    /// A recording that cannot be read is left out. It is reported when it is annotated.
    pub fn read(self, annotator: &Annotator) -> Game {
        let read = |entry: &Entry| {
            let read =
                || read_entry(&annotator.staging.find_evidence(entry)?, entry, annotator.profiles);
            catch_panic(read).ok().filter(Footage::has_pictures)
        };
        let sample = self.sample.par_iter().filter_map(read).collect();
        self.fit(annotator, sample, read)
    }

    /// Fits the game's model to its `sample`, and learns from its corrections.
    pub fn fit(
        &self,
        annotator: &Annotator,
        sample: Vec<Footage>,
        read: impl Fn(&Entry) -> Option<Footage> + Sync,
    ) -> Game {
        let Some((model, verdicts)) = GameModel::fit(&Vec::from_iter(&sample), WeightSet::fitted())
        else {
            return Game {
                digest: GameDigest::new(&self.model_digest, [].into_iter()),
                ..Game::default()
            };
        };
        let ids: Vec<String> = sample.iter().map(|footage| footage.recording_id.clone()).collect();
        let sample: HashMap<_, _> = ids.into_iter().zip(sample.into_iter().zip(verdicts)).collect();
        let judged: Vec<_> = sample.values().map(|(footage, verdict)| (footage, verdict)).collect();
        let learn = |entry: &Entry| {
            let corrections = annotator.corrections.for_recording(&entry.id);
            let learn = |footage: &Footage, verdict: &Verdict| {
                Lessons::learn(&model, footage, verdict, &judged, corrections, entry.rate)
            };
            match sample.get(&entry.id) {
                Some((footage, verdict)) => Some(learn(footage, verdict)),
                None => read(entry).map(|footage| learn(&footage, &model.judge(&footage))),
            }
        };
        let mut lessons = Lessons::default();
        let mut taught = BTreeMap::new();
        let learnt: Vec<Option<Lessons>> = self.corrected.par_iter().map(learn).collect();
        for (entry, more) in self.corrected.iter().zip(learnt) {
            let Some(more) = more else { continue };
            let mut by_screen = more.by_screen(&model);
            let evidence = entry.evidence.as_ref().map_or("", |file| &file.sha256);
            by_screen
                .values_mut()
                .for_each(|text| *text = short_hash(&format!("{evidence}{text}")));
            taught.insert(entry.id.clone(), by_screen);
            lessons.extend(more);
        }
        let digest = GameDigest::new(&self.model_digest, taught.values());
        Game { model: Some((model, lessons)), sample, taught, digest }
    }
}

impl Game {
    /// Returns what a recording's corrections teach about each screen, as hashes.
    pub fn taught_by(&self, recording_id: &str) -> BTreeMap<String, String> {
        self.taught.get(recording_id).cloned().unwrap_or_default()
    }

    /// Labels each step of a recording. `read` is called unless the recording is in the sample.
    pub fn label(
        &self,
        recording_id: &str,
        read: impl FnOnce() -> Result<Footage>,
    ) -> Result<Vec<Option<StepLabel<'_>>>> {
        let Some((model, lessons)) = &self.model else { return Ok(step_labels::by_cues(&read()?)) };
        if let Some((footage, verdict)) = self.sample.get(recording_id) {
            return Ok(step_labels::by_screens(footage, verdict, model, lessons));
        }
        let footage = read()?;
        Ok(match footage.has_pictures() {
            true => step_labels::by_screens(&footage, &model.judge(&footage), model, lessons),
            false => step_labels::by_cues(&footage),
        })
    }
}

fn mode_corrections<'a>(annotator: &Annotator<'a>, entry: &Entry) -> Vec<&'a Correction> {
    let corrections = annotator.corrections.for_recording(&entry.id);
    corrections.iter().filter(|correction| correction.mode.is_some()).collect()
}

fn read_entry(evidence: &Path, entry: &Entry, profiles: &Profiles) -> Result<Footage> {
    let table = FeatureTable::read(evidence, entry, &profiles.controls_for(entry).controls)?;
    Footage::read(&entry.id, evidence, &table, SyncEstimate::measure(&table).as_ref())
}

/// Reads each recording of a corpus on a disk, as the labeller sees it.
pub fn read_footage(corpus: &Path) -> Result<Vec<Footage>> {
    let manifest = Manifest::open(corpus)?;
    let profiles = Profiles::new(&manifest);
    let read = |entry: &Entry| {
        let evidence = entry.evidence.as_ref().context("it has no evidence; curate it again")?;
        read_entry(&evidence.verified_in(corpus)?, entry, &profiles)
    };
    manifest.recordings.iter().map(read).collect()
}
