//! `correct`: stores a person's edit, and applies it.

use std::{ops::RangeInclusive, path::Path};

use anyhow::{Context, Result, ensure};
use playtrace_schemas::{
    MILLISECOND_NS, Mode,
    corpus::{Correction, Corrections, Entry, StepTime, read_columns},
    seconds,
};
use playtrace_util::progress::Progress;
use serde::Deserialize;

use crate::{Report, ids, parts, store::Store, update::Update};

#[derive(Default)]
pub struct Edit {
    /// An episode's id, or any unique prefix of it.
    pub episode_id: String,
    /// By default, the whole episode.
    pub steps: Option<RangeInclusive<u32>>,
    pub mode: Option<Mode>,
    pub exclude: Option<bool>,
    pub task: Option<String>,
    /// Removes the steps from the corpus for good.
    pub erase: bool,
}

pub fn correct(corpus: &Path, edit: Edit, progress: &dyn Progress) -> Result<Report> {
    let Edit { episode_id, steps, mode, exclude, task, erase } = edit;
    ensure!(
        task.as_ref().is_none_or(|task| !task.trim().is_empty()),
        "the task is blank; say what the player was doing"
    );
    let mut update = Update::begin(Store::open(corpus)?, None, progress)?;
    let (entry, episode_id) = find_episode(&update.manifest.recordings, &episode_id)?
        .with_context(|| {
            format!(
                "{} has no episode {episode_id}; give an episode_id from its episodes table",
                corpus.display()
            )
        })?;
    let times = episode_times(&update.store.staging.find(&entry.steps)?, &episode_id)?;
    let final_step = times.len().saturating_sub(1);
    let (first, last) =
        steps.map_or((0, final_step), |steps| (*steps.start() as usize, *steps.end() as usize));
    ensure!(
        first <= last && last < times.len(),
        "{episode_id} has the steps 0-{final_step}; give --steps within those"
    );

    let unchanged = Correction::for_steps(&entry.id, &times, entry.rate, first..last + 1);
    let mut correction = Correction { mode, exclude, task, erase, ..unchanged };
    if erase {
        let margin_ns = input_shift_ns(entry);
        correction.start_ns -= margin_ns;
        correction.end_ns += margin_ns;
        parts::discard_if(update.store.staging.place(), progress, |input| input.id == entry.id)?;
    }
    correction.append(update.store.folder())?;
    update.corrections = Corrections::read(update.store.folder())?;
    update.finish()
}

/// Ties each of an entry's corrected modes that names no pictures to those that it shows now. This
/// must come before the recording is read again, which can move its steps.
pub(crate) fn pin_modes(entry: &Entry, update: &mut Update) -> Result<()> {
    let is_loose = |fix: &Correction| fix.mode.is_some() && fix.pictures_ns.is_none();
    if !update.corrections.for_recording(&entry.id).iter().any(is_loose) {
        return Ok(());
    }
    // A damaged table is mended by reading the recording again, so it must not prevent that.
    let Ok(table) = update.store.staging.find(&entry.steps) else { return Ok(()) };
    let mut times = Vec::new();
    read_columns(&table, Some(&StepTime::COLUMNS), |time: StepTime| {
        times.push(time);
        Ok(())
    })?;
    Corrections::rewrite(update.store.folder(), |correction| {
        if correction.recording_id == entry.id {
            correction.pin_to_pictures(&times);
        }
        true
    })?;
    update.corrections = Corrections::read(update.store.folder())?;
    Ok(())
}

fn find_episode<'a>(entries: &'a [Entry], given: &str) -> Result<Option<(&'a Entry, String)>> {
    let ids_of =
        |entry: &'a Entry| (0..entry.stats.episodes).map(|number| entry.episode_id(number));
    let Some(id) = ids::resolve(given, entries.iter().flat_map(ids_of))? else { return Ok(None) };
    let entry = entries.iter().find(|entry| ids_of(entry).any(|own| own == id));
    Ok(entry.map(|entry| (entry, id)))
}

fn episode_times(steps_table: &Path, episode_id: &str) -> Result<Vec<StepTime>> {
    #[derive(Deserialize)]
    struct Row {
        episode_id: String,
        t_ns: i64,
        frame_t_ns: Option<i64>,
    }
    let mut times = Vec::new();
    read_columns(steps_table, Some(&["episode_id", "t_ns", "frame_t_ns"]), |row: Row| {
        if row.episode_id == episode_id {
            times.push(StepTime { t_ns: row.t_ns, frame_t_ns: row.frame_t_ns });
        }
        Ok(())
    })?;
    Ok(times)
}

/// The furthest that `--fix-sync` has moved any of the entry's input from its own time.
fn input_shift_ns(entry: &Entry) -> i64 {
    let Some(sync) = entry.sync.filter(|_| entry.labelling.fix_sync) else { return 0 };
    let recorded_ns: i64 = entry.ledger.iter().map(|row| row.duration_ns).sum();
    let drift_ms = sync.drift_ms_per_minute.unwrap_or(0.0) * seconds(recorded_ns) / 60.0 / 2.0;
    ((sync.lag_ms.abs() + drift_ms.abs()) * MILLISECOND_NS as f64) as i64
}
