//! What each witness says of each step, in log-odds of GUI.
//!
//! Steps are far from independent: a witness that is wrong about one is wrong about the next. So
//! the weaker ones have a limit on what they can say about a whole run of steps.

use std::ops::Range;

use playtrace_schemas::{Mode, PerMode};

use super::{
    habits::{Habits, Turn, is_answered, is_unconfined, pointer_roams},
    scene::Scene,
};
use crate::features::{statistics::ramp, table::runs};

/// These are for each second.
const TURNS_WITH_MOUSE: f32 = -45.0;
const MOVES_WITH_INPUT: f32 = -20.0;
const MOVES_BY_ITSELF: f32 = -8.0;
/// As an animated menu does.
const MOVES_BUT_IGNORES_MOUSE: f32 = 5.0;
const VISIBLE_CURSOR: f32 = 30.0;
const HIDDEN_CURSOR: f32 = -8.0;
const OTHER_SIGNAL: f32 = 4.0;
const STILL: f32 = 0.5;
/// As in a game with a fixed camera, where keys are held to move about.
const STIRS_WITH_HELD_KEY: f32 = -8.0;
/// A key that moves the player is held, and nothing happens.
const PUSHES_A_WALL: f32 = -3.0;
/// Keys are tapped in menus.
const HOLD_SECONDS: f32 = 0.2;
/// What corrections taught can overrule a cursor.
const TAUGHT_LOOK: f32 = 60.0;
const FAMILIAR_LOOK: f32 = 6.0;

/// These are the limits for a run.
const MAX_FOR_SIGNAL: f32 = 4.0;
const MAX_FOR_STILLNESS: f32 = 1.5;
const MAX_FOR_FAILED_TURNS: f32 = 14.0;
const MAX_FOR_FAILED_MOVES: f32 = 4.0;
const MAX_FOR_PUSHING: f32 = 2.5;
/// A screen that is like no menu so far may yet be a new one.
const MAX_FOR_LOOK: PerMode<f32> = PerMode { gameplay: 2.5, gui: 6.0 };

/// How long an input that moves nothing must go on to count as a second try.
const TURN_SECONDS: f32 = 0.15;
const MOVE_SECONDS: f32 = 0.4;

/// In the order in which `mode_source` names them.
#[derive(Clone, Copy)]
pub enum Witness {
    Cursor,
    Confinement,
    Pointer,
    Keys,
    /// The picture does or does not move with the input.
    Motion,
    Picture,
    Classifier,
    Debounce,
}

impl Witness {
    pub const ALL: [Self; 8] = [
        Self::Cursor,
        Self::Confinement,
        Self::Pointer,
        Self::Keys,
        Self::Motion,
        Self::Picture,
        Self::Classifier,
        Self::Debounce,
    ];

    pub fn name(self) -> &'static str {
        ["cursor", "confinement", "pointer", "keys", "motion", "picture", "classifier", "debounce"]
            [self as usize]
    }

    pub fn bit(self) -> u8 {
        1 << self as u8
    }
}

pub struct Votes(Vec<[f32; Witness::ALL.len()]>);

impl Votes {
    pub fn cast(scene: &Scene, habits: &Habits) -> Self {
        let mut votes = Self(vec![Default::default(); scene.cues.len()]);
        let (seconds, unlimited) = (scene.track.step_seconds(), f32::INFINITY);
        votes.add(Witness::Motion, scene.steps(), unlimited, |step| {
            seconds * of_moving_picture(scene, step)
        });
        votes.add(Witness::Classifier, scene.steps(), unlimited, |step| {
            let vote = of_odds(scene.cues[step].taught_odds, TAUGHT_LOOK);
            // What turns with the mouse is gameplay, whatever it looks like.
            if vote > 0.0 && of_moving_picture(scene, step) == TURNS_WITH_MOUSE {
                0.0
            } else {
                seconds * vote
            }
        });
        for run in scene.calm_runs() {
            votes.add_calm(scene, habits, run);
        }
        let shown = &scene.cursor.shown;
        for run in runs(scene.steps(), |step| shown[step] == shown[step - 1]) {
            // Many games draw their own cursor, so a hidden one proves less.
            let (vote, most) = match (shown[run.start], habits.cursor_tells) {
                (Some(true), true) => (VISIBLE_CURSOR, unlimited),
                (Some(true), false) => (VISIBLE_CURSOR, MAX_FOR_SIGNAL),
                (Some(false), true) => (HIDDEN_CURSOR, MAX_FOR_FAILED_TURNS),
                _ => continue,
            };
            votes.add(Witness::Cursor, run, most, |_| seconds * vote);
        }
        votes
    }

