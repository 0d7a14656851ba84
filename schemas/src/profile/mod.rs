//! A game's profile: how to know its window, what must never be stored, and what its keys do.

mod chat;
mod chat_tracker;
mod controls;
mod resolve;

use std::{collections::BTreeMap, path::Path, sync::LazyLock};

use serde::{Deserialize, Serialize};

pub use chat::{Chat, SentMessage};
pub use chat_tracker::ChatTracker;
use controls::{AnyOf, Bindings, Overrides, Sensitivity};
pub use controls::{Controls, WHEEL_DOWN, WHEEL_UP};
pub use resolve::{GameIdentity, resolve};

use crate::{Rect, Size, settings::read_toml};

static BUILT_IN: LazyLock<[Profile; 4]> = LazyLock::new(|| {
    [
        include_str!("../../profiles/minecraft.toml"),
        include_str!("../../profiles/minetest.toml"),
        include_str!("../../profiles/doom.toml"),
        include_str!("../../profiles/generic.toml"),
    ]
    .map(|text| toml::from_str(text).expect("the tests read these"))
});

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    pub name: String,
    /// The names of the game's executables or window classes.
    #[serde(default)]
    pub programs: Vec<String>,
    /// How the window's title begins, for a program such as `javaw` that is not always the game.
    pub title: Option<String>,
    pub build: Option<String>,
    #[serde(default)]
    pub chats: Vec<Chat>,
    #[serde(default)]
    pub masks: Vec<Region>,
    /// True for a game whose sound must not be kept, such as one with voice chat.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub mute: bool,
    /// False for a game that is played by typing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    detect_typing: Option<bool>,
    /// The built-in profile that this one extends: by default, that of the same name or program.
    extends: Option<BuiltIn>,
    degrees_per_count: Option<Sensitivity>,
    menu_keys: Option<AnyOf>,
    #[serde(default)]
    bindings: Bindings,
    /// The controls that mean something else in a menu.
    #[serde(default)]
    gui_bindings: Bindings,
    #[serde(default)]
    pub testers: BTreeMap<String, Overrides>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
struct BuiltIn(String);

impl TryFrom<String> for BuiltIn {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        if Profile::built_in(&name).is_some() {
            return Ok(Self(name));
        }
        let names = BUILT_IN.each_ref().map(|profile| &*profile.name).join(", ");
        Err(format!("{name:?} is no built-in profile; give one of {names}"))
    }
}

impl Profile {
    pub fn named(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// The profile in the file that `--game` names, or `None` if it gives only a name.
    pub fn from_argument(game: &str) -> anyhow::Result<Option<Self>> {
        let is_file =
            Path::new(game).extension().is_some_and(|end| end.eq_ignore_ascii_case("toml"));
        is_file.then(|| read_toml(game.as_ref())).transpose()
    }

    pub fn built_in(game: &str) -> Option<&'static Self> {
        BUILT_IN.iter().find(|profile| profile.is_for(game))
    }

    pub fn knows_chats(&self) -> bool {
        !self.chats.is_empty()
    }

    /// Whether the profile explicitly asks for typing to be left out.
    pub fn asks_to_detect_typing(&self) -> bool {
        self.detect_typing == Some(true)
    }

    /// Whether the curator may leave out input that looks like typing.
    pub fn detects_typing(&self) -> bool {
        self.detect_typing.unwrap_or(true)
    }

    /// Whether `game` is this profile's name or one of its programs, which is how a recording made
    /// without `--game` names its game.
    pub fn is_for(&self, game: &str) -> bool {
        self.name.to_lowercase() == game.to_lowercase() || self.describes(game, "")
    }

    fn base(&self) -> Option<&'static Self> {
        Self::built_in(self.extends.as_ref().map_or(&self.name, |built_in| &built_in.0))
    }

    /// Whether a window is this game's. A title alone never matches, as it could be a browser's tab
    /// about the game.
    pub fn describes(&self, program: &str, title: &str) -> bool {
        let plain = |name: &str| name.to_lowercase().trim_end_matches(".exe").to_owned();
        self.programs.iter().any(|known| plain(known) == plain(program))
            && self.title.iter().all(|beginning| title.starts_with(beginning))
    }
}

/// Part of a picture, as fractions of its width and height.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Edges")]
pub struct Region(Edges);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Edges {
    left: f64,
    top: f64,
    right: f64,
    bottom: f64,
}

impl TryFrom<Edges> for Region {
    type Error = &'static str;

    fn try_from(edges: Edges) -> Result<Self, Self::Error> {
        let is_span = |from: f64, to: f64| 0.0 <= from && from < to && to <= 1.0;
        (is_span(edges.left, edges.right) && is_span(edges.top, edges.bottom))
            .then_some(Self(edges))
            .ok_or("a mask's edges are fractions from 0 to 1, with left < right and top < bottom")
    }
}

impl Region {
    pub const ALL: Self = Self(Edges { left: 0.0, top: 0.0, right: 1.0, bottom: 1.0 });

    /// The part of a frame of `size` that `pixels` are, if they are on it.
    pub fn from_pixels(pixels: Rect, size: Size) -> Option<Self> {
        let Rect { left, top, right, bottom } = pixels.within(Rect::at([0, 0], size))?;
        let [left, right] = [left, right].map(|x| f64::from(x) / f64::from(size.width));
        let [top, bottom] = [top, bottom].map(|y| f64::from(y) / f64::from(size.height));
        Some(Self(Edges { left, top, right, bottom }))
    }

    /// The rectangle of every pixel that the region touches.
    pub fn in_pixels(self, size: Size) -> Rect {
        let Self(edges) = self;
        let [width, height] = [size.width, size.height].map(f64::from);
        Rect {
            left: (edges.left * width).floor() as i32,
            top: (edges.top * height).floor() as i32,
            right: (edges.right * width).ceil() as i32,
            bottom: (edges.bottom * height).ceil() as i32,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_program_must_match_and_the_title_only_narrows() {
        let profile: Profile =
            toml::from_str("name = 'mc'\nprograms = ['javaw.exe']\ntitle = 'Minecraft'").unwrap();
        assert!(profile.describes("JavaW", "Minecraft 1.21"));
        assert!(!profile.describes("javaw", "minecraft-mod – Minecraft.java"));
        assert!(!profile.describes("firefox", "Minecraft wiki"));
    }

    #[test]
    fn a_mask_in_pixels_is_refused_rather_than_masking_nothing() {
        let error = toml::from_str::<Region>("left = 0\ntop = 0\nright = 640\nbottom = 90");
        assert!(error.unwrap_err().to_string().contains("fractions from 0 to 1"));
    }
}
