//! The audio thread. It mixes the game's sound, and stores what falls where input is stored too.

use std::{
    path::PathBuf,
    sync::{atomic::Ordering, mpsc::Sender},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use playtrace_desktop::{
    audio::{AudioChunk, AudioSource, listen_to},
    clock,
    sound::Tune,
};
use playtrace_schemas::{SECOND_NS, audio::sample_ns, recording::Manifest};

use super::mixer::{BLOCK_SAMPLES, Mixer};
use crate::{job::Job, output::audio::AudioOutput, privacy::open_spans::OpenSpans};

const POLL_TIMEOUT: Duration = Duration::from_millis(50);
const RETRY_INTERVAL: Duration = Duration::from_secs(2);
/// Most games have opened a stream by this time, even if it is silent.
const FIRST_SOUND_TIMEOUT_NS: i64 = 60 * SECOND_NS;

pub struct AudioLoop<'a> {
    pub output: AudioOutput<'a>,
    job: Job<'a>,
    manifest: &'a Manifest,
    /// The tester hears of each trouble only once in a recording.
    reported: Vec<String>,
    has_heard_the_game: bool,
}

/// The connection to the game's sound, which is made again whenever it fails.
struct Connection {
    pid: Option<u32>,
    source: Option<Box<dyn AudioSource>>,
    retry_at: Instant,
}

impl<'a> AudioLoop<'a> {
    pub fn new(job: Job<'a>, manifest: &'a Manifest) -> Self {
        let output = AudioOutput::new(job.out, manifest);
        Self { output, job, manifest, reported: Vec::new(), has_heard_the_game: false }
    }

    /// Records the process `pid` until `spans` has ended. Only a failure to write ends it sooner:
    /// play without sound is still worth having.
    pub fn run(
        &mut self,
        pid: Option<u32>,
        spans: &OpenSpans,
        to_sync: Sender<PathBuf>,
    ) -> Result<()> {
        let start_ns = self.manifest.start_ns;
        let mut connection = Connection { pid, source: None, retry_at: Instant::now() };
        let mut mixer = Mixer::new(start_ns);
        loop {
            let is_last = spans.has_ended.load(Ordering::Relaxed);
            let chunks = connection.poll().unwrap_or_else(|cause| {
                self.report(format!(
                    "the game's sound is not recorded, though its play is: {cause:#}"
                ));
                Vec::new()
            });
            self.has_heard_the_game |= !chunks.is_empty();
            chunks.into_iter().for_each(|chunk| mixer.push(chunk));

            let now_ns = clock::now_ns();
            for (position, block) in
                mixer.take(now_ns + i64::from(is_last) * SECOND_NS, spans.known_ns())
            {
                let time_ns = |position| start_ns + sample_ns(position);
                if spans.covers(time_ns(position)..time_ns(position + BLOCK_SAMPLES as i64)) {
                    self.output.write(position, &block)?;
                }
            }
            if is_last {
                return self.output.close();
            }
            self.output.flush_if_due(&to_sync)?;
            let is_overdue =
                now_ns - start_ns > FIRST_SOUND_TIMEOUT_NS && connection.source.is_some();
            if is_overdue && !self.has_heard_the_game {
                self.report(
                    "no sound has come from the game itself; if you hear some, tell your team"
                        .into(),
                );
            }
        }
    }

    fn report(&mut self, trouble: String) {
        if !self.reported.contains(&trouble) {
            self.job.alerts.tell(Tune::Trouble, &trouble);
            self.reported.push(trouble);
        }
    }
}

impl Connection {
    fn poll(&mut self) -> Result<Vec<AudioChunk>> {
        let mut source = match self.source.take() {
            Some(source) => source,
            None if Instant::now() < self.retry_at => {
                thread::sleep(POLL_TIMEOUT);
                return Ok(Vec::new());
            }
            None => {
                self.retry_at = Instant::now() + RETRY_INTERVAL;
                listen_to(self.pid.context("the window does not say which process it belongs to")?)?
            }
        };
        let chunks = source.poll(POLL_TIMEOUT)?;
        self.source = Some(source);
        Ok(chunks)
    }
}
