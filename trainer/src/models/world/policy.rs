//! A world model as a policy: the game supplies the frames, and the model samples the actions.

use std::collections::VecDeque;

use anyhow::Result;
use playtrace_schemas::protocol::policy::{
    Input, MAX_LEAD, Observation, Policy, PolicySpec, WHEEL_AWAY, WHEEL_TOWARD,
};
use tch::{Kind, Tensor};

use super::{
    model::{rollout::Rollout, sampler::TokenSampler},
    run::{Manifest, World},
};
use crate::nn::{
    frames_from_rgb,
    random::{Purpose, stream},
    stack,
};

pub struct WorldPolicy {
    world: World,
    sampler: TokenSampler,
    /// The tokens of the newest frames, and of the action after each but the last.
    frames: VecDeque<Tensor>,
    actions: VecDeque<Tensor>,
}

impl WorldPolicy {
    pub fn new(world: World, temperature: f64) -> Self {
        let sampler = TokenSampler::new(stream(0, Purpose::Play, 0), temperature);
        Self { world, sampler, frames: VecDeque::new(), actions: VecDeque::new() }
    }
}

impl Policy for WorldPolicy {
    fn spec(&self) -> PolicySpec {
        let Manifest { rate, corpus_size, config, actions, .. } = &self.world.run.manifest;
        PolicySpec {
            rate: *rate,
            stored: *corpus_size,
            picture: config.picture,
            block: actions.stride,
            steps_per_frame: actions.stride,
            plan_steps: actions.stride + MAX_LEAD,
            state: Vec::new(),
            axes: actions.layout.axis_names(),
            keys: actions.layout.keys.clone(),
            pointer_counts: actions.layout.pointer_counts,
        }
    }

    fn begin(&mut self, seed: u64) {
        self.sampler.randoms = vec![stream(seed, Purpose::Play, 0)];
        self.frames.clear();
        self.actions.clear();
    }

    fn observe(&mut self, Observation { rgb, .. }: Observation) {
        let size = self.world.run.manifest.config.picture;
        self.frames
            .extend(rgb.map(|rgb| self.world.model.tokenizer.encode(&frames_from_rgb(&rgb, size))));
    }

    /// An action goes on until the next plan takes over, so a lead only delays it. It is stored
    /// with the frame at which it was chosen: each action must follow from the last, or they would
    /// alternate.
    fn plan(&mut self, under_way: &[Input]) -> Result<Vec<Input>> {
        let World { run, model, .. } = &self.world;
        let Manifest { actions, config, .. } = &run.manifest;
        let mut input = Input::default();
        // A frame may be missing while a window opens.
        if self.frames.len() > self.actions.len() {
            let excess = self.actions.len().saturating_sub(config.model.context);
            self.frames.drain(..excess);
            self.actions.drain(..excess);
            let unknown =
                Tensor::zeros([1, actions.slots() as i64], (Kind::Int64, model.params.device));
            let past_actions = stack(self.actions.iter().chain([&unknown]), 1);
            let mut rollout = Rollout::new(model, &stack(&self.frames, 1), &past_actions);
            let action = rollout.sample_action(&mut self.sampler);
            input = actions.input(&Vec::try_from(action.get(0))?);
            input.mouse = input.mouse.map(|counts| counts / actions.stride as f32);
            self.actions.push_back(action);
        }
        let plan = under_way.iter().cloned().chain(repeat_input(input));
        Ok(plan.take(self.spec().plan_steps).collect())
    }
}

/// Repeats `input` step after step, except for the wheel, which turns a notch in each step that
/// names it.
fn repeat_input(input: Input) -> impl Iterator<Item = Input> {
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
        let held: Vec<_> = repeat_input(input).take(3).map(|step| step.held.len()).collect();
        assert_eq!(held, [2, 1, 1]);
    }
}
