//! `eval --lasi`: how far the slow parts of a plan's noise steer the camera (low-frequency action
//! source imprinting), and what each sampler does to that, to variety and to reward.

mod imprint;
mod plot;
mod samplers;

use std::{ops::Range, path::Path};

use anyhow::{Result, ensure};
use playtrace_loader::MOTION_AXES;
use playtrace_schemas::Mode;
use playtrace_util::progress::Progress;
use serde::Serialize;

use super::load_held_out;
use crate::{
    eval::{EvalPlay, save_json},
    models::wam::{
        planner::Planner,
        sampler::{Method, NoiseSource},
        window::{BLOCK, PLANS},
    },
    nn::{
        random::{Purpose, stream},
        vector,
    },
};
use imprint::{Imprint, Spectra};
pub use samplers::Simulator;
use samplers::{ClosedLoop, SamplerScores};

const MAX_CONDITIONS: usize = 48;
const NOISES: i64 = 32;
const AXES: [&str; MOTION_AXES] = ["yaw", "pitch"];

#[derive(Debug, Serialize)]
pub struct Lasi {
    /// The number of held-out moments of gameplay. Each is planned from `noises` different noises.
    pub conditions: usize,
    pub noises: i64,
    /// The imprint with the paper's sampler, for each axis that the players turned.
    pub axes: Vec<Imprint>,
    pub samplers: Vec<SamplerScores>,
    pub picture: String,
}

/// Writes JSON and a picture in the run's `eval/`. If there are `simulators`, each sampler also
/// plays `seeds`. That takes long, so those results have files of their own, and are saved as they
/// come. `planners` has one planner for each simulator, and at least one.
pub fn measure_lasi(
    planners: &mut [Planner],
    play: &EvalPlay,
    simulators: &mut [Simulator],
    seeds: Range<u64>,
    progress: &dyn Progress,
) -> Result<Lasi> {
    let run = planners[0].run.folder.clone();
    let folder = planners[0].run.eval_folder();
    let json = folder.join(if simulators.is_empty() { "lasi.json" } else { "lasi-env.json" });
    let mut lasi = open_loop(&planners[0], play, &json.with_extension("png"), progress)?;
    fs_err::create_dir_all(&folder)?;
    if !simulators.is_empty() {
        for index in 0..lasi.samplers.len() {
            let scores = &mut lasi.samplers[index];
            progress.note(&format!("playing with the sampler {:?}", scores.name()));
            let played = ClosedLoop::play(scores.sampler, planners, simulators, &seeds, progress)?;
            scores.closed_loop = Some(played);
            save_json(&run, &json, &lasi)?;
        }
    }
    plot::draw(&lasi.axes, &lasi.samplers)?.save(lasi.picture.as_ref())?;
    save_json(&run, &json, &lasi)?;
    Ok(lasi)
}

fn open_loop(
    Planner { run, trained, .. }: &Planner,
    play: &EvalPlay,
    picture: &Path,
    progress: &dyn Progress,
) -> Result<Lasi> {
    let _no_gradient = tch::no_grad_guard();
    let model = &trained.model;
    let layout = &run.manifest.layout;
    let folder = run.folder.display();
    let axes: Vec<usize> = (0..MOTION_AXES).filter(|&axis| layout.turns(axis)).collect();
    ensure!(!axes.is_empty(), "{folder} never saw the mouse move in gameplay, so it has no LASI");
    let held_out = load_held_out(run, trained, play, progress)?;
    let plan_of = |window: i64| window as usize % PLANS;
    let is_gameplay = |&window: &i64| {
        let steps = held_out.steps(window).split_off(1 + plan_of(window) * BLOCK);
        steps[..model.config.model.plan].iter().all(|step| step.mode == Some(Mode::Gameplay))
    };
    let all: Vec<i64> = (0..held_out.len()).filter(is_gameplay).collect();
    ensure!(!all.is_empty(), "no held-out window of {folder} is gameplay; give --corpus with some");
    let count = all.len().min(MAX_CONDITIONS);

    progress.stage("noises", 0, count as u64);
    let samplers = samplers::all();
    let mut spectra = Vec::from_iter(axes.iter().map(|_| Vec::new()));
    let mut samples = Vec::from_iter(samplers.iter().map(|_| Vec::new()));
    for window in (0..count).map(|index| all[index * all.len() / count]) {
        let batch = held_out.batch(window..window + 1, trained, layout);
        model.map_plans(&batch, |plan, cycle| {
            if plan != plan_of(window) {
                return;
            }
            let draw = |count| {
                let random = stream(run.manifest.header.seed, Purpose::Evaluation, window as u64);
                NoiseSource::new(random).next(Method::Paper, count, model, cycle)
            };
            for (spectra, &axis) in spectra.iter_mut().zip(&axes) {
                spectra.push(Spectra::measure(model, cycle, draw(NOISES), axis));
            }
            for (samples, &sampler) in samples.iter_mut().zip(&samplers) {
                let start = draw(NOISES * sampler.candidates());
                samples.push(samplers::sample(model, cycle, sampler, start));
            }
        });
        progress.advance("");
    }
    let moving = axes.iter().copied().chain(MOTION_AXES..layout.continuous());
    let moving = vector(moving.map(|axis| axis as i64));
    let imprint = |(&axis, spectra): (&usize, Vec<_>)| Imprint::measure(AXES[axis], &spectra);
    let score = |(sampler, samples): (_, Vec<_>)| {
        SamplerScores::new(sampler, &samples, &moving, model.shape.continuous)
    };
    Ok(Lasi {
        conditions: count,
        noises: NOISES,
        axes: axes.iter().zip(spectra).map(imprint).collect(),
        samplers: samplers.into_iter().zip(samples).map(score).collect(),
        picture: picture.display().to_string(),
    })
}
