//! Playing a simulator, which waits for each plan.

mod launch;
mod protocol;

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use playtrace_schemas::{
    corpus::Moments,
    protocol::policy::{Observation, Policy, PolicySpec},
};
use playtrace_util::progress::Progress;
use serde::Serialize;

use crate::{Latency, eye::Eye};
use protocol::{Connection, Request, explaining_delay};

pub struct Environment {
    connection: Connection,
}

#[derive(Debug, Serialize)]
pub struct Rewards {
    pub mean_reward: f64,
    /// `None` for one episode.
    pub standard_error: Option<f64>,
    /// One for each seed, from the first up.
    pub rewards: Vec<f64>,
    pub first_seed: u64,
    pub steps: usize,
    pub plan_ms: Option<Latency>,
}

impl Environment {
    /// `name` is `vizdoom:SCENARIO` or `exec:PROGRAM`.
    pub fn start(name: &str, spec: &PolicySpec, progress: &dyn Progress) -> Result<Self> {
        let open = || Connection::open(name, launch::launcher(name)?);
        let connection = explaining_delay(&format!("the greeting of {name}"), progress, open)?;
        let (rate, offered) = (connection.greeting.rate, &connection.greeting.state);
        ensure!(
            rate == spec.rate,
            "{name} steps at {rate} Hz and the run at {} Hz; train on play curated with --rate {rate}",
            spec.rate
        );
        let missing: Vec<_> = spec.state.iter().filter(|slot| !offered.contains(slot)).collect();
        if !missing.is_empty() {
            progress
                .warn(&format!("{name} does not give this state, so it is unknown: {missing:?}"));
        }
        Ok(Self { connection })
    }

    /// What it says is to be done, which may be nothing.
    pub fn task(&self) -> &str {
        &self.connection.greeting.task
    }

    /// One episode for each seed, which also seeds the pilot. There is nothing to save, so a signal
    /// may simply end it, even while a simulator hangs.
    pub fn score(
        &mut self,
        policy: &mut dyn Policy,
        seeds: Range<u64>,
        progress: &dyn Progress,
    ) -> Result<Rewards> {
        progress.stage("episodes", 0, seeds.end - seeds.start);
        let (mut rewards, mut steps, mut plan_times) = (Vec::new(), 0, Vec::new());
        let mut moments = Moments::default();
        for seed in seeds.clone() {
            let played = self.play(policy, seed, &mut plan_times, progress);
            let (reward, length) = played.with_context(|| match rewards.len() {
                0 => format!("at seed {seed}"),
                done => format!(
                    "at seed {seed}, after {done} with a mean reward of {:.2}",
                    moments.mean()
                ),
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
            plan_ms: Latency::of(plan_times),
        })
    }

    /// That of one episode.
    pub fn reward(
        &mut self,
        policy: &mut dyn Policy,
        seed: u64,
        progress: &dyn Progress,
    ) -> Result<f64> {
        let played = self.play(policy, seed, &mut Vec::new(), progress);
        Ok(played.with_context(|| format!("at seed {seed}"))?.0)
    }

    /// Returns its reward and its length.
    fn play(
        &mut self,
        policy: &mut dyn Policy,
        seed: u64,
        plan_times: &mut Vec<Duration>,
        progress: &dyn Progress,
    ) -> Result<(f64, usize)> {
        let (spec, connection) = (policy.spec(), &mut self.connection);
        let place = |slot| connection.greeting.state.iter().position(|offered| offered == slot);
        let places: Vec<Option<usize>> = spec.state.iter().map(place).collect();
        let (mut eye, size) = (Eye::new(&spec), connection.greeting.size());
        policy.begin(seed);
        let awaited =
            format!("the answer to a reset, with a picture of {} bytes", size.pixels() * 4);
        let mut reply =
            explaining_delay(&awaited, progress, || connection.ask(Request::Reset(seed), true))?;
        let (mut reward, mut step, mut plan) = (reply.reward, 0, Vec::new());
        while !reply.done {
            policy.observe(Observation {
                rgb: reply.bgra.map(|bgra| eye.on_simulator(bgra, size)),
                state: places.iter().map(|&place| *reply.state.get(place?)?).collect(),
            });
            if step % spec.block == 0 {
                let began = Instant::now();
                plan = policy.plan(&[])?;
                plan_times.push(began.elapsed());
            }
            let request = Request::step(&plan[step % spec.block], &spec.axes);
            step += 1;
            reply = connection.ask(request, step % spec.steps_per_frame == 0)?;
            reward += reply.reward;
        }
        Ok((reward, step))
    }
}
