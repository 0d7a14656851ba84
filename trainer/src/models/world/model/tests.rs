//! The cached samplers against whole passes, and the gradient in one pass against several.

use tch::Device;

use super::{rollout::Rollout, sampler::TokenSampler, *};
use crate::{
    config::Settings,
    nn::{
        Gradient,
        random::{Purpose, normal, stream, uniform},
    },
};

const CODES: i64 = 24;
const CELLS: i64 = 16;
const CONTEXT: i64 = 3;
const FAMILIES: [Family; 2] = [Family::Wham, Family::Whamm];

/// Makes a model with large random weights, so that anything wrongly seen or missed changes its
/// tokens.
fn model(family: Family) -> Network {
    let changes = "picture = 32
        tokenizer = { codes = 24, channels = 4 }
        model = { layers = 3, width = 24, heads = 2, feed_forward = 16, context = 3 }
        refiner = { layers = 1 }";
    let config = Config::preset("tiny").unwrap().with_changes(changes).unwrap();
    let mut random = stream(0, Purpose::ModelWeights, 0);
    let values = [vec![-1.0, -0.2, 0.0, 0.2, 1.0], vec![0.0], vec![0.0, 1.0]];
    let codes = normal(&mut random, &[CODES, 4]);
    let model =
        Network::new(family, &config, &codes, &values, Params::uninitialised(Device::Cpu)).unwrap();
    for (_, weight) in &model.params.named {
        weight.detach().copy_(&(normal(&mut random, &weight.size()) * 0.3));
    }
    model
}

fn random_batch(frames: i64) -> Batch {
    let mut random = stream(1, Purpose::Window, 0);
    let mut tokens = |shape: &[i64], counts: &[i64]| {
        (uniform(&mut random, shape) * Tensor::from_slice(counts)).to_kind(Kind::Int64)
    };
    Batch {
        frames: tokens(&[2, frames, CELLS], &[CODES]),
        actions: tokens(&[2, frames, 3], &[5, 1, 2]),
        uniform: uniform(&mut random, &[2, frames, CELLS, UNIFORMS_PER_TOKEN]),
    }
}

fn sampler(seed: u64) -> TokenSampler {
    TokenSampler { random: stream(seed, Purpose::Play, 0), temperature: 0.9 }
}

/// Runs freely from one frame until the context has slid several times.
fn free_play(model: &Network) -> [Tensor; 2] {
    let first = random_batch(1);
    let mut rollout = Rollout::new(model, &first.frames, &first.actions);
    let mut frames = vec![first.frames.select(1, 0)];
    let mut actions = Vec::new();
    for time in 0..8 {
        actions.push(rollout.sample_action(&mut sampler(2 * time)));
        frames.push(rollout.sample_frame(&mut sampler(2 * time + 1)));
    }
    actions.push(rollout.sample_action(&mut sampler(16)));
    [frames, actions].map(|all| Tensor::stack(&all, 1))
}

/// Returns the context that ends with the pair at `time`.
fn window(all: &Tensor, time: i64) -> Tensor {
    all.slice(1, (time - CONTEXT).max(0), time + 1, 1)
}

/// Samples from the last step of `logits`, `[B, T, N, vocabulary]`, as a rollout does with `seed`.
fn sample_last(logits: &Tensor, seed: i64) -> Tensor {
    let mut sampler = sampler(seed as u64);
    let uniform = sampler.uniform(&[logits.size()[2], 2], Device::Cpu).tr();
    sampler.sample(&logits.select(1, -1), &uniform)
}

#[test]
fn a_cached_rollout_samples_what_one_whole_pass_over_its_context_would() {
    for model in FAMILIES.map(model) {
        let Network { embeddings, architecture, .. } = &model;
        let played = free_play(&model);
        for time in 1..9 {
            let [frames, actions] = played.each_ref().map(|all| window(all, time));
            let checkpoint = &mut ActivationCheckpoint::default();
            let [frame, action_logits] = match architecture {
                Architecture::Wham(wham) => {
                    let [video, action] = wham.forward(embeddings, &frames, &actions, checkpoint);
                    [sample_last(&video, 2 * time - 1), action]
                }
                Architecture::Whamm(whamm) => {
                    let summaries = whamm.summaries(embeddings, &frames, &actions, checkpoint);
                    let sampler = &mut sampler(2 * time as u64 - 1);
                    let frame = whamm.sample_frame(embeddings, &summaries.select(1, -1), sampler);
                    [frame, whamm.action_logits(embeddings, &frames, &actions)]
                }
            };
            assert_eq!(frame, frames.select(1, -1), "at {time}");
            assert_eq!(sample_last(&action_logits, 2 * time), actions.select(1, -1), "at {time}");
        }
    }
}

#[test]
fn a_frame_follows_from_all_of_its_context_and_from_nothing_older() {
    for model in FAMILIES.map(model) {
        let Batch { frames, actions, .. } = random_batch(CONTEXT + 1);
        let next = |changed: Option<i64>| {
            let frames = frames.copy();
            changed.iter().for_each(|&time| drop(frames.select(1, time).fill_(0)));
            let mut rollout = Rollout::new(&model, &frames, &actions);
            rollout.push_action(&actions.select(1, -1));
            rollout.sample_frame(&mut sampler(0))
        };
        assert_eq!([0, 1].map(|time| next(Some(time)) == next(None)), [true, false]);
    }
}

#[test]
fn only_tokens_that_exist_are_drawn_and_as_often_as_they_should_be() {
    for model in FAMILIES.map(model) {
        let largest = free_play(&model)[1].amax([0, 1], false);
        assert!(largest.lt_tensor(&Tensor::from_slice(&[5i64, 1, 2])).all().int64_value(&[]) == 1);
    }
    let logits = Tensor::from_slice(&[0.0f32, 0.25, 0.0, 0.75, 0.0]).log().expand([4, -1], false);
    let uniform = Tensor::from_slice(&[0.0, 0.24, 0.26, 1.0 - f32::EPSILON / 2.0]);
    let drawn = |temperature| TokenSampler { temperature, ..sampler(0) }.sample(&logits, &uniform);
    assert_eq!(drawn(1.0), Tensor::from_slice(&[1i64, 1, 3, 3]));
    assert_eq!(drawn(0.0), Tensor::from_slice(&[3i64; 4]));
}

#[test]
fn every_weight_learns_the_same_in_two_passes_and_with_checkpointing() {
    for model in FAMILIES.map(model) {
        let whole = random_batch(CONTEXT + 1);
        let learnt = |passes: i64, recompute| {
            let gradient = Gradient::zeros(&model.params);
            for pass in 0..passes {
                let part = |all: &Tensor| all.chunk(passes, 0).remove(pass as usize);
                let [frames, actions, chances] =
                    [&whole.frames, &whole.actions, &whole.uniform].map(part);
                let batch = Batch { frames, actions, uniform: chances };
                let _ = ActivationCheckpoint::new(None, recompute)
                    .forward_backward(&gradient, |pass| {
                        model.losses(&batch, 1.0 / passes as f64, pass)
                    });
            }
            gradient.vector
        };
        let plain = learnt(1, false);
        assert!(plain.allclose(&learnt(2, true), 1e-3, 1e-5, false));
        for (name, part) in model.params.views(&plain, "") {
            assert!(part.norm().double_value(&[]) > 0.0, "{name}");
        }
    }
}
