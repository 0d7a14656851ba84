//! The encoder thread. It writes the queued pictures into video segments.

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

use crate::output::segment_index::SegmentIndex;

/// A crash can lose this much of the video.
const FLUSH_INTERVAL: Duration = Duration::from_millis(400);
/// Damage to one file can lose this much of the video.
const SEGMENT_MS: i64 = 5 * 60 * 1000;

pub struct TimedPicture {
    pub picture: Arc<Picture>,
    pub video_ms: i64,
}

pub struct VideoOutput<'a> {
    pub index: SegmentIndex,
    manifest: &'a Manifest,
    encoder: Encoder,
    progress: &'a dyn Progress,
}

struct Segment {
    writer: VideoWriter,
    start_ms: i64,
    flush_due: Option<Instant>,
}

impl<'a> VideoOutput<'a> {
    pub fn new(
        out: &Path,
        manifest: &'a Manifest,
        encoder: Encoder,
        progress: &'a dyn Progress,
    ) -> Self {
        let index = SegmentIndex::new(out, recording::video_segment);
        Self { index, manifest, encoder, progress }
    }

    /// Encodes until the sender is dropped. Waiting for a slow disk would cost frames, so the path
    /// of each flushed file is sent to `to_sync`, and the log thread syncs it.
    pub fn run(&mut self, frames: Receiver<TimedPicture>, to_sync: Sender<PathBuf>) -> Result<()> {
        let mut open: Option<Segment> = None;
        loop {
            match frames.recv_timeout(FLUSH_INTERVAL / 2) {
                Ok(frame) => self.add_or_fall_back(&frame, &mut open)?,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return self.finish(open),
            }
            if let Some(segment) = &mut open
                && segment.flush_due.take_if(|due| *due <= Instant::now()).is_some()
            {
                segment.writer.flush()?;
                self.index.end_chunk()?;
                // The log thread has gone only if the recording is ending.
                let _ = to_sync.send(self.index.current_file());
            }
        }
    }

    /// Adds a frame, and goes on in software if the graphics card fails. A card refuses some sizes,
    /// and is lost at a suspend or when its driver resets.
    fn add_or_fall_back(&mut self, frame: &TimedPicture, open: &mut Option<Segment>) -> Result<()> {
        let Err(cause) = self.add(frame, open) else { return Ok(()) };
        if std::mem::replace(&mut self.encoder, Encoder::Software) == Encoder::Software {
            return Err(cause);
        }
        self.progress.warn(&format!("{cause:#}; going on in software"));
        if let Some(mut broken) = open.take() {
            broken.writer.flush()?;
        }
        self.index.end_chunk()?;
        self.add(frame, open)
    }

    fn add(&mut self, frame: &TimedPicture, open: &mut Option<Segment>) -> Result<()> {
        let TimedPicture { ref picture, video_ms } = *frame;
        let size = picture.size();
        let is_over =
            |old: &mut Segment| old.writer.size() != size || video_ms >= old.start_ms + SEGMENT_MS;
        self.finish(open.take_if(is_over))?;
        let segment = match open {
            Some(segment) => segment,
            None => {
                let fps = self.manifest.fps;
                let create =
                    |path: &Path| VideoWriter::for_recording(path, size, fps, self.encoder);
                let writer = self.index.next_file(create)?;
                open.insert(Segment { writer, start_ms: video_ms, flush_due: Some(Instant::now()) })
            }
        };
        segment.writer.write(picture, video_ms, false)?;
        segment.flush_due.get_or_insert_with(|| Instant::now() + FLUSH_INTERVAL);
        self.index.note_written(self.manifest.time_of_video_ms(video_ms));
        Ok(())
    }

    fn finish(&mut self, segment: Option<Segment>) -> Result<()> {
        let Some(segment) = segment else { return Ok(()) };
        segment.writer.finish()?;
        self.index.end_chunk()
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
        let folder = tempfile::tempdir().unwrap();
        let progress = Collected::default();
        let manifest = playtrace_testbed::recording_manifest("fallback");
        recording::create(folder.path(), &manifest).unwrap();
        let (sender, frames) = channel();
        let picture = Arc::new(Picture::from_rgb(&[99; 16 * 16 * 3], Size::new(16, 16)));
        for video_ms in [7, 40, SEGMENT_MS + 7] {
            sender.send(TimedPicture { picture: picture.clone(), video_ms }).unwrap();
        }
        drop(sender);
        let mut video =
            VideoOutput::new(folder.path(), &manifest, Encoder::VideoToolbox, &progress);
        video.run(frames, channel().0).unwrap();
        assert!(progress.messages().contains("going on in software"));
        assert_eq!(times_ms(folder.path()), [7, 40, SEGMENT_MS + 7]);

        video.index.erase_from(manifest.time_of_video_ms(40)).unwrap();
        assert_eq!(times_ms(folder.path()), [7]);
    }
}
