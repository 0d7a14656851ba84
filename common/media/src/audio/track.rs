//! Reads sound that is spread over files which share one clock, such as a recording's segments.

use std::path::PathBuf;

use anyhow::Result;
use playtrace_schemas::audio::{SAMPLE_RATE, SILENCE, Sample};

use super::reader::AudioReader;

/// A segment is padded with silence at both ends, and so overlaps the next by up to this much.
const MAX_OVERLAP: i64 = SAMPLE_RATE / 10;

/// Reads any span of the sound, and is quickest when the spans come in order.
pub struct AudioTrack {
    /// The files that have audio, each with the position at which it begins, in order.
    segments: Vec<(i64, PathBuf)>,
    cursor: Option<Cursor>,
    /// Why each file that could not be opened was left out.
    pub unreadable: Vec<anyhow::Error>,
    pub damaged_packets: usize,
}

/// A reader, and how far it has come.
struct Cursor {
    segment: usize,
    reader: AudioReader,
    position: i64,
}

impl AudioTrack {
    pub fn open(files: &[PathBuf]) -> Self {
        let mut segments = Vec::new();
        let mut unreadable = Vec::new();
        for file in files {
            let first = AudioReader::open(file)
                .and_then(|reader| reader.map_or(Ok(None), AudioReader::first_position));
            match first {
                Ok(first) => segments.extend(first.map(|first| (first, file.clone()))),
                Err(cause) => unreadable.push(cause),
            }
        }
        segments.sort();
        Self { segments, cursor: None, unreadable, damaged_packets: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.segments.is_empty()
    }

    /// Returns `count` samples from `start` on, with silence where the files have none.
    pub fn read(&mut self, start: i64, count: usize) -> Result<Vec<Sample>> {
        let end = start + count as i64;
        let begun_by = |position| self.segments.partition_point(|(first, _)| *first <= position);
        let mut samples = vec![SILENCE; count];
        for segment in begun_by(start - MAX_OVERLAP).saturating_sub(1)..begun_by(end - 1) {
            let can_go_on = |cursor: &Cursor| cursor.segment == segment && cursor.position <= start;
            let reader = match self.cursor.take().filter(can_go_on) {
                Some(cursor) => Some(cursor.reader),
                None => AudioReader::open(&self.segments[segment].1)?,
            };
            let Some(mut reader) = reader else { continue };
            reader.read(start, &mut samples)?;
            self.damaged_packets += std::mem::take(&mut reader.damaged_packets);
            self.cursor = Some(Cursor { segment, reader, position: end });
        }
        Ok(samples)
    }
}
