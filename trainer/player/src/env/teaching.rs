//! Data set aggregation (DAgger): a teacher shows what to do in the states that the model reaches.
//!
//! The model and the simulator's teacher take turns. A model learns whole plans, so the teacher
//! really plays its turn: advice on steps that the model goes on to play would repeat one correction
//! until it overshoots. All steps are recorded, but the model's own input is withheld.

use std::{
    ops::{Range, RangeInclusive},
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
};

use anyhow::{Context, Result, ensure};
use playtrace_schemas::{
    corpus::{Moments, Split},
    protocol::policy::{Policy, WHEEL_AWAY, WHEEL_TOWARD},
    recording::{Button, PAD_BUTTONS},
};
use playtrace_stepped::{Header, StepArguments, Writer};
use playtrace_util::progress::Progress;
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use serde::Serialize;

use super::{
    Environment, Observer,
    protocol::{Advice, Reply, Request, Wanted},
    reset,
};

/// The tester of a recording in which all logged input is the teacher's.
const TEACHER: &str = "teacher";
/// The length of each side's turn, in steps. A turn ends at the first plan after that.
const MODEL_TURN: RangeInclusive<usize> = 8..=24;
const TEACHER_TURN: RangeInclusive<usize> = 16..=40;

#[derive(Debug, Default, Serialize)]
pub struct Lessons {
    pub recording: String,
    pub episodes: usize,
    pub teacher_steps: usize,
    pub model_steps: usize,
    /// The reward that the two earned together, which says little of the model alone.
    pub mean_reward: f64,
}

impl Environment {
    /// Plays one episode for each seed, and records them in the new folder `out`, under the `task`.
    /// Setting `stop` ends the recording early.
    pub fn teach(
        &mut self,
        policy: &mut dyn Policy,
        seeds: Range<u64>,
        task: &str,
        out: &Path,
        stop: &AtomicBool,
        progress: &dyn Progress,
    ) -> Result<Lessons> {
        let greeting = &self.connection.greeting;
        ensure!(
            greeting.teacher,
            "{} has no teacher; leave out --teach, or give it one as docs/playing.md describes",
            self.name
        );
        let header = Header {
            rate: greeting.rate,
            game: greeting.game.clone(),
            tester: Some(TEACHER.into()),
            task: (!task.is_empty()).then(|| task.into()),
            sensitivity: None,
            state: greeting.state.clone(),
            // Lessons are made to be trained on, so they must never be held out as a whole.
            split: Some(Split::Train),
        };
        let mut recording = Recording {
            writer: Writer::create(out.into(), header)?,
            lessons: Lessons { recording: out.display().to_string(), ..Lessons::default() },
            stop,
        };
        progress.stage("episodes", 0, seeds.end - seeds.start);
        let mut rewards = Moments::default();
        let played = seeds.take_while(|_| !stop.load(Ordering::Relaxed)).try_for_each(|seed| {
            let reward = self.take_turns(policy, seed, &mut recording, progress);
            rewards.count(reward.with_context(|| format!("at seed {seed}"))?);
            progress.advance(&format!("mean reward {:.2}", rewards.mean()));
            anyhow::Ok(())
        });
        // What was recorded before a simulator failed is whole, and is kept.
        played.and(recording.writer.finish())?;
        Ok(Lessons { mean_reward: rewards.mean(), ..recording.lessons })
    }

    /// Plays and records one episode, and returns its reward.
    fn take_turns(
        &mut self,
        policy: &mut dyn Policy,
        seed: u64,
        Recording { writer, lessons, stop }: &mut Recording,
        progress: &dyn Progress,
    ) -> Result<f64> {
        let spec = policy.spec();
        let slots = self.connection.greeting.state.clone();
        let mut observer = Observer::new(&self.connection.greeting, &spec);
        let mut turns = Turns::new(seed, spec.block);
        let wanted = |advice| Wanted { picture: true, advice };
        policy.begin(seed);
        let mut reply = reset(&mut self.connection, seed, wanted(false), progress)?;
        let mut reward = reply.reward;
        let mut plan = Vec::new();
        let mut step = 0;
        while !reply.done && !stop.load(Ordering::Relaxed) {
            let picture = observer.stored_picture(&reply).context("a picture was asked for")?;
            let shown = (step % spec.steps_per_frame == 0).then_some(&picture);
            policy.observe(observer.observation(&reply, shown));
            // The model plans in the teacher's turn too, since that is how it keeps its history.
            if step % spec.block == 0 {
                plan = policy.plan(&[])?;
            }
            let advice = reply.advice.take().filter(|_| turns.is_teachers(step));
            let recorded = writer.add(&picture, recorded_step(&reply, advice.as_ref(), &slots));
            recorded.with_context(|| format!("step {step} of {} cannot be recorded", self.name))?;
            let (request, count) = match &advice {
                Some(advice) => (advice.request(), &mut lessons.teacher_steps),
                None => {
                    (Request::step(&plan[step % spec.block], &spec.axes), &mut lessons.model_steps)
                }
            };
            *count += 1;
            step += 1;
            reply = self.connection.exchange(request, wanted(turns.is_teachers(step)))?;
            reward += reply.reward;
        }
        writer.end_episode()?;
        lessons.episodes += 1;
        Ok(reward)
    }
}

struct Recording<'a> {
    writer: Writer,
    lessons: Lessons,
    stop: &'a AtomicBool,
}

/// Says who plays each step. The model begins.
struct Turns {
    random: ChaCha8Rng,
    block: usize,
    is_teachers: bool,
    /// The first step of the next turn.
    end: usize,
}

impl Turns {
    fn new(seed: u64, block: usize) -> Self {
        Self { random: ChaCha8Rng::seed_from_u64(seed), block, is_teachers: true, end: 0 }
    }

    /// `step` must never go back.
    fn is_teachers(&mut self, step: usize) -> bool {
        while step >= self.end {
            self.is_teachers = !self.is_teachers;
            let lengths = if self.is_teachers { TEACHER_TURN } else { MODEL_TURN };
            self.end += self.random.random_range(lengths).next_multiple_of(self.block);
        }
        self.is_teachers
    }
}

/// Describes a step for the recording. Without `advice`, the model played it.
fn recorded_step(reply: &Reply, advice: Option<&Advice>, slots: &[String]) -> StepArguments {
    let known =
        slots.iter().zip(&reply.state).filter_map(|(name, value)| Some((name.clone(), (*value)?)));
    let Advice { held, mouse, axes } = advice.cloned().unwrap_or_default();
    let mut step = StepArguments {
        mouse: mouse.map(f64::from),
        pad_axes: axes.into_iter().map(|(name, value)| (name, value.into())).collect(),
        cursor: reply.pointer.map(|position| position.map(f64::from)),
        // A model sees a simulator's picture as it is.
        is_cursor_undrawn: true,
        mode: reply.mode.map(|mode| mode.name().into()),
        state: known.collect(),
        is_input_withheld: advice.is_none(),
        ..StepArguments::default()
    };
    for name in held {
        match name.as_str() {
            WHEEL_AWAY => step.wheel += 1.0,
            WHEEL_TOWARD => step.wheel -= 1.0,
            _ if Button::from_name(&name).is_some() => step.buttons.push(name),
            _ if PAD_BUTTONS.contains(&name.as_str()) => step.pad_buttons.push(name),
            _ => step.keys.push(name),
        }
    }
    step
}
