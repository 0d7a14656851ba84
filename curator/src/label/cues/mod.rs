//! A first guess at each step's mode, from the cursor, the keys and how the picture answers input.
//!
//! The guess comes from a two-state hidden Markov model:
//!
//! 1. `observations` finds what happens in each episode's pictures, and which input caused it.
//! 2. `emissions` scores each mode at each step, and `transitions` scores each change of mode.
//! 3. The Viterbi algorithm finds the best path through both.
//! 4. `params` are estimated again from that path, which is then decoded anew (Viterbi training).
//! 5. `cue_label` names the sources that support each step of the last path.

mod cue_label;
mod emissions;
mod observations;
mod params;
mod transitions;

use super::viterbi;
use crate::{features::table::FeatureTable, quality::sync::SyncEstimate};
pub use cue_label::CueLabel;
use cue_label::label_episode;
use emissions::Emissions;
use observations::Observations;
use params::Params;

const TRAINING_ROUNDS: usize = 2;
/// Most episodes begin in gameplay.
const START_IN_GUI: f32 = -1.5;

/// Returns a label for each step, or `None` for a step that has neither a picture nor a cursor.
pub fn infer(table: &FeatureTable, sync: Option<&SyncEstimate>) -> Vec<Option<CueLabel>> {
    let episodes: Vec<Observations> =
        table.episodes.iter().map(|steps| Observations::new(table, steps.clone(), sync)).collect();
    let decode = |episode: &Observations, params: &Params| {
        let emissions = Emissions::new(episode, params);
        let margins = viterbi::margins(
            START_IN_GUI,
            &emissions.totals(),
            &transitions::scores(episode, params),
        );
        (margins, emissions)
    };
    let mut params = Params::initial(table, &episodes);
    for _ in 0..TRAINING_ROUNDS {
        params = params.reestimate(&episodes, |episode| decode(episode, &params).0);
    }
    let labels = episodes.iter().flat_map(|episode| {
        let (margins, emissions) = decode(episode, &params);
        label_episode(episode, &params, &margins, &emissions)
    });
    labels.collect()
}
