//! Plays a simulator, which waits for each plan.

mod launch;
mod protocol;
mod teaching;

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use playtrace_media::Picture;
use playtrace_schemas::{
    Size,
    corpus::Moments,
    protocol::policy::{Observation, Policy, PolicySpec},
};
use playtrace_util::progress::Progress;
use serde::Serialize;

use crate::{Latency, preprocess::Preprocessor};
use protocol::{Connection, Greeting, Reply, Request, Wanted, warn_if_slow};
pub use teaching::Lessons;

pub struct Environment {
    name: String,
    connection: Connection,
}

#[derive(Debug, Serialize)]
pub struct Rewards {
    pub mean_reward: f64,
    /// The standard error of the mean, or `None` after a single episode.
    pub standard_error: Option<f64>,
    /// The reward of each episode, from `first_seed` up.
    pub rewards: Vec<f64>,
    pub first_seed: u64,
    pub steps: usize,
    pub plan_ms: Option<Latency>,
}

impl Environment {
    /// Starts the simulator that `name` gives, as `vizdoom:SCENARIO` or `exec:PROGRAM`.
    pub fn start(name: &str, spec: &PolicySpec, progress: &dyn Progress) -> Result<Self> {
        let open = || Connection::open(name, launch::launcher(name)?);
        let connection = warn_if_slow(&format!("the greeting of {name}"), progress, open)?;
        let Greeting { rate, state: ref offered, .. } = connection.greeting;
        ensure!(
            rate == spec.rate,
            "{name} steps at {rate} Hz and the run at {} Hz; train on play curated with --rate {rate}",
            spec.rate
        );
        let missing: Vec<_> = spec.state.iter().filter(|slot| !offered.contains(slot)).collect();
        if !missing.is_empty() {
            let message = format!("{name} does not give this state, so it is unknown: {missing:?}");
            progress.warn(&message);
        }
        Ok(Self { name: name.into(), connection })
    }

    /// The task that the simulator states, which may be empty.
    pub fn task(&self) -> &str {
        &self.connection.greeting.task
    }

    /// Plays one episode for each seed, which also seeds the policy. There is nothing to save, so a
    /// signal may simply end the process, even while a simulator hangs.
    pub fn evaluate(
        &mut self,
        policy: &mut dyn Policy,
        seeds: Range<u64>,
        progress: &dyn Progress,
    ) -> Result<Rewards> {
        progress.stage("episodes", 0, seeds.end - seeds.start);
        let mut rewards = Vec::new();
        let mut steps = 0;
        let mut plan_times = Vec::new();
        let mut moments = Moments::default();
        for seed in seeds.clone() {
            let played = self.play(policy, seed, &mut plan_times, progress);
            let mean = moments.mean();
            let (reward, length) = played.with_context(|| match rewards.len() {
                0 => format!("at seed {seed}"),
                done => format!("at seed {seed}, after {done} with a mean reward of {mean:.2}"),
            })?;
            rewards.push(reward);
            moments.count(reward);
            steps += length;
            progress.advance(&format!("mean reward {:.2}", moments.mean()));
        }
        Ok(Rewards {
            mean_reward: moments.mean(),
            standard_error: moments.standard_error(),
            rewards,
            first_seed: seeds.start,
            steps,
            plan_ms: Latency::from_times(plan_times),
        })
    }

    /// Plays one episode, and returns its reward.
    pub fn episode_reward(
        &mut self,
        policy: &mut dyn Policy,
        seed: u64,
        progress: &dyn Progress,
    ) -> Result<f64> {
        let played = self.play(policy, seed, &mut Vec::new(), progress);
        Ok(played.with_context(|| format!("at seed {seed}"))?.0)
    }

    /// Plays one episode, and returns its reward and its length in steps.
    fn play(
        &mut self,
        policy: &mut dyn Policy,
        seed: u64,
        plan_times: &mut Vec<Duration>,
        progress: &dyn Progress,
    ) -> Result<(f64, usize)> {
        let spec = policy.spec();
        let mut observer = Observer::new(&self.connection.greeting, &spec);
        policy.begin(seed);
        let wanted = |picture| Wanted { picture, advice: false };
        let connection = &mut self.connection;
        let mut reply = reset(connection, seed, wanted(true), progress)?;
        let mut reward = reply.reward;
        let mut step = 0;
        let mut plan = Vec::new();
        while !reply.done {
            let stored = observer.stored_picture(&reply);
            policy.observe(observer.observation(&reply, stored.as_ref()));
            if step % spec.block == 0 {
                let began = Instant::now();
                plan = policy.plan(&[])?;
                plan_times.push(began.elapsed());
            }
            let request = Request::step(&plan[step % spec.block], &spec.axes);
            step += 1;
            reply = connection.exchange(request, wanted(step % spec.steps_per_frame == 0))?;
            reward += reply.reward;
        }
        Ok((reward, step))
    }
}

fn reset<'a>(
    connection: &'a mut Connection,
    seed: u64,
    wanted: Wanted,
    progress: &dyn Progress,
) -> Result<Reply<'a>> {
    let bytes = connection.greeting.size().pixels() * 4;
    let awaited = format!("the answer to a reset, with a picture of {bytes} bytes");
    warn_if_slow(&awaited, progress, || connection.exchange(Request::Reset(seed), wanted))
}

/// Turns a simulator's replies into a policy's observations.
struct Observer {
    size: Size,
    preprocessor: Preprocessor,
    /// The place of each of the policy's slots in the simulator's state.
    state_indices: Vec<Option<usize>>,
}

impl Observer {
    fn new(greeting: &Greeting, spec: &PolicySpec) -> Self {
        let index_of = |slot| greeting.state.iter().position(|offered| offered == slot);
        Self {
            size: greeting.size(),
            preprocessor: Preprocessor::new(spec),
            state_indices: spec.state.iter().map(index_of).collect(),
        }
    }

    fn stored_picture(&mut self, reply: &Reply) -> Option<Picture> {
        reply.bgra.map(|bgra| self.preprocessor.stored_picture(bgra, self.size))
    }

    fn observation(&mut self, reply: &Reply, stored: Option<&Picture>) -> Observation {
        Observation {
            rgb: stored.map(|stored| self.preprocessor.policy_picture(stored)),
            state: self.state_indices.iter().map(|&index| *reply.state.get(index?)?).collect(),
            pointer: reply.pointer,
        }
    }
}
