//! Checks that a device computes what the CPU does, on a trained run and real windows.

use std::path::Path;

use anyhow::{Context, Result};
use playtrace_torch::Nccl;
use serde::Serialize;
use tch::{Device, Tensor};

use crate::{
    ChosenDevice,
    models::wam::{held_out::HeldOut, noised, window::PLANS},
    nn::{
        checkpoint::Tape,
        params::Gradient,
        random::{Purpose, stream},
    },
    run::{Run, Trained},
};

const WINDOWS: i64 = 8;
/// Sums in another order differ by about 1e-6 in f32; a wrong kernel, by far more.
const F32_TOLERANCE: f64 = 1e-3;
/// A number in bf16 is off by up to 0.4%.
const BF16_TOLERANCE: f64 = 5e-2;

#[derive(Debug, Serialize)]
pub struct Difference {
    pub of: String,
    /// The norm of the difference, over the norm of what was expected.
    pub relative: f64,
    pub tolerance: f64,
}

/// The CPU computes in f32, and the device both in that and in bf16.
pub fn compare_with_cpu(run: &Path, device: &ChosenDevice) -> Result<Vec<Difference>> {
    let (run, device) = (Run::open(run)?, device.device);
    // It rounds to 10 bits, which would hide a real difference.
    playtrace_torch::allow_tf32(false)?;
    let (expected, found) =
        (results(&run, Device::Cpu, None)?, results(&run, device, Some(device))?);
    let difference = |((_, expected), (of, found)): ((_, Tensor), (&str, Tensor))| Difference {
        of: of.into(),
        relative: ((found.to(Device::Cpu) - &expected).norm() / expected.norm()).double_value(&[]),
        tolerance: if of.contains("bf16") { BF16_TOLERANCE } else { F32_TOLERANCE },
    };
    Ok(expected.into_iter().zip(found).map(difference).collect())
}

fn results(
    run: &Run,
    device: Device,
    autocast: Option<Device>,
) -> Result<Vec<(&'static str, Tensor)>> {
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
    let (chance, totals) = model.chance_for(&batch, &mut random);
    let learned = |(autocast, recomputes)| {
        let (tape, gradient) = (Tape::new(autocast, recomputes), Gradient::of(&model.params));
        (
            tape.learn(&gradient, |tape| model.losses(&batch, (&chance, totals), tape)),
            gradient.vector,
        )
    };
    let [plain, recomputed, rounded] =
        [(None, false), (None, true), (autocast, false)].map(learned);
    // With one process, the sum is what it was.
    let nccl = device.is_cuda().then(|| Nccl::join(0, 1, |_| Ok(()))).transpose()?;
    nccl.iter().try_for_each(|nccl| nccl.sum(&plain.1))?;
    Ok(vec![
        ("autoencoder latents", autoencoder.encode(&frames)),
        ("autoencoder gradients", autoencoder.params.gradient(&autoencoder.loss(&frames))),
        ("video velocities", output.video.context("video was asked for")?),
        ("action velocities", Tensor::stack(&[output.action.gameplay, output.action.gui], 0)),
        ("mode logits", output.gui_logit),
        ("losses", plain.0),
        ("model gradients", plain.1.to(Device::Cpu)),
        ("recomputed gradients", recomputed.1),
        ("bf16 losses", rounded.0),
        ("bf16 gradients", rounded.1),
    ])
}
