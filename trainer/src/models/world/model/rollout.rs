//! Generating frames and actions one after the other, within a context that slides.

use std::collections::VecDeque;

use tch::{Kind, Tensor};

use super::{Architecture, Network, sampler::TokenSampler, wham::KvCache, whamm::CachedPair};
use crate::nn::stack;

/// Frames are `[B, cells]` and actions `[B, slots]`. They alternate, beginning with a frame.
pub struct Rollout<'a> {
    model: &'a Network,
    /// The frames of the context. The last may still lack its action.
    frames: VecDeque<Tensor>,
    actions: VecDeque<Tensor>,
    /// The number of frames that have left the context.
    evicted: i64,
    /// WHAM's cache depends on every frame of the context, so it is emptied when one leaves.
    kv_cache: KvCache,
    /// WHAMM's cache has the first pairs of the context.
    cached_pairs: VecDeque<CachedPair>,
}

impl<'a> Rollout<'a> {
    /// Begins from a prompt of `frames`, with one of `actions` after each but the last.
    pub fn new(model: &'a Network, frames: &Tensor, actions: &Tensor) -> Self {
        let mut rollout = Self {
            model,
            frames: VecDeque::new(),
            actions: VecDeque::new(),
            evicted: 0,
            kv_cache: KvCache::default(),
            cached_pairs: VecDeque::new(),
        };
        for time in 0..frames.size()[1] {
            if time > 0 {
                rollout.push_action(&actions.select(1, time - 1));
            }
            rollout.push_frame(&frames.select(1, time));
        }
        rollout
    }

    fn push_frame(&mut self, frame: &Tensor) {
        assert_eq!(self.frames.len(), self.actions.len());
        self.frames.push_back(frame.to(self.model.params.device));
    }

    pub fn push_action(&mut self, action: &Tensor) {
        assert_eq!(self.frames.len(), self.actions.len() + 1);
        self.actions.push_back(action.to(self.model.params.device));
        if self.actions.len() > self.model.config.model.context {
            self.frames.pop_front();
            self.actions.pop_front();
            self.cached_pairs.pop_front();
            self.kv_cache.length = 0;
            self.evicted += 1;
        }
    }

    /// Samples the action that follows the last frame, and adds it to the context.
    pub fn sample_action(&mut self, sampler: &mut TokenSampler) -> Tensor {
        let _no_gradient = tch::no_grad_guard();
        let Network { embeddings, architecture, .. } = self.model;
        let [frames, actions] = self.padded(self.frames.len());
        let action = match architecture {
            Architecture::Wham(wham) => {
                let end = self.frames.len() as i64 * (embeddings.side.pow(2) + embeddings.slots);
                let span = end - embeddings.slots..end;
                wham.sample(embeddings, &frames, &actions, span, &mut self.kv_cache, sampler)
            }
            Architecture::Whamm(whamm) => {
                whamm.sample_action(embeddings, &frames, &actions, sampler)
            }
        };
        self.push_action(&action);
        action
    }

    /// Samples the frame that follows the last action, and adds it to the context.
    pub fn sample_frame(&mut self, sampler: &mut TokenSampler) -> Tensor {
        let _no_gradient = tch::no_grad_guard();
        let Network { embeddings, architecture, .. } = self.model;
        let frame = match architecture {
            Architecture::Wham(wham) => {
                let [frames, actions] = self.padded(self.actions.len() + 1);
                let start = self.actions.len() as i64 * (embeddings.side.pow(2) + embeddings.slots);
                let span = start..start + embeddings.side.pow(2);
                wham.sample(embeddings, &frames, &actions, span, &mut self.kv_cache, sampler)
            }
            Architecture::Whamm(whamm) => {
                for at in self.cached_pairs.len()..self.actions.len() {
                    let time = self.evicted + at as i64;
                    let pair =
                        whamm.cache_pair(embeddings, &self.frames[at], &self.actions[at], time);
                    self.cached_pairs.push_back(pair);
                }
                let summary = whamm.next_summary(self.cached_pairs.make_contiguous());
                whamm.sample_frame(embeddings, &summary, sampler)
            }
        };
        self.push_frame(&frame);
        frame
    }

    /// Returns the frames and the actions as `[B, count, …]`, with zeros for what is yet to come.
    fn padded(&self, count: usize) -> [Tensor; 2] {
        let no_frame = self.frames[0].zeros_like();
        let shape = [no_frame.size()[0], self.model.embeddings.slots];
        let no_action = Tensor::zeros(shape, (Kind::Int64, no_frame.device()));
        [(&self.frames, &no_frame), (&self.actions, &no_action)].map(|(known, zeros)| {
            stack(known.iter().chain(std::iter::repeat(zeros)).take(count), 1)
        })
    }
}
