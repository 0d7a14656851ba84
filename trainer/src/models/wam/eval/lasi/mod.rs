//! `eval --lasi`: how far the slow parts of a plan's noise steer the camera (low-frequency action
//! source imprinting), and what each sampler does to that, to variety and to reward.

mod closed_loop;
mod imprint;
mod plot;

use std::{ops::Range, path::Path};

use anyhow::{Result, ensure};
use playtrace_loader::MOTION_AXES;
use playtrace_schemas::Mode;
use playtrace_util::progress::Progress;
use serde::Serialize;
use tch::{Kind, Tensor};

use super::{held_out, save_json};
use crate::{
    Method, Planner, Sampler,
    models::wam::{
        Cycle, Denoising, Noise, Wam,
        window::{BLOCK, PLANS},
    },
    nn::random::{Purpose, stream},
};
use closed_loop::ClosedLoop;
pub use closed_loop::Simulator;
pub use imprint::Imprint;
use imprint::{Spectra, correlations, spectrum};

const MAX_CONDITIONS: usize = 48;
const NOISES: i64 = 32;
const AXES: [&str; MOTION_AXES] = ["yaw", "pitch"];

#[derive(Debug, Serialize)]
pub struct Lasi {
    /// Held-out moments of gameplay, each planned from so many `noises`.
    pub conditions: usize,
    pub noises: i64,
    /// With the paper's sampler, for each axis that the players turned.
    pub axes: Vec<Imprint>,
    pub samplers: Vec<Trial>,
    pub picture: String,
}

#[derive(Debug, Serialize)]
pub struct Trial {
    #[serde(flatten)]
    pub sampler: Sampler,
    /// Of mode 0 of the first of the axes, between the noise as drawn and the plan.
    pub correlation: Option<f64>,
    /// The deviation of the executed steps of plans for one moment, with motion and keys weighing alike.
    pub diversity: f64,
    pub motion_diversity: f64,
    pub key_diversity: f64,
    pub closed_loop: Option<ClosedLoop>,
}

fn samplers() -> Vec<Sampler> {
    let cooler =
        [0.5, 0.0].map(|temperature| Sampler { temperature, ..Sampler::of(Method::Paper) });
    Method::ALL.map(Sampler::of).into_iter().chain(cooler).collect()
}

impl Trial {
    pub fn name(&self) -> String {
        match self.sampler.temperature {
            1.0 => format!("{:?}", self.sampler.method).to_lowercase(),
            temperature => format!("temperature {temperature}"),
        }
    }
}

/// Writes JSON and a picture in the run's `eval/`. If there are `simulators`, each sampler also
/// plays `seeds`. That takes long, so its results have files of their own, and are saved as they
/// come. There is a planner for each simulator, and at least one.
pub fn measure_lasi(
    planners: &mut [Planner],
    corpus: Option<&Path>,
    (simulators, seeds): (&mut [Simulator], Range<u64>),
    progress: &dyn Progress,
) -> Result<Lasi> {
    let run = planners[0].parts().0.folder.clone();
    let folder = planners[0].parts().0.eval_folder();
    let json = folder.join(if simulators.is_empty() { "lasi.json" } else { "lasi-env.json" });
    let mut lasi = open_loop(&planners[0], corpus, &json.with_extension("png"), progress)?;
    fs_err::create_dir_all(&folder)?;
    if !simulators.is_empty() {
        for index in 0..lasi.samplers.len() {
            let trial = &mut lasi.samplers[index];
            progress.note(&format!("playing with the sampler {:?}", trial.name()));
            let played = ClosedLoop::of(trial.sampler, planners, simulators, &seeds, progress)?;
            trial.closed_loop = Some(played);
            save_json(&run, &json, &lasi)?;
        }
    }
    plot::draw(&lasi).save(lasi.picture.as_ref())?;
    save_json(&run, &json, &lasi)?;
    Ok(lasi)
}

