//! Works out when an episode's rows happened, which frame each has, and where rows are missing.

use std::{ops::Range, sync::Arc};

use anyhow::{Context, Result, ensure};
use playtrace_media::{Frame, Video};
use playtrace_schemas::{MILLISECOND_NS, Rate, SECOND_NS, seconds};

use super::{
    info::MAX_SECONDS,
    listing::Episode,
    rows::{Row, frame_indices},
};
use crate::{
    features::statistics::median,
    timeline::{GAP_NS, RepairLog, left_out},
};

/// Time that runs fast or slow by more than this share is warned of.
pub const NOTICEABLE_DRIFT: f64 = 0.02;
/// Matroska rounds times to a millisecond, and a float32 timestamp is as coarse after two hours.
const ROUNDING_NS: u64 = 2 * MILLISECOND_NS as u64;
/// Fewer intervals between rows cannot overrule the declared rate.
const MIN_INTERVALS: usize = 8;

pub struct Timing {
    /// Each row is one step at this rate.
    pub rate: Rate,
    /// Each row's step, with room for the rows that are missing before it.
    pub ticks: Vec<i64>,
    /// Each row's time from the start of the episode's video. The times rise.
    pub times_ns: Vec<i64>,
    /// The usual time between rows.
    pub period_ns: i64,
}

impl Timing {
    /// `file` is what messages call the rows' file.
    pub fn from_rows(rows: &[Row], fps: f64, file: &str, repairs: &mut RepairLog) -> Result<Self> {
        let by_timestamp = rising_ns(rows.iter().map(|row| row.timestamp));
        if by_timestamp.is_none() && rows.iter().any(|row| row.timestamp.is_some()) {
            let explanation = format!("the timestamps in {file} do not rise; rows timed by number");
            repairs.count_loss("bad_timestamp", rows.len(), explanation);
        }
        let times_ns = by_timestamp
            .or_else(|| rising_ns(frame_indices(rows).map(|index| Some(index as f64 / fps))))
            .with_context(|| format!("its rows in {file} repeat a frame; fetch that file again"))?;

        let intervals: Vec<i64> = times_ns.windows(2).map(|pair| pair[1] - pair[0]).collect();
        let declared_ns = (SECOND_NS as f64 / fps) as i64;
        let period_ns = period_ns(&intervals, declared_ns);
        let hz = if period_ns == declared_ns { fps } else { 1.0 / seconds(period_ns) };
        let rate = Rate::try_from(hz.round() as i64).ok().with_context(|| {
            format!("its timestamps in {file} give {hz:.3} rows a second; store them as seconds")
        })?;
        let ticks_in = |duration_ns: i64| (duration_ns + period_ns / 2) / period_ns;
        let mut ticks = vec![ticks_in(times_ns[0]).max(0)];
        for (before, &interval_ns) in intervals.iter().enumerate() {
            ticks.push(ticks[before] + ticks_in(interval_ns).max(1));
        }

        let single: Vec<i64> = intervals.into_iter().filter(|&ns| ticks_in(ns) <= 1).collect();
        let measured = single.len() as f64 / seconds(single.iter().sum());
        if single.len() >= MIN_INTERVALS && (measured / fps - 1.0).abs() > NOTICEABLE_DRIFT {
            let explanation = format!(
                "{file} has {measured:.1} rows a second, where {fps} are declared; rows kept as \
                 steps at {rate} Hz"
            );
            repairs.count_loss("row_off_rate", rows.len(), explanation);
        }
        Ok(Self { rate, ticks, times_ns, period_ns })
    }

    /// Says for each row whether play is missing just before it. A row that only came late, with the
    /// next number and the next frame, follows no gap.
    pub fn find_gaps(
        &self,
        rows: &[Row],
        pairing: Option<&Pairing>,
        file: &str,
        repairs: &mut RepairLog,
    ) -> Vec<bool> {
        let mut follows_gap = vec![false; rows.len()];
        let mut missing = pairing.map_or(0, |pairing| pairing.unlogged_ticks);
        for row in 1..rows.len() {
            let indices = rows[row - 1].frame_index.zip(rows[row].frame_index);
            let frames = pairing.and_then(|pairs| pairs.numbers[row - 1].zip(pairs.numbers[row]));
            let skipped = self.ticks[row] - self.ticks[row - 1] - 1;
            follows_gap[row] = skipped > 0
                && (self.times_ns[row] - self.times_ns[row - 1] > GAP_NS
                    || indices.is_some_and(|(before, own)| own - before > 1)
                    || frames.is_some_and(|(before, own)| own - before > 1));
            missing += if follows_gap[row] { skipped } else { 0 };
        }
        let explanation = format!("{file} lacks rows for some of its time; steps left out");
        repairs.count_loss("frame_without_row", missing as usize, explanation);
        repairs.leave_out(left_out::NO_INPUT, missing.saturating_mul(self.period_ns));
        follows_gap
    }
}

/// Converts seconds to nanoseconds, if every time is there, sane, and later than the one before.
fn rising_ns(times: impl Iterator<Item = Option<f64>>) -> Option<Vec<i64>> {
    let in_ns = |time: Option<f64>| {
        time.filter(|time| time.abs() < MAX_SECONDS).map(|time| (time * SECOND_NS as f64) as i64)
    };
    times.map(in_ns).collect::<Option<Vec<i64>>>().filter(|all| all.is_sorted_by(|a, b| a < b))
}

/// Returns the declared period, unless hardly any rows are that far apart, as when half were dropped.
fn period_ns(intervals: &[i64], declared_ns: i64) -> i64 {
    let is_as_declared = |ns: &&i64| (**ns - declared_ns).abs() <= declared_ns / 10;
    let is_overruled = intervals.len() >= MIN_INTERVALS
        && intervals.iter().filter(is_as_declared).count() < intervals.len() / MIN_INTERVALS;
    median(intervals.iter().copied()).filter(|_| is_overruled).unwrap_or(declared_ns)
}

