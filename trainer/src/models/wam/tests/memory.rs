//! History in play, where it is built up cycle by cycle.

use rand::RngExt;

use super::*;
use crate::models::wam::{
    planner::EpisodeMemory,
    window::{CYCLE_FRAMES, CYCLE_STEPS, FRAMES},
};

/// The shape of one frame's latent.
const LATENT: [i64; 3] = [2, 4, 4];

/// Shows a model the `frames` of an episode, block by block. Returns what it then has.
fn play(model: &Wam, frames: &Tensor, mut at_plan: impl FnMut(&EpisodeMemory)) -> EpisodeMemory {
    let _no_gradient = tch::no_grad_guard();
    let mut episode = EpisodeMemory::default();
    let later = frames.slice(0, 1, None, 1).split(FRAMES_PER_LATENT as i64, 0);
    for latents in [frames.narrow(0, 0, 1)].iter().chain(&later) {
        episode.add(model, latents, None, &[None], None);
        at_plan(&episode);
    }
    episode
}

fn any_frames(random: &mut Random, leading: &[i64]) -> Tensor {
    normal(random, &[leading, &LATENT].concat())
}

/// Makes the windows that follow `segments` cycles of `frames`, `[B, 12 segments + FRAMES, …]`.
fn windows_after(frames: &Tensor, segments: usize, counts: Vec<usize>, actions: Tensor) -> Batch {
    let past = (segments * CYCLE_FRAMES) as i64;
    let counts = crate::nn::vector(counts.into_iter().map(|count| count as i64));
    Batch {
        tokens: window::to_tokens(&frames.narrow(1, past, FRAMES as i64), 2),
        segments: Some((window::to_segments(&frames.narrow(1, 0, past + 1), 2), counts)),
        has_motion: actions.narrow(3, 0, 1).ones_like(),
        modes: actions.narrow(3, 0, 1).zeros_like(),
        actions,
        newest: None,
        task: None,
        state: None,
    }
}

#[test]
fn play_gives_each_plan_what_training_does() {
    for (memory, cycles, seen) in [("rebuilt", 1, 1), ("rebuilt", 9, 6), ("persistent", 6, 6)] {
        let model = scrambled_model(&format!("history.memory = '{memory}'"));
        let frames = any_frames(&mut seeded(1), &[(cycles * CYCLE_FRAMES + FRAMES) as i64]);
        let plan =
            |cycle: &Cycle| model.denoise(cycle, &start_from_noise(&model, cycle, 1, 2)).action;
        let mut in_play = Vec::new();
        play(&model, &frames, |episode| in_play.push(plan(episode.observers[0].cycle())));

        let recent = frames.slice(0, ((cycles - seen) * CYCLE_FRAMES) as i64, None, 1).unsqueeze(0);
        let window = windows_after(&recent, seen, vec![seen], batch().actions);
        let in_training = model.map_plans(&window, |_, cycle| plan(cycle));
        for (in_play, in_training) in in_play[cycles * PLANS..].iter().zip(&in_training) {
            let is_close = in_play.allclose(in_training, 1e-4, 1e-4, false);
            assert!(is_close, "{memory} after {cycles} cycles");
        }
    }
}

#[test]
fn memory_is_bounded_over_ten_thousand_steps() {
    for memory in ["rebuilt", "persistent"] {
        let model = scrambled_model(&format!("history.memory = '{memory}'"));
        let mut sizes = Vec::new();
        let last = play(&model, &any_frames(&mut seeded(1), &[10_000 / 2 + 1]), |episode| {
            sizes.push(episode.tensors().iter().map(Tensor::numel).sum::<usize>())
        });
        assert_eq!(sizes.len(), 10_000 / BLOCK + 1);
        assert_eq!(sizes[..8 * PLANS].iter().max(), sizes.iter().max(), "{memory}");
        assert!(!last.tensors().iter().any(Tensor::requires_grad), "no graph of the past hangs on");
        assert!(last.tensors().iter().all(|tensor| tensor.isfinite().all().int64_value(&[]) == 1));
    }
}

const TRAINED_CYCLES: usize = 10;

/// Makes an episode of noise, whose first frames are brighter or darker by its `cue`.
fn cued_episode(random: &mut Random, cycles: usize, cue: f64) -> Tensor {
    let frames = any_frames(random, &[(cycles * CYCLE_FRAMES + FRAMES) as i64]) * 0.3;
    let mut first = frames.narrow(0, 0, BLOCK as i64);
    first += cue;
    frames
}

/// Trains a model to hold every key if the cue was bright, and none if it was dark.
fn trained_on_cues(memory: &str) -> Wam {
    let history =
        format!("history = {{ memory = '{memory}', segments = {TRAINED_CYCLES}, dropout = 0 }}");
    let model = fresh_model(&format!("loss.video = 0\n{history}"));
    fit(&model, 250, |random| {
        let cues = [1.0, -1.0].repeat(4);
        let counts: Vec<usize> =
            cues.iter().map(|_| random.random_range(1..=TRAINED_CYCLES)).collect();
        let padded = |(&count, &cue)| {
            let missing = (TRAINED_CYCLES - count) * CYCLE_FRAMES;
            cued_episode(random, count, cue).constant_pad_nd([0, 0, 0, 0, 0, 0, missing as i64, 0])
        };
        let frames = stack(counts.iter().zip(&cues).map(padded), 0);
        let actions = Tensor::from_slice(&cues).to_kind(Kind::Float).view([-1, 1, 1, 1]);
        let actions = actions.repeat([1, BLOCKS as i64, BLOCK as i64, SHAPE.actions]);
        losses(&model, &windows_after(&frames, TRAINED_CYCLES, counts, actions), random)[0]
            .shallow_clone()
    });
    model
}

/// Counts in how many of 40 episodes the model acts on the cue so many `steps` later.
fn right_answers(model: &Wam, steps: usize) -> usize {
    let is_right = |&seed: &u64| {
        let cue = if seed % 2 == 0 { 1.0 } else { -1.0 };
        let frames = cued_episode(&mut seeded(seed), steps / CYCLE_STEPS, cue);
        let episode = play(model, &frames.slice(0, 0, steps as i64 / 2 + 1, 1), |_| {});
        let cycle = episode.observers[0].cycle();
        let plan = model.denoise(cycle, &start_from_noise(model, cycle, 1, seed)).action;
        plan.mean(Kind::Float).double_value(&[]) * cue > 0.0
    };
    (0..40).filter(is_right).count()
}

#[test]
fn only_persistent_memory_acts_on_a_cue_from_more_than_144_steps_ago() {
    let persistent = trained_on_cues("persistent");
    let rebuilt = fresh_model("history.memory = 'rebuilt'");
    for ((_, from), (_, to)) in persistent.params.named.iter().zip(&rebuilt.params.named) {
        to.detach().copy_(from);
    }
    let scores = [
        right_answers(&persistent, 240),
        right_answers(&persistent, 480),
        right_answers(&rebuilt, 144),
        right_answers(&rebuilt, 240),
        right_answers(&trained_on_cues("none"), 240),
    ];
    // The second is twice as far back as training ever looked.
    assert!(scores[..3].iter().all(|&right| right >= 38), "{scores:?}");
    assert!(scores[3..].iter().all(|&right| right <= 28), "{scores:?}");
}
