//! Real play to judge a world model by, and to begin from. A run keeps some, so it needs no corpus.

use std::path::Path;

use anyhow::Result;
use playtrace_loader::{Dataset, Position, Span};
use playtrace_schemas::Mode;
use tch::Tensor;

use super::Manifest;
use crate::{
    data::pictures,
    nn::tensors::{self, TensorFile},
};

const NAMES: [&str; 3] = ["frames", "actions", "is_gameplay"];

pub struct Clips {
    /// Bytes, `[clips, frames, side, side, 3]`.
    pub frames: Tensor,
    /// Raw, `[clips, frames, slots]`: what was done after each frame.
    pub actions: Tensor,
    /// `[clips, frames]`.
    pub is_gameplay: Tensor,
}

/// The steps at which a window's frames begin.
pub fn frame_steps(
    start: Position,
    frames: usize,
    stride: usize,
) -> impl Iterator<Item = Position> {
    start.onward(frames * stride).step_by(stride)
}

/// The starts of at most `limit` clips, evenly spread. They share no step, or each would vouch for
/// the next.
fn apart(spans: &[Span], length: usize, limit: usize) -> Vec<Position> {
    let tiles = |span: &Span| {
        let (episode, starts) = (span.episode, span.steps.clone().step_by(length));
        starts.take(span.steps.len() / length).map(move |step| Position { episode, step })
    };
    let all: Vec<Position> = spans.iter().flat_map(tiles).collect();
    let taken = limit.min(all.len());
    (0..taken).map(|nth| all[(2 * nth + 1) * all.len() / (2 * taken)]).collect()
}

impl Clips {
    /// `None` if no span is long enough.
    pub fn collect(manifest: &Manifest, dataset: &Dataset, spans: &[Span]) -> Result<Option<Self>> {
        let (config, stride) = (&manifest.config, manifest.actions.stride);
        let [_, frames] = config.frames();
        let starts = apart(spans, frames * stride, config.eval.clips);
        if starts.is_empty() {
            return Ok(None);
        }
        let steps: Vec<Position> =
            starts.iter().flat_map(|&it| frame_steps(it, frames, stride)).collect();
        let actions: Vec<Vec<f32>> =
            steps.iter().map(|&at| manifest.actions.raw(dataset, at)).collect();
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
        let [frames, actions, is_gameplay] =
            TensorFile::open(path).map(|file| NAMES.map(|it| file.get(it)))?;
        Ok(Self { frames: frames?, actions: actions?, is_gameplay: is_gameplay? })
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        let all = NAMES.into_iter().zip([&self.frames, &self.actions, &self.is_gameplay]);
        tensors::save(
            path,
            &all.map(|(name, it)| (name.into(), it.shallow_clone())).collect::<Vec<_>>(),
        )
    }

    pub fn count(&self) -> i64 {
        self.frames.size()[0]
    }

    pub fn chosen(&self, places: &Tensor) -> Self {
        let [frames, actions, is_gameplay] =
            [&self.frames, &self.actions, &self.is_gameplay].map(|all| all.index_select(0, places));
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
        let starts = |limit| {
            apart(&spans, 5, limit).iter().map(|it| (it.episode, it.step)).collect::<Vec<_>>()
        };
        assert_eq!(starts(96), [(0, 10), (0, 15), (2, 5)]);
        assert_eq!(starts(1), [(0, 15)]);
    }
}
