//! Measures sync end to end. It injects keys while it records a window that flips at each key.

use std::{
    path::Path,
    process::{Child, Command, Stdio},
    sync::atomic::AtomicBool,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use playtrace_desktop::{Desktop, WindowId, clock, flash};
use playtrace_media::VideoReader;
use playtrace_schemas::{
    MILLISECOND_NS, Rate, SECOND_NS, Size,
    document::Document,
    recording::{self, Event, EventKind, EventReader, Manifest},
};
use playtrace_util::progress::{Collected, Progress};

use super::report::{Finding, Report, Status, SyncMeasurement};
use crate::{
    capture::target::{TargetRequest, await_window},
    record::{Outcome, RecordOptions, record},
    session::{join_thread, set_on_exit},
    settings::Settings,
};

/// The hidden command by which this executable shows the test window.
pub const WINDOW_COMMAND: &str = "doctor-window";
const WINDOW_TIMEOUT: Duration = Duration::from_secs(30);

/// The interval between frames adds to each offset, so the test asks for the highest frame rate.
const FPS: Rate = Rate::hz(240);
const KEY: &str = "ArrowRight";
/// This is no multiple of a display's or the capture's interval, so that every phase is sampled.
const TAP_INTERVAL: Duration = Duration::from_micros(97_300);
const SETTLING_TIME: Duration = Duration::from_millis(400);
const FOCUS_TIMEOUT: Duration = Duration::from_secs(15);
/// An offset of half a step is harmless. Beyond a whole step at 20 Hz, input meets the wrong frame.
const MAX_MEDIAN_MS: f64 = 50.0;

/// The test window. It has a process of its own, as a game's window does.
struct TestWindow {
    id: WindowId,
    process: Child,
}

impl TestWindow {
    fn open(desktop: &dyn Desktop) -> Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
        let mut opened = Self { id: 0, process: command.arg(WINDOW_COMMAND).spawn()? };
        let started = Instant::now();
        let give_up = || started.elapsed() > WINDOW_TIMEOUT;
        if let Some(window) = await_window(desktop, &mut opened.process, give_up)? {
            opened.id = window.id;
            return Ok(opened);
        }
        let stderr = opened.process.stderr.take();
        drop(opened);
        let complaint = stderr.map(std::io::read_to_string).transpose()?.unwrap_or_default();
        bail!("the test window did not appear. {}", complaint.trim())
    }
}

impl Drop for TestWindow {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

/// What the recording of the test holds.
#[derive(Default)]
struct Evidence {
    presses_ns: Vec<i64>,
    motion: f64,
    /// Each time at which the picture changed shade, and whether it became light.
    flips: Vec<(i64, bool)>,
}

#[derive(Clone, Copy)]
pub struct SyncTest<'a> {
    pub desktop: &'a dyn Desktop,
    pub settings: &'a Settings,
    pub duration: Duration,
    pub progress: &'a dyn Progress,
}

/// Runs the test, and adds the checks `capture`, `input` and `sync` to `report`.
pub fn check(test: SyncTest, report: &mut Report) {
    let run_test = || -> Result<_> {
        let folder = tempfile::tempdir()?;
        let (taps, outcome) = record_taps(test, folder.path())?;
        let manifest = Manifest::read(folder.path())?;
        Ok((taps, outcome, read_evidence(folder.path(), &manifest)?, manifest))
    };
    let (taps, outcome, evidence, manifest) = match run_test() {
        Ok(results) => results,
        Err(cause) => return report.add("capture", Err(cause)),
    };
    let seen = evidence.flips.len();
    let detail = format!("{} saw {seen} of {taps} changes", manifest.capture.unwrap_or_default());
    let capture = match outcome.capture_fallback {
        _ if 2 * seen <= taps => (Status::Failed, detail),
        Some(fallback) => (Status::Warning, format!("{detail}; {fallback}")),
        None => (Status::Ok, detail),
    };
    report.add("capture", Ok(capture));
    report.add("input", judge_input(&evidence, taps, manifest.raw_motion));
    report.sync = measure(&evidence);
    let finding = report.sync.as_ref().map(judge_sync);
    report.add("sync", finding.context("too few keys were both heard and seen"));
}

