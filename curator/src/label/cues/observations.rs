//! The model's observations: what happens in an episode's pictures, and which input it follows.

use std::ops::Range;

use playtrace_schemas::MILLISECOND_NS;

use crate::{
    features::{
        motion::MotionFeatures,
        runs::{runs, split_at},
        statistics::ramp,
        table::{ControlSet, FeatureTable, StepFeatures},
    },
    quality::sync::SyncEstimate,
};

/// A moving selection covers a smaller share of the picture than this, and a panel a larger one.
const SMALL_PANEL: Range<f32> = 0.03..0.08;
/// A sprite that comes near covers a smaller share than this, and another screen a larger one.
const LARGE_PANEL: Range<f32> = 0.08..0.2;
/// A panel that comes or goes changes the picture by at least so many levels of luma on average.
const PANEL_CHANGE: f32 = 3.0;
/// A flash is over sooner than this.
const SCREEN_SECONDS: f32 = 0.3;
/// A game at 10 frames a second still changes its picture within this.
const FRAME_SECONDS: f32 = 0.1;
/// Beyond its usual lag, a game takes at most this long to show a key's effect, and to show motion.
const RESPONSE_SECONDS: f32 = 0.3;
const MOTION_SECONDS: f32 = 0.15;
const ASSUMED_LAG_NS: i64 = 40 * MILLISECOND_NS;
/// A flick out of Minetest's window shows the cursor for 30–80 ms; nobody uses a menu so fast.
const BLIP_NS: i64 = 120 * MILLISECOND_NS;
/// A game changes the cursor before it draws the result: by 33–84 ms in Minetest, more under load.
const MAX_LEAD_NS: i64 = 200 * MILLISECOND_NS;
/// A game that is loading a menu for the first time may draw nothing at all for this long.
const MAX_STALL_NS: i64 = 600 * MILLISECOND_NS;

/// The observations of one episode. Its steps are numbered from 0, and index each list here.
pub struct Observations<'a> {
    pub table: &'a FeatureTable,
    pub rows: &'a [StepFeatures],
    pub sync: Option<&'a SyncEstimate>,
    /// Whether the camera moves into the step's picture and on from it.
    pub is_moving: Vec<bool>,
    /// Whether the cursor is visible, with each change put off until the picture follows it.
    pub cursor: Vec<Option<bool>>,
    pub is_cursor_blip: Vec<bool>,
    /// The presses whose effect, if they have one, first shows in the step's picture.
    pub causes: Vec<ControlSet>,
}

impl<'a> Observations<'a> {
    pub fn new(
        table: &'a FeatureTable,
        span: Range<usize>,
        sync: Option<&'a SyncEstimate>,
    ) -> Self {
        let rows = &table.rows[span];
        let mut episode = Self {
            table,
            rows,
            sync,
            is_moving: Vec::new(),
            cursor: Vec::new(),
            is_cursor_blip: vec![false; rows.len()],
            causes: vec![0; rows.len()],
        };
        let frame = table.steps_in(FRAME_SECONDS).max(table.frame_steps + 1);
        let moves = |from| episode.window(from, frame).any(|step| rows[step].has_global_motion());
        let is_moving = |step: isize| moves(step + 1 - frame as isize) && moves(step + 1);
        episode.is_moving = (0..rows.len() as isize).map(is_moving).collect();
        episode.debounce_cursor();
        for (step, row) in rows.iter().enumerate().filter(|(_, row)| row.pressed != 0) {
            if let Some(effect) = episode.effect_of_press(step) {
                episode.causes[effect] |= row.pressed;
            }
        }
        episode
    }

    pub fn steps(&self) -> Range<usize> {
        0..self.rows.len()
    }

    /// Returns `count` steps from `first`, clamped to the episode.
    pub fn window(&self, first: isize, count: usize) -> Range<usize> {
        let clamped = |step: isize| step.clamp(0, self.rows.len() as isize) as usize;
        clamped(first)..clamped(first + count as isize)
    }

    fn lag_ns(&self, step: usize) -> i64 {
        self.sync.map_or(ASSUMED_LAG_NS, |sync| sync.lag_ns_at(self.rows[step].t_ns))
    }

    /// Returns the distance from a step to the first picture that can show its input.
    pub fn delay_steps(&self, step: usize) -> isize {
        1 + (self.lag_ns(step) / self.table.rate.start_ns(1)) as isize
    }