/// Which frame of its video each row of an episode has.
pub struct Pairing {
    /// The number of each row's frame in the video.
    numbers: Vec<Option<usize>>,
    /// The length of the video before the first row and after the last, in steps.
    unlogged_ticks: i64,
}

impl Pairing {
    /// Finds each row's frame by its timestamp, within the episode's own span of the video.
    ///
    /// `listed_end_ns` is where the last episode that shares the video ends.
    pub fn by_timestamp(
        timing: &Timing,
        video: &Arc<Video>,
        episode: &Episode,
        listed_end_ns: Option<i64>,
        repairs: &mut RepairLog,
    ) -> Result<Self> {
        let name = episode.video.as_deref().unwrap_or_default();
        let frames_ns = video.times_ns();
        let frame_ns =
            Some(video.usual_interval_ns()).filter(|&ns| ns > 0).unwrap_or(timing.period_ns);
        let rows_end_ns = timing.times_ns[timing.times_ns.len() - 1] + timing.period_ns;
        let expected_end_ns = listed_end_ns.unwrap_or(episode.from_ns + rows_end_ns);
        let origin_ns = video_origin_ns(frames_ns, frame_ns, expected_end_ns);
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
            repairs.count_loss("video_starts_late", rows, explanation);
        }
        let shortfall_ns = listed_end_ns.map_or(0, |end_ns| end_ns.saturating_sub(length_ns));
        if (frame_ns / 2..GAP_NS).contains(&shortfall_ns) {
            let explanation = format!(
                "{name} is {:.2} s shorter than the episodes that share it, so its frames may have \
                 moved up; rows in doubt",
                seconds(shortfall_ns)
            );
            repairs.count_loss("shared_video_short", rows, explanation);
        }

        let start_ns = origin_ns.saturating_add(episode.from_ns);
        let cut_range_ns = timing.period_ns.max(frame_ns).unsigned_abs() / 2;
        let nearest = |time_ns: &i64| {
            nearest_frame(frames_ns, &span, start_ns.saturating_add(*time_ns))
                .filter(|(_, distance_ns)| *distance_ns <= cut_range_ns)
        };
        let found: Vec<Option<(usize, u64)>> = timing.times_ns.iter().map(nearest).collect();
        let inexact = found.iter().flatten().filter(|(_, ns)| *ns > ROUNDING_NS).count();
        let unpaired = found.iter().filter(|frame| frame.is_none()).count();
        let disagreement =
            format!("the times of the frames in {name} are not its rows' timestamps");
        let is_hole = |pair: &[i64]| pair[1].saturating_sub(pair[0]) > frame_ns + frame_ns / 2;
        let has_hole = frames_ns[span.clone()].windows(2).any(is_hole);
        if span.len() == rows && (inexact > 0 || unpaired > 0 && !has_hole) {
            repairs.count_loss(
                "paired_by_number",
                found.len(),
                disagreement + "; rows paired by number",
            );
            return Ok(Self { numbers: span.map(Some).collect(), unlogged_ticks: 0 });
        }
        ensure!(
            unpaired < found.len(),
            "its rows' timestamps, from {:.2} s to {:.2} s, match no frame in its span of {name}; \
             make them count from the start of the episode",
            seconds(timing.times_ns[0]),
            seconds(rows_end_ns)
        );
        repairs.count_loss(
            "nearest_frame",
            inexact,
            disagreement + "; rows given the nearest frame",
        );
        let span_ns =
            episode.to_ns.unwrap_or(i64::MAX).min(length_ns).saturating_sub(episode.from_ns);
        let ticks_after =
            span_ns.saturating_sub(rows_end_ns - timing.period_ns / 2) / timing.period_ns;
        // Some writers add one last frame, which has no action.
        let ticks_after = if ticks_after > 1 { ticks_after } else { 0 };
        let starts_late = frames_before(episode.from_ns + timing.times_ns[0]) > span.start;
        let ticks_before = if starts_late { timing.ticks[0] } else { 0 };
        let numbers = found.into_iter().map(|frame| frame.map(|(number, _)| number)).collect();
        Ok(Self { numbers, unlogged_ticks: ticks_before + ticks_after })
    }

    pub fn frames(&self, video: &Arc<Video>) -> Vec<Option<Frame>> {
        self.numbers.iter().map(|number| video.frame((*number)?)).collect()
    }
}

/// Returns the video's time at which timestamps are zero. A late first frame may be the encoder's
/// delay, or may follow a lost frame, and where the video ends tells which.
fn video_origin_ns(frames_ns: &[i64], frame_ns: i64, expected_end_ns: i64) -> i64 {
    let (Some(&first_ns), Some(last_ns)) = (frames_ns.first(), frames_ns.last()) else { return 0 };
    let end_ns = last_ns.saturating_add(frame_ns);
    let misfit = |origin_ns: &i64| end_ns.saturating_sub(*origin_ns).abs_diff(expected_end_ns);
    std::cmp::min_by_key(first_ns, 0, misfit)
}

/// Returns the number of the frame in `span` that is nearest in time, and how far off it is.
fn nearest_frame(frames_ns: &[i64], span: &Range<usize>, time_ns: i64) -> Option<(usize, u64)> {
    let after = frames_ns.partition_point(|&shown_ns| shown_ns < time_ns);
    let neighbours = [after.saturating_sub(1), after].into_iter().filter(|n| span.contains(n));
    neighbours.map(|n| (n, frames_ns[n].abs_diff(time_ns))).min_by_key(|&(_, distance)| distance)
}
