//! Puts one stream's samples on the recording's clock.
//!
//! A sound card counts samples by a crystal of its own, which may gain or lose 0.1 s in half an hour.
//! The time at which a chunk arrives is on our clock, but is late by any amount. So each chunk waits
//! for the next few, and the least late of them says where they all belong.

use std::collections::VecDeque;

use playtrace_desktop::audio::AudioChunk;
use playtrace_schemas::audio::{SAMPLE_RATE, Sample, sample_at};

/// A greater error is a break in the stream, and is mended at once.
const MAX_ERROR: i64 = SAMPLE_RATE / 80;
/// A smaller error is left alone.
const MIN_ERROR: i64 = SAMPLE_RATE / 1000;
/// Drift is taken up by dropping or repeating one sample in so many, which cannot be heard.
const SAMPLES_PER_CORRECTION: usize = 1000;

#[derive(Default)]
pub struct StreamClock {
    waiting: VecDeque<AudioChunk>,
    /// The position that follows the last chunk that was placed.
    next_position: Option<i64>,
}

impl StreamClock {
    pub fn push(&mut self, chunk: AudioChunk) {
        self.waiting.push_back(chunk);
    }

    /// Returns the oldest chunk with its position, if it arrived by `received_ns`. Positions count
    /// samples from `origin_ns`.
    pub fn place(&mut self, received_ns: i64, origin_ns: i64) -> Option<(i64, Vec<Sample>)> {
        self.waiting.front().filter(|oldest| oldest.received_ns <= received_ns)?;
        let starts = self.waiting.iter().scan(0, |count, chunk| {
            *count += chunk.samples.len() as i64;
            Some(sample_at(chunk.received_ns - origin_ns) - *count)
        });
        let observed = starts.min()?;
        let mut samples = self.waiting.pop_front()?.samples;
        let position = self
            .next_position
            .filter(|next| (observed - next).abs() <= MAX_ERROR)
            .unwrap_or(observed);
        let error = observed - position;
        if error.abs() > MIN_ERROR {
            let corrections = samples.len().div_ceil(SAMPLES_PER_CORRECTION) as i64;
            let length = samples.len() as i64 + error.clamp(-corrections, corrections);
            let stretched = |index| samples[(index * samples.len() as i64 / length) as usize];
            samples = (0..length).map(stretched).collect();
        }
        self.next_position = Some(position + samples.len() as i64);
        Some((position, samples))
    }
}

#[cfg(test)]
mod tests {
    use playtrace_schemas::{MILLISECOND_NS, audio::SILENCE};

    use super::*;

    /// Plays chunks of 20 ms that end at `end_ns`, and delivers most of them late. Returns how many
    /// samples each starts from where it belongs, and how many do not follow on from the one before.
    fn errors_and_breaks(count: i64, end_ns: impl Fn(i64) -> i64) -> (i64, usize) {
        let mut clock = StreamClock::default();
        let mut placed = Vec::new();
        let mut received_ns = 0;
        for index in 0..count {
            let late_ms = if index % 5 == 0 { 0 } else { index * 7919 % 19 };
            received_ns = received_ns.max(end_ns(index) + late_ms * MILLISECOND_NS);
            clock.push(AudioChunk { stream: 0, received_ns, samples: vec![SILENCE; 960] });
            while let Some((position, samples)) = clock.place(received_ns - 160 * MILLISECOND_NS, 0)
            {
                placed.push(position..position + samples.len() as i64);
            }
        }
        let errors = (0..)
            .zip(&placed)
            .map(|(index, own)| (own.start + 960 - sample_at(end_ns(index))).abs());
        (
            errors.max().unwrap(),
            placed.windows(2).filter(|pair| pair[0].end != pair[1].start).count(),
        )
    }

    #[test]
    fn a_sound_card_that_drifts_stays_within_2_ms_for_half_an_hour_without_a_break() {
        for parts_per_million in [-500, -50, 0, 50, 500] {
            let end_ns = |index| (index + 1) * 20 * (MILLISECOND_NS + parts_per_million);
            let (worst, breaks) = errors_and_breaks(90_000, end_ns);
            assert!(worst < 96 && breaks == 0, "{parts_per_million} ppm: {worst} and {breaks}");
        }
    }

    #[test]
    fn a_stream_that_stops_for_a_while_goes_on_where_it_resumed() {
        let end_ns =
            |index| ((index + 1) * 20 + if index > 100 { 700 } else { 0 }) * MILLISECOND_NS;
        assert_eq!(errors_and_breaks(200, end_ns), (0, 1));
    }
}
