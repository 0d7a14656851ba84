//! The log thread: events to disk, and everything on it safe from a power cut.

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

use crate::trail::Trail;

/// Events are collected at this interval, so that a fast mouse never wakes this thread.
const COLLECT_INTERVAL: Duration = Duration::from_millis(100);
/// What a crash can take.
const FLUSH_INTERVAL_NS: i64 = SECOND_NS / 2;

pub struct Log {
    pub trail: Trail,
    writer: Option<EventWriter>,
    anchors: Anchors,
}

impl Log {
    pub fn new(out: &Path) -> Self {
        Self { trail: Trail::new(out, recording::event_file), writer: None, anchors: Anchors(None) }
    }

    /// Writes until every sender is dropped. `watch` sees each event, and `None` after each flush.
    pub fn write(
        &mut self,
        events: Receiver<Event>,
        to_sync: Receiver<PathBuf>,
        mut watch: impl FnMut(Option<&Event>),
    ) -> Result<()> {
        let (started_ns, mut flush_due_ns) = (clock::now_ns(), 0);
        loop {
            loop {
                match events.try_recv() {
                    Ok(event) => {
                        watch(Some(&event));
                        self.push(&event)?;
                    }
                    Err(TryRecvError::Empty) => break,
                    Err(TryRecvError::Disconnected) => return self.flush(),
                }
            }
            let now_ns = clock::now_ns();
            // Every time at first, so that a recording has a step as soon as can be.
            if now_ns >= flush_due_ns || now_ns < started_ns + FLUSH_INTERVAL_NS {
                flush_due_ns = now_ns + FLUSH_INTERVAL_NS - COLLECT_INTERVAL.as_nanos() as i64 / 2;
                if let Some(anchor) = self.anchors.needed(now_ns, clock::unix_ns()) {
                    self.push(&anchor)?;
                }
                self.flush()?;
                to_sync
                    .try_iter()
                    .collect::<BTreeSet<_>>()
                    .iter()
                    .try_for_each(|path| document::sync(path))?;
                watch(None);
            }
            thread::sleep(COLLECT_INTERVAL);
        }
    }

    pub fn push(&mut self, event: &Event) -> Result<()> {
        let writer = match &mut self.writer {
            Some(writer) => writer,
            none => none.insert(self.trail.next_file(EventWriter::create)?),
        };
        writer.push(event);
        self.trail.wrote(event.t_ns);
        Ok(())
    }

    pub fn flush(&mut self) -> Result<()> {
        let Some(writer) = &mut self.writer else { return Ok(()) };
        writer.flush()?;
        writer.sync()?;
        self.trail.flushed()
    }

    /// Ends the file, even on failure, so that nothing buffered reaches it later.
    /// A later event starts another.
    pub fn close(&mut self) -> Result<()> {
        let (flushed, writer) = (self.flush(), self.writer.take());
        self.anchors = Anchors(None);
        flushed.and_then(|()| writer.map_or(Ok(()), EventWriter::finish))
    }
}

/// How far the wall clock was last seen to be ahead of ours.
struct Anchors(Option<i64>);

impl Anchors {
    fn needed(&mut self, t_ns: i64, unix_ns: i64) -> Option<Event> {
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
        let needed =
            clocks.map(|(ours, wall)| anchors.needed(ours * SECOND_NS, wall * SECOND_NS).is_some());
        assert_eq!(needed, [true, false, true, false, true]);
    }
}
