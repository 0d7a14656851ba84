//! GameWAM's update and plan, on made-up data, for [`profile`](crate::profile()).

use anyhow::Result;
use playtrace_schemas::{
    Mode,
    protocol::policy::{Observation, Policy},
};
use serde_json::json;
use tch::{Device, Kind, Tensor};

use super::{
    ActionBatch, Conditions, Method, Sampler, Shape, Totals, TrainingNoise, Wam,
    action::Action,
    autoencoder::Autoencoder,
    config::Config,
    loader::{CpuBatch, Input},
    planner::Planner,
    run::{Manifest, Run, Trained},
    training::GameWam,
    window::{ACTIONS, BLOCK, CELL, CYCLE_FRAMES, FRAMES, PLANS, STATES, STEPS_PER_FRAME},
};
use crate::{
    config::Settings,
    models::Model,
    nn::{
        ActivationCheckpoint, Grid,
        random::{Purpose, stream},
    },
    profile::{Profile, plan_for_h100, zero_weights},
};

const KEYS: usize = 20;
/// The width of all-MiniLM-L6-v2's vectors.
const TEXT: i64 = 384;
const MAX_BATCH: usize = 3;
/// A model that is wider than this is measured with few layers.
const MAX_WIDTH: i64 = 512;
const FEW_LAYERS: usize = 3;

pub fn profile(preset: &str) -> Result<Vec<(&'static str, Profile)>> {
    let config = Config::preset(preset)?;
    let [task, state] = [false, true].map(|has_state| manifest(&config, has_state));
    Ok(vec![
        ("update", update(&task)),
        ("update, with state", update(&state)),
        ("plan", plan(&task)),
        ("plan, with state", plan(&state)),
    ])
}

/// Describes a run on a game that has tasks, a mouse and [`KEYS`] keys.
pub(super) fn manifest(config: &Config, has_state: bool) -> Manifest {
    let axis = json!({ "knee": 1.0, "mean": 0.0, "deviation": 1.0 });
    let keys = Vec::from_iter((0..KEYS).map(|key| format!("F{key}")));
    let state = Vec::from_iter(has_state.then(|| json!({ "name": "yaw", "coding": "angle" })));
    let manifest = json!({
        "model": "wam", "preset": "", "seed": 0, "steps": 1, "corpora": [],
        "config": config, "rate": 20, "data_fingerprint": "",
        "trained_on": { "recordings": [], "except": [] },
        "layout": { "keys": keys, "normalisers": { "gameplay": [axis, axis], "gui": [axis, axis] } },
        "state": state,
        "text": { "encoder": "", "sha256": "", "width": TEXT, "tasks": [] },
        "commonest": { "mode": "gameplay" },
    });
    serde_json::from_value(manifest).expect("it has every field")
}

pub(super) fn update(manifest: &Manifest) -> Profile {
    let config = &manifest.config;
    let layers = config.model.layers as usize;
    let max_layers = if config.model.video.width > MAX_WIDTH { FEW_LAYERS } else { layers };
    let plan =
        plan_for_h100(config.common(), &GameWam::size(manifest).expect("the presets are valid"));
    let (passes, micro_batch) = (plan.passes, plan.windows_per_pass);
    Profile::extrapolate(layers, max_layers, |layers| {
        let mut config = config.clone();
        config.model.layers = layers as i64;
        let Trained { model, autoencoder, .. } = &blank(&config, manifest.shape());
        Profile::extrapolate(micro_batch, MAX_BATCH, |windows| {
            let mut batch = Some(batch(manifest, windows));
            Profile::measure_update(&model.params, config.weight_averaging, passes, |gradient| {
                let batch = batch.take().expect("one pass is measured");
                let Input { batch, noise, totals } = batch.upload(model, autoencoder);
                let checkpoint = ActivationCheckpoint::new(Some(Device::Cpu), false);
                drop(checkpoint.forward_backward(gradient, |checkpoint| {
                    model.losses(&batch, &noise, &totals, checkpoint)
                }));
            })
        })
    })
}

/// Measures a cycle's first plan, which also encodes the history and so is the costliest of the
/// three. The history is full, and the sampler is the default one.
pub(super) fn plan(manifest: &Manifest) -> Profile {
    let config = &manifest.config;
    let run = Run { folder: Default::default(), manifest: manifest.clone() };
    let trained = blank(config, manifest.shape());
    trained.model.params.freeze(Kind::BFloat16);
    trained.autoencoder.freeze(Kind::BFloat16);
    let mut planner = Planner::new(run, trained, Sampler::new(Method::Steady));
    planner.task = Some(Tensor::zeros([1, TEXT], (Kind::Float, Device::Cpu)));
    let frame = vec![128; config.picture.pixels() * 3];
    let state = vec![Some(0.0); manifest.state.slots().len()];
    let mut last = Profile::default();
    for step in 0..=(config.segments() + 1) * PLANS * BLOCK {
        let rgb = step.is_multiple_of(STEPS_PER_FRAME).then(|| frame.clone());
        planner.observe(Observation { rgb, state: state.clone(), pointer: None });
        if step.is_multiple_of(BLOCK) {
            last = Profile::measure(|| drop(planner.plan(&[]).expect("the plan is finite")));
        }
    }
    last
}

fn blank(config: &Config, shape: Shape) -> Trained {
    let model = Wam::uninitialised(config, shape, Device::Cpu);
    zero_weights(&model.params);
    Trained { model, autoencoder: Autoencoder::new(config, 0, Device::Cpu), updates: 0 }
}

/// Makes windows of cached latents. Each has all of its history.
fn batch(manifest: &Manifest, windows: usize) -> CpuBatch {
    let Manifest { config, layout, .. } = manifest;
    let shape = manifest.shape();
    let cycles = config.segments();
    let zeros =
        |size: &[i64], kind| Tensor::zeros([&[windows as i64], size].concat(), (kind, Device::Cpu));
    let Grid { rows, columns } = Grid::new(config.picture, CELL);
    let frames = (FRAMES + cycles * CYCLE_FRAMES) as i64;
    let step = Action { values: layout.idle(), has_motion: true, mode: Some(Mode::Gameplay) };
    let mut totals = Totals::default();
    (0..windows).for_each(|_| totals.count(config, cycles, |_| true));
    let random = || stream(0, Purpose::Window, 0);
    let randoms = (0..windows).map(|_| (random(), cycles)).collect();
    let noise = TrainingNoise::draw(config, shape, &mut random(), randoms);
    CpuBatch {
        frames: zeros(&[frames, config.autoencoder.channels, rows, columns], Kind::Half),
        newest: None,
        actions: ActionBatch::new(std::iter::repeat_n(step, windows * ACTIONS), layout),
        conditions: Conditions {
            task: Some(zeros(&[shape.text], Kind::Float)),
            state: (shape.state > 0).then(|| zeros(&[STATES as i64, shape.state], Kind::Float)),
            past: None,
            cycles: Some(zeros(&[], Kind::Int64) + cycles as i64),
        },
        noise,
        totals,
    }
}
