//! Measures sync end to end: records a window that flips at each key, while injecting keys.

use std::{
    path::Path,
    sync::atomic::AtomicBool,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use playtrace_desktop::{CAPTURE_FALLBACK, Desktop, WindowId, clock, flash};
use playtrace_media::VideoReader;
use playtrace_schemas::{
    MILLISECOND_NS, Rate, SECOND_NS, Size,
    document::Document,
    recording::{self, EventKind, EventReader, Manifest},
};
use playtrace_util::progress::{Collected, Progress};
use serde::Serialize;

use super::{Finding, Report, Status, window::TestWindow};
use crate::{
    Options, Request, Settings,
    session::{joined, raising},
};

/// A frame's interval adds to each offset, so this is as high as can be asked.
const FPS: Rate = Rate::hz(240);
const KEY: &str = "ArrowRight";
/// No multiple of a display's or the capture's interval, so that every phase is sampled.
const TAP_INTERVAL: Duration = Duration::from_micros(97_300);
const SETTLING_TIME: Duration = Duration::from_millis(400);
const FOCUS_PATIENCE: Duration = Duration::from_secs(15);
/// Half a step's rounding is harmless; beyond a whole step at 20 Hz, pairs shift.
const WORST_MEDIAN_MS: f64 = 50.0;

#[derive(Debug, PartialEq, Serialize)]
pub struct Sync {
    pub taps: usize,
    /// From a key's recorded time to that of the first frame that shows it.
    pub median_ms: f64,
    pub p99_ms: f64,
    pub min_ms: f64,
    /// The median slope of that offset over the test.
    pub drift_ms_per_minute: f64,
}

/// What the recording holds.
#[derive(Default)]
struct Evidence {
    presses_ns: Vec<i64>,
    motion: f64,
    /// When the picture changed shade, and whether it became light.
    flips: Vec<(i64, bool)>,
}

pub fn examine(
    desktop: &dyn Desktop,
    settings: &Settings,
    duration: Duration,
    report: &mut Report,
    progress: &dyn Progress,
) {
    let said = Collected::default();
    let trial = || -> Result<_> {
        let folder = tempfile::tempdir()?;
        let taps = record_taps(desktop, settings, duration, folder.path(), &said, progress)?;
        let manifest = Manifest::read(folder.path())?;
        Ok((taps, read_evidence(folder.path(), &manifest)?, manifest))
    };
    let (taps, evidence, manifest) = match trial() {
        Ok(outcome) => outcome,
        Err(cause) => return report.add("capture", Err(cause)),
    };
    let (seen, method) = (evidence.flips.len(), manifest.capture.unwrap_or_default());
    let (messages, detail) = (said.messages(), format!("{method} saw {seen} of {taps} changes"));
    let capture = match messages.lines().find(|line| line.starts_with(CAPTURE_FALLBACK)) {
        _ if 2 * seen <= taps => (Status::Failed, detail),
        Some(fallback) => (Status::Warning, format!("{detail}; {fallback}")),
        None => (Status::Ok, detail),
    };
    report.add("capture", Ok(capture));
    report.add("input", input(&evidence, taps, manifest.raw_motion));
    report.sync = measure(&evidence);
    report.add(
        "sync",
        report.sync.as_ref().map(judge).context("too few keys were both heard and seen"),
    );
}

fn record_taps(
    desktop: &dyn Desktop,
    settings: &Settings,
    duration: Duration,
    out: &Path,
    recorder_says: &Collected,
    progress: &dyn Progress,
) -> Result<usize> {
    let mut settings = settings.clone();
    (settings.fps, settings.size, settings.sounds) = (FPS, None, false);
    settings.games.clear();
    let window = TestWindow::open(desktop)?;
    let request = Request::Window(window.id.to_string());
    let options = Options { request, out: out.into(), duration: None, game: None, settings };
    let stop = AtomicBool::new(false);
    progress
        .note(&format!("measuring sync for {duration:.0?}; leave the keyboard and mouse alone"));
    thread::scope(|scope| {
        let recorder = scope.spawn(|| crate::record(&options, &stop, recorder_says));
        while !recorder.is_finished() && !out.join(Manifest::FILE).exists() {
            thread::sleep(Duration::from_millis(20));
        }
        let taps = raising(&stop, || {
            if recorder.is_finished() { Ok(0) } else { tap(desktop, window.id, duration, progress) }
        });
        joined(recorder).and(taps)
    })
}

/// Each tap comes with one count of motion. Nothing is sent unless our own window has focus.
fn tap(
    desktop: &dyn Desktop,
    id: WindowId,
    duration: Duration,
    progress: &dyn Progress,
) -> Result<usize> {
    let has_focus = || anyhow::Ok(desktop.focused_window()? == Some(id));
    let (mut injector, asked) = (desktop.injector()?, Instant::now());
    thread::sleep(SETTLING_TIME);
    if !has_focus()? {
        progress.note(&format!("click on the window called {:?}", flash::TITLE));
        while !has_focus()? && asked.elapsed() < FOCUS_PATIENCE {
            thread::sleep(SETTLING_TIME);
        }
    }
    thread::sleep(SETTLING_TIME);
    let (end_ns, mut taps) = (clock::now_ns().saturating_add(duration.as_nanos() as i64), 0);
    while clock::now_ns() < end_ns {
        ensure!(has_focus()?, "the test window lacks focus; run this again, and leave it in front");
        injector.key(KEY, true)?;
        injector.key(KEY, false)?;
        injector.motion(if taps % 2 == 0 { 1 } else { -1 }, 0)?;
        taps += 1;
        thread::sleep(TAP_INTERVAL);
    }
    thread::sleep(SETTLING_TIME);
    Ok(taps)
}

fn read_evidence(folder: &Path, manifest: &Manifest) -> Result<Evidence> {
    let mut evidence = Evidence::default();
    for event in EventReader::open(folder)? {
        let event = event?;
        match event.kind {
            EventKind::Key { code, down: true } if code == KEY => {
                evidence.presses_ns.push(event.t_ns)
            }
            EventKind::Motion { dx, .. } if !evidence.presses_ns.is_empty() => {
                evidence.motion += dx.abs()
            }
            _ => {}
        }
    }
    let mut is_light = false;
    for segment in recording::video_segments(folder)? {
        let mut video = VideoReader::open(&segment)?;
        while let Some(video_ns) = video.advance()? {
            let middle = video.picture(Size::new(16, 16))?.luma()[8 * 16 + 8];
            if std::mem::replace(&mut is_light, middle > 110) != is_light {
                evidence.flips.push((manifest.start_ns + video_ns, is_light));
            }
        }
    }
    Ok(evidence)
}

fn input(evidence: &Evidence, taps: usize, raw_motion: bool) -> Finding {
    let (keys, counts) = (evidence.presses_ns.len(), evidence.motion);
    let detail = format!("heard {keys} of {taps} keys, and {counts} of {taps} counts of motion");
    ensure!(keys == taps && counts > 0.0, "{detail}; close programs that remap or block input");
    Ok(match (raw_motion, counts == taps as f64) {
        (true, true) => (Status::Ok, detail),
        (true, false) => {
            (Status::Warning, detail + "; if the mouse was still, motion is not exact")
        }
        (false, _) => (Status::Warning, detail + ", from the pointer and not the mouse"),
    })
}

fn measure(evidence: &Evidence) -> Option<Sync> {
    // The nearest flip to the right shade, before or after, so that an early picture is seen too.
    let offset = |(index, &t_ns): (usize, &i64)| {
        let flips = evidence.flips.iter().filter(|(_, is_light)| *is_light == (index % 2 == 0));
        let nearest_ns = flips
            .map(|(flip_ns, _)| flip_ns - t_ns)
            .min_by_key(|offset_ns| (offset_ns - 30 * MILLISECOND_NS).abs())?;
        Some((t_ns as f64 / (60 * SECOND_NS) as f64, nearest_ns as f64 / MILLISECOND_NS as f64))
    };
    let offsets: Vec<(f64, f64)> =
        evidence.presses_ns.iter().enumerate().filter_map(offset).collect();
    let (early, late) = offsets.split_at(offsets.len() / 2);
    let slopes = early.iter().zip(late).map(|(from, to)| (to.1 - from.1) / (to.0 - from.0));
    let offsets_ms = || offsets.iter().map(|(_, ms)| *ms);
    Some(Sync {
        taps: offsets.len(),
        median_ms: quantile(offsets_ms(), 0.5)?,
        p99_ms: quantile(offsets_ms(), 0.99)?,
        min_ms: quantile(offsets_ms(), 0.0)?,
        drift_ms_per_minute: quantile(slopes, 0.5)?,
    })
}

fn quantile(values: impl Iterator<Item = f64>, share: f64) -> Option<f64> {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values.get(((values.len() as f64 * share).ceil() as usize).saturating_sub(1)).copied()
}

fn judge(sync: &Sync) -> (Status, String) {
    let Sync { taps, median_ms, p99_ms, min_ms, drift_ms_per_minute: drift } = *sync;
    let detail = format!(
        "a key shows after {median_ms:.1} ms (median of {taps}; p99 {p99_ms:.1} ms), drifting by {drift:+.1} ms a minute"
    );
    if min_ms < 0.0 {
        (
            Status::Warning,
            format!(
                "{detail}; a picture was dated {:.1} ms before its key, so close busy programs",
                -min_ms
            ),
        )
    } else if median_ms > WORST_MEDIAN_MS {
        (Status::Warning, detail + "; that is slow, so close busy programs")
    } else {
        (Status::Ok, detail)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn measured(offset_ms: impl Fn(i64) -> f64) -> Sync {
        let presses_ns: Vec<i64> = (0..600).map(|tap| tap * SECOND_NS / 10).collect();
        let flip = |(tap, t_ns): (i64, &i64)| (t_ns + (offset_ms(tap) * 1e6) as i64, tap % 2 == 0);
        let flips = (0..).zip(&presses_ns).map(flip).collect();
        measure(&Evidence { presses_ns, motion: 0.0, flips }).unwrap()
    }

    #[test]
    fn a_known_offset_tail_and_drift_are_recovered() {
        let spiky = measured(|tap| if tap % 50 == 7 { 80.0 } else { 12.0 });
        assert_eq!((spiky.median_ms, spiky.p99_ms, spiky.drift_ms_per_minute), (12.0, 80.0, 0.0));
        assert!((measured(|tap| tap as f64 / 20.0).drift_ms_per_minute - 30.0).abs() < 0.01);
    }

    #[test]
    fn a_picture_dated_before_its_key_is_a_warning() {
        assert_eq!(judge(&measured(|_| -20.0)).0, Status::Warning);
        assert_eq!(measure(&Evidence::default()), None);
    }
}
