//! A source into a video and a table of evidence.
//!
//! One thread reads a recording's log and cuts its moments into parts. The pool works on parts of
//! any recordings at once, so one long recording uses every core, and where the cuts fall does not
//! depend on how many there are.

mod part;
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
    guarded,
    store::Staging,
    timeline::{Moment, Repairs, Source, SourceInfo},
};
use part::{Format, Part};
pub use writer::Ingested;
use writer::Writer;

/// A part ends at the source's first key frame after this many steps, so none is decoded twice.
const MIN_PART: usize = 160;
const MAX_PART: usize = 2048;

pub struct Workers {
    pub pool: ThreadPool,
    /// The recordings that share it.
    sharing: AtomicUsize,
}

impl Workers {
    /// By default, one for each core.
    pub fn start(jobs: Option<usize>) -> Result<Self> {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(jobs.unwrap_or(0)).build()?;
        Ok(Self { pool, sharing: AtomicUsize::new(0) })
    }

    /// Enough to keep the pool busy, and no more, as each holds its pictures.
    fn parts_in_flight(&self) -> usize {
        let sharing = self.sharing.load(Ordering::Relaxed).max(1);
        (3 * self.pool.current_num_threads()).div_ceil(sharing)
    }
}

/// With no `size`, the frames are a corpus's own, and are not encoded again.
pub fn ingest(
    info: &SourceInfo,
    source: Source,
    size: Option<Size>,
    repairs: &mut Repairs,
    staging: &Staging,
    workers: &Workers,
) -> Result<Ingested> {
    let format = Format {
        size: size.unwrap_or(crate::features::motion::MEASURED),
        rate: info.rate,
        matrix: None,
        encodes: size.is_some(),
    };
    let mut writer = Writer::create(info, staging)?;
    if info.has_video {
        let mut parts = Parts::new(workers, format);
        source(repairs, &mut |moment| parts.push(moment, &mut writer))?;
        parts.finish(&mut writer)?;
    } else {
        source(repairs, &mut |moment| writer.write_without_picture(moment))?;
    }
    writer.finish(repairs)
}

struct Parts<'a> {
    workers: &'a Workers,
    format: Format,
    next: Vec<Moment>,
    in_flight: VecDeque<Receiver<Result<Part>>>,
}

impl<'a> Parts<'a> {
    fn new(workers: &'a Workers, format: Format) -> Self {
        workers.sharing.fetch_add(1, Ordering::Relaxed);
        Self { workers, format, next: Vec::new(), in_flight: VecDeque::new() }
    }

    fn push(&mut self, moment: Moment, writer: &mut Writer) -> Result<()> {
        let frames =
            self.next.last().and_then(|last| last.frame.as_ref()).zip(moment.frame.as_ref());
        let goes_on = frames.is_some_and(|(last, next)| last.shares_key_with(next));
        if self.next.len() >= if goes_on { MAX_PART } else { MIN_PART } {
            self.send();
            self.collect(self.workers.parts_in_flight(), writer)?;
        }
        self.format.matrix = self.format.matrix.or(moment.frame.as_ref().map(Frame::matrix));
        self.next.push(moment);
        Ok(())
    }

    fn finish(mut self, writer: &mut Writer) -> Result<()> {
        self.send();
        self.collect(0, writer)
    }

    fn send(&mut self) {
        let (moments, format) = (std::mem::take(&mut self.next), self.format);
        let (sender, receiver) = mpsc::channel();
        // Nobody listens if the recording has failed in the meantime.
        self.workers
            .pool
            .spawn_fifo(move || drop(sender.send(guarded(|| part::process(moments, format)))));
        self.in_flight.push_back(receiver);
    }

    fn collect(&mut self, leaving: usize, writer: &mut Writer) -> Result<()> {
        let due = self.in_flight.len().saturating_sub(leaving);
        self.in_flight
            .drain(..due)
            .try_for_each(|part| writer.write(part.recv().context("a worker was lost")??))
    }
}

impl Drop for Parts<'_> {
    fn drop(&mut self) {
        self.workers.sharing.fetch_sub(1, Ordering::Relaxed);
    }
}
