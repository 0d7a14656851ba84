//! WHAMM: a backbone drafts all of the next frame from the pairs of frame and action before it. A
//! refiner, which sees only the backbone's summary, then masks the draft and predicts it again, as
//! in MaskGIT.
//!
//! The backbone's keys and values for a pair depend on that pair alone, so they are computed once,
//! however the context slides.

use std::f64::consts::FRAC_PI_2;

use tch::{Kind, Tensor};

use super::{
    embeddings::Embeddings,
    sampler::TokenSampler,
    transformer::{Layer, Rope, cell_positions, cross_entropy},
};
use crate::{
    models::world::config::Config,
    nn::{
        ActivationCheckpoint, Linear, Mlp, Params, attention, cat, embedding, layer_norm, split,
        split_heads,
    },
};

/// The action head sees the frame pooled to this many cells a side, and this many earlier actions.
const POOLED_SIDE: i64 = 8;
const PAST_ACTIONS: i64 = 2;

pub struct Whamm {
    heads: i64,
    passes: i64,
    /// Each layer comes with the projection from a pair to its keys and values.
    backbone: Vec<(Layer, Linear)>,
    refiner: Vec<Layer>,
    rope: Rope,
    /// The rotary positions of one frame at time 0.
    frame_rope: Tensor,
    pos_embed: Tensor,  // [cells, W]
    mask_token: Tensor, // [W]
    action_input: Linear,
    slot_embed: Tensor, // [slots, W]
    action_head: Mlp,
}

/// What the backbone keeps of one frame and its action while they are in the context.
pub struct CachedPair {
    embedded: Tensor, // [B, cells, W]
    rope: Tensor,
    kv_by_layer: Vec<[Tensor; 2]>,
}

impl Whamm {
    pub fn new(params: &mut Params, config: &Config, embeddings: &Embeddings) -> Self {
        let Config { model, refiner, tokenizer, .. } = config;
        let width = model.width;
        let side = embeddings.side;
        let rope = Rope::new(model, params.device);
        let backbone_layer = |index| {
            let layer = Layer::new(params, &format!("backbone.{index}"), model);
            (layer, params.linear(&format!("backbone.{index}.memory"), width, 2 * width, 1.0))
        };
        let action_inputs =
            side.min(POOLED_SIDE).pow(2) * tokenizer.channels + PAST_ACTIONS * width;
        Self {
            heads: model.heads,
            passes: refiner.passes,
            backbone: (0..model.layers - refiner.layers).map(backbone_layer).collect(),
            refiner: (0..refiner.layers)
                .map(|index| Layer::new(params, &format!("refiner.{index}"), model))
                .collect(),
            frame_rope: rope.at(cell_positions(0, side)),
            rope,
            pos_embed: params.normal("cells", &[side * side, width], 0.3),
            mask_token: params.normal("masked", &[width], 0.3),
            action_input: params.linear("actor.glance", action_inputs, width, 1.0),
            slot_embed: params.normal("actions.slots", &[embeddings.slots, width], 0.3),
            action_head: params.mlp("actor", [width, model.feed_forward, width], 1.0),
        }
    }

    /// Maps pairs to `[B, T, cells, W]`.
    fn embed(&self, embeddings: &Embeddings, frames: &Tensor, actions: &Tensor) -> Tensor {
        embeddings.frames(frames) + embeddings.hints(frames, actions) + &self.pos_embed
    }

    fn past_kv(&self, projection: &Linear, normed_pairs: &Tensor, rope: &Tensor) -> [Tensor; 2] {
        let [k, v] = split(&projection.forward(normed_pairs), -1);
        [split_heads(&k, self.heads, Some(rope)), split_heads(&v, self.heads, None)]
    }

