//! One step's action, as a player made it or as GameWAM predicts it.

use playtrace_loader::{ActionLayout, Dataset, Position, Row};
use playtrace_schemas::Mode;
use tch::Tensor;

use crate::nn::tensors;

#[derive(Clone, Debug)]
pub struct Action {
    /// The values are in raw units, as [`ActionLayout::raw`] gives them.
    pub values: Vec<f32>,
    /// If the mouse's motion is unknown, this is false and `values` has 0 for it.
    pub has_motion: bool,
    pub mode: Option<Mode>,
}

impl Action {
    pub fn from_step(step: Position, dataset: &Dataset, layout: &ActionLayout) -> Self {
        let Row { has_motion, mode, .. } = *dataset.row(step);
        Self { values: layout.raw(dataset, step), has_motion, mode }
    }

    /// Converts the model's normalised output for some steps.
    pub fn decode(actions: &Tensor, is_gui: &Tensor, layout: &ActionLayout) -> Vec<Self> {
        let decode = |step: &[f32]| {
            let (is_gui, values) = step.split_last().expect("a step ends with its mode");
            let mut values = values.to_vec();
            let mode = Mode::gui_if(*is_gui > 0.0);
            layout.denormalise(&mut values, mode);
            Self { values, has_motion: true, mode: Some(mode) }
        };
        // Both are read at once, as each read waits for a GPU.
        let steps = tensors::values(&Tensor::cat(&[actions, is_gui], -1));
        steps.chunks(layout.dimensions() + 1).map(decode).collect()
    }
}
