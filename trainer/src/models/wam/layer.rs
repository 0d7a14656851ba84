//! One layer of a DiT. It has two halves, because the self-attention between them is shared by both
//! transformers. A is the width of all heads together.

use tch::Tensor;

use super::config::{ModelConfig, StreamConfig};
use crate::nn::{
    Linear, MapTensors, Params, attention, expand_batch,
    fused::{Branch, NormRope, Residual},
    map_tensors, merge_heads, split, split_heads,
};

/// A shift, a scale and a gate for the attention, and the same for the feed-forward network.
pub const MODULATIONS: i64 = 6;

#[derive(Clone, Copy)]
pub struct LayerConfig<'a> {
    pub model: &'a ModelConfig,
    pub stream: StreamConfig,
    pub has_conditioning: bool,
}

/// What all layers read besides their tokens.
pub struct Context {
    pub time: Tensor,       // […, B, G, 1, W]
    pub modulation: Tensor, // […, B, G, MODULATIONS, W]
    pub conditioning: Option<Conditioning>,
}

/// The tokens of the task and the game's state, which a transformer cross-attends to.
pub struct Conditioning {
    pub tokens: Tensor,       // [B, n, width]
    pub mask: Option<Tensor>, // [1, 1, queries, n]
}

map_tensors!(Context { time, modulation, conditioning });
map_tensors!(Conditioning { tokens, mask });

impl Conditioning {
    pub fn unmasked(tokens: Option<&Tensor>) -> Option<Self> {
        Some(Self { tokens: tokens?.shallow_clone(), mask: None })
    }
}

/// One layer's share of a [`Context`]. It does not depend on the tokens, so play computes it once for
/// all of a plan's Euler steps.
pub struct LayerContext {
    /// Each is `[…, B, G, 1, W]`.
    modulations: [Tensor; MODULATIONS as usize],
    /// With one key, as with a task and no state, cross-attention gives every query this same
    /// result: `[B, 1, 1, W]`.
    cross_result: Option<Tensor>,
    /// Otherwise, these tokens are its keys beside their values: `[B, n, 2 A]`.
    cross_keys_values: Option<Conditioning>,
}

map_tensors!(LayerContext { modulations, cross_result, cross_keys_values });

impl LayerContext {
    /// Selects from the first dimension of the noise levels.
    pub fn at_step(&self, step: i64) -> Self {
        Self { modulations: self.modulations.each_ref().map(|all| all.get(step)), ..self.share() }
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

struct CrossAttention {
    query: Linear,
    key_value: Linear,
    output: Linear,
}

impl Layer {
    pub fn new(params: &mut Params, name: &str, config: LayerConfig) -> Self {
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

    pub fn context(&self, Context { modulation, conditioning, .. }: &Context) -> LayerContext {
        let modulations = split(&(modulation + &self.offset), -2);
        let mut context = LayerContext { modulations, cross_result: None, cross_keys_values: None };
        if let Some((cross, conditioning)) = self.cross.as_ref().zip(conditioning.as_ref()) {
            let tokens = cross.key_value.forward(&conditioning.tokens);
            if tokens.size()[1] == 1 {
                let [_, value] = split(&tokens.squeeze_dim(1), -1);
                context.cross_result = Some(cross.output.forward(&value).unflatten(0, [-1, 1, 1]));
            } else {
                context.cross_keys_values = Some(Conditioning { tokens, ..conditioning.share() });
            }
        }
        context
    }

    /// Returns the queries, `[B, G × T, A]`, and the keys beside their values, `[B, G × T, 2 A]`.
    /// Those go straight into any `cache`.
    pub fn pre_attention(
        &self,
        x: &mut Residual,
        context: &LayerContext,
        rope: &Tensor,
        cache: Option<&Tensor>,
    ) -> [Tensor; 2] {
        let [shift, scale, ..] = &context.modulations;
        let normed = x.norm(Some([shift, scale]), self.query_key_value.kind());
        let projection = &self.query_key_value.forward(&normed).flatten(1, 2);
        NormRope { projection, gains: [&self.query_gain, &self.key_gain], rope, cache }.run()
    }

    /// Computes multi-head attention from `[B, N, A]` and `[B, keys, 2 A]`.
    pub fn attend(&self, queries: &Tensor, keys_values: &Tensor, mask: Option<&Tensor>) -> Tensor {
        let [k, v] = split(&expand_batch(keys_values, queries.size()[0]), -1);
        let [q, k, v] = [queries, &k, &v].map(|x| split_heads(x, self.heads));
        merge_heads(&attention(&q, &k, &v, mask))
    }

    /// Adds three branches: what was `attended`, the cross-attention, and the feed-forward network.
    pub fn post_attention(&self, x: &mut Residual, context: &LayerContext, attended: &Tensor) {
        let [_, _, attention_gate, shift, scale, gate] = &context.modulations;
        let kind = self.output.kind();
        let shape = x.shape();
        let branch = |output: Tensor| Branch::new(output.view(&*shape));
        x.add(Branch {
            gate: Some(attention_gate.share()),
            offset: context.cross_result.share(),
            ..branch(self.output.forward(attended))
        });
        if let Some((cross, known)) = self.cross.as_ref().zip(context.cross_keys_values.as_ref()) {
            let queries = cross.query.forward(&x.norm(None, kind)).flatten(1, 2);
            let attended = self.attend(&queries, &known.tokens, known.mask.as_ref());
            x.add(branch(cross.output.forward(&attended)));
        }
        let expanded = self.expand.forward_gelu(&x.norm(Some([shift, scale]), kind));
        x.add(Branch { gate: Some(gate.share()), ..branch(self.contract.forward(&expanded)) });
    }
}
