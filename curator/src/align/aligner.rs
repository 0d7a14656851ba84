//! Cuts events, in order of time, into steps.
//!
//! A step spans `[t, t + 1/rate)`. Its picture and cursor are the last at or before `t`, and its
//! action is the input within the span, so an action never shows in its own picture. The one
//! exception is motion from after a change of mode, which goes to the first step of the new mode.

use std::{collections::BTreeSet, sync::Arc};

use playtrace_schemas::{
    CursorImage, MILLISECOND_NS, Mode, Rate, Size,
    corpus::{DEFAULT_RATE, Step, flag},
    recording::{Event, EventKind, FrameStatus, Pause},
};

use super::{
    combine::insert_sorted,
    pads::Pads,
    sorter::{Role, role},
};
use crate::timeline::{
    ENGINE, GAP_NS, MARK, MOTION_WITHOUT_STEP, RepairLog, Signals, SourceStep, Sprite, left_out,
};

/// Two threads learn of a gain of focus separately, so its first frame can come just before it.
const FRESH_FRAME_NS: i64 = 20 * MILLISECOND_NS;

/// This repair counts the input events that fell outside every step.
pub const INPUT_WITHOUT_PICTURE: &str = "input_without_picture";

/// A step that still lacks its picture.
pub struct Aligned {
    pub output: SourceStep,
    /// The capture time under which the video holds that picture.
    pub kept_ns: i64,
}

/// Takes events one at a time, and gives out each step once no later event can change it.
pub struct Aligner {
    rate: Rate,
    gap_ns: i64,
    state: State,
    episode: Option<Episode>,
    /// All time before this is in a step, or is counted as left out.
    accounted_ns: Option<i64>,
    /// Whether a mark was made outside every step, which the caller has yet to place.
    pub has_stray_mark: bool,
    pub repairs: RepairLog,
}

/// All that is known at the time of the last event.
#[derive(Default)]
struct State {
    /// Why nothing is being stored, unless the game has focus and the recorder is not paused.
    inactive: Option<&'static str>,
    keys: BTreeSet<String>,
    buttons: BTreeSet<String>,
    pads: Pads,
    frame: Option<LastFrame>,
    window: Option<Size>,
    pointer: Option<[f64; 2]>,
    shape: Option<Arc<CursorImage>>,
    signals: Signals,
    mode: Option<Mode>,
    is_input_withheld: bool,
    /// Each of the engine's slots, in order.
    slots: Vec<(String, Option<f64>)>,
}

#[derive(Clone, Copy)]
struct LastFrame {
    kept_ns: i64,
    /// The last time that the screen was seen to show the kept frame.
    seen_ns: i64,
    /// The last sign that capture was alive, which is later if frames were dropped.
    alive_ns: i64,
}

#[derive(Default)]
struct Episode {
    start_ns: i64,
    opened: i64,
    /// The open step, after those that a gap may yet take back. Each has its count of inputs.
    drafts: Vec<(Aligned, usize)>,
    /// These moves of the mouse follow a change of mode in the open step, and wait for the next.
    deferred: Vec<[f64; 2]>,
}

impl Aligner {
    pub fn new(rate: Rate, fps: Rate, state_slots: &[String]) -> Self {
        let gap_ns = GAP_NS.max(fps.start_ns(2));
        let slots = state_slots.iter().map(|name| (name.clone(), None)).collect();
        let state = State { inactive: Some(left_out::NO_FOCUS), slots, ..State::default() };
        Self {
            rate,
            gap_ns,
            state,
            episode: None,
            accounted_ns: None,
            has_stray_mark: false,
            repairs: RepairLog::default(),
        }
    }

