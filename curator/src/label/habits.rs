//! What a game's controls and signals mean, as far as one recording shows it.

use super::scene::Scene;
use crate::features::{
    motion::Sight,
    table::{ControlSet, Cue, MAX_CONTROLS, Track, members},
};

/// The chance that a press opens a menu in gameplay, and that it closes one in a menu.
const OF_MENU_KEY: [f32; 2] = [0.9, 0.8];
const OF_OTHER_KEY: [f32; 2] = [0.02, 0.1];
/// An assumption counts for this many presses.
const ASSUMPTION_WEIGHT: f32 = 2.0;
/// Motion shows within this, beyond the usual lag.
const MOTION_SECONDS: f32 = 0.15;
/// Of a picture that must show a turn: the textured share, or the mean change of luma.
const MIN_DETAIL: f32 = 0.35;
const STOCK_STILL: f32 = 0.15;
/// In counts a second. Slower than this, a turn may not show at all.
const BRISK_MOUSE: f32 = 60.0;
const FIRM_STICK: f32 = 0.4;
/// A signal that says "menu" in more of the plain gameplay than this means something else here.
const MAX_FALSE_ALARMS: f32 = 0.3;

#[derive(Clone, Copy, Default)]
struct Tally {
    hits: f32,
    tries: f32,
}

impl Tally {
    fn count(&mut self, is_hit: bool) {
        (self.hits, self.tries) = (self.hits + f32::from(is_hit), self.tries + 1.0);
    }

    fn share(self, assumed: f32) -> f32 {
        (self.hits + ASSUMPTION_WEIGHT * assumed) / (self.tries + ASSUMPTION_WEIGHT)
    }
}

/// An input that may be meant to turn the camera.
#[derive(Clone, Copy, PartialEq)]
pub enum Turn {
    MouseAcross,
    MouseUpright,
    Stick,
}

impl Turn {
    pub fn in_step(cue: &Cue, track: &Track) -> Option<Self> {
        let is_brisk = |counts: f32| counts.abs() >= BRISK_MOUSE * track.step_seconds();
        (is_brisk(cue.mouse[0]).then_some(Self::MouseAcross))
            .or((cue.stick.abs() >= FIRM_STICK).then_some(Self::Stick))
            .or(is_brisk(cue.mouse[1]).then_some(Self::MouseUpright))
    }
}

/// Whether the picture moved after a step's input. `None` if it is too plain to tell.
pub fn is_answered(scene: &Scene, step: usize) -> Option<bool> {
    let sights =
        || scene.cues[scene.answers_to(step, MOTION_SECONDS)].iter().filter_map(|cue| cue.sight);
    // A dim wall changes little as it passes, but a plain panel does not change at all.
    let would_show = |sight: Sight| {
        !sight.black
            && (sight.detail >= MIN_DETAIL || sight.detail > 0.0 && sight.change < STOCK_STILL)
    };
    let has_moved = sights().any(|sight| sight.is_wide());
    (has_moved || sights().next().is_some() && sights().all(would_show)).then_some(has_moved)
}

#[derive(Clone)]
pub struct Habits {
    /// Each signal has both its values, and seldom says "menu" while the camera turns.
    pub cursor_tells: bool,
    pub confinement_tells: bool,
    pub pointer_tells: bool,
    /// The game hides the cursor, yet its camera never moves, so a still picture proves nothing.
    pub has_fixed_camera: bool,
    menu_keys: ControlSet,
    /// For each control, in gameplay and in a menu: how often a press changed the mode.
    switched: [[Tally; 2]; MAX_CONTROLS],
    /// How often the picture moved after each input, in gameplay.
    moved: [Tally; MAX_CONTROLS],
    turned: [Tally; 3],
}

impl Habits {
    pub fn assumed(track: &Track, scenes: &[Scene]) -> Self {
        let tells = |is_free: &dyn Fn(&Scene, usize) -> Option<bool>, least_in_calm: f32| {
            let [mut ever, mut in_calm, mut in_motion] = [Tally::default(); 3];
            for (scene, step) in
                scenes.iter().flat_map(|scene| scene.steps().map(move |step| (scene, step)))
            {
                let Some(is_free) = is_free(scene, step) else { continue };
                ever.count(is_free);
                if scene.is_moving[step] && Turn::in_step(&scene.cues[step], track).is_some() {
                    in_motion.count(is_free);
                } else if !scene.is_moving[step] {
                    in_calm.count(is_free);
                }
            }
            0.0 < ever.hits
                && ever.hits < ever.tries
                && in_calm.share(0.0) >= least_in_calm
                && in_motion.share(0.0) <= MAX_FALSE_ALARMS
        };
        let nothing_learnt = Self {
            cursor_tells: tells(&|scene, step| scene.cursor.shown[step], 0.0),
            confinement_tells: tells(&is_unconfined, 0.0),
            // A game that holds the pointer throughout still lets it slip now and then.
            pointer_tells: tells(&pointer_roams, 0.4),
            has_fixed_camera: scenes.iter().any(|scene| scene.cursor.shown.contains(&Some(false)))
                && scenes.iter().all(|scene| !scene.is_moving.contains(&true)),
            menu_keys: track.menu_keys,
            switched: [Default::default(); MAX_CONTROLS],
            moved: [Tally::default(); MAX_CONTROLS],
            turned: Default::default(),
        };
        let as_gameplay =
            nothing_learnt.learnt(scenes.iter().map(|scene| (scene, vec![-1.0; scene.cues.len()])));
        Self { switched: nothing_learnt.switched, ..as_gameplay }
    }

