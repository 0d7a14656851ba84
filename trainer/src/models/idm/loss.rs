//! The losses of the model and of its baseline.

use tch::{Kind, Reduction, Tensor};

use super::actions::{ActionSpace, Outputs};
use crate::nn::{map_tensors, stack};

pub const LOSS_NAMES: [&str; 5] =
    ["loss", "loss_motion", "loss_direction", "loss_keys", "loss_past_only"];

/// Beyond this error, in units of an axis's scale, the loss grows only linearly.
const HUBER_DELTA: f64 = 2.0;
/// Motion is also compared on a scale that turns logarithmic here, so that fine aiming counts.
const FINE_MOTION: f64 = 0.1;
const DIRECTION_WEIGHT: f64 = 0.25;
/// The baseline shares the encoder, and must not crowd out what the model needs from it.
const BASELINE_WEIGHT: f64 = 0.25;

pub struct Targets {
    /// `[B, T, axes + keys]`, as [`ActionSpace::target`] gives them.
    pub actions: Tensor,
    /// `[B, T, modes]` is 1 for the step's mode. All are 0 if the step teaches nothing.
    pub modes: Tensor,
    /// `[B, T, axes]` is 0 where the log lacks an axis.
    pub has_axis: Tensor,
}

map_tensors!(Targets { actions, modes, has_axis });

/// `outputs` are the model's and the baseline's. An update has so many `steps` in all.
pub fn losses(
    space: &ActionSpace,
    outputs: [Tensor; 2],
    targets: &Targets,
    steps: f64,
) -> [Tensor; 5] {
    let [model, baseline] = outputs.map(|outputs| parts(space, &outputs, targets) / steps);
    let baseline = baseline.sum(None);
    let total = model.sum(None) + &baseline * BASELINE_WEIGHT;
    [total, model.get(0), model.get(1), model.get(2), baseline]
}

/// Returns the losses of the motion, of its direction and of the keys, each summed over the steps.
fn parts(space: &ActionSpace, outputs: &Tensor, targets: &Targets) -> Tensor {
    let Targets { actions, modes, has_axis } = targets;
    let in_own_mode = (outputs * modes.unsqueeze(-1)).sum_dim_intlist(2, false, None);
    let Outputs { values, direction_logits, key_logits } = space.split(&in_own_mode);
    let teaches = modes.sum_dim_intlist(2, true, None);
    let axes = space.axes() as i64;
    let [motion, keys] = [actions.narrow(2, 0, axes), actions.slice(2, axes, None, 1)];

    let fine = |x: &Tensor| (x / FINE_MOTION).asinh();
    let motion_loss = values.huber_loss(&motion, Reduction::None, HUBER_DELTA)
        + fine(&values).huber_loss(&fine(&motion), Reduction::None, 0.25);
    let direction = (motion.sign() + 1.0).to_kind(Kind::Int64);
    let log_chance =
        direction_logits.log_softmax(-1, None).gather(-1, &direction.unsqueeze(-1), false);
    let direction_loss = log_chance.squeeze_dim(-1) * -DIRECTION_WEIGHT;
    let key_loss = key_logits.softplus() - key_logits * keys;
    let all = [motion_loss * has_axis, direction_loss * has_axis, key_loss];
    stack(all.map(|loss| (loss * &teaches).sum(None)), 0)
}
