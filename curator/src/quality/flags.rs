//! Quality flags, which say what is wrong or doubtful about a step.
//!
//! A reader or the aligner sets a flag that only the source can tell, such as `dropped_frame`. To add
//! a flag that follows from the evidence table:
//! 1. Name it in schemas/src/corpus/flag.rs, and rank it in `BY_SEVERITY` there. If
//!    nothing should learn from its steps by default, add it to `KNOWN_WRONG` too.
//! 2. If it takes several steps to see, add a field to [`Findings`] and set it in
//!    [`Quality::detect`]. `StepFeatures` has what is known of each step.
//! 3. Add a line with its condition to [`Quality::add_flags`].
//! 4. Raise `METHOD_VERSION` in annotate/mod.rs, so that existing corpora get the flag.
//! 5. Test it in tests/curate/flags.rs, and add it to docs/curating.md in the same rank.

use std::ops::Range;

use playtrace_schemas::{
    Mode, PerMode,
    corpus::{Labelling, Step, flag},
    profile::Controls,
};

use super::{stuck::stuck_runs, sync::SyncEstimate};
use crate::features::{
    runs::{runs_where, split_at},
    table::{FeatureTable, StepFeatures, is_idle},
};

/// People pause for longer to read than to aim.
const LONG_IDLE_SECONDS: PerMode<f32> = PerMode { gameplay: 3.0, gui: 10.0 };
const FROZEN_SECONDS: f32 = 1.0;
/// A still picture is frozen if the player tried to turn for this long.
const TURNING_SECONDS: f32 = 0.2;
/// Where turning moves only a pointer or a paddle, it must go unanswered for this long.
const POINTING_SECONDS: f32 = 0.5;
/// Any sprite that moves changes a picture by more levels of luma than this, on average.
const MAX_IDENTICAL_CHANGE: f32 = 0.004;
const LAG_SECONDS: f32 = 0.35;
const LOADING_SECONDS: f32 = 1.0;
/// A cut changes this share of the picture, or this many levels of luma on average.
const CUT_SHARE: f32 = 0.5;
const CUT_LEVELS: f32 = 25.0;
/// A screen that goes this soon after a press was dismissed.
const DISMISSAL_SECONDS: f32 = 0.5;
/// Without a camera, a screen is in play if it changes during input in this share of its steps.
const MAX_PLAYED_SHARE: f32 = 0.25;

/// What the steps around one step show about it.
#[derive(Clone, Copy, Default)]
struct Findings {
    idle_seconds: f32,
    is_frozen: bool,
    is_stuck: bool,
    is_loading: bool,
}

pub struct Quality<'a> {
    table: &'a FeatureTable,
    labelling: &'a Labelling,
    findings: Vec<Findings>,
    is_out_of_sync: bool,
}

impl<'a> Quality<'a> {
    pub fn detect(
        table: &'a FeatureTable,
        labelling: &'a Labelling,
        sync: Option<SyncEstimate>,
    ) -> Self {
        // There is no estimate where the mouse or the stick works only a pointer or a paddle.
        let has_camera = sync.is_some();
        let mut findings = vec![Findings::default(); table.rows.len()];
        // Each of the findings compares the picture with the input.
        for episode in table.episodes.iter().filter(|_| table.has_log) {
            for run in runs_where(episode.clone(), |step| table.rows[step].is_idle) {
                let seconds = run.len() as f32 * table.step_seconds();
                run.for_each(|step| findings[step].idle_seconds = seconds);
            }
            for step in frozen_runs(table, episode.clone(), has_camera).into_iter().flatten() {
                findings[step].is_frozen = true;
            }
            for step in stuck_runs(table, episode.clone(), has_camera).into_iter().flatten() {
                findings[step].is_stuck = true;
            }
            for screen in split_at(episode.clone(), |step| is_cut(table, step)) {
                if screen.end < episode.end && is_loading(table, screen.clone(), has_camera) {
                    screen.for_each(|step| findings[step].is_loading = true);
                }
            }
        }
        let is_out_of_sync = sync.is_some_and(|sync| sync.audit.outlier) && !labelling.fix_sync;
        Self { table, labelling, findings, is_out_of_sync }
    }

