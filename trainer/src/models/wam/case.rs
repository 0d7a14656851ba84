//! Writes a test case for the PyTorch twin: one pass on real windows, with its inputs and results.

use std::path::Path;

use anyhow::Result;
use tch::{Kind, Tensor};

use super::{
    Batch, LOSS_NAMES, SamplerInput, TrainingNoise, Wam,
    held_out::HeldOut,
    run::{Run, Trained},
    training::GameWam,
    window::BLOCK,
};
use crate::{
    config::Settings,
    device::ChosenDevice,
    models::Model,
    nn::{
        ActivationCheckpoint,
        random::{Purpose, stream},
        tensors::{self, NamedTensors},
    },
    train::memory::{Hardware, MemoryPlan},
};

/// The results are left out unless asked for, since a large model's gradient is gigabytes.
pub fn write_case(
    run: &Path,
    device: &ChosenDevice,
    file: &Path,
    with_results: bool,
) -> Result<()> {
    let run = Run::open(run)?;
    let trained = run.load(device.device, None)?;
    let held_out = HeldOut::load(&run.held_out())?;
    let settings = run.manifest.config.common();
    let hardware = Hardware::present(device, settings.compute.precision, 1);
    let size = GameWam::size(&run.manifest)?;
    let plan = MemoryPlan::new(settings, settings.training.batch, &size, hardware);
    let count = held_out.len().min(plan.windows_per_pass as i64);
    playtrace_torch::allow_tf32(false)?;
    let batch = held_out.batch(0..count, &trained, &run.manifest.layout);
    let (noise, totals) = trained.model.draw_noise(&batch, &mut stream(0, Purpose::Evaluation, 0));
    let mut case = inputs(&batch, &noise);
    if with_results {
        case.extend(training_results(&trained.model, &batch, &noise, &totals));
        case.extend(inference_results(&trained, batch, held_out.frames.narrow(0, 0, count)));
    }
    tensors::save(file, &case)
}

fn inputs(batch: &Batch, noise: &TrainingNoise) -> NamedTensors {
    let numbers = |all: &[usize]| {
        Tensor::from_slice(&Vec::from_iter(all.iter().map(|&number| number as i64)))
    };
    let cycles = batch.segments.as_ref().map(|(_, cycles)| cycles);
    let kept = cycles.filter(|&cycles| *cycles != noise.cycles).map(|_| &noise.cycles);
    named([
        ("batch.tokens", Some(&batch.tokens)),
        ("batch.actions", Some(&batch.actions)),
        ("batch.modes", Some(&batch.modes)),
        ("batch.newest", batch.newest.as_ref()),
        ("batch.task", batch.task.as_ref()),
        ("batch.state", batch.state.as_ref()),
        ("batch.segments", batch.segments.as_ref().map(|(segments, _)| segments)),
        ("batch.cycles", cycles),
        ("chance.action_uniform", Some(&noise.action.uniform)),
        ("chance.action_noise", Some(&noise.action.noise)),
        ("chance.video_uniform", Some(&noise.video.uniform)),
        ("chance.video_noise", Some(&noise.video.noise)),
        ("chance.video_plans", Some(&numbers(&noise.video_plans))),
        ("chance.keeps", Some(&noise.keeps)),
        ("chance.kept_cycles", kept),
    ])
}

fn training_results(
    model: &Wam,
    batch: &Batch,
    noise: &TrainingNoise,
    totals: &Tensor,
) -> NamedTensors {
    let (losses, output) =
        model.losses_and_output(batch, noise, totals, &mut ActivationCheckpoint::default());
    let mut results = model.params.views(&model.params.gradient(&losses[0]), "gradient.");
    results.extend(LOSS_NAMES.map(|name| format!("losses.{name}")).into_iter().zip(losses));
    results.extend(named([
        ("output.video", output.video.as_ref()),
        ("output.gameplay", Some(&output.action.gameplay)),
        ("output.gui", Some(&output.action.gui)),
        ("output.gui_logit", Some(&output.gui_logit)),
    ]));
    results
}

/// Samples the second plan with no noise, history or state, and reconstructs the first frames.
fn inference_results(trained: &Trained, batch: Batch, frames: Tensor) -> NamedTensors {
    let Trained { model, autoencoder, .. } = trained;
    let state = batch.state.as_ref().map(Tensor::zeros_like);
    let batch = Batch { segments: None, state, ..batch };
    let blocks = model.blocks_per_plan() as i64;
    let shape = [frames.size()[0], blocks, BLOCK as i64, model.shape.actions];
    let start = SamplerInput {
        action: Tensor::zeros(shape, (Kind::Float, model.params.device)),
        video: Some(batch.tokens.narrow(1, 0, blocks).zeros_like()),
        guidance: None,
        prefix: None,
    };
    let plans =
        model.map_plans(&batch, |plan, cycle| (plan == 1).then(|| model.denoise(cycle, &start)));
    let plan = plans.into_iter().flatten().next().map(|plan| plan.action.flatten(1, 2));
    let decoded = autoencoder.decode(&autoencoder.encode(&frames.select(1, 0)));
    named([("plan", plan.as_ref()), ("frames", Some(&frames)), ("decoded", Some(&decoded))])
}

fn named<const N: usize>(all: [(&str, Option<&Tensor>); N]) -> NamedTensors {
    all.into_iter().filter_map(|(name, part)| Some((name.into(), part?.shallow_clone()))).collect()
}
