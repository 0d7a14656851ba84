//! Checks that a device computes what the CPU does, on a trained run and real windows.

use std::path::Path;

use anyhow::{Context, Result};
use serde::Serialize;
use tch::{Device, Tensor};

use crate::{
    ChosenDevice,
    held_out::HeldOut,
    random::{Purpose, stream},
    run::{Run, Trained},
    wam::{noised, window::PLANS},
};

const WINDOWS: i64 = 8;

#[derive(Debug, Serialize)]
pub struct Difference {
    pub of: &'static str,
    /// The norm of the difference, over the norm of the CPU's result.
    pub relative: f64,
}

pub fn compare_with_cpu(run: &Path, device: &ChosenDevice) -> Result<Vec<Difference>> {
    let run = Run::open(run)?;
    let pairs = results(&run, Device::Cpu)?.into_iter().zip(results(&run, device.device)?);
    let difference = |((of, expected), (_, found)): ((_, Tensor), (_, Tensor))| {
        let relative = (found.to(Device::Cpu) - &expected).norm() / expected.norm();
        Difference { of, relative: relative.double_value(&[]) }
    };
    Ok(pairs.map(difference).collect())
}

fn results(run: &Run, device: Device) -> Result<Vec<(&'static str, Tensor)>> {
    let (trained, held_out) = (run.load(device)?, HeldOut::load(&run.held_out())?);
    let (Trained { autoencoder, model, .. }, count) = (&trained, held_out.len().min(WINDOWS));
    let frames = held_out.frames.narrow(0, 0, count).flatten(0, 1);
    let batch = held_out.batch(0..count, &trained, &run.manifest.layout);

    let mut random = stream(0, Purpose::Evaluation, 0);
    let mut noisy = |blocks: &Tensor| {
        noised(&blocks.narrow(1, 0, model.blocks_per_plan() as i64), &mut random).0
    };
    let (action, video) = (noisy(&batch.actions), noisy(&batch.tokens));
    let output = model
        .each_plan(&batch, |_, cycle| model.predict(cycle, &action, Some(&video)))
        .remove(PLANS - 1);
    let losses = model.losses(&batch, &mut random);
    Ok(vec![
        ("autoencoder latents", autoencoder.encode(&frames)),
        ("autoencoder gradients", autoencoder.params.gradient(&autoencoder.loss(&frames))),
        ("video velocities", output.video.context("video was asked for")?),
        ("action velocities", Tensor::stack(&[output.action.gameplay, output.action.gui], 0)),
        ("mode logits", output.gui_logit),
        ("losses", Tensor::stack(&losses, 0)),
        ("model gradients", model.params.gradient(&losses[0])),
    ])
}