    /// Flags the recording's step number `index`, which must already have its mode and actions.
    pub fn add_flags(&self, index: usize, step: &mut Step, controls: &Controls) {
        let Findings { idle_seconds, is_frozen, is_stuck, is_loading } = self.findings[index];
        let row = &self.table.rows[index];
        let mode = step.mode.unwrap_or(Mode::Gameplay);
        // A model that sees no input has not shown that there was none.
        let is_logged = self.table.has_log && !step.has_flag(flag::INFERRED_INPUT);
        let is_idle = is_logged && is_idle(step, step.mode, controls);
        let is_black = row.looks_black && row.motion.is_some_and(|motion| motion.black);
        let is_duplicate =
            self.labelling.duplicates.iter().any(|run| run.contains(&(index as u32)));
        let flags = [
            (flag::IDLE, is_idle),
            (flag::LONG_IDLE, is_idle && idle_seconds >= LONG_IDLE_SECONDS[mode]),
            (flag::FROZEN, is_frozen && mode == Mode::Gameplay && !is_black && !is_loading),
            (flag::STUCK, is_stuck && mode == Mode::Gameplay && !is_black && !is_loading),
            (flag::BLACK, is_black),
            (flag::LOADING, is_loading),
            (flag::DUPLICATE, is_duplicate),
            (flag::OUT_OF_SYNC, self.is_out_of_sync),
            (flag::POINTER_MOTION, self.table.has_pointer_motion),
        ];
        step.flags.extend(flags.iter().filter(|(_, holds)| *holds).map(|&(flag, _)| flag.into()));
        step.flags.sort();
        step.flags.dedup();
    }
}

/// A visible pointer is drawn by the system, so moving it need not change the picture.
fn is_turning(row: &StepFeatures) -> bool {
    let uses_mouse = row.mouse[0].abs() >= 1.0 && row.signals.cursor_visible != Some(true);
    (uses_mouse || row.stick.abs() > 0.4) && row.motion.is_some_and(|motion| !motion.is_blank())
}

/// Returns the runs of an episode in which the picture ignores the player. With a camera, a picture
/// that barely changes does so. Without one, the picture must not change at all.
fn frozen_runs(table: &FeatureTable, episode: Range<usize>, has_camera: bool) -> Vec<Range<usize>> {
    let rows = &table.rows;
    let is_identical = |step: usize| {
        let row = rows.get(step).filter(|_| episode.contains(&step));
        row.and_then(|row| row.motion).is_some_and(|motion| motion.change <= MAX_IDENTICAL_CHANGE)
    };
    // A key frame changes a still picture a little, for one step.
    let is_still = |step: usize| {
        let is_blip = is_identical(step - 1) && is_identical(step + 1);
        rows[step].is_still() && (has_camera || is_identical(step) || is_blip)
    };
    let min_turning = table.steps_in(if has_camera { TURNING_SECONDS } else { POINTING_SECONDS });
    let is_frozen = |run: &Range<usize>| {
        // At either end, the picture may only be lagging.
        let lag = table.steps_in(LAG_SECONDS);
        let middle = rows[run.clone()].iter().skip(lag).take(run.len().saturating_sub(2 * lag));
        run.len() >= table.steps_in(FROZEN_SECONDS)
            && middle.filter(|row| is_turning(row)).count() >= min_turning.max(1)
    };
    // An episode's first picture has none before it to differ from.
    runs_where(episode.start + 1..episode.end, is_still).filter(is_frozen).collect()
}

/// A flick of the mouse changes as much as a cut, but does so in a neighbouring picture too.
fn is_cut(table: &FeatureTable, step: usize) -> bool {
    let Some(now) = table.rows[step].motion else { return false };
    let mut others =
        table.neighbours(&table.rows, step).into_iter().flatten().filter_map(|row| row.motion);
    now.novel >= CUT_SHARE && others.clone().all(|other| 2.0 * other.novel <= now.novel)
        || now.change >= CUT_LEVELS && others.all(|other| 2.0 * other.change <= now.change)
}

/// A screen that a cut ends is loading if it also came with a cut, stood nearly still, and was
/// neither played nor dismissed. A level with a fixed camera stands nearly still too.
fn is_loading(table: &FeatureTable, screen: Range<usize>, has_camera: bool) -> bool {
    let rows = &table.rows[screen.clone()];
    let ending = &rows[rows.len().saturating_sub(table.steps_in(DISMISSAL_SECONDS))..];
    let has_changed =
        |row: &StepFeatures| row.motion.is_some_and(|own| own.change > MAX_IDENTICAL_CHANGE);
    let played = rows[1..].iter().filter(|row| !row.is_idle && has_changed(row)).count();
    rows.len() >= table.steps_in(LOADING_SECONDS).max(2)
        && is_cut(table, screen.start)
        && !rows[1..].iter().any(StepFeatures::has_global_motion)
        && ending.iter().all(|row| row.pressed == 0)
        && (has_camera || (played as f32) < MAX_PLAYED_SHARE * rows.len() as f32)
}
