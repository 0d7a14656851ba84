//! The clips of real play that a world model is evaluated on, and begins dreams from. A run stores
//! some, so it needs no corpus.

use std::path::Path;

use anyhow::Result;
use playtrace_loader::{Dataset, Position, Span};
use playtrace_schemas::Mode;
use tch::Tensor;

use super::run::Manifest;
use crate::{
    data::pictures,
    nn::tensors::{self, TensorFile},
};

const NAMES: [&str; 3] = ["frames", "actions", "is_gameplay"];

pub struct Clips {
    /// Bytes, `[clips, frames, H, W, 3]`.
    pub frames: Tensor,
    /// `[clips, frames, slots]`: what was done after each frame, in raw units.
    pub actions: Tensor,
    /// `[clips, frames]`.
    pub is_gameplay: Tensor,
}

/// Returns the steps at which a window's frames begin.
pub fn frame_steps(
    start: Position,
    frames: usize,
    stride: usize,
) -> impl Iterator<Item = Position> {
    start.onward(frames * stride).step_by(stride)
}

/// Returns the starts of at most `limit` clips, evenly spread. Clips share no step, since
/// overlapping ones would not be independent samples.
fn disjoint_starts(spans: &[Span], length: usize, limit: usize) -> Vec<Position> {
    let tiles = |&Span { episode, ref steps }| {
        let starts = steps.clone().step_by(length).take(steps.len() / length);
        starts.map(move |step| Position { episode, step })
    };
    let all: Vec<Position> = spans.iter().flat_map(tiles).collect();
    let taken = limit.min(all.len());
    (0..taken).map(|nth| all[(2 * nth + 1) * all.len() / (2 * taken)]).collect()
}

impl Clips {
    /// Returns `None` if no span is long enough.
    pub fn collect(
        manifest: &Manifest,
        dataset: &Dataset,
        spans: &[Span],
        limit: usize,
    ) -> Result<Option<Self>> {
        let Manifest { config, actions, .. } = manifest;
        let [_, frames] = config.window_frames();
        let starts = disjoint_starts(spans, frames * actions.stride, limit);
        if starts.is_empty() {
            return Ok(None);
        }
        let steps: Vec<Position> =
            starts.iter().flat_map(|&start| frame_steps(start, frames, actions.stride)).collect();
        let actions: Vec<_> = steps.iter().map(|&at| actions.raw(dataset, at)).collect();
        let modes: Vec<bool> =
            steps.iter().map(|&at| dataset.row(at).mode == Some(Mode::Gameplay)).collect();
        let by_clip = |all: Tensor| all.unflatten(0, [-1, frames as i64]);
        Ok(Some(Self {
            frames: by_clip(pictures(dataset, &steps, config.picture)?),
            actions: by_clip(Tensor::from_slice2(&actions)),
            is_gameplay: by_clip(Tensor::from_slice(&modes)),
        }))
    }

    pub fn load(path: &Path) -> Result<Self> {
        let file = TensorFile::open(path)?;
        let [frames, actions, is_gameplay] = NAMES.map(|name| file.get(name));
        Ok(Self { frames: frames?, actions: actions?, is_gameplay: is_gameplay? })
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        let all = NAMES.into_iter().zip([&self.frames, &self.actions, &self.is_gameplay]);
        let named = all.map(|(name, tensor)| (name.into(), tensor.shallow_clone()));
        tensors::save(path, &Vec::from_iter(named))
    }

    pub fn count(&self) -> i64 {
        self.frames.size()[0]
    }

    pub fn select(&self, indices: &Tensor) -> Self {
        let [frames, actions, is_gameplay] = [&self.frames, &self.actions, &self.is_gameplay]
            .map(|all| all.index_select(0, indices));
        Self { frames, actions, is_gameplay }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clips_stay_in_their_spans_and_never_overlap() {
        let spans =
            [(0, 10..21), (1, 0..4), (2, 5..10)].map(|(episode, steps)| Span { episode, steps });
        let at = |episode, step| Position { episode, step };
        assert_eq!(disjoint_starts(&spans, 5, 96), [at(0, 10), at(0, 15), at(2, 5)]);
        assert_eq!(disjoint_starts(&spans, 5, 1), [at(0, 15)]);
    }
}
