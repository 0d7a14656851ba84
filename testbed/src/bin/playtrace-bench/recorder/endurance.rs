//! Measures the recorder, with its default settings, under the heaviest input.

use std::{path::Path, thread::sleep, time::Duration};

use anyhow::{Context, Result};
use playtrace_media::{Picture, Scaler, VideoReader};
use playtrace_schemas::{recording, summary::RecordingSummary};

use super::replay::{FPS, Replay, SIZE};
use crate::support::{RUNS, median, megabytes};

const MOUSE_HZ: i64 = 8000;
/// This plays the footage forwards and back.
const LENGTH: Duration = Duration::from_secs(20);

pub fn load(replay: &Replay) -> Result<()> {
    let originals: Vec<Picture> = replay
        .footage
        .iter()
        .map(|bgra| Scaler::default().convert_bgra(bgra, SIZE, SIZE))
        .collect();
    let mut runs = Vec::new();
    println!("missed frames %  events sent  lost  GB an hour  luma PSNR dB");
    for _ in 0..RUNS {
        let (out, sent) = replay.showing(|| {
            let (_recorder, out) = replay.record("")?;
            let wait = || {
                sleep(LENGTH);
                Ok(())
            };
            Ok((out, replay.with_mouse(MOUSE_HZ, wait)?.1 as f64))
        })?;
        let [missed, lost, size] = losses_and_size(&out, sent)?;
        runs.push([missed, sent, lost, size, psnr(&out, &originals)?]);
    }
    let medians = std::array::from_fn(|column| median(runs.iter().map(|run| run[column])));
    let labels = std::iter::repeat_n("", RUNS).chain(["  median"]);
    for ([missed, sent, lost, size, psnr], label) in runs.iter().chain([&medians]).zip(labels) {
        println!("{missed:>15.2}{sent:>13}{lost:>6}{size:>12.2}{psnr:>14.1}{label}");
    }
    Ok(())
}

pub fn memory(replay: &Replay, minutes: u64) -> Result<()> {
    let (out, sent) = replay.showing(|| {
        let (recorder, out) = replay.record("")?;
        let watch = || {
            for minute in 1..=minutes {
                sleep(Duration::from_secs(60));
                let [now, peak] =
                    ["VmRSS:", "VmHWM:"].map(|field| megabytes(recorder.0.id(), field));
                println!("minute {minute}: {:.1} MB resident, {:.1} at the peak", now?, peak?);
            }
            Ok(())
        };
        Ok((out, replay.with_mouse(MOUSE_HZ, watch)?.1 as f64))
    })?;
    let [missed, lost, size] = losses_and_size(&out, sent)?;
    println!("{missed:.2}% of frames missed, {lost} of {sent} events lost, {size:.2} GB an hour");
    Ok(())
}

/// A frame counts as missed whether the encoder dropped it or capture came too late for it.
fn losses_and_size(out: &Path, events_sent: f64) -> Result<[f64; 3]> {
    let RecordingSummary { seconds, counts, .. } = RecordingSummary::read(out)?;
    let due = (seconds * FPS.per_second() as f64).floor();
    let seen = counts.frames_kept + counts.frames_unchanged;
    let files = walkdir::WalkDir::new(out).into_iter();
    let bytes = files.map(|file| Ok(file?.metadata()?.len())).sum::<Result<u64>>()?;
    let missed = 100.0 * (due - seen as f64).max(0.0) / due;
    Ok([missed, events_sent - counts.motion_events as f64, bytes as f64 / 1e9 * 3600.0 / seconds])
}

/// Compares each recorded frame with the original that it is most like.
fn psnr(out: &Path, originals: &[Picture]) -> Result<f64> {
    let squared_error = |a: &Picture, b: &Picture, every: usize| -> u64 {
        let pairs = a.luma().iter().step_by(every).zip(b.luma().iter().step_by(every));
        pairs.map(|(a, b)| u64::from(a.abs_diff(*b)).pow(2)).sum()
    };
    let mut error = 0;
    let mut pixels = 0;
    for segment in recording::video_segments(out)? {
        let mut video = VideoReader::open(&segment)?;
        while video.advance()?.is_some() {
            let picture = video.picture(SIZE)?;
            let original =
                originals.iter().min_by_key(|original| squared_error(original, &picture, 499));
            error += squared_error(original.context("there is footage")?, &picture, 1);
            pixels += SIZE.pixels();
        }
    }
    Ok(10.0 * (255f64.powi(2) * pixels as f64 / error as f64).log10())
}
