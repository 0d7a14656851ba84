//! Simulated typists, and what they type.

use std::ops::Range;

use super::script::Script;

#[derive(Clone)]
pub struct Typist {
    pub between_keys: Range<f64>,
    pub hold: Range<f64>,
    /// For each character, the chance of a pause to think, and that of a mistake that is corrected.
    pub falters: f64,
}

/// A script, a fluent typist, a halting one, and one who hunts and pecks.
pub const TYPISTS: [Typist; 4] = [
    Typist { between_keys: 0.012..0.013, hold: 0.005..0.006, falters: 0.0 },
    Typist { between_keys: 0.07..0.25, hold: 0.05..0.12, falters: 0.02 },
    Typist { between_keys: 0.15..0.7, hold: 0.06..0.14, falters: 0.08 },
    Typist { between_keys: 0.6..2.2, hold: 0.08..0.25, falters: 0.05 },
];

#[derive(Clone, Copy, Debug)]
pub enum Text {
    /// A word with a capital or a number, or neither.
    Password,
    /// A string of 8 to 16 characters of any kind.
    RandomPassword,
    /// A name, Tab and a password.
    Login,
    Sentence,
    /// A PIN of 4 or 6 digits, on the numeric keypad.
    NumpadPin,
    /// The same PIN on the row of digits.
    Pin,
}

const WORDS: &str = "password dragon secret hunter monkey shadow sunshine welcome freedom master \
    letmein football princess qwerty summer charlie swordfish trustno whatever starwars access \
    flower cheese ranger coffee banana jessica michael passwort soleil contrasena wizard garden \
    meet me at the old bridge when you are ready my address is near station call tomorrow";

impl Text {
    pub const ALL: [Self; 6] = [
        Self::Password,
        Self::RandomPassword,
        Self::Login,
        Self::Sentence,
        Self::NumpadPin,
        Self::Pin,
    ];

    fn invent(self, script: &mut Script) -> String {
        let words: Vec<_> = WORDS.split_whitespace().collect();
        let long_words: Vec<_> = words.iter().copied().filter(|word| word.len() >= 6).collect();
        match self {
            Self::Password => {
                let mut word = script.any(&long_words).to_owned();
                if script.chance(0.4) {
                    word[..1].make_ascii_uppercase();
                }
                word + script.any(&["", "1", "2", "123", "99", "2024", "!", "7!"])
            }
            Self::RandomPassword => {
                let characters: Vec<_> = ('!'..='~').collect();
                (0..script.any(&[8, 10, 12, 16])).map(|_| script.any(&characters)).collect()
            }
            Self::Login => format!("{}\t{}", script.any(&words), Self::Password.invent(script)),
            Self::Sentence => {
                let length = script.any(&[3, 5, 12]);
                (0..length).map(|_| script.any(&words)).collect::<Vec<_>>().join(" ")
            }
            Self::NumpadPin | Self::Pin => {
                let digits: Vec<_> = ('0'..='9').collect();
                (0..script.any(&[4, 6])).map(|_| script.any(&digits)).collect()
            }
        }
    }
}

/// Returns a character's key on a US keyboard, and whether it needs Shift.
pub fn key_for(character: char) -> (String, bool) {
    const SIGNS: [(&str, &str); 13] = [
        ("Minus", "-_"),
        ("Equal", "=+"),
        ("BracketLeft", "[{"),
        ("BracketRight", "]}"),
        ("Backslash", "\\|"),
        ("Semicolon", ";:"),
        ("Quote", "'\""),
        ("Backquote", "`~"),
        ("Comma", ",<"),
        ("Period", ".>"),
        ("Slash", "/?"),
        ("Space", " "),
        ("Tab", "\t"),
    ];
    if character.is_ascii_alphabetic() {
        return (format!("Key{}", character.to_ascii_uppercase()), character.is_uppercase());
    }
    if let Some(index) = "0123456789)!@#$%^&*(".find(character) {
        return (format!("Digit{}", index % 10), index >= 10);
    }
    let (code, signs) = SIGNS.iter().find(|(_, signs)| signs.contains(character)).unwrap();
    (code.to_string(), !signs.starts_with(character))
}

impl Typist {
    pub fn write(&self, script: &mut Script, text: &str, on_numpad: bool) {
        for character in text.chars() {
            if script.chance(self.falters) {
                script.wait(2.0..6.0);
            }
            if script.chance(self.falters) {
                let wrong = script.any(&["KeyE", "KeyS", "KeyN", "KeyO"]);
                self.press(script, wrong);
                self.press(script, "Backspace");
            }
            let (code, is_shifted) = key_for(character);
            if is_shifted {
                script.hold("ShiftLeft", self.hold.end..2.0 * self.hold.end);
                script.wait(self.hold.clone());
            }
            self.press(script, &if on_numpad { code.replace("Digit", "Numpad") } else { code });
        }
    }

    pub fn press(&self, script: &mut Script, code: &str) {
        script.hold(code, self.hold.start..self.hold.end.min(self.between_keys.start));
        script.wait(self.between_keys.clone());
    }

    /// Opens a box, types in it, and closes it. Returns the time for which the text is in the box.
    pub fn fill_box(&self, script: &mut Script, text: Text) -> Range<f64> {
        script.wait(0.1..1.0);
        let opening = script.any(&["left", "left", "Enter", "KeyT"]);
        if opening == "left" {
            script.move_mouse(0.3..1.0);
        }
        script.tap(opening, 0.3..2.0);
        let content = text.invent(script);
        let start = script.now;
        self.write(script, &content, matches!(text, Text::NumpadPin));
        let closing = script.any(&["Enter", "Enter", "Enter", "left", "Escape"]);
        if closing != "Enter" {
            script.wait(0.2..4.0);
        }
        if closing == "left" {
            script.move_mouse(0.3..1.0);
        }
        let in_box = start..script.now;
        script.tap(closing, 0.3..1.5);
        let first = script.inputs.iter().map(|input| input.0).find(|&at| at >= start);
        first.unwrap_or(start)..in_box.end
    }
}
