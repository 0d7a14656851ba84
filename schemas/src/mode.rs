use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize};

/// What a picture shows: the world, where the mouse turns the camera, or a menu, where it points.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Gameplay,
    Gui,
}

impl Mode {
    pub const ALL: [Mode; 2] = [Mode::Gameplay, Mode::Gui];

    pub fn gui_if(is_gui: bool) -> Self {
        if is_gui { Mode::Gui } else { Mode::Gameplay }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|mode| mode.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Mode::Gameplay => "gameplay",
            Mode::Gui => "gui",
        }
    }
}

/// One value for each mode.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PerMode<T> {
    pub gameplay: T,
    pub gui: T,
}

impl<T> PerMode<T> {
    pub fn from_fn(mut value: impl FnMut(Mode) -> T) -> Self {
        Self { gameplay: value(Mode::Gameplay), gui: value(Mode::Gui) }
    }
}

impl<T> Index<Mode> for PerMode<T> {
    type Output = T;

    fn index(&self, mode: Mode) -> &T {
        match mode {
            Mode::Gameplay => &self.gameplay,
            Mode::Gui => &self.gui,
        }
    }
}

impl<T> IndexMut<Mode> for PerMode<T> {
    fn index_mut(&mut self, mode: Mode) -> &mut T {
        match mode {
            Mode::Gameplay => &mut self.gameplay,
            Mode::Gui => &mut self.gui,
        }
    }
}
