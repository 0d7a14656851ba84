//! The miniature model and the batch that GameWAM's tests share.

mod full_pass;
mod launching;
mod learning;
mod memory;
mod sampling;
mod training_pass;

use tch::{Device, Kind, Tensor};

use super::{
    cycle::Observer,
    model::{Noisy, Output},
    sampler::{NoiseSource, Plans},
    window::{BLOCK, BLOCKS, FRAMES_PER_LATENT, PLANS, STATES},
    *,
};
use crate::{
    config::{Settings, TrainingConfig},
    models::wam::config::Config,
    nn::{
        ActivationCheckpoint, Gradient, MapTensors, cat,
        random::{self, Purpose, Random, normal},
        stack,
    },
    train::{adamw::learning_rate, optimiser::Optimiser, process_group::ProcessGroup},
};

const SHAPE: Shape = Shape { actions: 5, continuous: 2, text: 7, state: 3 };
const TOKENS: [i64; 2] = [4, 32];

fn seeded(seed: u64) -> Random {
    random::stream(seed, Purpose::Evaluation, 0)
}

fn fresh_model(changes: &str) -> Wam {
    tch::set_num_threads(1);
    let config = Config::miniature()
        .with_changes("model = { stem = 2, glance = 8 }")
        .unwrap()
        .with_changes(changes)
        .unwrap();
    Wam::new(&config, SHAPE, 1, Device::Cpu)
}

fn scrambled_model(changes: &str) -> Wam {
    scramble(fresh_model(changes))
}

/// Makes every weight random, since those that start at zero would hide a leak.
fn scramble(model: Wam) -> Wam {
    let mut random = seeded(2);
    for (_, weight) in &model.params.named {
        weight.detach().copy_(&(normal(&mut random, &weight.size()) * 0.2));
    }
    model
}

/// Makes two windows: one turns from gameplay to GUI half-way, and the other the opposite way. The
/// first has one cycle of history, and the second five.
fn batch() -> Batch {
    let mut random = seeded(3);
    let mut each_block =
        |width| normal(&mut random, &[2, BLOCKS as i64, 1, width]).repeat([1, 1, BLOCK as i64, 1]);
    let actions = Tensor::cat(&[each_block(2), each_block(SHAPE.actions - 2).sign()], 3);
    let modes = Tensor::from_slice(&[0f32, 0.0, 1.0, 1.0, 1.0, 1.0, 0.0, 0.0]).view([2, 4, 1, 1]);
    let mut any = |shape: &[i64], last: &[i64]| normal(&mut random, &[&[2], shape, last].concat());
    Batch {
        tokens: any(&[1 + BLOCKS as i64], &TOKENS),
        newest: Some((any(&[PLANS as i64], &[32, 32, 3]).sigmoid() * 255.0).to_kind(Kind::Uint8)),
        actions,
        has_motion: modes.repeat([1, 1, BLOCK as i64, 1]).ones_like(),
        modes: modes.repeat([1, 1, BLOCK as i64, 1]),
        task: Some(any(&[], &[SHAPE.text])),
        state: Some(any(&[STATES as i64], &[SHAPE.state])),
        segments: Some((any(&[6, 4], &TOKENS), Tensor::from_slice(&[1i64, 5]))),
    }
}

/// Returns each plan's noisy actions and video.
fn noisy_plans(batch: &Batch) -> Vec<[Noisy; 2]> {
    let mut random = seeded(4);
    let of_plan = |plan: i64| {
        [batch.actions.narrow(1, plan, 2), batch.tokens.narrow(1, plan + 1, 2)]
            .map(|blocks| add_noise(&blocks, &mut random).0)
    };
    (0..PLANS as i64).map(of_plan).collect()
}

fn predicted(model: &Wam, batch: &Batch, noisy: &[[Noisy; 2]]) -> Vec<Output> {
    model.map_plans(batch, |plan, cycle| {
        model.predict(cycle, &noisy[plan][0], Some(&noisy[plan][1]))
    })
}

/// Returns the video velocity, and all that the output says of actions and modes.
fn video_and_actions(output: &Output) -> [Tensor; 2] {
    let actions = [&output.action.gameplay, &output.action.gui, &output.gui_logit];
    [output.video.as_ref().unwrap().shallow_clone(), Tensor::cat(&actions, 3)]
}

fn losses(model: &Wam, batch: &Batch, random: &mut Random) -> [Tensor; 6] {
    let (noise, totals) = model.draw_noise(batch, random);
    model.losses(batch, &noise, &totals, &mut ActivationCheckpoint::default())
}

fn fit(model: &Wam, steps: u64, mut loss: impl FnMut(&mut Random) -> Tensor) {
    let training = TrainingConfig { steps, batch: 0, learning_rate: 8e-3 };
    let group = ProcessGroup::single();
    let mut optimiser = Optimiser::new(&model.params, 0.0, &group);
    for step in 1..=steps {
        optimiser.descend(&loss(&mut seeded(100 + step)), step, learning_rate(&training, step));
    }
}

fn start_from_noise<'a>(model: &Wam, cycle: &Cycle, count: i64, seed: u64) -> SamplerInput<'a> {
    NoiseSource::new(seeded(seed)).next(Method::Paper, count, model, cycle)
}
