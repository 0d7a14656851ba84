//! What the loss teaches, and that the model can learn.

use super::*;

/// Tells whether any weight whose name starts with `prefix` has a gradient.
fn reaches(model: &Wam, loss: &Tensor, prefix: &str) -> bool {
    let named = model.params.named.iter().filter(|(name, _)| name.starts_with(prefix));
    let weights: Vec<&Tensor> = named.map(|(_, weight)| weight).collect();
    let gradients = Tensor::run_backward(&[loss], &weights, true, false);
    gradients.iter().any(|gradient| gradient.defined() && gradient.norm().double_value(&[]) > 0.0)
}

#[test]
fn a_step_trains_only_the_head_of_its_mode_and_actions_train_all_that_they_see() {
    let model = scrambled_model("");
    let mut batch = batch();
    let _ = batch.modes.fill_(1.0);
    let [total, _, _, keys, ..] = losses(&model, &batch, &mut seeded(7));
    assert!(reaches(&model, &total, "action.head.gui"));
    assert!(!reaches(&model, &total, "action.head.gameplay"));
    for part in [
        "video.input",
        "stem",
        "glance.picture",
        "glance.state",
        "history.gate",
        "context.text",
        "context.state",
    ] {
        assert!(reaches(&model, &keys, part), "{part}");
    }
    let shared = scrambled_model("model.per_mode_heads = false");
    assert!(reaches(&shared, &losses(&shared, &batch, &mut seeded(7))[0], "action.head.gameplay"));
}

#[test]
fn steps_of_unknown_mode_teach_no_action() {
    let mut batch = batch();
    let _ = batch.modes.fill_(-1.0);
    let [total, video, motion, keys, mode, history] =
        losses(&scrambled_model(""), &batch, &mut seeded(8)).map(|loss| loss.double_value(&[]));
    assert!(video > 0.0 && history > 0.0 && (total - video - 0.5 * history).abs() < 1e-5);
    assert_eq!([motion, keys, mode], [0.0; 3]);
}

#[test]
fn the_model_overfits_a_small_batch_and_then_samples_it() {
    let model = fresh_model("");
    let mut batch = batch();
    // With no writes to memory, it is much quicker.
    let (segments, _) = batch.segments.unwrap();
    batch.segments = Some((segments.narrow(1, 4, 2), Tensor::from_slice(&[1i64, 2])));
    let now = || losses(&model, &batch, &mut seeded(9)).map(|loss| loss.double_value(&[]));
    let before = now();
    fit(&model, 800, |random| losses(&model, &batch, random)[0].shallow_clone());
    for ((name, before), after) in LOSS_NAMES.iter().zip(before).zip(now()) {
        assert!(after < 0.1 * before, "{name} went from {before} to {after}");
    }

    let plans = model.map_plans(&batch, |plan, cycle| {
        let video = Some(normal(&mut seeded(11), &[&[2, 2], &TOKENS[..]].concat()));
        model.denoise(
            cycle,
            &SamplerInput { video, ..start_from_noise(&model, cycle, 2, plan as u64) },
        )
    });
    let joined = |part: fn(&Plans) -> &Tensor| window::join_plans(plans.iter().map(part));
    let error = |sampled: Tensor, real: &Tensor| {
        (sampled - real).square().mean(Kind::Float).double_value(&[])
    };
    assert!(error(joined(|plan| &plan.action), &batch.actions) < 0.05);
    let video = joined(|plan| plan.video.as_ref().unwrap());
    assert!(error(video, &batch.tokens.narrow(1, 1, BLOCKS as i64)) < 0.2);
    assert!(joined(|plan| &plan.is_gui).equal(&batch.modes.gt(0.0)));
}
