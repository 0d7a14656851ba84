//! Gives a source steps at the corpus's rate. [`align`] sorts timed events and cuts them into
//! steps, and `resample` serves sources that already come in steps.

mod aligner;
pub mod combine;
mod pads;
pub mod resample;
mod sorter;
#[cfg(test)]
mod tests;

use anyhow::Result;
use playtrace_media::Frame;
use playtrace_schemas::{Rate, recording::Event};

use crate::timeline::{Emit, GAP_NS, RepairLog, left_out};
use aligner::{Aligned, Aligner};
pub use aligner::{INPUT_WITHOUT_PICTURE, MARK};
pub use sorter::EventSorter;

pub struct Rates {
    pub steps: Rate,
    pub frames: Rate,
}

/// Emits the steps of an event log. `frame_at` finds the frame that was kept at a capture time, and
/// is called with times that never fall.
pub fn align(
    events: impl Iterator<Item = Result<Event>>,
    rates: Rates,
    state_slots: &[String],
    mut frame_at: impl FnMut(i64) -> Result<Option<Frame>>,
    repairs: &mut RepairLog,
    emit: &mut Emit,
) -> Result<()> {
    let mut events = EventSorter::new(events);
    let mut aligner = Aligner::new(rates.steps, rates.frames, state_slots);
    let mut emit_with_frame = |Aligned { mut output, kept_ns }| {
        output.frame = frame_at(kept_ns)?;
        emit(output)
    };
    while let Some(event) = events.next()? {
        aligner.push(&event).into_iter().try_for_each(&mut emit_with_frame)?;
    }
    aligner.finish().into_iter().try_for_each(&mut emit_with_frame)?;
    repairs.count("late_event", events.late());
    repairs.add(aligner.repairs);
    Ok(())
}

/// Returns whether [`align`] found a gap in which the game had focus and nothing was captured.
///
/// Only the source knows why. If its log lists the frames, the recorder stalled or the machine
/// slept, and the files are whole. If its video lists them, the video is cut off or damaged.
pub fn has_capture_gap(repairs: &RepairLog) -> bool {
    repairs.left_out.get(left_out::NO_CAPTURE) > Some(&GAP_NS)
}
