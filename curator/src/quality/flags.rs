//! Flags that take more than one step to see.

use std::ops::Range;

use playtrace_schemas::{
    Mode, PerMode,
    corpus::{Step, flag},
};

use crate::features::table::{Cue, Track, runs, runs_of};

/// People pause for longer to read than to aim.
const LONG_IDLE_SECONDS: PerMode<f32> = PerMode { gameplay: 3.0, gui: 10.0 };
const FROZEN_SECONDS: f32 = 1.0;
/// A still picture is frozen if the player tried to turn for this long.
const TURNING_SECONDS: f32 = 0.2;
/// Where turning moves only a pointer or a paddle, it must go unanswered for this long.
const POINTING_SECONDS: f32 = 0.5;
/// In levels of luma on average. Any sprite that moves changes a picture by more.
const MAX_IDENTICAL_CHANGE: f32 = 0.004;
const LAG_SECONDS: f32 = 0.35;
const LOADING_SECONDS: f32 = 1.0;
/// A cut changes this share of the picture, or this many levels of luma on average.
const CUT_SHARE: f32 = 0.5;
const CUT_LEVELS: f32 = 25.0;
/// A screen that goes this soon after a press was dismissed.
const DISMISSAL_SECONDS: f32 = 0.5;
/// Without a camera, a screen is being played if it changes during input in this share of its steps.
const MAX_PLAYED_SHARE: f32 = 0.25;

#[derive(Clone, Copy, Default)]
struct Found {
    idle_seconds: f32,
    is_frozen: bool,
    is_black: bool,
    is_loading: bool,
}

pub struct Quality(Vec<Found>);

impl Quality {
    /// The game `has_camera` if the picture turns with the mouse or the stick, which may instead work
    /// only a pointer or a paddle.
    pub fn of(track: &Track, has_camera: bool) -> Self {
        let is_black = |cue: &Cue| cue.looks_black && cue.sight.is_some_and(|sight| sight.black);
        let mut found: Vec<Found> = track
            .cues
            .iter()
            .map(|cue| Found { is_black: is_black(cue), ..Found::default() })
            .collect();
        let (cues, seconds) = (&track.cues, |steps: usize| steps as f32 * track.step_seconds());
        for episode in &track.episodes {
            for run in runs_of(episode.clone(), |step| cues[step].is_idle) {
                found[run.clone()]
                    .iter_mut()
                    .for_each(|found| found.idle_seconds = seconds(run.len()));
            }
            for run in frozen_runs(track, episode.clone(), has_camera) {
                found[run].iter_mut().for_each(|found| found.is_frozen = true);
            }
            for screen in runs(episode.clone(), |step| !is_cut(track, step)) {
                if screen.end < episode.end && is_loading(track, screen.clone(), has_camera) {
                    found[screen].iter_mut().for_each(|found| found.is_loading = true);
                }
            }
        }
        Self(found)
    }

    /// Each flag, and whether the step, which has its mode, should have it.
    pub fn flags(&self, index: usize, step: &Step, is_idle: bool) -> [(&'static str, bool); 5] {
        let (found, mode) = (self.0[index], step.mode.unwrap_or(Mode::Gameplay));
        [
            (flag::IDLE, is_idle),
            (flag::LONG_IDLE, is_idle && found.idle_seconds >= LONG_IDLE_SECONDS[mode]),
            (
                flag::FROZEN,
                found.is_frozen && mode == Mode::Gameplay && !found.is_black && !found.is_loading,
            ),
            (flag::BLACK, found.is_black),
            (flag::LOADING, found.is_loading),
        ]
    }
}

/// A visible pointer is drawn by the system, so moving it need not change the picture.
fn is_turning(cue: &Cue) -> bool {
    let uses_mouse = cue.mouse[0].abs() >= 1.0 && cue.signals.cursor_visible != Some(true);
    (uses_mouse || cue.stick.abs() > 0.4) && cue.sight.is_some_and(|sight| !sight.is_blank())
}

/// The runs of an episode in which the picture ignores the player. With a camera, a picture that
/// barely changes does so. Without one, only a picture that does not change at all.
fn frozen_runs(track: &Track, episode: Range<usize>, has_camera: bool) -> Vec<Range<usize>> {
    let cues = &track.cues;
    let is_identical = |step: usize| {
        let cue = cues.get(step).filter(|_| episode.contains(&step));
        cue.and_then(|cue| cue.sight).is_some_and(|sight| sight.change <= MAX_IDENTICAL_CHANGE)
    };
    // A key frame changes a still picture a little, for one step.
    let stands = |step: usize| {
        let is_blip = is_identical(step - 1) && is_identical(step + 1);
        cues[step].is_still() && (has_camera || is_identical(step) || is_blip)
    };
    let min_turning = track.steps_in(if has_camera { TURNING_SECONDS } else { POINTING_SECONDS });
    let is_frozen = |run: &Range<usize>| {
        // At either end, the picture may only be lagging.
        let lag = track.steps_in(LAG_SECONDS);
        let middle = cues[run.clone()].iter().skip(lag).take(run.len().saturating_sub(2 * lag));
        run.len() >= track.steps_in(FROZEN_SECONDS)
            && middle.filter(|cue| is_turning(cue)).count() >= min_turning.max(1)
    };
    // An episode's first picture has none before it to differ from.
    runs_of(episode.start + 1..episode.end, stands).filter(is_frozen).collect()
}

/// A flick of the mouse changes as much, but does so in the next picture or the last too.
fn is_cut(track: &Track, step: usize) -> bool {
    let Some(now) = track.cues[step].sight else { return false };
    let mut others =
        track.around(&track.cues, step).into_iter().flatten().filter_map(|cue| cue.sight);
    now.novel >= CUT_SHARE && others.clone().all(|other| 2.0 * other.novel <= now.novel)
        || now.change >= CUT_LEVELS && others.all(|other| 2.0 * other.change <= now.change)
}

/// Whether a screen that a cut ends came with one, stood nearly still, and was neither played nor
/// dismissed. A level of a game with a fixed camera also stands nearly still between two cuts.
fn is_loading(track: &Track, screen: Range<usize>, has_camera: bool) -> bool {
    let cues = &track.cues[screen.clone()];
    let last_moments = &cues[cues.len().saturating_sub(track.steps_in(DISMISSAL_SECONDS))..];
    let has_changed = |cue: &Cue| cue.sight.is_some_and(|it| it.change > MAX_IDENTICAL_CHANGE);
    let played = cues[1..].iter().filter(|cue| !cue.is_idle && has_changed(cue)).count();
    cues.len() >= track.steps_in(LOADING_SECONDS).max(2)
        && is_cut(track, screen.start)
        && !cues[1..].iter().any(Cue::is_wide)
        && last_moments.iter().all(|cue| cue.pressed == 0)
        && (has_camera || (played as f32) < MAX_PLAYED_SHARE * cues.len() as f32)
}
