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

use crate::timeline::{Emit, GAP_NS, MARK, RepairLog, SourceStep, left_out};
pub use aligner::INPUT_WITHOUT_PICTURE;
use aligner::{Aligned, Aligner};
use combine::insert_sorted;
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
    // The latest step waits here, in case a mark follows it that has no step of its own.
    let mut latest: Option<SourceStep> = None;
    loop {
        let event = events.next()?;
        let steps = match &event {
            Some(event) => aligner.push(event),
            None => aligner.finish(),
        };
        for Aligned { mut output, kept_ns } in steps {
            output.frame = frame_at(kept_ns)?;
            latest.replace(output).into_iter().try_for_each(&mut *emit)?;
        }
        place_stray_marks(&mut aligner, latest.as_mut());
        if event.is_none() {
            break;
        }
    }
    latest.into_iter().try_for_each(emit)?;
    repairs.count("late_event", events.late());
    repairs.add(aligner.repairs);
    Ok(())
}

/// Gives `step` the marks that were made while nothing was captured. A tester marks a game that has
/// hung, and what led to that is in the last step before.
fn place_stray_marks(aligner: &mut Aligner, step: Option<&mut SourceStep>) {
    if let Some(SourceStep { step, .. }) = step.filter(|_| aligner.has_stray_mark) {
        insert_sorted(&mut step.marks, MARK);
        aligner.has_stray_mark = false;
    }
}

/// Returns whether [`align`] found a gap in which the game had focus and nothing was captured.
///
/// Only the source knows why. If its log lists the frames, the recorder stalled or the machine
/// slept, and the files are whole. If its video lists them, the video is cut off or damaged.
pub fn has_capture_gap(repairs: &RepairLog) -> bool {
    repairs.left_out.get(left_out::NO_CAPTURE) > Some(&GAP_NS)
}
