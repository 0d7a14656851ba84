//! What a GPU needs of an update and a plan: few launches, no waits, and graphs that are right.

use playtrace_schemas::protocol::policy::{Input, Observation, Policy};

use super::*;
use crate::{
    models::wam::{
        autoencoder::Autoencoder,
        planner::Planner,
        profile,
        run::{Run, Trained},
        window::STEPS_PER_FRAME,
    },
    nn::Graphs,
};

#[test]
fn the_layers_of_small_take_few_launches_and_the_host_never_waits_for_them() {
    // The number of launches depends on the depth and the tokens, and hardly on the widths.
    let changes = "autoencoder = { width = 2, channels = 1 }
        training.batch = 2
        [model]
        heads = 1
        head_size = 8
        video = { width = 8, feed_forward = 8 }
        action = { width = 8, feed_forward = 8 }";
    let config = Config::preset("small").unwrap().with_changes(changes).unwrap();
    for (has_state, max_plan) in [(false, 1500.0), (true, 2000.0)] {
        let manifest = profile::manifest(&config, has_state);
        let [update, plan] = [profile::update, profile::plan].map(|measure| measure(&manifest));
        assert!(update.launches <= 6000.0 && plan.launches <= max_plan, "{update:?} {plan:?}");
        assert_eq!([update.reads, plan.waits, plan.reads], [0.0, 0.0, 1.0]);
    }
}

#[test]
fn a_graph_of_the_training_pass_follows_new_windows_histories_and_totals() {
    let model = scrambled_model("history.dropout = 0.5");
    let train = |autocast, is_enabled| {
        let mut graphs = Graphs::new("a test", is_enabled);
        let gradient = Gradient::zeros(&model.params);
        let mut results = Vec::new();
        for (pass, counts) in [[0i64, 0], [1, 5], [6, 0], [0, 0], [3, 2]].iter().enumerate() {
            let mut batch = batch();
            batch.segments.as_mut().unwrap().1 = Tensor::from_slice(counts);
            let _ = batch.modes.narrow(1, 0, pass as i64).fill_(-1.0);
            let input = (model.draw_noise(&batch, &mut seeded(pass as u64)), batch);
            results.push(graphs.run(
                (),
                &input,
                &[&gradient.vector],
                |((noise, totals), batch)| {
                    ActivationCheckpoint::new(autocast, false).forward_backward(&gradient, |pass| {
                        model.losses(batch, noise, totals, pass)
                    })
                },
            ));
        }
        assert_eq!(graphs.replays().unwrap(), 3 * u64::from(is_enabled));
        cat(results.iter().chain([&gradient.vector]), 0)
    };
    // All threads share autocast's copies of weights. If another test clears them, a weight that is
    // used twice has its gradients rounded differently.
    for (autocast, tolerance) in [(None, 1e-6), (Some(Device::Cpu), 1e-2)] {
        let [eager, replayed] = [false, true].map(|is_enabled| train(autocast, is_enabled));
        let error = ((replayed - &eager).norm() / eager.norm()).double_value(&[]);
        assert!(error < tolerance, "{error} with {autocast:?}");
    }
}

/// Plays three cycles of changing pictures and state. Returns the plans, and the graphs' replays.
fn play(changes: &str, kind: Kind, uses_graphs: bool) -> (Vec<Vec<Input>>, u64) {
    let config = fresh_model(changes).config;
    let manifest = profile::manifest(&config, true);
    let model = scramble(Wam::new(&config, manifest.shape(), 1, Device::Cpu));
    model.params.freeze(kind);
    let task = normal(&mut seeded(1), &[1, model.shape.text]);
    let autoencoder = Autoencoder::new(&config, 0, Device::Cpu);
    let run = Run { folder: Default::default(), manifest };
    let sampler = Sampler { guidance: 2.0, ..Sampler::new(Method::Paper) };
    let mut planner = Planner::new(run, Trained { autoencoder, model, updates: 0 }, sampler);
    planner.task = Some(task);
    planner.use_graphs(uses_graphs);
    let mut plans: Vec<Vec<Input>> = Vec::new();
    for step in 0..=3 * PLANS * BLOCK {
        let frame = Vec::from_iter((0..32 * 32 * 3).map(|at| (at * step % 251) as u8));
        let rgb = step.is_multiple_of(STEPS_PER_FRAME).then_some(frame);
        planner.observe(Observation { rgb, state: vec![Some(step as f64)], pointer: None });
        if step.is_multiple_of(BLOCK) {
            let under_way = plans.last().map_or(&[][..], |last| &last[BLOCK..BLOCK + 2]);
            plans.push(planner.plan(under_way).unwrap());
        }
    }
    (plans, planner.graph_replays().unwrap())
}

#[test]
fn graphs_make_the_same_plans_with_guidance_and_actions_under_way() {
    for (changes, kind) in [("", Kind::BFloat16), ("model.mask = 'joint'", Kind::Float)] {
        let [eager, replayed] = [false, true].map(|uses_graphs| play(changes, kind, uses_graphs));
        assert_eq!((eager.1, replayed.1), (0, 1));
        assert_eq!(eager.0, replayed.0);
    }
}

#[test]
fn a_plan_in_bf16_is_near_the_one_in_f32() {
    let [exact, rounded] = [Kind::Float, Kind::BFloat16].map(|kind| {
        let model = fresh_model("model.per_mode_heads = false");
        let mut random = seeded(2);
        for (_, weight) in &model.params.named {
            let _ = weight.detach().g_add_(&(normal(&mut random, &weight.size()) * 0.05));
        }
        model.params.freeze(kind);
        let plan = |_, cycle: &Cycle| model.denoise(cycle, &start_from_noise(&model, cycle, 2, 1));
        cat(model.map_plans(&batch(), plan).into_iter().map(|plans| plans.action), 0)
    });
    let relative = ((&rounded - &exact).norm() / exact.norm()).double_value(&[]);
    assert!(relative > 0.0 && relative < 0.01, "{relative}");
}
