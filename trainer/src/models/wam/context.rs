//! The task and the game's state, as tokens for both streams to cross-attend to.

use tch::{Kind, Tensor};

use super::{Shape, stream::sinusoids};
use crate::nn::params::{Linear, Params, layer_norm};

pub const WIDTH: i64 = 64;

pub struct Context {
    text: Option<Linear>,
    state: Option<Linear>,
}

impl Context {
    pub fn new(params: &mut Params, shape: &Shape) -> Self {
        let mut linear =
            |name, inputs| (inputs > 0).then(|| params.linear(name, inputs, WIDTH, 1.0));
        Self {
            text: linear("context.text", shape.text),
            state: linear("context.state", shape.state),
        }
    }

    /// `None` if there is nothing to attend to.
    pub fn width(&self) -> Option<i64> {
        (self.text.is_some() || self.state.is_some()).then_some(WIDTH)
    }

    /// A sentence's vector, `[B, text]`, to `[B, 1, WIDTH]`.
    pub fn of_task(&self, task: Option<&Tensor>) -> Option<Tensor> {
        Some(self.text.as_ref()?.apply(task?).unsqueeze(1))
    }

    /// The task's token, then one for each step of the cycle so far: `state` is `[B, n, features]`.
    pub fn of_plan(&self, task: Option<&Tensor>, state: Option<&Tensor>) -> Option<Tensor> {
        let state = self.state.as_ref().zip(state).map(|(linear, state)| {
            let steps = Tensor::arange(state.size()[1], (Kind::Float, state.device()));
            layer_norm(&(linear.apply(state) + sinusoids(&steps, WIDTH)))
        });
        let tokens: Vec<&Tensor> = task.into_iter().chain(&state).collect();
        (!tokens.is_empty()).then(|| Tensor::cat(&tokens, 1))
    }
}
