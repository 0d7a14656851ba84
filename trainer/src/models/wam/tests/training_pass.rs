//! The training pass against play's, and against itself with checkpointing and in bf16.

use super::*;
use crate::models::wam::model::Observed;

#[track_caller]
fn assert_near(found: &Tensor, expected: &Tensor, tolerance: f64) {
    let relative = ((found - expected).norm() / expected.norm()).double_value(&[]);
    assert!(relative < tolerance, "{relative}");
}

#[test]
fn a_whole_window_at_once_gives_each_plan_what_play_does() {
    for (changes, video_plans) in [("model.mask = 'joint'", &[0, 1, 2][..]), ("", &[0, 2])] {
        assert_equals_play(&scrambled_model(changes), batch(), video_plans);
    }
}

fn assert_equals_play(model: &Wam, batch: Batch, video_plans: &[usize]) {
    let noisy = noisy_plans(&batch);
    let join = |stream: usize, plans: &[usize]| Noisy {
        values: cat(plans.iter().map(|&plan| &noisy[plan][stream].values), 1),
        sigma: cat(plans.iter().map(|&plan| &noisy[plan][stream].sigma), 1),
    };
    let in_play = Vec::from_iter(predicted(model, &batch, &noisy).iter().map(video_and_actions));
    let history = model.encode_history(&batch);
    let observed = Observed {
        history: history.as_ref(),
        latents: batch.tokens.narrow(1, 0, PLANS as i64),
        frames: batch.newest.as_ref(),
        task: batch.task,
        state: batch.state,
    };
    let [action, video] = [join(0, &[0, 1, 2]), join(1, video_plans)];
    let output = model.forward(
        &observed,
        &action,
        Some(&video),
        video_plans,
        &mut ActivationCheckpoint::default(),
    );
    let [video, actions] = video_and_actions(&output);
    for (found, &plan) in video.split(2, 1).iter().zip(video_plans) {
        assert_near(found, &in_play[plan][0], 1e-5);
    }
    for (found, [_, expected]) in actions.split(2, 1).iter().zip(&in_play) {
        assert_near(found, expected, 1e-5);
    }
}

#[test]
fn a_hidden_block_of_actions_changes_no_loss_even_under_the_joint_mask() {
    let model = scrambled_model("model.mask = 'joint'");
    let total_loss = |value: f64, is_hidden: bool| {
        let batch = batch();
        let _ = batch.actions.get(0).get(1).fill_(value);
        let _ = batch.modes.get(0).get(1).fill_(-1.0);
        let (mut noise, totals) = model.draw_noise(&batch, &mut seeded(5));
        noise.hide_actions(&model.config, |window, block| is_hidden && (window, block) == (0, 1));
        let [total, ..] =
            model.losses(&batch, &noise, &totals, &mut ActivationCheckpoint::default());
        total.double_value(&[])
    };
    let change = |is_hidden| (total_loss(-1.0, is_hidden) - total_loss(5.0, is_hidden)).abs();
    // Pure noise is computed as x + (noise − x), which keeps the rounding of x.
    assert!(change(true) < 1e-4 && change(false) > 1e-2, "{:?}", [true, false].map(change));
}

fn losses_and_gradient<'a>(
    model: &'a Wam,
    batch: &Batch,
    checkpoint: ActivationCheckpoint<'a>,
) -> [Tensor; 2] {
    let (noise, totals) = model.draw_noise(batch, &mut seeded(5));
    let gradient = Gradient::zeros(&model.params);
    let losses =
        checkpoint.forward_backward(&gradient, |pass| model.losses(batch, &noise, &totals, pass));
    [losses, gradient.vector]
}

#[test]
fn recomputing_changes_nothing_and_bf16_little() {
    for changes in ["", "model.mask = 'joint'", "loss.video = 0\nhistory.memory = 'none'"] {
        let model = scrambled_model(changes);
        let batch = batch();
        let run = |autocast, recompute| {
            losses_and_gradient(&model, &batch, ActivationCheckpoint::new(autocast, recompute))
        };
        let [plain, again] = [false, true].map(|recompute| run(None, recompute));
        let [rounded, both] = [false, true].map(|recompute| run(Some(Device::Cpu), recompute));
        for part in 0..2 {
            assert_near(&again[part], &plain[part], 1e-5);
            assert_near(&rounded[part], &plain[part], 0.05);
            assert_near(&both[part], &plain[part], 0.05);
            assert!(!rounded[part].allclose(&plain[part], 1e-5, 0.0, false));
        }
    }
}

#[test]
fn long_sequences_which_attend_span_by_span_also_equal_play() {
    for mask in ["decoupled", "joint"] {
        let model = scrambled_model(&format!(
            "picture = 144\nmodel.stem = 0\nmodel.glance = 0\nmodel.mask = '{mask}'"
        ));
        let enlarge = |latents: &Tensor| {
            let mut shape = latents.size();
            shape[latents.dim() - 2] = 9 * 9;
            normal(&mut seeded(6), &shape)
        };
        let small = batch();
        let segments =
            small.segments.as_ref().map(|(past, counts)| (enlarge(past), counts.share()));
        let batch = Batch { tokens: enlarge(&small.tokens), segments, ..small };
        assert_equals_play(&model, batch, &[0, 1, 2]);
    }
}
