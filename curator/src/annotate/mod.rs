//! A recording's evidence into its steps, episodes and events. It reads no source and no video, so
//! it can be redone whenever a profile, a correction or a classifier changes.

mod actions;
pub mod clips;
mod events;
mod shift;
mod tables;

use anyhow::Result;
use playtrace_schemas::{
    Mode, Rate,
    corpus::{
        Agreement, Correction, Corrections, Entry, SplitBy, Step, flag, read_table, sha256_of,
    },
    profile::Controls,
};

use crate::quality::flags::Quality;
use crate::{
    features::{evidence::Evidence, table::Track},
    label::{self, Classifier, Lessons, Verdict},
    profiles::Profiles,
    quality::sync::Sync,
    sources::NATIVE,
    store::Staging,
    timeline::ENGINE,
};
pub use actions::is_idle;
use shift::Shifter;
use tables::Tables;

/// Raised when the same evidence would get other labels, so that every corpus is relabelled.
const METHOD: u32 = 2;
const CORRECTION: &str = "correction";

/// All that labels depend on, besides a recording's own entry and its game's classifier.
#[derive(Clone, Copy)]
pub struct Annotator<'a> {
    pub staging: &'a Staging,
    pub profiles: &'a Profiles,
    pub corrections: &'a Corrections,
    pub split_by: SplitBy,
}

/// A game's classifier, and a hash of what it was taught.
#[derive(Default)]
pub struct Taught {
    pub classifier: Option<Classifier>,
    pub digest: String,
}