    /// Returns the steps whose pictures show a step's input, if it has an effect within `seconds`.
    fn response_steps(&self, step: usize, seconds: f32) -> Range<usize> {
        let count = self.table.frame_steps + self.table.steps_in(seconds).max(1);
        self.window(step as isize + self.delay_steps(step), count)
    }

    /// Returns whether the picture moved after a step's input, or `None` if it is too plain to tell.
    pub fn picture_responds(&self, step: usize) -> Option<bool> {
        const MIN_DETAIL: f32 = 0.35;
        const MAX_STILL_CHANGE: f32 = 0.15;
        let rows = &self.rows[self.response_steps(step, MOTION_SECONDS)];
        // A dim wall changes little as it passes, but a plain panel does not change at all.
        let would_show = |MotionFeatures { black, detail, change, .. }| {
            !black && (detail >= MIN_DETAIL || detail > 0.0 && change < MAX_STILL_CHANGE)
        };
        let has_moved = rows.iter().any(StepFeatures::has_global_motion);
        let mut motions = rows.iter().filter_map(|row| row.motion).peekable();
        (has_moved || motions.peek().is_some() && motions.all(would_show)).then_some(has_moved)
    }

    /// Returns `None` while a button is held, as that grabs the pointer in any window.
    pub fn is_unconfined(&self, step: usize) -> Option<bool> {
        let row = &self.rows[step];
        (row.held & self.table.mouse_buttons == 0).then_some(!row.signals.confined?)
    }

    /// Returns whether the pointer goes where the mouse does, and is not held in place by the game.
    /// It returns `None` unless the mouse goes far enough to tell.
    pub fn pointer_roams(&self, step: usize) -> Option<bool> {
        const MIN_COUNTS: f32 = 30.0;
        let radius = self.table.steps_in(MOTION_SECONDS).max(1);
        let rows = &self.rows[self.window(step as isize - radius as isize, 2 * radius + 1)];
        let (last, moves) = rows.split_last()?;
        let [from, to] = [rows[0].signals, last.signals];
        let travel = (to.pointer_x? - from.pointer_x?).hypot(to.pointer_y? - from.pointer_y?);
        let moved = |axis: usize| moves.iter().map(|row| row.mouse[axis]).sum::<f32>();
        let counts = moved(0).hypot(moved(1));
        (counts >= MIN_COUNTS).then_some(travel > 0.4 * counts)
    }

    /// Returns how much of a picture is new, if the one before or after is calm, as a menu is.
    fn suddenness(&self, step: usize) -> f32 {
        // A fast turn makes much of the picture new by fits and starts.
        let unrest = |row: &StepFeatures| {
            if row.has_global_motion() { 0.15 + 3.0 * row.novel() } else { 2.0 * row.novel() }
        };
        let sides = self.table.neighbours(self.rows, step);
        let [before, after] = sides.map(|side| side.iter().map(unrest).fold(0.0, f32::max));
        (self.rows[step].novel() - before.min(after)).max(0.0)
    }

    /// Scores, from 0 to 1, how much it looks as if a panel came or went.
    pub fn panel_score(&self, step: usize) -> f32 {
        ramp(self.suddenness(step), SMALL_PANEL)
    }

    /// Scores, from 0 to 1, how much it looks as if one static screen gave way to another.
    pub fn cut_score(&self, step: usize) -> f32 {
        let count = self.table.steps_in(SCREEN_SECONDS).max(1);
        let before = &self.rows[self.window(step as isize - count as isize, count)];
        let after = &self.rows[self.window(step as isize + 1, count)];
        let is_calm = |rows: &[StepFeatures], max_novel: f32| {
            rows.iter().all(|row| !row.has_global_motion() && row.novel() < max_novel)
        };
        let is_static = |rows: &[_]| rows.len() == count && is_calm(rows, SMALL_PANEL.start);
        let sides = self.table.neighbours(self.rows, step);
        let is_cut = (is_static(before) || is_static(after))
            && sides.iter().all(|side| is_calm(side, SMALL_PANEL.end));
        let mut motions = before.iter().chain(after).filter_map(|row| row.motion);
        let is_flash = motions.any(|motion| motion.lighting != 1.0 && motion.is_global());
        // The view of a turn-based game jumps by a whole tile at a time.
        let is_jump = self.rows[step].motion.is_some_and(|motion| motion.slid);
        if is_cut && !is_flash && !is_jump {
            ramp(self.rows[step].novel(), LARGE_PANEL)
        } else {
            0.0
        }
    }

