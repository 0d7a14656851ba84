//! Tells the audio thread when the privacy filter was open.
//!
//! A frame is checked against the filter as it is captured. Sound arrives later than it was played,
//! and so does the news of a pause, so each is matched to the other by its time.

use std::{collections::VecDeque, ops::Range, sync::atomic::AtomicBool};

use parking_lot::Mutex;
use playtrace_schemas::{MILLISECOND_NS, recording::Event};

/// An event that closes the filter reaches the input thread within this time.
const MAX_EVENT_DELAY_NS: i64 = 100 * MILLISECOND_NS;

#[derive(Default)]
pub struct OpenSpans {
    state: Mutex<State>,
    /// Set once no update will follow.
    pub has_ended: AtomicBool,
}

#[derive(Default)]
struct State {
    /// The last span has no end while the filter is open.
    spans: VecDeque<Range<i64>>,
    known_ns: i64,
}

impl OpenSpans {
    /// Takes the events that were stored by a poll which began at `polled_ns`.
    pub fn update(&self, stored: &[Event], polled_ns: i64) {
        let mut state = self.state.lock();
        for event in stored {
            match (
                event.kind.starts_recording(),
                state.spans.back_mut().filter(|last| last.end == i64::MAX),
            ) {
                (Some(true), None) => state.spans.push_back(event.t_ns..i64::MAX),
                (Some(false), Some(open)) => open.end = event.t_ns,
                _ => {}
            }
        }
        state.known_ns = polled_ns - MAX_EVENT_DELAY_NS;
    }

    /// Returns the time up to which [`Self::covers`] can answer.
    pub fn known_ns(&self) -> i64 {
        self.state.lock().known_ns
    }

    /// Whether the filter was open for all of `times_ns`. The times asked about must not fall.
    pub fn covers(&self, times_ns: Range<i64>) -> bool {
        let spans = &mut self.state.lock().spans;
        spans.retain(|span| span.end >= times_ns.end);
        spans.front().is_some_and(|span| span.start <= times_ns.start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::privacy::tests::parse;

    #[test]
    fn only_sound_that_is_wholly_within_an_open_span_is_covered() {
        let spans = OpenSpans::default();
        spans.update(&parse("~ [ ~ chat [ ||"), 0);
        let covers = |start_ms: i64| {
            spans.covers(start_ms * MILLISECOND_NS..(start_ms + 10) * MILLISECOND_NS)
        };
        let covered = [95, 100, 290, 295, 350, 400, 495, 900].map(covers);
        assert_eq!(covered, [false, true, true, false, false, true, false, false]);
    }
}
