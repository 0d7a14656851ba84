//! The input thread. It passes events through the hotkey and privacy filters to the log thread.

use std::{collections::HashMap, sync::mpsc::SyncSender};

use anyhow::Result;
use playtrace_desktop::{Gamepads, InputSource, WindowId, clock, sound::Tune};
use playtrace_schemas::{
    SECOND_NS,
    document::Document,
    profile::ChatTracker,
    protocol::tray::{Report, Request},
    recording::{Event, EventKind, Manifest},
};

use crate::{
    capture::frames::CaptureState,
    feedback::alerts::Alerts,
    input::motion_origin::MotionOrigin,
    job::Job,
    privacy::{
        filter::PrivacyFilter,
        hotkeys::{Command, HotkeyFilter},
        open_spans::OpenSpans,
    },
};

/// Without reminders, a chat closed by the mouse or a forgotten pause would cost hours of play.
const CHAT_REMINDER_NS: i64 = 30 * SECOND_NS;
const PAUSE_REMINDER_NS: i64 = 300 * SECOND_NS;
const NOT_MARKED: &str = "not marked, as recording is paused";
const NOT_RAW_MOTION: &str = "the pointing device reports positions, as tablets, remote desktops \
    and virtual machines do, so turns are not recorded exactly; play with a mouse on this machine";

/// The input state that carries over from one recording to the next.
pub struct CarryOver {
    pads: Option<Gamepads>,
    /// A game that restarts must not end the pause in which its password is typed.
    paused_since_ns: Option<i64>,
    /// A window's chat is still open, and its messages are still up, when the tester returns to it.
    pub chats: HashMap<Option<WindowId>, ChatTracker>,
}

impl CarryOver {
    pub fn new(alerts: &Alerts) -> Self {
        let warn = |cause: &_| alerts.warn(&format!("gamepads are not recorded: {cause}"));
        let pads = Gamepads::open().inspect_err(warn).ok();
        Self { pads, paused_since_ns: None, chats: HashMap::new() }
    }

    /// Takes the tray app's requests while there is no recording, to which only a pause applies.
    pub fn take_requests(&mut self, alerts: &Alerts) {
        while let Some(request) = alerts.next_request() {
            match request {
                Request::SetPaused(is_paused) => {
                    self.note_pause(is_paused, clock::now_ns(), alerts)
                }
                Request::Mark => alerts.tell(Tune::Trouble, "not marked, as the game has closed"),
                Request::Discard => alerts.tell(
                    Tune::Trouble,
                    "nothing was erased, as the game has closed; erase it in the studio",
                ),
            }
        }
    }

    fn note_pause(&mut self, is_paused: bool, t_ns: i64, alerts: &Alerts) {
        self.paused_since_ns = is_paused.then_some(t_ns);
        alerts.report(Report::Paused(is_paused));
    }

    /// Drops the gamepads' events, so that they do not pile up between recordings.
    pub fn drain_gamepads(&mut self) {
        self.pads.iter_mut().for_each(Gamepads::reset);
    }
}

pub struct InputLoop<'a> {
    pub privacy: PrivacyFilter,
    /// The tester has asked for the last minute to be erased.
    pub wants_discard: bool,
    job: Job<'a>,
    hotkeys: HotkeyFilter,
    carry_over: &'a mut CarryOver,
    order: ArrivalOrder,
    motion_origin: MotionOrigin,
    /// The events that have passed both filters and are not yet sent to the log.
    stored: Vec<Event>,
    reminded_ns: i64,
    said_unfocused: bool,
}

impl<'a> InputLoop<'a> {
    pub fn new(
        job: Job<'a>,
        mut privacy: PrivacyFilter,
        all_input: bool,
        carry_over: &'a mut CarryOver,
    ) -> Self {
        carry_over.drain_gamepads();
        if let Some(t_ns) = carry_over.paused_since_ns {
            privacy.set_paused(true, t_ns, &mut Vec::new());
        }
        Self {
            privacy,
            wants_discard: false,
            job,
            hotkeys: HotkeyFilter::new(&job.settings.hotkeys, all_input, job.feed.is_some()),
            carry_over,
            order: ArrivalOrder::default(),
            motion_origin: MotionOrigin::default(),
            stored: Vec::new(),
            reminded_ns: 0,
            said_unfocused: false,
        }
    }

