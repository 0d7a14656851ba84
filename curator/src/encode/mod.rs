//! Turns a source into a video and a table of evidence.
//!
//! One thread reads a recording's log and cuts its steps into chunks. The pool works on chunks of
//! any recordings at once, so one long recording uses every core. Where the cuts fall does not
//! depend on the number of cores.

pub mod borders;
mod chunk;
mod split;
mod writer;

use std::{
    collections::VecDeque,
    sync::{
        atomic::{AtomicUsize, Ordering},
        mpsc::{self, Receiver},
    },
};

use anyhow::{Context, Result};
use playtrace_media::Frame;
use playtrace_schemas::Size;
use rayon::ThreadPool;

use crate::{
    features::motion::ANALYSIS_SIZE,
    store::Staging,
    tasks::catch_panic,
    timeline::{RepairLog, Source, SourceInfo, SourceStep},
};
use chunk::{Chunk, Format};
pub use writer::Ingested;
use writer::Writer;

/// A chunk ends at the source's first key frame after so many steps, so nothing is decoded twice.
const MIN_CHUNK_STEPS: usize = 160;
const MAX_CHUNK_STEPS: usize = 2048;

pub struct Workers {
    pub pool: ThreadPool,
    /// How many recordings share the pool at present.
    sharing: AtomicUsize,
}

impl Workers {
    /// Starts `jobs` threads, or by default one for each core.
    pub fn start(jobs: Option<usize>) -> Result<Self> {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(jobs.unwrap_or(0)).build()?;
        Ok(Self { pool, sharing: AtomicUsize::new(0) })
    }

    /// Returns enough chunks to keep the pool busy and no more, as each holds its pictures.
    fn max_in_flight(&self) -> usize {
        let sharing = self.sharing.load(Ordering::Relaxed).max(1);
        (3 * self.pool.current_num_threads()).div_ceil(sharing)
    }
}

/// Stages a source's video and evidence. With no `size`, the frames are a corpus's own, and are
/// measured but not encoded again.
pub fn ingest(
    info: &SourceInfo,
    source: Source,
    size: Option<Size>,
    repairs: &mut RepairLog,
    staging: &Staging,
    workers: &Workers,
) -> Result<Ingested> {
    let encodes = size.is_some();
    let size = size.unwrap_or(ANALYSIS_SIZE);
    let format = Format { size, rate: info.rate, crop: info.crop, matrix: None, encodes };
    let mut writer = Writer::create(info, staging)?;
    if info.has_video {
        let mut chunker = Chunker::new(workers, format);
        source(repairs, &mut |step| chunker.push(step, &mut writer))?;
        chunker.finish(&mut writer)?;
    } else {
        source(repairs, &mut |step| writer.write_without_picture(step))?;
    }
    let ingested = writer.finish(repairs)?;
    match info.plain_video {
        Some(_) => workers.pool.install(|| split::at_cuts(ingested, info, repairs, staging)),
        None => Ok(ingested),
    }
}

/// Gathers steps into chunks, hands those to the pool, and writes the results in order.
struct Chunker<'a> {
    workers: &'a Workers,
    format: Format,
    next: Vec<SourceStep>,
    in_flight: VecDeque<Receiver<Result<Chunk>>>,
}

impl<'a> Chunker<'a> {
    fn new(workers: &'a Workers, format: Format) -> Self {
        workers.sharing.fetch_add(1, Ordering::Relaxed);
        Self { workers, format, next: Vec::new(), in_flight: VecDeque::new() }
    }

    fn push(&mut self, step: SourceStep, writer: &mut Writer) -> Result<()> {
        let last_frame = self.next.last().and_then(|last| last.frame.as_ref());
        let frames = last_frame.zip(step.frame.as_ref());
        let shares_key = frames.is_some_and(|(last, next)| last.shares_key_with(next));
        if self.next.len() >= if shares_key { MAX_CHUNK_STEPS } else { MIN_CHUNK_STEPS } {
            self.submit();
            self.write_finished(self.workers.max_in_flight(), writer)?;
        }
        self.format.matrix = self.format.matrix.or(step.frame.as_ref().map(Frame::matrix));
        self.next.push(step);
        Ok(())
    }

    fn finish(mut self, writer: &mut Writer) -> Result<()> {
        self.submit();
        self.write_finished(0, writer)
    }

    fn submit(&mut self) {
        let steps = std::mem::take(&mut self.next);
        let format = self.format;
        let (sender, receiver) = mpsc::channel();
        // Nobody listens if the recording has failed in the meantime.
        let job = move || drop(sender.send(catch_panic(|| chunk::process(steps, format))));
        self.workers.pool.spawn_fifo(job);
        self.in_flight.push_back(receiver);
    }

    fn write_finished(&mut self, keep: usize, writer: &mut Writer) -> Result<()> {
        let due = self.in_flight.len().saturating_sub(keep);
        let mut results = self.in_flight.drain(..due).map(|receiver| receiver.recv());
        results.try_for_each(|result| writer.write(result.context("an encoding thread stopped")??))
    }
}

impl Drop for Chunker<'_> {
    fn drop(&mut self) {
        self.workers.sharing.fetch_sub(1, Ordering::Relaxed);
    }
}
