//! One diffusion transformer. Video and actions each have one, and share no weights.
//!
//! Tokens are `[B, G, T, W]`: G groups of T tokens, each group with its own noise level σ.

use tch::{Kind, Tensor};

use super::attention::{attend, by_head, for_batch, joined, runs};
use crate::{
    config::{ModelConfig, StreamConfig},
    nn::params::{Linear, Mlp, Params, layer_norm},
};

pub const SINUSOIDS: i64 = 256;
/// Shift, scale and gate, for attention and then for the feed-forward part.
pub const MODULATIONS: i64 = 6;

pub struct Stream {
    input: Linear,
    /// A learned vector for each place in a group. A small model, with few rotary frequencies,
    /// finds its way by these much sooner.
    places: Tensor,
    time: [Linear; 2],
    modulation: Linear,
    context: Option<Mlp>,
    pub layers: Vec<Layer>,
}

/// A stream's tokens on their way through its layers.
pub struct Hidden {
    pub tokens: Tensor,
    /// `[B, G, 1, W]`.
    pub time: Tensor,
    /// `[B, G, MODULATIONS, W]`.
    modulation: Tensor,
    context: Option<Told>,
    /// As by [`super::attention::Rotations`]; history has none.
    rotations: Option<Tensor>,
}

/// Text and state, to cross-attend to.
pub struct Told {
    /// `[B, n, width]`.
    pub tokens: Tensor,
    /// How many of them each run of a stream's tokens sees.
    pub reach: Vec<i64>,
}

pub type Modulations = [Tensor; MODULATIONS as usize];

impl Hidden {
    /// All that a layer reads which has a gradient.
    pub fn learned(&self) -> impl Iterator<Item = Tensor> {
        let context = self.context.as_ref().map(|told| &told.tokens);
        [&self.tokens, &self.modulation].into_iter().chain(context).map(Tensor::shallow_clone)
    }

    /// A copy that takes its [`Self::learned`] from `others`.
    pub fn with_learned(&self, others: &mut impl Iterator<Item = Tensor>) -> Self {
        let mut next = || others.next().expect("there is one for each");
        Self {
            tokens: next(),
            modulation: next(),
            context: (self.context.as_ref())
                .map(|told| Told { tokens: next(), reach: told.reach.clone() }),
            time: self.time.shallow_clone(),
            rotations: self.rotations.as_ref().map(Tensor::shallow_clone),
        }
    }
}

impl Stream {
    /// A group is `places` tokens of `values` numbers.
    pub fn new(
        params: &mut Params,
        name: &str,
        (model, stream): (&ModelConfig, StreamConfig),
        [places, values]: [i64; 2],
        context_width: Option<i64>,
    ) -> Self {
        let width = stream.width;
        let named = |part: &str| format!("{name}.{part}");
        Self {
            input: params.linear(&named("input"), values, width, 1.0),
            places: params.normal(&named("places"), &[places, width], 0.5),
            time: [
                params.linear(&named("time.0"), SINUSOIDS, width, 1.0),
                params.linear(&named("time.1"), width, width, 1.0),
            ],
            modulation: params.linear(&named("modulation"), width, MODULATIONS * width, 0.1),
            context: context_width
                .map(|from| params.mlp(&named("context"), [from, width, width], 1.0)),
            layers: (0..model.layers)
                .map(|index| {
                    let name = named(&format!("layers.{index}"));
                    Layer::new(params, &name, (model, stream), context_width.is_some())
                })
                .collect(),
        }
    }

    /// `[B, G, T, values]` to tokens.
    pub fn embed(&self, values: &Tensor) -> Tensor {
        self.input.apply(values) + &self.places
    }

    /// `sigma` is `[B, G]`.
    pub fn enter(
        &self,
        tokens: Tensor,
        sigma: &Tensor,
        rotations: Option<Tensor>,
        context: Option<Told>,
    ) -> Hidden {
        let time = self.time[0].apply(&sinusoids(&(sigma * 1000.0), SINUSOIDS));
        let time = self.time[1].apply(&time.silu());
        Hidden {
            tokens,
            modulation: self.modulation.apply(&time.silu()).unflatten(-1, [MODULATIONS, -1]),
            time: time.unsqueeze(2),
            context: self
                .context
                .as_ref()
                .zip(context)
                .map(|(embed, told)| Told { tokens: embed.apply(&told.tokens), ..told }),
            rotations,
        }
    }
}

pub struct Layer {
    heads: i64,
    offset: Tensor,
    query_key_value: Linear,
    query_gain: Tensor,
    key_gain: Tensor,
    output: Linear,
    cross: Option<CrossAttention>,
    expand: Linear,
    contract: Linear,
}

