//! Tokens of any roles, together through the layers. GameWAM's block mask is never built: each run
//! of tokens is given only the keys that it may see, so nothing is computed in vain.

use tch::Tensor;

use super::{
    attention::{attend, for_batch, joined, runs},
    stream::{Hidden, Stream},
};
use crate::{config::Mask, nn::checkpoint::Tape};

/// Each but history has the number of its plan.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    History,
    Latent(usize),
    Video(usize),
    Action(usize),
}

impl Role {
    fn sees(self, key: Self, mask: Mask) -> bool {
        use Role::*;
        match (self, key) {
            (_, History) => true,
            (Latent(now) | Video(now) | Action(now), Latent(then)) => then <= now,
            (Video(a), Action(b)) | (Action(a), Video(b)) => a == b && mask == Mask::Joint,
            _ => self == key,
        }
    }

    fn is_known(self) -> bool {
        matches!(self, Self::History | Self::Latent(_))
    }
}

/// Tokens of one stream: a run of equal length for each role.
pub struct Part<'a> {
    pub stream: &'a Stream,
    pub roles: Vec<Role>,
    pub hidden: Hidden,
}

/// What one run of tokens shows to others in one layer: `[B, heads, N, size]`.
pub struct Shown {
    role: Role,
    pub keys_and_values: [Tensor; 2],
}

/// What decides who sees whom.
pub struct Sight {
    pub mask: Mask,
    /// As by [`super::history::Recall::mask`]. History must be the first to be shown.
    pub history: Option<Tensor>,
}

impl Sight {
    /// Takes `parts` through the layers, after all that is in `cache`. Returns what they show in each.
    pub fn pass(&self, cache: &[Vec<Shown>], parts: &mut [Part]) -> Vec<Vec<Shown>> {
        let cached = |layer: usize| cache.get(layer).map_or(&[][..], Vec::as_slice);
        let layers = 0..parts[0].stream.layers.len();
        layers.map(|layer| self.through(layer, cached(layer), parts)).collect()
    }

    /// The same with no cache, and each layer as a stage of `tape`.
    pub fn pass_on<'a>(&self, tape: &mut Tape<'a>, parts: &mut [Part<'a>]) {
        for layer in 0..parts[0].stream.layers.len() {
            let inputs: Vec<Tensor> = parts.iter().flat_map(|part| part.hidden.learned()).collect();
            let before = with_learned(parts, &inputs);
            let sight = Self { history: self.history.as_ref().map(Tensor::shallow_clone), ..*self };
            let tokens = tape.stage(inputs, move |inputs| {
                let mut parts = with_learned(&before, inputs);
                sight.through(layer, &[], &mut parts);
                parts.into_iter().map(|part| part.hidden.tokens).collect()
            });
            parts.iter_mut().zip(tokens).for_each(|(part, tokens)| part.hidden.tokens = tokens);
        }
    }

    fn through(&self, index: usize, cached: &[Shown], parts: &mut [Part]) -> Vec<Shown> {
        let (mut shown, mut asked) = (Vec::new(), Vec::new());
        for Part { stream, roles, hidden } in &*parts {
            let modulations = stream.layers[index].modulations(hidden);
            let [queries, keys, values] = stream.layers[index]
                .project(hidden, &modulations)
                .map(|all| runs(&all, roles.len(), 2));
            let show = |(&role, pair): (_, (_, _))| Shown { role, keys_and_values: pair.into() };
            shown.extend(roles.iter().zip(keys.into_iter().zip(values)).map(show));
            asked.push((queries, modulations));
        }
        for (Part { stream, roles, hidden }, (queries, modulations)) in parts.iter_mut().zip(asked)
        {
            // Nothing reads what the last layer makes of tokens that are only there to be seen.
            if roles[0].is_known() && index + 1 == stream.layers.len() {
                continue;
            }
            let answer = |(&role, queries)| self.answer(role, queries, cached.iter().chain(&shown));
            let attended: Vec<Tensor> = roles.iter().zip(&queries).map(answer).collect();
            stream.layers[index].finish(hidden, &joined(&attended, 1), &modulations);
        }
        shown
    }

    fn answer<'a>(
        &self,
        role: Role,
        queries: &Tensor,
        all: impl Iterator<Item = &'a Shown>,
    ) -> Tensor {
        let seen: Vec<&Shown> = all.filter(|shown| role.sees(shown.role, self.mask)).collect();
        let [keys, values] = [0, 1].map(|which| {
            let of = |shown: &&Shown| for_batch(&shown.keys_and_values[which], queries.size()[0]);
            joined(&seen.iter().map(of).collect::<Vec<_>>(), 2)
        });
        let padded = |mask: &Tensor| match role {
            // An empty history sees itself: a GPU's kernels may overflow on a row that is all hidden.
            Role::History => mask - mask.amax(-1, true),
            _ => mask.constant_pad_nd([0, keys.size()[2] - mask.size()[3]]),
        };
        attend(queries, &keys, &values, self.history.as_ref().map(padded).as_ref())
    }
}

fn with_learned<'a>(parts: &[Part<'a>], learned: &[Tensor]) -> Vec<Part<'a>> {
    let mut learned = learned.iter().map(Tensor::shallow_clone);
    let copy = |Part { stream, roles, hidden }: &Part<'a>| Part {
        stream,
        roles: roles.clone(),
        hidden: hidden.with_learned(&mut learned),
    };
    parts.iter().map(copy).collect()
}
