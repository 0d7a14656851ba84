//! WHAMM: a backbone drafts all of the next frame from the pairs before it, and a refiner, which sees
//! only the backbone's summary, masks the draft and predicts it again, as in MaskGIT.
//!
//! What the backbone remembers of a pair depends on that pair alone, so it is worked out once,
//! however the context slides.

use std::f64::consts::FRAC_PI_2;

use tch::{Kind, Tensor};

use super::{
    Dice,
    layer::{Layer, Places, attention, cells},
    surprise,
    vocabulary::{Vocabulary, looked_up},
};
use crate::{
    models::{wam::attention::by_head, world::config::Config},
    nn::{
        checkpoint::Tape,
        params::{Linear, Mlp, Params, layer_norm},
    },
};

/// The action head sees the frame as this many cells a side, and so many earlier actions.
const GLANCE_SIDE: i64 = 8;
const ACTIONS_RECALLED: i64 = 2;

pub struct Whamm {
    heads: i64,
    passes: i64,
    /// Each with the map from a pair to its keys and values.
    backbone: Vec<(Layer, Linear)>,
    refiner: Vec<Layer>,
    places: Places,
    /// Of one frame, at time 0.
    turns: Tensor,
    cells: Tensor,
    masked: Tensor,
    glance: Linear,
    slots: Tensor,
    actor: Mlp,
}

/// One pair of a frame and an action.
pub struct Memory {
    /// `[B, cells, width]`.
    pair: Tensor,
    turns: Tensor,
    layers: Vec<[Tensor; 2]>,
}

impl Whamm {
    pub fn new(params: &mut Params, config: &Config, vocabulary: &Vocabulary) -> Self {
        let (model, width, side) = (&config.model, config.model.width, vocabulary.side);
        let places = Places::new(model, params.device);
        let remembering = |at| {
            let name = format!("backbone.{at}");
            (
                Layer::new(params, &name, model),
                params.linear(&format!("{name}.memory"), width, 2 * width, 1.0),
            )
        };
        let backbone = (0..model.layers - config.refiner.layers).map(remembering).collect();
        let seen =
            side.min(GLANCE_SIDE).pow(2) * config.tokenizer.channels + ACTIONS_RECALLED * width;
        Self {
            heads: model.heads,
            passes: config.refiner.passes,
            backbone,
            refiner: (0..config.refiner.layers)
                .map(|at| Layer::new(params, &format!("refiner.{at}"), model))
                .collect(),
            turns: places.turns(cells(0, side)),
            places,
            cells: params.normal("cells", &[side * side, width], 0.3),
            masked: params.normal("masked", &[width], 0.3),
            glance: params.linear("actor.glance", seen, width, 1.0),
            slots: params.normal("actions.slots", &[vocabulary.slots, width], 0.3),
            actor: params.mlp("actor", [width, model.feed_forward, width], 1.0),
        }
    }

