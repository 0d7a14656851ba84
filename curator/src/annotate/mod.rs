//! Turns a recording's evidence into its steps, episodes and events. It reads no source and no
//! video, so it can be redone whenever a profile, a correction or the game's screens change.

pub mod clips;
mod events;
mod game;
mod inferred_input;
mod pointer;
mod screens;
mod sync_fix;
mod tables;

use std::path::Path;

use anyhow::Result;
use playtrace_schemas::{
    Mode, Rate,
    checksum::sha256_of,
    corpus::{Agreement, Correction, Corrections, Entry, SplitBy, Step, flag, read_table},
    profile::{Controls, WHEEL_DOWN, WHEEL_UP},
};

use crate::{
    align::combine::unite,
    features::{evidence::Evidence, table::FeatureTable},
    label::Footage,
    profiles::Profiles,
    quality::{flags::Quality, sync::SyncEstimate},
    sources::NATIVE,
    store::Staging,
    timeline::ENGINE,
};
pub use game::{Game, GameDigest, GameSources, read_footage};
use inferred_input::InputFiller;
use pointer::PointerTrack;
use sync_fix::SyncFixer;
pub use tables::Tables;

/// Raise this when the same evidence would get other labels, so that every corpus is relabelled.
const METHOD_VERSION: u32 = 5;
const CORRECTION: &str = "correction";

/// All that labels depend on, besides a recording's own entry and its [`Game`].
#[derive(Clone, Copy)]
pub struct Annotator<'a> {
    pub staging: &'a Staging,
    pub profiles: &'a Profiles,
    pub corrections: &'a Corrections,
    pub split_by: SplitBy,
}

impl Annotator<'_> {
    /// Hashes what the entry's labels depend on. They are up to date while it has this digest.
    pub fn digest(&self, entry: &Entry, game_digest: &GameDigest) -> Result<String> {
        let Entry { id, source, game, tester, task, evidence, video, labelling, .. } = entry;
        let names = (
            METHOD_VERSION,
            id,
            source,
            game,
            tester,
            task,
            entry.split_for(self.split_by, tester),
        );
        let names = (names, entry.build(), entry.date());
        let options = (labelling.infer_modes, labelling.fix_sync, &labelling.duplicates);
        let knowledge = (
            &self.profiles.controls_for(entry).digest,
            self.corrections.for_recording(id),
            labelling.has_inferred_modes.then(|| game_digest.for_entry(entry)),
        );
        let mut json = serde_json::to_vec(&(names, evidence, video, options, knowledge))?;
        for change in &entry.task_changes {
            serde_json::to_writer(&mut json, change)?;
        }
        json.extend(entry.inferred_file().iter().flat_map(|file| file.sha256.bytes()));
        json.extend(entry.audio.iter().flat_map(|file| file.sha256.bytes()));
        json.extend(entry.consent_version().unwrap_or_default().bytes());
        Ok(sha256_of(&json)[..32].into())
    }

    /// Annotates a new entry as if it were the only recording of its game.
    pub fn annotate_alone(&self, entry: &mut Entry) -> Result<()> {
        let evidence = self.staging.find_evidence(entry)?;
        let table = FeatureTable::read(&evidence, entry, &self.controls(entry))?;
        let sync = SyncEstimate::measure(&table);
        entry.labelling.has_inferred_modes = infers_modes(entry, &table) && entry.video.is_some();
        let sample = (entry.labelling.has_inferred_modes)
            .then(|| Footage::read(&entry.id, &evidence, &table, sync.as_ref()))
            .transpose()?
            .filter(Footage::has_pictures);
        let sources = GameSources::choose(self, [&*entry].into_iter())?;
        let game = sources.fit(self, Vec::from_iter(sample), |_| None);
        self.write_tables(entry, &game, &evidence, &table, sync)
    }

    /// Stages the entry's tables, and brings the entry up to date with them.
    pub fn annotate(&self, entry: &mut Entry, game: &Game) -> Result<()> {
        let evidence = self.staging.find_evidence(entry)?;
        let table = FeatureTable::read(&evidence, entry, &self.controls(entry))?;
        self.write_tables(entry, game, &evidence, &table, SyncEstimate::measure(&table))
    }

    fn write_tables(
        &self,
        entry: &mut Entry,
        game: &Game,
        evidence: &Path,
        table: &FeatureTable,
        sync: Option<SyncEstimate>,
    ) -> Result<()> {
        let controls = self.controls(entry);
        let corrections = self.corrections.for_recording(&entry.id);
        let labels = match infers_modes(entry, table) {
            true => {
                game.label(&entry.id, || Footage::read(&entry.id, evidence, table, sync.as_ref()))?
            }
            false => vec![None; table.rows.len()],
        };
        let quality = Quality::detect(table, &entry.labelling, sync);

        entry.split = entry.split_for(self.split_by, &entry.tester);
        let mut tables = Tables::create(self.staging, entry)?;
        let mut filler = InputFiller::open(entry, self.staging)?;
        let mut index = 0;
        let mut agreement = Agreement::default();
        let mut write = |mut step: Step| {
            let engine_mode = step.mode.filter(|_| step.mode_source.as_deref() == Some(ENGINE));
            if step.mode.is_none() || engine_mode.is_some() && entry.labelling.infer_modes {
                (step.mode, step.mode_confidence, step.mode_source) = (None, 0.0, None);
                labels[index].inspect(|label| label.write_to(&mut step));
                if let Some((inferred, given)) = step.mode.zip(engine_mode) {
                    agreement.count(inferred, given);
                }
            }
            corrections.iter().for_each(|correction| correct(&mut step, correction, entry.rate));
            // Such a source has a pointer all along, and only the mode says whether it shows.
            let always_has_pointer = engine_mode.is_some() && entry.source_format != NATIVE;
            if always_has_pointer && step.mode != Some(Mode::Gui) {
                (step.cursor_x, step.cursor_y, step.cursor_dx, step.cursor_dy) = Default::default();
            }
            filler.fill(index, &mut step)?;
            // With no log, the actions and the turn are unknown, which is not the same as none.
            if table.has_log || !step.has_flag(flag::MISSING_INPUT) {
                add_actions(&mut step, &controls);
            }
            quality.add_flags(index, &mut step, &controls);
            index += 1;
            filler.advance(step).map_or(Ok(()), |previous| tables.push(previous))
        };
        let mut fixer = SyncFixer::new(sync.filter(|_| entry.labelling.fix_sync), entry.rate);
        let mut pointer = PointerTrack::detect(table, &controls);
        read_table(evidence, |row: Evidence| fixer.push(pointer.fill(row.step), &mut write))?;
        fixer.end_episode(&mut write)?;
        filler.finish().map(|last| tables.push(last)).transpose()?;
        let confidence = filler.confidence;

        *entry = tables.finish()?;
        if let Some(inferred) = &mut entry.inferred_input {
            inferred.steps = confidence.count;
            inferred.mean_confidence = confidence.mean();
        }
        entry.sync = sync.map(|sync| sync.audit);
        entry.agreement = (agreement.steps() > 0).then_some(agreement);
        entry.labelling.has_inferred_modes = infers_modes(entry, table) && entry.video.is_some();
        entry.screens = screens::with_examples_in(entry, table, &labels);
        entry.labelling.corrections = self.corrections.digest_of(&entry.id);
        entry.labelling.correction_files = self.corrections.files_of(&entry.id);
        entry.labelling.teaches = game.taught_by(&entry.id);
        entry.labelling.digest = self.digest(entry, &game.digest)?;
        Ok(())
    }

    fn controls(&self, entry: &Entry) -> Controls {
        self.profiles.controls_for(entry).controls.clone()
    }
}

