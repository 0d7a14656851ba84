//! `correct`: stores a person's edit, and applies it.

use std::{ops::RangeInclusive, path::Path};

use anyhow::{Context, Result, bail, ensure};
use playtrace_schemas::{
    Mode,
    corpus::{Correction, Corrections, LiveFile, StepTime, read_columns},
};
use playtrace_util::progress::Progress;
use serde::{Deserialize, Serialize};

use crate::{
    changes::Changes,
    ids,
    pipeline::{Report, ShardStaging, Transaction, finish, update_tables},
    store::Store,
};

/// A change to some steps of one episode. A field that is `None` changes nothing.
#[derive(Default)]
pub struct Edit {
    /// An episode's id, or any unique prefix of it.
    pub episode_id: String,
    /// The default is the whole episode.
    pub steps: Option<RangeInclusive<u32>>,
    pub mode: Option<Mode>,
    pub exclude: Option<bool>,
    pub task: Option<String>,
    /// What a person has noted of the steps, such as the bug at a mark. A blank note removes one.
    pub note: Option<String>,
    /// Whether to remove the steps from the corpus for good.
    pub erase: bool,
}

/// An answer for one screen. A field that is `None` keeps what the screen has now.
pub struct ScreenEdit {
    /// A screen's id, or any unique prefix of it.
    pub screen_id: String,
    pub mode: Option<Mode>,
    /// A blank name removes the screen's name.
    pub name: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct CorrectReport {
    #[serde(flatten)]
    pub report: Report,
    /// The correction that was stored.
    pub correction: Correction,
    /// The number of recordings whose earlier corrections were waiting, and were applied too.
    pub also_applied: usize,
    pub changes: Changes,
}

pub fn correct_steps(corpus: &Path, edit: Edit, progress: &dyn Progress) -> Result<CorrectReport> {
    let Edit { episode_id, steps, mode, exclude, task, note, erase } = edit;
    let note = note.map(|note| note.trim().to_owned());
    ensure!(
        task.as_ref().is_none_or(|task| !task.trim().is_empty()),
        "the task is blank; say what the player was doing"
    );
    let txn = Transaction::begin(Store::open(corpus)?, None, progress)?;
    let store = &txn.store;
    let Some((entry, episode_id)) = ids::find_episode(&txn.manifest.recordings, &episode_id)?
    else {
        let remedy = "give an episode_id from its episodes table";
        bail!("{} has no episode {episode_id}; {remedy}", corpus.display());
    };
    let times = episode_times(&store.staging.find(&entry.steps)?, &episode_id)?;
    let final_step = times.len().saturating_sub(1);
    let (first, last) =
        steps.map_or((0, final_step), |steps| (*steps.start() as usize, *steps.end() as usize));
    ensure!(
        first <= last && last < times.len(),
        "{episode_id} has the steps 0-{final_step}; give --steps within those"
    );

    let unchanged = Correction::for_steps(&entry.id, &times, entry.rate, first..last + 1);
    let mut correction = Correction { mode, exclude, task, note, erase, ..unchanged };
    if erase {
        let margin_ns = entry.input_shift_ns();
        correction.start_ns -= margin_ns;
        correction.end_ns += margin_ns;
        remove_text_within(&correction, store.folder())?;
        let shards = ShardStaging::open(store.staging.location())?;
        shards.discard_if(progress, |input| input.id == entry.id)?;
    }
    store_and_apply(correction, txn)
}

/// Settles the mode of a screen in every recording of its game, and can name the screen.
pub fn correct_screen(
    corpus: &Path,
    ScreenEdit { screen_id, mode, name }: ScreenEdit,
    progress: &dyn Progress,
) -> Result<CorrectReport> {
    let txn = Transaction::begin(Store::open(corpus)?, None, progress)?;
    let screens = txn.manifest.screens();
    let id = ids::resolve(&screen_id, screens.iter().map(|summary| summary.screen.id.clone()))?;
    let found = screens.iter().find(|summary| Some(&summary.screen.id) == id.as_ref());
    let summary = found.with_context(|| {
        let corpus = corpus.display();
        format!("{corpus} has no screen {screen_id}; `playtrace list {corpus} screens` lists them")
    })?;
    let present = summary.label(&txn.corrections);
    let correction = summary.answer(mode.unwrap_or(present.mode), name.or(present.name));
    store_and_apply(correction, txn)
}

/// Removes the saved notes and tasks that describe only steps which an `erasure` removes.
fn remove_text_within(erasure: &Correction, corpus: &Path) -> Result<()> {
    Corrections::rewrite(corpus, |line| {
        let is_within = erasure.start_ns <= line.start_ns && line.end_ns <= erasure.end_ns;
        if line.recording_id != erasure.recording_id || !is_within {
            return true;
        }
        (line.note, line.task) = (None, None);
        line.mode.is_some() || line.exclude.is_some() || line.erase
    })
}

fn store_and_apply(correction: Correction, mut txn: Transaction) -> Result<CorrectReport> {
    let also_applied = txn.corrections.pending(&txn.manifest).count();
    correction.append(txn.store.folder())?;
    txn.reload_corrections()?;
    let (report, changes) = commit_and_compare(txn)?;
    Ok(CorrectReport { report, correction, also_applied, changes })
}

/// Applies the corrections that have been saved, as the studio saves them, and lists what changed.
pub fn apply_corrections(corpus: &Path, progress: &dyn Progress) -> Result<(Report, Changes)> {
    commit_and_compare(Transaction::begin(Store::open(corpus)?, None, progress)?)
}

fn commit_and_compare(mut txn: Transaction) -> Result<(Report, Changes)> {
    txn.checks_every_table = false;
    update_tables(&mut txn)?;
    let Store { staging, initial_manifest, .. } = &txn.store;
    let find = |file: &LiveFile| staging.find(file);
    let changes = Changes::between(initial_manifest, &txn.manifest, &txn.corrections, find);
    Ok((finish(txn)?, changes))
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