/// Records the test window into `out` while it taps a key. Returns how many taps were sent.
fn record_taps(test: SyncTest, out: &Path) -> Result<(usize, Outcome)> {
    let SyncTest { desktop, settings, duration, progress } = test;
    let mut settings = settings.clone();
    settings.fps = FPS;
    settings.size = None;
    settings.sounds = false;
    settings.game_audio = false;
    settings.games.clear();
    let window = TestWindow::open(desktop)?;
    let request = TargetRequest::Window(window.id.to_string());
    let options = RecordOptions { request, out: out.into(), duration: None, game: None, settings };
    let stop = AtomicBool::new(false);
    progress
        .note(&format!("measuring sync for {duration:.0?}; leave the keyboard and mouse alone"));
    thread::scope(|scope| {
        let recorder = scope.spawn(|| record(&options, &stop, &Collected::default()));
        while !recorder.is_finished() && !out.join(Manifest::FILE).exists() {
            thread::sleep(Duration::from_millis(20));
        }
        let taps = set_on_exit(&stop, || {
            if recorder.is_finished() { Ok(0) } else { send_taps(test, window.id) }
        });
        let outcome = join_thread(recorder)?;
        Ok((taps?, outcome))
    })
}

/// Sends taps, each with one count of motion. Nothing is sent unless the test window has focus.
fn send_taps(test: SyncTest, id: WindowId) -> Result<usize> {
    let SyncTest { desktop, duration, progress, .. } = test;
    let has_focus = || anyhow::Ok(desktop.focused_window()? == Some(id));
    let mut injector = desktop.injector()?;
    let asked = Instant::now();
    thread::sleep(SETTLING_TIME);
    if !has_focus()? {
        progress.note(&format!("click on the window called {:?}", flash::TITLE));
        while !has_focus()? && asked.elapsed() < FOCUS_TIMEOUT {
            thread::sleep(SETTLING_TIME);
        }
    }
    thread::sleep(SETTLING_TIME);
    let end_ns = clock::now_ns().saturating_add(duration.as_nanos() as i64);
    let mut taps = 0;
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
        let Event { t_ns, kind, .. } = event?;
        let has_begun = !evidence.presses_ns.is_empty();
        match kind {
            EventKind::Key { code, down: true } if code == KEY => evidence.presses_ns.push(t_ns),
            EventKind::Motion { dx, .. } if has_begun => evidence.motion += dx.abs(),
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

fn judge_input(evidence: &Evidence, taps: usize, raw_motion: bool) -> Finding {
    let keys = evidence.presses_ns.len();
    let counts = evidence.motion;
    let detail = format!("heard {keys} of {taps} keys, and {counts} of {taps} counts of motion");
    ensure!(keys == taps && counts > 0.0, "{detail}; close programs that remap or block input");
    let caveat = match (raw_motion, counts == taps as f64) {
        (true, true) => return Ok((Status::Ok, detail)),
        (true, false) => "; if the mouse was still, motion is not exact",
        (false, _) => ", from the pointer and not the mouse",
    };
    Ok((Status::Warning, detail + caveat))
}

fn measure(evidence: &Evidence) -> Option<SyncMeasurement> {
    // Each press is paired with the nearest flip to its shade, even an earlier one, so that a
    // picture that is dated too early shows up.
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
    Some(SyncMeasurement {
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

fn judge_sync(sync: &SyncMeasurement) -> (Status, String) {
    let SyncMeasurement { taps, median_ms, p99_ms, min_ms, drift_ms_per_minute: drift } = *sync;
    let detail = format!(
        "a key shows after {median_ms:.1} ms (median of {taps}; p99 {p99_ms:.1} ms), drifting by {drift:+.1} ms a minute"
    );
    if min_ms < 0.0 {
        let early = format!("a picture was dated {:.1} ms before its key", -min_ms);
        (Status::Warning, format!("{detail}; {early}, so close busy programs"))
    } else if median_ms > MAX_MEDIAN_MS {
        (Status::Warning, detail + "; that is slow, so close busy programs")
    } else {
        (Status::Ok, detail)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn measured(offset_ms: impl Fn(i64) -> f64) -> SyncMeasurement {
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
        assert_eq!(judge_sync(&measured(|_| -20.0)).0, Status::Warning);
        assert_eq!(measure(&Evidence::default()), None);
    }
}
