//! The cached samplers against whole passes, graphs against eager work, and the gradient in one pass
//! against several.

use std::ops::Range;

use playtrace_torch::Trace;
use tch::Device;

use super::{rollout::Rollout, sampler::TokenSampler, *};
use crate::{
    config::Settings,
    nn::{
        Gradient, MapTensors,
        fused::SampleToken,
        inverse_cdf,
        random::{Purpose, normal, stream, uniform},
    },
};

const CODES: i64 = 24;
const CELLS: i64 = 16;
const CONTEXT: i64 = 3;
const WHAM: Design = Design { family: Family::Wham, flow_width: 0 };
const WHAMM: Design = Design { family: Family::Whamm, flow_width: 0 };
const WITH_FLOW: Design = Design { family: Family::Whamm, flow_width: 4 };
const DESIGNS: [Design; 3] = [WHAM, WHAMM, WITH_FLOW];

struct Design {
    family: Family,
    flow_width: i64,
}

/// Makes a model with large random weights, so that anything wrongly seen or missed changes its
/// tokens.
fn model(Design { family, flow_width }: Design) -> Network {
    let changes = "picture = 32
        tokenizer = { codes = 24, channels = 4, width = 4 }
        model = { layers = 3, width = 32, heads = 2, feed_forward = 16, context = 3 }
        refiner = { layers = 1 }";
    let mut config = Config::preset("tiny").unwrap().with_changes(changes).unwrap();
    config.flow.width = flow_width;
    let mut random = stream(0, Purpose::ModelWeights, 0);
    let values = [vec![-1.0, -0.2, 0.0, 0.2, 1.0], vec![0.0], vec![0.0, 1.0]];
    let tokenizer = Tokenizer::new(&config, 0, Device::Cpu);
    tokenizer.params.freeze(Kind::Float);
    let model =
        Network::new(family, &config, tokenizer, &values, Params::uninitialised(Device::Cpu))
            .unwrap();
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

/// Samples for these `rows` of a batch.
fn sampler(seed: i64, rows: Range<i64>) -> TokenSampler {
    let randoms = rows.map(|row| stream(seed as u64, Purpose::Play, row as u64)).collect();
    TokenSampler { randoms, temperature: 0.9 }
}

/// Runs freely from one frame until the context has slid several times. A frame and its action are
/// sampled together at every other step.
fn free_play(model: &Network, rows: Range<i64>) -> [Tensor; 2] {
    let first = random_batch(1).map_tensors(&mut |all| all.slice(0, rows.start, rows.end, 1));
    let sampler = |seed| sampler(seed, rows.clone());
    let mut rollout = Rollout::new(model, &first.frames, &first.actions);
    let mut steps = vec![[first.frames.select(1, 0), rollout.sample_action(&mut sampler(0))]];
    for time in 1..9 {
        let [mut for_frame, mut for_action] = [2 * time - 1, 2 * time].map(sampler);
        steps.push(match time % 2 {
            0 => rollout.sample_step([&mut for_frame, &mut for_action]),
            _ => [rollout.sample_frame(&mut for_frame), rollout.sample_action(&mut for_action)],
        });
    }
    [0, 1].map(|part| crate::nn::stack(steps.iter().map(|step| &step[part]), 1))
}

/// Returns the context that ends with the pair at `time`.
fn window(all: &Tensor, time: i64) -> Tensor {
    all.slice(1, (time - CONTEXT).max(0), time + 1, 1)
}

/// Samples from the last step of `logits`, `[B, T, N, vocabulary]`, as a rollout does with `seed`.
fn sample_last(logits: &Tensor, seed: i64) -> Tensor {
    let draws = sampler(seed, 0..2).draw(&[logits.size()[2]], Device::Cpu);
    let probabilities = (logits.select(1, -1) / draws.temperature).softmax(-1, None);
    inverse_cdf(&probabilities, &draws.uniform)
}

#[test]
fn a_cached_rollout_samples_what_one_whole_pass_over_its_context_would() {
    for model in [WHAM, WHAMM].map(model) {
        let Network { embeddings, architecture, .. } = &model;
        let played = free_play(&model, 0..2);
        for time in 1..9 {
            let [frames, actions] = played.each_ref().map(|all| window(all, time));
            let checkpoint = &mut ActivationCheckpoint::default();
            let [frame, action_logits] = match architecture {
                Architecture::Wham(wham) => {
                    let [video, action] = wham.forward(embeddings, &frames, &actions, checkpoint);
                    [sample_last(&video, 2 * time - 1), action]
                }
                Architecture::Whamm(whamm) => {
                    let summaries =
                        whamm.summaries(embeddings, &frames, &actions, None, checkpoint);
                    let shape = [1 + model.config.refiner.passes, CELLS];
                    let draws = sampler(2 * time - 1, 0..2).draw(&shape, Device::Cpu);
                    let frame =
                        whamm.sample_frame(embeddings, &summaries.select(1, -1), None, &draws);
                    [frame, whamm.action_logits(embeddings, &frames, &actions)]
                }
            };
            assert_eq!(frame, frames.select(1, -1), "at {time}");
            assert_eq!(sample_last(&action_logits, 2 * time), actions.select(1, -1), "at {time}");
        }
    }
}

#[test]
fn a_rollout_gets_the_hint_of_motion_that_training_gives() {
    let Network { tokenizer, embeddings, flow, .. } = &model(WITH_FLOW);
    let flow = flow.as_ref().unwrap();
    let Batch { frames, actions, .. } = random_batch(CONTEXT + 1);
    let [hints, _] = flow.hints_and_loss(tokenizer, embeddings, &frames, &actions);
    let [frames, actions] = [frames, actions].map(|all| all.narrow(1, 0, CONTEXT));
    let pixels = tokenizer.pixels(&frames.select(1, -1));
    let warped = flow.warp_last(tokenizer, embeddings, [&frames, &actions], &pixels);
    assert!(warped.hint.allclose(&hints.select(1, -1), 1e-3, 1e-3, false));
}

#[test]
fn a_resting_player_sees_the_given_picture_to_the_last_bit_where_its_cells_are_kept() {
    let mut model = model(WITH_FLOW);
    model.config.flow.keep_threshold = 0.0;
    let picture = uniform(&mut stream(0, Purpose::Window, 0), &[1, 32, 32, 3]) * 256;
    let picture = picture.to_kind(Kind::Uint8);
    let rest = Tensor::from_slice(&[2i64, 0, 0]).unsqueeze(0);
    let frames = model.tokenizer.encode(&picture).unsqueeze(1);
    let mut rollout = Rollout::new(&model, &frames, &rest.unsqueeze(1));
    rollout.set_picture(&picture);
    for _ in 0..5 {
        rollout.push_action(&rest);
        assert_eq!(rollout.sample_frame(&mut sampler(0, 0..1)), frames.squeeze_dim(1));
    }
    assert_eq!(rollout.picture(), picture);
}

/// For WHAM, a batch of one takes the fused kernels, and a batch of two takes libtorch's attention.
#[test]
fn a_row_samples_the_same_tokens_alone_as_in_a_batch() {
    for model in DESIGNS.map(model) {
        let together = free_play(&model, 0..2);
        assert_eq!(free_play(&model, 1..2), together.map(|all| all.narrow(0, 1, 1)));
    }
}

#[test]
fn graphs_sample_what_eager_work_does_and_serve_later_rollouts() {
    for (design, kind, rows) in [
        (WHAM, Kind::BFloat16, 1),
        (WHAM, Kind::Float, 2),
        (WHAMM, Kind::BFloat16, 2),
        (WITH_FLOW, Kind::BFloat16, 2),
    ] {
        let mut model = model(design);
        model.params.freeze(kind);
        let Batch { frames, actions, .. } =
            random_batch(CONTEXT + 1).map_tensors(&mut |all| all.narrow(0, 0, rows));
        let [eager, graphed] = [false, true].map(|is_enabled| {
            model.use_graphs(is_enabled);
            let play = |seed| {
                let mut rollout = Rollout::new(&model, &frames, &actions);
                let temperature = 0.5 + seed as f64;
                let mut sampler = TokenSampler { temperature, ..sampler(seed, 0..rows) };
                let action = rollout.sample_action(&mut sampler);
                let first = rollout.sample_frame(&mut sampler);
                rollout.push_action(&action);
                [action, first, rollout.sample_frame(&mut sampler)]
            };
            Vec::from_iter((0..3).map(play))
        });
        assert_eq!(graphed, eager);
        assert!(model.graph_replays().unwrap() >= 3);
    }
}

#[test]
fn the_host_never_waits_while_it_samples() {
    for model in DESIGNS.map(model) {
        for rows in [0..1, 0..2] {
            let trace = Trace::begin();
            drop(free_play(&model, rows));
            assert_eq!(trace.counts().reads, 0);
        }
    }
}

#[test]
fn a_graph_of_an_update_gives_the_eager_gradient() {
    for model in DESIGNS.map(model) {
        // All threads share autocast's copies of weights. If another test clears them, a weight that is
        // used twice has its gradients rounded differently.
        for (autocast, recompute, tolerance) in
            [(Some(Device::Cpu), false, 1e-2), (None, true, 1e-5)]
        {
            let [eager, graphed] = [false, true].map(|is_enabled| {
                let mut graphs = Graphs::new("a test", is_enabled);
                let gradient = Gradient::zeros(&model.params);
                for shift in 0..3 {
                    let batch =
                        random_batch(CONTEXT + 1).map_tensors(&mut |all| all.roll(shift, 1));
                    drop(graphs.run((), &batch, &[&gradient.vector], |batch| {
                        ActivationCheckpoint::new(autocast, recompute)
                            .forward_backward(&gradient, |pass| model.losses(batch, 1.0, pass))
                    }));
                }
                assert_eq!(graphs.replays().unwrap(), u64::from(is_enabled));
                gradient.vector
            });
            let [found, expected] = [&graphed, &eager].map(|all| model.params.views(all, ""));
            for ((name, found), (_, expected)) in found.iter().zip(&expected) {
                let error = ((found - expected).norm() / expected.norm()).double_value(&[]);
                assert!(
                    error < tolerance,
                    "{name} differs by {error}, with recompute = {recompute}"
                );
            }
        }
    }
}

#[test]
fn a_frame_follows_from_all_of_its_context_and_from_nothing_older() {
    for model in DESIGNS.map(model) {
        let Batch { frames, actions, .. } = random_batch(CONTEXT + 1);
        let next = |changed: Option<i64>| {
            let frames = frames.copy();
            changed.iter().for_each(|&time| drop(frames.select(1, time).fill_(0)));
            let mut rollout = Rollout::new(&model, &frames, &actions);
            rollout.push_action(&actions.select(1, -1));
            rollout.sample_frame(&mut sampler(0, 0..2))
        };
        assert_eq!([0, 1].map(|time| next(Some(time)) == next(None)), [true, false]);
    }
}

#[test]
fn only_tokens_that_exist_are_drawn_and_as_often_as_they_should_be() {
    for model in DESIGNS.map(model) {
        let largest = free_play(&model, 0..2)[1].amax([0, 1], false);
        assert!(largest.lt_tensor(&Tensor::from_slice(&[5i64, 1, 2])).all().int64_value(&[]) == 1);
    }
    let logits = Tensor::from_slice(&[0.0f32, 0.25, 0.0, 0.75, 0.0]).log().expand([4, -1], false);
    let uniform = Tensor::from_slice(&[0.0, 0.24, 0.26, 1.0 - f32::EPSILON / 2.0]);
    let drawn = |temperature| {
        let draws = TokenSampler { temperature, ..sampler(0, 0..4) }.draw(&[1], Device::Cpu);
        let draws = super::sampler::Draws { uniform: uniform.unsqueeze(1), ..draws };
        let [tokens, _] = draws.sample_with_confidence(&logits, 0);
        let [table, offset] = [5, 4].map(|rows| Tensor::zeros([rows, 1], tch::kind::FLOAT_CPU));
        let fused = SampleToken {
            logits: &logits,
            uniform: &uniform,
            temperature: &draws.temperature,
            table: &table,
            offset: &offset,
        };
        assert_eq!(fused.run()[0], tokens);
        tokens
    };
    assert_eq!(drawn(1.0), Tensor::from_slice(&[1i64, 1, 3, 3]));
    assert_eq!(drawn(0.0), Tensor::from_slice(&[3i64; 4]));
}

#[test]
fn every_weight_learns_the_same_in_two_passes_and_with_checkpointing() {
    for model in DESIGNS.map(model) {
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
