//! Which frame of its video each row of an episode has.

use std::{ops::Range, sync::Arc};

use anyhow::{Result, ensure};
use playtrace_media::{Frame, Video};
use playtrace_schemas::{MILLISECOND_NS, seconds};

use super::{listing::Episode, timing::Timing};
use crate::timeline::{GAP_NS, Repairs};

/// Matroska rounds times to a millisecond, and a float32 timestamp is as coarse after two hours.
const ROUNDING_NS: u64 = 2 * MILLISECOND_NS as u64;

pub struct Pairing {
    /// The number of each row's frame in the video.
    pub numbers: Vec<Option<usize>>,
    /// The video before the first row and after the last, in steps.
    pub unlogged_ticks: i64,
}

impl Pairing {
    /// Each row's frame, by its timestamp within the episode's own span of the video.
    ///
    /// `listed_end_ns` is where the last episode that shares the video ends.
    pub fn by_timestamp(
        timing: &Timing,
        video: &Arc<Video>,
        episode: &Episode,
        listed_end_ns: Option<i64>,
        repairs: &mut Repairs,
    ) -> Result<Self> {
        let name = episode.video.as_deref().unwrap_or_default();
        let frames_ns = video.times_ns();
        let frame_ns =
            Some(video.usual_interval_ns()).filter(|&ns| ns > 0).unwrap_or(timing.period_ns);
        let rows_end_ns = timing.times_ns[timing.times_ns.len() - 1] + timing.period_ns;
        let expected_end_ns = listed_end_ns.unwrap_or(episode.from_ns + rows_end_ns);
        let origin_ns = origin_ns(frames_ns, frame_ns, expected_end_ns);
        let frames_before = |time_ns: i64| {
            let edge_ns = origin_ns.saturating_add(time_ns).saturating_sub(frame_ns / 2);
            frames_ns.partition_point(|&shown_ns| shown_ns < edge_ns)
        };
        let span =
            frames_before(episode.from_ns)..episode.to_ns.map_or(frames_ns.len(), frames_before);
        let end_ns = frames_ns.last().map_or(0, |last| last.saturating_add(frame_ns));
        let length_ns = end_ns.saturating_sub(origin_ns);
        ensure!(
            span.start < frames_ns.len(),
            "it starts at {:.2} s, past the end of its video {name}, which lasts {:.2} s; fetch that \
             video and the list of episodes again",
            seconds(episode.from_ns),
            seconds(length_ns)
        );

        let rows = timing.times_ns.len();
        if origin_ns.abs() > frame_ns / 2 {
            let explanation = format!(
                "the first frame of {name} is at {:.3} s, which is taken for timestamp 0; rows in doubt",
                seconds(origin_ns)
            );
            repairs.lose("video_starts_late", rows, explanation);
        }
        let shortfall_ns = listed_end_ns.map_or(0, |end_ns| end_ns.saturating_sub(length_ns));
        if (frame_ns / 2..GAP_NS).contains(&shortfall_ns) {
            let explanation = format!(
                "{name} is {:.2} s shorter than the episodes that share it, so its frames may have \
                 moved up; rows in doubt",
                seconds(shortfall_ns)
            );
            repairs.lose("shared_video_short", rows, explanation);
        }

        let start_ns = origin_ns.saturating_add(episode.from_ns);
        let reach_ns = timing.period_ns.max(frame_ns).unsigned_abs() / 2;
        let nearest = |time_ns: &i64| {
            nearest(frames_ns, &span, start_ns.saturating_add(*time_ns))
                .filter(|(_, distance_ns)| *distance_ns <= reach_ns)
        };
        let found: Vec<Option<(usize, u64)>> = timing.times_ns.iter().map(nearest).collect();
        let inexact = found.iter().flatten().filter(|(_, ns)| *ns > ROUNDING_NS).count();
        let unpaired = found.iter().filter(|frame| frame.is_none()).count();
        let disagreement =
            format!("the times of the frames in {name} are not its rows' timestamps");
        let is_hole = |pair: &[i64]| pair[1].saturating_sub(pair[0]) > frame_ns + frame_ns / 2;
        let has_hole = frames_ns[span.clone()].windows(2).any(is_hole);
        if span.len() == rows && (inexact > 0 || unpaired > 0 && !has_hole) {
            repairs.lose("paired_by_number", found.len(), disagreement + "; rows paired by number");
            return Ok(Self { numbers: span.map(Some).collect(), unlogged_ticks: 0 });
        }
        ensure!(
            unpaired < found.len(),
            "its rows' timestamps, from {:.2} s to {:.2} s, match no frame in its span of {name}; \
             make them count from the start of the episode",
            seconds(timing.times_ns[0]),
            seconds(rows_end_ns)
        );
        repairs.lose("nearest_frame", inexact, disagreement + "; rows given the nearest frame");
        let span_ns =
            episode.to_ns.unwrap_or(i64::MAX).min(length_ns).saturating_sub(episode.from_ns);
        let ticks_after =
            span_ns.saturating_sub(rows_end_ns - timing.period_ns / 2) / timing.period_ns;
        // Some writers add one last frame, which has no action.
        let ticks_after = if ticks_after > 1 { ticks_after } else { 0 };
        let ticks_before = if frames_before(episode.from_ns + timing.times_ns[0]) > span.start {
            timing.ticks[0]
        } else {
            0
        };
        let numbers = found.into_iter().map(|frame| frame.map(|(number, _)| number)).collect();
        Ok(Self { numbers, unlogged_ticks: ticks_before + ticks_after })
    }

    pub fn frames(&self, video: &Arc<Video>) -> Vec<Option<Frame>> {
        self.numbers.iter().map(|number| video.frame((*number)?)).collect()
    }
}

/// The video's time at which timestamps are zero. A first frame that is late may be the encoder's
/// delay, or may follow a lost frame, and where the video ends tells which.
fn origin_ns(frames_ns: &[i64], frame_ns: i64, expected_end_ns: i64) -> i64 {
    let (Some(&first_ns), Some(last_ns)) = (frames_ns.first(), frames_ns.last()) else { return 0 };
    let end_ns = last_ns.saturating_add(frame_ns);
    let misfit = |origin_ns: &i64| end_ns.saturating_sub(*origin_ns).abs_diff(expected_end_ns);
    std::cmp::min_by_key(first_ns, 0, misfit)
}

/// The number of the frame in `span` that is nearest in time, and how far off it is.
fn nearest(frames_ns: &[i64], span: &Range<usize>, time_ns: i64) -> Option<(usize, u64)> {
    let after = frames_ns.partition_point(|&shown_ns| shown_ns < time_ns);
    let neighbours = [after.saturating_sub(1), after].into_iter().filter(|it| span.contains(it));
    neighbours.map(|number| (number, frames_ns[number].abs_diff(time_ns))).min_by_key(|it| it.1)
}
