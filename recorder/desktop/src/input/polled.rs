//! An input source for systems that deliver input on a thread of its own, and that report the focus
//! only when asked.

use std::{
    sync::mpsc::{self, Receiver, SyncSender},
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use playtrace_schemas::{
    MILLISECOND_NS,
    recording::{Event, EventKind},
};

use crate::{interface::InputSource, system::clock};

const POLL_INTERVAL: Duration = Duration::from_millis(8);
/// In a longer stall, someone could have left the game, typed, and come back.
const MAX_POLL_GAP_NS: i64 = 500 * MILLISECOND_NS;
/// The queue holds 8 s of an 8 kHz mouse. Then the listener waits, and the system holds the rest.
const QUEUED_EVENTS: usize = 65_536;

/// Asks the system for the state that it sends no events about.
pub trait Sampler {
    fn has_focus(&mut self) -> bool;
    /// Returns the cursor's position, shape and confinement, as far as they are known.
    fn cursor(&mut self) -> Vec<EventKind>;
    /// See [`InputSource::take_moves_from_positions`].
    fn take_moves_from_positions(&mut self) -> usize {
        0
    }
}

/// A thread that hears the system's input. It cannot be stopped or started twice, so each is a
/// static, and feeds only its newest subscriber.
pub struct Listener {
    listen: fn(Ready) -> Result<()>,
    started: Mutex<bool>,
    subscriber: Mutex<Option<SyncSender<Event>>>,
}

/// A listener calls this once it is listening.
pub type Ready<'a> = &'a dyn Fn();

impl Listener {
    /// `listen` runs for ever on its own thread, and passes events to [`Self::send`].
    pub const fn new(listen: fn(Ready) -> Result<()>) -> Self {
        Self { listen, started: Mutex::new(false), subscriber: Mutex::new(None) }
    }

    pub fn subscribe(&'static self) -> Result<Receiver<Event>> {
        let mut started = self.started.lock();
        if !*started {
            let (outcome, first_outcome) = mpsc::channel();
            thread::spawn(move || {
                let ended = (self.listen)(&|| drop(outcome.send(Ok(()))));
                let _ = outcome.send(ended);
            });
            first_outcome.recv().context("the input listener crashed")??;
            *started = true;
        }
        let (sender, receiver) = mpsc::sync_channel(QUEUED_EVENTS);
        *self.subscriber.lock() = Some(sender);
        Ok(receiver)
    }

    /// Passes `event` to the subscriber, or drops it if there is none.
    pub fn send(&self, event: Event) {
        let subscriber = self.subscriber.lock().clone();
        subscriber.map(|subscriber| subscriber.send(event));
    }
}

/// Input counts as the game's only if the game had focus both before and after it.
pub struct PolledInput<S> {
    received: Receiver<Event>,
    sampler: S,
    focused: bool,
    polled_ns: i64,
    reported: Vec<EventKind>,
}

impl<S: Sampler> PolledInput<S> {
    pub fn new(received: Receiver<Event>, sampler: S) -> Self {
        Self { received, sampler, focused: false, polled_ns: clock::now_ns(), reported: Vec::new() }
    }

    fn collect(&mut self, now: impl Fn() -> i64, events: &mut Vec<Event>) {
        let received: Vec<Event> = self.received.try_iter().collect();
        let focused = self.sampler.has_focus();
        let now_ns = now();
        let since_ns = std::mem::replace(&mut self.polled_ns, now_ns);
        if self.focused && (!focused || now_ns - since_ns > MAX_POLL_GAP_NS) {
            self.focused = false;
            events.push(Event::at(since_ns, EventKind::Focus(false)));
        }
        events.extend(received);
        if !focused {
            return;
        }
        if !std::mem::replace(&mut self.focused, true) {
            self.reported.clear();
            events.push(Event::at(now_ns, EventKind::Focus(true)));
        }
        let cursor = self.sampler.cursor();
        let changes = cursor.iter().filter(|kind| !self.reported.contains(kind));
        events.extend(changes.map(|kind| Event::at(now_ns, kind.clone())));
        self.reported = cursor;
    }
}

impl<S: Sampler> InputSource for PolledInput<S> {
    fn poll(&mut self, events: &mut Vec<Event>) -> Result<()> {
        if !self.focused {
            // The focus is sampled at once, so that the first poll finds it before any input comes.
            self.collect(clock::now_ns, events);
        }
        thread::sleep(POLL_INTERVAL);
        self.collect(clock::now_ns, events);
        Ok(())
    }

    fn take_moves_from_positions(&mut self) -> usize {
        self.sampler.take_moves_from_positions()
    }
}

/// Turns the pointer's positions into motion, where the device reports nothing better.
#[derive(Default)]
pub struct PositionDeltas(Option<[f64; 2]>);

impl PositionDeltas {
    #[cfg_attr(target_os = "macos", expect(dead_code, reason = "its events carry deltas"))]
    pub fn motion_to(&mut self, [x, y]: [f64; 2]) -> Option<EventKind> {
        let [from_x, from_y] = self.0.replace([x, y])?;
        ([x, y] != [from_x, from_y]).then_some(EventKind::Motion { dx: x - from_x, dy: y - from_y })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Sampler for bool {
        fn has_focus(&mut self) -> bool {
            *self
        }

        fn cursor(&mut self) -> Vec<EventKind> {
            vec![EventKind::Cursor(None)]
        }
    }

    #[test]
    fn input_beside_a_change_of_focus_or_within_a_stall_falls_outside_the_focus() {
        let (sender, received) = mpsc::channel();
        let mut input = PolledInput::new(received, true);
        let mut story = String::new();
        let polls = [(0, true), (8, true), (16, false), (24, true), (32, true), (900, true)];
        for (ms, focused) in polls {
            sender.send(Event::at(0, EventKind::Mark)).unwrap();
            input.sampler = focused;
            let mut events = Vec::new();
            input.collect(|| ms * MILLISECOND_NS, &mut events);
            story.extend(events.iter().map(|event| match event.kind {
                EventKind::Focus(true) => '[',
                EventKind::Focus(false) => ']',
                EventKind::Cursor(_) => 'c',
                _ => '.',
            }));
        }
        assert_eq!(story, ".[c.]..[c.].[c");
    }
}