impl Annotator<'_> {
    /// Equals the entry's own while its labels are up to date.
    pub fn digest(&self, entry: &Entry, taught_digest: &str) -> Result<String> {
        let Entry { id, source, game, tester, task, evidence, video, labelling, .. } = entry;
        let names = (METHOD, id, source, game, tester, task, self.split_by.split(id, tester));
        let options = (labelling.infer_modes, labelling.fix_sync, &labelling.duplicates);
        let knowledge = (
            self.controls(entry),
            self.corrections.for_recording(id),
            labelling.uses_classifier.then_some(taught_digest),
        );
        let mut json = serde_json::to_vec(&(names, evidence, video, options, knowledge))?;
        for change in &entry.task_changes {
            serde_json::to_writer(&mut json, change)?;
        }
        Ok(sha256_of(&json)[..32].into())
    }

    /// Stages the entry's tables, and brings the entry up to date with them.
    pub fn annotate(&self, entry: &mut Entry, taught: &Taught) -> Result<()> {
        let (evidence, controls) = (self.staging.evidence_of(entry)?, self.controls(entry));
        let mut track = Track::read(&evidence, entry, &controls)?;
        let sync = Sync::measure(&track);
        let verdicts =
            label::infer(&mut track, sync.as_ref(), &evidence, taught.classifier.as_ref())?;
        let quality = Quality::of(&track, sync.is_some());
        let corrections = self.corrections.for_recording(&entry.id);
        let is_out_of_sync =
            sync.is_some_and(|sync| sync.audit.outlier) && !entry.labelling.fix_sync;

        entry.split = self.split_by.split(&entry.id, &entry.tester);
        let mut tables = Tables::create(self.staging, entry, corrections)?;
        let (mut index, mut agreement, mut is_inferred) = (0, Agreement::default(), false);
        let mut write = |mut step: Step| {
            let engines = step.mode.filter(|_| step.mode_source.as_deref() == Some(ENGINE));
            if step.mode.is_none() || engines.is_some() && entry.labelling.infer_modes {
                set_verdict(&mut step, verdicts[index]);
                step.mode
                    .zip(engines)
                    .into_iter()
                    .for_each(|(ours, its)| agreement.count(ours, its));
                is_inferred = true;
            }
            corrections.iter().for_each(|correction| correct(&mut step, correction, entry.rate));
            // Such a source has a pointer all along, and only the mode says whether it shows.
            if engines.is_some() && entry.source_format != NATIVE && step.mode != Some(Mode::Gui) {
                (step.cursor_x, step.cursor_y, step.cursor_dx, step.cursor_dy) = Default::default();
            }
            actions::add(&mut step, &controls);
            let is_duplicate =
                entry.labelling.duplicates.iter().any(|run| run.contains(&(index as u32)));
            let others = [
                (flag::DUPLICATE, is_duplicate),
                (flag::OUT_OF_SYNC, is_out_of_sync),
                (flag::POINTER_MOTION, track.has_pointer_motion),
            ];
            let flags = quality
                .flags(index, &step, is_idle(&step, step.mode, &controls))
                .into_iter()
                .chain(others)
                .filter(|(_, holds)| *holds);
            step.flags.extend(flags.map(|(flag, _)| flag.into()));
            step.flags.sort();
            step.flags.dedup();
            index += 1;
            tables.push(step)
        };
        let mut shifter = Shifter::new(sync.filter(|_| entry.labelling.fix_sync), entry.rate);
        read_table(&evidence, |row: Evidence| shifter.push(row.step, &mut write))?;
        shifter.end_episode(&mut write)?;

        *entry = tables.finish()?;
        entry.sync = sync.map(|sync| sync.audit);
        entry.agreement = (agreement.steps() > 0).then_some(agreement);
        entry.labelling.uses_classifier = is_inferred && entry.video.is_some();
        entry.labelling.corrections = self.corrections.digest_of(&entry.id);
        entry.labelling.correction_files = self.corrections.files_of(&entry.id);
        entry.labelling.digest = self.digest(entry, &taught.digest)?;
        Ok(())
    }

    pub fn teaches(&self, entry: &Entry) -> bool {
        entry.video.is_some()
            && self
                .corrections
                .for_recording(&entry.id)
                .iter()
                .any(|correction| correction.mode.is_some())
    }

    /// A hash of all that [`Self::teach`] reads.
    pub fn lesson_digest(&self, entry: &Entry) -> Result<String> {
        let modes = self
            .corrections
            .for_recording(&entry.id)
            .iter()
            .filter(|correction| correction.mode.is_some());
        Ok(sha256_of(&serde_json::to_vec(&(
            &entry.evidence,
            self.controls(entry),
            modes.collect::<Vec<_>>(),
        ))?))
    }

    pub fn teach(&self, entry: &Entry, lessons: &mut Lessons) -> Result<()> {
        let evidence = self.staging.evidence_of(entry)?;
        let mut track = Track::read(&evidence, entry, &self.controls(entry))?;
        let sync = Sync::measure(&track);
        let verdicts = label::infer(&mut track, sync.as_ref(), &evidence, None)?;
        label::add_corrections(
            lessons,
            &evidence,
            &track,
            &verdicts,
            self.corrections.for_recording(&entry.id),
        )
    }

    fn controls(&self, entry: &Entry) -> Controls {
        let profile =
            self.profiles.resolve(&[&entry.game, &entry.origin.game], entry.origin.player);
        Controls::new(&profile, &entry.tester, entry.origin.degrees_per_count)
    }
}

fn set_verdict(step: &mut Step, verdict: Option<Verdict>) {
    step.mode = verdict.map(|verdict| verdict.mode);
    step.mode_confidence = verdict.map_or(0.0, |verdict| verdict.confidence);
    step.mode_source = verdict.map(|verdict| verdict.source());
}

fn correct(step: &mut Step, correction: &Correction, rate: Rate) {
    if let Some(mode) = correction.mode_at((&*step).into(), rate) {
        (step.mode, step.mode_confidence, step.mode_source) =
            (Some(mode), 1.0, Some(CORRECTION.into()));
    }
    if let Some(is_excluded) = correction.exclusion_at(step.t_ns, rate) {
        step.flags.retain(|flag| flag != flag::EXCLUDED);
        step.flags.extend(is_excluded.then(|| flag::EXCLUDED.into()));
    }
}
