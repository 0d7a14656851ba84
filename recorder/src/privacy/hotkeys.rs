//! Takes hotkeys out of the input before it can be stored. The game still sees them.

use std::fmt;

use anyhow::{Result, ensure};
use playtrace_schemas::{
    KeyCode, MILLISECOND_NS,
    recording::{Event, EventKind},
};
use serde::Deserialize;

/// A modifier waits this long for the rest of a hotkey. Held for longer, it is part of the play.
const MAX_CHORD_NS: i64 = 1400 * MILLISECOND_NS;
/// Each modifier's name as people write it, and the prefix of its key codes.
const MODIFIERS: [(&str, &str); 5] = [
    ("Ctrl", "Control"),
    ("LeftAlt", "AltLeft"),
    ("Shift", "Shift"),
    ("Alt", "Alt"),
    ("Meta", "Meta"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    Pause,
    Mark,
    Discard,
    /// This stops a model that plays, and is no hotkey otherwise.
    Stop,
    /// This hides Ctrl-C where even the terminal's input is stored.
    Ignore,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Hotkeys {
    pub pause: Chord,
    pub mark: Chord,
    pub discard: Chord,
    pub stop: Chord,
}

impl Default for Hotkeys {
    /// No built-in game uses these keys. Each uses Ctrl or Shift, while Alt by itself does nothing in
    /// any: Doom only changes a turn into a strafe. A hotkey must type no letter, since a pause in
    /// mid-chat would expose the chat. Many layouts type with the right Alt, and a Mac with either.
    fn default() -> Self {
        let modifier = if cfg!(target_os = "macos") { "Ctrl+LeftAlt" } else { "LeftAlt" };
        let keys = ["U", "Y", "Shift+Backspace", "Shift+U"];
        let [pause, mark, discard, stop] = keys.map(|keys| chord(&format!("{modifier}+{keys}")));
        Self { pause, mark, discard, stop }
    }
}

impl Hotkeys {
    pub fn check(&self) -> Result<()> {
        let Self { pause, mark, discard, .. } = self;
        let are_distinct = pause != mark && mark != discard && discard != pause;
        ensure!(are_distinct, "two hotkeys are the same; change one");
        Ok(())
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Chord {
    /// Indices into [`MODIFIERS`], in order.
    modifiers: Vec<usize>,
    key: KeyCode,
}

impl Chord {
    /// Whether pressing `code` while the keys in `down` are held completes this chord.
    pub fn is_completed(&self, code: &str, down: &[String]) -> bool {
        let is_down = |&index: &usize| down.iter().any(|held| held.starts_with(MODIFIERS[index].1));
        self.key.is(code) && self.modifiers.iter().all(is_down)
    }

    fn uses(&self, modifier: &str) -> bool {
        self.modifiers.iter().any(|&index| modifier.starts_with(MODIFIERS[index].1))
    }
}

impl TryFrom<String> for Chord {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let mut parts = text.rsplit('+').map(str::trim);
        let key = parts.next().unwrap_or_default().parse()?;
        let index = |part: &str| {
            let is_part = |name: &str| name.eq_ignore_ascii_case(part);
            let found =
                MODIFIERS.iter().position(|(name, prefix)| is_part(name) || is_part(prefix));
            found.ok_or(format!("{part:?} is not Ctrl, Shift, Alt, LeftAlt or Meta"))
        };
        let mut modifiers = parts.map(index).collect::<Result<Vec<_>, _>>()?;
        modifiers.sort_unstable();
        Ok(Self { modifiers, key })
    }
}

impl fmt::Display for Chord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.modifiers.iter().try_for_each(|&index| write!(f, "{}+", MODIFIERS[index].0))?;
        self.key.fmt(f)
    }
}

fn chord(text: &str) -> Chord {
    text.to_owned().try_into().expect("the built-in hotkeys are well formed")
}

#[derive(Default)]
pub struct HotkeyFilter {
    /// The chords with the most modifiers come first.
    chords: Vec<(Chord, Command)>,
    focused: bool,
    /// The keys that are down, by device, so that a model cannot release the user's keys.
    down: Vec<(Option<u16>, String)>,
    /// Presses of modifiers, which may yet turn out to begin a hotkey.
    pending: Vec<Event>,
    /// Presses that did begin one. If a key is still down at its event's new time, it is played.
    consumed: Vec<Event>,
}

impl HotkeyFilter {
    pub fn new(hotkeys: &Hotkeys, hide_ctrl_c: bool, can_stop: bool) -> Self {
        let Hotkeys { pause, mark, discard, stop } = hotkeys.clone();
        let mut chords =
            vec![(pause, Command::Pause), (mark, Command::Mark), (discard, Command::Discard)];
        chords.splice(..0, can_stop.then_some((stop, Command::Stop)));
        chords.extend(hide_ctrl_c.then(|| (chord("Ctrl+C"), Command::Ignore)));
        chords.sort_by_key(|(chord, _)| std::cmp::Reverse(chord.modifiers.len()));
        Self { chords, ..Self::default() }
    }

    /// Appends to `passed` what may now be stored, and returns the hotkey that `event` completes.
    /// The release of a hotkey's key is passed on; the privacy filter saw no press, and drops it.
    pub fn pass(&mut self, event: Event, passed: &mut Vec<Event>) -> Option<Command> {
        match &event.kind {
            EventKind::Focus(focused) => {
                passed.append(&mut self.pending);
                self.focused = *focused;
                self.down.clear();
                self.consumed.clear();
            }
            EventKind::Key { .. } if !self.focused => {}
            EventKind::Key { code, down: false } => {
                self.down.retain(|held| (held.0, &held.1) != (event.device, code));
                self.consumed.retain(|press| key_code(press) != code);
                passed.extend(self.pending.extract_if(.., |press| key_code(press) == code));
            }
            EventKind::Key { code, .. } if self.down.contains(&(event.device, code.clone())) => {
                return None;
            }
            EventKind::Key { code, .. } => {
                self.down.push((event.device, code.clone()));
                let down: Vec<String> = self.down.iter().map(|(_, code)| code.clone()).collect();
                let completed =
                    self.chords.iter().find(|(chord, _)| chord.is_completed(code, &down));
                if let Some((chord, command)) = completed {
                    let used = self.pending.extract_if(.., |press| chord.uses(key_code(press)));
                    self.consumed.extend(used);
                    let expiry_ns = event.t_ns + MAX_CHORD_NS;
                    self.consumed.iter_mut().for_each(|press| press.t_ns = expiry_ns);
                    passed.append(&mut self.pending);
                    return Some(*command);
                }
                if self.chords.iter().any(|(chord, _)| chord.uses(code)) {
                    self.pending.push(event);
                    return None;
                }
                passed.append(&mut self.pending);
            }
            _ => {}
        }
        passed.push(event);
        None
    }

    /// Appends the modifiers that have waited too long by `now_ns`. At the `end`, none waits on.
    pub fn expire(&mut self, now_ns: i64, end: bool, passed: &mut Vec<Event>) {
        let is_due = |press: &mut Event| end || now_ns - press.t_ns > MAX_CHORD_NS;
        passed.extend(self.pending.extract_if(.., is_due));
        passed.extend(self.consumed.extract_if(.., |press| press.t_ns < now_ns));
    }
}

fn key_code(press: &Event) -> &str {
    if let EventKind::Key { code, .. } = &press.kind { code } else { "" }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::privacy::tests::{parse, spell};

    fn with_two_modifiers() -> Hotkeys {
        let [pause, mark, discard, stop] =
            ["P", "B", "Backspace", "X"].map(|key| chord(&format!("Ctrl+Shift+{key}")));
        Hotkeys { pause, mark, discard, stop }
    }

    #[test]
    fn no_built_in_game_uses_the_key_of_a_default_hotkey() {
        // These are each game's default keys in play, with the toggles that no profile names.
        let minetest = "W A S D Space E Q I T Slash Period R K P J H N B M V Z C Equal Minus";
        let minecraft = "W A S D Space E Q F T Slash Tab L P C X G B";
        let crispy_doom =
            "W A S D Space Comma Period T G I B R F M C O Tab Equal Minus Pause Enter";
        let Hotkeys { pause, mark, discard, stop } = Hotkeys::default();
        for used in [minetest, minecraft, crispy_doom].iter().flat_map(|keys| keys.split(' ')) {
            let used: KeyCode = used.parse().unwrap();
            assert!(
                [&pause, &mark, &discard, &stop].iter().all(|chord| chord.key != used),
                "{used}"
            );
        }
    }

    #[test]
    fn a_letter_that_is_typed_with_the_right_alt_is_no_hotkey() {
        let completes = |alt: &str| Hotkeys::default().pause.is_completed("KeyU", &[alt.into()]);
        assert!(completes("AltLeft") && !completes("AltRight"));
    }

    /// Events are 100 ms apart, and commands are spelt as they fire.
    fn filtered(story: &str) -> String {
        let mut filter = HotkeyFilter::new(&with_two_modifiers(), true, false);
        let mut words = Vec::new();
        for event in parse(story) {
            let mut passed = Vec::new();
            filter.expire(event.t_ns, false, &mut passed);
            let command = filter.pass(event, &mut passed);
            words.extend(passed.iter().map(spell));
            words.extend(command.map(|command| format!("{command:?}")));
        }
        words.join(" ")
    }

    #[test]
    fn no_press_of_a_hotkey_passes_and_holding_it_fires_once() {
        assert_eq!(filtered("[ +KeyW +ControlLeft +ShiftRight ~ +KeyB +KeyB"), "[ +KeyW ~ Mark");
        assert_eq!(filtered("[ +ControlLeft +KeyC"), "[ Ignore");
    }

    #[test]
    fn modifiers_that_are_played_pass_before_what_follows_them() {
        assert_eq!(filtered("[ +ShiftLeft -ShiftLeft"), "[ +ShiftLeft -ShiftLeft");
        assert_eq!(filtered("[ +ShiftLeft +KeyP"), "[ +ShiftLeft +KeyP");
        assert_eq!(filtered("[ +ShiftLeft ]"), "[ +ShiftLeft ]");
        let sneaking = filtered(&format!("[ +ShiftLeft{} +ControlLeft +KeyP", " ~".repeat(15)));
        assert!(sneaking.ends_with("~ +ShiftLeft ~ Pause"), "{sneaking}");
    }

    #[test]
    fn a_modifier_that_stays_down_long_after_its_hotkey_is_played() {
        let story =
            format!("[ +ShiftLeft +ControlLeft +KeyB -KeyB -ControlLeft{}", " ~".repeat(15));
        let passed = filtered(&story);
        assert!(passed.contains("~ +ShiftLeft ~") && !passed.contains("+Control"), "{passed}");
    }

    #[test]
    fn hotkeys_do_nothing_in_other_windows() {
        assert!(!filtered("] +ControlLeft +ShiftLeft +Backspace").contains("Discard"));
    }

    #[test]
    fn a_model_that_holds_or_lets_go_of_its_keys_cannot_spoil_the_stop_hotkey() {
        let mut filter = HotkeyFilter::new(&with_two_modifiers(), false, true);
        let events = parse("[ +KeyX +ControlLeft +ShiftLeft -ShiftLeft +KeyX");
        let devices = [1, 1, 2, 2, 1, 2];
        let pass = |(event, id)| filter.pass(Event { device: Some(id), ..event }, &mut Vec::new());
        let commands = events.into_iter().zip(devices).map(pass);
        assert_eq!(commands.last(), Some(Some(Command::Stop)));
    }
}
