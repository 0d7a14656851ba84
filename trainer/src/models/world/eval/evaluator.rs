//! What all the measures share: the held-out clips, rollouts from them, and the form of a score.

use std::time::Instant;

use playtrace_util::progress::Progress;
use serde::Serialize;
use tch::{Device, Kind, Tensor};

use crate::{
    models::world::{
        World,
        clips::Clips,
        model::{rollout::Rollout, sampler::TokenSampler},
    },
    nn::{
        cat,
        random::{Purpose, stream},
        stack, tensors, vector,
    },
};

/// A batch of rollouts has at most this many tokens in each frame, which bounds its memory.
const CELLS_PER_BATCH: i64 = 2048;
const FRAMES_TIMED: i64 = 20;

/// A model's score beside two that put it in proportion.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Comparison {
    pub model: f64,
    /// The score of real play, or of its frames after the tokenizer. A model can hardly do better.
    pub floor: f64,
    /// The score that can be had with no model at all.
    pub baseline: f64,
}

impl From<[f64; 3]> for Comparison {
    fn from([model, floor, baseline]: [f64; 3]) -> Self {
        Self { model, floor, baseline }
    }
}

/// The context that rollouts begin from.
pub struct Prompts {
    pub frames: Tensor,  // bytes, [clips, context, side, side, 3]
    pub actions: Tensor, // raw, [clips, context, slots]
}

/// Where a rollout's actions come from.
pub enum ActionSource<'a> {
    /// They are given as raw actions, `[clips, frames, slots]`.
    Forced(&'a Tensor),
    /// The model samples its own, for this many frames.
    Sampled(i64),
}

pub struct Evaluator<'a> {
    pub world: &'a World,
    pub clips: Clips,
    pub context: i64,
    pub progress: &'a dyn Progress,
}

impl Evaluator<'_> {
    pub fn prompts(&self, clips: &Clips) -> Prompts {
        let context = |all: &Tensor| all.narrow(1, 0, self.context);
        Prompts { frames: context(&clips.frames), actions: context(&clips.actions) }
    }

    /// Returns up to `limit` clips that are gameplay throughout, evenly spread.
    pub fn gameplay_clips(&self, limit: i64) -> Option<Clips> {
        let all = self.clips.is_gameplay.all_dim(1, false).nonzero().flatten(0, -1);
        let count = all.size()[0].min(limit);
        let spread = vector((0..count).map(|nth| nth * all.size()[0] / count));
        (count > 0).then(|| self.clips.select(&all.index_select(0, &spread)))
    }

    /// Returns raw actions with no input, `[clips, frames, slots]`.
    pub fn idle_actions(&self, clips: i64, frames: i64) -> Tensor {
        vector(self.world.run.manifest.actions.layout.idle()).repeat([clips, frames, 1])
    }

    /// Passes frames through the tokenizer and back.
    pub fn reconstruct(&self, frames: &Tensor) -> Tensor {
        self.world.tokenizer.decode(&self.world.tokenizer.encode(frames))
    }

    pub fn action_tokens(&self, raw: &Tensor) -> Tensor {
        let actions = &self.world.run.manifest.actions;
        let values = tensors::values(raw);
        vector(values.chunks(actions.slots()).flat_map(|raw| actions.tokens(raw))).view_as(raw)
    }

    /// Each `index` has random numbers of its own.
    pub fn sampler(&self, index: u64, temperature: f64) -> TokenSampler {
        let random = stream(self.world.run.manifest.header.seed, Purpose::Evaluation, index);
        TokenSampler { random, temperature }
    }

    /// Returns the frames that follow each prompt, and the tokens of the actions that led to them.
    pub fn roll_out(&self, title: &str, prompts: &Prompts, source: ActionSource) -> [Tensor; 2] {
        let World { tokenizer, model, run, .. } = self.world;
        let (length, forced) = match source {
            ActionSource::Forced(raw) => (raw.size()[1], Some(self.action_tokens(raw))),
            ActionSource::Sampled(length) => (length, None),
        };
        let batch_size = (CELLS_PER_BATCH / run.manifest.config.side().pow(2)).max(1);
        let starts = (0..prompts.frames.size()[0]).step_by(batch_size as usize);
        self.progress.stage(title, 0, starts.clone().count() as u64 * length as u64);
        let mut frame_sampler = self.sampler(0, run.manifest.config.temperature);
        let mut action_sampler = self.sampler(1, 1.0);
        let roll_out_batch = |start| {
            let batch = |all: &Tensor| all.slice(0, start, start + batch_size, 1);
            let frames = tokenizer.encode(&batch(&prompts.frames));
            let mut rollout =
                Rollout::new(model, &frames, &self.action_tokens(&batch(&prompts.actions)));
            let step = |time| {
                let forced = forced.as_ref().map(|all| batch(all).select(1, time));
                let action = forced.inspect(|action| rollout.push_action(action));
                let action = action.unwrap_or_else(|| rollout.sample_action(&mut action_sampler));
                self.progress.advance("");
                (rollout.sample_frame(&mut frame_sampler), action.to(Device::Cpu))
            };
            let (frames, actions): (Vec<_>, Vec<_>) = (0..length).map(step).unzip();
            (tokenizer.decode(&stack(frames, 1)), stack(actions, 1))
        };
        let (frames, actions): (Vec<_>, Vec<_>) = starts.map(roll_out_batch).unzip();
        [cat(frames, 0), cat(actions, 0)]
    }

    /// Measures the speed of one rollout, by its median frame.
    pub fn frames_per_second(&self) -> f64 {
        let World { tokenizer, model, run, .. } = self.world;
        let Prompts { frames, actions } = self.prompts(&self.clips);
        let actions = self.action_tokens(&actions.narrow(0, 0, 1));
        let mut sampler = self.sampler(0, run.manifest.config.temperature);
        let mut rollout = Rollout::new(model, &tokenizer.encode(&frames.narrow(0, 0, 1)), &actions);
        let time_frame = |_| {
            let began = Instant::now();
            rollout.push_action(&actions.select(1, -1));
            drop(tokenizer.decode(&rollout.sample_frame(&mut sampler)));
            began.elapsed()
        };
        let mut times: Vec<_> = (0..FRAMES_TIMED).map(time_frame).collect();
        times.sort();
        times[times.len() / 2].as_secs_f64().recip()
    }
}

/// Returns the share of `flags` that are true.
pub fn share(flags: &Tensor) -> f64 {
    flags.mean(Kind::Double).double_value(&[])
}
