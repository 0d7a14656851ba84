//! How fast a preset trains and plans, beside the twin.

use std::time::Instant;

use anyhow::Result;
use playtrace_loader::{Dataset, Filter};
use playtrace_schemas::protocol::policy::{BLOCK, Observation, Policy, STEPS_PER_FRAME};
use playtrace_trainer::{
    Config, DEFAULT_PRESET, Method, Planner, Sampler, Settings, TrainReport, write_case,
};
use playtrace_util::progress::Progress;
use serde::Serialize;

use crate::Check;

/// The pictures do not matter to the speed, so the autoencoder is hardly trained.
const BRIEF: &str = "autoencoder = { frames = 256, training.steps = 5 }\ncompute.cache = 'always'";
const PLANS: usize = 21;

#[derive(Serialize)]
pub struct Speeds {
    pub preset: String,
    pub training: TrainReport,
    /// In windows a second.
    pub eager_twin: Option<f64>,
    pub compiled_twin: Option<f64>,
    /// The median, with the default sampler.
    pub plan_ms: f64,
}

impl Check {
    pub fn speeds(&self, preset: &str, steps: u64, compiles: bool) -> Result<Speeds> {
        let [stored, needed] =
            [DEFAULT_PRESET, preset].map(|it| Config::preset(it).map(|it| it.picture_size()));
        let sizes = [stored?, needed?];
        let dataset =
            Dataset::open(std::slice::from_ref(&self.corpus), &Filter::default(), &self.terminal)?;
        dataset.videos.iter().try_for_each(|video| video.store_stretched(sizes))?;
        let (run, training) = self.train("speed", preset, BRIEF, steps)?;
        let case = run.join("case.safetensors");
        write_case(&run, &self.device, &case, false)?;
        // That has put an end to training's TF32, which `play` does not use.
        let plan_ms = plan_ms(Planner::open(&run, Sampler::of(Method::Choose), &self.device)?)?;
        self.device.release_memory()?;
        let twin = |compiles| {
            self.terminal.note(if compiles {
                "timing the compiled twin"
            } else {
                "timing the twin"
            });
            let patience = self.deadline.saturating_duration_since(Instant::now());
            let speed =
                self.twin.as_ref()?.windows_per_second([&run, &case], (steps, compiles), patience);
            speed.inspect_err(|error| self.terminal.warn(&format!("{error:#}"))).ok()
        };
        let (eager_twin, compiled_twin) = (twin(false), compiles.then(|| twin(true)).flatten());
        Ok(Speeds { preset: preset.into(), training, eager_twin, compiled_twin, plan_ms })
    }
}

fn plan_ms(mut planner: Planner) -> Result<f64> {
    let (frame, mut times) = (vec![128; planner.spec().picture.pixels() * 3], Vec::new());
    for step in 0..PLANS * BLOCK {
        let rgb = step.is_multiple_of(STEPS_PER_FRAME).then(|| frame.clone());
        planner.observe(Observation { rgb, state: Vec::new() });
        if step.is_multiple_of(BLOCK) {
            let began = Instant::now();
            planner.plan(&[])?;
            times.push(began.elapsed());
        }
    }
    times.sort();
    Ok(times[PLANS / 2].as_secs_f64() * 1e3)
}
