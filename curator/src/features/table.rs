//! Loads a recording's evidence into memory, cut down to what labelling and the audits read.

use std::{collections::HashMap, ops::Range, path::Path};

use anyhow::Result;
use playtrace_schemas::{
    Mode, Rate,
    corpus::{Entry, InputSource, Step, flag, read_table},
    profile::Controls,
    recording::Button,
};

use super::{evidence::Evidence, motion::MotionFeatures, statistics::median};
use crate::timeline::{ABSOLUTE_MOTION, MOTION_FROM_POINTER, Signals};

/// A set of keys, buttons and deflected axes, with a bit for each that the recording uses.
pub type ControlSet = u128;
pub const MAX_CONTROLS: usize = ControlSet::BITS as usize;

/// A device that reports positions does so all along. Fewer for each step are stray messages.
const MIN_ABSOLUTE_MOVES_PER_STEP: f64 = 0.01;

const PAUSE_KEYS: [&str; 3] = ["KeyP", "Pause", "start"];
const STEERING_KEYS: [&str; 7] =
    ["ArrowLeft", "ArrowRight", "KeyA", "KeyD", "dpad_left", "dpad_right", "left_x"];
const MOVEMENT_CONTROLS: [&str; 14] = [
    "KeyW",
    "KeyA",
    "KeyS",
    "KeyD",
    "ArrowUp",
    "ArrowLeft",
    "ArrowDown",
    "ArrowRight",
    "left_x",
    "left_y",
    "forward",
    "back",
    "dpad_left",
    "dpad_right",
];
const LIST_KEYS: [&str; 7] =
    ["ArrowUp", "ArrowDown", "Enter", "Escape", "dpad_up", "dpad_down", "start"];

const SLOWEST_FRAME_SECONDS: f32 = 0.35;
/// A smaller deflection moves nothing in most games.
const DEAD_ZONE: f32 = 0.3;
/// A stick at rest seldom reads 0.
const RESTING_DEFLECTION: f32 = 0.15;
/// This is assumed for a source that gives degrees alone. Only the order of magnitude matters.
const COUNTS_PER_DEGREE: f64 = 7.0;

#[derive(Clone, Copy, Default)]
pub struct StepFeatures {
    pub t_ns: i64,
    pub frame_t_ns: i64,
    pub motion: Option<MotionFeatures>,
    pub signals: Signals,
    /// The last descriptor that was stored shows nothing at all.
    pub looks_black: bool,
    /// The mouse's motion is in counts, right and down.
    pub mouse: [f32; 2],
    /// The deflection of the stick that usually turns the camera.
    pub stick: f32,
    pub held: ControlSet,
    pub pressed: ControlSet,
    pub is_idle: bool,
}

impl StepFeatures {
    pub fn has_global_motion(&self) -> bool {
        self.motion.is_some_and(|motion| motion.is_global())
    }

    pub fn is_still(&self) -> bool {
        self.motion.is_some_and(|motion| motion.is_still())
    }

    pub fn novel(&self) -> f32 {
        self.motion.map_or(0.0, |motion| motion.novel)
    }
}

/// A row of features for each of a recording's steps.
pub struct FeatureTable {
    pub rate: Rate,
    pub rows: Vec<StepFeatures>,
    pub episodes: Vec<Range<usize>>,
    pub menu_keys: ControlSet,
    pub mouse_buttons: ControlSet,
    /// Those of the menu keys that usually pause a game.
    pub pause_keys: ControlSet,
    /// The keys that steer left or right, which few menus use.
    pub steering_keys: ControlSet,
    /// The keys and sticks that move the player in most games.
    pub movement_controls: ControlSet,
    /// The keys that work a list of choices.
    pub list_keys: ControlSet,
    /// Some step's mode is not logged by an engine.
    pub lacks_modes: bool,
    /// How many steps a moving picture usually lasts, which is more than 1 in a slow game.
    pub frame_steps: usize,
    /// The motion is known not to be the mouse's own counts.
    pub has_pointer_motion: bool,
    /// This is false if no step's input was logged, as in a plain video.
    pub has_log: bool,
}

