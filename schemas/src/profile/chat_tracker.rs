//! Follows a game's chats through its events, to say when nothing may be kept and what to mask.
//!
//! The recorder runs this on live input, and the curator on recordings that were made without it.

use super::{Chat, Region};
use crate::{
    KeyCode, MILLISECOND_NS, SECOND_NS,
    event::{Event, EventKind, Pause},
};

/// A game goes on showing its text box for a few frames after closing it.
const FADE_NS: i64 = 400 * MILLISECOND_NS;
/// A slow game closes its chat late, and hides the cursor when it does. The wait for that has a
/// limit, because a command may have opened a menu.
const MAX_CLOSING_NS: i64 = 5 * SECOND_NS;
/// The cursor must appear this soon after a key of `may_open`.
const MAX_OPENING_NS: i64 = SECOND_NS;
/// A mouse that moves after the cursor has been hidden for this long is turning the camera.
const MOUSE_LOOK_NS: i64 = 2 * SECOND_NS;
/// A key that is held for longer than this is not being typed.
const MAX_KEYSTROKE_NS: i64 = 700 * MILLISECOND_NS;
/// Letters that are held for this long in all would repeat 300 times, which no message does.
const MAX_HELD_NS: i64 = 10 * SECOND_NS;
/// A longer time with no news is a suspend or a gap, in which a message may not have aged.
const MAX_TICK_NS: i64 = SECOND_NS;

#[derive(Clone, Debug, Default)]
pub struct ChatTracker {
    chats: Vec<TrackedChat>,
    now_ns: Option<i64>,
    lacks_focus: bool,
    cursor: Cursor,
    /// The keys that are down, each with the time of its press.
    held: Vec<(String, i64)>,
    /// The events are from a recorder that has left a chat out, so its closing key is missing.
    in_recorded_chat: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Cursor {
    #[default]
    Unknown,
    Shown,
    HiddenSince(i64),
}

#[derive(Clone, Debug)]
struct TrackedChat {
    chat: Chat,
    state: State,
    /// How much more play it takes for the last message to leave the screen.
    message_left_ns: i64,
}

#[derive(Clone, Copy, Debug)]
enum State {
    Closed,
    /// The chat is taken for closed, unless the cursor appears before this time.
    Doubtful {
        until_ns: i64,
    },
    Open(OpenChat),
    Closing {
        closed_ns: i64,
        until_ns: i64,
        follows_cursor: bool,
    },
}

#[derive(Clone, Copy, Debug)]
struct OpenChat {
    since_ns: i64,
    /// The cursor was hidden when the chat opened, so it will be hidden again when it closes.
    follows_cursor: bool,
    has_shown_cursor: bool,
    /// The total length of the presses that were too long to be typing.
    held_ns: i64,
}

impl ChatTracker {
    pub fn new(chats: &[Chat]) -> Self {
        let mut tracker = Self::default();
        tracker.add(chats);
        tracker
    }

    /// Follows these chats too, from now on.
    pub fn add(&mut self, chats: &[Chat]) {
        for chat in chats {
            if !self.chats.iter().any(|known| known.chat == *chat) {
                let chat = chat.clone();
                self.chats.push(TrackedChat { chat, state: State::Closed, message_left_ns: 0 });
            }
        }
    }

    /// The keys that are sure to open a chat.
    pub fn opening_keys(&self) -> impl Iterator<Item = &KeyCode> {
        self.chats.iter().flat_map(|tracked| &tracked.chat.open)
    }

    /// Whether a chat is open or still fading, so that neither input nor pictures may be kept.
    pub fn is_hiding(&self) -> bool {
        self.hides_until_ns().is_some()
    }

    /// When the hiding will end if no other event comes. That is `i64::MAX` while a chat is open.
    pub fn hides_until_ns(&self) -> Option<i64> {
        let until_ns = |tracked: &TrackedChat| match tracked.state {
            State::Open(_) => Some(i64::MAX),
            State::Closing { until_ns, .. } => Some(until_ns),
            State::Closed | State::Doubtful { .. } => None,
        };
        self.chats.iter().filter_map(until_ns).max()
    }

