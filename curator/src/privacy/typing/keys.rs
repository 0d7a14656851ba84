//! Says what each key does in a text box, and how often games in general use it.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Letter,
    Digit,
    Punctuation,
    Space,
    Backspace,
    Tab,
    /// A key that moves the caret, or deletes ahead of it.
    Caret,
    Enter,
    Escape,
    /// A mouse button.
    Click,
    /// A function key, Control, or any key that is pressed with Control.
    Command,
}

/// Each row has keys of one class, and the share of a game's presses that each of them is expected
/// to have before anything is known of the game. The shares are rough estimates.
const ROWS: &[(Class, f32, &[&str])] = &[
    (Class::Letter, 0.14, &["KeyW"]),
    (Class::Letter, 0.08, &["KeyA", "KeyS", "KeyD"]),
    (Class::Letter, 0.02, &["KeyQ", "KeyE", "KeyR", "KeyF"]),
    (Class::Letter, 0.008, &["KeyZ", "KeyX", "KeyC"]),
    (Class::Letter, 0.005, &["KeyV", "KeyG", "KeyT", "KeyB", "KeyI", "KeyM"]),
    (Class::Letter, 0.004, &["KeyH", "KeyJ", "KeyK", "KeyL"]),
    (Class::Letter, 0.003, &["KeyU", "KeyO", "KeyP", "KeyN", "KeyY"]),
    (Class::Digit, 0.015, &["Digit1", "Digit2", "Digit3", "Digit4"]),
    (Class::Digit, 0.005, &["Digit5", "Digit6", "Digit7", "Digit8", "Digit9", "Digit0"]),
    (Class::Digit, 0.002, &["Numpad0", "Numpad1", "Numpad2", "Numpad3", "Numpad4"]),
    (Class::Digit, 0.002, &["Numpad5", "Numpad6", "Numpad7", "Numpad8", "Numpad9"]),
    (Class::Punctuation, 0.001, &["Minus", "Equal", "BracketLeft", "BracketRight", "Backslash"]),
    (Class::Punctuation, 0.001, &["Semicolon", "Quote", "Backquote", "Comma", "Period", "Slash"]),
    (Class::Punctuation, 0.001, &["IntlBackslash", "IntlRo", "IntlYen", "NumpadDecimal"]),
    (Class::Punctuation, 0.001, &["NumpadAdd", "NumpadSubtract", "NumpadMultiply", "NumpadDivide"]),
    (Class::Space, 0.1, &["Space"]),
    (Class::Backspace, 0.002, &["Backspace"]),
    (Class::Tab, 0.01, &["Tab"]),
    (Class::Caret, 0.02, &["ArrowLeft", "ArrowRight", "ArrowUp", "ArrowDown"]),
    (Class::Caret, 0.002, &["Home", "End", "Delete"]),
    (Class::Enter, 0.01, &["Enter", "NumpadEnter"]),
    (Class::Escape, 0.01, &["Escape"]),
];

/// A physical key, whatever the layout prints on it, or a mouse button.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Key {
    /// This number tells the keys of [`ROWS`] apart.
    pub id: u8,
    pub class: Class,
    pub prior_share: f32,
}

impl Key {
    pub const COUNT: usize = u8::MAX as usize + 1;
    pub const CLICK: Self = Self { id: u8::MAX, class: Class::Click, prior_share: 0.1 };
    pub const COMMAND: Self = Self { id: u8::MAX - 1, class: Class::Command, prior_share: 0.05 };

    /// Returns `None` for a key that only chooses among characters, such as Shift.
    pub fn from_code(code: &str) -> Option<Self> {
        const MODIFIERS: [&str; 9] =
            ["Shift", "Alt", "CapsLock", "NumLock", "Lang", "Kana", "Convert", "NonConvert", "Fn"];
        if MODIFIERS.iter().any(|modifier| code.starts_with(modifier)) {
            return None;
        }
        let keys = ROWS.iter().flat_map(|row| row.2.iter().map(move |name| (row, *name)));
        let mut numbered = (0..).zip(keys);
        Some(match numbered.find(|(_, (_, name))| *name == code) {
            Some((id, (&(class, prior_share, _), _))) => Self { id, class, prior_share },
            None => Self::COMMAND,
        })
    }

    pub fn is_character(self) -> bool {
        matches!(self.class, Class::Letter | Class::Digit | Class::Punctuation | Class::Space)
    }

    /// Returns whether this is one of the first six digits, which choose a weapon, spell or group.
    pub fn is_on_hotbar(self) -> bool {
        const HOTBAR: [&str; 6] = ["Digit1", "Digit2", "Digit3", "Digit4", "Digit5", "Digit6"];
        self.class == Class::Digit && HOTBAR.iter().any(|code| Self::from_code(code) == Some(self))
    }

    /// Returns whether this key may send a text box's content, or close the box.
    pub fn ends_text(self) -> bool {
        matches!(self.class, Class::Enter | Class::Escape | Class::Click)
    }

    /// Returns the probability that text goes on with this key. All letters are alike, as the
    /// layout and the language are unknown, and a password may be random.
    pub fn prob_in_text(self, previous: Option<Self>) -> f32 {
        let follows_digit = previous.is_some_and(|key| key.class == Class::Digit);
        match self.class {
            Class::Digit if follows_digit => 0.07,
            Class::Digit => 0.025,
            Class::Letter | Class::Backspace => 0.033,
            Class::Space => 0.05,
            Class::Punctuation | Class::Tab => 0.008,
            Class::Enter => 0.3,
            Class::Caret | Class::Escape | Class::Click | Class::Command => 0.002,
        }
    }
}