    /// From episodes with each step's log-odds of GUI.
    pub fn learnt<'a>(&self, labelled: impl Iterator<Item = (&'a Scene<'a>, Vec<f32>)>) -> Self {
        let (mut switched, mut moved) =
            ([<[Tally; 2]>::default(); MAX_CONTROLS], [Tally::default(); MAX_CONTROLS]);
        let mut turned = <[Tally; 3]>::default();
        for (scene, margins) in labelled {
            let is_gui = |step: usize| margins[step] > 0.0;
            for (step, cue) in scene.cues.iter().enumerate() {
                for control in members(scene.causes[step]) {
                    // A switch that a likelier key explains says nothing of this one.
                    let (was_gui, is_switch) = (is_gui(step - 1), is_gui(step) != is_gui(step - 1));
                    if !is_switch
                        || self.switch_chance(1 << control, was_gui)
                            == self.switch_chance(scene.causes[step], was_gui)
                    {
                        switched[control][usize::from(was_gui)].count(is_switch);
                    }
                }
                let turn = Turn::in_step(cue, scene.track);
                let is_active = !is_gui(step) && (turn.is_some() || cue.held != 0);
                match (is_active.then(|| is_answered(scene, step)).flatten(), turn) {
                    (Some(answered), Some(turn)) => turned[turn as usize].count(answered),
                    (Some(answered), None) => {
                        members(cue.held).for_each(|control| moved[control].count(answered))
                    }
                    (None, _) => {}
                }
            }
        }
        Self { switched, moved, turned, ..*self }
    }

    /// That the likeliest of some presses changes the mode.
    pub fn switch_chance(&self, pressed: ControlSet, from_gui: bool) -> f32 {
        let chance = |control: usize| {
            let assumed =
                if self.menu_keys >> control & 1 == 1 { OF_MENU_KEY } else { OF_OTHER_KEY };
            // A key that starts the picture moving needs no menu to explain a sudden change.
            let doubt =
                if assumed == OF_MENU_KEY { 1.0 } else { 1.0 - self.move_chance(1 << control) };
            self.switched[control][usize::from(from_gui)]
                .share(doubt * assumed[usize::from(from_gui)])
        };
        members(pressed).map(chance).fold(0.0, f32::max).min(0.98)
    }

    pub fn toggles(&self, pressed: ControlSet) -> bool {
        [false, true].into_iter().any(|from_gui| self.switch_chance(pressed, from_gui) > 0.5)
    }

    /// That the picture follows a turn in gameplay.
    pub fn turn_chance(&self, turn: Turn) -> f32 {
        // Even in a recording of nothing but menus, the mouse is expected to turn the camera.
        let least = if turn == Turn::MouseAcross && !self.has_fixed_camera { 0.6 } else { 0.0 };
        self.turned[turn as usize].share(least).clamp(least, 0.98)
    }

    /// That the picture moves in gameplay while these are held.
    pub fn move_chance(&self, held: ControlSet) -> f32 {
        members(held).map(|control| self.moved[control].share(0.0)).fold(0.0, f32::max).min(0.98)
    }
}

/// A held button grabs the pointer in any window, so it says nothing then.
pub fn is_unconfined(scene: &Scene, step: usize) -> Option<bool> {
    let cue = &scene.cues[step];
    cue.signals
        .confined
        .filter(|_| cue.held & scene.track.mouse_buttons == 0)
        .map(|confined| !confined)
}

/// Whether the pointer goes where the mouse does, or the game holds it in place. `None` unless the
/// mouse goes far enough to tell.
pub fn pointer_roams(scene: &Scene, step: usize) -> Option<bool> {
    const MIN_COUNTS: f32 = 30.0;
    let each_way = scene.track.steps_in(MOTION_SECONDS).max(1);
    let cues = &scene.cues[scene.within(step as isize - each_way as isize, 2 * each_way + 1)];
    let ((last, moves), first) = (cues.split_last()?, cues.first()?);
    let travel = (last.signals.pointer_x? - first.signals.pointer_x?)
        .hypot(last.signals.pointer_y? - first.signals.pointer_y?);
    let moved = |axis: usize| moves.iter().map(|cue| cue.mouse[axis]).sum::<f32>();
    let counts = moved(0).hypot(moved(1));
    (counts >= MIN_COUNTS).then_some(travel > 0.4 * counts)
}