    /// Passes input on until `is_over`, or until the tester asks for a discard.
    pub fn run(
        &mut self,
        source: &mut dyn InputSource,
        log: &SyncSender<Event>,
        state: &CaptureState,
        spans: &OpenSpans,
        manifest: &Manifest,
        mut is_over: impl FnMut(&PrivacyFilter) -> bool,
    ) -> Result<()> {
        let send = |stored: Vec<Event>, polled_ns| {
            spans.update(&stored, polled_ns);
            stored.into_iter().try_for_each(|event| log.send(event))
        };
        self.privacy.update_state(clock::now_ns(), EventKind::Resume, &mut self.stored);
        send(self.take_stored(), manifest.start_ns)?;
        loop {
            // Asking before the poll lets the last poll take in all input up to the end.
            let is_last = is_over(&self.privacy);
            let polled_ns = clock::now_ns();
            self.poll(source, is_last)?;
            state.apply(&self.privacy);
            send(self.take_stored(), polled_ns)?;
            if let Some(raw_motion) = self.motion_origin.take_change() {
                self.rewrite_manifest(Manifest { raw_motion, ..manifest.clone() });
            }
            if is_last || self.wants_discard {
                return Ok(());
            }
            self.remind();
        }
    }

    pub fn poll(&mut self, source: &mut dyn InputSource, is_last: bool) -> Result<()> {
        let mut events = Vec::new();
        source.poll(&mut events)?;
        let from_positions = source.take_moves_from_positions();
        if self.privacy.is_focused() {
            let moves =
                events.iter().filter(|event| matches!(event.kind, EventKind::Motion { .. }));
            self.motion_origin.count(moves.count(), from_positions);
        }
        events.iter_mut().for_each(|event| self.order.enforce(event));
        self.carry_over.pads.iter_mut().for_each(|pads| pads.poll(&mut events));
        events.into_iter().for_each(|event| self.handle(event));

        let now_ns = clock::now_ns();
        let mut passed = Vec::new();
        self.hotkeys.expire(now_ns, is_last, &mut passed);
        passed.into_iter().for_each(|event| self.privacy.pass(event, &mut self.stored));
        self.privacy.tick(now_ns, &mut self.stored);
        while !self.wants_discard
            && let Some(request) = self.job.alerts.next_request()
        {
            self.obey(request, now_ns);
        }
        Ok(())
    }

    /// Does what the tray's menu asks. The menu has the focus then, so a mark is stored although
    /// the filter is closed. The curator gives it to the last step before.
    fn obey(&mut self, request: Request, t_ns: i64) {
        match request {
            Request::SetPaused(is_paused) => {
                self.privacy.set_paused(is_paused, t_ns, &mut self.stored);
                self.announce_pause(is_paused, t_ns);
            }
            Request::Mark if self.carry_over.paused_since_ns.is_some() => {
                self.job.alerts.tell(Tune::Trouble, NOT_MARKED)
            }
            Request::Mark => {
                self.stored.push(Event::at(t_ns, EventKind::Mark));
                self.job.alerts.tell(Tune::Marked, "marked");
            }
            Request::Discard => self.wants_discard = true,
        }
    }

    /// Notes in the recording that its motion is, or is not, the mouse's own counts after all.
    fn rewrite_manifest(&self, manifest: Manifest) {
        if !manifest.raw_motion {
            self.job.alerts.tell(Tune::Trouble, NOT_RAW_MOTION);
        }
        if let Err(cause) = manifest.write(self.job.out) {
            self.job.alerts.progress.warn(&format!("the recording cannot note that: {cause:#}"));
        }
    }

    /// Returns the releases and the loss of focus that must be stored when the window closes.
    pub fn lose_window(&mut self) -> Vec<Event> {
        self.handle(Event::at(clock::now_ns(), EventKind::Focus(false)));
        self.take_stored()
    }

    fn take_stored(&mut self) -> Vec<Event> {
        if let Some(mut snapshot) = self.job.feed.map(|feed| feed.lock()) {
            self.stored.iter().for_each(|event| snapshot.update(event));
        }
        std::mem::take(&mut self.stored)
    }

