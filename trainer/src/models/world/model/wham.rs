//! WHAM: a causal transformer over each frame's tokens and then its action's, step after step.

use std::ops::Range;

use tch::{Kind, Tensor};

use super::{
    embeddings::Embeddings,
    sampler::TokenSampler,
    transformer::{Layer, Rope, cell_positions},
};
use crate::{
    models::world::config::ModelConfig,
    nn::{ActivationCheckpoint, Params, attention, cat, causal_attention, embedding, layer_norm},
};

pub struct Wham {
    layers: Vec<Layer>,
    pos_embed: Tensor, // [cells + slots, W]
    /// A query has the position of the token that it predicts, and a key has its own token's.
    rope: Tensor, // complex, [N, 2 × heads, pairs]
}

/// Each layer's keys and values, `[B, heads, N, size]`, for the first `length` tokens of a context.
#[derive(Default)]
pub struct KvCache {
    layers: Vec<[Tensor; 2]>,
    pub length: i64,
}

impl Wham {
    pub fn new(params: &mut Params, config: &ModelConfig, embeddings: &Embeddings) -> Self {
        let Embeddings { side, slots, .. } = *embeddings;
        let step =
            |time| cell_positions(time, side).chain((0..slots).map(move |slot| [time, side, slot]));
        let positions = (0..config.context as i64 + 2).flat_map(step);
        let rope =
            Rope::new(config, params.device).at(positions).expand([-1, config.heads, -1], false);
        let layer = |index| Layer::new(params, &format!("layers.{index}"), config);
        Self {
            layers: (0..config.layers).map(layer).collect(),
            pos_embed: params.normal("places", &[side * side + slots, config.width], 0.3),
            rope: cat([rope.slice(0, 1, None, 1), rope.slice(0, 0, -1, 1)], 1),
        }
    }

    /// Embeds the interleaved sequence. Returns two `[B, N, W]`: each token's own vector, and what
    /// is known of the token before it is sampled, which is its position and the step before.
    fn embed(&self, embeddings: &Embeddings, frames: &Tensor, actions: &Tensor) -> [Tensor; 2] {
        let embedded_actions = embeddings.actions(actions); // [B, T, slots, W]
        let own = cat([&embeddings.frames(frames), &embedded_actions], 2); // [B, T, cells + slots, W]
        let before = |all: &Tensor| all.slice(1, 0, -1, 1);
        let prior = match frames.size()[1] {
            1 => own.zeros_like(),
            _ => {
                let hints = embeddings.hints(&before(frames), &before(actions)).to_kind(own.kind());
                cat([hints, before(&embedded_actions)], 2).constant_pad_nd([0, 0, 0, 0, 1, 0])
            }
        };
        [own, prior + &self.pos_embed].map(|all| all.flatten(1, 2))
    }

    /// Returns the logits of every frame but the first, and of every action.
    pub fn forward<'a>(
        &'a self,
        embeddings: &Embeddings,
        frames: &Tensor,
        actions: &Tensor,
        checkpoint: &mut ActivationCheckpoint<'a>,
    ) -> [Tensor; 2] {
        let [own, prior] = self.embed(embeddings, frames, actions);
        let mut x = own.slice(1, 0, -1, 1) + prior.slice(1, 1, None, 1); // [B, N − 1, W]
        for layer in &self.layers {
            let rope = self.rope.narrow(0, 0, x.size()[1]);
            let forward = move |x: &[Tensor]| vec![layer.forward(&x[0], &rope, causal_attention)];
            x = checkpoint.run(vec![x], forward).remove(0);
        }
        // Padding moves each output to the position of the token that it predicts.
        let steps = x.constant_pad_nd([0, 0, 1, 0]).unflatten(1, [frames.size()[1], -1]);
        let parts = steps.split_with_sizes([frames.size()[2], embeddings.slots], 2);
        let frame_logits = embeddings.frame_logits(&parts[0].slice(1, 1, None, 1));
        [frame_logits, embeddings.action_logits(&parts[1])]
    }

    /// Samples the tokens at the positions `span` one by one: those of a frame, or of an action.
    /// Only what comes before the span is read from `frames` and `actions`.
    pub fn sample(
        &self,
        embeddings: &Embeddings,
        frames: &Tensor,
        actions: &Tensor,
        span: Range<i64>,
        cache: &mut KvCache,
        sampler: &mut TokenSampler,
    ) -> Tensor {
        let [own, prior] = self.embed(embeddings, frames, actions);
        let tables = embeddings.tables();
        let Range { start, end } = span;
        let is_frame = start % self.pos_embed.size()[0] == 0;
        let uniform = sampler.uniform(&[end - start, frames.size()[0], 1], own.device());
        let mut tokens = Vec::new();
        let mut x =
            own.slice(1, cache.length, start, 1) + prior.slice(1, cache.length + 1, start + 1, 1);
        for (position, index) in span.zip(0..) {
            let hidden = self.forward_cached(&x, cache).narrow(1, -1, 1); // [B, 1, W]
            let (logits, table) = if is_frame {
                let logits = layer_norm(&hidden).linear(&tables.frames_out, None::<Tensor>);
                (logits, tables.frames_in.shallow_clone())
            } else {
                (embeddings.slot_logits(&tables, index, &hidden), tables.actions_in.get(index))
            };
            let token = sampler.sample(&logits, &uniform.get(index)); // [B, 1]
            // The next prior depends on the span's last token, so the next call feeds that one.
            if position + 1 < end {
                x = embedding(&table, &token) + prior.narrow(1, position + 1, 1);
            }
            tokens.push(token);
        }
        cat(tokens, 1)
    }

    /// Takes the tokens that follow the cached ones through the layers, and adds them to the cache.
    fn forward_cached(&self, x: &Tensor, cache: &mut KvCache) -> Tensor {
        let start = cache.length;
        let count = x.size()[1];
        cache.length += count;
        let rope = self.rope.narrow(0, start, count);
        let mask = (start > 0 && count > 1)
            .then(|| Tensor::ones([count, cache.length], (Kind::Bool, x.device())).tril(start));
        let mut x = x.shallow_clone();
        for (index, layer) in self.layers.iter().enumerate() {
            x = layer.forward(&x, &rope, |q, k, v| {
                if cache.layers.len() == index {
                    let shape = [k.size()[0], k.size()[1], self.rope.size()[0], k.size()[3]];
                    cache
                        .layers
                        .push([k, v].map(|new| Tensor::empty(shape, (new.kind(), new.device()))));
                }
                let cached = &cache.layers[index];
                cached[0].narrow(2, start, count).copy_(k);
                cached[1].narrow(2, start, count).copy_(v);
                let [k, v] = cached.each_ref().map(|all| all.narrow(2, 0, cache.length));
                match start {
                    0 => causal_attention(q, &k, &v),
                    _ => attention(q, &k, &v, mask.as_ref()),
                }
            });
        }
        x
    }
}
