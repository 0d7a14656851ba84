//! Mixes the game's streams, such as its music and its effects, into one.

use std::collections::BTreeMap;

use playtrace_desktop::audio::AudioChunk;
use playtrace_schemas::{
    MILLISECOND_NS,
    audio::{SILENCE, Sample, mix, sample_at},
};

use super::stream_clock::StreamClock;

/// The mix is stored or left out in blocks of 10 ms.
pub const BLOCK_SAMPLES: usize = 480;
/// A chunk waits this long for later ones to confirm its time.
const LOOKAHEAD_NS: i64 = 160 * MILLISECOND_NS;
/// A block waits this much longer for the chunks of the other streams.
const MAX_CHUNK_NS: i64 = 100 * MILLISECOND_NS;

pub struct Mixer {
    origin_ns: i64,
    clocks: BTreeMap<u32, StreamClock>,
    /// The blocks in which any stream has played, by their position.
    blocks: BTreeMap<i64, [Sample; BLOCK_SAMPLES]>,
}

impl Mixer {
    /// Positions count samples from `origin_ns`.
    pub fn new(origin_ns: i64) -> Self {
        Self { origin_ns, clocks: BTreeMap::new(), blocks: BTreeMap::new() }
    }

    pub fn push(&mut self, chunk: AudioChunk) {
        self.clocks.entry(chunk.stream).or_default().push(chunk);
    }

    /// Returns the blocks that are complete at `now_ns` and that end by `end_ns`, in order.
    pub fn take(&mut self, now_ns: i64, end_ns: i64) -> BTreeMap<i64, [Sample; BLOCK_SAMPLES]> {
        let block = BLOCK_SAMPLES as i64;
        for clock in self.clocks.values_mut() {
            while let Some((mut position, samples)) =
                clock.place(now_ns - LOOKAHEAD_NS, self.origin_ns)
            {
                let mut rest = &samples[..];
                while !rest.is_empty() {
                    let offset = position.rem_euclid(block);
                    let sum =
                        self.blocks.entry(position - offset).or_insert([SILENCE; BLOCK_SAMPLES]);
                    mix(&mut sum[offset as usize..], rest);
                    rest = rest.get((block - offset) as usize..).unwrap_or_default();
                    position += block - offset;
                }
            }
        }
        let end = sample_at(end_ns.min(now_ns - LOOKAHEAD_NS - MAX_CHUNK_NS) - self.origin_ns);
        let later = self.blocks.split_off(&(end - block + 1));
        std::mem::replace(&mut self.blocks, later)
    }
}

#[cfg(test)]
mod tests {
    use playtrace_schemas::SECOND_NS;

    use super::*;

    #[test]
    fn two_streams_are_summed_where_they_overlap() {
        let mut mixer = Mixer::new(0);
        for (stream, received_ms, value) in [(1, 20, 0.25), (2, 25, 0.5)] {
            let samples = vec![[value; 2]; 960];
            mixer.push(AudioChunk { stream, received_ns: received_ms * MILLISECOND_NS, samples });
        }
        assert!(mixer.take(30 * MILLISECOND_NS, SECOND_NS).is_empty());
        let mixed = Vec::from_iter(mixer.take(SECOND_NS, SECOND_NS).into_values()).concat();
        assert_eq!([239, 240, 959, 960, 1200].map(|at| mixed[at][0]), [0.25, 0.75, 0.75, 0.5, 0.0]);
    }
}
