//! Labels each step as gameplay or GUI, in any game.
//!
//! What a menu looks like does not carry from one game to the next. Within a game, though, play is
//! where the player drives the picture, and a menu is what interrupts play and looks unlike it.
//!
//! Each recording is first read as [`Footage`]:
//!
//! 1. `cues` guesses each step's mode from the cursor, the keys and the camera.
//! 2. `activity` finds the cuts, `segments` splits the recording at them, and `scenes` joins the
//!    segments that must have one mode.
//! 3. `behaviour` measures what the player and the picture do in each scene.
//!
//! A [`GameModel`] is then fitted to a sample of the game's recordings:
//!
//! 4. `play_model` learns what play looks like, and measures how each scene departs from it.
//! 5. `weights` turns behaviour and novelty into log-odds of GUI.
//! 6. `clusters` pools those over like scenes, and `guess` decides each segment's mode.
//! 7. `screens` names the groups that a person can confirm or flip with one answer.
//!
//! A plain video goes through the same steps with other weights. Its game's model is fitted to the
//! logged recordings if there are any, and the clusters of those then count for more than its own score.
//!
//! Last, `lessons` spreads people's corrections, and `step_labels` puts all of this together.
//!
//! This module is public only so that `examples/fit_modes.rs` can fit the weights.

mod activity;
mod behaviour;
mod clusters;
mod cues;
mod footage;
mod game_model;
mod guess;
pub(crate) mod lessons;
mod pictures;
mod play_model;
mod scenes;
mod screens;
mod segments;
pub(crate) mod step_labels;
mod viterbi;
mod weights;

pub use crate::annotate::read_footage;
pub use footage::Footage;
pub use game_model::GameModel;
pub use guess::Verdict;
pub use weights::{Features, Regression, WeightSet, Weights};
