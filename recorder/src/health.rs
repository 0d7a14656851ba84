//! Notices, while there is still an evening to save, that a recording has become worthless.

use playtrace_schemas::{
    SECOND_NS,
    recording::{Event, EventKind, FrameStatus},
    seconds,
};

/// Longer than most fades and loading screens.
const PICTURE_PATIENCE_NS: i64 = 4 * SECOND_NS;
const FIRST_INPUT_PATIENCE_NS: i64 = 5 * SECOND_NS;
const INPUT_PATIENCE_NS: i64 = 10 * SECOND_NS;
const MAX_LOADING_NS: i64 = 30 * SECOND_NS;
const REPEAT_INTERVAL_NS: i64 = 60 * SECOND_NS;
/// More than this between checks means that the machine slept.
const MAX_CHECK_NS: i64 = 2 * SECOND_NS;
const TOLERATED_DROPS: u32 = 30;
/// About half an hour.
const LOW_DISK_BYTES: u64 = 1_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    NoPicture,
    Black,
    Frozen,
    Silent,
    Dropping,
    LowDisk,
}

impl Trouble {
    pub fn message(self) -> &'static str {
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
            Self::Silent => "no input is arriving; if you are playing, run `playtrace doctor`",
            Self::Dropping => "frames are being dropped; a smaller --size or --fps is lighter",
            Self::LowDisk => "the disk has under 1 GB free, which is about half an hour; make room",
        }
    }
}

pub fn stall_message(stall_ns: i64) -> String {
    format!(
        "no frame was captured for {:.1} s, so that play is lost; unless the machine slept, close \
         other programs, or give a smaller --size or --fps",
        seconds(stall_ns)
    )
}

#[derive(Default)]
pub struct Health {
    on: bool,
    checked_ns: i64,
    /// When there was last any frame, a bright one, a changed one, and input.
    frame_ns: i64,
    bright_ns: i64,
    changed_ns: i64,
    input_ns: i64,
    inputs_since_change: u32,
    has_heard_input: bool,
    drops: u32,
    /// For each trouble: whether it held at the last check, and when it was last reported.
    reports: [(bool, Option<i64>); 6],
}

impl Health {
    pub fn see(&mut self, event: &Event) {
        let t_ns = event.t_ns;
        if let Some(on) = event.kind.switches_on() {
            self.on = on;
            self.start_afresh(t_ns);
        } else if let EventKind::Frame(fate) = event.kind {
            self.frame_ns = t_ns;
            self.drops = if fate == FrameStatus::Dropped {
                self.drops + 10
            } else {
                self.drops.saturating_sub(1)
            };
            if fate != FrameStatus::Unchanged {
                (self.changed_ns, self.inputs_since_change) = (t_ns, 0);
            }
        } else if event.kind.is_input() {
            (self.input_ns, self.has_heard_input) = (t_ns, true);
            self.inputs_since_change += u32::from(event.kind.is_down() == Some(true));
        }
    }

    /// New troubles, each with whether it is sure enough to interrupt play for. A still menu and
    /// a cut scene are frozen and silent too.
    pub fn check(&mut self, now_ns: i64, is_black: bool, free_bytes: u64) -> Vec<(Trouble, bool)> {
        if now_ns - std::mem::replace(&mut self.checked_ns, now_ns) > MAX_CHECK_NS {
            self.start_afresh(now_ns);
        }
        if !is_black {
            self.bright_ns = now_ns;
        }
        let lasted = |since_ns: i64, patience_ns| self.on && now_ns - since_ns > patience_ns;
        let [blind, black, still] = [self.frame_ns, self.bright_ns, self.changed_ns]
            .map(|t_ns| lasted(t_ns, PICTURE_PATIENCE_NS));
        let patience_ns =
            if self.has_heard_input { INPUT_PATIENCE_NS } else { FIRST_INPUT_PATIENCE_NS };
        let is_deaf = !self.has_heard_input && lasted(self.input_ns, MAX_LOADING_NS);
        let troubles = [
            (Trouble::NoPicture, blind, true),
            (Trouble::Black, black && !blind, true),
            (Trouble::Frozen, still && !black && !blind, self.inputs_since_change >= 3),
            (Trouble::Silent, lasted(self.input_ns, patience_ns), is_deaf),
            (Trouble::Dropping, self.drops > 10 * TOLERATED_DROPS, false),
            (Trouble::LowDisk, free_bytes < LOW_DISK_BYTES, true),
        ];
        let mut news = Vec::new();
        for ((trouble, holds, is_sure), (held, reported_ns)) in
            troubles.into_iter().zip(&mut self.reports)
        {
            let is_due = reported_ns.is_none_or(|t_ns| now_ns - t_ns > REPEAT_INTERVAL_NS);
            // One that is sure is repeated until it is mended.
            if holds && is_due && (is_sure || !*held) {
                (*held, *reported_ns) = (true, Some(now_ns));
                news.push((trouble, is_sure));
            }
            *held &= holds;
        }
        news
    }

    fn start_afresh(&mut self, t_ns: i64) {
        (self.frame_ns, self.bright_ns, self.changed_ns, self.input_ns) = (t_ns, t_ns, t_ns, t_ns);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MOVE: EventKind = EventKind::Motion { dx: 1.0, dy: 0.0 };
    const KEPT: EventKind = EventKind::Frame(FrameStatus::Kept);
    const STILL: EventKind = EventKind::Frame(FrameStatus::Unchanged);

    /// The second and kind of each report, in 70 seconds that each have `events`.
    fn reports(events: &[EventKind], is_black: bool) -> Vec<(i64, Trouble, bool)> {
        let mut health = Health::default();
        health.see(&Event::at(0, EventKind::Focus(true)));
        let second = |second| {
            events.iter().for_each(|what| health.see(&Event::at(second * SECOND_NS, what.clone())));
            let news = health.check(second * SECOND_NS, is_black, u64::MAX).into_iter();
            news.map(move |(trouble, is_sure)| (second, trouble, is_sure))
        };
        (0..70).flat_map(second).collect()
    }

    #[test]
    fn each_fault_is_reported_within_seconds_and_a_sure_one_again() {
        assert_eq!(reports(&[KEPT, MOVE], false), []);
        assert_eq!(reports(&[STILL, MOVE], true), [5, 66].map(|s| (s, Trouble::Black, true)));
        assert_eq!(reports(&[MOVE], false), [5, 66].map(|s| (s, Trouble::NoPicture, true)));
        assert_eq!(reports(&[KEPT], false), [6, 67].map(|s| (s, Trouble::Silent, s > 30)));
        assert_eq!(reports(&[STILL, MOVE], false), [(5, Trouble::Frozen, false)]);
        let press = EventKind::Key { code: "KeyW".into(), down: true };
        assert_eq!(reports(&[STILL, press], false)[0], (5, Trouble::Frozen, true));
    }

    #[test]
    fn time_outside_the_game_is_no_fault() {
        assert_eq!(reports(&[EventKind::Focus(false)], true), []);
    }
}
