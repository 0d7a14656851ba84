//! Finds the times when the game had focus and the recorder captured nothing.

use super::{Event, EventKind};
use crate::{Rate, SECOND_NS};

pub struct Stalls {
    /// A shorter wait between frames is only a slow frame, which the curator bridges.
    min_stall_ns: i64,
    /// The last frame since storing began or resumed.
    last_frame_ns: Option<i64>,
    is_on: bool,
}

impl Stalls {
    pub fn new(fps: Rate) -> Self {
        Self { min_stall_ns: SECOND_NS.max(fps.start_ns(2)), last_frame_ns: None, is_on: false }
    }

    /// Returns the length of the stall that this event ends, if it ends one.
    pub fn observe(&mut self, event: &Event) -> Option<i64> {
        let switch = event.kind.starts_recording();
        let is_frame = matches!(event.kind, EventKind::Frame(_));
        if switch.is_none() && !is_frame {
            return None;
        }
        let since_ns = self.last_frame_ns.take();
        self.is_on = switch.unwrap_or(self.is_on);
        self.last_frame_ns = (self.is_on && is_frame).then_some(event.t_ns);
        Some(event.t_ns.saturating_sub(since_ns?)).filter(|&gap_ns| gap_ns > self.min_stall_ns)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::recording::FrameStatus;

    #[test]
    fn only_a_gap_while_the_game_has_focus_is_a_stall() {
        const FRAME: EventKind = EventKind::Frame(FrameStatus::Unchanged);
        let story = [
            (0, EventKind::Focus(true)),
            (1, FRAME),
            (2, FRAME),
            (7, FRAME),
            (7, EventKind::Focus(false)),
            (20, EventKind::Focus(true)),
            (20, FRAME),
            (23, EventKind::Stop),
        ];
        let mut stalls = Stalls::new(Rate::hz(30));
        let found = story
            .into_iter()
            .filter_map(|(second, kind)| stalls.observe(&Event::at(second * SECOND_NS, kind)));
        assert_eq!(found.collect::<Vec<_>>(), [5 * SECOND_NS, 3 * SECOND_NS]);
    }
}
