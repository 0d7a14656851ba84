//! Sorts a stream of events that several threads wrote, and that is therefore nearly in order.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use playtrace_schemas::{
    SECOND_NS,
    limits::EVENTS_PER_SECOND,
    recording::{Event, EventKind},
};

/// A thread of the recorder may stall for this long without its events counting as late.
const WINDOW_NS: i64 = 30 * SECOND_NS;
const MAX_WAITING: usize = EVENTS_PER_SECOND * (WINDOW_NS / SECOND_NS) as usize;

/// Among events of the same time, what a step starts from comes first and what ends it last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    State,
    Input,
    End,
}

pub fn role(kind: &EventKind) -> Role {
    match kind {
        EventKind::Mark => Role::Input,
        _ if kind.is_input() => Role::Input,
        _ if kind.starts_recording() == Some(false) => Role::End,
        _ => Role::State,
    }
}

pub struct EventSorter<I> {
    written: std::iter::Fuse<I>,
    waiting: BTreeMap<(i64, Role, u64), Event>,
    count: u64,
    newest_ns: i64,
    given_ns: i64,
    late: usize,
}

impl<I: Iterator<Item = Result<Event>>> EventSorter<I> {
    pub fn new(written: I) -> Self {
        let written = written.fuse();
        let waiting = BTreeMap::new();
        Self { written, waiting, count: 0, newest_ns: i64::MIN, given_ns: i64::MIN, late: 0 }
    }

    pub fn next(&mut self) -> Result<Option<Event>> {
        while !self.oldest_is_safe() {
            let Some(event) = self.written.next().transpose()? else { break };
            self.count += 1;
            self.newest_ns = self.newest_ns.max(event.t_ns);
            self.waiting.insert((event.t_ns, role(&event.kind), self.count), event);
            ensure!(
                self.waiting.len() <= MAX_WAITING,
                "it has over {EVENTS_PER_SECOND} events a second, which no device sends; check that \
                 the times in its log advance, and are in the right unit"
            );
        }
        Ok(self.waiting.pop_first().map(|(_, mut event)| {
            self.late += usize::from(event.t_ns < self.given_ns);
            self.given_ns = self.given_ns.max(event.t_ns);
            event.t_ns = self.given_ns;
            event
        }))
    }

    /// Returns how many events came too late for their place, and took the earliest one left.
    pub fn late(&self) -> usize {
        self.late
    }

    fn oldest_is_safe(&self) -> bool {
        let oldest = self.waiting.keys().next();
        oldest.is_some_and(|(t_ns, ..)| self.newest_ns.saturating_sub(*t_ns) > WINDOW_NS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_are_sorted_and_a_very_late_one_is_kept() {
        let written =
            [3, 1, 2, 100, 4, 101].map(|second| Ok(Event::at(second * SECOND_NS, EventKind::Stop)));
        let stray = Ok(Event::at(0, EventKind::Stop));
        let mut events = EventSorter::new(written.into_iter().chain([stray]));
        let seconds: Vec<i64> = std::iter::from_fn(|| events.next().unwrap())
            .map(|event| event.t_ns / SECOND_NS)
            .collect();
        assert_eq!((seconds, events.late()), (vec![1, 2, 3, 4, 4, 100, 101], 1));
    }

    #[test]
    fn a_flood_of_events_is_refused_without_reading_it_all() {
        let mut events =
            EventSorter::new(std::iter::repeat_with(|| Ok(Event::at(0, EventKind::Mark))));
        assert!(events.next().unwrap_err().to_string().contains("over 50000 events a second"));
    }
}