    /// Takes the next event, and returns the steps that are now final.
    pub fn push(&mut self, event: &Event) -> Vec<Aligned> {
        let t_ns = event.t_ns;
        let role = role(&event.kind);
        let alive_ns = self.state.frame.map_or(t_ns, |frame| frame.alive_ns);
        let mut done = Vec::new();
        if t_ns.saturating_sub(alive_ns) > self.gap_ns {
            self.open_steps_until(alive_ns);
            done = self.end_episode(alive_ns);
        }
        self.open_steps_until(if role == Role::Input { t_ns } else { t_ns - 1 });
        if !self.add_to_open_step(event) {
            match event.kind {
                EventKind::Mark => self.has_stray_mark = true,
                _ => self.repairs.count(INPUT_WITHOUT_PICTURE, usize::from(role == Role::Input)),
            }
        }
        if self.episode.is_none() {
            self.leave_out_until(t_ns);
        }
        self.state.apply(event);

        match (&mut self.episode, &event.kind) {
            (Some(_), _) if role == Role::End => done.extend(self.finish()),
            (Some(episode), EventKind::Frame(_)) => {
                let closed = episode.drafts.len().saturating_sub(1);
                done.extend(episode.drafts.drain(..closed).map(|(aligned, _)| aligned));
            }
            (None, EventKind::Frame(_) | EventKind::Focus(true) | EventKind::Resume)
                if self.state.can_start_at(t_ns) =>
            {
                self.episode = Some(Episode { start_ns: t_ns, ..Episode::default() });
            }
            _ => {}
        }
        done
    }

    /// Ends the episode. Its last step is cut short, and kept so that no input is lost.
    pub fn finish(&mut self) -> Vec<Aligned> {
        let mut steps = self.end_episode(i64::MAX);
        if let Some(last) = steps.last_mut() {
            last.output.step.flags.push(flag::PARTIAL.into());
        }
        steps
    }

    /// Returns whether a step is open.
    fn add_to_open_step(&mut self, event: &Event) -> bool {
        let Some(Episode { drafts, deferred, .. }) = &mut self.episode else { return false };
        let Some((Aligned { output, .. }, inputs)) = drafts.last_mut() else { return false };
        *inputs += usize::from(role(&event.kind) == Role::Input);
        match event.kind {
            EventKind::Motion { dx, dy } if self.state.has_left_mode_of(output, self.rate) => {
                deferred.push([dx, dy]);
            }
            _ => self.state.add_to(&mut output.step, &event.kind),
        }
        self.state.pads.add_to(&mut output.step, event, self.rate.start_ns(1));
        true
    }

    /// Ends the episode, and discards the steps that start after `last_ns`.
    fn end_episode(&mut self, last_ns: i64) -> Vec<Aligned> {
        let Some(episode) = self.episode.take() else { return Vec::new() };
        self.repairs.count(MOTION_WITHOUT_STEP, episode.deferred.len());
        let is_kept = |(aligned, _): &(Aligned, usize)| aligned.output.step.t_ns <= last_ns;
        let (kept, discarded): (Vec<_>, Vec<_>) = episode.drafts.into_iter().partition(is_kept);
        self.repairs.count(INPUT_WITHOUT_PICTURE, discarded.iter().map(|(_, inputs)| inputs).sum());
        self.has_stray_mark |= discarded.iter().any(|(own, _)| own.output.has_mark());
        let steps = episode.opened - discarded.len() as i64;
        self.accounted_ns = Some(episode.start_ns + self.rate.start_ns(steps));
        kept.into_iter().map(|(aligned, _)| aligned).collect()
    }

    fn leave_out_until(&mut self, t_ns: i64) {
        let from_ns = self.accounted_ns.unwrap_or(t_ns);
        let reason = self.state.inactive.unwrap_or(left_out::NO_CAPTURE);
        self.repairs.leave_out(reason, t_ns.saturating_sub(from_ns));
        self.accounted_ns = Some(from_ns.max(t_ns));
    }

