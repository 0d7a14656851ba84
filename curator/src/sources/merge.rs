//! For sources that log no frames as ours do: frame events are made, and merged with their input.

use std::collections::VecDeque;

use anyhow::{Result, ensure};
use playtrace_schemas::{SECOND_NS, recording::Event, seconds};

/// The later of two times in a log, which is stamped by the wall clock and only nearly in order.
pub fn latest(so_far_ns: i64, next_ns: i64) -> Result<i64> {
    ensure!(
        so_far_ns - next_ns < 20 * SECOND_NS,
        "its time runs back from {:.3} to {:.3}, so input and video cannot be paired; cut the log off there",
        seconds(so_far_ns),
        seconds(next_ns)
    );
    Ok(so_far_ns.max(next_ns))
}

/// Interleaves `frames`, which are in order of time, with the batches that `next_input` gives.
pub fn merged(
    frames: impl Iterator<Item = Event>,
    mut next_input: impl FnMut() -> Result<Option<Vec<Event>>>,
) -> impl Iterator<Item = Result<Event>> {
    let mut frames = frames.peekable();
    let (mut input, mut is_done) = (VecDeque::<Event>::new(), false);
    std::iter::from_fn(move || {
        while input.is_empty() && !is_done {
            match next_input() {
                Ok(Some(events)) => input.extend(events),
                Ok(None) => is_done = true,
                Err(cause) => return Some(Err(cause)),
            }
        }
        let next_ns = input.front().map_or(i64::MAX, |event| event.t_ns);
        frames.next_if(|frame| frame.t_ns <= next_ns).or_else(|| input.pop_front()).map(Ok)
    })
}

pub const CLOCK_WENT_BACK: &str = "clock_went_back";
pub const CLOCK_EXPLANATION: &str =
    "its clock was set back, so later input does not match its frames; times that this happened";

/// Whether the wall clock was set back between two lines of a log. Threads disorder them by far less.
pub fn goes_back(before_ns: i64, t_ns: i64) -> bool {
    before_ns - t_ns > SECOND_NS / 2
}
