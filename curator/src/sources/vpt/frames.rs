//! Pairs each row of a log with its frame of the video.

use std::{path::Path, sync::Arc};

use anyhow::Result;
use playtrace_media::{Frame, Video};

use super::log::{RATE, Row};
use crate::{
    sources::support::open_video,
    timeline::{RepairLog, left_out},
};

/// A longer hole is a damaged timestamp, and must not fill the memory.
const MAX_DROPPED: i64 = 200;

pub fn pair(video: &Path, rows: &[Row], repairs: &mut RepairLog) -> Result<Vec<Option<Frame>>> {
    let video = open_video(video)?;
    // Closing writes the last frame again, so one frame more than rows is no loss.
    let expected = rows.len() + 1;
    let has_frame_for_each_row = (rows.len()..=expected).contains(&video.times_ns().len());
    let interval_ns = video.usual_interval_ns();
    let is_other_rate =
        interval_ns > 0 && (interval_ns - RATE.start_ns(1)).abs() > RATE.start_ns(1) / 10;
    let mut frames = if is_other_rate && !has_frame_for_each_row {
        let explanation = "its video is not at 20 frames a second; rows given the nearest frame";
        repairs.count_loss("nearest_frame", rows.len(), explanation);
        by_time(&video, rows.len())
    } else {
        with_holes(&video, expected)
    };
    // With a frame for each row, long intervals are uneven times and not dropped frames.
    if has_frame_for_each_row && frames.len() > expected {
        frames.retain(Option::is_some);
    }
    let unlogged = frames.len().saturating_sub(expected);
    let explanation = "its log is shorter than its video; frames left out";
    repairs.count_loss("frame_without_row", unlogged, explanation);
    repairs.leave_out(left_out::NO_INPUT, RATE.start_ns(unlogged as i64));

    // Ticks number the frames, unless the video was trimmed together with the log.
    let ticks: Option<Vec<_>> = rows.iter().map(|row| Some(row.tick? as usize)).collect();
    let fit =
        |ticks: &Vec<usize>| ticks.is_sorted_by(|a, b| a < b) && ticks.last() < Some(&frames.len());
    let is_untrimmed = |ticks: &Vec<usize>| ticks.first() == Some(&0) || frames.len() > expected;
    let numbers =
        ticks.filter(fit).filter(is_untrimmed).unwrap_or_else(|| (0..rows.len()).collect());
    Ok(numbers.into_iter().map(|number| frames.get(number).cloned().flatten()).collect())
}

/// Lists a video's frames, with `None` for each one that was dropped.
fn with_holes(video: &Arc<Video>, expected: usize) -> Vec<Option<Frame>> {
    let times_ns = video.times_ns();
    let tick_ns = video.usual_interval_ns().max(1);
    let ticks_in = |duration_ns: i64| duration_ns.saturating_add(tick_ns / 2) / tick_ns;
    let mut frames = Vec::new();
    for (number, time_ns) in times_ns.iter().enumerate() {
        let dropped = ticks_in(time_ns.saturating_sub(times_ns[number.saturating_sub(1)])) - 1;
        frames.extend((0..dropped.min(MAX_DROPPED)).map(|_| None));
        frames.push(video.frame(number));
    }
    // A late first frame is the encoder's delay, unless the video is short by as many frames.
    let late =
        times_ns.first().map_or(0, |&first_ns| ticks_in(first_ns).clamp(0, MAX_DROPPED)) as usize;
    if frames.len() + late <= expected {
        frames.splice(..0, vec![None; late]);
    }
    frames
}

/// Pairs a video that was encoded again at another rate. Each row takes the frame nearest to the
/// middle of its tick, since the encoder's rounding can leave the previous picture at the start.
fn by_time(video: &Arc<Video>, rows: usize) -> Vec<Option<Frame>> {
    let first_ns = video.times_ns().first().copied().unwrap_or(0);
    let frame = |row| {
        let middle_ns = RATE.start_ns(row) + RATE.start_ns(1) / 2;
        video.frame_near(first_ns.saturating_add(middle_ns), video.usual_interval_ns())
    };
    (0..rows as i64).map(frame).collect()
}