    /// For each frame but the first, from the pairs before it: `[B, T − 1, cells, width]`.
    pub fn summaries<'a>(
        &'a self,
        vocabulary: &Vocabulary,
        frames: &Tensor,
        actions: &Tensor,
        tape: &mut Tape<'a>,
    ) -> Tensor {
        let pairs = self.pairs(vocabulary, &frames.slice(1, 0, -1, 1), &actions.slice(1, 0, -1, 1));
        let (count, shape) = (pairs.size()[1], pairs.size());
        let turns = self.places.turns((0..count).flat_map(|time| cells(time, vocabulary.side)));
        let (pairs, mut x) = (layer_norm(&pairs).flatten(1, 2), pairs.flatten(1, 2));
        for (layer, memory) in &self.backbone {
            let turns = turns.shallow_clone();
            let apply = move |inputs: &[Tensor]| {
                let [past_keys, past_values] = self.recall(memory, &inputs[1], &turns);
                vec![layer.apply(&inputs[0], &turns, |own| {
                    let [queries, keys, values] = own.map(|all| all.chunk(count, 2));
                    let of_frame = |time: usize| {
                        let seen = [&past_keys, &past_values]
                            .map(|it| it.narrow(2, 0, (time as i64 + 1) * queries[0].size()[2]));
                        both(&queries[time], [&keys[time], &values[time]], seen.each_ref())
                    };
                    Tensor::cat(&(0..count as usize).map(of_frame).collect::<Vec<_>>(), 2)
                })]
            };
            x = tape.stage(vec![x, pairs.shallow_clone()], apply).remove(0);
        }
        x.view(shape.as_slice())
    }

    /// The mean over the masked `tokens`. `lots` are uniform, one for each.
    pub fn refiner_loss<'a>(
        &'a self,
        vocabulary: &Vocabulary,
        summaries: &Tensor,
        (tokens, lots): (&Tensor, &Tensor),
        tape: &mut Tape<'a>,
    ) -> Tensor {
        // A frame's first lot says how many are masked, and is then used again for its cell.
        let share = (lots.narrow(-1, 0, 1) * FRAC_PI_2).cos();
        let is_masked = (lots * 4096.0).frac().le_tensor(&share);
        let known = self.masked.where_self(&is_masked.unsqueeze(-1), &vocabulary.of_frames(tokens));
        let mut x = (layer_norm(summaries) + known).flatten(0, 1);
        for layer in &self.refiner {
            x = tape
                .stage(vec![x], move |x| vec![layer.apply(&x[0], &self.turns, within)])
                .remove(0);
        }
        let masked = surprise(&vocabulary.frame_logits(&x.view_as(summaries)), tokens) * &is_masked;
        // By the share that is masked on average, so that passes and processes add up exactly.
        masked.mean(Kind::Float) * FRAC_PI_2
    }

    /// The published model predicts no actions. This small head lets ours play, and run freely.
    pub fn action_logits(
        &self,
        vocabulary: &Vocabulary,
        frames: &Tensor,
        actions: &Tensor,
    ) -> Tensor {
        let tokens = vocabulary.of_actions(actions);
        let earlier_slots = tokens.cumsum(2, None) - &tokens;
        let x =
            self.glances(vocabulary, frames, actions).unsqueeze(2) + earlier_slots + &self.slots;
        vocabulary.action_logits(&(&x + self.actor.apply(&layer_norm(&x))))
    }

    /// For the last of `frames`, whose own action is never looked at.
    pub fn act(
        &self,
        vocabulary: &Vocabulary,
        [frames, actions]: [&Tensor; 2],
        dice: &mut Dice,
    ) -> Tensor {
        let (tables, mut told) =
            (vocabulary.tables(), self.glances(vocabulary, frames, actions).narrow(1, -1, 1));
        let lots = dice.lots(&[vocabulary.slots, frames.size()[0], 1], told.device());
        let draw = |slot| {
            let x = &told + self.slots.get(slot);
            let logits =
                vocabulary.slot_logits(&tables, slot, &(&x + self.actor.apply(&layer_norm(&x))));
            let token = dice.choose(&logits, &lots.get(slot));
            told = &told + looked_up(&tables.actions_in.get(slot), &token);
            token
        };
        Tensor::cat(&(0..vocabulary.slots).map(draw).collect::<Vec<_>>(), 1)
    }

    /// For a frame `[B, cells]` and an action `[B, slots]`.
    pub fn remember(
        &self,
        vocabulary: &Vocabulary,
        [frame, action]: [&Tensor; 2],
        time: i64,
    ) -> Memory {
        let pair = self.pairs(vocabulary, &frame.unsqueeze(1), &action.unsqueeze(1)).squeeze_dim(1);
        let (turns, normal) =
            (&self.turns * self.places.turns([[time, 0, 0]].into_iter()), layer_norm(&pair));
        let layers =
            self.backbone.iter().map(|(_, memory)| self.recall(memory, &normal, &turns)).collect();
        Memory { pair, turns, layers }
    }

    /// Of the frame that follows `memories`.
    pub fn summary(&self, memories: &[&Memory]) -> Tensor {
        let newest = memories[memories.len() - 1];
        self.backbone.iter().enumerate().fold(newest.pair.shallow_clone(), |x, (at, (layer, _))| {
            let past = [0, 1].map(|part| {
                Tensor::cat(&memories.iter().map(|it| &it.layers[at][part]).collect::<Vec<_>>(), 2)
            });
            layer.apply(&x, &newest.turns, |[queries, keys, values]| {
                both(&queries, [&keys, &values], past.each_ref())
            })
        })
    }

    /// Each pass keeps more of the surest tokens, on a cosine, and draws the others again.
    pub fn draw(&self, vocabulary: &Vocabulary, summary: &Tensor, dice: &mut Dice) -> Tensor {
        let (tables, summary) = (vocabulary.tables(), layer_norm(summary));
        let (batch, cells) = (summary.size()[0], summary.size()[1]);
        let lots = dice.lots(&[self.passes + 1, batch, cells], summary.device());
        let drawn = |normal: &Tensor, pass| {
            dice.choose_with_chance(
                &normal.linear(&tables.frames_out, None::<Tensor>),
                &lots.get(pass),
            )
        };
        let [mut tokens, mut sureness] = drawn(&summary, 0);
        for pass in 1..=self.passes {
            let share = (FRAC_PI_2 * pass as f64 / (self.passes + 1) as f64).cos();
            let doubted = sureness.topk((share * cells as f64).ceil() as i64, -1, false, false).1;
            let is_masked = tokens.zeros_like().scatter_value(-1, &doubted, 1).to_kind(Kind::Bool);
            let known = self
                .masked
                .where_self(&is_masked.unsqueeze(-1), &looked_up(&tables.frames_in, &tokens));
            let x = self
                .refiner
                .iter()
                .fold(&summary + known, |x, layer| layer.apply(&x, &self.turns, within));
            let [again, chance] = drawn(&layer_norm(&x), pass);
            // What has been kept once stays.
            (tokens, sureness) =
                (again.where_self(&is_masked, &tokens), chance.where_scalarother(&is_masked, 2.0));
        }
        tokens
    }

    fn pairs(&self, vocabulary: &Vocabulary, frames: &Tensor, actions: &Tensor) -> Tensor {
        vocabulary.of_frames(frames) + vocabulary.hints(frames, actions) + &self.cells
    }

    fn recall(&self, memory: &Linear, normal_pairs: &Tensor, turns: &Tensor) -> [Tensor; 2] {
        let parts = memory.apply(normal_pairs).chunk(2, -1);
        [by_head(&parts[0], self.heads, Some(turns)), by_head(&parts[1], self.heads, None)]
    }

    /// `[B, T, width]`: each frame, with the actions before it.
    fn glances(&self, vocabulary: &Vocabulary, frames: &Tensor, actions: &Tensor) -> Tensor {
        let (shape, side) = (frames.size(), vocabulary.side);
        let grid = vocabulary
            .codes_of(frames)
            .view([shape[0] * shape[1], side, side, -1])
            .permute([0, 3, 1, 2]);
        let small =
            grid.adaptive_avg_pool2d([side.min(GLANCE_SIDE); 2]).reshape([shape[0], shape[1], -1]);
        let done = vocabulary.of_actions(actions).sum_dim_intlist(2, false, None);
        let ago = |frames| done.constant_pad_nd([0, 0, frames, 0]).narrow(1, 0, shape[1]);
        self.glance.apply(&Tensor::cat(
            &(1..=ACTIONS_RECALLED).map(ago).chain([small]).collect::<Vec<_>>(),
            -1,
        ))
    }
}

fn within([queries, keys, values]: [Tensor; 3]) -> Tensor {
    attention(&queries, [&keys, &values], None, false)
}

/// The same queries look at their own frame and at the past.
fn both(queries: &Tensor, own: [&Tensor; 2], past: [&Tensor; 2]) -> Tensor {
    attention(queries, own, None, false) + attention(queries, past, None, false)
}
