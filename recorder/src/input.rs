//! The input thread: devices, through the hotkeys and the gate, to the log.

use std::{collections::HashMap, sync::mpsc::SyncSender};

use anyhow::Result;
use playtrace_desktop::{InputSource, Pads, WindowId, clock, sound::Tune};
use playtrace_schemas::{
    SECOND_NS,
    profile::ChatTracker,
    recording::{Event, EventKind},
};
use playtrace_util::progress::Progress;

use crate::{
    Monitor,
    alerts::Alerts,
    capture::Shutter,
    gate::Gate,
    hotkeys::{Command, HotkeyFilter, Hotkeys},
    motion_origin::MotionOrigin,
};

/// A chat closed by the mouse, or a pause that was forgotten, would cost the rest of the evening.
const CHAT_REMINDER_NS: i64 = 30 * SECOND_NS;
const PAUSE_REMINDER_NS: i64 = 300 * SECOND_NS;

/// What outlasts a recording, when one follows another.
pub struct Lasting {
    pads: Option<Pads>,
    /// A game that restarts must not end the pause in which its password is typed.
    paused_since_ns: Option<i64>,
    /// A window's chat is still open, and its messages are still up, when the tester returns to it.
    pub chats: HashMap<Option<WindowId>, ChatTracker>,
}

impl Lasting {
    pub fn new(progress: &dyn Progress) -> Self {
        let warn =
            |cause: &anyhow::Error| progress.warn(&format!("gamepads are not recorded: {cause}"));
        Self {
            pads: Pads::open().inspect_err(warn).ok(),
            paused_since_ns: None,
            chats: HashMap::new(),
        }
    }

    /// Between recordings, so that their events do not pile up.
    pub fn forget_input(&mut self) {
        self.pads.iter_mut().for_each(Pads::start_afresh);
    }
}

pub struct Input<'a> {
    pub gate: Gate,
    /// The tester has asked for the last minute to be erased.
    pub wants_discard: bool,
    filter: HotkeyFilter,
    lasting: &'a mut Lasting,
    hotkeys: &'a Hotkeys,
    alerts: &'a Alerts<'a>,
    monitor: Option<&'a Monitor>,
    order: ArrivalOrder,
    motion_origin: MotionOrigin,
    stored: Vec<Event>,
    reminded_ns: i64,
    said_unfocused: bool,
}

impl<'a> Input<'a> {
    pub fn new(
        mut gate: Gate,
        hotkeys: &'a Hotkeys,
        all_input: bool,
        lasting: &'a mut Lasting,
        alerts: &'a Alerts<'a>,
        monitor: Option<&'a Monitor>,
    ) -> Self {
        lasting.forget_input();
        if let Some(t_ns) = lasting.paused_since_ns {
            gate.toggle_pause(t_ns, &mut Vec::new());
        }
        Self {
            gate,
            wants_discard: false,
            filter: HotkeyFilter::new(hotkeys, all_input, monitor.is_some()),
            lasting,
            hotkeys,
            alerts,
            monitor,
            order: ArrivalOrder::default(),
            motion_origin: MotionOrigin::default(),
            stored: Vec::new(),
            reminded_ns: 0,
            said_unfocused: false,
        }
    }

    /// Passes input on until `is_over`, or until the tester asks for a discard.
    ///
    /// `set_raw_motion` hears when the motion turns out not to be the mouse's own counts.
    pub fn listen(
        &mut self,
        source: &mut dyn InputSource,
        log: &SyncSender<Event>,
        shutter: &Shutter,
        mut is_over: impl FnMut(&Gate) -> bool,
        set_raw_motion: impl Fn(bool),
    ) -> Result<()> {
        self.gate.settle(clock::now_ns(), EventKind::Resume, &mut self.stored);
        self.take_stored().into_iter().try_for_each(|event| log.send(event))?;
        loop {
            // Asked before the poll, so that the last poll takes in all that came before the end.
            let last = is_over(&self.gate);
            self.poll(source, last)?;
            shutter.follow(&self.gate);
            self.take_stored().into_iter().try_for_each(|event| log.send(event))?;
            self.motion_origin.take_change().into_iter().for_each(&set_raw_motion);
            if last || self.wants_discard {
                return Ok(());
            }
            self.remind();
        }
    }

