//! For sources that come as timed events: they are put in order, and cut into steps.

mod order;
mod pads;
pub mod resample;
pub mod step_parts;
mod steps;
#[cfg(test)]
mod tests;

use anyhow::Result;
use playtrace_media::Frame;
use playtrace_schemas::{Rate, recording::Event};

use crate::timeline::{Emit, GAP_NS, Repairs, left_out};
pub use order::InOrder;
use steps::{Aligned, Aligner};
pub use steps::{BLIND_INPUT, MARK};

pub struct Rates {
    pub steps: Rate,
    pub frames: Rate,
}

/// `kept_at` finds the frame of a `Kept` event, by times that never fall.
pub fn align(
    events: impl Iterator<Item = Result<Event>>,
    rates: Rates,
    state_slots: &[String],
    mut kept_at: impl FnMut(i64) -> Result<Option<Frame>>,
    repairs: &mut Repairs,
    emit: &mut Emit,
) -> Result<()> {
    let mut events = InOrder::new(events);
    let mut aligner = Aligner::new(rates.steps, rates.frames, state_slots);
    let mut show = |Aligned { mut moment, kept_ns }| {
        moment.frame = kept_at(kept_ns)?;
        emit(moment)
    };
    while let Some(event) = events.next()? {
        aligner.push(&event).into_iter().try_for_each(&mut show)?;
    }
    aligner.finish().into_iter().try_for_each(&mut show)?;
    repairs.count("late_event", events.late());
    repairs.add(aligner.repairs);
    Ok(())
}

/// Whether [`align`] found more than a moment in which the game had focus and nothing was captured.
///
/// Only the source knows why. If its log lists the frames, the recorder stalled or the machine
/// slept, and the files are whole. If its video lists them, the video is cut off or damaged.
pub fn has_capture_gap(repairs: &Repairs) -> bool {
    repairs.left_out.get(left_out::NO_CAPTURE) > Some(&GAP_NS)
}
