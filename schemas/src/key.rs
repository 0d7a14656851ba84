//! Keys as people name them in settings.

use std::{fmt, str::FromStr};

use keycode::{KeyMap, KeyMapping};
use serde::{Deserialize, Serialize};

/// A physical key's W3C code. It is read in any case, and `T`, `1` and `Esc` are understood.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct KeyCode(String);

impl KeyCode {
    pub fn is(&self, code: &str) -> bool {
        self.0 == code
    }
}

impl FromStr for KeyCode {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wanted = match text.trim().to_lowercase().as_str() {
            "esc" => "escape".into(),
            "return" => "enter".into(),
            "/" => "slash".into(),
            digit if matches!(digit.as_bytes(), [b'0'..=b'9']) => format!("digit{digit}"),
            letter if letter.len() == 1 => format!("key{letter}"),
            name => name.to_owned(),
        };
        let keys = (1..=255).filter_map(|key| KeyMap::try_from(KeyMapping::Evdev(key)).ok()?.code);
        let code =
            keys.map(|code| code.to_string()).find(|code| code.eq_ignore_ascii_case(&wanted));
        code.map(Self).ok_or_else(|| {
            format!(
                "{text:?} is no key; name it as on a US keyboard, like T, F9, Slash or ShiftLeft"
            )
        })
    }
}

impl TryFrom<String> for KeyCode {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<KeyCode> for String {
    fn from(key: KeyCode) -> String {
        key.0
    }
}

impl fmt::Display for KeyCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.trim_start_matches("Key").trim_start_matches("Digit"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_parse_as_people_type_them() {
        let codes = ["t", "KeyT", " 7", "ESC", "/", "numpadenter", "f10"];
        let codes = codes.map(|text| text.parse::<KeyCode>().unwrap().0).join(" ");
        assert_eq!(codes, "KeyT KeyT Digit7 Escape Slash NumpadEnter F10");
        assert!("Entre".parse::<KeyCode>().unwrap_err().contains("\"Entre\" is no key"));
    }
}
