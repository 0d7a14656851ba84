//! The gate that keeps off the disk whatever happens elsewhere, during a pause, or in chat.

use std::{mem::discriminant, ops::Range};

use playtrace_schemas::{
    MILLISECOND_NS,
    profile::{ChatTracker, Profile, Region},
    recording::{Event, EventKind, Pause},
};

/// Keys held through a shorter absence are held still. In a longer one, as behind a lock screen,
/// their release may have gone unheard.
const BRIEF_ABSENCE_NS: i64 = 3000 * MILLISECOND_NS;

/// Each press is stored once and has its release: closing releases whatever is down, and opening
/// presses what is down by then.
pub struct Gate {
    keeps_input: bool,
    pub chats: ChatTracker,
    /// The areas that are blacked out in every frame.
    fixed_masks: Vec<Region>,
    focused: bool,
    left_ns: i64,
    paused: bool,
    /// What must be stated again on opening: keys that are down, the cursor, and gamepads.
    standing: Vec<Event>,
    open_since_ns: Option<i64>,
    /// When it was open before that.
    spans: Vec<Range<i64>>,
}

impl Gate {
    /// The gate is closed until an event says that the game has focus.
    pub fn new(keeps_input: bool, mut chats: ChatTracker) -> Self {
        chats.observe(&Event::at(0, EventKind::Focus(false)));
        Self {
            keeps_input,
            chats,
            fixed_masks: Vec::new(),
            focused: false,
            left_ns: 0,
            paused: false,
            standing: Vec::new(),
            open_since_ns: None,
            spans: Vec::new(),
        }
    }

    /// Follows the profile's chats and applies its masks from now on, beside any that it has.
    pub fn add_profile(&mut self, profile: &Profile) {
        self.chats.add(&profile.chats);
        for mask in &profile.masks {
            if !self.fixed_masks.contains(mask) {
                self.fixed_masks.push(*mask);
            }
        }
    }

    /// The areas of the game's window that must be blacked out now.
    pub fn masks(&self) -> impl Iterator<Item = Region> {
        self.fixed_masks.iter().copied().chain(self.chats.masks())
    }

    pub fn is_focused(&self) -> bool {
        self.focused
    }

    /// Whether frames may be kept. Their source sees to the focus itself.
    pub fn shows_frames(&self) -> bool {
        !self.paused && !self.chats.is_hiding()
    }

    pub fn typing_since_ns(&self) -> Option<i64> {
        self.chats.open_since_ns()
    }

    /// Appends what to store for `event`.
    pub fn pass(&mut self, event: Event, stored: &mut Vec<Event>) {
        let t_ns = event.t_ns;
        self.tick(t_ns, stored);
        if let EventKind::Focus(focused) = event.kind {
            if !focused && self.focused {
                self.left_ns = t_ns;
            } else if focused && !self.focused {
                let was_brief = t_ns - self.left_ns < BRIEF_ABSENCE_NS;
                self.standing.retain(|old| is_pad(&old.kind) || (was_brief && old.kind.is_input()));
            }
            self.focused = focused;
            self.chats.observe(&event);
            return self.settle(t_ns, event.kind, stored);
        }
        let is_private = !self.focused || self.typing_since_ns().is_some();
        let is_secret_press =
            is_private && !is_pad(&event.kind) && event.kind.is_down() == Some(true);
        let is_news = self.keeps_input && !is_secret_press && self.remember(&event);
        let was_hiding = self.chats.is_hiding();
        self.chats.observe(&event);
        if let Some(since_ns) = self.open_since_ns.filter(|_| is_news) {
            stored.push(Event { t_ns: t_ns.max(since_ns), ..event });
        }
        match (was_hiding, self.chats.is_hiding()) {
            (false, true) => self.settle(t_ns, EventKind::Pause(Pause::Chat), stored),
            (true, false) => self.settle(t_ns, EventKind::Resume, stored),
            _ => {}
        }
    }

