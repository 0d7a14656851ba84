//! Listens to the sound that one game plays.
//!
//! Nothing here opens a microphone or the mix of the whole system. Where the game's own sound cannot
//! be had, the result is an error.

#[cfg(target_os = "linux")]
mod pulse;
#[cfg(windows)]
mod wasapi;

use std::time::Duration;

use anyhow::Result;
use playtrace_schemas::audio::Sample;

/// Samples of one of the game's streams, the last of which was played by `received_ns`.
#[derive(Clone, Debug)]
pub struct AudioChunk {
    pub stream: u32,
    pub received_ns: i64,
    pub samples: Vec<Sample>,
}

pub trait AudioSource {
    /// Waits for sound, for `timeout` at most, and returns what has arrived, in order.
    fn poll(&mut self, timeout: Duration) -> Result<Vec<AudioChunk>>;
}

/// Starts listening to the process `pid`. It may open and close its streams at any later time.
pub fn listen_to(pid: u32) -> Result<Box<dyn AudioSource>> {
    #[cfg(target_os = "linux")]
    return Ok(Box::new(pulse::StreamMonitor::open(pid)?));
    #[cfg(windows)]
    return Ok(Box::new(wasapi::ProcessLoopback::open(pid)?));
    #[cfg(not(any(target_os = "linux", windows)))]
    anyhow::bail!("the sound of process {pid} can be recorded only on Windows and Linux")
}

/// Decodes interleaved little-endian floats.
#[cfg(any(target_os = "linux", windows))]
fn samples_from(bytes: &[u8]) -> impl Iterator<Item = Sample> {
    let values = bytes.as_chunks().0;
    values.as_chunks::<2>().0.iter().map(|channels| channels.map(f32::from_le_bytes))
}
