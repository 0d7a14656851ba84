//! WHAM: a causal transformer over each frame's tokens and then its action's, step after step.

use tch::Tensor;

use super::{
    decoder::KvDecoder,
    embeddings::{Embeddings, Vocabulary},
    sampler::Draws,
    transformer::{Layer, cell_positions, rope},
};
use crate::{
    models::world::config::ModelConfig,
    nn::{ActivationCheckpoint, Params, cat, causal_attention, merge_heads, stack},
};

pub struct Wham {
    config: ModelConfig,
    layers: Vec<Layer>,
    pos_embed: Tensor, // [cells + slots, W]
    /// A query has the position of the token that it predicts, and a key has its own token's.
    rope: Tensor, // [N, 2 W]
}

impl Wham {
    pub fn new(params: &mut Params, config: &ModelConfig, embeddings: &Embeddings) -> Self {
        let Embeddings { grid, slots, .. } = *embeddings;
        let step = |time| {
            cell_positions(time, grid).chain((0..slots).map(move |slot| [time, grid.rows, slot]))
        };
        let rope = rope(config, (0..=config.context as i64).flat_map(step), params.device);
        let layer = |index| Layer::new(params, &format!("layers.{index}"), config);
        Self {
            config: *config,
            layers: (0..config.layers).map(layer).collect(),
            pos_embed: params.normal("places", &[grid.count() + slots, config.width], 0.3),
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
            let attend = |[q, k, v]: [Tensor; 3]| merge_heads(&causal_attention(&q, &k, &v));
            let forward = move |x: &[Tensor]| vec![layer.forward(&x[0], &rope, attend)];
            x = checkpoint.run(vec![x], forward).remove(0);
        }
        // Padding moves each output to the position of the token that it predicts.
        let steps = x.constant_pad_nd([0, 0, 1, 0]).unflatten(1, [frames.size()[1], -1]);
        let parts = steps.split_with_sizes([frames.size()[2], embeddings.slots], 2);
        let frame_logits = embeddings.frame_logits(&parts[0].slice(1, 1, None, 1));
        [frame_logits, embeddings.action_logits(&parts[1])]
    }

    /// Samples the last step of `frames` and `actions` token by token: its frame, its action or both,
    /// as there are `draws` for them. What is sampled is not read.
    pub fn sample(
        &self,
        embeddings: &Embeddings,
        frames: &Tensor,
        actions: &Tensor,
        [frame_draws, action_draws]: [Option<&Draws>; 2],
    ) -> [Option<Tensor>; 2] {
        let [own, prior] = self.embed(embeddings, frames, actions);
        let cells = frames.size()[2];
        let end = own.size()[1];
        let mut position = end - embeddings.slots - frame_draws.map_or(0, |_| cells);
        // The input that predicts a token is the token before it, plus its own prior.
        let known = own.narrow(1, 0, position) + prior.narrow(1, 1, position);
        let context = known.slice(1, 0, -1, 1);
        let mut decoder = KvDecoder::new(&self.config, &self.layers, &self.rope, &context, end - 1);
        let mut x = known.select(1, -1);
        let mut sample = |draws: &Draws, vocabularies: Vec<&Vocabulary>| {
            let sample_token = |(vocabulary, index)| {
                position += 1;
                // Nothing follows the step's last token, so any prior will do for it.
                let next_prior = prior.select(1, position.min(end - 1));
                let token;
                [token, x] =
                    draws.sample_and_embed(vocabulary, &decoder.step(&x), index, &next_prior);
                token
            };
            stack(vocabularies.into_iter().zip(0..).map(sample_token), 1)
        };
        let frame = frame_draws
            .map(|draws| sample(draws, vec![&embeddings.frame_vocabulary(); cells as usize]));
        let action = action_draws
            .map(|draws| sample(draws, embeddings.slot_vocabularies().iter().collect()));
        [frame, action]
    }
}
