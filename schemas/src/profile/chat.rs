//! A game's chat, as a profile describes it.

use serde::{Deserialize, Serialize};

use super::Region;
use crate::{KeyCode, SECOND_NS};

/// A text box that one of some keys opens, and one of some others closes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Chat {
    pub open: Vec<KeyCode>,
    pub close: Vec<KeyCode>,
    /// The game hides the cursor in play, and shows it in this chat and in its menus.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub shows_cursor: bool,
    /// Keys that open the chat only on some keyboard layouts. One counts if the cursor appears
    /// just after it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub may_open: Vec<KeyCode>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sent: Option<SentMessage>,
}

impl Chat {
    /// Whether following this chat hides all that following `other` would.
    pub fn covers(&self, other: &Self) -> bool {
        let is_subset =
            |some: &[KeyCode], all: &[KeyCode]| some.iter().all(|key| all.contains(key));
        is_subset(&other.open, &self.open)
            && is_subset(&other.may_open, &self.may_open)
            && is_subset(&self.close, &other.close)
            && (other.sent.is_none() || other.sent == self.sent)
    }
}

/// Where the game shows a message that was just sent, and for how long.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SentMessage {
    pub area: Region,
    seconds: Seconds,
}

impl SentMessage {
    pub fn duration_ns(&self) -> i64 {
        (self.seconds.0 * SECOND_NS as f64) as i64
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f64")]
struct Seconds(f64);

impl TryFrom<f64> for Seconds {
    type Error = &'static str;

    fn try_from(seconds: f64) -> Result<Self, Self::Error> {
        (seconds > 0.0 && seconds <= 3600.0).then_some(Self(seconds)).ok_or(
            "give a time above 0 and up to 3600 seconds; if messages stay for longer, use `masks`",
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const AREA: &str = "sent.area = { left = 0, top = 0, right = 1, bottom = 0.5 }";

    fn chat(text: &str) -> Chat {
        toml::from_str(text).unwrap()
    }

    #[test]
    fn a_chat_covers_another_only_if_it_hides_as_much() {
        let plain = chat("open = ['T']\nclose = ['Enter', 'Escape']");
        let masked =
            chat(&format!("open = ['T', 'Y']\nclose = ['Enter']\n{AREA}\nsent.seconds = 5"));
        assert!(plain.covers(&plain) && masked.covers(&plain));
        assert!(!plain.covers(&masked));
        assert!(!plain.covers(&chat("open = ['T']\nclose = ['Enter']")));
    }

    #[test]
    fn a_time_that_would_mask_nothing_is_refused() {
        for seconds in ["0", "-1", "nan"] {
            let text = format!("open = ['T']\nclose = ['Enter']\n{AREA}\nsent.seconds = {seconds}");
            assert!(toml::from_str::<Chat>(&text).unwrap_err().to_string().contains("above 0"));
        }
    }
}