fn infers_modes(entry: &Entry, table: &FeatureTable) -> bool {
    table.lacks_modes || entry.labelling.infer_modes
}

/// Puts the input in the game's terms: `actions`, `yaw_deg` and `pitch_deg`. It keeps what the
/// source gave.
fn add_actions(step: &mut Step, controls: &Controls) {
    if controls.has_bindings() {
        let direction = if step.wheel > 0.0 { WHEEL_UP } else { WHEEL_DOWN };
        let held = step.keys.iter().chain(&step.buttons).chain(step.pad_buttons.iter().flatten());
        let used = held.map(String::as_str).chain((step.wheel != 0.0).then_some(direction));
        let bound: Vec<String> =
            used.flat_map(|control| controls.actions_of(control, step.mode)).cloned().collect();
        unite(step.actions.get_or_insert_default(), &bound);
    }
    let degrees = |axis: usize, given: Option<f64>, counts: f64| {
        let degrees = given.or(controls.degrees_per_count.map(|each| each[axis] * counts + 0.0))?;
        // Degrees with no counts behind them are all that is known of the motion, so they stay.
        Some(if step.mode == Some(Mode::Gui) && counts != 0.0 { 0.0 } else { degrees })
    };
    step.yaw_deg = degrees(0, step.yaw_deg, step.mouse_dx);
    step.pitch_deg = degrees(1, step.pitch_deg, step.mouse_dy);
}

fn correct(step: &mut Step, correction: &Correction, rate: Rate) {
    // An answer reaches the steps through their screen.
    if let Some(mode) =
        correction.mode_at((&*step).into(), rate).filter(|_| correction.screen.is_none())
    {
        step.mode = Some(mode);
        step.mode_confidence = 1.0;
        step.mode_source = Some(CORRECTION.into());
    }
    if correction.covers(step.t_ns) {
        step.span_task = correction.task.clone().or(step.span_task.take());
        step.note = correction.note.clone().or(step.note.take()).filter(|note| !note.is_empty());
    }
    if let Some(is_excluded) = correction.exclusion_at(step.t_ns, rate) {
        step.flags.retain(|flag| flag != flag::EXCLUDED);
        step.flags.extend(is_excluded.then(|| flag::EXCLUDED.into()));
    }
}
