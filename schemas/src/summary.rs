//! The facts that `inspect` reports on a recording, a corpus or a run.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;

pub use crate::corpus::CorpusSummary;
use crate::{
    Size,
    document::Document,
    recording::{self, EventKind, EventReader, FrameStatus, Pause, Stalls},
    run::{self, Metrics},
    seconds,
};

#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Summary {
    Recording(Box<RecordingSummary>),
    Corpus(Box<CorpusSummary>),
    Run(Box<RunSummary>),
}

#[derive(Debug, Serialize)]
pub struct RecordingSummary {
    #[serde(flatten)]
    pub manifest: recording::Manifest,
    pub seconds: f64,
    /// The time in which the game had focus and the recorder was not paused.
    pub recorded_seconds: f64,
    /// The part of `recorded_seconds` in which no frame was captured.
    pub stalled_seconds: f64,
    /// False when the recorder was cut off, or is still running.
    pub finished: bool,
    pub window: Option<Size>,
    pub video_bytes: u64,
    pub audio_bytes: u64,
    #[serde(flatten)]
    pub counts: EventCounts,
}

#[derive(Debug, Default, Serialize)]
pub struct EventCounts {
    pub frames_kept: u64,
    pub frames_unchanged: u64,
    pub frames_dropped: u64,
    pub key_presses: u64,
    pub button_presses: u64,
    pub pad_presses: u64,
    pub marks: u64,
    pub discards: u64,
    pub motion_events: u64,
    pub mouse_dx: f64,
    pub mouse_dy: f64,
    pub wheel: f64,
}

impl EventCounts {
    fn count(&mut self, kind: &EventKind) {
        match *kind {
            EventKind::Frame(FrameStatus::Kept) => self.frames_kept += 1,
            EventKind::Frame(FrameStatus::Unchanged) => self.frames_unchanged += 1,
            EventKind::Frame(FrameStatus::Dropped) => self.frames_dropped += 1,
            EventKind::Key { down: true, .. } => self.key_presses += 1,
            EventKind::Button { down: true, .. } => self.button_presses += 1,
            EventKind::PadButton { down: true, .. } => self.pad_presses += 1,
            EventKind::Mark => self.marks += 1,
            EventKind::Pause(Pause::Discard) => self.discards += 1,
            EventKind::Motion { dx, dy } => {
                self.motion_events += 1;
                self.mouse_dx += dx;
                self.mouse_dy += dy;
            }
            EventKind::Wheel { dy, .. } => self.wheel += dy,
            _ => {}
        }
    }
}

impl RecordingSummary {
    pub fn read(folder: &Path) -> Result<Self> {
        let manifest = recording::Manifest::read(folder)?;
        let mut counts = EventCounts::default();
        let mut stalls = Stalls::new(manifest.fps);
        let mut stalled_ns = 0;
        let mut end_ns = manifest.start_ns;
        let mut recorded_ns = 0;
        let mut on_since = None;
        let mut window = None;
        let mut finished = false;
        for event in EventReader::open(folder)? {
            let event = event?;
            end_ns = end_ns.max(event.t_ns);
            counts.count(&event.kind);
            stalled_ns += stalls.observe(&event).unwrap_or(0);
            if let Some(on) = event.kind.starts_recording() {
                recorded_ns += on_since.map_or(0, |since| event.t_ns - since);
                on_since = on.then_some(event.t_ns);
            }
            match event.kind {
                EventKind::Geometry { size, .. } => window = Some(size),
                EventKind::Stop => finished = true,
                _ => {}
            }
        }
        recorded_ns += on_since.map_or(0, |since| end_ns - since);
        let bytes = |files: Vec<PathBuf>| -> Result<u64> {
            files.iter().map(|file| Ok(fs_err::metadata(file)?.len())).sum()
        };
        Ok(Self {
            seconds: seconds(end_ns - manifest.start_ns),
            recorded_seconds: seconds(recorded_ns),
            stalled_seconds: seconds(stalled_ns),
            manifest,
            finished,
            window,
            video_bytes: bytes(recording::video_segments(folder)?)?,
            audio_bytes: bytes(recording::audio_segments(folder)?)?,
            counts,
        })
    }
}

#[derive(Debug, Serialize)]
pub struct RunSummary {
    #[serde(flatten)]
    pub header: run::Header,
    pub first_metrics: Option<Metrics>,
    pub last_metrics: Option<Metrics>,
}

impl RunSummary {
    pub fn read(folder: &Path) -> Result<Self> {
        let metrics = run::read_metrics(&folder.join(run::METRICS_FILE))?;
        Ok(Self {
            header: run::Header::read(folder)?,
            first_metrics: metrics.first().cloned(),
            last_metrics: metrics.last().cloned(),
        })
    }
}
