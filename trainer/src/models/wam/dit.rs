//! One diffusion transformer (DiT). Video and actions each have one, and share no weights.
//!
//! Tokens are `[B, G, T, W]`: G groups of T tokens, each group with its own noise level σ.

use tch::{Kind, Tensor};

use super::layer::{Conditioning, Context, Layer, LayerConfig, LayerContext, MODULATIONS};
use crate::nn::{Linear, Mlp, Params};

pub const TIME_FEATURES: i64 = 256;
pub const CONDITIONING_WIDTH: i64 = 64;

#[derive(Clone, Copy)]
pub struct DitConfig<'a> {
    pub layer: LayerConfig<'a>,
    pub group_tokens: i64,
    pub token_values: i64,
}

pub struct Dit {
    input: Linear,
    /// A learned vector for each position in a group. A small model, which has few rotary
    /// frequencies, learns much sooner with these.
    pos_embed: Tensor,
    time: [Linear; 2],
    modulation: Linear,
    conditioning: Option<Mlp>,
    pub layers: Vec<Layer>,
}

impl Dit {
    pub fn new(params: &mut Params, name: &str, config: DitConfig) -> Self {
        let width = config.layer.stream.width;
        let named = |part: &str| format!("{name}.{part}");
        Self {
            input: params.linear(&named("input"), config.token_values, width, 1.0),
            pos_embed: params.normal(&named("places"), &[config.group_tokens, width], 0.5),
            time: [
                params.linear(&named("time.0"), TIME_FEATURES, width, 1.0),
                params.linear(&named("time.1"), width, width, 1.0),
            ],
            modulation: params.linear(&named("modulation"), width, MODULATIONS * width, 0.1),
            conditioning: (config.layer.has_conditioning)
                .then(|| params.mlp(&named("context"), [CONDITIONING_WIDTH, width, width], 1.0)),
            layers: (0..config.layer.model.layers)
                .map(|index| Layer::new(params, &named(&format!("layers.{index}")), config.layer))
                .collect(),
        }
    }

    /// Maps `[B, G, T, values]` to tokens.
    pub fn embed(&self, values: &Tensor) -> Tensor {
        self.input.forward(values) + &self.pos_embed
    }

    /// Embeds the noise levels `sigma`, `[…, B, G]`, and the conditioning.
    pub fn context(&self, sigma: &Tensor, conditioning: Option<Conditioning>) -> Context {
        let time = self.time[0].forward(&sinusoids(&(sigma * 1000.0), TIME_FEATURES));
        let time = self.time[1].forward(&time.silu()); // […, B, G, W]
        Context {
            modulation: self.modulation.forward(&time.silu()).unflatten(-1, [MODULATIONS, -1]),
            time: time.unsqueeze(-2),
            conditioning: (self.conditioning.as_ref().zip(conditioning))
                .map(|(mlp, raw)| Conditioning { tokens: mlp.forward(&raw.tokens), ..raw }),
        }
    }

    pub fn layer_contexts(&self, context: &Context) -> Vec<LayerContext> {
        self.layers.iter().map(|layer| layer.context(context)).collect()
    }

    /// Returns the type of the matrix products, and so of queries, keys, values and masks.
    pub fn kind(&self) -> Kind {
        self.input.kind()
    }
}

/// Adds a last dimension of `count` cosines and sines.
pub fn sinusoids(positions: &Tensor, count: i64) -> Tensor {
    let half = count / 2;
    let exponents = Tensor::arange(half, (Kind::Float, positions.device())) / -half as f64;
    let angles = positions.unsqueeze(-1) * (exponents * 10_000f64.ln()).exp();
    Tensor::cat(&[angles.cos(), angles.sin()], -1)
}
