//! Takes a clip's sound from the corpus, and silences the steps that the clip may not show.

use anyhow::Result;
use playtrace_media::AudioReader;
use playtrace_schemas::audio::{SILENCE, Sample, first_sample_of_step, sample_ns};
use playtrace_storage::Location;

use super::excerpt::Excerpt;
use crate::episodes::open_corpus_audio;

pub struct Soundtrack<'a> {
    excerpt: &'a Excerpt<'a>,
    reader: AudioReader,
    /// The position in the corpus's audio at which the clip starts.
    start: i64,
    given_samples: i64,
}

impl<'a> Soundtrack<'a> {
    /// Returns `None` if the recording has no audio.
    pub fn open(location: &Location, excerpt: &'a Excerpt) -> Result<Option<Self>> {
        let Some(mut reader) = open_corpus_audio(location, excerpt.entry)? else { return Ok(None) };
        let start = first_sample_of_step(excerpt.first_row as usize, excerpt.entry.rate);
        reader.seek(start)?;
        Ok(Some(Self { excerpt, reader, start, given_samples: 0 }))
    }

    /// Returns the next samples, up to the one that is `end` after the clip's start.
    pub fn next_until(&mut self, end: i64) -> Result<Vec<Sample>> {
        let first = std::mem::replace(&mut self.given_samples, end);
        let mut samples = vec![SILENCE; (end - first) as usize];
        self.reader.read(self.start + first, &mut samples)?;
        let excerpt = self.excerpt;
        for (sample, offset_ns) in samples.iter_mut().zip((first..).map(sample_ns)) {
            if offset_ns >= excerpt.duration_ns()
                || excerpt.steps[excerpt.index_at(offset_ns)].is_none()
            {
                *sample = SILENCE;
            }
        }
        Ok(samples)
    }
}
