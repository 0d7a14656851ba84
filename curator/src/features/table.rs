//! A recording's evidence in memory, cut down to what labelling and the audits read.

use std::{collections::HashMap, ops::Range, path::Path};

use anyhow::Result;
use playtrace_schemas::{
    Rate,
    corpus::{Entry, Step, flag, read_table},
    profile::Controls,
    recording::Button,
};

use crate::{
    annotate::is_idle,
    features::{descriptor::Look, evidence::Evidence, motion::Sight, statistics::median},
    timeline::Signals,
};

/// A set of keys, buttons and deflected axes, with a bit for each that the recording uses.
pub type ControlSet = u128;
pub const MAX_CONTROLS: usize = ControlSet::BITS as usize;

/// The repair that a source counts if its motion is the difference of pointer positions.
pub const MOTION_FROM_POINTER: &str = "motion_from_pointer";
/// The repair that a source counts for each move that it logged as a position, and that is lost.
pub const ABSOLUTE_MOTION: &str = "absolute_motion";
/// A device that reports positions does so all along. Fewer for each step are stray messages.
const MIN_ABSOLUTE_MOVES_PER_STEP: f64 = 0.01;

const SLOWEST_FRAME_SECONDS: f32 = 0.35;
/// Less than this moves nothing in most games.
const DEAD_ZONE: f32 = 0.3;
/// For a source that gives degrees alone. Only the order of magnitude matters.
const COUNTS_PER_DEGREE: f64 = 7.0;

#[derive(Clone, Copy, Default)]
pub struct Cue {
    pub t_ns: i64,
    pub frame_t_ns: i64,
    pub sight: Option<Sight>,
    pub signals: Signals,
    /// The last [`Look`] that the evidence has shows nothing at all.
    pub looks_black: bool,
    /// In counts.
    pub mouse: [f32; 2],
    /// The deflection of the stick that usually turns the camera.
    pub stick: f32,
    pub held: ControlSet,
    pub pressed: ControlSet,
    pub is_idle: bool,
    pub cursor_is_outside: bool,
    /// The log-odds of GUI from its look: by what corrections taught, and by the recording itself.
    pub taught_odds: f32,
    pub familiar_odds: f32,
}

impl Cue {
    pub fn is_wide(&self) -> bool {
        self.sight.is_some_and(|sight| sight.is_wide())
    }

    pub fn is_still(&self) -> bool {
        self.sight.is_some_and(|sight| sight.is_still())
    }

    pub fn novel(&self) -> f32 {
        self.sight.map_or(0.0, |sight| sight.novel)
    }
}

pub struct Track {
    pub rate: Rate,
    pub cues: Vec<Cue>,
    pub episodes: Vec<Range<usize>>,
    pub menu_keys: ControlSet,
    pub mouse_buttons: ControlSet,
    /// How many steps a moving picture usually lasts, which is more than 1 in a slow game.
    pub frame_steps: usize,
    /// The motion is known not to be the mouse's own counts.
    pub has_pointer_motion: bool,
}