    pub fn open_since_ns(&self) -> Option<i64> {
        let since_ns = |tracked: &TrackedChat| match tracked.state {
            State::Open(open) => Some(open.since_ns),
            _ => None,
        };
        self.chats.iter().filter_map(since_ns).min()
    }

    /// The areas in which a message that was sent may be on screen.
    pub fn masks(&self) -> impl Iterator<Item = Region> {
        let shown = self.chats.iter().filter(|tracked| tracked.message_left_ns > 0);
        shown.filter_map(|tracked| Some(tracked.chat.sent?.area))
    }

    /// Lets time pass. Call this for each picture, before asking what to do with it.
    pub fn advance(&mut self, now_ns: i64) {
        let before_ns = self.now_ns.unwrap_or(now_ns);
        self.now_ns = Some(now_ns.max(before_ns));
        let elapsed_ns = now_ns.saturating_sub(before_ns).clamp(0, MAX_TICK_NS);
        for tracked in &mut self.chats {
            // A game that is paused, in a menu or in the background keeps its messages up.
            let in_menu = tracked.chat.shows_cursor && self.cursor == Cursor::Shown;
            match tracked.state {
                State::Closed | State::Doubtful { .. } if !self.lacks_focus && !in_menu => {
                    tracked.message_left_ns = (tracked.message_left_ns - elapsed_ns).max(0);
                }
                State::Closing { until_ns, .. } if until_ns <= now_ns => {
                    tracked.state = State::Closed;
                }
                _ => {}
            }
        }
    }

    /// Takes in the next event. The game has focus until an event says otherwise.
    pub fn observe(&mut self, event: &Event) {
        let t_ns = event.t_ns;
        self.advance(t_ns);
        if event.kind.starts_recording() == Some(true) && std::mem::take(&mut self.in_recorded_chat)
        {
            self.assume_closed();
        }
        match &event.kind {
            EventKind::Focus(focused) => {
                self.lacks_focus = !focused;
                self.held.clear();
                if let Cursor::HiddenSince(since_ns) = &mut self.cursor {
                    *since_ns = t_ns;
                }
            }
            EventKind::Resume => self.lacks_focus = false,
            EventKind::Pause(Pause::Chat) => self.in_recorded_chat = true,
            _ if self.lacks_focus => {}
            EventKind::Key { code, down: true } => self.press(code, t_ns),
            EventKind::Key { code, down: false } => self.release(code, t_ns),
            EventKind::Cursor(image) => self.set_cursor(image.is_some(), t_ns),
            EventKind::Motion { .. } => self.move_mouse(t_ns),
            _ => {}
        }
    }

    /// Ends every open chat, whose closing went unseen. A message may have been sent from it.
    pub fn assume_closed(&mut self) {
        for tracked in &mut self.chats {
            if matches!(tracked.state, State::Open(_)) {
                tracked.send();
            }
            tracked.state = State::Closed;
        }
    }

    fn press(&mut self, code: &str, t_ns: i64) {
        // A key that repeats can open a chat, and can close one, so every press counts.
        if !self.held.iter().any(|(held, _)| held == code) {
            self.held.push((code.into(), t_ns));
        }
        self.chats.iter_mut().for_each(|tracked| tracked.press(code, t_ns, self.cursor));
    }

    fn release(&mut self, code: &str, t_ns: i64) {
        let Some(index) = self.held.iter().position(|(held, _)| held == code) else { return };
        let (_, pressed_ns) = self.held.swap_remove(index);
        let held_ns = t_ns.saturating_sub(pressed_ns);
        // Typists do hold Shift, Backspace and the sideways arrows.
        if held_ns <= MAX_KEYSTROKE_NS || !(code.starts_with("Key") || code == "ArrowUp") {
            return;
        }
        for tracked in &mut self.chats {
            if let State::Open(open) = &mut tracked.state
                && pressed_ns > open.since_ns
                && !(tracked.chat.shows_cursor && self.cursor == Cursor::Shown)
            {
                open.held_ns = open.held_ns.saturating_add(held_ns);
                if open.held_ns >= MAX_HELD_NS {
                    tracked.state = State::Closed;
                }
            }
        }
    }

