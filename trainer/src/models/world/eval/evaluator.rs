//! What all the measures share: the held-out clips, rollouts from them, and the form of a score.

use std::{ops::Range, time::Instant};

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
        random::{Purpose, Random, stream},
        stack, tensors, vector,
    },
};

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
    pub frames: Tensor,  // bytes, [clips, context, H, W, 3]
    pub actions: Tensor, // raw, [clips, context, slots]
}

pub struct Evaluator<'a> {
    pub world: &'a World,
    pub clips: Clips,
    pub context: i64,
    /// The number of rollouts that run at once. It changes the scores only by rounding.
    pub batch_size: i64,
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
        self.world.model.tokenizer.decode(&self.world.model.tokenizer.encode(frames))
    }

    /// Strips `generated` frames of the detail that motion compensation carries over from a prompt, so
    /// that they can be compared with real frames that have passed through the tokenizer.
    pub fn as_tokenized(&self, generated: &Tensor) -> Tensor {
        match self.world.model.compensates_motion() {
            true => self.reconstruct(generated),
            false => generated.shallow_clone(),
        }
    }

    pub fn action_tokens(&self, raw: &Tensor) -> Tensor {
        let actions = &self.world.run.manifest.actions;
        let values = tensors::values(raw);
        vector(values.chunks(actions.slots()).flat_map(|raw| actions.tokens(raw))).view_as(raw)
    }

    /// Each `index` has random numbers of its own. Those from 1 up are for rollouts.
    pub fn random(&self, index: u64) -> Random {
        stream(self.world.run.manifest.header.seed, Purpose::Evaluation, index)
    }

    /// Returns the samplers of frames and of actions for these `clips`.
    fn samplers(&self, clips: Range<i64>) -> [TokenSampler; 2] {
        [(1, self.world.run.manifest.config.temperature), (2, 1.0)].map(|(first, temperature)| {
            let randoms = clips.clone().map(|clip| self.random(first + 2 * clip as u64));
            TokenSampler { randoms: randoms.collect(), temperature }
        })
    }

    /// Returns the frames that follow each prompt under raw `actions`, `[clips, frames, slots]`.
    pub fn roll_out(&self, title: &str, prompts: &Prompts, actions: &Tensor) -> Tensor {
        let actions = self.action_tokens(actions);
        self.map_batches(title, prompts, actions.size()[1], |clips, mut rollout| {
            let [mut sampler, _] = self.samplers(clips.clone());
            let draw = |action: Tensor| {
                rollout.push_action(&action);
                self.progress.advance("");
                drop(rollout.sample_frame(&mut sampler));
                rollout.picture()
            };
            let frames =
                actions.slice(0, clips.start, clips.end, 1).unbind(1).into_iter().map(draw);
            stack(frames, 1)
        })
    }

    /// Lets the model run freely from each prompt. Returns the tokens of its first `count` actions.
    pub fn free_actions(&self, title: &str, prompts: &Prompts, count: i64) -> Tensor {
        self.map_batches(title, prompts, count, |clips, mut rollout| {
            let mut samplers = self.samplers(clips);
            let act = |time| {
                self.progress.advance("");
                if time == 0 {
                    return rollout.sample_action(&mut samplers[1]);
                }
                let [_, action] = rollout.sample_step(samplers.each_mut());
                action
            };
            stack((0..count).map(act), 1).to(Device::Cpu)
        })
    }

    /// Joins the results of `play` for each batch of prompts. It advances the progress by `steps`.
    fn map_batches(
        &self,
        title: &str,
        prompts: &Prompts,
        steps: i64,
        play: impl Fn(Range<i64>, Rollout) -> Tensor,
    ) -> Tensor {
        let count = prompts.frames.size()[0];
        let starts = (0..count).step_by(self.batch_size as usize);
        self.progress.stage(title, 0, starts.clone().count() as u64 * steps as u64);
        let play_batch = |start: i64| {
            let clips = start..count.min(start + self.batch_size);
            play(clips.clone(), self.begin(prompts, clips))
        };
        cat(starts.map(play_batch), 0)
    }

    fn begin(&self, prompts: &Prompts, clips: Range<i64>) -> Rollout<'_> {
        let model = &self.world.model;
        let [frames, actions] =
            [&prompts.frames, &prompts.actions].map(|all| all.slice(0, clips.start, clips.end, 1));
        let mut rollout =
            Rollout::new(model, &model.tokenizer.encode(&frames), &self.action_tokens(&actions));
        rollout.set_picture(&frames.select(1, -1));
        rollout
    }

    /// Measures the speed of one rollout, by its median frame.
    pub fn frames_per_second(&self) -> f64 {
        let prompts = self.prompts(&self.clips);
        let actions = self.action_tokens(&prompts.actions.narrow(0, 0, 1));
        let [mut sampler, _] = self.samplers(0..1);
        let mut rollout = self.begin(&prompts, 0..1);
        let time_frame = |_| {
            let began = Instant::now();
            rollout.push_action(&actions.select(1, -1));
            drop(rollout.sample_frame(&mut sampler));
            drop(rollout.picture());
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

#[cfg(test)]
mod tests {
    use std::path::Path;

    use playtrace_util::progress::Collected;

    use super::*;
    use crate::{ChosenDevice, DeviceRequest};

    #[test]
    fn rollouts_do_not_depend_on_the_batch_size() {
        let run = tempfile::tempdir().unwrap();
        let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("../testbed/fixtures/v2/wham");
        for file in fs_err::read_dir(stored).unwrap().map(Result::unwrap) {
            fs_err::copy(file.path(), run.path().join(file.file_name())).unwrap();
        }
        // Some CPUs would choose bf16, whose rounding may well change a token.
        let manifest = run.path().join("run.json");
        let text = fs_err::read_to_string(&manifest).unwrap();
        let in_f32 = text.replace(r#""precision": "auto""#, r#""precision": "f32""#);
        fs_err::write(manifest, in_f32).unwrap();

        let device = ChosenDevice::choose(DeviceRequest::Cpu, 0).unwrap();
        let world = &World::open(run.path(), &device).unwrap();
        let [whole, in_parts] = [3, 2].map(|batch_size| {
            let clips = Clips::load(&world.run.held_out()).unwrap().select(&vector(0..3i64));
            let progress = &Collected::default();
            let evaluator = Evaluator { world, clips, context: 3, batch_size, progress };
            let prompts = evaluator.prompts(&evaluator.clips);
            let frames = evaluator.roll_out("", &prompts, &evaluator.idle_actions(3, 2));
            (frames.to_kind(Kind::Float), evaluator.free_actions("", &prompts, 3))
        });
        assert!(whole.0.allclose(&in_parts.0, 0.0, 1.0, false));
        assert_eq!(whole.1, in_parts.1);
    }
}
