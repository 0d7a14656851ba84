//! Notices when a recording has become worthless, while the tester can still do something about it.

use std::sync::atomic::Ordering;

use playtrace_desktop::{CaptureFallback, clock, sound::Tune};
use playtrace_schemas::{
    Rate, SECOND_NS,
    recording::{Event, EventKind, FrameStatus, Stalls},
    seconds,
};

use crate::{capture::frames::CaptureState, job::Job};

/// A bad picture is tolerated for longer than most fades and loading screens last.
const PICTURE_TIMEOUT_NS: i64 = 4 * SECOND_NS;
const FIRST_INPUT_TIMEOUT_NS: i64 = 5 * SECOND_NS;
const INPUT_TIMEOUT_NS: i64 = 10 * SECOND_NS;
const MAX_LOADING_NS: i64 = 30 * SECOND_NS;
const REPEAT_INTERVAL_NS: i64 = 60 * SECOND_NS;
/// A longer gap between two checks means that the machine slept.
const MAX_CHECK_NS: i64 = 2 * SECOND_NS;
const TOLERATED_DROPS: u32 = 30;
const LOW_DISK_BYTES: u64 = 1_000_000_000;

/// Watches a recording from the log thread, and alerts the tester to each problem.
pub struct Watchdog<'a> {
    job: Job<'a>,
    state: &'a CaptureState<'a>,
    health: Health,
    stalls: Stalls,
    pub first_fallback: Option<CaptureFallback>,
}

impl<'a> Watchdog<'a> {
    pub fn new(job: Job<'a>, state: &'a CaptureState<'a>, fps: Rate) -> Self {
        Self {
            job,
            state,
            health: Health::default(),
            stalls: Stalls::new(fps),
            first_fallback: None,
        }
    }

    pub fn observe(&mut self, event: &Event) {
        if let Some(stall_s) = self.stalls.observe(event).map(seconds) {
            let message = format!(
                "no frame was captured for {stall_s:.1} s, so that play is lost; unless the \
                 machine slept, close other programs, or lower the setting `size` or `fps`"
            );
            self.job.alerts.tell(Tune::Trouble, &message);
        }
        self.health.observe(event);
    }

