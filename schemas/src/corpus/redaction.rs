//! The rules by which private text and erased steps are kept out of a recording's files.

use serde::{Deserialize, Serialize};

use crate::profile::{Chat, Region};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Redaction {
    /// Spans whose input looks like typing are left out.
    pub typing: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub chats: Vec<Chat>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub masks: Vec<Region>,
    /// No audio is kept.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub mute: bool,
    /// The start and the end of each span that a correction erases.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub erased_ns: Vec<[i64; 2]>,
}

impl Redaction {
    pub fn from_chats_and_masks(chats: &[Chat], masks: &[Region]) -> Self {
        Self { chats: chats.to_vec(), masks: masks.to_vec(), ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The rules that remain to be applied to files which already follow `applied`.
    pub fn without(&self, applied: &Self) -> Self {
        let mut rest = self.clone();
        rest.typing &= !applied.typing;
        rest.mute &= !applied.mute;
        rest.chats.retain(|chat| !applied.chats.iter().any(|known| known.covers(chat)));
        rest.masks.retain(|mask| !applied.masks.contains(mask));
        rest.erased_ns.retain(|span| !applied.erased_ns.contains(span));
        rest
    }

    /// Adds the rules of `other` that are not yet among these.
    pub fn add(&mut self, other: &Self) {
        let new = other.without(self);
        self.typing |= new.typing;
        self.mute |= new.mute;
        self.chats.extend(new.chats);
        self.masks.extend(new.masks);
        self.erased_ns.extend(new.erased_ns);
    }
}
