//! WHAM: a causal transformer over each frame's tokens and then its action's, in turn.

use tch::{Kind, Tensor};

use super::{
    Dice,
    layer::{Layer, Places, attention, cells},
    vocabulary::{Vocabulary, looked_up},
};
use crate::{
    models::world::config::Config,
    nn::{
        checkpoint::Tape,
        params::{Params, layer_norm},
    },
};

pub struct Wham {
    layers: Vec<Layer>,
    /// For each place in a frame and its action.
    places: Tensor,
    /// `[tokens, 2 × heads, pairs]`. A query is where the token that it predicts will be, and a
    /// key where its own is.
    turns: Tensor,
}

/// The keys and values of a context's first tokens, in each layer: `[B, heads, tokens, size]`.
#[derive(Default)]
pub struct Cache {
    layers: Vec<[Tensor; 2]>,
    pub length: i64,
}

impl Wham {
    pub fn new(
        params: &mut Params,
        Config { model, .. }: &Config,
        vocabulary: &Vocabulary,
    ) -> Self {
        let (side, slots) = (vocabulary.side, vocabulary.slots);
        let step = |time| cells(time, side).chain((0..slots).map(move |slot| [time, side, slot]));
        let all =
            Places::new(model, params.device).turns((0..model.context as i64 + 2).flat_map(step));
        let for_heads = |turns: Tensor| turns.expand([-1, model.heads, -1], false);
        Self {
            layers: (0..model.layers)
                .map(|at| Layer::new(params, &format!("layers.{at}"), model))
                .collect(),
            places: params.normal("places", &[side * side + slots, model.width], 0.3),
            turns: Tensor::cat(
                &[all.slice(0, 1, None, 1), all.slice(0, 0, -1, 1)].map(for_heads),
                1,
            ),
        }
    }

    /// Of every frame but the first, and of every action.
    pub fn logits<'a>(
        &'a self,
        vocabulary: &Vocabulary,
        frames: &Tensor,
        actions: &Tensor,
        tape: &mut Tape<'a>,
    ) -> [Tensor; 2] {
        let [own, ahead] = self.inputs(vocabulary, frames, actions);
        let mut x = own.slice(1, 0, -1, 1) + ahead.slice(1, 1, None, 1);
        for layer in &self.layers {
            let causal = |[queries, keys, values]: [Tensor; 3]| {
                attention(&queries, [&keys, &values], None, true)
            };
            let apply = move |x: &[Tensor]| {
                vec![layer.apply(&x[0], &self.turns.narrow(0, 0, x[0].size()[1]), causal)]
            };
            x = tape.stage(vec![x], apply).remove(0);
        }
        // Each now stands where the token that it predicts does.
        let steps = x.constant_pad_nd([0, 0, 1, 0]).unflatten(1, [frames.size()[1], -1]);
        let parts = steps.split_with_sizes([frames.size()[2], vocabulary.slots], 2);
        [
            vocabulary.frame_logits(&parts[0].slice(1, 1, None, 1)),
            vocabulary.action_logits(&parts[1]),
        ]
    }

    /// Draws the `count` tokens that follow the first `known`: a frame's, or an action's. The rest of
    /// `frames` and `actions` is never looked at.
    pub fn draw(
        &self,
        vocabulary: &Vocabulary,
        [frames, actions]: [&Tensor; 2],
        [known, count]: [i64; 2],
        cache: &mut Cache,
        dice: &mut Dice,
    ) -> Tensor {
        let ([own, ahead], tables) =
            (self.inputs(vocabulary, frames, actions), vocabulary.tables());
        let is_frame = known % self.places.size()[0] == 0;
        let (lots, mut tokens) =
            (dice.lots(&[count, frames.size()[0], 1], own.device()), Vec::new());
        let mut x =
            own.slice(1, cache.length, known, 1) + ahead.slice(1, cache.length + 1, known + 1, 1);
        for at in 0..count {
            let hidden = self.feed(&x, cache).narrow(1, -1, 1);
            let (logits, table) = match is_frame {
                true => (
                    layer_norm(&hidden).linear(&tables.frames_out, None::<Tensor>),
                    tables.frames_in.shallow_clone(),
                ),
                false => (vocabulary.slot_logits(&tables, at, &hidden), tables.actions_in.get(at)),
            };
            let token = dice.choose(&logits, &lots.get(at));
            // What is ahead of the last depends on it, so that is left for the next draw to feed.
            if at + 1 < count {
                x = looked_up(&table, &token) + ahead.narrow(1, known + at + 1, 1);
            }
            tokens.push(token);
        }
        Tensor::cat(&tokens, 1)
    }

    /// For each token, `[B, tokens, width]`: its own vector, and what is known ahead of it from the
    /// step before.
    fn inputs(&self, vocabulary: &Vocabulary, frames: &Tensor, actions: &Tensor) -> [Tensor; 2] {
        let of_actions = vocabulary.of_actions(actions);
        let own = Tensor::cat(&[&vocabulary.of_frames(frames), &of_actions], 2);
        let before = |all: &Tensor| all.slice(1, 0, -1, 1);
        let ahead = match frames.size()[1] {
            1 => own.zeros_like(),
            _ => {
                let hints = vocabulary.hints(&before(frames), &before(actions)).to_kind(own.kind());
                Tensor::cat(&[hints, before(&of_actions)], 2).constant_pad_nd([0, 0, 0, 0, 1, 0])
            }
        };
        [own, ahead + &self.places].map(|all| all.flatten(1, 2))
    }

    fn feed(&self, x: &Tensor, cache: &mut Cache) -> Tensor {
        let (start, count) = (cache.length, x.size()[1]);
        let (turns, end) = (self.turns.narrow(0, start, count), start + count);
        let mask = (start > 0 && count > 1)
            .then(|| Tensor::ones([count, end], (Kind::Bool, x.device())).tril(start));
        let mut x = x.shallow_clone();
        for (at, layer) in self.layers.iter().enumerate() {
            x = layer.apply(&x, &turns, |[queries, keys, values]| {
                if cache.layers.len() == at {
                    let mut shape = keys.size();
                    shape[2] = self.turns.size()[0];
                    cache.layers.push(
                        [(); 2].map(|()| Tensor::empty(&shape, (keys.kind(), keys.device()))),
                    );
                }
                let kept = &cache.layers[at];
                kept[0].narrow(2, start, count).copy_(&keys);
                kept[1].narrow(2, start, count).copy_(&values);
                let all = kept.each_ref().map(|it| it.narrow(2, 0, end));
                attention(&queries, all.each_ref(), mask.as_ref(), start == 0)
            });
        }
        cache.length = end;
        x
    }
}