    /// Runs the backbone. Returns a summary of each frame but the first, `[B, T − 1, cells, W]`.
    pub fn summaries<'a>(
        &'a self,
        embeddings: &Embeddings,
        frames: &Tensor,
        actions: &Tensor,
        checkpoint: &mut ActivationCheckpoint<'a>,
    ) -> Tensor {
        let pairs = self.embed(embeddings, &frames.slice(1, 0, -1, 1), &actions.slice(1, 0, -1, 1));
        let (_, count, cells, _) = pairs.size4().expect("pairs have four dimensions");
        let rope = self.rope.at((0..count).flat_map(|time| cell_positions(time, embeddings.side)));
        let normed_pairs = layer_norm(&pairs).flatten(1, 2);
        let mut x = pairs.flatten(1, 2); // [B, (T − 1) × cells, W]
        for (layer, projection) in &self.backbone {
            let rope = rope.shallow_clone();
            let forward = move |inputs: &[Tensor]| {
                let past = self.past_kv(projection, &inputs[1], &rope);
                vec![layer.forward(&inputs[0], &rope, |q, k, v| {
                    let [q, k, v] = [q, k, v].map(|all| all.chunk(count, 2)); // frame by frame
                    let attend = |time: usize| {
                        let past =
                            past.each_ref().map(|all| all.narrow(2, 0, (time as i64 + 1) * cells));
                        frame_and_past_attention(&q[time], &k[time], &v[time], &past)
                    };
                    cat((0..count as usize).map(attend), 2)
                })]
            };
            x = checkpoint.run(vec![x, normed_pairs.shallow_clone()], forward).remove(0);
        }
        x.view_as(&pairs)
    }

    /// Masks some of the true `tokens`, by a `uniform` number for each, and returns the refiner's
    /// mean cross-entropy over the masked ones.
    pub fn refiner_loss<'a>(
        &'a self,
        embeddings: &Embeddings,
        summaries: &Tensor,
        tokens: &Tensor,
        uniform: &Tensor,
        checkpoint: &mut ActivationCheckpoint<'a>,
    ) -> Tensor {
        // A frame's first number sets the share that is masked, and its low bits serve its own cell.
        let share = (uniform.narrow(-1, 0, 1) * FRAC_PI_2).cos();
        let is_masked = (uniform * 4096.0).frac().le_tensor(&share); // [B, T − 1, cells]
        let known =
            self.mask_token.where_self(&is_masked.unsqueeze(-1), &embeddings.frames(tokens));
        let mut x = (layer_norm(summaries) + known).flatten(0, 1); // [B × (T − 1), cells, W]
        for layer in &self.refiner {
            x = checkpoint.run(vec![x], move |x| vec![self.refine(layer, &x[0])]).remove(0);
        }
        let logits = embeddings.frame_logits(&x.view_as(summaries));
        // Dividing by the expected share, 2/π, lets passes and processes add up exactly.
        (cross_entropy(&logits, tokens) * &is_masked).mean(Kind::Float) * FRAC_PI_2
    }

    fn refine(&self, layer: &Layer, x: &Tensor) -> Tensor {
        layer.forward(x, &self.frame_rope, |q, k, v| attention(q, k, v, None))
    }

    /// Prepares a `frame`, `[B, cells]`, and its `action`, `[B, slots]`, for [`Self::next_summary`].
    pub fn cache_pair(
        &self,
        embeddings: &Embeddings,
        frame: &Tensor,
        action: &Tensor,
        time: i64,
    ) -> CachedPair {
        let embedded =
            self.embed(embeddings, &frame.unsqueeze(1), &action.unsqueeze(1)).squeeze_dim(1);
        let rope = &self.frame_rope * self.rope.at([[time, 0, 0]]);
        let normed = layer_norm(&embedded);
        let kv =
            self.backbone.iter().map(|(_, projection)| self.past_kv(projection, &normed, &rope));
        CachedPair { kv_by_layer: kv.collect(), embedded, rope }
    }

    /// Runs the backbone for the one frame that follows the `context`. Returns `[B, cells, W]`.
    pub fn next_summary(&self, context: &[CachedPair]) -> Tensor {
        let newest = &context[context.len() - 1];
        let mut x = newest.embedded.shallow_clone();
        for (index, (layer, _)) in self.backbone.iter().enumerate() {
            let kv = || context.iter().map(|pair| &pair.kv_by_layer[index]);
            let past = [0, 1].map(|part| cat(kv().map(|kv| &kv[part]), 2));
            x = layer.forward(&x, &newest.rope, |q, k, v| frame_and_past_attention(q, k, v, &past));
        }
        x
    }

    /// Samples a draft from the `summary`. Each pass of the refiner then keeps more of the most
    /// confident tokens, on a cosine schedule, and samples the others again.
    pub fn sample_frame(
        &self,
        embeddings: &Embeddings,
        summary: &Tensor,
        sampler: &mut TokenSampler,
    ) -> Tensor {
        let tables = embeddings.tables();
        let summary = layer_norm(summary);
        let (batch, cells, _) = summary.size3().expect("a summary has three dimensions");
        let uniform = sampler.uniform(&[self.passes + 1, batch, cells], summary.device());
        let sample = |normed: &Tensor, pass| {
            let logits = normed.linear(&tables.frames_out, None::<Tensor>); // [B, cells, codes]
            sampler.sample_with_confidence(&logits, &uniform.get(pass))
        };
        let [mut tokens, mut confidence] = sample(&summary, 0);
        for pass in 1..=self.passes {
            let share = (FRAC_PI_2 * pass as f64 / (self.passes + 1) as f64).cos();
            let doubted = confidence.topk((share * cells as f64).ceil() as i64, -1, false, false).1;
            let is_masked = tokens.zeros_like().scatter_value(-1, &doubted, 1).to_kind(Kind::Bool);
            let embedded = embedding(&tables.frames_in, &tokens);
            let x = &summary + self.mask_token.where_self(&is_masked.unsqueeze(-1), &embedded);
            let x = self.refiner.iter().fold(x, |x, layer| self.refine(layer, &x));
            let [resampled, new_confidence] = sample(&layer_norm(&x), pass);
            tokens = resampled.where_self(&is_masked, &tokens);
            // A token that was kept once gets a confidence above any probability, and so stays.
            confidence = new_confidence.where_scalarother(&is_masked, 2.0);
        }
        tokens
    }

    /// The published model predicts no actions. This small head lets ours play, and run freely.
    pub fn action_logits(
        &self,
        embeddings: &Embeddings,
        frames: &Tensor,
        actions: &Tensor,
    ) -> Tensor {
        let embedded = embeddings.actions(actions); // [B, T, slots, W]
        let earlier_slots = embedded.cumsum(2, None) - &embedded;
        let features = self.action_features(embeddings, frames, actions).unsqueeze(2);
        let x = features + earlier_slots + &self.slot_embed;
        embeddings.action_logits(&(&x + self.action_head.forward(&layer_norm(&x))))
    }

    /// Samples the action of the last of `frames`, slot by slot. The last of `actions` is not read.
    pub fn sample_action(
        &self,
        embeddings: &Embeddings,
        frames: &Tensor,
        actions: &Tensor,
        sampler: &mut TokenSampler,
    ) -> Tensor {
        let tables = embeddings.tables();
        let mut known = self.action_features(embeddings, frames, actions).narrow(1, -1, 1);
        let uniform = sampler.uniform(&[embeddings.slots, frames.size()[0], 1], known.device());
        let sample = |slot| {
            let x = &known + self.slot_embed.get(slot);
            let x = &x + self.action_head.forward(&layer_norm(&x));
            let token =
                sampler.sample(&embeddings.slot_logits(&tables, slot, &x), &uniform.get(slot));
            known = &known + embedding(&tables.actions_in.get(slot), &token);
            token
        };
        cat((0..embeddings.slots).map(sample), 1)
    }

    /// Describes each frame and the actions before it as `[B, T, W]`.
    fn action_features(
        &self,
        embeddings: &Embeddings,
        frames: &Tensor,
        actions: &Tensor,
    ) -> Tensor {
        let (batch, count, _) = frames.size3().expect("frames have three dimensions");
        let side = embeddings.side.min(POOLED_SIDE);
        let pooled = embeddings.code_grids(frames).adaptive_avg_pool2d([side; 2]);
        let actions = embeddings.actions(actions).sum_dim_intlist(2, false, None); // [B, T, W]
        let delayed = |frames| actions.constant_pad_nd([0, 0, frames, 0]).narrow(1, 0, count);
        let parts = (1..=PAST_ACTIONS).map(delayed).chain([pooled.reshape([batch, count, -1])]);
        self.action_input.forward(&cat(parts, -1))
    }
}

/// The same queries attend to their own frame and, in a second softmax, to the `past`.
fn frame_and_past_attention(q: &Tensor, k: &Tensor, v: &Tensor, past: &[Tensor; 2]) -> Tensor {
    attention(q, k, v, None) + attention(q, &past[0], &past[1], None)
}
