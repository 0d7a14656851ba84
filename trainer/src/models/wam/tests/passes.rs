//! The ways to compute an update, against each other.

use super::*;

#[track_caller]
fn assert_near(found: &Tensor, expected: &Tensor, tolerance: f64) {
    let relative = ((found - expected).norm() / expected.norm()).double_value(&[]);
    assert!(relative < tolerance, "{relative}");
}

#[test]
fn a_whole_window_at_once_gives_each_plan_what_play_does() {
    for (changes, video_plans) in [("model.mask = 'joint'", &[0, 1, 2][..]), ("", &[0, 2])] {
        let (model, batch) = (scrambled_model(changes), batch());
        let noisy = noisy_plans(&batch);
        let side_by_side = |stream: usize, plans: &[usize]| {
            let all = |part: fn(&Noisy) -> &Tensor| {
                Tensor::cat(
                    &plans.iter().map(|&it| part(&noisy[it][stream])).collect::<Vec<_>>(),
                    1,
                )
            };
            Noisy { values: all(|noisy| &noisy.values), sigma: all(|noisy| &noisy.sigma) }
        };
        let (history, (segments, counts)) =
            model.history.as_ref().zip(batch.segments.as_ref()).unwrap();
        let [video, actions] = halves(&model.predict_window(
            (&batch, history.recall(&history.pooled(segments), counts).as_ref()),
            &side_by_side(0, &[0, 1, 2]),
            Some((&side_by_side(1, video_plans), video_plans)),
            &mut Tape::default(),
        ));
        let in_play: Vec<_> = predicted(&model, &batch, &noisy).iter().map(halves).collect();
        for (found, &plan) in video.split(2, 1).iter().zip(video_plans) {
            assert_near(found, &in_play[plan][0], 1e-5);
        }
        for (found, [_, expected]) in actions.split(2, 1).iter().zip(&in_play) {
            assert_near(found, expected, 1e-5);
        }
    }
}

/// The losses and the gradient.
fn learned<'a>(model: &'a Wam, batch: &Batch, tape: Tape<'a>) -> [Tensor; 2] {
    let ((chance, totals), gradient) =
        (model.chance_for(batch, &mut seeded(5)), Gradient::of(&model.params));
    [tape.learn(&gradient, |tape| model.losses(batch, (&chance, totals), tape)), gradient.vector]
}

#[test]
fn recomputing_changes_nothing_and_bf16_little() {
    for changes in ["", "model.mask = 'joint'", "loss.video = 0\nhistory.memory = 'none'"] {
        let (model, batch) = (scrambled_model(changes), batch());
        let [plain, again, rounded, both] =
            [(None, false), (None, true), (Some(Device::Cpu), false), (Some(Device::Cpu), true)]
                .map(|(autocast, recomputes)| {
                    learned(&model, &batch, Tape::new(autocast, recomputes))
                });
        for part in 0..2 {
            assert_near(&again[part], &plain[part], 1e-5);
            assert_near(&rounded[part], &plain[part], 0.05);
            assert_near(&both[part], &plain[part], 0.05);
            assert!(!rounded[part].allclose(&plain[part], 1e-5, 0.0, false));
        }
    }
}