impl Track {
    pub fn read(evidence: &Path, entry: &Entry, controls: &Controls) -> Result<Self> {
        let mut bits = Bits::default();
        let mut track = Self {
            rate: entry.rate,
            cues: Vec::with_capacity(entry.stats.steps.min(1 << 24) as usize),
            episodes: Vec::new(),
            frame_steps: 1,
            has_pointer_motion: entry.repairs.contains_key(MOTION_FROM_POINTER),
            menu_keys: bits.of(&controls.menu_keys),
            mouse_buttons: bits.of(Button::ALL.map(Button::name)),
        };
        let stick = entry.pad_slots.iter().position(|slot| slot == "right_x").unwrap_or(0);
        read_table(evidence, |Evidence { step, signals, sight, look, .. }| {
            let (index, before) =
                (track.cues.len(), track.cues.last().copied().unwrap_or_default());
            match track.episodes.last_mut().filter(|_| step.step > 0) {
                Some(episode) => episode.end += 1,
                None => track.episodes.push(index..index + 1),
            }
            let axes = step.pad_axes.as_deref().unwrap_or_default();
            let deflected =
                axes.iter().zip(&entry.pad_slots).filter(|(axis, _)| axis.abs() > DEAD_ZONE);
            let held = bits.of(held_in(&step)) | bits.of(deflected.map(|(_, slot)| slot));
            let fresh = if step.step > 0 { held & !before.held } else { 0 };
            let outside = |at: Option<f64>| at.is_some_and(|at| !(0.0..=1.0).contains(&at));
            // One of our own exports brings the flag with it.
            track.has_pointer_motion |= step.has_flag(flag::POINTER_MOTION);
            track.cues.push(Cue {
                t_ns: step.t_ns,
                frame_t_ns: step.frame_t_ns.unwrap_or(step.t_ns),
                sight,
                signals,
                looks_black: look.as_ref().map_or(before.looks_black, Look::is_black),
                mouse: mouse_in(&step)
                    .map(|counts| counts as f32 / signals.motion_scale.unwrap_or(1.0)),
                stick: axes.get(stick).copied().unwrap_or(0.0),
                held,
                pressed: bits.of(&step.pressed) | fresh,
                is_idle: is_idle(&step, None, controls) && !step.has_flag(flag::MISSING_INPUT),
                cursor_is_outside: outside(step.cursor_x) || outside(step.cursor_y),
                ..Cue::default()
            });
            Ok(())
        })?;
        track.has_pointer_motion |= entry.repairs.get(ABSOLUTE_MOTION).is_some_and(|&moves| {
            moves > 1 && moves as f64 >= MIN_ABSOLUTE_MOVES_PER_STEP * track.cues.len() as f64
        });
        let changes: Vec<usize> =
            (0..track.cues.len()).filter(|&step| track.cues[step].is_wide()).collect();
        let gaps = changes.windows(2).map(|pair| pair[1] - pair[0]);
        track.frame_steps =
            median(gaps.filter(|&gap| gap <= track.steps_in(SLOWEST_FRAME_SECONDS))).unwrap_or(1);
        Ok(track)
    }

    pub fn step_seconds(&self) -> f32 {
        1.0 / self.rate.per_second() as f32
    }

    /// The steps just before and just after one, far enough to hold another of the game's frames.
    pub fn around<'a>(&self, cues: &'a [Cue], step: usize) -> [&'a [Cue]; 2] {
        let reach = if self.frame_steps > 1 { self.frame_steps + 1 } else { 1 };
        [&cues[step.saturating_sub(reach)..step], &cues[step + 1..cues.len().min(step + 1 + reach)]]
    }

    /// The whole steps nearest to a time.
    pub fn steps_in(&self, seconds: f32) -> usize {
        (seconds / self.step_seconds()).round() as usize
    }
}

/// Actions stand for controls in a source that has nothing else.
fn held_in(step: &Step) -> impl Iterator<Item = &String> {
    let actions = step.actions.iter().flatten().filter(|_| step.keys.is_empty());
    step.keys.iter().chain(&step.buttons).chain(step.pad_buttons.iter().flatten()).chain(actions)
}

fn mouse_in(step: &Step) -> [f64; 2] {
    let counts = [step.mouse_dx, step.mouse_dy];
    let turned =
        [step.yaw_deg, step.pitch_deg].map(|degrees| degrees.unwrap_or(0.0) * COUNTS_PER_DEGREE);
    if counts == [0.0; 2] { turned } else { counts }
}

/// The first controls to be seen get a bit each, and any more share the last.
#[derive(Default)]
struct Bits(HashMap<String, usize>);

impl Bits {
    fn of(&mut self, names: impl IntoIterator<Item = impl AsRef<str>>) -> ControlSet {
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

pub fn members(mut set: ControlSet) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        lowest
    })
}

/// The longest runs of indices within which `goes_on` holds of each index after the first.
pub fn runs(
    all: Range<usize>,
    goes_on: impl Fn(usize) -> bool,
) -> impl Iterator<Item = Range<usize>> {
    let mut start = all.start;
    std::iter::from_fn(move || {
        let end = (start + 1..all.end).find(|&index| !goes_on(index)).unwrap_or(all.end);
        let run = std::mem::replace(&mut start, end)..end;
        (!run.is_empty()).then_some(run)
    })
}

/// The longest runs of indices of which `holds` is true.
pub fn runs_of(
    all: Range<usize>,
    holds: impl Fn(usize) -> bool + Copy,
) -> impl Iterator<Item = Range<usize>> {
    runs(all, move |index| holds(index) == holds(index - 1)).filter(move |run| holds(run.start))
}
