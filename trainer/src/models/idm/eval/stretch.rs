//! The unbroken stretches of logged play that the model is scored on. A run stores some, so it needs
//! no corpus.

use std::path::Path;

use anyhow::Result;
use playtrace_loader::{Dataset, MOTION_AXES, Position, Span};
use playtrace_schemas::Mode;
use tch::Tensor;

use crate::{
    data::pictures,
    models::idm::{actions::logged_mode, run::Manifest},
    nn::{
        tensors::{self, TensorFile},
        vector,
    },
};

/// Longer stretches would take more memory, and shorter ones would have more steps near an end.
const MAX_STEPS: usize = 512;
const NAMES: [&str; 3] = ["frames", "actions", "modes"];
const NO_MODE: i64 = -1;

pub struct Stretch {
    /// Bytes, `[steps, H, W, 3]`.
    pub frames: Tensor,
    /// The raw actions, `[steps, axes + keys]`. An axis that the log lacks is NaN.
    pub actions: Tensor,
    /// `[steps]`, as indices in [`Mode::ALL`].
    modes: Tensor,
}

/// Cuts `spans` into stretches, and returns about `limit` steps' worth of them, evenly spread.
pub fn choose(spans: &[Span], limit: usize) -> Vec<Span> {
    let cut = |Span { episode, steps }: &Span| {
        let (episode, first, length) = (*episode, steps.start, steps.len());
        let count = length.div_ceil(MAX_STEPS.min(limit));
        let start = move |nth: usize| first + nth * length / count;
        (0..count).map(move |nth| Span { episode, steps: start(nth)..start(nth + 1) })
    };
    let all: Vec<Span> = spans.iter().flat_map(cut).filter(|span| span.steps.len() > 1).collect();
    let steps: usize = all.iter().map(|span| span.steps.len()).sum();
    let taken = (all.len() * limit / steps.max(1)).max(1).min(all.len());
    (0..taken).map(|nth| all[(2 * nth + 1) * all.len() / (2 * taken)].clone()).collect()
}

/// Writes nothing if there is no stretch.
pub fn save(manifest: &Manifest, dataset: &Dataset, spans: &[Span], path: &Path) -> Result<()> {
    let mut named = Vec::new();
    for (index, span) in choose(spans, manifest.config.eval.steps).iter().enumerate() {
        let Stretch { frames, actions, modes } = Stretch::read(manifest, dataset, span)?;
        let names = NAMES.map(|name| format!("{name}.{index}"));
        named.extend(names.into_iter().zip([frames, actions, modes]));
    }
    if named.is_empty() { Ok(()) } else { tensors::save(path, &named) }
}

pub fn load(path: &Path) -> Result<Vec<Stretch>> {
    let file = TensorFile::open(path)?;
    let indices = (0..).take_while(|index| file.optional(&format!("modes.{index}")).is_some());
    let load_one = |index| {
        let [frames, actions, modes] = NAMES.map(|name| file.get(&format!("{name}.{index}")));
        Ok(Stretch { frames: frames?, actions: actions?, modes: modes? })
    };
    indices.map(load_one).collect()
}

impl Stretch {
    pub fn read(manifest: &Manifest, dataset: &Dataset, span: &Span) -> Result<Self> {
        let start = Position { episode: span.episode, step: span.steps.start };
        let steps = Vec::from_iter(start.onward(span.steps.len()));
        let action = |&at: &Position| {
            let mut raw = manifest.actions.layout.raw(dataset, at);
            if !dataset.row(at).has_motion {
                raw[..MOTION_AXES].fill(f32::NAN);
            }
            raw
        };
        let mode = |&at: &Position| logged_mode(dataset, at).map_or(NO_MODE, |mode| mode as i64);
        Ok(Self {
            frames: pictures(dataset, &steps, manifest.config.picture)?,
            actions: Tensor::from_slice2(&Vec::from_iter(steps.iter().map(action))),
            modes: vector(steps.iter().map(mode)),
        })
    }

    /// Returns the mode of each step, or `None` if it cannot be scored.
    pub fn modes(&self) -> Vec<Option<Mode>> {
        let mode = |index: f32| (index >= 0.0).then(|| Mode::ALL[index as usize]);
        tensors::values(&self.modes).into_iter().map(mode).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stretches_cover_their_spans_once_or_are_spread_within_the_limit() {
        let spans =
            [(0, 10..610), (1, 0..1), (2, 5..9)].map(|(episode, steps)| Span { episode, steps });
        let steps =
            |limit| Vec::from_iter(choose(&spans, limit).into_iter().map(|span| span.steps));
        assert_eq!(steps(9999), [10..310, 310..610, 5..9]);
        assert_eq!(steps(450), [10..310, 5..9]);
        assert_eq!(choose(&[], 100), []);
    }
}