    fn open_steps_until(&mut self, t_ns: i64) {
        let (Some(episode), Some(frame)) = (&mut self.episode, self.state.frame) else { return };
        loop {
            let start_ns = episode.start_ns + self.rate.start_ns(episode.opened);
            if start_ns > t_ns {
                return;
            }
            let mut output = self.state.new_step(start_ns, frame);
            output.starts_episode = episode.opened == 0;
            let before = episode.drafts.last().map(|(aligned, _)| &aligned.output);
            if !before.is_some_and(|before| self.state.has_left_mode_of(before, self.rate)) {
                self.repairs.count(MOTION_WITHOUT_STEP, episode.deferred.drain(..).len());
            }
            for [dx, dy] in episode.deferred.drain(..) {
                output.step.mouse_dx += dx;
                output.step.mouse_dy += dy;
            }
            episode.drafts.push((Aligned { output, kept_ns: frame.kept_ns }, 0));
            episode.opened += 1;
        }
    }
}

impl State {
    fn can_start_at(&self, t_ns: i64) -> bool {
        self.inactive.is_none()
            && self.frame.is_some_and(|frame| t_ns - frame.seen_ns <= FRESH_FRAME_NS)
    }

    /// Returns whether the mouse now moves the pointer where it turned the camera at `earlier`, or
    /// the reverse.
    ///
    /// Without an engine's mode, the cursor tells. It changes up to a default step before or after
    /// the picture does, so it counts only where steps are longer than that.
    fn has_left_mode_of(&self, earlier: &SourceStep, rate: Rate) -> bool {
        let cursors = earlier.signals.cursor_visible.zip(self.signals.cursor_visible);
        match earlier.step.mode.zip(self.mode) {
            Some((then, now)) => then != now,
            None => rate < DEFAULT_RATE && cursors.is_some_and(|(then, now)| then != now),
        }
    }

    /// Converts pixels to fractions of the picture, while the cursor is visible.
    fn on_picture(&self, pixels: Option<[f64; 2]>) -> Option<[f64; 2]> {
        let ([x, y], window) = pixels.zip(self.window).filter(|_| self.shape.is_some())?;
        Some([x / f64::from(window.width), y / f64::from(window.height)])
    }

    fn new_step(&self, t_ns: i64, frame: LastFrame) -> SourceStep {
        let cursor = self.on_picture(self.pointer);
        let flags = [
            (flag::DROPPED_FRAME, frame.alive_ns > frame.seen_ns),
            (flag::MISSING_INPUT, self.is_input_withheld),
        ];
        let step = Step {
            t_ns,
            frame_t_ns: Some(frame.seen_ns),
            keys: self.keys.iter().cloned().collect(),
            buttons: self.buttons.iter().cloned().collect(),
            cursor_x: cursor.map(|[x, _]| x),
            cursor_y: cursor.map(|[_, y]| y),
            cursor_dx: cursor.map(|_| 0.0),
            cursor_dy: cursor.map(|_| 0.0),
            pad_buttons: self.pads.buttons(),
            pad_axes: self.pads.axes(),
            state: (!self.slots.is_empty()).then(|| self.slots.iter().map(|slot| slot.1).collect()),
            mode: self.mode,
            mode_confidence: if self.mode.is_some() { 1.0 } else { 0.0 },
            mode_source: self.mode.map(|_| ENGINE.into()),
            flags: flags.into_iter().filter(|(_, has)| *has).map(|(name, _)| name.into()).collect(),
            ..Step::default()
        };
        let sprite =
            self.shape.clone().zip(self.window).map(|(image, window)| Sprite { image, window });
        let signals = Signals {
            window_width: self.window.map(|window| window.width),
            window_height: self.window.map(|window| window.height),
            ..self.signals
        };
        SourceStep { step, sprite, signals, ..SourceStep::default() }
    }