impl FeatureTable {
    pub fn read(evidence: &Path, entry: &Entry, controls: &Controls) -> Result<Self> {
        let mut bits = ControlBits::default();
        let mut table = Self {
            rate: entry.rate,
            rows: Vec::with_capacity(entry.stats.steps.min(1 << 24) as usize),
            episodes: Vec::new(),
            frame_steps: 1,
            has_pointer_motion: entry.repairs.contains_key(MOTION_FROM_POINTER),
            menu_keys: bits.set(&controls.menu_keys),
            mouse_buttons: bits.set(Button::ALL.map(Button::name)),
            pause_keys: 0,
            movement_controls: 0,
            steering_keys: bits.set(STEERING_KEYS),
            list_keys: bits.set(LIST_KEYS),
            lacks_modes: false,
            has_log: false,
        };
        let stick = entry.pad_slots.iter().position(|slot| slot == "right_x").unwrap_or(0);
        read_table(evidence, |Evidence { step, signals, motion, descriptor, .. }| {
            let is_logged = step.input_source() == InputSource::Logged;
            let step = without_inferred_input(step);
            let index = table.rows.len();
            let before = table.rows.last().copied().unwrap_or_default();
            match table.episodes.last_mut().filter(|_| step.step > 0) {
                Some(episode) => episode.end += 1,
                None => table.episodes.push(index..index + 1),
            }
            let axes = step.pad_axes.as_deref().unwrap_or_default();
            let deflected =
                axes.iter().zip(&entry.pad_slots).filter(|(axis, _)| axis.abs() > DEAD_ZONE);
            let held = bits.set(held_controls(&step)) | bits.set(deflected.map(|(_, slot)| slot));
            let newly_held = if step.step > 0 { held & !before.held } else { 0 };
            table.lacks_modes |= step.mode.is_none();
            table.has_log |= is_logged;
            // A playtrace export that is curated again brings the flag with it.
            table.has_pointer_motion |= step.has_flag(flag::POINTER_MOTION);
            table.rows.push(StepFeatures {
                t_ns: step.t_ns,
                frame_t_ns: step.frame_t_ns.unwrap_or(step.t_ns),
                motion,
                signals,
                looks_black: descriptor.map_or(before.looks_black, |own| own.is_black()),
                mouse: mouse_counts(&step)
                    .map(|counts| counts as f32 / signals.motion_scale.unwrap_or(1.0)),
                stick: axes.get(stick).copied().unwrap_or(0.0),
                held,
                pressed: bits.set(&step.pressed) | newly_held,
                is_idle: is_logged && is_idle(&step, None, controls),
            });
            Ok(())
        })?;
        table.has_pointer_motion |= entry.repairs.get(ABSOLUTE_MOTION).is_some_and(|&moves| {
            moves > 1 && moves as f64 >= MIN_ABSOLUTE_MOVES_PER_STEP * table.rows.len() as f64
        });
        table.menu_keys &= !table.hammered(table.menu_keys & !bits.set(["Escape"]));
        table.pause_keys = table.menu_keys & bits.set(PAUSE_KEYS);
        table.movement_controls = bits.set(MOVEMENT_CONTROLS);
        let changes = (0..table.rows.len()).filter(|&step| table.rows[step].has_global_motion());
        let gaps = changes.clone().zip(changes.skip(1)).map(|(last, next)| next - last);
        let max_gap = table.steps_in(SLOWEST_FRAME_SECONDS);
        table.frame_steps = median(gaps.filter(|&gap| gap <= max_gap)).unwrap_or(1);
        Ok(table)
    }