fn open_loop(
    planner: &Planner,
    corpus: Option<&Path>,
    picture: &Path,
    progress: &dyn Progress,
) -> Result<Lasi> {
    let _no_gradient = tch::no_grad_guard();
    let (run, trained) = planner.parts();
    let (model, layout, folder) = (&trained.model, &run.manifest.layout, run.folder.display());
    let axes: Vec<usize> = (0..MOTION_AXES).filter(|&axis| layout.turns(axis)).collect();
    ensure!(!axes.is_empty(), "{folder} never saw the mouse move in gameplay, so it has no LASI");
    let held_out = held_out(run, trained, corpus, progress)?;
    let plan_of = |window: i64| window as usize % PLANS;
    let is_gameplay = |&window: &i64| {
        let steps = held_out.steps(window).split_off(1 + plan_of(window) * BLOCK);
        steps[..model.config.model.plan].iter().all(|step| step.mode == Some(Mode::Gameplay))
    };
    let all: Vec<i64> = (0..held_out.len()).filter(is_gameplay).collect();
    ensure!(!all.is_empty(), "no held-out window of {folder} is gameplay; give --corpus with some");
    let count = all.len().min(MAX_CONDITIONS);

    progress.stage("noises", 0, count as u64);
    let mut spectra: Vec<Vec<Spectra>> = axes.iter().map(|_| Vec::new()).collect();
    let mut samples: Vec<Vec<[Tensor; 2]>> = samplers().iter().map(|_| Vec::new()).collect();
    for window in (0..count).map(|index| all[index * all.len() / count]) {
        let batch = held_out.batch(window..window + 1, trained, layout);
        model.each_plan(&batch, |plan, cycle| {
            if plan != plan_of(window) {
                return;
            }
            let seed = run.manifest.header.seed;
            let draw = |count| {
                Noise::new(stream(seed, Purpose::Evaluation, window as u64)).next(
                    Method::Paper,
                    count,
                    model,
                    cycle,
                )
            };
            for (spectra, &axis) in spectra.iter_mut().zip(&axes) {
                spectra.push(Spectra::of(model, cycle, draw(NOISES), axis));
            }
            for (samples, sampler) in samples.iter_mut().zip(samplers()) {
                samples.push(sampled(model, cycle, sampler, draw(NOISES * sampler.candidates())));
            }
        });
        progress.advance("");
    }
    let moving = axes.iter().copied().chain(MOTION_AXES..layout.continuous());
    let moving = Tensor::from_slice(&moving.map(|axis| axis as i64).collect::<Vec<_>>());
    let trial = |(sampler, samples): (Sampler, &Vec<_>)| {
        trial(sampler, samples, &moving, model.shape.continuous)
    };
    Ok(Lasi {
        conditions: count,
        noises: NOISES,
        axes: axes
            .iter()
            .zip(&spectra)
            .map(|(&axis, spectra)| Imprint::of(AXES[axis], spectra))
            .collect(),
        samplers: samplers().into_iter().zip(&samples).map(trial).collect(),
        picture: picture.display().to_string(),
    })
}

/// Each plan's noise as it was drawn, and the plan: `[NOISES, steps, dimensions]`, on the CPU.
fn sampled(model: &Wam, cycle: &Cycle, sampler: Sampler, start: Denoising) -> [Tensor; 2] {
    let drawn = start.action.shallow_clone();
    let plans = sampler.denoise(model, cycle, start).action.to(drawn.device());
    let chosen = sampler.choice(&plans, 0);
    [drawn, plans].map(|all| all.index_select(0, &chosen).flatten(1, 2))
}

fn trial(sampler: Sampler, samples: &[[Tensor; 2]], moving: &Tensor, continuous: i64) -> Trial {
    let [noises, plans] = [0, 1]
        .map(|part| Tensor::stack(&samples.iter().map(|pair| &pair[part]).collect::<Vec<_>>(), 0));
    let variance = |values: Tensor| {
        (values.numel() > 0)
            .then(|| values.var_dim(1, true, false).mean(Kind::Float).double_value(&[]))
    };
    let executed = plans.narrow(2, 0, BLOCK as i64);
    let motion = variance(executed.index_select(3, moving));
    let keys = variance(executed.slice(3, continuous, None, 1).sign());
    let [noises, plans] = [noises, plans].map(|all| spectrum(&all, moving.int64_value(&[0])));
    Trial {
        sampler,
        correlation: correlations(&noises, &plans)[0],
        diversity: super::scores::mean(motion.into_iter().chain(keys)).unwrap_or(0.0).sqrt(),
        motion_diversity: motion.unwrap_or(0.0).sqrt(),
        key_diversity: keys.unwrap_or(0.0).sqrt(),
        closed_loop: None,
    }
}
