//! The comparison of samplers: their imprint and diversity on held-out windows (open loop), and
//! their reward and drift in a simulator (closed loop).

use std::{
    ops::Range,
    sync::atomic::{AtomicU64, Ordering},
    thread,
};

use anyhow::Result;
use playtrace_schemas::corpus::Moments;
use playtrace_util::progress::Progress;
use serde::Serialize;
use tch::{Kind, Tensor};

use super::imprint::{correlations, spectrum};
use crate::{
    models::wam::{
        Cycle, Wam,
        eval::future::mean,
        planner::Planner,
        sampler::{Method, Sampler, SamplerInput},
        window::BLOCK,
    },
    nn::stack,
};

/// Drift is summed over this many plans of one episode.
const DRIFT_PLANS: usize = 16;

#[derive(Debug, Serialize)]
pub struct SamplerScores {
    #[serde(flatten)]
    pub sampler: Sampler,
    /// The correlation between the noise as drawn and the plan, in mode 0 of the first axis.
    pub correlation: Option<f64>,
    /// The deviation of the executed steps among one condition's plans. Motion and keys weigh alike.
    pub diversity: f64,
    pub motion_diversity: f64,
    pub key_diversity: f64,
    pub closed_loop: Option<ClosedLoop>,
}

/// Returns the samplers that are compared: each method, and the paper's at lower temperatures.
pub fn all() -> Vec<Sampler> {
    let cooler = |temperature| Sampler { temperature, ..Sampler::new(Method::Paper) };
    Method::ALL.map(Sampler::new).into_iter().chain([0.5, 0.0].map(cooler)).collect()
}

/// Returns each plan's noise as it was drawn, and the plan: `[N, steps, dimensions]` on the CPU.
pub fn sample(model: &Wam, cycle: &Cycle, sampler: Sampler, start: SamplerInput) -> [Tensor; 2] {
    let drawn = start.action.shallow_clone();
    let plans =
        model.denoise(cycle, &sampler.apply_to_noise(model, start)).action.to(drawn.device());
    let chosen = sampler.choose(&plans, 0);
    [drawn, plans].map(|all| all.index_select(0, &chosen).flatten(1, 2))
}

impl SamplerScores {
    /// Scores a [`sample`] for each condition. `axes` are the dimensions that count as motion.
    pub(super) fn new(
        sampler: Sampler,
        samples: &[[Tensor; 2]],
        axes: &Tensor,
        continuous: i64,
    ) -> Self {
        let [noises, plans] = [0, 1].map(|part| stack(samples.iter().map(|pair| &pair[part]), 0));
        let variance = |values: Tensor| {
            (values.numel() > 0)
                .then(|| values.var_dim(1, true, false).mean(Kind::Float).double_value(&[]))
        };
        let executed = plans.narrow(2, 0, BLOCK as i64);
        let motion = variance(executed.index_select(3, axes));
        let keys = variance(executed.slice(3, continuous, None, 1).sign());
        let [noises, plans] = [noises, plans].map(|all| spectrum(&all, axes.int64_value(&[0])));
        Self {
            sampler,
            correlation: correlations(&noises, &plans)[0],
            diversity: mean(motion.into_iter().chain(keys)).unwrap_or(0.0).sqrt(),
            motion_diversity: motion.unwrap_or(0.0).sqrt(),
            key_diversity: keys.unwrap_or(0.0).sqrt(),
            closed_loop: None,
        }
    }

    pub fn name(&self) -> String {
        match self.sampler.temperature {
            1.0 => format!("{:?}", self.sampler.method).to_lowercase(),
            temperature => format!("temperature {temperature}"),
        }
    }
}

#[derive(Debug, Serialize)]
pub struct ClosedLoop {
    pub mean_reward: f64,
    pub standard_error: Option<f64>,
    /// The root mean square of the turn that noise adds over 128 steps, in counts a second.
    pub drift: Option<f64>,
}

/// A simulator plays the episode of a seed, and returns its reward.
pub type Simulator<'a> = Box<dyn FnMut(&mut Planner, u64) -> Result<f64> + Send + 'a>;

struct Episode {
    seed: u64,
    reward: f64,
    drifts: Vec<f64>,
}

impl Episode {
    fn play(planner: &mut Planner, simulator: &mut Simulator, seed: u64) -> Result<Self> {
        planner.drift = Some(Vec::new());
        let reward = simulator(planner, seed)?;
        let rate = planner.run.manifest.rate.per_second() as f64;
        let seconds = (DRIFT_PLANS * BLOCK) as f64 / rate;
        let added = planner.drift.take().unwrap_or_default();
        let drift = |turns: &[f64]| turns.iter().sum::<f64>() / seconds;
        Ok(Self { seed, reward, drifts: added.chunks_exact(DRIFT_PLANS).map(drift).collect() })
    }
}

impl ClosedLoop {
    /// Shares the episodes among the `simulators`, each of which has a planner. The result does not
    /// depend on their number.
    pub(super) fn play(
        sampler: Sampler,
        planners: &mut [Planner],
        simulators: &mut [Simulator],
        seeds: &Range<u64>,
        progress: &dyn Progress,
    ) -> Result<Self> {
        progress.stage("episodes", 0, seeds.end - seeds.start);
        let next = AtomicU64::new(seeds.start);
        let worker = |planner: &mut Planner, simulator: &mut Simulator| -> Result<Vec<_>> {
            planner.sampler = sampler;
            let claimed = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            let play = |seed| {
                let episode = Episode::play(planner, simulator, seed);
                match &episode {
                    Ok(_) => progress.advance(""),
                    Err(_) => next.store(seeds.end, Ordering::Relaxed),
                }
                episode
            };
            claimed.take_while(|seed| seeds.contains(seed)).map(play).collect()
        };
        let played: Result<Vec<Vec<Episode>>> = thread::scope(|scope| {
            let start = |(planner, simulator)| scope.spawn(|| worker(planner, simulator));
            let threads: Vec<_> = planners.iter_mut().zip(simulators).map(start).collect();
            let joined = threads.into_iter().map(|thread| thread.join());
            joined.map(|end| end.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
        });
        let mut episodes: Vec<Episode> = played?.into_iter().flatten().collect();
        episodes.sort_by_key(|episode| episode.seed);

        let mut rewards = Moments::default();
        episodes.iter().for_each(|episode| rewards.count(episode.reward));
        let drifts = episodes.iter().flat_map(|episode| &episode.drifts);
        Ok(Self {
            mean_reward: rewards.mean(),
            standard_error: rewards.standard_error(),
            drift: mean(drifts.map(|drift| drift * drift)).map(f64::sqrt),
        })
    }
}
