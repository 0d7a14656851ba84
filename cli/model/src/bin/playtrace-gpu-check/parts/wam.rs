//! Trains, evaluates and plays GameWAM, and compares it with the CPU and with the twin.

use std::{
    collections::BTreeMap,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use playtrace_schemas::{
    protocol::policy::{Input, Observation, Policy},
    run::Family,
};
use playtrace_trainer::{
    DEFAULT_PRESET, Difference, Evaluation, Method, Planner, Sampler, evaluate, write_case,
};
use playtrace_util::progress::Collected;
use serde_json::json;

use super::losses;
use crate::{lab::Lab, log, twin};

const TWIN_TOLERANCE: f64 = 1e-4;
/// A plan in a graph runs the same kernels, but perhaps on tensors in another layout.
const PLAN_TOLERANCE: f64 = 2e-2;
/// A cycle has three plans, and each kind of plan runs twice before its graph takes over.
const COMPARED_PLANS: usize = 15;

pub fn train(lab: &Lab) -> Result<()> {
    let report = lab.quick_training(Family::Wam.name(), Family::Wam, lab.steps)?.run()?;
    log::figures(json!({ "training": report }));
    losses::judge(lab, &report, Some("autoencoder"));
    let Evaluation { model, autoencoder_psnr, .. } = score(lab, report.run.as_ref())?;
    log::check("eval", || {
        ensure!((model.video_psnr + autoencoder_psnr).is_finite(), "a score is not finite");
        Ok(format!("video {:.1} dB; autoencoder {autoencoder_psnr:.1} dB", model.video_psnr))
    });
    Ok(())
}

/// Trains the tiny preset as it stands. Its predicted video must beat the mean picture.
pub fn train_fully(lab: &Lab) -> Result<()> {
    let training = lab.training(super::TRAINING, Family::Wam, DEFAULT_PRESET, lab.real_steps);
    let report =
        training.with(&format!("autoencoder.training.steps = {}", lab.real_steps / 2)).run()?;
    losses::judge(lab, &report, Some("autoencoder"));
    let scores = score(lab, report.run.as_ref())?;
    log::figures(json!({ "real_training": { "training": report, "scores": scores } }));
    let [model, baseline] = [scores.model.video_psnr, scores.baselines.constant.video_psnr];
    log::check("predicted video", || {
        let detail = format!("{model:.1} dB, where the mean picture has {baseline:.1} dB");
        ensure!(model > baseline, detail);
        Ok(detail)
    });
    Ok(())
}

fn score(lab: &Lab, run: &Path) -> Result<Evaluation> {
    evaluate(run, &Default::default(), &lab.device, &Collected::default())
}

pub fn compare_with_cpu(lab: &Lab) -> Result<()> {
    let differences = playtrace_trainer::compare_with_cpu(&lab.wam_run()?, &lab.device)?;
    differences.into_iter().for_each(log::difference);
    Ok(())
}

pub fn compare_with_twin(lab: &Lab) -> Result<()> {
    let run = lab.wam_run()?;
    write_case(&run, &lab.device, &run.join(twin::CASE_FILE), true)?;
    let differences: Option<BTreeMap<String, f64>> = twin::ask(lab, &run, &[])?;
    for (name, relative) in differences.into_iter().flatten() {
        let of = format!("twin's {name}");
        log::difference(Difference { of, relative, tolerance: TWIN_TOLERANCE });
    }
    Ok(())
}

/// Plays the same pictures eagerly and with graphs.
pub fn play(lab: &Lab) -> Result<()> {
    let mut planner = Planner::open(&lab.wam_run()?, Sampler::new(Method::Choose), &lab.device)?;
    planner.use_graphs(false);
    let (eager, time) = play_pictures(&mut planner, COMPARED_PLANS)?;
    log::check("eager plans", || Ok(format!("{:.1} ms each", time.as_secs_f64() * 1e3)));

    planner.use_graphs(true);
    let (replayed, _) = play_pictures(&mut planner, COMPARED_PLANS)?;
    log::check("graphs", || losses::replayed(planner.graph_replays()?));
    let motion = |inputs: &[Input]| Vec::from_iter(inputs.iter().flat_map(|input| input.mouse));
    let [found, expected] = [motion(&replayed), motion(&eager)];
    let squared_error: f32 = found.iter().zip(&expected).map(|(a, b)| (a - b).powi(2)).sum();
    let relative = (squared_error / expected.iter().map(|it| it * it).sum::<f32>()).sqrt().into();
    log::difference(Difference {
        of: "motions with graphs".into(),
        relative,
        tolerance: PLAN_TOLERANCE,
    });
    let other_keys = replayed.iter().zip(&eager).filter(|(a, b)| a.held != b.held).count();
    let relative = other_keys as f64 / eager.len() as f64;
    log::difference(Difference {
        of: "keys with graphs".into(),
        relative,
        tolerance: PLAN_TOLERANCE,
    });
    Ok(())
}

/// Shows a policy a pattern that moves. Returns the steps of all its plans, and the median time of
/// the last third of them.
pub fn play_pictures(policy: &mut dyn Policy, plans: usize) -> Result<(Vec<Input>, Duration)> {
    let spec = policy.spec();
    let mut inputs = Vec::new();
    let mut times = Vec::new();
    policy.begin(0);
    for step in 0..=(plans - 1) * spec.block {
        let picture =
            || (0..3 * spec.picture.pixels()).map(|at| (at / 3 + 5 * step) as u8).collect();
        let rgb = step.is_multiple_of(spec.steps_per_frame).then(picture);
        policy.observe(Observation { rgb, ..Observation::default() });
        if step.is_multiple_of(spec.block) {
            let began = Instant::now();
            inputs.extend(policy.plan(&[])?);
            times.push(began.elapsed());
        }
    }
    let last = &mut times[2 * plans / 3..];
    last.sort();
    Ok((inputs, last[last.len() / 2]))
}
