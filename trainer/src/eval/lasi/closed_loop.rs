//! A sampler's reward and drift in play, with the episodes shared among simulators.

use std::{
    ops::Range,
    sync::atomic::{AtomicU64, Ordering},
    thread,
};

use anyhow::Result;
use playtrace_schemas::{corpus::Moments, progress::Progress};
use serde::Serialize;

use crate::{Planner, Sampler, eval::scores::mean, wam::window::BLOCK};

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
type Play<'a> = dyn FnMut(&mut Planner, u64) -> Result<f64> + Send + 'a;

/// A simulator, and the copy of the model that plays it.
pub struct Seat<'a> {
    pub planner: Planner,
    pub play: Box<Play<'a>>,
}

struct Episode {
    seed: u64,
    reward: f64,
    drifts: Vec<f64>,
}

impl Seat<'_> {
    fn episode(&mut self, sampler: Sampler, seed: u64) -> Result<Episode> {
        (self.planner.sampler, self.planner.drift) = (sampler, Some(Vec::new()));
        let reward = (self.play)(&mut self.planner, seed)?;
        let rate = self.planner.parts().0.manifest.rate.per_second() as f64;
        let seconds = (DRIFT_PLANS * BLOCK) as f64 / rate;
        let added = self.planner.drift.take().unwrap_or_default();
        let drift = |turns: &[f64]| turns.iter().sum::<f64>() / seconds;
        Ok(Episode { seed, reward, drifts: added.chunks_exact(DRIFT_PLANS).map(drift).collect() })
    }
}

impl ClosedLoop {
    /// The result does not depend on the number of `seats`.
    pub(super) fn of(
        sampler: Sampler,
        seats: &mut [Seat],
        seeds: &Range<u64>,
        progress: &dyn Progress,
    ) -> Result<Self> {
        progress.stage("episodes", 0, seeds.end - seeds.start);
        let next = AtomicU64::new(seeds.start);
        let take_turns = |seat: &mut Seat| -> Result<Vec<Episode>> {
            let taken = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            let play = |seed| {
                let episode = seat.episode(sampler, seed);
                match &episode {
                    Ok(_) => progress.advance(""),
                    Err(_) => next.store(seeds.end, Ordering::Relaxed),
                }
                episode
            };
            taken.take_while(|seed| seeds.contains(seed)).map(play).collect()
        };
        let played: Result<Vec<Vec<Episode>>> = thread::scope(|scope| {
            let threads: Vec<_> =
                seats.iter_mut().map(|seat| scope.spawn(|| take_turns(seat))).collect();
            let joined = threads.into_iter().map(|thread| thread.join());
            joined.map(|end| end.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
        });
        let mut episodes: Vec<Episode> = played?.into_iter().flatten().collect();
        episodes.sort_by_key(|episode| episode.seed);

        let (mut rewards, count) = (Moments::default(), episodes.len() as f64);
        episodes.iter().for_each(|episode| rewards.count(episode.reward));
        let drifts = episodes.iter().flat_map(|episode| &episode.drifts);
        Ok(Self {
            mean_reward: rewards.mean(),
            standard_error: (count > 1.0).then(|| rewards.deviation() / (count - 1.0).sqrt()),
            drift: mean(drifts.map(|drift| drift * drift)).map(f64::sqrt),
        })
    }
}