    pub fn poll(&mut self, source: &mut dyn InputSource, last: bool) -> Result<()> {
        let mut heard = Vec::new();
        source.poll(&mut heard)?;
        let from_positions = source.take_moves_from_positions();
        if self.gate.is_focused() {
            let moves = heard.iter().filter(|event| matches!(event.kind, EventKind::Motion { .. }));
            self.motion_origin.count(moves.count(), from_positions);
        }
        heard.iter_mut().for_each(|event| self.order.keep(event));
        self.lasting.pads.iter_mut().for_each(|pads| pads.poll(&mut heard));
        heard.into_iter().for_each(|event| self.take(event));

        let (now_ns, mut passed) = (clock::now_ns(), Vec::new());
        self.filter.expire(now_ns, last, &mut passed);
        passed.into_iter().for_each(|event| self.gate.pass(event, &mut self.stored));
        self.gate.tick(now_ns, &mut self.stored);
        Ok(())
    }

    /// The window has closed. Returns the releases and the loss of focus to store for that.
    pub fn lose_window(&mut self) -> Vec<Event> {
        self.take(Event::at(clock::now_ns(), EventKind::Focus(false)));
        self.take_stored()
    }

    fn take_stored(&mut self) -> Vec<Event> {
        if let Some(mut view) = self.monitor.map(Monitor::lock) {
            self.stored.iter().for_each(|event| view.hear(event));
        }
        std::mem::take(&mut self.stored)
    }

    fn take(&mut self, event: Event) {
        let (t_ns, mut passed) = (event.t_ns, Vec::new());
        let command = self.filter.pass(event, &mut passed);
        passed.into_iter().for_each(|event| self.gate.pass(event, &mut self.stored));
        match command {
            Some(Command::Pause) => {
                self.lasting.paused_since_ns =
                    self.gate.toggle_pause(t_ns, &mut self.stored).then_some(t_ns);
                match self.lasting.paused_since_ns {
                    Some(_) => self
                        .alerts
                        .tell(Tune::Stopped, &format!("paused; {} resumes", self.hotkeys.pause)),
                    None if self.gate.typing_since_ns().is_some() => {
                        self.alerts.tell(Tune::Trouble, &self.in_chat())
                    }
                    None => self.alerts.tell(Tune::Started, "recording again"),
                }
            }
            Some(Command::Mark) if self.gate.shows_frames() => {
                self.gate.pass(Event::at(t_ns, EventKind::Mark), &mut self.stored);
                self.alerts.tell(Tune::Marked, "marked");
            }
            Some(Command::Mark) => {
                self.alerts.tell(Tune::Trouble, "not marked, as recording is paused")
            }
            Some(Command::Discard) => self.wants_discard = true,
            Some(Command::Stop) => self.monitor.iter().for_each(|it| it.lock().stop_pressed = true),
            Some(Command::Nothing) | None => {}
        }
    }

    fn in_chat(&self) -> String {
        format!(
            "not recording, as chat seems to be open; if it is closed, press {} twice",
            self.hotkeys.pause
        )
    }

    fn remind(&mut self) {
        let (now_ns, pause) = (clock::now_ns(), &self.hotkeys.pause);
        let focused = self.gate.is_focused();
        if std::mem::replace(&mut self.said_unfocused, !focused) == focused {
            let state =
                if focused { "the game has focus" } else { "waiting for the game to have focus" };
            self.alerts.progress.note(state);
        }
        let is_due = |since_ns: Option<i64>, interval_ns| {
            since_ns.is_some_and(|since_ns| {
                focused && now_ns - since_ns.max(self.reminded_ns) > interval_ns
            })
        };
        let reminder = if is_due(self.lasting.paused_since_ns, PAUSE_REMINDER_NS) {
            format!("still paused; {pause} resumes")
        } else if self.lasting.paused_since_ns.is_none()
            && is_due(self.gate.typing_since_ns(), CHAT_REMINDER_NS)
        {
            self.in_chat()
        } else {
            return;
        };
        self.reminded_ns = now_ns;
        self.alerts.tell(Tune::Trouble, &reminder);
    }
}

/// Readers sort by time, and a stamp's jitter must not put a release before its press.
#[derive(Default)]
struct ArrivalOrder(Option<i64>);

impl ArrivalOrder {
    fn keep(&mut self, event: &mut Event) {
        if event.kind.is_input() || matches!(event.kind, EventKind::Focus(_)) {
            event.t_ns = *self.0.insert(self.0.map_or(event.t_ns, |latest| latest.max(event.t_ns)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gate::tests::parse;

    #[test]
    fn times_never_contradict_the_order_of_arrival() {
        let mut order = ArrivalOrder::default();
        let times = parse("[ +KeyW c +KeyE -KeyE").into_iter().zip([5, 4, 20, 9, 8]).map(
            |(event, t_ns)| {
                let mut event = Event { t_ns, ..event };
                order.keep(&mut event);
                event.t_ns
            },
        );
        assert_eq!(times.collect::<Vec<_>>(), [5, 5, 20, 9, 9]);
    }
}
