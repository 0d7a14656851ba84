//! A sampler's reward and drift in play, with the episodes shared among simulators.

use std::{
    ops::Range,
    sync::atomic::{AtomicU64, Ordering},
    thread,
};

use anyhow::Result;
use playtrace_schemas::corpus::Moments;
use playtrace_util::progress::Progress;
use serde::Serialize;

use crate::{
    Planner, Sampler,
    models::wam::{eval::scores::mean, window::BLOCK},
};

/// Drift is summed over so many plans of one episode.
const DRIFT_PLANS: usize = 16;

#[derive(Debug, Serialize)]
pub struct ClosedLoop {
    pub mean_reward: f64,
    pub standard_error: Option<f64>,
    /// The turn that noise adds over 128 steps, in counts a second: its root mean square.
    pub drift: Option<f64>,
}

/// Plays the episode of a seed, and gives its reward.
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
        let rate = planner.parts().0.manifest.rate.per_second() as f64;
        let seconds = (DRIFT_PLANS * BLOCK) as f64 / rate;
        let added = planner.drift.take().unwrap_or_default();
        let drift = |turns: &[f64]| turns.iter().sum::<f64>() / seconds;
        Ok(Self { seed, reward, drifts: added.chunks_exact(DRIFT_PLANS).map(drift).collect() })
    }
}

impl ClosedLoop {
    /// The result does not depend on the number of `simulators`, each of which has a planner.
    pub(super) fn of(
        sampler: Sampler,
        planners: &mut [Planner],
        simulators: &mut [Simulator],
        seeds: &Range<u64>,
        progress: &dyn Progress,
    ) -> Result<Self> {
        progress.stage("episodes", 0, seeds.end - seeds.start);
        let next = AtomicU64::new(seeds.start);
        let take_turns = |planner: &mut Planner, simulator: &mut Simulator| -> Result<Vec<_>> {
            planner.sampler = sampler;
            let taken = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            let play = |seed| {
                let episode = Episode::play(planner, simulator, seed);
                match &episode {
                    Ok(_) => progress.advance(""),
                    Err(_) => next.store(seeds.end, Ordering::Relaxed),
                }
                episode
            };
            taken.take_while(|seed| seeds.contains(seed)).map(play).collect()
        };
        let played: Result<Vec<Vec<Episode>>> = thread::scope(|scope| {
            let start = |(planner, simulator)| scope.spawn(|| take_turns(planner, simulator));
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