    fn add_calm(&mut self, scene: &Scene, habits: &Habits, run: Range<usize>) {
        let (track, seconds) = (scene.track, scene.track.step_seconds());
        let failed = |step: usize, chance: f32| match is_answered(scene, step) {
            Some(false) => -(1.0 - chance).ln() * seconds,
            _ => 0.0,
        };
        self.add(Witness::Motion, run.clone(), MAX_FOR_FAILED_TURNS, |step| {
            let turn = Turn::in_step(&scene.cues[step], track);
            turn.map_or(0.0, |turn| failed(step, habits.turn_chance(turn)) / TURN_SECONDS)
        });
        let long_held = |step: usize| {
            let cues = &scene.cues[step.saturating_sub(track.steps_in(HOLD_SECONDS))..=step];
            cues.iter().fold(!track.mouse_buttons, |held, cue| held & cue.held)
        };
        let stirs = |step: usize| scene.cues[step].novel() > 0.0;
        self.add(Witness::Motion, run.clone(), MAX_FOR_FAILED_MOVES, |step| {
            match scene.cues[step].held & !long_held(step) {
                tapped if tapped == 0 || stirs(step) => 0.0,
                tapped => failed(step, habits.move_chance(tapped)) / MOVE_SECONDS,
            }
        });
        self.add(Witness::Keys, run.clone(), f32::INFINITY, |step| {
            if long_held(step) != 0 && stirs(step) { seconds * STIRS_WITH_HELD_KEY } else { 0.0 }
        });
        self.add(Witness::Keys, run.clone(), MAX_FOR_PUSHING, |step| {
            seconds
                * PUSHES_A_WALL
                * habits.move_chance(long_held(step) & !scene.cues[run.start].held)
        });
        self.add(Witness::Picture, run.clone(), MAX_FOR_STILLNESS, |step| {
            if scene.cues[step].is_still() && !habits.has_fixed_camera {
                seconds * STILL
            } else {
                0.0
            }
        });
        let familiar =
            |step: usize| seconds * of_odds(scene.cues[step].familiar_odds, FAMILIAR_LOOK);
        let most = MAX_FOR_LOOK[Mode::gui_if(run.clone().map(familiar).sum::<f32>() > 0.0)];
        self.add(Witness::Picture, run.clone(), most, familiar);
        let signal = |is_free: Option<bool>| {
            is_free
                .map_or(0.0, |is_free| seconds * if is_free { OTHER_SIGNAL } else { -OTHER_SIGNAL })
        };
        if habits.confinement_tells {
            self.add(Witness::Confinement, run.clone(), MAX_FOR_SIGNAL, |step| {
                signal(is_unconfined(scene, step))
            });
        }
        if habits.pointer_tells {
            self.add(Witness::Pointer, run, MAX_FOR_SIGNAL, |step| {
                signal(pointer_roams(scene, step))
            });
        }
    }

    fn add(
        &mut self,
        witness: Witness,
        steps: Range<usize>,
        most: f32,
        vote: impl Fn(usize) -> f32,
    ) {
        let votes: Vec<f32> = steps.clone().map(vote).collect();
        let scale = (most / votes.iter().map(|vote| vote.abs()).sum::<f32>()).min(1.0);
        self.0[steps]
            .iter_mut()
            .zip(votes)
            .for_each(|(cast, vote)| cast[witness as usize] += scale * vote);
    }

    pub fn totals(&self) -> Vec<f32> {
        self.0.iter().map(|votes| votes.iter().sum()).collect()
    }

    pub fn sum(&self, witness: Witness, steps: Range<usize>) -> f32 {
        self.0[steps].iter().map(|votes| votes[witness as usize]).sum()
    }
}

/// A classifier has no say while it is unsure, and its full say from these log-odds on.
fn of_odds(odds: f32, full_say: f32) -> f32 {
    const SURE: Range<f32> = 0.5..4.5;
    (full_say * ramp(odds.abs(), SURE)).copysign(odds)
}

fn of_moving_picture(scene: &Scene, step: usize) -> f32 {
    /// In pixels a step. A faster turn is beyond the search for shifts.
    const MEASURABLE: Range<f32> = 0.7..20.0;
    if !scene.is_moving[step] {
        return 0.0;
    }
    let around = |step: isize| &scene.cues[scene.within(step - 2, 5)];
    let (inputs, pictures) = (around(step as isize - scene.delay(step)), around(step as isize));
    let gain = scene.sync.map_or(0.0, |sync| sync.pixels_per_count);
    let expected = -gain * inputs.iter().map(|cue| cue.mouse[0]).sum::<f32>() / 5.0;
    let shifts = || pictures.iter().filter_map(|cue| cue.sight).map(|sight| sight.shift_x);
    if MEASURABLE.contains(&expected.abs()) {
        let followed = shifts().sum::<f32>() / 5.0 / expected;
        if followed > 0.4 {
            return TURNS_WITH_MOUSE;
        }
        if shifts().all(|shift| shift.abs() < 0.2 * expected.abs())
            && inputs.iter().all(|cue| cue.held & !scene.track.mouse_buttons == 0)
        {
            return MOVES_BUT_IGNORES_MOUSE;
        }
    }
    if inputs.iter().all(|cue| cue.is_idle) { MOVES_BY_ITSELF } else { MOVES_WITH_INPUT }
}
