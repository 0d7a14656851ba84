use playtrace_schemas::run::Family;
use tch::{Device, Kind, Tensor};

use super::*;
use crate::{
    config::Settings,
    nn::{
        params::Gradient,
        random::{Purpose, normal, stream, uniform},
    },
};

const CODES: i64 = 24;
const CELLS: i64 = 16;
const CONTEXT: i64 = 3;
const FAMILIES: [Family; 2] = [Family::Wham, Family::Whamm];

/// Its weights are all random and large, so that anything wrongly seen or missed changes its tokens.
fn model(family: Family) -> Model {
    let changes = "picture = 32
        tokenizer = { codes = 24, channels = 4 }
        model = { layers = 3, width = 24, heads = 2, feed_forward = 16, context = 3 }
        refiner = { layers = 1 }";
    let config = Config::preset("tiny").unwrap().changed(changes).unwrap();
    let mut random = stream(0, Purpose::ModelWeights, 0);
    let values = [vec![-1.0, -0.2, 0.0, 0.2, 1.0], vec![0.0], vec![0.0, 1.0]];
    let codes = normal(&mut random, &[CODES, 4]);
    let model = Model::new(family, &config, (&codes, &values), Params::blank(Device::Cpu));
    for (_, weight) in &model.params.named {
        weight.detach().copy_(&(normal(&mut random, &weight.size()) * 0.3));
    }
    model
}

fn play(frames: i64) -> Batch {
    let mut random = stream(1, Purpose::Window, 0);
    let mut tokens = |shape: &[i64], counts: &[i64]| {
        (uniform(&mut random, shape) * Tensor::from_slice(counts)).to_kind(Kind::Int64)
    };
    Batch {
        frames: tokens(&[2, frames, CELLS], &[CODES]),
        actions: tokens(&[2, frames, 3], &[5, 1, 2]),
        chances: uniform(&mut random, &[2, frames, CELLS, CHANCES]),
    }
}

fn dice(seed: u64) -> Dice {
    Dice { random: stream(seed, Purpose::Play, 0), temperature: 0.9 }
}

/// Runs freely from one frame until the context has slid several times.
fn free_play(model: &Model) -> [Tensor; 2] {
    let first = play(1);
    let mut rollout = Rollout::after(model, &first.frames, &first.actions);
    let (mut frames, mut actions) = (vec![first.frames.select(1, 0)], Vec::new());
    for time in 0..8 {
        actions.push(rollout.act(&mut dice(2 * time)));
        frames.push(rollout.imagine(&mut dice(2 * time + 1)));
    }
    actions.push(rollout.act(&mut dice(16)));
    [frames, actions].map(|all| Tensor::stack(&all, 1))
}

/// The pairs that end with the one at `time`.
fn window(all: &Tensor, time: i64) -> Tensor {
    all.slice(1, (time - CONTEXT).max(0), time + 1, 1)
}

#[test]
fn cached_wham_draws_what_one_whole_pass_over_its_context_would() {
    let model = model(Family::Wham);
    let (Body::Wham(wham), [frames, actions]) = (&model.body, free_play(&model)) else { panic!() };
    for time in 1..9 {
        let whole = wham.logits(
            &model.vocabulary,
            &window(&frames, time),
            &window(&actions, time),
            &mut Tape::default(),
        );
        for ((logits, drawn), seed) in
            whole.iter().zip([&frames, &actions]).zip([2 * time - 1, 2 * time])
        {
            let (mut dice, drawn) = (dice(seed as u64), drawn.select(1, time));
            let lots = dice.lots(&[drawn.size()[1], 2], Device::Cpu).tr();
            assert_eq!(dice.choose(&logits.select(1, -1), &lots), drawn, "at {time}");
        }
    }
}

#[test]
fn cached_whamm_draws_what_one_whole_pass_over_its_context_would() {
    let model = model(Family::Whamm);
    let (Body::Whamm(whamm), [frames, actions]) = (&model.body, free_play(&model)) else {
        panic!()
    };
    for time in 1..9 {
        let (vocabulary, seen) =
            (&model.vocabulary, [&frames, &actions].map(|all| window(all, time)));
        let summary =
            whamm.summaries(vocabulary, &seen[0], &seen[1], &mut Tape::default()).select(1, -1);
        let frame = whamm.draw(vocabulary, &summary, &mut dice(2 * time as u64 - 1));
        assert_eq!(frame, frames.select(1, time), "at {time}");

        let (mut dice, logits) =
            (dice(2 * time as u64), whamm.action_logits(vocabulary, &seen[0], &seen[1]));
        let lots = dice.lots(&[3, 2], Device::Cpu).tr();
        assert_eq!(dice.choose(&logits.select(1, -1), &lots), actions.select(1, time), "at {time}");
    }
}

#[test]
fn a_frame_follows_from_all_of_its_context_and_from_nothing_older() {
    for model in FAMILIES.map(model) {
        let Batch { frames, actions, .. } = play(CONTEXT + 1);
        let next = |changed: Option<i64>| {
            let frames = frames.copy();
            changed.iter().for_each(|&time| drop(frames.select(1, time).fill_(0)));
            let mut rollout = Rollout::after(&model, &frames, &actions);
            rollout.force(&actions.select(1, -1));
            rollout.imagine(&mut dice(0))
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
    let lots = Tensor::from_slice(&[0.0, 0.24, 0.26, 1.0 - f32::EPSILON / 2.0]);
    let drawn = |temperature| Dice { temperature, ..dice(0) }.choose(&logits, &lots);
    assert_eq!(
        [drawn(1.0), drawn(0.0)],
        [[1i64, 1, 3, 3], [3; 4]].map(|it| Tensor::from_slice(&it))
    );
}

#[test]
fn every_weight_learns_the_same_in_two_passes_and_with_checkpointing() {
    for model in FAMILIES.map(model) {
        let whole = play(CONTEXT + 1);
        let learnt = |passes: i64, recomputes| {
            let gradient = Gradient::of(&model.params);
            for pass in 0..passes {
                let part = |all: &Tensor| all.chunk(passes, 0).remove(pass as usize);
                let batch = Batch {
                    frames: part(&whole.frames),
                    actions: part(&whole.actions),
                    chances: part(&whole.chances),
                };
                let _ = Tape::new(None, recomputes)
                    .learn(&gradient, |tape| model.losses(&batch, 1.0 / passes as f64, tape));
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
