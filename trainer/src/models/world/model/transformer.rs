//! The transformer layer, the rotary positions and the loss that WHAM and WHAMM share.

use std::f64::consts::TAU;

use tch::{Device, Kind, Reduction, Tensor};

use crate::{
    models::world::config::ModelConfig,
    nn::{Linear, Mlp, Params, layer_norm, merge_heads, split, split_heads, vector},
};

/// Grids and contexts are short, so the lowest frequency need not be as low as for text.
const ROPE_BASE: f64 = 50.0;

pub struct Layer {
    heads: i64,
    query_key_value: Linear,
    output: Linear,
    feed_forward: Mlp,
}

impl Layer {
    pub fn new(params: &mut Params, name: &str, config: &ModelConfig) -> Self {
        let ModelConfig { width, heads, layers, feed_forward, .. } = *config;
        let gain = (2.0 * layers as f64).sqrt().recip();
        let named = |part: &str| format!("{name}.{part}");
        Self {
            heads,
            query_key_value: params.linear(&named("entry"), width, 3 * width, 1.0),
            output: params.linear(&named("exit"), width, width, gain),
            feed_forward: params.mlp(&named("feed_forward"), [width, feed_forward, width], gain),
        }
    }

    /// `x` is `[B, N, W]`. `attend` maps queries, keys and values to what the queries find, all as
    /// `[B, heads, N, size]`, and so decides the mask and the cache.
    pub fn forward(
        &self,
        x: &Tensor,
        rope: &Tensor,
        attend: impl FnOnce(&Tensor, &Tensor, &Tensor) -> Tensor,
    ) -> Tensor {
        let width = x.size()[2];
        let qkv = self.query_key_value.forward(&layer_norm(x)); // [B, N, 3 W]
        let parts = qkv.split_with_sizes([2 * width, width], -1);
        let [q, k] = split(&split_heads(&parts[0], 2 * self.heads, Some(rope)), 1);
        let v = split_heads(&parts[1], self.heads, None);
        let x = x + self.output.forward(&merge_heads(&attend(&q, &k, &v)));
        &x + self.feed_forward.forward(&layer_norm(&x))
    }
}

/// Rotary positions in time, rows and columns. Only differences count, so a context can slide.
pub struct Rope {
    pairs: i64,
    device: Device,
}

impl Rope {
    pub fn new(config: &ModelConfig, device: Device) -> Self {
        Self { pairs: config.width / config.heads / 2, device }
    }

    /// Maps N `positions`, each a time, a row and a column, to complex numbers `[N, 1, pairs]`.
    pub fn at(&self, positions: impl IntoIterator<Item = [i64; 3]>) -> Tensor {
        let spatial = (self.pairs + 1) / 3;
        let frequencies = [self.pairs - 2 * spatial, spatial, spatial].map(|count| {
            Vec::from_iter((0..count).map(|pair| ROPE_BASE.powf(-(pair as f64) / count as f64)))
        });
        let axes =
            positions.into_iter().flat_map(|position| position.into_iter().zip(&frequencies));
        let angles = axes.flat_map(|(at, all)| all.iter().map(move |rate| at as f64 * rate % TAU));
        let angles = vector(angles).to_kind(Kind::Float).view([-1, 1, self.pairs]);
        Tensor::polar(&angles.ones_like(), &angles).to(self.device)
    }
}

/// Returns the positions of one frame's cells.
pub fn cell_positions(time: i64, side: i64) -> impl Iterator<Item = [i64; 3]> {
    (0..side * side).map(move |cell| [time, cell / side, cell % side])
}

/// Returns the cross-entropy of each of `tokens`.
pub fn cross_entropy(logits: &Tensor, tokens: &Tensor) -> Tensor {
    let logits = logits.flatten(0, -2).to_kind(Kind::Float);
    let targets = tokens.flatten(0, -1);
    logits.cross_entropy_loss(&targets, None::<Tensor>, Reduction::None, -100, 0.0).view_as(tokens)
}
