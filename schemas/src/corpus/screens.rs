//! Screens: the groups of a game's footage that look alike, such as its inventory or its world.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Correction, Corrections, Entry, Manifest, StepTime};
use crate::Mode;

/// One of a game's screens. It is stored in the entry of the recording that has its example.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Screen {
    /// An id is unique in the corpus. It can change when the game gets more recordings.
    pub id: String,
    pub name: Option<String>,
    pub mode: Mode,
    /// The probability that `mode` is right.
    pub confidence: f32,
    /// Whether a person has given the mode.
    pub answered: bool,
    pub example: ScreenExample,
    /// How far the screen's pictures are from the example at most. See [`ScreenAnswer::reach`].
    pub reach: f32,
}

/// The step whose picture is typical of a screen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScreenExample {
    pub episode_id: String,
    pub step: u32,
    pub t_ns: i64,
    pub frame_t_ns: i64,
}

/// Extends a correction's mode to the whole screen that the corrected step shows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ScreenAnswer {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The screen's reach when the answer was given. More recordings can regroup a game's footage,
    /// and the answer must not then spread to pictures that are unlike those it was given for.
    pub reach: f32,
}

/// A screen with its share of the corpus, as `list screens` and the studio show it.
#[derive(Clone, Debug, Serialize)]
pub struct ScreenSummary<'a> {
    pub game: &'a str,
    #[serde(flatten)]
    pub screen: &'a Screen,
    pub steps: u64,
    /// The screen's share of those steps of its game that have a screen.
    pub share: f64,
    /// The recording that has the screen's example.
    #[serde(skip)]
    pub entry: &'a Entry,
}

/// The mode and the name that a screen has.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ScreenLabel {
    pub mode: Mode,
    pub name: Option<String>,
}

impl ScreenSummary<'_> {
    /// Returns the correction that settles the screen's mode, and gives it a name or none. A blank
    /// name is none.
    pub fn answer(&self, mode: Mode, name: Option<String>) -> Correction {
        let name = name.map(|name| name.trim().to_owned()).filter(|name| !name.is_empty());
        let example = [self.example_time()];
        Correction {
            mode: Some(mode),
            screen: Some(ScreenAnswer { name, reach: self.screen.reach }),
            ..Correction::for_steps(&self.entry.id, &example, self.entry.rate, 0..1)
        }
    }

    /// The latest answer that is saved on the screen's example, whether or not it is applied.
    pub fn saved_answer(&self, corrections: &Corrections) -> Option<ScreenLabel> {
        corrections.for_recording(&self.entry.id).iter().rev().find_map(|line| {
            let name = line.screen.as_ref()?.name.clone();
            Some(ScreenLabel { mode: line.mode_at(self.example_time(), self.entry.rate)?, name })
        })
    }

    /// The answer that is saved for the screen, if the tables do not have it yet.
    pub fn pending_answer(&self, corrections: &Corrections) -> Option<ScreenLabel> {
        let saved = self.saved_answer(corrections)?;
        let is_in_tables = self.screen.answered && saved == self.applied_label();
        (!is_in_tables && !corrections.are_applied_to(self.entry)).then_some(saved)
    }

    /// The label that the screen will have once any pending answer is applied.
    pub fn label(&self, corrections: &Corrections) -> ScreenLabel {
        self.pending_answer(corrections).unwrap_or_else(|| self.applied_label())
    }

    fn applied_label(&self) -> ScreenLabel {
        ScreenLabel { mode: self.screen.mode, name: self.screen.name.clone() }
    }

    fn example_time(&self) -> StepTime {
        let ScreenExample { t_ns, frame_t_ns, .. } = self.screen.example;
        StepTime { t_ns, frame_t_ns: Some(frame_t_ns) }
    }

    /// Whether two screens belong to one game. The case of a game's name does not matter.
    pub fn is_same_game(&self, other: &Self) -> bool {
        self.game.to_lowercase() == other.game.to_lowercase()
    }

    /// The number of steps that an answer can be expected to mend. No guess claims more than 0.99,
    /// so a screen with that confidence is not in doubt, however large it is.
    fn expected_errors(&self) -> f64 {
        self.steps as f64 * f64::from((0.99 - self.screen.confidence).max(0.0))
    }
}

impl Manifest {
    /// Lists the screens game by game. Within a game, the one most worth asking about comes first.
    pub fn screens(&self) -> Vec<ScreenSummary<'_>> {
        let mut steps_by_screen = BTreeMap::<&str, u64>::new();
        let mut steps_by_game = BTreeMap::<String, u64>::new();
        for entry in &self.recordings {
            let of_game = steps_by_game.entry(entry.game.to_lowercase()).or_default();
            for (id, steps) in &entry.steps_by_screen {
                *steps_by_screen.entry(id).or_default() += steps;
                *of_game += steps;
            }
        }
        let mut screens = Vec::new();
        for entry in &self.recordings {
            for screen in &entry.screens {
                let Some(&steps) = steps_by_screen.get(&*screen.id) else { continue };
                let of_game = steps_by_game.get(&entry.game.to_lowercase()).unwrap_or(&steps);
                let share = steps as f64 / *of_game as f64;
                screens.push(ScreenSummary { game: &entry.game, screen, steps, share, entry });
            }
        }
        screens.sort_by(|a, b| {
            (a.game.to_lowercase().cmp(&b.game.to_lowercase()))
                .then(b.expected_errors().total_cmp(&a.expected_errors()))
                .then(b.steps.cmp(&a.steps))
        });
        screens
    }
}
