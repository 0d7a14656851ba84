//! A world model as a pilot: the frames are the game's, and it draws the actions.

use std::collections::VecDeque;

use anyhow::Result;
use playtrace_schemas::protocol::policy::{
    Input, MAX_LEAD, Observation, Policy, PolicySpec, WHEEL_AWAY, WHEEL_TOWARD,
};
use tch::{Kind, Tensor};

use super::{
    World,
    model::{Dice, Rollout},
};
use crate::{
    models::wam::autoencoder::frames_from,
    nn::random::{Purpose, stream},
};

pub struct WorldPolicy {
    world: World,
    dice: Dice,
    /// The newest, as tokens, and what was done after each but the last.
    frames: VecDeque<Tensor>,
    actions: VecDeque<Tensor>,
}

impl WorldPolicy {
    pub fn new(world: World, temperature: f64) -> Self {
        let dice = Dice { random: stream(0, Purpose::Play, 0), temperature };
        Self { world, dice, frames: VecDeque::new(), actions: VecDeque::new() }
    }
}

impl Policy for WorldPolicy {
    fn spec(&self) -> PolicySpec {
        let manifest = &self.world.run.manifest;
        let (stride, layout) = (manifest.actions.stride, &manifest.actions.layout);
        PolicySpec {
            rate: manifest.rate,
            stored: manifest.corpus_size,
            picture: manifest.config.picture_size(),
            block: stride,
            steps_per_frame: stride,
            plan_steps: stride + MAX_LEAD,
            state: Vec::new(),
            axes: layout.axis_names(),
            keys: layout.keys.clone(),
        }
    }

    fn begin(&mut self, seed: u64) {
        self.dice.random = stream(seed, Purpose::Play, 0);
        (self.frames, self.actions) = Default::default();
    }

    fn observe(&mut self, Observation { rgb, .. }: Observation) {
        let World { run, tokenizer, .. } = &self.world;
        self.frames.extend(
            rgb.map(|rgb| tokenizer.encode(&frames_from(&rgb, run.manifest.config.picture))),
        );
    }

    /// The action goes on until the next plan takes over, so a lead only delays it. It is remembered
    /// with the frame that it was chosen at: each must follow from the last, or they would alternate.
    fn plan(&mut self, under_way: &[Input]) -> Result<Vec<Input>> {
        let (spec, World { run, model, .. }) = (self.spec(), &self.world);
        let (actions, context) = (&run.manifest.actions, run.manifest.config.model.context);
        let mut input = Input::default();
        // A frame may be missing while a window opens.
        if self.frames.len() > self.actions.len() {
            let gone = self.actions.len().saturating_sub(context);
            let _ = (self.frames.drain(..gone), self.actions.drain(..gone));
            let unknown =
                Tensor::zeros([1, actions.slots() as i64], (Kind::Int64, model.params.device));
            let done: Vec<&Tensor> = self.actions.iter().chain([&unknown]).collect();
            let seen = Tensor::stack(self.frames.make_contiguous(), 1);
            let action = Rollout::after(model, &seen, &Tensor::stack(&done, 1)).act(&mut self.dice);
            input = actions.input(&Vec::try_from(action.get(0))?);
            input.mouse = input.mouse.map(|counts| counts / actions.stride as f32);
            self.actions.push_back(action);
        }
        let plan = under_way.iter().cloned().chain(kept_up(input));
        Ok(plan.take(spec.plan_steps).collect())
    }
}

/// Step after step, but for the wheel, which turns a notch in each step that names it.
fn kept_up(input: Input) -> impl Iterator<Item = Input> {
    let mut later = input.clone();
    later.held.retain(|name| name != WHEEL_AWAY && name != WHEEL_TOWARD);
    std::iter::once(input).chain(std::iter::repeat(later))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_stays_down_and_the_wheel_turns_once() {
        let input = Input { held: vec!["KeyW".into(), WHEEL_AWAY.into()], ..Input::default() };
        let held: Vec<_> = kept_up(input).take(3).map(|step| step.held.len()).collect();
        assert_eq!(held, [2, 1, 1]);
    }
}
