//! Generating frames and actions one after the other, within a context that slides.

use playtrace_torch::upload;
use tch::Tensor;

use super::{
    Architecture, Network,
    sampler::{Draws, TokenSampler},
    whamm::Whamm,
};
use crate::nn::{MapTensors, cat, map_tensors, to_bytes, to_pixels};

/// Frames are `[B, cells]` and actions `[B, slots]`. They alternate, beginning with a frame. Sampling
/// never waits for the device.
pub struct Rollout<'a> {
    model: &'a Network,
    context: Context,
}

struct Context {
    frames: Tensor, // [B, T, cells]
    /// The last frame may still lack its action.
    actions: Tensor, // [B, T or T − 1, slots]
    /// WHAMM's keys and values of the first pairs. WHAM's depend on every frame of the context, so
    /// they are of no use once it has slid.
    memory: Option<Tensor>,
    /// The last frame's pixels, which motion compensation carries on. Without them, its tokens are decoded.
    pixels: Option<Tensor>,
}

map_tensors!(Context { frames, actions, memory, pixels });

/// A frame, an action, and WHAMM's new memory and pixels, as far as they were asked for.
pub(super) type Sampled = [Option<Tensor>; 4];

impl<'a> Rollout<'a> {
    /// Begins from a prompt of `frames`, with one of `actions` after each but the last.
    pub fn new(model: &'a Network, frames: &Tensor, actions: &Tensor) -> Self {
        let pairs = frames.size()[1] - 1;
        let first = (pairs - model.config.model.context as i64).max(0);
        let context = Context {
            frames: frames.slice(1, first, None, 1),
            actions: actions.slice(1, first, pairs, 1),
            memory: None,
            pixels: None,
        };
        Self { model, context: context.upload(model.params.device) }
    }

    /// Gives the last frame's own picture, as bytes `[B, H, W, 3]`, to a model that can carry its detail on.
    pub fn set_picture(&mut self, picture: &Tensor) {
        let pixels = || to_pixels(&upload(picture, self.model.params.device)).contiguous();
        self.context.pixels = self.model.compensates_motion().then(pixels);
    }

    /// Returns the last frame's picture, as bytes on the CPU. This waits for the device.
    pub fn picture(&self) -> Tensor {
        let Context { frames, pixels, .. } = &self.context;
        pixels.as_ref().map_or_else(|| self.model.tokenizer.decode(&frames.select(1, -1)), to_bytes)
    }

    pub fn push_action(&mut self, action: &Tensor) {
        let Context { frames, actions, memory, .. } = &mut self.context;
        assert_eq!(frames.size()[1], actions.size()[1] + 1);
        *actions = cat([&*actions, &upload(action, actions.device()).unsqueeze(1)], 1);
        if actions.size()[1] > self.model.config.model.context as i64 {
            *frames = frames.slice(1, 1, None, 1);
            *actions = actions.slice(1, 1, None, 1);
            *memory =
                memory.take().filter(|all| all.size()[2] > 1).map(|all| all.slice(2, 1, None, 1));
        }
    }

    /// Samples the action that follows the last frame, and adds it to the context.
    pub fn sample_action(&mut self, sampler: &mut TokenSampler) -> Tensor {
        let [_, action] = self.sample(None, Some(sampler));
        action.expect("it was asked for")
    }

    /// Samples the frame that follows the last action, and adds it to the context.
    pub fn sample_frame(&mut self, sampler: &mut TokenSampler) -> Tensor {
        let [frame, _] = self.sample(Some(sampler), None);
        frame.expect("it was asked for")
    }

    /// Samples a frame and then its action. WHAM goes through its context only once for the two.
    pub fn sample_step(&mut self, [frame, action]: [&mut TokenSampler; 2]) -> [Tensor; 2] {
        self.sample(Some(frame), Some(action)).map(|tokens| tokens.expect("it was asked for"))
    }

