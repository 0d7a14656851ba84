//! The Euler steps, guidance, and each method's noise.

use playtrace_schemas::protocol::policy::Input;

use super::*;
use crate::models::wam::sampler::{dct, schedule};

#[test]
fn the_schedule_is_the_papers() {
    let paper = [1.0, 0.978, 0.952, 0.921, 0.882, 0.833, 0.769, 0.682, 0.556, 0.357, 0.0];
    let rounded = crate::nn::tensors::values(&schedule(Device::Cpu))
        .into_iter()
        .map(|level| (level * 1000.0).round() / 1000.0);
    assert_eq!(Vec::from_iter(rounded), paper);
}

/// Returns the cycle at one window's second plan, with its task and with none.
fn cycles(model: &Wam) -> [Cycle; 2] {
    let _no_gradient = tch::no_grad_guard();
    let Batch { tokens, task, .. } = batch();
    let task = task.unwrap().narrow(0, 0, 1);
    [task.shallow_clone(), task.zeros_like()].map(|task| {
        let mut observer = Observer::new(model, Some(&task));
        for latent in &tokens.narrow(0, 0, 1).split(1, 1)[..2] {
            observer.observe(model, latent, None, None);
        }
        observer.cycle().share()
    })
}

#[test]
fn guidance_runs_from_the_plan_with_no_task_to_the_one_with_it_and_beyond() {
    let model = scrambled_model("model.per_mode_heads = false");
    let [with_task, without_task] = cycles(&model);
    let plan = |cycle, guidance| {
        model
            .denoise(cycle, &SamplerInput { guidance, ..start_from_noise(&model, cycle, 3, 1) })
            .action
    };
    let guided = |scale| plan(&with_task, Some((&without_task, scale)));
    let distance = |plans: Tensor| (plans - plan(&without_task, None)).norm().double_value(&[]);
    assert!(guided(1.0).allclose(&plan(&with_task, None), 1e-4, 1e-4, false));
    assert!(distance(guided(0.0)) < 1e-3 && distance(guided(1.0)) > 0.1);
    assert!(distance(guided(3.0)) > 2.0 * distance(guided(1.0)));
}

#[test]
fn settled_actions_stay_and_steer_the_rest() {
    let model = scrambled_model("");
    let [cycle, _] = cycles(&model);
    let plan = |value: f64| {
        let settled = Some(Tensor::full([3, SHAPE.actions], value, (Kind::Float, Device::Cpu)));
        let start = SamplerInput { prefix: settled, ..start_from_noise(&model, &cycle, 2, 1) };
        model.denoise(&cycle, &start).action.flatten(1, 2)
    };
    assert!((plan(0.5).narrow(1, 0, 3) - 0.5).abs().max().double_value(&[]) < 1e-6);
    assert!(!plan(0.5).narrow(1, 3, 13).allclose(&plan(-2.0).narrow(1, 3, 13), 0.0, 1e-3, false));
}

#[test]
fn noise_is_fresh_or_reused_or_paired_with_its_opposite() {
    let model = fresh_model("");
    let [cycle, _] = cycles(&model);
    let relations = |method| -> String {
        let mut noise = NoiseSource::new(seeded(1));
        let drawn: Vec<_> = (0..5).map(|_| noise.next(method, 1, &model, &cycle).action).collect();
        let relation = |pair: &[Tensor]| match () {
            () if pair[0].equal(&pair[1]) => '=',
            () if pair[0].equal(&-&pair[1]) => '-',
            () => '.',
        };
        drawn.windows(2).map(relation).collect()
    };
    let methods = [Method::Paper, Method::Reuse, Method::Antithetic];
    assert_eq!(methods.map(relations), ["....", "====", "-.-."]);
}

#[test]
fn shrinking_takes_only_the_slow_modes_of_motion() {
    let noise = normal(&mut seeded(1), &[4, 2, BLOCK as i64, SHAPE.actions]);
    let modes = |noise: &Tensor| dct(16).matmul(&noise.flatten(1, 2));
    let expected = modes(&noise);
    let _ = expected.narrow(1, 0, 3).narrow(2, 0, SHAPE.continuous).fill_(0.0);
    for method in [Method::Shrink, Method::Steady] {
        let shrunk = Sampler::new(method).shape_noise(&noise, SHAPE.continuous);
        assert!(modes(&shrunk).allclose(&expected, 0.0, 1e-5, false));
    }
    let identity = Tensor::eye(16, (Kind::Float, Device::Cpu));
    assert!(dct(16).matmul(&dct(16).tr()).allclose(&identity, 0.0, 1e-5, false));
}

#[test]
fn choosing_takes_the_plan_most_like_the_others_and_not_their_mean() {
    let turns = [-9f32, 5.0, 4.0, -8.0, 6.0, 3.0, 7.0, 4.5];
    let plans = Tensor::from_slice(&[turns, turns.map(|turn| -turn)].concat()).view([16, 1, 1, 1]);
    let chosen = Sampler::new(Method::Choose).choose(&plans, 0);
    let chosen = crate::nn::tensors::values(&plans.index_select(0, &chosen).abs());
    assert!(chosen.iter().all(|turn| [4.0, 4.5].contains(turn)), "{chosen:?}");
}

#[test]
fn after_a_block_of_rest_choosing_gives_way_to_a_fair_sample() {
    let rest = Input { held: vec![], mouse: [0.3, -0.6], axes: vec![0.02] };
    let after = |method, last: &Input| Sampler::new(method).after(&[rest.clone(), last.clone()]);
    assert_eq!(after(Method::Choose, &rest).method, Method::Paper);
    assert_eq!(after(Method::Steady, &rest).method, Method::Paper);
    assert_eq!(after(Method::Shrink, &rest).method, Method::Shrink);
    assert_eq!(Sampler::new(Method::Choose).after(&[]).method, Method::Choose);
    for busy in [
        Input { held: vec!["KeyW".into()], ..rest.clone() },
        Input { mouse: [0.0, -2.0], ..rest.clone() },
        Input { axes: vec![-0.5], ..rest.clone() },
    ] {
        assert_eq!(after(Method::Choose, &busy).method, Method::Choose);
    }
}
