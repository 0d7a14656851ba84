//! A shortcut from the newest frame and state to a plan's actions. Attention could find the same, but
//! a small model that starts untrained takes very long to learn where to look.

use tch::Tensor;

use super::config::Config;
use crate::nn::{Linear, Mlp, Params, layer_norm};

pub struct Glance {
    picture: Linear,
    state: Option<Linear>,
    output: Mlp,
}

impl Glance {
    pub fn new(params: &mut Params, config: &Config, state_values: i64) -> Self {
        let model = &config.model;
        let (inputs, hidden) = (config.grid().count() * model.video.width, model.glance);
        Self {
            picture: params.linear("glance.picture", inputs, hidden, 1.0),
            state: (state_values > 0)
                .then(|| params.linear("glance.state", state_values, hidden, 1.0)),
            output: params.mlp("glance.output", [hidden, hidden, model.action.width], 1.0),
        }
    }

    /// Maps the stem's tokens `[B, plans, T, W]`, and the state at each plan's start, to what is added
    /// to each of that plan's action tokens, `[B, plans, 1, W]`.
    pub fn forward(&self, stem_tokens: &Tensor, state: Option<&Tensor>) -> Tensor {
        let seen = layer_norm(&self.picture.forward(&stem_tokens.relu().flatten(2, 3)));
        let told = self.state.as_ref().zip(state).map(|(layer, state)| layer.forward(state));
        let x = told.into_iter().fold(seen, |seen, told| seen + told);
        self.output.forward(&x.gelu("none")).unsqueeze(2)
    }
}
