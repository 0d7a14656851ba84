//! The transformer layer, the rotary positions and the loss that WHAM and WHAMM share.

use tch::{Device, Kind, Reduction, Tensor};

use crate::{
    models::world::config::ModelConfig,
    nn::{
        Grid, Linear, Params,
        fused::{Branch, Residual, rotate},
        split, split_heads, vector,
    },
};

/// Grids and contexts are short, so the lowest frequency need not be as low as for text.
const ROPE_BASE: f64 = 50.0;

pub struct Layer {
    heads: i64,
    query_key_value: Linear,
    output: Linear,
    feed_forward: [Linear; 2],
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
            feed_forward: [
                params.linear(&named("feed_forward.0"), width, feed_forward, 1.0),
                params.linear(&named("feed_forward.1"), feed_forward, width, gain),
            ],
        }
    }

    /// `x` is `[B, N, W]`, and `rope` is `[N, 2 W]`, for the queries and then the keys. `attend` maps
    /// queries, keys and values, each `[B, heads, N, size]`, to what the queries find, `[B, N, W]`.
    /// It thus decides the mask and the cache.
    pub fn forward(
        &self,
        x: &Tensor,
        rope: &Tensor,
        attend: impl FnOnce([Tensor; 3]) -> Tensor,
    ) -> Tensor {
        let [expand, contract] = &self.feed_forward;
        let mut x = Residual::new(&x.unsqueeze(1)); // [B, 1, N, W]
        let projected = self.query_key_value.forward(&x.norm(None, self.kind()).squeeze_dim(1));
        let found = attend(into_heads(&rotate(&projected, rope), self.heads));
        x.add(Branch::new(self.output.forward(&found).unsqueeze(1)));
        let update = contract.forward(&expand.forward_gelu(&x.norm(None, self.kind())));
        (x.tokens() + update).squeeze_dim(1)
    }

    /// Returns the projections in the order in which a token meets them.
    pub fn linears(&self) -> [&Linear; 4] {
        let [expand, contract] = &self.feed_forward;
        [&self.query_key_value, &self.output, expand, contract]
    }

    pub fn kind(&self) -> Kind {
        self.output.kind()
    }
}

/// Cuts `[B, N, PARTS × heads × size]` into parts of `[B, heads, N, size]`.
pub fn into_heads<const PARTS: usize>(x: &Tensor, heads: i64) -> [Tensor; PARTS] {
    split(x, -1).map(|part| split_heads(&part, heads))
}

/// Maps N `positions`, each a time, a row and a column, to rotary positions `[N, W]`: a cosine and a
/// sine for each pair of channels. Only differences of position count, so a context can slide.
pub fn rope(
    config: &ModelConfig,
    positions: impl IntoIterator<Item = [i64; 3]>,
    device: Device,
) -> Tensor {
    let pairs = config.width / config.heads / 2;
    let spatial = (pairs + 1) / 3;
    let frequencies = [pairs - 2 * spatial, spatial, spatial].map(|count| {
        Vec::from_iter((0..count).map(|pair| ROPE_BASE.powf(-(pair as f64) / count as f64)))
    });
    let axes = positions.into_iter().flat_map(|position| position.into_iter().zip(&frequencies));
    let angles = axes.flat_map(|(at, all)| all.iter().map(move |rate| at as f64 * rate));
    let turns = vector(angles.flat_map(|angle| [angle.cos() as f32, angle.sin() as f32]));
    turns.view([-1, 2 * pairs]).to(device).repeat([1, config.heads])
}

/// Returns the positions of one frame's cells.
pub fn cell_positions(time: i64, grid: Grid) -> impl Iterator<Item = [i64; 3]> {
    grid.positions().map(move |[row, column]| [time, row, column])
}

/// Returns the cross-entropy of each of `tokens`.
pub fn cross_entropy(logits: &Tensor, tokens: &Tensor) -> Tensor {
    let logits = logits.flatten(0, -2).to_kind(Kind::Float);
    let targets = tokens.flatten(0, -1);
    logits.cross_entropy_loss(&targets, None::<Tensor>, Reduction::None, -100, 0.0).view_as(tokens)
}
