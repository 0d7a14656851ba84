//! Helps the formats that log timestamped input beside a video, such as OWL Control and OWAMcap.
//! Their readers make a frame event for each frame, and merge those with the input.

use std::collections::VecDeque;

use anyhow::{Result, ensure};
use playtrace_schemas::{SECOND_NS, recording::Event, seconds};

use crate::{
    align::{INPUT_WITHOUT_PICTURE, has_capture_gap},
    timeline::{ABSOLUTE_MOTION, RepairLog},
};

/// The largest real move of a mouse. Early recorders logged positions, up to 65,535, as motion.
pub const MAX_COUNT: f64 = 8192.0;
/// Windows reports one notch of the wheel as this many units.
pub const WHEEL_NOTCH: f64 = 120.0;

/// Returns the later of two times in a log, which follows the wall clock and is only nearly sorted.
pub fn later_time(so_far_ns: i64, next_ns: i64) -> Result<i64> {
    ensure!(
        so_far_ns - next_ns < 20 * SECOND_NS,
        "its time runs back from {:.3} to {:.3}, so input and video cannot be paired; cut the log off there",
        seconds(so_far_ns),
        seconds(next_ns)
    );
    Ok(so_far_ns.max(next_ns))
}

/// Interleaves `frames`, which are in order of time, with the batches that `next_input` gives.
pub fn merge_events(
    frames: impl Iterator<Item = Event>,
    mut next_input: impl FnMut() -> Result<Option<Vec<Event>>>,
) -> impl Iterator<Item = Result<Event>> {
    let mut frames = frames.peekable();
    let mut input = VecDeque::<Event>::new();
    let mut is_done = false;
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

/// Whether the wall clock was set back between two entries. Threads reorder them by far less.
pub fn is_clock_reset(previous_ns: i64, t_ns: i64) -> bool {
    previous_ns - t_ns > SECOND_NS / 2
}

pub fn report_clock_resets(repairs: &mut RepairLog, times: usize) {
    let explanation = "its clock was set back, so later input does not match its frames; times that this happened";
    repairs.count_loss("clock_went_back", times, explanation);
}

pub fn report_absolute_motion(repairs: &mut RepairLog) {
    repairs.count_loss(ABSOLUTE_MOTION, 1, "it has positions in place of motion; moves left out");
}

/// Warns of the input that alignment found no picture for, if a gap in the video explains it.
pub fn report_input_without_video(repairs: &mut RepairLog) {
    if has_capture_gap(repairs) {
        repairs.explain_loss(
            INPUT_WITHOUT_PICTURE,
            "its video ends early, or has a gap; inputs left out",
        );
    }
}