    fn handle(&mut self, event: Event) {
        let Job { alerts, feed, .. } = self.job;
        let t_ns = event.t_ns;
        let mut passed = Vec::new();
        let command = self.hotkeys.pass(event, &mut passed);
        passed.into_iter().for_each(|event| self.privacy.pass(event, &mut self.stored));
        match command {
            Some(Command::Pause) => self.toggle_pause(t_ns),
            Some(Command::Mark) if self.privacy.allows_frames() => {
                self.privacy.pass(Event::at(t_ns, EventKind::Mark), &mut self.stored);
                alerts.tell(Tune::Marked, "marked");
            }
            Some(Command::Mark) => alerts.tell(Tune::Trouble, NOT_MARKED),
            Some(Command::Discard) => self.wants_discard = true,
            Some(Command::Stop) => feed.iter().for_each(|feed| feed.lock().stop_pressed = true),
            Some(Command::Ignore) | None => {}
        }
    }

    fn toggle_pause(&mut self, t_ns: i64) {
        let is_paused = self.privacy.toggle_pause(t_ns, &mut self.stored);
        self.announce_pause(is_paused, t_ns);
    }

    fn announce_pause(&mut self, is_paused: bool, t_ns: i64) {
        let Job { alerts, settings, .. } = self.job;
        self.carry_over.note_pause(is_paused, t_ns, alerts);
        if is_paused {
            alerts.tell(Tune::Stopped, &format!("paused; {} resumes", settings.hotkeys.pause));
        } else if self.privacy.typing_since_ns().is_some() {
            alerts.tell(Tune::Trouble, &self.in_chat_message());
        } else {
            alerts.tell(Tune::Started, "recording again");
        }
    }

    pub fn still_paused_message(&self) -> String {
        format!("still paused; {} resumes", self.job.settings.hotkeys.pause)
    }

    fn in_chat_message(&self) -> String {
        let pause = &self.job.settings.hotkeys.pause;
        format!("not recording, as chat seems to be open; if it is closed, press {pause} twice")
    }

    /// Reports each change of focus, and reminds the tester of a long pause or chat.
    fn remind(&mut self) {
        let focused = self.privacy.is_focused();
        if std::mem::replace(&mut self.said_unfocused, !focused) == focused {
            let note =
                if focused { "the game has focus" } else { "waiting for the game to have focus" };
            self.job.alerts.progress.note(note);
        }
        let now_ns = clock::now_ns();
        let waited_ns = |since_ns: i64| now_ns - since_ns.max(self.reminded_ns);
        let reminder = match (self.carry_over.paused_since_ns, self.privacy.typing_since_ns()) {
            _ if !focused => return,
            (Some(t_ns), _) if waited_ns(t_ns) > PAUSE_REMINDER_NS => self.still_paused_message(),
            (None, Some(t_ns)) if waited_ns(t_ns) > CHAT_REMINDER_NS => self.in_chat_message(),
            _ => return,
        };
        self.reminded_ns = now_ns;
        self.job.alerts.tell(Tune::Trouble, &reminder);
    }
}

/// Keeps the times of input in the order of its arrival. Readers sort by time, and a timestamp's
/// jitter must not put a release before its press.
#[derive(Default)]
struct ArrivalOrder(Option<i64>);

impl ArrivalOrder {
    fn enforce(&mut self, event: &mut Event) {
        if event.kind.is_input() || matches!(event.kind, EventKind::Focus(_)) {
            event.t_ns = *self.0.insert(self.0.map_or(event.t_ns, |latest| latest.max(event.t_ns)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::privacy::tests::parse;

    #[test]
    fn times_never_contradict_the_order_of_arrival() {
        let mut order = ArrivalOrder::default();
        let mut events = parse("[ +KeyW c +KeyE -KeyE");
        for (event, t_ns) in events.iter_mut().zip([5, 4, 20, 9, 8]) {
            event.t_ns = t_ns;
            order.enforce(event);
        }
        assert_eq!(Vec::from_iter(events.iter().map(|event| event.t_ns)), [5, 5, 20, 9, 9]);
    }
}
