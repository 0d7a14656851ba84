//! The self-attention that both transformers share, and GameWAM's block mask.
//!
//! The mask is never built as a matrix. Each span of queries is given only the keys that it may
//! see, so nothing is computed that would be masked.

use tch::Tensor;

use super::{
    config::Mask,
    dit::{Dit, Hidden},
};
use crate::nn::{ActivationCheckpoint, attention, chunks, expand_batch, join, merge_heads};

/// What a span of tokens holds. The number is that of the plan which the span belongs to.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    History,
    CleanLatent(usize),
    NoisyVideo(usize),
    NoisyAction(usize),
}

impl Role {
    /// Tells whether queries of this role attend to keys of another. This is the block mask.
    fn sees(self, key: Self, mask: Mask) -> bool {
        use Role::*;
        match (self, key) {
            (_, History) => true,
            (CleanLatent(now) | NoisyVideo(now) | NoisyAction(now), CleanLatent(then)) => {
                then <= now
            }
            (NoisyVideo(a), NoisyAction(b)) | (NoisyAction(a), NoisyVideo(b)) => {
                a == b && mask == Mask::Joint
            }
            _ => self == key,
        }
    }
}

/// Tokens that go through one transformer: a span of equal length for each role.
pub struct Sequence<'a> {
    pub dit: &'a Dit,
    pub roles: Vec<Role>,
    pub hidden: Hidden,
}

/// The keys and the values of one span in one layer, each `[B, heads, N, size]`.
pub struct KvBlock {
    role: Role,
    pub kv: [Tensor; 2],
}

pub struct SharedAttention {
    pub mask: Mask,
    /// Hides the empty slots of history, whose keys must come first. It is `[B, 1, 1, slots]`.
    pub history_mask: Option<Tensor>,
}

impl SharedAttention {
    /// Takes `sequences` through all layers. They also attend to the `cache`, which has a list for
    /// each layer. Returns their own keys and values in the same form.
    pub fn forward(&self, sequences: &mut [Sequence], cache: &[Vec<KvBlock>]) -> Vec<Vec<KvBlock>> {
        let layers = cache.iter().enumerate();
        layers.map(|(layer, cached)| self.layer(layer, sequences, cached)).collect()
    }

    /// Takes `sequences` through all layers with no cache, each layer as a checkpointed segment.
    pub fn forward_training<'a>(
        &self,
        sequences: &mut [Sequence<'a>],
        checkpoint: &mut ActivationCheckpoint<'a>,
    ) {
        for layer in 0..sequences[0].dit.layers.len() {
            let inputs = Vec::from_iter(sequences.iter().flat_map(|seq| seq.hidden.layer_inputs()));
            let template = with_layer_inputs(sequences, &inputs);
            let history_mask = self.history_mask.as_ref().map(Tensor::shallow_clone);
            let shared = Self { history_mask, ..*self };
            let outputs = checkpoint.run(inputs, move |inputs| {
                let mut sequences = with_layer_inputs(&template, inputs);
                shared.layer(layer, &mut sequences, &[]);
                sequences.into_iter().map(|seq| seq.hidden.tokens).collect()
            });
            sequences.iter_mut().zip(outputs).for_each(|(seq, tokens)| seq.hidden.tokens = tokens);
        }
    }

    fn layer(&self, index: usize, sequences: &mut [Sequence], cached: &[KvBlock]) -> Vec<KvBlock> {
        let mut blocks = Vec::new();
        let mut pending = Vec::new();
        for Sequence { dit, roles, hidden } in &*sequences {
            let modulations = dit.layers[index].modulations(hidden);
            let qkv = dit.layers[index].pre_attention(hidden, &modulations);
            let [q, k, v] = qkv.map(|all| chunks(&all, roles.len(), 2));
            let spans = roles.iter().zip(k).zip(v);
            blocks.extend(spans.map(|((&role, k), v)| KvBlock { role, kv: [k, v] }));
            pending.push((q, modulations));
        }
        for (Sequence { dit, roles, hidden }, (q, modulations)) in sequences.iter_mut().zip(pending)
        {
            // Of clean tokens, only the keys and values are read, so their last output is skipped.
            let is_clean = matches!(roles[0], Role::History | Role::CleanLatent(_));
            if is_clean && index + 1 == dit.layers.len() {
                continue;
            }
            let attend = |(&role, q)| self.attend(role, q, cached.iter().chain(&blocks));
            let attended = join(roles.iter().zip(&q).map(attend), 1); // [B, G × T, heads × size]
            dit.layers[index].post_attention(hidden, &attended, &modulations);
        }
        blocks
    }

    fn attend<'a>(&self, role: Role, q: &Tensor, all: impl Iterator<Item = &'a KvBlock>) -> Tensor {
        let visible = Vec::from_iter(all.filter(|block| role.sees(block.role, self.mask)));
        let [k, v] = [0, 1].map(|part| {
            join(visible.iter().map(|block| expand_batch(&block.kv[part], q.size()[0])), 2)
        });
        let mask = self.history_mask.as_ref().map(|mask| match role {
            // An empty history sees itself, as a GPU's kernels may overflow on a fully masked row.
            Role::History => mask - mask.amax(-1, true),
            _ => mask.constant_pad_nd([0, k.size()[2] - mask.size()[3]]),
        });
        merge_heads(&attention(q, &k, &v, mask.as_ref()))
    }
}

fn with_layer_inputs<'a>(sequences: &[Sequence<'a>], inputs: &[Tensor]) -> Vec<Sequence<'a>> {
    let mut inputs = inputs.iter().map(Tensor::shallow_clone);
    let copy = |Sequence { dit, roles, hidden }: &Sequence<'a>| Sequence {
        dit,
        roles: roles.clone(),
        hidden: hidden.with_layer_inputs(&mut inputs),
    };
    sequences.iter().map(copy).collect()
}
