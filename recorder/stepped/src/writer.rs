//! Writes the recording's files, on the engine's clock: step *i* begins at `i / rate`, however long
//! it really took.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use playtrace_media::{Encoder, Picture, VideoWriter};
use playtrace_schemas::{
    MILLISECOND_NS,
    folder::FolderKind,
    recording::{self, Event, EventKind, EventWriter, FrameStatus, Manifest},
};
use playtrace_util::WriteLock;

use crate::{
    Header,
    step::{Step, StepArguments},
};

/// A crash of the engine costs at most this much game time or wall time, whichever passes first.
const FLUSH_EVERY: Duration = Duration::from_millis(500);
const SEGMENT_SECONDS: i64 = 300;

pub struct Writer {
    folder: PathBuf,
    manifest: Manifest,
    log: EventWriter,
    video: Option<VideoWriter>,
    segments: usize,
    steps: i64,
    /// `None` between episodes.
    last: Option<Step>,
    has_pad: bool,
    flushed: Instant,
    _lock: WriteLock,
}

impl Writer {
    pub fn create(folder: PathBuf, header: Header) -> Result<Self> {
        let manifest = header.manifest()?;
        let found = FolderKind::detect(&folder)?;
        ensure!(
            found.is_free(),
            "{} {}; give a new or empty folder",
            folder.display(),
            found.predicate()
        );
        let lock = WriteLock::take(&folder)?;
        recording::create(&folder, &manifest)?;
        let mut log = EventWriter::create(&recording::event_file(&folder, 0))?;
        log.push(&Event::at(0, EventKind::Anchor { unix_ns: manifest.start_unix_ns }));
        log.flush()?;
        Ok(Self {
            folder,
            manifest,
            log,
            video: None,
            segments: 0,
            steps: 0,
            last: None,
            has_pad: false,
            flushed: Instant::now(),
            _lock: lock,
        })
    }

    /// A step that is refused leaves no trace.
    pub fn add(&mut self, picture: &Picture, given: StepArguments) -> Result<()> {
        let step = Step::new(given, picture.size(), &self.manifest.state_slots)?;
        let step_ns = self.manifest.step_ns(self.steps);
        // Video counts milliseconds, and a picture must not be later than its step.
        let frame_ms = step_ns / MILLISECOND_NS;
        let frame_ns = frame_ms * MILLISECOND_NS;
        let begins = self.last.is_none();
        self.video_for(picture)?.write(picture, frame_ms, begins)?;

        let before = self.last.take().unwrap_or_default();
        self.push(frame_ns - 1, step.releases(&before));
        self.push(frame_ns, [EventKind::Frame(FrameStatus::Kept)]);
        let mut observation = step.observation(&before);
        if begins && self.has_pad || step.uses_pad && !self.has_pad {
            observation.push(EventKind::Pad(Some("engine".into())));
            self.has_pad = true;
        }
        observation.extend(begins.then_some(EventKind::Focus(true)));
        self.push(if begins { step_ns } else { frame_ns }, observation);
        self.push(step_ns, step.action(&before));
        self.last = Some(step);
        self.steps += 1;

        let is_due = self.steps % ((self.manifest.fps.per_second() + 1) / 2) == 0;
        if is_due || self.flushed.elapsed() >= FLUSH_EVERY { self.flush() } else { Ok(()) }
    }

    pub fn end_episode(&mut self) -> Result<()> {
        if self.last.take().is_some() {
            self.push(self.end_ns(), [EventKind::Focus(false)]);
        }
        self.flush()
    }

    fn flush(&mut self) -> Result<()> {
        self.video.iter_mut().try_for_each(VideoWriter::flush)?;
        self.flushed = Instant::now();
        self.log.flush()
    }

    pub fn finish(mut self) -> Result<()> {
        self.push(self.end_ns(), [EventKind::Stop]);
        self.video.map_or(Ok(()), VideoWriter::finish)?;
        self.log.finish()
    }

    /// The last moment of the last step.
    fn end_ns(&self) -> i64 {
        (self.manifest.step_ns(self.steps) - 1).max(0)
    }

    fn push(&mut self, t_ns: i64, events: impl IntoIterator<Item = EventKind>) {
        events.into_iter().for_each(|kind| self.log.push(&Event::at(t_ns, kind)));
    }

    fn video_for(&mut self, picture: &Picture) -> Result<&mut VideoWriter> {
        let size = picture.size();
        let rate = self.manifest.fps;
        let is_due = self.steps % (SEGMENT_SECONDS * rate.per_second()) == 0;
        if let Some(full) = self.video.take_if(|video| is_due || video.size() != size) {
            full.finish()?;
        }
        let video = match self.video.take() {
            Some(video) => video,
            None => {
                let path = recording::video_segment(&self.folder, self.segments);
                self.segments += 1;
                VideoWriter::for_recording(&path, size, rate, Encoder::Software)?
            }
        };
        Ok(self.video.insert(video))
    }
}
