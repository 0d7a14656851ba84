//! One transformer layer, and where its tokens are.

use std::f64::consts::TAU;

use tch::{Device, Kind, Tensor};

use crate::{
    models::{wam::attention::by_head, world::config::ModelConfig},
    nn::params::{Linear, Mlp, Params, layer_norm},
};

/// Grids and contexts are short, so the slowest turn need not be as slow as in text.
const ROTARY_BASE: f64 = 50.0;

pub struct Layer {
    heads: i64,
    entry: Linear,
    exit: Linear,
    feed_forward: Mlp,
}

impl Layer {
    pub fn new(params: &mut Params, name: &str, config: &ModelConfig) -> Self {
        let (width, gain) = (config.width, (2.0 * config.layers as f64).sqrt().recip());
        Self {
            heads: config.heads,
            entry: params.linear(&format!("{name}.entry"), width, 3 * width, 1.0),
            exit: params.linear(&format!("{name}.exit"), width, width, gain),
            feed_forward: params.mlp(
                &format!("{name}.feed_forward"),
                [width, config.feed_forward, width],
                gain,
            ),
        }
    }

    /// `turns` are as by [`Places::turns`]. `attend` gets queries, keys and values, and gives what
    /// the queries find, all as `[B, heads, N, size]`.
    pub fn apply(
        &self,
        x: &Tensor,
        turns: &Tensor,
        attend: impl FnOnce([Tensor; 3]) -> Tensor,
    ) -> Tensor {
        let width = x.size()[2];
        let parts = self.entry.apply(&layer_norm(x)).split_with_sizes([2 * width, width], -1);
        let turned = by_head(&parts[0], 2 * self.heads, Some(turns)).chunk(2, 1);
        let [queries, keys] = turned.try_into().expect("there are two");
        let found = attend([queries, keys, by_head(&parts[1], self.heads, None)]);
        let x = x + self.exit.apply(&found.transpose(1, 2).flatten(2, 3));
        &x + self.feed_forward.apply(&layer_norm(&x))
    }
}

pub fn attention(
    queries: &Tensor,
    [keys, values]: [&Tensor; 2],
    mask: Option<&Tensor>,
    is_causal: bool,
) -> Tensor {
    Tensor::scaled_dot_product_attention(queries, keys, values, mask, 0.0, is_causal, None, false)
}

/// Rotary positions in time, rows and columns. Only differences count, so a context can slide.
pub struct Places {
    pairs: i64,
    device: Device,
}

impl Places {
    pub fn new(config: &ModelConfig, device: Device) -> Self {
        Self { pairs: config.width / config.heads / 2, device }
    }

    /// Complex numbers, `[places, 1, pairs]`.
    pub fn turns(&self, places: impl Iterator<Item = [i64; 3]>) -> Tensor {
        let spatial = (self.pairs + 1) / 3;
        let speeds = |count: i64| {
            (0..count).map(move |pair| ROTARY_BASE.powf(-(pair as f64) / count as f64))
        };
        let speeds = [self.pairs - 2 * spatial, spatial, spatial]
            .map(|count| speeds(count).collect::<Vec<_>>());
        let of_place = |place: [i64; 3]| {
            let along = |(at, speeds): (i64, &Vec<f64>)| {
                speeds.clone().into_iter().map(move |it| at as f64 * it % TAU)
            };
            place.into_iter().zip(&speeds).flat_map(along)
        };
        let angles: Vec<f64> = places.flat_map(of_place).collect();
        let angles = Tensor::from_slice(&angles).to_kind(Kind::Float).view([-1, 1, self.pairs]);
        Tensor::polar(&angles.ones_like(), &angles).to(self.device)
    }
}

/// Those of one frame's cells.
pub fn cells(time: i64, side: i64) -> impl Iterator<Item = [i64; 3]> + Clone {
    (0..side * side).map(move |cell| [time, cell / side, cell % side])
}
