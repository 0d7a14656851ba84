//! The emission scores: what each source of evidence says of each step, in log-odds of GUI.
//!
//! Steps are far from independent: a source that is wrong about one is wrong about the next. The
//! weaker sources therefore have a cap on their total over a run of steps.

use std::ops::Range;

use playtrace_schemas::Mode;

use super::{
    observations::Observations,
    params::{Params, Turn},
};
use crate::features::runs::runs;

// These scores are for each second.
const TURNS_WITH_MOUSE: f32 = -45.0;
const MOVES_WITH_INPUT: f32 = -20.0;
const MOVES_BY_ITSELF: f32 = -8.0;
/// An animated menu moves, but ignores the mouse.
const MOVES_BUT_IGNORES_MOUSE: f32 = 5.0;
const VISIBLE_CURSOR: f32 = 30.0;
const HIDDEN_CURSOR: f32 = -8.0;
const FREE_POINTER: f32 = 4.0;
const STILL: f32 = 0.5;
/// In a game with a fixed camera, a held key changes a small part of the picture.
const CHANGES_WITH_HELD_KEY: f32 = -8.0;
/// A key that moves the player is held, and nothing happens.
const PUSHES_A_WALL: f32 = -3.0;

// These caps are for each run.
const NO_CAP: f32 = f32::INFINITY;
const SIGNAL_CAP: f32 = 4.0;
const STILLNESS_CAP: f32 = 1.5;
const FAILED_TURNS_CAP: f32 = 14.0;
const FAILED_MOVES_CAP: f32 = 4.0;
const PUSHING_CAP: f32 = 2.5;

/// A key counts as held after this long. In menus, keys are only tapped.
const HOLD_SECONDS: f32 = 0.2;
/// An input that moves nothing counts as a second try after this long.
const TURN_SECONDS: f32 = 0.15;
const MOVE_SECONDS: f32 = 0.4;

/// A kind of evidence. The variants are in the order of [`SOURCE_NAMES`].
#[derive(Clone, Copy)]
pub enum ModeSource {
    Cursor,
    Confinement,
    Pointer,
    Keys,
    /// The picture does or does not move with the input.
    Motion,
    Picture,
    Debounce,
}

/// The `mode_source` column names the sources so, and in this order.
pub const SOURCE_NAMES: [&str; 7] =
    ["cursor", "confinement", "pointer", "keys", "motion", "picture", "debounce"];

impl ModeSource {
    pub fn bit(self) -> u8 {
        1 << self as u8
    }
}

/// An episode's scores, indexed by step and then by [`ModeSource`].
pub struct Emissions(Vec<[f32; SOURCE_NAMES.len()]>);

impl Emissions {
    pub fn new(episode: &Observations, params: &Params) -> Self {
        let mut emissions = Self(vec![Default::default(); episode.rows.len()]);
        let seconds = episode.table.step_seconds();
        let motion = |step| motion_score(episode, step);
        emissions.add(ModeSource::Motion, episode.steps(), NO_CAP, &|step| seconds * motion(step));
        episode.calm_runs().for_each(|run| emissions.add_calm_run(episode, params, run));
        for run in runs(episode.steps(), |step| episode.cursor[step]) {
            // Many games draw their own cursor, so a hidden one proves less.
            let (score, cap) = match (episode.cursor[run.start], params.trusts_cursor) {
                (Some(true), true) => (VISIBLE_CURSOR, NO_CAP),
                (Some(true), false) if !params.has_free_pointer => (VISIBLE_CURSOR, SIGNAL_CAP),
                (Some(false), true) => (HIDDEN_CURSOR, FAILED_TURNS_CAP),
                _ => continue,
            };
            emissions.add(ModeSource::Cursor, run, cap, &|_| seconds * score);
        }
        emissions
    }