impl Layer {
    fn new(
        params: &mut Params,
        name: &str,
        (model, StreamConfig { width, feed_forward }): (&ModelConfig, StreamConfig),
        has_context: bool,
    ) -> Self {
        let (heads, attention) = (model.heads, model.heads * model.head_size);
        let named = |part: &str| format!("{name}.{part}");
        let deviation = (width as f64).sqrt().recip();
        Self {
            heads,
            offset: params.normal(&named("offset"), &[MODULATIONS, width], deviation),
            query_key_value: params.linear(&named("query_key_value"), width, 3 * attention, 1.0),
            query_gain: params.constant(&named("query_gain"), &[attention], 1.0),
            key_gain: params.constant(&named("key_gain"), &[attention], 1.0),
            output: params.linear(&named("output"), attention, width, 1.0),
            // Silent at first, so that a run that is fine-tuned can gain text or state.
            cross: has_context.then(|| CrossAttention {
                query: params.linear(&named("cross.query"), width, attention, 1.0),
                key_value: params.linear(&named("cross.key_value"), width, 2 * attention, 1.0),
                output: params.linear(&named("cross.output"), attention, width, 0.0),
            }),
            expand: params.linear(&named("expand"), width, feed_forward, 1.0),
            contract: params.linear(&named("contract"), feed_forward, width, 1.0),
        }
    }

    /// Queries, keys and values in the space that both streams share: `[B, heads, G × T, size]`.
    pub fn project(&self, hidden: &Hidden, [shift, scale, ..]: &Modulations) -> [Tensor; 3] {
        let projected = self.query_key_value.apply(&modulate(&hidden.tokens, shift, scale));
        let [queries, keys, values] = parts(&projected.flatten(1, 2), -1);
        let placed = |x, gain| by_head(&rms_norm(x, gain), self.heads, hidden.rotations.as_ref());
        [
            placed(&queries, &self.query_gain),
            placed(&keys, &self.key_gain),
            by_head(&values, self.heads, None),
        ]
    }

    /// Adds what attention gave this stream's tokens, then the context, then the feed-forward part.
    pub fn finish(&self, hidden: &mut Hidden, attended: &Tensor, modulations: &Modulations) {
        let [_, _, attention_gate, shift, scale, gate] = modulations;
        let attended = self.output.apply(attended).view_as(&hidden.tokens);
        let mut x = hidden.tokens.addcmul(&attended, attention_gate);
        if let Some((cross, context)) = self.cross.as_ref().zip(hidden.context.as_ref()) {
            x = cross.added_to(&x, context, self.heads);
        }
        let fed = self.contract.apply(&self.expand.apply(&modulate(&x, shift, scale)).gelu("none"));
        hidden.tokens = x.addcmul(&fed, gate);
    }

    pub fn modulations(&self, hidden: &Hidden) -> Modulations {
        parts(&(&hidden.modulation + &self.offset), 2)
    }
}

struct CrossAttention {
    query: Linear,
    key_value: Linear,
    output: Linear,
}

impl CrossAttention {
    fn added_to(&self, x: &Tensor, Told { tokens, reach }: &Told, heads: i64) -> Tensor {
        let [keys, values] = parts(&self.key_value.apply(tokens), -1);
        // With one key, as with a task and no state, every query gets the same.
        if tokens.size()[1] == 1 {
            return x + self.output.apply(&values).unsqueeze(1);
        }
        let queries = self.query.apply(&layer_norm(x)).flatten(1, 2);
        let [keys, values] =
            [keys, values].map(|part| by_head(&for_batch(&part, x.size()[0]), heads, None));
        let answer = |(queries, &reach): (&Tensor, &i64)| {
            let [keys, values] = [&keys, &values].map(|all| all.narrow(2, 0, reach));
            attend(&by_head(queries, heads, None), &keys, &values, None)
        };
        let answers: Vec<_> =
            runs(&queries, reach.len(), 1).iter().zip(reach).map(answer).collect();
        x + self.output.apply(&joined(&answers, 1)).view_as(x)
    }
}

/// Adds a last dimension of `count` cosines and sines.
pub fn sinusoids(positions: &Tensor, count: i64) -> Tensor {
    let half = count / 2;
    let exponents = Tensor::arange(half, (Kind::Float, positions.device())) / -half as f64;
    let angles = positions.unsqueeze(-1) * (exponents * 10_000f64.ln()).exp();
    Tensor::cat(&[angles.cos(), angles.sin()], -1)
}

pub fn modulate(x: &Tensor, shift: &Tensor, scale: &Tensor) -> Tensor {
    shift.addcmul(&layer_norm(x), &(scale + 1.0))
}

/// Across all heads together.
fn rms_norm(x: &Tensor, gain: &Tensor) -> Tensor {
    // The fused kernel wants both of one kind.
    x.rms_norm(gain.size(), Some(gain.to_kind(x.kind())), 1e-6)
}

/// Splits a dimension into equal parts.
pub fn parts<const N: usize>(tensor: &Tensor, dimension: i64) -> [Tensor; N] {
    tensor.chunk(N as i64, dimension).try_into().expect("the dimension is a multiple of N")
}
