//! The encoder thread: pictures into video segments.

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc,
        mpsc::{Receiver, RecvTimeoutError, Sender},
    },
    time::{Duration, Instant},
};

use anyhow::Result;
use playtrace_media::{Encoder, Picture, VideoWriter};
use playtrace_schemas::recording::{self, Manifest};
use playtrace_util::progress::Progress;

use crate::trail::Trail;

/// What a crash can take.
const FLUSH_INTERVAL: Duration = Duration::from_millis(400);
/// What damage to one file can take.
const SEGMENT_MS: i64 = 5 * 60 * 1000;

pub struct TimedPicture {
    pub picture: Arc<Picture>,
    pub video_ms: i64,
}

pub struct Video<'a> {
    pub trail: Trail,
    manifest: &'a Manifest,
    encoder: Encoder,
    progress: &'a dyn Progress,
}

struct Segment {
    writer: VideoWriter,
    start_ms: i64,
    flush_due: Option<Instant>,
}

impl<'a> Video<'a> {
    pub fn new(
        out: &Path,
        manifest: &'a Manifest,
        encoder: Encoder,
        progress: &'a dyn Progress,
    ) -> Self {
        Self { trail: Trail::new(out, recording::video_segment), manifest, encoder, progress }
    }

    /// Encodes until the sender is dropped. Waiting for a slow disk would cost frames, so each
    /// flushed file is named to `to_sync` instead.
    pub fn write(
        &mut self,
        frames: Receiver<TimedPicture>,
        to_sync: Sender<PathBuf>,
    ) -> Result<()> {
        let mut current: Option<Segment> = None;
        loop {
            match frames.recv_timeout(FLUSH_INTERVAL / 2) {
                Ok(frame) => self.add_or_fall_back(&frame, &mut current)?,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return self.finish(current),
            }
            if let Some(segment) = &mut current
                && segment.flush_due.take_if(|due| *due <= Instant::now()).is_some()
            {
                segment.writer.flush()?;
                self.trail.flushed()?;
                // The log thread has gone only if the recording is ending.
                let _ = to_sync.send(self.trail.current_file());
            }
        }
    }

    /// A graphics card refuses some sizes, and is lost at a suspend or when its driver resets.
    fn add_or_fall_back(
        &mut self,
        frame: &TimedPicture,
        current: &mut Option<Segment>,
    ) -> Result<()> {
        let Err(cause) = self.add(frame, current) else { return Ok(()) };
        if std::mem::replace(&mut self.encoder, Encoder::Software) == Encoder::Software {
            return Err(cause);
        }
        self.progress.warn(&format!("{cause:#}; going on in software"));
        if let Some(mut broken) = current.take() {
            broken.writer.flush()?;
        }
        self.trail.flushed()?;
        self.add(frame, current)
    }

    fn add(&mut self, frame: &TimedPicture, current: &mut Option<Segment>) -> Result<()> {
        let (size, video_ms) = (frame.picture.size(), frame.video_ms);
        let is_over =
            |old: &mut Segment| old.writer.size() != size || video_ms >= old.start_ms + SEGMENT_MS;
        self.finish(current.take_if(is_over))?;
        let segment = match current {
            Some(segment) => segment,
            None => {
                let (fps, encoder) = (self.manifest.fps, self.encoder);
                let writer = self
                    .trail
                    .next_file(|path| VideoWriter::for_recording(path, size, fps, encoder))?;
                current.insert(Segment {
                    writer,
                    start_ms: video_ms,
                    flush_due: Some(Instant::now()),
                })
            }
        };
        segment.writer.write(&frame.picture, video_ms, false)?;
        segment.flush_due.get_or_insert_with(|| Instant::now() + FLUSH_INTERVAL);
        self.trail.wrote(self.manifest.time_of_video_ms(video_ms));
        Ok(())
    }

    fn finish(&mut self, segment: Option<Segment>) -> Result<()> {
        segment
            .map_or(Ok(()), |segment| segment.writer.finish().and_then(|()| self.trail.flushed()))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;

    use playtrace_media::VideoReader;
    use playtrace_schemas::{MILLISECOND_NS, Size};
    use playtrace_util::progress::Collected;

    use super::*;

    fn times_ms(folder: &Path) -> Vec<i64> {
        let segments = recording::video_segments(folder).unwrap().into_iter();
        let readers = segments.map(|path| VideoReader::open(&path).unwrap());
        let times =
            readers.flat_map(|mut reader| std::iter::from_fn(move || reader.advance().unwrap()));
        times.map(|t_ns| t_ns / MILLISECOND_NS).collect()
    }

    #[test]
    fn an_encoder_that_fails_costs_no_frame_and_a_finished_segment_can_be_cut() {
        let (folder, progress) = (tempfile::tempdir().unwrap(), Collected::default());
        let manifest = playtrace_testbed::recording_manifest("fallback");
        recording::create(folder.path(), &manifest).unwrap();
        let (sender, frames) = channel();
        let picture = Arc::new(Picture::from_rgb(&[99; 16 * 16 * 3], Size::new(16, 16)));
        for video_ms in [7, 40, SEGMENT_MS + 7] {
            sender.send(TimedPicture { picture: picture.clone(), video_ms }).unwrap();
        }
        drop(sender);
        let mut video = Video::new(folder.path(), &manifest, Encoder::VideoToolbox, &progress);
        video.write(frames, channel().0).unwrap();
        assert!(progress.messages().contains("going on in software"));
        assert_eq!(times_ms(folder.path()), [7, 40, SEGMENT_MS + 7]);

        video.trail.erase_from(manifest.time_of_video_ms(40)).unwrap();
        assert_eq!(times_ms(folder.path()), [7]);
    }
}
