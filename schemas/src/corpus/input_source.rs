//! Where a step's input came from. Every reader of the input columns must tell these apart.

use std::ops::{Index, IndexMut};

use serde::Serialize;

use super::flag;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum InputSource {
    /// A recorder or an engine logged what the player did.
    Logged,
    /// A model guessed it from the pictures.
    Inferred,
    /// Nobody knows it. The input columns are empty, which does not mean that the player was idle.
    Missing,
}

impl InputSource {
    pub const ALL: [Self; 3] = [Self::Logged, Self::Inferred, Self::Missing];

    pub fn from_flags(has_flag: impl Fn(&str) -> bool) -> Self {
        if has_flag(flag::MISSING_INPUT) {
            Self::Missing
        } else if has_flag(flag::INFERRED_INPUT) {
            Self::Inferred
        } else {
            Self::Logged
        }
    }
}

/// A value for each [`InputSource`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct PerInputSource<T> {
    pub logged: T,
    pub inferred: T,
    pub missing: T,
}

impl<T> Index<InputSource> for PerInputSource<T> {
    type Output = T;

    fn index(&self, source: InputSource) -> &T {
        match source {
            InputSource::Logged => &self.logged,
            InputSource::Inferred => &self.inferred,
            InputSource::Missing => &self.missing,
        }
    }
}

impl<T> IndexMut<InputSource> for PerInputSource<T> {
    fn index_mut(&mut self, source: InputSource) -> &mut T {
        match source {
            InputSource::Logged => &mut self.logged,
            InputSource::Inferred => &mut self.inferred,
            InputSource::Missing => &mut self.missing,
        }
    }
}
