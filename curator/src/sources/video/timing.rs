//! Cuts a video into steps. A step shows the last frame at or before its time.

use std::sync::Arc;

use anyhow::Result;
use playtrace_media::Video;
use playtrace_schemas::{
    MILLISECOND_NS, Rate, SECOND_NS,
    corpus::{Step, flag},
};

use crate::timeline::{AudioPosition, Emit, RepairLog, SourceStep, left_out};

/// A frame that is due at a step's time may be stamped this much later. Matroska and FLV round
/// timestamps to milliseconds, and phones round them to 600ths of a second.
const ROUNDING_NS: i64 = 2 * MILLISECOND_NS;
/// Screen recorders store no frame while the picture is still. After a longer time than this with
/// no frame, they were not recording.
const MAX_STILL_NS: i64 = 60 * SECOND_NS;

/// Emits the steps on a clock that reads 0 at the video's first frame.
pub fn emit_steps(
    video: &Arc<Video>,
    rate: Rate,
    repairs: &mut RepairLog,
    emit: &mut Emit,
) -> Result<()> {
    let first_ns = video.times_ns().first().copied().unwrap_or(0);
    let times_ns: Vec<i64> =
        video.times_ns().iter().map(|time_ns| time_ns.saturating_sub(first_ns)).collect();
    let frame_ns = video.usual_interval_ns().clamp(1, SECOND_NS);
    let rounding_ns = ROUNDING_NS.min(frame_ns / 3);
    let audio_files = [video.path().to_owned()].into();
    let mut first_number = 0;
    let mut previous_end_ns = 0;
    for run in times_ns.chunk_by(|time_ns, next_ns| next_ns - time_ns <= MAX_STILL_NS) {
        let length_ns = run[run.len() - 1] - run[0] + frame_ns;
        repairs.leave_out(left_out::NO_CAPTURE, run[0] - previous_end_ns);
        for index in 0..rate.tick_after(length_ns - rounding_ns - 1) {
            let t_ns = run[0].saturating_add(rate.start_ns(index));
            let shown = run.partition_point(|time_ns| time_ns - rounding_ns <= t_ns) - 1;
            let step = Step {
                t_ns,
                frame_t_ns: Some(run[shown].min(t_ns)),
                flags: vec![flag::MISSING_INPUT.into()],
                ..Step::default()
            };
            let frame = video.frame(first_number + shown);
            let audio = AudioPosition::at(t_ns, &audio_files, first_ns.saturating_neg());
            emit(SourceStep {
                starts_episode: index == 0,
                step,
                frame,
                audio,
                ..SourceStep::default()
            })?;
        }
        first_number += run.len();
        previous_end_ns = run[0].saturating_add(length_ns);
    }
    Ok(())
}
