//! Checks that a device computes what the CPU does, on a trained run and real windows.

use std::path::Path;

use anyhow::{Context, Result};
use serde::Serialize;
use tch::{Device, Kind, Tensor};

use super::{
    Wam, add_noise,
    held_out::HeldOut,
    run::{Run, Trained},
    window::PLANS,
};
use crate::{
    device::ChosenDevice,
    nn::{
        ActivationCheckpoint, Gradient,
        random::{Purpose, stream},
    },
};

const WINDOWS: i64 = 8;
/// Sums in another order differ by about 1e-6 in f32; a wrong kernel, by far more.
const F32_TOLERANCE: f64 = 1e-3;
/// A number in bf16 is off by up to 0.4%.
const BF16_TOLERANCE: f64 = 5e-2;

#[derive(Debug, Serialize)]
pub struct Difference {
    /// The name of what was compared.
    pub of: String,
    /// The norm of the difference, over the norm of what was expected.
    pub relative: f64,
    pub tolerance: f64,
}

/// The CPU computes in f32, and the device both in that and in bf16.
pub fn compare_with_cpu(run: &Path, device: &ChosenDevice) -> Result<Vec<Difference>> {
    let run = Run::open(run)?;
    // TF32 rounds to 10 bits, which would hide a real difference.
    playtrace_torch::allow_tf32(false)?;
    let expected = results(&run, Device::Cpu, None)?;
    let found = results(&run, device.device, Some(device.device))?;
    let difference = |((_, expected), (name, found)): ((_, Tensor), (&str, Tensor))| Difference {
        of: name.into(),
        relative: ((found.to(Device::Cpu) - &expected).norm() / expected.norm()).double_value(&[]),
        tolerance: if name.contains("bf16") { BF16_TOLERANCE } else { F32_TOLERANCE },
    };
    Ok(expected.into_iter().zip(found).map(difference).collect())
}

fn results(run: &Run, device: Device, autocast: Option<Device>) -> Result<Vec<(&str, Tensor)>> {
    let trained = run.load(device, None)?;
    let Trained { autoencoder, model, .. } = &trained;
    let held_out = HeldOut::load(&run.held_out())?;
    let count = held_out.len().min(WINDOWS);
    let frames = held_out.frames.narrow(0, 0, count).flatten(0, 1);
    let batch = held_out.batch(0..count, &trained, &run.manifest.layout);

    let mut random = stream(0, Purpose::Evaluation, 0);
    let mut noisy = |blocks: &Tensor| {
        add_noise(&blocks.narrow(1, 0, model.blocks_per_plan() as i64), &mut random).0
    };
    let action = noisy(&batch.actions);
    let video = noisy(&batch.tokens);
    let predict = |model: &Wam| {
        model
            .map_plans(&batch, |_, cycle| model.predict(cycle, &action, Some(&video)))
            .remove(PLANS - 1)
    };
    let output = predict(model);
    // `eval` and `play` convert the weights once, instead of using autocast.
    let frozen = run.load(device, Some(autocast.map_or(Kind::Float, |_| Kind::BFloat16)))?;
    let frozen_output = predict(&frozen.model);
    let (noise, totals) = model.draw_noise(&batch, &mut random);
    let backward = |checkpointing| {
        let gradient = Gradient::zeros(&model.params);
        let losses =
            ActivationCheckpoint::forward_backward(checkpointing, &gradient, |checkpointing| {
                model.losses(&batch, &noise, &totals, checkpointing)
            });
        (losses, gradient.vector)
    };
    let (losses, gradient) = backward(ActivationCheckpoint::default());
    let (_, recomputed_gradient) = backward(ActivationCheckpoint::new(None, true));
    let (bf16_losses, bf16_gradient) = backward(ActivationCheckpoint::new(autocast, false));
    Ok(vec![
        ("autoencoder latents", autoencoder.encode(&frames)),
        ("autoencoder gradients", autoencoder.squared_error_gradient(&frames.to(device))),
        ("video velocities", output.video.context("video was asked for")?),
        ("action velocities", Tensor::stack(&[output.action.gameplay, output.action.gui], 0)),
        ("mode logits", output.gui_logit),
        ("losses", losses),
        ("model gradients", gradient.to(Device::Cpu)),
        ("recomputed gradients", recomputed_gradient),
        ("bf16 latents", frozen.autoencoder.encode(&frames)),
        ("bf16 action velocities", frozen_output.action.gameplay),
        ("bf16 losses", bf16_losses),
        ("bf16 gradients", bf16_gradient),
    ])
}