    fn set_cursor(&mut self, is_shown: bool, t_ns: i64) {
        let was_shown = self.cursor == Cursor::Shown;
        if self.cursor != Cursor::Unknown && is_shown == was_shown {
            return;
        }
        self.cursor = if is_shown { Cursor::Shown } else { Cursor::HiddenSince(t_ns) };
        for tracked in &mut self.chats {
            match &mut tracked.state {
                State::Doubtful { until_ns } if is_shown && t_ns <= *until_ns => {
                    tracked.state = State::Open(OpenChat {
                        since_ns: t_ns,
                        follows_cursor: true,
                        has_shown_cursor: true,
                        held_ns: 0,
                    });
                }
                State::Open(open) => open.has_shown_cursor |= is_shown,
                State::Closing { closed_ns, until_ns, follows_cursor: true } => {
                    let latest_ns = closed_ns.saturating_add(MAX_CLOSING_NS);
                    *until_ns = if is_shown { latest_ns } else { t_ns.saturating_add(FADE_NS) };
                }
                _ => {}
            }
        }
    }

    /// Mouse look ends a chat that never opened, as when its key was pressed in a menu.
    fn move_mouse(&mut self, t_ns: i64) {
        let Cursor::HiddenSince(hidden_ns) = self.cursor else { return };
        for tracked in self.chats.iter_mut().filter(|tracked| tracked.chat.shows_cursor) {
            if let State::Open(open) = tracked.state
                && t_ns.saturating_sub(hidden_ns.max(open.since_ns)) >= MOUSE_LOOK_NS
            {
                // A game that has not shown the cursor may have hung, and open the chat later.
                tracked.state = match open.has_shown_cursor {
                    true => State::Closed,
                    false => State::Doubtful { until_ns: t_ns.saturating_add(MAX_HELD_NS) },
                };
            }
        }
    }
}

impl TrackedChat {
    fn press(&mut self, code: &str, t_ns: i64, cursor: Cursor) {
        let is_among = |keys: &[KeyCode]| keys.iter().any(|key| key.is(code));
        let is_hidden = matches!(cursor, Cursor::HiddenSince(_));
        match self.state {
            State::Open(OpenChat { follows_cursor, .. }) => {
                let closes = is_among(&self.chat.close);
                let cancels = code == "Escape" || is_among(&self.chat.open);
                if matches!(code, "Enter" | "NumpadEnter") || (closes && !cancels) {
                    self.send();
                }
                if closes {
                    let wait_ns =
                        if follows_cursor && !is_hidden { MAX_CLOSING_NS } else { FADE_NS };
                    let until_ns = t_ns.saturating_add(wait_ns);
                    self.state = State::Closing { closed_ns: t_ns, until_ns, follows_cursor };
                }
            }
            _ if is_among(&self.chat.open) => {
                self.state = State::Open(OpenChat {
                    since_ns: t_ns,
                    follows_cursor: self.chat.shows_cursor && is_hidden,
                    has_shown_cursor: cursor == Cursor::Shown,
                    held_ns: 0,
                });
            }
            State::Closed | State::Doubtful { .. } if is_among(&self.chat.may_open) => {
                self.state = State::Doubtful { until_ns: t_ns.saturating_add(MAX_OPENING_NS) };
            }
            State::Doubtful { .. } if code == "Escape" => self.state = State::Closed,
            _ => {}
        }
    }

    fn send(&mut self) {
        self.message_left_ns = self.chat.sent.map_or(0, |sent| sent.duration_ns());
    }
}

#[cfg(test)]
mod tests;