    fn sample(
        &mut self,
        frame_sampler: Option<&mut TokenSampler>,
        action_sampler: Option<&mut TokenSampler>,
    ) -> [Option<Tensor>; 2] {
        let _no_gradient = tch::no_grad_guard();
        let model @ Network { params, config, embeddings, architecture, .. } = self.model;
        let is_frame_next = self.context.frames.size()[1] == self.context.actions.size()[1];
        assert_eq!(is_frame_next, frame_sampler.is_some());
        let cells = embeddings.grid.count();
        let frame_shape = match architecture {
            Architecture::Wham(_) => vec![cells],
            Architecture::Whamm(_) => vec![1 + config.refiner.passes, cells],
        };
        let draws = [
            frame_sampler.map(|sampler| sampler.draw(&frame_shape, params.device)),
            action_sampler.map(|sampler| sampler.draw(&[embeddings.slots], params.device)),
        ];
        let mut context = self.context.share();
        context.memory.take_if(|_| !is_frame_next);
        context.pixels.take_if(|_| !is_frame_next);
        let key = draws.each_ref().map(|draws| draws.as_ref().map(|draws| draws.is_greedy));
        let work = |(context, draws): &(Context, [Option<Draws>; 2])| {
            context.sample(model, draws.each_ref().map(Option::as_ref))
        };
        let [frame, action, memory, pixels] =
            model.graphs.borrow_mut().run(key, &(context, draws), &[], work);
        if let Some(frame) = &frame {
            self.context.frames = cat([&self.context.frames, &frame.unsqueeze(1)], 1);
            self.context.memory = memory;
            self.context.pixels = pixels;
        }
        action.iter().for_each(|action| self.push_action(action));
        [frame, action]
    }
}

impl Context {
    /// Samples the next frame, its action or both, as there are `draws` for them. The result depends
    /// on the arguments alone, so one CUDA graph serves every rollout whose context has this shape.
    fn sample(
        &self,
        model: &Network,
        draws @ [frame_draws, action_draws]: [Option<&Draws>; 2],
    ) -> Sampled {
        let Network { embeddings, architecture, .. } = model;
        // Zeros stand for what is yet to be sampled.
        let padded = |all: &Tensor| all.constant_pad_nd([0, 0, 0, 1]);
        match architecture {
            Architecture::Wham(wham) => {
                let frames =
                    frame_draws.map_or_else(|| self.frames.share(), |_| padded(&self.frames));
                let [frame, action] =
                    wham.sample(embeddings, &frames, &padded(&self.actions), draws);
                [frame, action, None, None]
            }
            Architecture::Whamm(whamm) => {
                let Self { frames, actions, .. } = self;
                let drawn = frame_draws.map(|draws| self.sample_whamm_frame(model, whamm, draws));
                let [frame, memory, pixels] = drawn.unwrap_or_default();
                let action = action_draws.map(|draws| {
                    let new = frame.as_ref().map(|frame| frame.unsqueeze(1));
                    let frames = cat([frames].into_iter().chain(&new), 1);
                    whamm.sample_action(embeddings, &frames, &padded(actions), draws)
                });
                [frame, action, memory, pixels]
            }
        }
    }

    /// Returns the frame, the new memory and, with motion compensation, the frame's pixels.
    fn sample_whamm_frame(
        &self,
        model: &Network,
        whamm: &Whamm,
        draws: &Draws,
    ) -> [Option<Tensor>; 3] {
        let Network { tokenizer, config, embeddings, flow, .. } = model;
        let Self { frames, actions, memory, pixels } = self;
        let warped = flow.as_ref().map(|flow| {
            let decoded = || tokenizer.pixels(&frames.select(1, -1));
            let pixels = pixels.as_ref().map_or_else(decoded, Tensor::shallow_clone);
            flow.warp_last(tokenizer, embeddings, [frames, actions], &pixels)
        });
        let hint = warped.as_ref().map(|warped| warped.hint.shallow_clone());
        let [summary, memory] =
            whamm.next_summary(embeddings, frames, actions, hint, memory.as_ref());
        let kept = (warped.as_ref()).map(|warped| {
            warped.keep(tokenizer, &embeddings.frame_logits(&summary), config.flow.keep_threshold)
        });
        let frame = whamm.sample_frame(embeddings, &summary, kept.as_ref(), draws);
        let pixels = warped
            .zip(kept)
            .map(|(warped, kept)| warped.lay_over(&tokenizer.pixels(&frame), &kept));
        [Some(frame), Some(memory), pixels]
    }
}
