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
    flow::Kept,
    frame_attention::frame_and_past_attention,
    sampler::Draws,
    transformer::{Layer, cell_positions, cross_entropy, into_heads, rope},
};
use crate::{
    models::world::config::Config,
    nn::{
        ActivationCheckpoint, Grid, Linear, Mlp, Params, attention, cat, embedding, fused::rotate,
        join, layer_norm, merge_heads, stack,
    },
};

/// The action head sees the frame pooled to this many cells a side, and this many earlier actions.
const POOLED_SIDE: i64 = 8;
const PAST_ACTIONS: i64 = 2;
/// A token that was kept once gets this confidence, which is above any probability, and so stays.
const CERTAIN: f64 = 2.0;

pub struct Whamm {
    heads: i64,
    passes: i64,
    /// Each layer comes with the projection from a pair to its keys and values.
    backbone: Vec<(Layer, Linear)>,
    refiner: Vec<Layer>,
    /// The rotary positions of a whole context, for queries and then for keys.
    rope: Tensor, // [context × cells, 2 W]
    pos_embed: Tensor,  // [cells, W]
    mask_token: Tensor, // [W]
    action_input: Linear,
    slot_embed: Tensor, // [slots, W]
    action_head: Mlp,
}

impl Whamm {
    pub fn new(params: &mut Params, config: &Config, embeddings: &Embeddings) -> Self {
        let Config { model, refiner, tokenizer, .. } = config;
        let width = model.width;
        let grid = embeddings.grid;
        let positions = (0..model.context as i64).flat_map(|time| cell_positions(time, grid));
        let rope = rope(model, positions, params.device).repeat([1, 2]);
        let backbone_layer = |index| {
            let layer = Layer::new(params, &format!("backbone.{index}"), model);
            (layer, params.linear(&format!("backbone.{index}.memory"), width, 2 * width, 1.0))
        };
        let action_inputs = pooled_grid(grid).count() * tokenizer.channels + PAST_ACTIONS * width;
        Self {
            heads: model.heads,
            passes: refiner.passes,
            backbone: (0..model.layers - refiner.layers).map(backbone_layer).collect(),
            refiner: (0..refiner.layers)
                .map(|index| Layer::new(params, &format!("refiner.{index}"), model))
                .collect(),
            rope,
            pos_embed: params.normal("cells", &[grid.count(), width], 0.3),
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

    /// Returns the layer norm of embedded `pairs`, in the type that the projections take.
    fn normalise(&self, pairs: &Tensor) -> Tensor {
        layer_norm(pairs).to_kind(self.action_input.kind())
    }

    /// Takes the last frames of a context, `[B, N, W]`, through a layer of the backbone. `memory` is
    /// the layer's projection of all the context's pairs, `[B, T, cells, 2 W]`.
    fn backbone_layer(&self, layer: &Layer, x: &Tensor, memory: &Tensor) -> Tensor {
        let (_, count, width) = x.size3().expect("tokens have three dimensions");
        let (_, frames, cells, _) = memory.size4().expect("pairs have four dimensions");
        let rope = self.rope.narrow(0, 0, frames * cells);
        let past =
            into_heads(&rotate(&memory.flatten(1, 2), &rope.narrow(1, 0, width)), self.heads);
        layer.forward(x, &rope.narrow(0, -count, count), |own| {
            frame_and_past_attention(own, past, cells)
        })
    }

    /// Runs the backbone. Returns a summary of each frame but the first, `[B, T − 1, cells, W]`. Any
    /// hints of `motion` have the same shape.
    pub fn summaries<'a>(
        &'a self,
        embeddings: &Embeddings,
        frames: &Tensor,
        actions: &Tensor,
        motion: Option<Tensor>,
        checkpoint: &mut ActivationCheckpoint<'a>,
    ) -> Tensor {
        let pairs = self.embed(embeddings, &frames.slice(1, 0, -1, 1), &actions.slice(1, 0, -1, 1));
        let normed_pairs = self.normalise(&pairs);
        let mut x = with_motion(&pairs, motion).flatten(1, 2); // [B, (T − 1) × cells, W]
        for (layer, projection) in &self.backbone {
            let forward = move |inputs: &[Tensor]| {
                vec![self.backbone_layer(layer, &inputs[0], &projection.forward(&inputs[1]))]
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
        let rope = self.rope.narrow(0, 0, x.size()[1]);
        layer.forward(x, &rope, |[q, k, v]| merge_heads(&attention(&q, &k, &v, None)))
    }

    /// Runs the backbone for the one frame that follows the pairs of `frames` and `actions`. Returns
    /// its summary, `[B, cells, W]`, and the memory of all the pairs, `[layers, B, T, cells, 2 W]`.
    /// Any `memory` that is given is of the first pairs, and lacks the last at least.
    pub fn next_summary(
        &self,
        embeddings: &Embeddings,
        frames: &Tensor,
        actions: &Tensor,
        motion: Option<Tensor>,
        memory: Option<&Tensor>,
    ) -> [Tensor; 2] {
        let new = |all: &Tensor| all.slice(1, memory.map_or(0, |known| known.size()[2]), None, 1);
        let pairs = self.embed(embeddings, &new(frames), &new(actions));
        let normed = self.normalise(&pairs);
        let added =
            stack(self.backbone.iter().map(|(_, projection)| projection.forward(&normed)), 0);
        let memory = join(memory.map(Tensor::shallow_clone).into_iter().chain([added]), 2);
        let layers = self.backbone.iter().zip(memory.unbind(0));
        let last = with_motion(&pairs.select(1, -1), motion);
        let summary =
            layers.fold(last, |x, ((layer, _), memory)| self.backbone_layer(layer, &x, &memory));
        [summary, memory]
    }

    /// Samples a draft from the `summary`. Each pass of the refiner then keeps more of the most
    /// confident tokens, on a cosine schedule, and samples the others again.
    /// The `draws` are `[B, 1 + passes, cells]`. Any `kept` cells are known from the start.
    pub fn sample_frame(
        &self,
        embeddings: &Embeddings,
        summary: &Tensor,
        kept: Option<&Kept>,
        draws: &Draws,
    ) -> Tensor {
        let vocabulary = embeddings.frame_vocabulary();
        let summary = layer_norm(summary);
        let sample =
            |normed: &Tensor, pass| draws.sample_with_confidence(&vocabulary.logits(normed), pass);
        let [mut tokens, mut confidence] = sample(&summary, 0);
        if let Some(kept) = kept {
            tokens = kept.tokens.where_self(&kept.is_kept, &tokens);
            confidence = confidence.masked_fill(&kept.is_kept, CERTAIN);
        }
        for pass in 1..=self.passes {
            let share = (FRAC_PI_2 * pass as f64 / (self.passes + 1) as f64).cos();
            let is_masked = least_confident(&confidence, share, kept);
            let embedded = embedding(&vocabulary.inputs, &tokens);
            let x = &summary + self.mask_token.where_self(&is_masked.unsqueeze(-1), &embedded);
            let x = self.refiner.iter().fold(x, |x, layer| self.refine(layer, &x));
            let [resampled, new_confidence] = sample(&layer_norm(&x), pass);
            tokens = resampled.where_self(&is_masked, &tokens);
            confidence = new_confidence.where_scalarother(&is_masked, CERTAIN);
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
        draws: &Draws,
    ) -> Tensor {
        let features = self.action_features(embeddings, frames, actions);
        let mut known = features.select(1, -1).to_kind(Kind::Float);
        let sample = |(vocabulary, slot)| {
            let x = &known + self.slot_embed.get(slot);
            let x = &x + self.action_head.forward(&layer_norm(&x));
            let token;
            [token, known] = draws.sample_and_embed(&vocabulary, &x, slot, &known);
            token
        };
        stack(embeddings.slot_vocabularies().into_iter().zip(0..).map(sample), 1)
    }

    /// Describes each frame and the actions before it as `[B, T, W]`.
    fn action_features(
        &self,
        embeddings: &Embeddings,
        frames: &Tensor,
        actions: &Tensor,
    ) -> Tensor {
        let (batch, count, _) = frames.size3().expect("frames have three dimensions");
        let shape = pooled_grid(embeddings.grid).shape();
        let pooled = embeddings.code_grids(frames).adaptive_avg_pool2d(shape);
        let actions = embeddings.actions(actions).sum_dim_intlist(2, false, None); // [B, T, W]
        let delayed = |frames| actions.constant_pad_nd([0, 0, frames, 0]).narrow(1, 0, count);
        let parts = (1..=PAST_ACTIONS).map(delayed).chain([pooled.reshape([batch, count, -1])]);
        self.action_input.forward(&cat(parts, -1))
    }
}

/// Marks the least confident `share` of each row's cells, among those that are not `kept`.
fn least_confident(confidence: &Tensor, share: f64, kept: Option<&Kept>) -> Tensor {
    let Some(kept) = kept else {
        let count = (share * confidence.size()[1] as f64).ceil() as i64;
        let doubted = confidence.topk(count, -1, false, false).1;
        return confidence.zeros_like().scatter_value(-1, &doubted, 1).to_kind(Kind::Bool);
    };
    let free = kept.is_kept.logical_not().sum_dim_intlist(-1, true, Kind::Float);
    confidence.argsort(-1, false).argsort(-1, false).lt_tensor(&(free * share))
}

/// The hint depends on earlier actions too, so it joins the queries alone, and stays out of the memory.
fn with_motion(pairs: &Tensor, motion: Option<Tensor>) -> Tensor {
    motion.map_or_else(|| pairs.shallow_clone(), |hint| pairs + hint)
}

fn pooled_grid(grid: Grid) -> Grid {
    grid.map(|side| side.min(POOLED_SIDE))
}
