//! One diffusion transformer (DiT). Video and actions each have one, and share no weights.
//!
//! Tokens are `[B, G, T, W]`: G groups of T tokens, each group with its own noise level σ. A layer
//! has two halves, because the self-attention between them is shared by both transformers.

use tch::{Device, Kind, Tensor};

use super::{
    config::{ModelConfig, StreamConfig},
    window::{ACTIONS, BLOCK, BLOCKS},
};
use crate::nn::{
    Linear, Mlp, Params, attention, chunks, expand_batch, join, layer_norm, merge_heads, split,
    split_heads,
};

const ROPE_BASE: f32 = 10_000.0;
pub const TIME_FEATURES: i64 = 256;
pub const CONDITIONING_WIDTH: i64 = 64;
/// A shift, a scale and a gate for the attention, and the same for the feed-forward network.
pub const MODULATIONS: i64 = 6;
pub type Modulations = [Tensor; MODULATIONS as usize];

#[derive(Clone, Copy)]
pub struct DitConfig<'a> {
    pub model: &'a ModelConfig,
    pub stream: StreamConfig,
    pub group_tokens: i64,
    pub token_values: i64,
    pub has_conditioning: bool,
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

/// Tokens on their way through the layers, with all that the layers read besides.
pub struct Hidden {
    pub tokens: Tensor, // [B, G, T, W]
    pub time: Tensor,   // [B, G, 1, W]
    modulation: Tensor, // [B, G, MODULATIONS, W]
    conditioning: Option<Conditioning>,
    /// Rotary positions from [`Rope`]. History has none.
    rope: Option<Tensor>,
}

/// The tokens of the task and the game's state, which a transformer cross-attends to.
pub struct Conditioning {
    tokens: Tensor, // [B, n, width]
    /// The queries are cut into equal spans, and each span sees this many of the first tokens.
    visible: Vec<i64>,
}

impl Conditioning {
    /// Each span of queries sees all but the last `hidden` of the `tokens`.
    pub fn new(tokens: Option<&Tensor>, hidden: impl IntoIterator<Item = usize>) -> Option<Self> {
        let tokens = tokens?.shallow_clone();
        let visible = hidden.into_iter().map(|count| tokens.size()[1] - count as i64).collect();
        Some(Self { tokens, visible })
    }
}

impl Dit {
    pub fn new(params: &mut Params, name: &str, config: DitConfig) -> Self {
        let width = config.stream.width;
        let named = |part: &str| format!("{name}.{part}");
        Self {
            input: params.linear(&named("input"), config.token_values, width, 1.0),
            pos_embed: params.normal(&named("places"), &[config.group_tokens, width], 0.5),
            time: [
                params.linear(&named("time.0"), TIME_FEATURES, width, 1.0),
                params.linear(&named("time.1"), width, width, 1.0),
            ],
            modulation: params.linear(&named("modulation"), width, MODULATIONS * width, 0.1),
            conditioning: (config.has_conditioning)
                .then(|| params.mlp(&named("context"), [CONDITIONING_WIDTH, width, width], 1.0)),
            layers: (0..config.model.layers)
                .map(|index| Layer::new(params, &named(&format!("layers.{index}")), config))
                .collect(),
        }
    }

    /// Maps `[B, G, T, values]` to tokens.
    pub fn embed(&self, values: &Tensor) -> Tensor {
        self.input.forward(values) + &self.pos_embed
    }

