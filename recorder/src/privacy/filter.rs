//! Keeps off the disk whatever happens in other windows, during a pause, or in chat.

use std::{mem::discriminant, ops::Range};

use playtrace_schemas::{
    MILLISECOND_NS,
    profile::{ChatTracker, Profile, Region},
    recording::{Event, EventKind, Pause},
};

/// Keys stay held through a shorter loss of focus. During a longer one, such as behind a lock
/// screen, their release may have gone unheard.
const BRIEF_ABSENCE_NS: i64 = 3000 * MILLISECOND_NS;

/// Decides which events are stored. It is open while the game has focus, with no pause and no chat.
///
/// Each press is stored once and has its release: closing releases whatever is down, and opening
/// presses whatever is down by then.
#[derive(Default)]
pub struct PrivacyFilter {
    keeps_input: bool,
    pub chats: ChatTracker,
    /// The areas that are blacked out in every frame.
    fixed_masks: Vec<Region>,
    focused: bool,
    focus_lost_ns: i64,
    paused: bool,
    /// The state that is stored again on opening: keys that are down, the cursor, and gamepads.
    held: Vec<Event>,
    open_since_ns: Option<i64>,
    /// The earlier spans of time in which the filter was open.
    spans: Vec<Range<i64>>,
}

impl PrivacyFilter {
    /// The filter is closed until an event says that the game has focus.
    pub fn new(keeps_input: bool, mut chats: ChatTracker) -> Self {
        chats.observe(&Event::at(0, EventKind::Focus(false)));
        Self { keeps_input, chats, ..Self::default() }
    }

    /// Adds the profile's chats and masks to those that the filter already has.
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

    /// Whether frames may be stored. The source of frames checks the focus itself.
    pub fn allows_frames(&self) -> bool {
        !self.paused && !self.chats.is_hiding()
    }

    pub fn typing_since_ns(&self) -> Option<i64> {
        self.chats.open_since_ns()
    }

    /// Appends to `stored` whatever may be stored because of `event`.
    pub fn pass(&mut self, event: Event, stored: &mut Vec<Event>) {
        let t_ns = event.t_ns;
        self.tick(t_ns, stored);
        if let EventKind::Focus(focused) = event.kind {
            if !focused && self.focused {
                self.focus_lost_ns = t_ns;
            } else if focused && !self.focused {
                let was_brief = t_ns - self.focus_lost_ns < BRIEF_ABSENCE_NS;
                self.held.retain(|old| is_pad(&old.kind) || (was_brief && old.kind.is_input()));
            }
            self.focused = focused;
            self.chats.observe(&event);
            return self.update_state(t_ns, event.kind, stored);
        }
        let is_private = !self.focused || self.typing_since_ns().is_some();
        let is_secret_press =
            is_private && !is_pad(&event.kind) && event.kind.is_down() == Some(true);
        let is_new = self.keeps_input && !is_secret_press && self.track(&event);
        let was_hiding = self.chats.is_hiding();
        self.chats.observe(&event);
        if let Some(since_ns) = self.open_since_ns.filter(|_| is_new) {
            stored.push(Event { t_ns: t_ns.max(since_ns), ..event });
        }
        match (was_hiding, self.chats.is_hiding()) {
            (false, true) => self.update_state(t_ns, EventKind::Pause(Pause::Chat), stored),
            (true, false) => self.update_state(t_ns, EventKind::Resume, stored),
            _ => {}
        }
    }

    /// Resumes if a closed chat has faded from the screen by `now_ns`.
    pub fn tick(&mut self, now_ns: i64, stored: &mut Vec<Event>) {
        let faded_ns = self.chats.hides_until_ns().filter(|&until_ns| until_ns <= now_ns);
        self.chats.advance(now_ns);
        if let Some(t_ns) = faded_ns {
            self.update_state(t_ns, EventKind::Resume, stored);
        }
    }

    /// Returns whether the recording is now paused. Pausing forgets a chat that was left open.
    pub fn toggle_pause(&mut self, t_ns: i64, stored: &mut Vec<Event>) -> bool {
        if !self.paused {
            self.chats.assume_closed();
        }
        self.set_paused(!self.paused, t_ns, stored);
        self.paused
    }

    /// Pauses or resumes, and leaves a chat open if it is.
    pub fn set_paused(&mut self, paused: bool, t_ns: i64, stored: &mut Vec<Event>) {
        self.paused = paused;
        let cause = if paused { EventKind::Pause(Pause::Hotkey) } else { EventKind::Resume };
        self.update_state(t_ns, cause, stored);
    }

    /// Closes the filter, and returns the time at which its last `length_ns` of being open began.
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

    /// Opens or closes the filter if that is due, and stores `cause` as the event that says so.
    pub fn update_state(&mut self, t_ns: i64, cause: EventKind, stored: &mut Vec<Event>) {
        let restate = |event: &Event, kind| Event { device: event.device, ..Event::at(t_ns, kind) };
        match (self.open_since_ns, self.focused && self.allows_frames()) {
            (None, true) => {
                self.open_since_ns = Some(t_ns);
                stored.push(Event::at(t_ns, cause));
                stored.extend(self.held.iter().map(|event| restate(event, event.kind.clone())));
            }
            (Some(since_ns), false) => {
                self.open_since_ns = None;
                self.spans.push(since_ns..t_ns);
                for event in &self.held {
                    stored.extend(to_release(&event.kind).map(|release| restate(event, release)));
                }
                stored.push(Event::at(t_ns, cause));
            }
            _ => {}
        }
    }

    /// Updates `held`. Returns false for a repeated press, and for a release with no press.
    fn track(&mut self, event: &Event) -> bool {
        let kind = &event.kind;
        let is_same_pad = |old: &Event| is_pad(&old.kind) && old.device == event.device;
        if let Some(release) = to_release(kind) {
            let is_same_button = |old: &Event| {
                to_release(&old.kind).as_ref() == Some(&release)
                    && (!is_pad(kind) || is_same_pad(old))
            };
            match (self.held.iter().position(is_same_button), kind.is_down() == Some(true)) {
                (None, true) => self.held.push(event.clone()),
                (Some(index), false) => drop(self.held.remove(index)),
                _ => return false,
            }
            return true;
        }
        let is_replaced = |old: &Event| match (kind, &old.kind) {
            (EventKind::Pad(_), _) => is_same_pad(old),
            (EventKind::PadAxis { slot, .. }, EventKind::PadAxis { slot: old_slot, .. }) => {
                slot == old_slot && is_same_pad(old)
            }
            _ => discriminant(kind) == discriminant(&old.kind),
        };
        if !matches!(kind, EventKind::Motion { .. } | EventKind::Wheel { .. } | EventKind::Mark) {
            self.held.retain(|old| !is_replaced(old));
            self.held.extend((*kind != EventKind::Pad(None)).then(|| event.clone()));
        }
        true
    }
}

fn is_pad(kind: &EventKind) -> bool {
    matches!(kind, EventKind::Pad(_) | EventKind::PadButton { .. } | EventKind::PadAxis { .. })
}

fn to_release(kind: &EventKind) -> Option<EventKind> {
    Some(match kind.clone() {
        EventKind::Key { code, .. } => EventKind::Key { code, down: false },
        EventKind::Button { button, .. } => EventKind::Button { button, down: false },
        EventKind::PadButton { code, .. } => EventKind::PadButton { code, down: false },
        _ => return None,
    })
}