    pub fn tick(&mut self, now_ns: i64, stored: &mut Vec<Event>) {
        let faded_ns = self.chats.hides_until_ns().filter(|&until_ns| until_ns <= now_ns);
        self.chats.advance(now_ns);
        if let Some(t_ns) = faded_ns {
            self.settle(t_ns, EventKind::Resume, stored);
        }
    }

    /// Returns whether it is now paused. Pausing forgets a chat that was never seen to close.
    pub fn toggle_pause(&mut self, t_ns: i64, stored: &mut Vec<Event>) -> bool {
        self.paused = !self.paused;
        if self.paused {
            self.chats.assume_closed();
        }
        self.settle(
            t_ns,
            if self.paused { EventKind::Pause(Pause::Hotkey) } else { EventKind::Resume },
            stored,
        );
        self.paused
    }

    /// Closes, and returns the time from which it had been open for `length_ns` in all.
    pub fn rewind(&mut self, now_ns: i64, mut length_ns: i64) -> i64 {
        self.spans.extend(self.open_since_ns.take().map(|since_ns| since_ns..now_ns));
        while let Some(Range { start, end }) = self.spans.pop() {
            if end - start > length_ns {
                self.spans.push(start..end - length_ns);
                return end - length_ns;
            }
            length_ns -= end - start;
        }
        i64::MIN
    }

    /// Opens or closes, as is now due, with `cause` as the event that says so.
    pub fn settle(&mut self, t_ns: i64, cause: EventKind, stored: &mut Vec<Event>) {
        let again = |event: &Event, what| Event { device: event.device, ..Event::at(t_ns, what) };
        match (self.open_since_ns, self.focused && self.shows_frames()) {
            (None, true) => {
                self.open_since_ns = Some(t_ns);
                stored.push(Event::at(t_ns, cause));
                stored.extend(self.standing.iter().map(|event| again(event, event.kind.clone())));
            }
            (Some(since_ns), false) => {
                self.open_since_ns = None;
                self.spans.push(since_ns..t_ns);
                let releases =
                    self.standing.iter().filter_map(|e| Some(again(e, release_of(&e.kind)?)));
                stored.extend(releases.chain([Event::at(t_ns, cause)]));
            }
            _ => {}
        }
    }

    /// Updates `standing`. False for a repeated press, and for a release with no press.
    fn remember(&mut self, event: &Event) -> bool {
        let what = &event.kind;
        let from_its_pad = |old: &Event| is_pad(&old.kind) && old.device == event.device;
        if let Some(release) = release_of(what) {
            let is_its_press = |old: &Event| {
                release_of(&old.kind).as_ref() == Some(&release)
                    && (!is_pad(what) || from_its_pad(old))
            };
            match (self.standing.iter().position(is_its_press), what.is_down() == Some(true)) {
                (None, true) => self.standing.push(event.clone()),
                (Some(index), false) => drop(self.standing.remove(index)),
                _ => return false,
            }
            return true;
        }
        let is_replaced = |old: &Event| match (what, &old.kind) {
            (EventKind::Pad(_), _) => from_its_pad(old),
            (EventKind::PadAxis { slot, .. }, EventKind::PadAxis { slot: old_slot, .. }) => {
                slot == old_slot && from_its_pad(old)
            }
            _ => discriminant(what) == discriminant(&old.kind),
        };
        if !matches!(what, EventKind::Motion { .. } | EventKind::Wheel { .. } | EventKind::Mark) {
            self.standing.retain(|old| !is_replaced(old));
            self.standing.extend((*what != EventKind::Pad(None)).then(|| event.clone()));
        }
        true
    }
}

fn is_pad(what: &EventKind) -> bool {
    matches!(what, EventKind::Pad(_) | EventKind::PadButton { .. } | EventKind::PadAxis { .. })
}

fn release_of(what: &EventKind) -> Option<EventKind> {
    Some(match what.clone() {
        EventKind::Key { code, .. } => EventKind::Key { code, down: false },
        EventKind::Button { button, .. } => EventKind::Button { button, down: false },
        EventKind::PadButton { code, .. } => EventKind::PadButton { code, down: false },
        _ => return None,
    })
}

#[cfg(test)]
pub mod tests;