    /// Embeds the noise levels `sigma`, `[B, G]`, and the conditioning, ready for the first layer.
    pub fn prepare(
        &self,
        tokens: Tensor,
        sigma: &Tensor,
        rope: Option<Tensor>,
        conditioning: Option<Conditioning>,
    ) -> Hidden {
        let time = self.time[0].forward(&sinusoids(&(sigma * 1000.0), TIME_FEATURES));
        let time = self.time[1].forward(&time.silu()); // [B, G, W]
        Hidden {
            tokens,
            modulation: self.modulation.forward(&time.silu()).unflatten(-1, [MODULATIONS, -1]),
            time: time.unsqueeze(2),
            conditioning: (self.conditioning.as_ref().zip(conditioning))
                .map(|(mlp, raw)| Conditioning { tokens: mlp.forward(&raw.tokens), ..raw }),
            rope,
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
    fn new(params: &mut Params, name: &str, config: DitConfig) -> Self {
        let StreamConfig { width, feed_forward } = config.stream;
        let attention = config.model.heads * config.model.head_size;
        let named = |part: &str| format!("{name}.{part}");
        let deviation = (width as f64).sqrt().recip();
        Self {
            heads: config.model.heads,
            offset: params.normal(&named("offset"), &[MODULATIONS, width], deviation),
            query_key_value: params.linear(&named("query_key_value"), width, 3 * attention, 1.0),
            query_gain: params.constant(&named("query_gain"), &[attention], 1.0),
            key_gain: params.constant(&named("key_gain"), &[attention], 1.0),
            output: params.linear(&named("output"), attention, width, 1.0),
            // Its output starts at zero, so that a fine-tuned run can gain text or state.
            cross: config.has_conditioning.then(|| CrossAttention {
                query: params.linear(&named("cross.query"), width, attention, 1.0),
                key_value: params.linear(&named("cross.key_value"), width, 2 * attention, 1.0),
                output: params.linear(&named("cross.output"), attention, width, 0.0),
            }),
            expand: params.linear(&named("expand"), width, feed_forward, 1.0),
            contract: params.linear(&named("contract"), feed_forward, width, 1.0),
        }
    }

    pub fn modulations(&self, hidden: &Hidden) -> Modulations {
        split(&(&hidden.modulation + &self.offset), 2) // each [B, G, 1, W]
    }

    /// Returns queries, keys and values in the shared attention space: `[B, heads, G × T, size]`.
    pub fn pre_attention(&self, hidden: &Hidden, [shift, scale, ..]: &Modulations) -> [Tensor; 3] {
        let projected = self.query_key_value.forward(&modulate(&hidden.tokens, shift, scale));
        let [q, k, v] = split(&projected.flatten(1, 2), -1); // each [B, G × T, heads × size]
        let rotate = |x, gain| split_heads(&rms_norm(x, gain), self.heads, hidden.rope.as_ref());
        [
            rotate(&q, &self.query_gain),
            rotate(&k, &self.key_gain),
            split_heads(&v, self.heads, None),
        ]
    }

    /// Adds three residuals: what was `attended`, the cross-attention, and the feed-forward network.
    pub fn post_attention(
        &self,
        hidden: &mut Hidden,
        attended: &Tensor,
        modulations: &Modulations,
    ) {
        let [_, _, attention_gate, shift, scale, gate] = modulations;
        let attended = self.output.forward(attended).view_as(&hidden.tokens);
        let mut x = hidden.tokens.addcmul(&attended, attention_gate);
        if let Some((cross, conditioning)) = self.cross.as_ref().zip(hidden.conditioning.as_ref()) {
            x = &x + cross.forward(&x, conditioning, self.heads);
        }
        let expanded = self.expand.forward(&modulate(&x, shift, scale)).gelu("none");
        hidden.tokens = x.addcmul(&self.contract.forward(&expanded), gate);
    }
}

struct CrossAttention {
    query: Linear,
    key_value: Linear,
    output: Linear,
}

impl CrossAttention {
    fn forward(
        &self,
        x: &Tensor,
        Conditioning { tokens, visible }: &Conditioning,
        heads: i64,
    ) -> Tensor {
        let [k, v] = split(&self.key_value.forward(tokens), -1); // each [B, n, heads × size]
        // With one key, as with a task and no state, every query gets the same value.
        if tokens.size()[1] == 1 {
            return self.output.forward(&v).unsqueeze(1);
        }
        let q = self.query.forward(&layer_norm(x)).flatten(1, 2); // [B, G × T, heads × size]
        let [k, v] = [k, v].map(|all| split_heads(&expand_batch(&all, x.size()[0]), heads, None));
        let attend = |(q, &count): (&Tensor, &i64)| {
            let [k, v] = [&k, &v].map(|all| all.narrow(2, 0, count));
            merge_heads(&attention(&split_heads(q, heads, None), &k, &v, None))
        };
        let attended = join(chunks(&q, visible.len(), 1).iter().zip(visible).map(attend), 1);
        self.output.forward(&attended).view_as(x)
    }
}

/// Activation checkpointing takes a layer's inputs apart, and puts them together again.
impl Hidden {
    /// Returns the tensors through which a gradient flows into a layer.
    pub fn layer_inputs(&self) -> impl Iterator<Item = Tensor> {
        let conditioning = self.conditioning.as_ref().map(|conditioning| &conditioning.tokens);
        [&self.tokens, &self.modulation].into_iter().chain(conditioning).map(Tensor::shallow_clone)
    }

    /// Returns a copy that takes its [`Self::layer_inputs`] from `inputs`.
    pub fn with_layer_inputs(&self, inputs: &mut impl Iterator<Item = Tensor>) -> Self {
        let mut next = || inputs.next().expect("there is one for each");
        Self {
            tokens: next(),
            modulation: next(),
            conditioning: (self.conditioning.as_ref())
                .map(|old| Conditioning { tokens: next(), visible: old.visible.clone() }),
            time: self.time.shallow_clone(),
            rope: self.rope.as_ref().map(Tensor::shallow_clone),
        }
    }
}

/// Rotary positions, which restart in each cycle. A video token is placed by its latent, row and
/// column, and an action by its step.
pub struct Rope {
    video: Tensor,  // complex, [1 + BLOCKS, T, 1, head_size / 2]
    action: Tensor, // complex, [BLOCKS, BLOCK, 1, head_size / 2]
}

impl Rope {
    /// A latent is `side` × `side` tokens.
    pub fn new(head_size: i64, side: usize, device: Device) -> Self {
        let pairs = head_size as usize / 2;
        let spatial = pairs / 3;
        let video = (0..(1 + BLOCKS) * side * side).flat_map(|token| {
            let place = angles(token / side % side, spatial).chain(angles(token % side, spatial));
            angles(token / (side * side), pairs - 2 * spatial).chain(place)
        });
        let action = (0..ACTIONS).flat_map(|step| angles(step, pairs));
        let table = |angles: Vec<f32>, group: usize| {
            let angles = Tensor::from_slice(&angles).view([-1, group as i64, 1, pairs as i64]);
            Tensor::polar(&angles.ones_like(), &angles).to(device)
        };
        Self { video: table(video.collect(), side * side), action: table(action.collect(), BLOCK) }
    }

    pub fn latents(&self, first: usize, count: usize) -> Tensor {
        self.video.narrow(0, first as i64, count as i64).flatten(0, 1)
    }

    pub fn blocks(&self, first: usize, count: usize) -> Tensor {
        self.action.narrow(0, first as i64, count as i64).flatten(0, 1)
    }
}

/// Returns the rotary angles of a position on one axis, which has `pairs` pairs of channels.
fn angles(position: usize, pairs: usize) -> impl Iterator<Item = f32> {
    (0..pairs).map(move |pair| position as f32 * ROPE_BASE.powf(-(pair as f32) / pairs as f32))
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

/// Normalises all heads together. The fused kernel needs the gain in the precision of `x`.
fn rms_norm(x: &Tensor, gain: &Tensor) -> Tensor {
    x.rms_norm(gain.size(), Some(gain.to_kind(x.kind())), 1e-6)
}