    /// Scores a run in which the camera rests: it may be a menu, or a player who stands still.
    fn add_calm_run(&mut self, episode: &Observations, params: &Params, run: Range<usize>) {
        let Observations { table, rows, .. } = episode;
        let seconds = table.step_seconds();
        let mut add = |source, cap, score: Score| self.add(source, run.clone(), cap, score);
        let failed = |step: usize, prob: f32| match episode.picture_responds(step) {
            Some(false) => -libm::logf(1.0 - prob) * seconds,
            _ => 0.0,
        };
        let long_held = |step: usize| {
            let recent = &rows[step.saturating_sub(table.steps_in(HOLD_SECONDS))..=step];
            recent.iter().fold(!table.mouse_buttons, |held, row| held & row.held)
        };
        let changes = |step: usize| rows[step].novel() > 0.0;

        add(ModeSource::Motion, FAILED_TURNS_CAP, &|step| {
            let turn = Turn::detect(&rows[step], table);
            turn.map_or(0.0, |turn| failed(step, params.turn_prob(turn)) / TURN_SECONDS)
        });
        add(
            ModeSource::Motion,
            FAILED_MOVES_CAP,
            &|step| match rows[step].held & !long_held(step) {
                tapped if tapped == 0 || changes(step) => 0.0,
                tapped => failed(step, params.move_prob(tapped)) / MOVE_SECONDS,
            },
        );
        add(ModeSource::Keys, NO_CAP, &|step| {
            let applies = long_held(step) != 0 && changes(step);
            if applies { seconds * CHANGES_WITH_HELD_KEY } else { 0.0 }
        });
        add(ModeSource::Keys, PUSHING_CAP, &|step| {
            seconds * PUSHES_A_WALL * params.move_prob(long_held(step) & !rows[run.start].held)
        });
        add(ModeSource::Picture, STILLNESS_CAP, &|step| {
            if rows[step].is_still() && !params.has_resting_camera { seconds * STILL } else { 0.0 }
        });
        let signal = |is_free: Option<bool>| {
            is_free.map_or(0.0, |free| seconds * if free { FREE_POINTER } else { -FREE_POINTER })
        };
        if params.trusts_confinement {
            add(ModeSource::Confinement, SIGNAL_CAP, &|step| signal(episode.is_unconfined(step)));
        }
        if params.trusts_pointer {
            add(ModeSource::Pointer, SIGNAL_CAP, &|step| signal(episode.pointer_roams(step)));
        }
    }

    /// Adds a score for each step of `run`, scaled down if their magnitudes sum to more than `cap`.
    fn add(&mut self, source: ModeSource, run: Range<usize>, cap: f32, score: Score) {
        let scores: Vec<f32> = run.clone().map(score).collect();
        let scale = (cap / scores.iter().map(|score| score.abs()).sum::<f32>()).min(1.0);
        run.zip(scores).for_each(|(step, score)| self.0[step][source as usize] += scale * score);
    }

    pub fn totals(&self) -> Vec<f32> {
        self.0.iter().map(|scores| scores.iter().sum()).collect()
    }

    /// Returns the bits of the sources whose scores over `run` favour `mode` by at least `min`.
    pub fn sources_favouring(&self, mode: Mode, run: Range<usize>, min: f32) -> u8 {
        let sign = if mode == Mode::Gui { 1.0 } else { -1.0 };
        let total = |source: usize| run.clone().map(|step| self.0[step][source]).sum::<f32>();
        (0..SOURCE_NAMES.len()).map(|source| u8::from(sign * total(source) >= min) << source).sum()
    }
}

/// A function from a step to its score.
type Score<'a> = &'a dyn Fn(usize) -> f32;

/// Scores a moving picture by how well the input of the five steps around it explains the motion.
fn motion_score(episode: &Observations, step: usize) -> f32 {
    /// This range is in pixels a step. A faster turn is beyond the search for shifts.
    const MEASURABLE: Range<f32> = 0.7..20.0;
    if !episode.is_moving[step] {
        return 0.0;
    }
    let around = |step: isize| &episode.rows[episode.window(step - 2, 5)];
    let inputs = around(step as isize - episode.delay_steps(step));
    let gain = episode.sync.map_or(0.0, |sync| sync.pixels_per_count);
    let expected = -gain * inputs.iter().map(|row| row.mouse[0]).sum::<f32>() / 5.0;
    let mut shifts = around(step as isize).iter().filter_map(|row| Some(row.motion?.shift_x));
    if MEASURABLE.contains(&expected.abs()) {
        if shifts.clone().sum::<f32>() / 5.0 / expected > 0.4 {
            return TURNS_WITH_MOUSE;
        }
        if shifts.all(|shift| shift.abs() < 0.2 * expected.abs())
            && inputs.iter().all(|row| row.held & !episode.table.mouse_buttons == 0)
        {
            return MOVES_BUT_IGNORES_MOUSE;
        }
    }
    if inputs.iter().all(|row| row.is_idle) { MOVES_BY_ITSELF } else { MOVES_WITH_INPUT }
}
