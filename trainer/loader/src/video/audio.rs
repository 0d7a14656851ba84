//! Steps' sound, from a corpus's audio.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, Result};
use playtrace_media::AudioReader;
use playtrace_schemas::audio::{SILENCE, Sample};
use playtrace_storage::RemoteFile;

/// A recording's audio file.
pub struct Audio {
    pub(super) path: PathBuf,
    /// Set if the file is in a bucket.
    pub(super) streamed: Option<Arc<RemoteFile>>,
}

impl Audio {
    /// Returns `count` samples from `start` on. Opus decodes a little differently after other
    /// packets, so each call has a new decoder, and the same call always gives the same samples.
    pub fn read(&self, start: i64, count: usize) -> Result<Vec<Sample>> {
        let read = || {
            let reader = match &self.streamed {
                Some(streamed) => AudioReader::from_reader(streamed.reader(), &self.path)?,
                None => AudioReader::open(&self.path)?,
            };
            let mut reader = reader.context("it has no audio")?;
            let mut samples = vec![SILENCE; count];
            reader.seek(start)?;
            reader.read(start, &mut samples)?;
            anyhow::ensure!(reader.damaged_packets == 0, "it is damaged");
            Ok(samples)
        };
        let samples = read().with_context(|| {
            format!("{} cannot be used; curate its recording again", self.path.display())
        });
        // FFmpeg takes a failed download for the end of the file.
        self.streamed.as_ref().and_then(|streamed| streamed.take_error()).map_or(samples, Err)
    }
}