    /// Adds what happens within a step to its action. Call it before [`Self::apply`].
    fn add_to(&self, step: &mut Step, kind: &EventKind) {
        let mut edge = |held: fn(&mut Step) -> &mut Vec<String>, name: &str, down: bool| {
            insert_sorted(held(step), name);
            insert_sorted(if down { &mut step.pressed } else { &mut step.released }, name);
        };
        match kind {
            EventKind::Key { code, down } if self.keys.contains(code) != *down => {
                edge(|step| &mut step.keys, code, *down);
            }
            EventKind::Button { button, down } if self.buttons.contains(button.name()) != *down => {
                edge(|step| &mut step.buttons, button.name(), *down);
            }
            EventKind::Motion { dx, dy } => {
                step.mouse_dx += dx;
                step.mouse_dy += dy;
            }
            EventKind::Wheel { dy, .. } => step.wheel += dy,
            EventKind::Mark => insert_sorted(&mut step.marks, MARK),
            EventKind::Pointer { x, y } => {
                let travel =
                    self.on_picture(self.pointer.map(|[from_x, from_y]| [x - from_x, y - from_y]));
                step.cursor_dx = step.cursor_dx.zip(travel).map(|(dx, [more, _])| dx + more);
                step.cursor_dy = step.cursor_dy.zip(travel).map(|(dy, [_, more])| dy + more);
            }
            // Games recentre the pointer as they hide it, which is no travel of the player's.
            EventKind::Cursor(None) => (step.cursor_dx, step.cursor_dy) = (None, None),
            _ => {}
        }
    }

    fn apply(&mut self, event: &Event) {
        let hold = |held: &mut BTreeSet<String>, name: &str, down: bool| match down {
            true => drop(held.insert(name.into())),
            false => drop(held.remove(name)),
        };
        let t_ns = event.t_ns;
        match &event.kind {
            EventKind::Key { code, down } => hold(&mut self.keys, code, *down),
            EventKind::Button { button, down } => hold(&mut self.buttons, button.name(), *down),
            EventKind::Frame(FrameStatus::Kept) => {
                self.frame = Some(LastFrame { kept_ns: t_ns, seen_ns: t_ns, alive_ns: t_ns });
            }
            EventKind::Frame(status) => {
                let Some(frame) = &mut self.frame else { return };
                frame.alive_ns = t_ns;
                if matches!(status, FrameStatus::Unchanged) {
                    frame.seen_ns = t_ns;
                }
            }
            EventKind::Pointer { x, y } => {
                self.pointer = Some([*x, *y]);
                self.signals.pointer_x = Some(*x as f32);
                self.signals.pointer_y = Some(*y as f32);
            }
            EventKind::Cursor(shape) => {
                if self.signals.cursor_visible.replace(shape.is_some()) != Some(shape.is_some()) {
                    self.signals.cursor_since_ns = t_ns;
                }
                self.shape = shape.clone();
            }
            EventKind::Geometry { size, .. } => self.window = Some(*size),
            EventKind::Pad(_) | EventKind::PadButton { .. } | EventKind::PadAxis { .. } => {
                self.pads.apply(event)
            }
            EventKind::Focus(true) | EventKind::Resume => self.inactive = None,
            EventKind::Focus(false) => self.deactivate(left_out::NO_FOCUS),
            EventKind::Pause(Pause::Hotkey) => self.deactivate(left_out::PAUSED),
            EventKind::Pause(Pause::Chat) => self.deactivate(left_out::CHAT),
            EventKind::Pause(Pause::Discard) => self.deactivate(left_out::DISCARDED),
            EventKind::Stop => self.deactivate(left_out::NO_INPUT),
            EventKind::Confined(confined) => self.signals.confined = Some(*confined),
            EventKind::Mode(mode) => self.mode = *mode,
            EventKind::InputWithheld(is_withheld) => self.is_input_withheld = *is_withheld,
            EventKind::State { name, value } => {
                let named = self.slots.iter_mut().filter(|slot| slot.0 == *name);
                named.for_each(|slot| slot.1 = *value);
            }
            EventKind::Motion { .. }
            | EventKind::Wheel { .. }
            | EventKind::Mark
            | EventKind::Anchor { .. } => {}
        }
    }

    fn deactivate(&mut self, reason: &'static str) {
        let Self { frame, window, .. } = *self;
        let slots = self.slots.drain(..).map(|(name, _)| (name, None)).collect();
        *self = Self { inactive: Some(reason), frame, window, slots, ..Self::default() };
    }
}
