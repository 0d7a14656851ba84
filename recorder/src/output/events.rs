//! The log thread. It writes the events, and syncs them and the video so that a power cut is safe.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::mpsc::{Receiver, TryRecvError},
    thread,
    time::Duration,
};

use anyhow::Result;
use playtrace_desktop::clock;
use playtrace_schemas::{
    SECOND_NS, document,
    recording::{self, Event, EventKind, EventWriter},
};

use crate::{feedback::health::Watchdog, output::segment_index::SegmentIndex};

/// Events are collected at this interval, so that a fast mouse never wakes this thread.
const COLLECT_INTERVAL: Duration = Duration::from_millis(100);
/// A crash can lose this much of the events.
const FLUSH_INTERVAL_NS: i64 = SECOND_NS / 2;

pub struct EventLog {
    pub index: SegmentIndex,
    writer: Option<EventWriter>,
    anchors: Anchors,
}

impl EventLog {
    pub fn new(out: &Path) -> Self {
        let index = SegmentIndex::new(out, recording::event_file);
        Self { index, writer: None, anchors: Anchors(None) }
    }

    /// Writes `events` until every sender is dropped, and syncs each video file in `unsynced`.
    pub fn run(
        &mut self,
        events: Receiver<Event>,
        unsynced: Receiver<PathBuf>,
        watchdog: &mut Watchdog,
    ) -> Result<()> {
        let started_ns = clock::now_ns();
        let mut flush_due_ns = 0;
        loop {
            loop {
                match events.try_recv() {
                    Ok(event) => {
                        watchdog.observe(&event);
                        self.push(&event)?;
                    }
                    Err(TryRecvError::Empty) => break,
                    Err(TryRecvError::Disconnected) => return self.flush(),
                }
            }
            let now_ns = clock::now_ns();
            // At first every round flushes, so that a recording has a step as soon as possible.
            if now_ns >= flush_due_ns || now_ns < started_ns + FLUSH_INTERVAL_NS {
                flush_due_ns = now_ns + FLUSH_INTERVAL_NS - COLLECT_INTERVAL.as_nanos() as i64 / 2;
                if let Some(anchor) = self.anchors.next_due(now_ns, clock::unix_ns()) {
                    self.push(&anchor)?;
                }
                self.flush()?;
                let videos = BTreeSet::from_iter(unsynced.try_iter());
                videos.iter().try_for_each(|path| document::sync(path))?;
                watchdog.check();
            }
            thread::sleep(COLLECT_INTERVAL);
        }
    }

    pub fn push(&mut self, event: &Event) -> Result<()> {
        let writer = match &mut self.writer {
            Some(writer) => writer,
            none => none.insert(self.index.next_file(EventWriter::create)?),
        };
        writer.push(event);
        self.index.note_written(event.t_ns);
        Ok(())
    }

    pub fn flush(&mut self) -> Result<()> {
        let Some(writer) = &mut self.writer else { return Ok(()) };
        writer.flush()?;
        writer.sync()?;
        self.index.end_chunk()
    }

    /// Ends the file even on failure, so that nothing buffered reaches it later. The next event
    /// starts another file.
    pub fn close(&mut self) -> Result<()> {
        let flushed = self.flush();
        let writer = self.writer.take();
        self.anchors = Anchors(None);
        flushed.and_then(|()| writer.map_or(Ok(()), EventWriter::finish))
    }
}

/// Ties the recording's clock to the wall clock, and holds how far ahead that last was.
struct Anchors(Option<i64>);

impl Anchors {
    /// Returns an anchor at first, and whenever the wall clock has jumped since the last one.
    fn next_due(&mut self, t_ns: i64, unix_ns: i64) -> Option<Event> {
        let has_jumped =
            self.0.is_none_or(|ahead_ns| (unix_ns - t_ns - ahead_ns).abs() > SECOND_NS);
        has_jumped.then(|| {
            self.0 = Some(unix_ns - t_ns);
            Event::at(t_ns, EventKind::Anchor { unix_ns })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wall_clock_is_anchored_at_first_and_after_each_jump() {
        let mut anchors = Anchors(None);
        let clocks = [(0, 5000), (10, 5010), (20, 1420), (30, 1430), (40, 9000)];
        let is_due = |(ours, wall)| anchors.next_due(ours * SECOND_NS, wall * SECOND_NS).is_some();
        assert_eq!(clocks.map(is_due), [true, false, true, false, true]);
    }
}
