//! Going on from some frames, a frame or an action at a time, within a context that slides.

use std::collections::VecDeque;

use tch::{Device, Kind, Tensor};

use super::{Body, Model, wham::Cache, whamm::Memory};
use crate::nn::random::{Random, uniform};

/// Chooses tokens, by numbers that are the same on every device.
pub struct Dice {
    pub random: Random,
    pub temperature: f64,
}

impl Dice {
    pub(super) fn lots(&mut self, shape: &[i64], device: Device) -> Tensor {
        uniform(&mut self.random, shape).to(device)
    }

    /// `lots` has the shape of `logits` without its last dimension, as has the result.
    pub(super) fn choose(&self, logits: &Tensor, lots: &Tensor) -> Tensor {
        choose(&self.chances(logits), lots)
    }

    /// The same, and the chance that each had.
    pub(super) fn choose_with_chance(&self, logits: &Tensor, lots: &Tensor) -> [Tensor; 2] {
        let chances = self.chances(logits);
        let tokens = choose(&chances, lots);
        let own = match self.temperature < COLDEST {
            true => logits.softmax(-1, Kind::Float),
            false => chances,
        };
        let own = own.gather(-1, &tokens.unsqueeze(-1), false).squeeze_dim(-1);
        [tokens, own]
    }

    fn chances(&self, logits: &Tensor) -> Tensor {
        (logits / self.temperature.max(COLDEST)).softmax(-1, Kind::Float)
    }
}

/// At this temperature, only the likeliest has any chance.
const COLDEST: f64 = 1e-6;

/// The first token at which the chances add up to more than its lot, which is never one without any.
fn choose(chances: &Tensor, lots: &Tensor) -> Tensor {
    let sums = chances.cumsum(-1, None);
    let goal = lots.unsqueeze(-1) * sums.narrow(-1, -1, 1) * (1.0 - 1e-6);
    goal.searchsorted(&sums, false, true, "right", None::<Tensor>)
        .squeeze_dim(-1)
        .clamp_max(chances.size()[chances.dim() - 1] - 1)
}

/// Frames are `[B, cells]`, and actions `[B, slots]`. They take turns, beginning with a frame.
pub struct Rollout<'a> {
    model: &'a Model,
    /// The newest pairs, of which the last may lack its action.
    frames: VecDeque<Tensor>,
    actions: VecDeque<Tensor>,
    /// How many frames have left.
    forgotten: i64,
    /// WHAM's. It is of the frames that are here, and so goes when one leaves.
    cache: Cache,
    /// WHAMM's, of the first pairs.
    memories: VecDeque<Memory>,
}

impl<'a> Rollout<'a> {
    /// There is an action for each frame but the last.
    pub fn after(model: &'a Model, frames: &Tensor, actions: &Tensor) -> Self {
        let (cache, memories, frames_kept, actions_kept) = Default::default();
        let mut rollout = Self {
            model,
            frames: frames_kept,
            actions: actions_kept,
            forgotten: 0,
            cache,
            memories,
        };
        for time in 0..frames.size()[1] {
            if time > 0 {
                rollout.force(&actions.select(1, time - 1));
            }
            rollout.show(&frames.select(1, time));
        }
        rollout
    }

    pub fn show(&mut self, frame: &Tensor) {
        assert_eq!(self.frames.len(), self.actions.len());
        self.frames.push_back(frame.to(self.model.params.device));
    }

    pub fn force(&mut self, action: &Tensor) {
        assert_eq!(self.frames.len(), self.actions.len() + 1);
        self.actions.push_back(action.to(self.model.params.device));
        if self.actions.len() > self.model.config.model.context {
            let _ = (self.frames.pop_front(), self.actions.pop_front(), self.memories.pop_front());
            (self.forgotten, self.cache.length) = (self.forgotten + 1, 0);
        }
    }

    /// Draws the action that follows the last frame, and takes it.
    pub fn act(&mut self, dice: &mut Dice) -> Tensor {
        let (_no_gradient, vocabulary) = (tch::no_grad_guard(), &self.model.vocabulary);
        let [frames, actions] = self.padded(self.frames.len());
        let action = match &self.model.body {
            Body::Wham(wham) => {
                let known =
                    (frames.numel() + actions.numel()) as i64 / frames.size()[0] - vocabulary.slots;
                wham.draw(
                    vocabulary,
                    [&frames, &actions],
                    [known, vocabulary.slots],
                    &mut self.cache,
                    dice,
                )
            }
            Body::Whamm(whamm) => whamm.act(vocabulary, [&frames, &actions], dice),
        };
        self.force(&action);
        action
    }

    /// Draws the frame that follows the last action, and shows it.
    pub fn imagine(&mut self, dice: &mut Dice) -> Tensor {
        let (_no_gradient, vocabulary) = (tch::no_grad_guard(), &self.model.vocabulary);
        let frame = match &self.model.body {
            Body::Wham(wham) => {
                let (pairs, cells) = (self.actions.len(), vocabulary.side.pow(2));
                let ([frames, actions], known) =
                    (self.padded(pairs + 1), pairs as i64 * (cells + vocabulary.slots));
                wham.draw(vocabulary, [&frames, &actions], [known, cells], &mut self.cache, dice)
            }
            Body::Whamm(whamm) => {
                for at in self.memories.len()..self.actions.len() {
                    let pair = [&self.frames[at], &self.actions[at]];
                    self.memories.push_back(whamm.remember(
                        vocabulary,
                        pair,
                        self.forgotten + at as i64,
                    ));
                }
                whamm.draw(
                    vocabulary,
                    &whamm.summary(&self.memories.iter().collect::<Vec<_>>()),
                    dice,
                )
            }
        };
        self.show(&frame);
        frame
    }

    /// `[B, count, …]`, with zeros for what is yet to come.
    fn padded(&self, count: usize) -> [Tensor; 2] {
        let first = &self.frames[0];
        let no_action = Tensor::zeros(
            [first.size()[0], self.model.vocabulary.slots],
            (Kind::Int64, first.device()),
        );
        [(&self.frames, &first.zeros_like()), (&self.actions, &no_action)].map(|(known, zeros)| {
            Tensor::stack(
                &known.iter().chain(std::iter::repeat(zeros)).take(count).collect::<Vec<_>>(),
                1,
            )
        })
    }
}
