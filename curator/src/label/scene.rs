//! What happens in an episode's pictures, and which input each happening follows.

use std::ops::Range;

use playtrace_schemas::MILLISECOND_NS;

use super::cursor::Cursor;
use crate::{
    features::{
        statistics::ramp,
        table::{ControlSet, Cue, Track, runs},
    },
    quality::sync::Sync,
};

/// Shares of the picture: a selection that moves covers less than the first, and a panel more
/// than the second.
const SMALL_PANEL: Range<f32> = 0.03..0.08;
/// The same for a sprite that comes near, and for another screen.
const LARGE_PANEL: Range<f32> = 0.08..0.2;
/// A flash is over sooner than this.
const SCREEN_SECONDS: f32 = 0.3;
/// A game at 10 frames a second still changes its picture within this.
const FRAME_SECONDS: f32 = 0.1;
/// The longest that a game takes to show a key's effect, beyond its usual lag.
const RESPONSE_SECONDS: f32 = 0.3;
const ASSUMED_LAG_NS: i64 = 40 * MILLISECOND_NS;

pub struct Scene<'a> {
    pub track: &'a Track,
    pub cues: &'a [Cue],
    pub sync: Option<&'a Sync>,
    /// The camera moves into this picture and on from it.
    pub is_moving: Vec<bool>,
    pub cursor: Cursor,
    /// The presses whose effect, if they have one, first shows in this picture.
    pub causes: Vec<ControlSet>,
}

impl<'a> Scene<'a> {
    pub fn of(track: &'a Track, steps: Range<usize>, sync: Option<&'a Sync>) -> Self {
        let (cues, frame) =
            (&track.cues[steps], track.steps_in(FRAME_SECONDS).max(track.frame_steps + 1));
        let mut scene = Self {
            track,
            cues,
            sync,
            is_moving: Vec::new(),
            cursor: Cursor::default(),
            causes: vec![0; cues.len()],
        };
        let is_wide = |from: isize| scene.within(from, frame).any(|step| cues[step].is_wide());
        let is_moving = |step: isize| is_wide(step + 1 - frame as isize) && is_wide(step + 1);
        scene.is_moving = (0..cues.len() as isize).map(is_moving).collect();
        scene.cursor = Cursor::of(&scene);
        for (step, cue) in cues.iter().enumerate().filter(|(_, cue)| cue.pressed != 0) {
            if let Some(effect) = scene.effect_of_press(step) {
                scene.causes[effect] |= cue.pressed;
            }
        }
        scene
    }

    pub fn steps(&self) -> Range<usize> {
        0..self.cues.len()
    }

    /// Those of `count` steps from `first` that the episode has.
    pub fn within(&self, first: isize, count: usize) -> Range<usize> {
        let clamped = |step: isize| step.clamp(0, self.cues.len() as isize) as usize;
        clamped(first)..clamped(first + count as isize)
    }

    pub fn lag_ns(&self, step: usize) -> i64 {
        self.sync.map_or(ASSUMED_LAG_NS, |sync| sync.lag_ns_at(self.cues[step].t_ns))
    }

    /// From a step to the first picture that can show its input.
    pub fn delay(&self, step: usize) -> isize {
        1 + (self.lag_ns(step) / self.track.rate.start_ns(1)) as isize
    }

    /// The pictures that show a step's input, if it has an effect within so many seconds.
    pub fn answers_to(&self, step: usize, seconds: f32) -> Range<usize> {
        self.within(
            step as isize + self.delay(step),
            self.track.frame_steps + self.track.steps_in(seconds).max(1),
        )
    }

    /// How much of a picture is new, if the one before or after is calm, as a menu is.
    fn suddenness(&self, step: usize) -> f32 {
        // A fast turn makes much of the picture new by fits and starts.
        let unrest =
            |cue: &Cue| if cue.is_wide() { 0.15 + 3.0 * cue.novel() } else { 2.0 * cue.novel() };
        let [before, after] = self
            .track
            .around(self.cues, step)
            .map(|side| side.iter().map(unrest).fold(0.0, f32::max));
        (self.cues[step].novel() - before.min(after)).max(0.0)
    }

    /// From 0 to 1: how much it looks as if a panel came or went.
    pub fn pop(&self, step: usize) -> f32 {
        ramp(self.suddenness(step), SMALL_PANEL)
    }

    /// From 0 to 1: how much it looks as if one standing screen gave way to another.
    pub fn cut(&self, step: usize) -> f32 {
        let count = self.track.steps_in(SCREEN_SECONDS).max(1);
        let [before, after] = [step as isize - count as isize, step as isize + 1]
            .map(|first| &self.cues[self.within(first, count)]);
        let is_calm = |cue: &Cue| !cue.is_wide() && cue.novel() < SMALL_PANEL.end;
        let stands = |cues: &[Cue]| {
            cues.len() == count
                && cues.iter().all(|cue| is_calm(cue) && cue.novel() < SMALL_PANEL.start)
        };
        let is_cut = (stands(before) || stands(after))
            && self.track.around(self.cues, step).into_iter().flatten().all(is_calm);
        let is_flash = before
            .iter()
            .chain(after)
            .any(|cue| cue.sight.is_some_and(|sight| sight.lighting != 1.0 && cue.is_wide()));
        if is_cut && !is_flash { ramp(self.cues[step].novel(), LARGE_PANEL) } else { 0.0 }
    }

    /// The first that is about as sudden as any.
    pub fn most_sudden(&self, mut steps: Range<usize>) -> Option<usize> {
        let most = steps.clone().map(|step| self.suddenness(step)).fold(0.0, f32::max);
        steps.find(|&step| self.suddenness(step) >= (most / 2.0).min(1.5 * SMALL_PANEL.end))
    }

    /// Runs of steps in which the camera rests and no panel comes or goes.
    pub fn calm_runs(&self) -> impl Iterator<Item = Range<usize>> {
        let goes_on = |step: usize| {
            !self.is_moving[step] && !self.is_moving[step - 1] && self.pop(step) < 1.0
        };
        runs(self.steps(), goes_on).filter(|run| !self.is_moving[run.start])
    }

    fn effect_of_press(&self, step: usize) -> Option<usize> {
        // Games often open a menu sooner than they turn the camera.
        let usual = self.answers_to(step, RESPONSE_SECONDS);
        let soonest = usual
            .start
            .saturating_sub(self.track.steps_in(FRAME_SECONDS))
            .max(usual.start.min(step + 1));
        let candidates = soonest.max(1)..usual.end;
        candidates
            .clone()
            .find(|&step| self.cursor.changes_at(step))
            .or_else(|| self.most_sudden(candidates))
    }
}
