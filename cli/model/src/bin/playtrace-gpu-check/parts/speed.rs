//! Times GameWAM's updates and plans, the kernels in an update, and the twin.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use playtrace_model_cli::gigabytes;
use playtrace_schemas::run::Family;
use playtrace_torch::KernelTime;
use playtrace_trainer::{Config, Method, Planner, Sampler, Settings, TrainReport, write_case};
use serde_json::{Value, json};

use super::{
    stage_hook::{MODEL_STAGE, train_until},
    wam::play_pictures,
};
use crate::{
    lab::{Lab, Training},
    log, twin,
};

/// The pictures do not matter to the speed, so the autoencoder is hardly trained.
const BRIEF: &str = "autoencoder = { frames = 64, perceptual = 0, training.steps = 2 }\neval_windows = 32\ncompute.cache = 'always'\ncompute.validate = false";
/// The run that the twin is timed on.
const TIMED_RUN: &str = "speed";
const SPEED_FILE: &str = "windows-per-second.json";
/// By the last third of these, which is timed, the history is full and the graphs have taken over.
const PLANS_ON_A_GPU: usize = 60;
const PLANS_ON_THE_CPU: usize = 6;
/// The profiler starts after the first of these updates, and stops after the second.
const PROFILED_UPDATES: [u64; 2] = [4, 6];
const LISTED_KERNELS: usize = 20;

pub fn small(lab: &Lab) -> Result<()> {
    let report = training(lab, "small", "small", timed_updates(lab))?.run()?;
    report_speed("small", "small", &report);
    time_plans(lab, "small", report.run.as_ref())?;
    Ok(fs::remove_dir_all(&report.run)?)
}

pub fn train(lab: &Lab) -> Result<()> {
    let report = training(lab, TIMED_RUN, &lab.preset, timed_updates(lab))?.run()?;
    report_speed("speed", &lab.preset, &report);
    let run = Path::new(&report.run);
    // Writing the case also turns off training's TF32, which `play` does not use.
    write_case(run, &lab.device, &run.join(twin::CASE_FILE), false)?;
    fs::write(run.join(SPEED_FILE), json!(report.windows_per_second).to_string())?;
    time_plans(lab, "speed", run)
}

/// Profiling slows the updates, so it has a training of its own.
pub fn kernels(lab: &Lab) -> Result<()> {
    let [first, last] = PROFILED_UPDATES;
    let mut profiler = None;
    let mut kernels = None;
    train_until(&mut training(lab, "kernels", &lab.preset, last + 2)?, |stage, updates| {
        if stage == MODEL_STAGE && updates == first {
            profiler = Some(lab.device.start_profiler());
        }
        if stage == MODEL_STAGE && updates == last {
            kernels = profiler.take().map(|profiler| profiler?.stop());
        }
        kernels.is_some()
    })?;
    let kernels = kernels.context("the training ended before the profile")??;
    ensure!(!kernels.is_empty(), "the profiler saw no kernel; the driver may forbid profiling");

    let updates = (last - first) as f64;
    let seconds: f64 = kernels.iter().map(|kernel| kernel.total.as_secs_f64()).sum();
    let launches = kernels.iter().map(|kernel| kernel.launches).sum::<u64>() as f64 / updates;
    let listed = kernels.iter().take(LISTED_KERNELS).map(|KernelTime { name, launches, total }| {
        let share = total.as_secs_f64() / seconds;
        json!({ "name": name, "launches": *launches as f64 / updates, "share": share })
    });
    log::figures(json!({ "kernels": Value::from_iter(listed) }));
    let what = if lab.is_gpu() { "launches" } else { "operators, nested ones included" };
    log::check("an update", || {
        Ok(format!("{:.1} ms in {launches:.0} {what}", 1e3 * seconds / updates))
    });
    Ok(())
}

pub fn twin(lab: &Lab, compiles: bool) -> Result<()> {
    let run = lab.scratch.join(TIMED_RUN);
    let ours =
        fs::read(run.join(SPEED_FILE)).context("it needs the run that the part `speed` makes")?;
    let ours: f64 = serde_json::from_slice(&ours)?;
    let flags = ["--time", &timed_updates(lab).to_string(), "--compile"];
    let name = if compiles { "compiled_twin" } else { "eager_twin" };
    let theirs = match twin::ask::<f64>(lab, &run, &flags[..2 + usize::from(compiles)]) {
        Ok(Some(theirs)) => theirs,
        Ok(None) => return Ok(()),
        // The twin's trouble, such as a compilation that takes too long, is no fault of the trainer.
        Err(cause) => {
            log::check("twin", || Ok(format!("not timed, as {cause:#}")));
            return Ok(());
        }
    };
    log::figures(json!({ "speed": { name: theirs } }));
    log::check("twin", || {
        Ok(format!("{theirs:.1} windows a second; ours takes {:.2} of its time", theirs / ours))
    });
    Ok(())
}

fn timed_updates(lab: &Lab) -> u64 {
    lab.steps / 5
}

fn training<'a>(lab: &'a Lab, name: &str, preset: &str, steps: u64) -> Result<Training<'a>> {
    lab.resize_frames(Config::preset(preset)?.picture)?;
    let training = lab.training(name, Family::Wam, preset, steps).with(BRIEF);
    // On a CPU the twin computes in f32, and both must be timed in one precision.
    Ok(if lab.is_gpu() { training } else { training.with("compute.precision = 'f32'") })
}

/// `key` is the field of the report's JSON that takes the figures.
pub fn report_speed(key: &str, preset: &str, report: &TrainReport) {
    let mut figures = json!({ "preset": preset, "training": report });
    if key == "speed" {
        (figures["eager_twin"], figures["compiled_twin"]) = (Value::Null, Value::Null);
    }
    log::figures(json!({ key: figures }));
    log::check("preset", || Ok(format!("{preset}, with {} parameters", report.parameters)));
    log::check("training", || {
        let speed = report.windows_per_second.context("no update was timed")?;
        let [utilisation, data_wait] =
            [report.utilisation, report.data_wait].map(|share| 100.0 * share.unwrap_or(f64::NAN));
        Ok(format!(
            "{speed:.1} windows a second; utilisation {utilisation:.1}%; data wait {data_wait:.1}%; \
             peak memory {}; replays of graphs {}",
            report.peak_bytes.map_or("unknown".into(), gigabytes),
            report.graphs.replays,
        ))
    });
}

fn time_plans(lab: &Lab, key: &str, run: &Path) -> Result<()> {
    let mut planner = Planner::open(run, Sampler::new(Method::Steady), &lab.device)?;
    let plans = if lab.is_gpu() { PLANS_ON_A_GPU } else { PLANS_ON_THE_CPU };
    let plan_ms = play_pictures(&mut planner, plans)?.1.as_secs_f64() * 1e3;
    log::figures(json!({ key: { "plan_ms": plan_ms } }));
    log::check("plan", || Ok(format!("{plan_ms:.1} ms")));
    Ok(())
}