    pub fn check(&mut self) {
        let alerts = self.job.alerts;
        let fallback = self.state.fallback.lock().take();
        if let Some(fallback) = fallback {
            alerts.progress.warn(&fallback.to_string());
            self.first_fallback.get_or_insert(fallback);
        }
        let free_bytes = fs4::available_space(self.job.out).unwrap_or(u64::MAX);
        let is_black = self.state.is_black.load(Ordering::Relaxed);
        for (problem, is_certain) in self.health.check(clock::now_ns(), is_black, free_bytes) {
            match is_certain {
                true => alerts.tell(Tune::Trouble, problem.message()),
                false if problem == Problem::Dropping => alerts.warn(problem.message()),
                false => alerts.progress.warn(problem.message()),
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Problem {
    NoPicture,
    Black,
    Frozen,
    Silent,
    Dropping,
    LowDisk,
}

impl Problem {
    fn message(self) -> &'static str {
        match self {
            Self::NoPicture => {
                "no picture is arriving; move the game onto the screen, or set it to windowed or borderless"
            }
            Self::Black => {
                "the video is black; if the game is not, set it to windowed or borderless, and close overlays"
            }
            Self::Frozen => {
                "the video is frozen; if the game is moving, set it to windowed or borderless"
            }
            Self::Silent => {
                "no input is arriving; if you are playing, check this machine in the tray's settings, or with `playtrace doctor`"
            }
            Self::Dropping => {
                "frames are being dropped; close other programs, or lower the setting `size` or `fps`"
            }
            Self::LowDisk => "the disk has under 1 GB free, which is soon filled; make room",
        }
    }
}

#[derive(Default)]
struct Health {
    is_recording: bool,
    checked_ns: i64,
    /// The times of the last frame, the last bright one, the last changed one, and the last input.
    frame_ns: i64,
    bright_ns: i64,
    changed_ns: i64,
    input_ns: i64,
    presses_since_change: u32,
    has_had_input: bool,
    /// This score rises by 10 for each dropped frame, and falls by 1 for each other frame.
    drops: u32,
    /// For each problem, whether it held at the last check, and when it was last reported.
    reports: [(bool, Option<i64>); 6],
}

impl Health {
    fn observe(&mut self, event: &Event) {
        let t_ns = event.t_ns;
        if let Some(is_recording) = event.kind.starts_recording() {
            self.is_recording = is_recording;
            self.reset_timers(t_ns);
        } else if let EventKind::Frame(status) = event.kind {
            self.frame_ns = t_ns;
            let is_dropped = status == FrameStatus::Dropped;
            self.drops = if is_dropped { self.drops + 10 } else { self.drops.saturating_sub(1) };
            if status != FrameStatus::Unchanged {
                self.changed_ns = t_ns;
                self.presses_since_change = 0;
            }
        } else if event.kind.is_input() {
            self.input_ns = t_ns;
            self.has_had_input = true;
            self.presses_since_change += u32::from(event.kind.is_down() == Some(true));
        }
    }

    /// Returns the new problems, each with whether it is certain enough to interrupt play. A still
    /// menu or a cut scene also looks frozen and silent.
    fn check(&mut self, now_ns: i64, is_black: bool, free_bytes: u64) -> Vec<(Problem, bool)> {
        if now_ns - std::mem::replace(&mut self.checked_ns, now_ns) > MAX_CHECK_NS {
            self.reset_timers(now_ns);
        }
        if !is_black {
            self.bright_ns = now_ns;
        }
        let lasted = |since_ns: i64, limit_ns| self.is_recording && now_ns - since_ns > limit_ns;
        let [no_frames, black, still] = [self.frame_ns, self.bright_ns, self.changed_ns]
            .map(|t_ns| lasted(t_ns, PICTURE_TIMEOUT_NS));
        let limit_ns = if self.has_had_input { INPUT_TIMEOUT_NS } else { FIRST_INPUT_TIMEOUT_NS };
        let never_had_input = !self.has_had_input && lasted(self.input_ns, MAX_LOADING_NS);
        let problems = [
            (Problem::NoPicture, no_frames, true),
            (Problem::Black, black && !no_frames, true),
            (Problem::Frozen, still && !black && !no_frames, self.presses_since_change >= 3),
            (Problem::Silent, lasted(self.input_ns, limit_ns), never_had_input),
            (Problem::Dropping, self.drops > 10 * TOLERATED_DROPS, false),
            (Problem::LowDisk, free_bytes < LOW_DISK_BYTES, true),
        ];
        let mut new_problems = Vec::new();
        for (problem, holds, is_certain) in problems {
            let (held, reported_ns) = &mut self.reports[problem as usize];
            let is_due = reported_ns.is_none_or(|t_ns| now_ns - t_ns > REPEAT_INTERVAL_NS);
            // A certain problem is reported again until it is mended.
            if holds && is_due && (is_certain || !*held) {
                *held = true;
                *reported_ns = Some(now_ns);
                new_problems.push((problem, is_certain));
            }
            *held &= holds;
        }
        new_problems
    }

    fn reset_timers(&mut self, t_ns: i64) {
        (self.frame_ns, self.bright_ns, self.changed_ns, self.input_ns) = (t_ns, t_ns, t_ns, t_ns);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MOVE: EventKind = EventKind::Motion { dx: 1.0, dy: 0.0 };
    const KEPT: EventKind = EventKind::Frame(FrameStatus::Kept);
    const STILL: EventKind = EventKind::Frame(FrameStatus::Unchanged);

    /// Returns the second and the kind of each report, over 70 seconds that each have `events`.
    fn reports(events: &[EventKind], is_black: bool) -> Vec<(i64, Problem, bool)> {
        let mut health = Health::default();
        health.observe(&Event::at(0, EventKind::Focus(true)));
        let second = |second| {
            let t_ns = second * SECOND_NS;
            events.iter().for_each(|kind| health.observe(&Event::at(t_ns, kind.clone())));
            let problems = health.check(t_ns, is_black, u64::MAX).into_iter();
            problems.map(move |(problem, is_certain)| (second, problem, is_certain))
        };
        (0..70).flat_map(second).collect()
    }

    #[test]
    fn each_fault_is_reported_within_seconds_and_a_sure_one_again() {
        assert_eq!(reports(&[KEPT, MOVE], false), []);
        assert_eq!(reports(&[STILL, MOVE], true), [5, 66].map(|s| (s, Problem::Black, true)));
        assert_eq!(reports(&[MOVE], false), [5, 66].map(|s| (s, Problem::NoPicture, true)));
        assert_eq!(reports(&[KEPT], false), [6, 67].map(|s| (s, Problem::Silent, s > 30)));
        assert_eq!(reports(&[STILL, MOVE], false), [(5, Problem::Frozen, false)]);
        let press = EventKind::Key { code: "KeyW".into(), down: true };
        assert_eq!(reports(&[STILL, press], false)[0], (5, Problem::Frozen, true));
    }

    #[test]
    fn time_outside_the_game_is_no_fault() {
        assert_eq!(reports(&[EventKind::Focus(false)], true), []);
    }
}