    /// Returns the first of `steps` that is about as sudden as any.
    fn most_sudden(&self, mut steps: Range<usize>) -> Option<usize> {
        let max = steps.clone().map(|step| self.suddenness(step)).fold(0.0, f32::max);
        steps.find(|&step| self.suddenness(step) >= (max / 2.0).min(1.5 * SMALL_PANEL.end))
    }

    /// Returns the runs of steps in which the camera rests and no panel comes or goes.
    pub fn calm_runs(&self) -> impl Iterator<Item = Range<usize>> {
        let moving = &self.is_moving;
        let breaks =
            |step: usize| moving[step] || moving[step - 1] || self.panel_score(step) == 1.0;
        split_at(self.steps(), breaks).filter(|run| !moving[run.start])
    }

    fn effect_of_press(&self, step: usize) -> Option<usize> {
        // Games often open a menu sooner than they turn the camera.
        let usual = self.response_steps(step, RESPONSE_SECONDS);
        let early = usual.start.saturating_sub(self.table.steps_in(FRAME_SECONDS));
        let candidates = early.max(usual.start.min(step + 1)).max(1)..usual.end;
        let by_cursor = candidates.clone().find(|&step| self.cursor_changes_at(step));
        by_cursor.or_else(|| self.most_sudden(candidates))
    }

    pub fn cursor_changes_at(&self, step: usize) -> bool {
        step > 0 && self.cursor[step - 1].zip(self.cursor[step]).is_some_and(|(was, is)| was != is)
    }

    /// Fills `cursor` and `is_cursor_blip`. Games hide the cursor while the mouse turns the camera.
    /// This looks ahead instead of waiting, so ignoring a brief change never delays a real one.
    fn debounce_cursor(&mut self) {
        let rows = self.rows;
        let mut state = None;
        for run in runs(self.steps(), |step| rows[step].signals.cursor_visible) {
            let visible = rows[run.start].signals.cursor_visible;
            let since_ns = rows[run.start].signals.cursor_since_ns;
            let ended_ns = rows.get(run.end).map(|next| next.signals.cursor_since_ns);
            if state.is_none() || visible.is_none() {
                self.cursor.resize(run.start, state);
            } else if visible == state {
                continue;
            } else if ended_ns.is_some_and(|ended_ns| ended_ns - since_ns < BLIP_NS) {
                self.is_cursor_blip[run].fill(true);
                continue;
            } else {
                let boundary = self.first_to_show_cursor_change(run.start, since_ns);
                self.cursor.resize(boundary.max(self.cursor.len()), state);
            }
            state = visible;
        }
        self.cursor.resize(rows.len(), state);
    }

    /// Of the pictures taken soon after the cursor changed, picks the one with a panel. Failing
    /// that, it picks the first that changes about as much as any, or simply the first.
    fn first_to_show_cursor_change(&self, step: usize, since_ns: i64) -> usize {
        let is_out_of_sync = self.sync.is_some_and(|sync| sync.audit.outlier);
        let offset_ns = if is_out_of_sync { self.lag_ns(step) } else { 0 };
        let first_after = |ns: i64| self.rows.partition_point(|row| row.frame_t_ns < since_ns + ns);
        let first = first_after(if is_out_of_sync { offset_ns - MAX_LEAD_NS / 2 } else { 0 });
        let soon = first..first_after(offset_ns + MAX_LEAD_NS + 1);
        let panel_in = |steps| self.most_sudden(steps).filter(|&at| self.panel_score(at) == 1.0);
        let after_stall = panel_in(first..first_after(offset_ns + MAX_STALL_NS + 1))
            .filter(|&panel| self.rows[first..panel].iter().all(StepFeatures::is_still));
        let change = |step: usize| self.rows[step].motion.map_or(0.0, |motion| motion.change);
        let needed = soon.clone().map(|step| change(step) / 2.0).fold(PANEL_CHANGE, f32::max);
        let first_to_change = soon.clone().find(|&step| change(step) >= needed);
        panel_in(soon).or(first_to_change).or(after_stall).unwrap_or(first)
    }
}