    /// Returns those of `keys` that are often pressed again within a second, as no menu's key is.
    fn hammered(&self, keys: ControlSet) -> ControlSet {
        let is_hammered = |&key: &usize| {
            let presses =
                (0..self.rows.len()).filter(|&step| self.rows[step].pressed >> key & 1 == 1);
            let gaps = presses.clone().zip(presses.skip(1)).map(|(last, next)| next - last);
            let quick = gaps.clone().filter(|&gap| gap < self.steps_in(1.0)).count();
            quick > 2 && 2 * quick > gaps.count()
        };
        members(keys).filter(is_hammered).map(|key| 1 << key).sum()
    }

    pub fn step_seconds(&self) -> f32 {
        1.0 / self.rate.per_second() as f32
    }

    /// Returns the rows just before and just after one, far enough to hold another game frame.
    pub fn neighbours<'a>(&self, rows: &'a [StepFeatures], step: usize) -> [&'a [StepFeatures]; 2] {
        let radius = if self.frame_steps > 1 { self.frame_steps + 1 } else { 1 };
        let end = rows.len().min(step + 1 + radius);
        [&rows[step.saturating_sub(radius)..step], &rows[step + 1..end]]
    }

    /// Returns the whole number of steps that is nearest to a duration.
    pub fn steps_in(&self, seconds: f32) -> usize {
        (seconds / self.step_seconds()).round() as usize
    }
}

/// An export that is curated again brings its inferred input along. That was guessed from the
/// pictures, so it is no evidence by which to label or audit them.
fn without_inferred_input(step: Step) -> Step {
    if !step.has_flag(flag::INFERRED_INPUT) {
        return step;
    }
    let Step { step, t_ns, frame_t_ns, mode, flags, .. } = step;
    Step { step, t_ns, frame_t_ns, mode, flags, ..Step::default() }
}

/// Returns whether the player did nothing. Where the bindings are known, a key that does nothing in
/// the game is no activity, unless it is typed into a menu.
pub fn is_idle(step: &Step, mode: Option<Mode>, controls: &Controls) -> bool {
    let any_key_counts = !controls.has_bindings() || mode == Some(Mode::Gui);
    let counts = |key: &String| any_key_counts || controls.actions_of(key, mode).next().is_some();
    let degrees = [step.yaw_deg, step.pitch_deg].into_iter().flatten();
    !step.keys.iter().any(counts)
        && step.buttons.is_empty()
        && step.actions.iter().chain(&step.pad_buttons).all(Vec::is_empty)
        && step.pad_axes.iter().flatten().all(|value| value.abs() < RESTING_DEFLECTION)
        && degrees.chain([step.mouse_dx, step.mouse_dy, step.wheel]).all(|amount| amount == 0.0)
}

/// Actions stand for controls in a source that has nothing else.
fn held_controls(step: &Step) -> impl Iterator<Item = &String> {
    let actions = step.actions.iter().flatten().filter(|_| step.keys.is_empty());
    step.keys.iter().chain(&step.buttons).chain(step.pad_buttons.iter().flatten()).chain(actions)
}

fn mouse_counts(step: &Step) -> [f64; 2] {
    let counts = [step.mouse_dx, step.mouse_dy];
    let turned =
        [step.yaw_deg, step.pitch_deg].map(|degrees| degrees.unwrap_or(0.0) * COUNTS_PER_DEGREE);
    if counts == [0.0; 2] { turned } else { counts }
}

/// The first controls to be seen get a bit each, and any more share the last.
#[derive(Default)]
struct ControlBits(HashMap<String, usize>);

impl ControlBits {
    fn set(&mut self, names: impl IntoIterator<Item = impl AsRef<str>>) -> ControlSet {
        let mut set = 0;
        for name in names {
            let next = self.0.len().min(MAX_CONTROLS - 1);
            let known = self.0.get(name.as_ref()).copied();
            set |=
                1 << known.unwrap_or_else(|| *self.0.entry(name.as_ref().into()).or_insert(next));
        }
        set
    }
}

/// Returns the numbers of the bits that are set, lowest first.
pub fn members(mut set: ControlSet) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        lowest
    })
}
