//! Writes the game's sound into audio segments.

use std::{
    path::{Path, PathBuf},
    sync::mpsc::Sender,
    time::{Duration, Instant},
};

use anyhow::Result;
use playtrace_media::AudioWriter;
use playtrace_schemas::{
    audio::{SAMPLE_RATE, Sample, sample_ns},
    recording::{self, Manifest},
};

use crate::output::segment_index::SegmentIndex;

/// A crash can lose this much of the audio, besides what the mixer holds.
const FLUSH_INTERVAL: Duration = Duration::from_millis(250);
/// Damage to one file can lose this much of the audio.
const SEGMENT_SAMPLES: i64 = 5 * 60 * SAMPLE_RATE;

pub struct AudioOutput<'a> {
    pub index: SegmentIndex,
    manifest: &'a Manifest,
    open: Option<Segment>,
}

struct Segment {
    writer: AudioWriter,
    start: i64,
    flush_due: Option<Instant>,
}

impl<'a> AudioOutput<'a> {
    pub fn new(out: &Path, manifest: &'a Manifest) -> Self {
        Self { index: SegmentIndex::new(out, recording::audio_segment), manifest, open: None }
    }

    /// Adds samples, the first of which is `position` samples after the recording's start.
    pub fn write(&mut self, position: i64, samples: &[Sample]) -> Result<()> {
        if self.open.as_ref().is_some_and(|segment| position >= segment.start + SEGMENT_SAMPLES) {
            self.close()?;
        }
        let segment = match &mut self.open {
            Some(segment) => segment,
            none => {
                let writer = self.index.next_file(AudioWriter::create)?;
                none.insert(Segment { writer, start: position, flush_due: None })
            }
        };
        self.index
            .note_written(self.manifest.start_ns + sample_ns(position + samples.len() as i64));
        segment.flush_due.get_or_insert_with(|| Instant::now() + FLUSH_INTERVAL);
        segment.writer.write(position, samples)
    }

    /// The path of a flushed file is sent to `to_sync`, and the log thread syncs it.
    pub fn flush_if_due(&mut self, to_sync: &Sender<PathBuf>) -> Result<()> {
        if let Some(segment) = &mut self.open
            && segment.flush_due.take_if(|due| *due <= Instant::now()).is_some()
        {
            segment.writer.flush()?;
            self.index.end_chunk()?;
            // The log thread has gone only if the recording is ending.
            let _ = to_sync.send(self.index.current_file());
        }
        Ok(())
    }

    /// Ends the segment even on failure, so that nothing buffered reaches it later.
    pub fn close(&mut self) -> Result<()> {
        let Some(segment) = self.open.take() else { return Ok(()) };
        segment.writer.finish()?;
        self.index.end_chunk()
    }
}
