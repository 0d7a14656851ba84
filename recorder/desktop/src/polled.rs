//! Input for systems that report focus only when asked, and input on a thread of its own.

use std::{
    sync::{
        Mutex, PoisonError,
        mpsc::{self, Receiver, SyncSender},
    },
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use playtrace_schemas::{
    MILLISECOND_NS,
    recording::{Event, EventKind},
};

use crate::{InputSource, clock};

const POLL_INTERVAL: Duration = Duration::from_millis(8);
/// In a longer stall, someone could have left the game, typed, and come back.
const MAX_BLINK_NS: i64 = 500 * MILLISECOND_NS;
/// Eight seconds of an 8 kHz mouse. Beyond them, the listener waits and the system holds the rest.
const QUEUED_EVENTS: usize = 65_536;

/// What the system says when asked.
pub trait Sampler {
    fn has_focus(&mut self) -> bool;
    /// The cursor's position, shape and confinement, as far as they are known.
    fn cursor(&mut self) -> Vec<EventKind>;
    /// As [`InputSource::take_moves_from_positions`].
    fn take_moves_from_positions(&mut self) -> usize {
        0
    }
}

/// Listeners cannot be stopped, or started twice, so a process has one, and it feeds one reader.
pub struct Listener {
    started: Mutex<bool>,
    reader: Mutex<Option<SyncSender<Event>>>,
}

/// A listener calls this once it is listening.
pub type Ready<'a> = &'a dyn Fn();

impl Listener {
    pub const fn new() -> Self {
        Self { started: Mutex::new(false), reader: Mutex::new(None) }
    }

    /// `listen` runs for ever on its own thread, and passes events to [`Self::send`].
    pub fn subscribe(&self, listen: fn(Ready) -> Result<()>) -> Result<Receiver<Event>> {
        let mut started = self.started.lock().unwrap_or_else(PoisonError::into_inner);
        if !*started {
            let (outcome, first_outcome) = mpsc::channel();
            thread::spawn(move || {
                let ended = listen(&|| drop(outcome.send(Ok(()))));
                let _ = outcome.send(ended);
            });
            first_outcome.recv().context("the input listener crashed")??;
            *started = true;
        }
        let (sender, receiver) = mpsc::sync_channel(QUEUED_EVENTS);
        *self.reader.lock().unwrap_or_else(PoisonError::into_inner) = Some(sender);
        Ok(receiver)
    }

    /// With no reader, the event is forgotten at once.
    pub fn send(&self, event: Event) {
        let reader = self.reader.lock().unwrap_or_else(PoisonError::into_inner).clone();
        reader.map(|reader| reader.send(event));
    }
}

/// Input counts as the game's only if the game had focus both before and after it.
pub struct PolledInput<S> {
    heard: Receiver<Event>,
    sampler: S,
    focused: bool,
    polled_ns: i64,
    reported: Vec<EventKind>,
}

impl<S: Sampler> PolledInput<S> {
    pub fn new(heard: Receiver<Event>, sampler: S) -> Self {
        Self { heard, sampler, focused: false, polled_ns: clock::now_ns(), reported: Vec::new() }
    }

    fn collect(&mut self, now: impl Fn() -> i64, events: &mut Vec<Event>) {
        let heard: Vec<Event> = self.heard.try_iter().collect();
        let (focused, now_ns) = (self.sampler.has_focus(), now());
        let since_ns = std::mem::replace(&mut self.polled_ns, now_ns);
        if self.focused && (!focused || now_ns - since_ns > MAX_BLINK_NS) {
            self.focused = false;
            events.push(Event::at(since_ns, EventKind::Focus(false)));
        }
        events.extend(heard);
        if !focused {
            return;
        }
        if !std::mem::replace(&mut self.focused, true) {
            self.reported.clear();
            events.push(Event::at(now_ns, EventKind::Focus(true)));
        }
        let cursor = self.sampler.cursor();
        let changes = cursor.iter().filter(|what| !self.reported.contains(what));
        events.extend(changes.map(|what| Event::at(now_ns, what.clone())));
        self.reported = cursor;
    }
}

impl<S: Sampler> InputSource for PolledInput<S> {
    fn poll(&mut self, events: &mut Vec<Event>) -> Result<()> {
        if !self.focused {
            // Asked at once, so that the first poll finds the focus before any input comes.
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
pub struct Differences(Option<[f64; 2]>);

impl Differences {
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
        let (sender, heard) = mpsc::channel();
        let mut input = PolledInput::new(heard, true);
        let mut story = String::new();
        for (ms, focused) in
            [(0, true), (8, true), (16, false), (24, true), (32, true), (900, true)]
        {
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
