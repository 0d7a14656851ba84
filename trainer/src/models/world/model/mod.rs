//! WHAM and WHAMM behind one type, with their training loss. Throughout, frames are tokens `[B, T,
//! cells]`, and actions are tokens `[B, T, slots]` that say what was done after each frame. W is
//! the transformer's width.

mod decoder;
mod embeddings;
mod flow;
mod frame_attention;
pub mod rollout;
pub mod sampler;
#[cfg(test)]
mod tests;
mod transformer;
mod wham;
mod whamm;

use std::cell::RefCell;

use anyhow::{Result, ensure};
use playtrace_schemas::run::Family;
use tch::{Kind, Tensor};

use super::{config::Config, tokenizer::Tokenizer};
use crate::nn::{ActivationCheckpoint, Cost, Graphs, Params};
use embeddings::Embeddings;
use flow::Flow;
use rollout::Sampled;
use transformer::cross_entropy;
use wham::Wham;
use whamm::Whamm;

pub const LOSS_NAMES: [&str; 5] = ["loss", "loss_video", "loss_actions", "loss_draft", "loss_flow"];
/// Each token of a window has this many uniform numbers. They decide how noisy its frame is,
/// whether it is changed, what it is changed to, and whether it is masked.
pub const UNIFORMS_PER_TOKEN: i64 = 4;
/// A token that is changed becomes one of this many nearest codes.
const NEIGHBOURS: i64 = 8;
const GRAPH_TITLE: &str = "drawing";

pub struct Network {
    pub params: Params,
    /// The tokenizer is frozen, and its weights are not among the `params`.
    pub tokenizer: Tokenizer,
    config: Config,
    embeddings: Embeddings,
    flow: Option<Flow>,
    architecture: Architecture,
    /// The graphs of sampling, which all rollouts share.
    graphs: RefCell<Graphs<Sampled>>,
}

enum Architecture {
    Wham(Wham),
    Whamm(Box<Whamm>),
}

pub struct Batch {
    pub frames: Tensor,
    pub actions: Tensor,
    /// `[B, T, cells, UNIFORMS_PER_TOKEN]`, in [0, 1).
    pub uniform: Tensor,
}

impl Network {
    /// `values` has the value of each token of each slot.
    pub fn new(
        family: Family,
        config: &Config,
        tokenizer: Tokenizer,
        values: &[Vec<f32>],
        mut params: Params,
    ) -> Result<Self> {
        let embeddings = Embeddings::new(&mut params, config, &tokenizer.codes(), values);
        let architecture = match family {
            Family::Whamm => {
                ensure!(
                    config.refiner.layers < config.model.layers,
                    "refiner.layers must be fewer than model.layers; change one in --config"
                );
                Architecture::Whamm(Whamm::new(&mut params, config, &embeddings).into())
            }
            _ => Architecture::Wham(Wham::new(&mut params, &config.model, &embeddings)),
        };
        let flow = (family == Family::Whamm && config.flow.width > 0)
            .then(|| Flow::new(&mut params, config, embeddings.slots));
        let graphs = Graphs::new(GRAPH_TITLE, false).into();
        Ok(Self {
            params,
            tokenizer,
            config: config.clone(),
            embeddings,
            flow,
            architecture,
            graphs,
        })
    }

    /// Turns graphs on or off for sampling, and forgets those that there are.
    pub fn use_graphs(&mut self, is_enabled: bool) {
        self.graphs = Graphs::new(GRAPH_TITLE, is_enabled).into();
    }

    pub fn compensates_motion(&self) -> bool {
        self.flow.is_some()
    }

    pub fn graph_replays(&self) -> Result<u64> {
        self.graphs.borrow().replays()
    }

    /// Returns the mean losses of a batch, times its `share` of the update, in the order of
    /// [`LOSS_NAMES`]. The first frame of a window is context only.
    pub fn losses<'a>(
        &'a self,
        batch: &Batch,
        share: f64,
        checkpoint: &mut ActivationCheckpoint<'a>,
    ) -> [Tensor; 5] {
        let Batch { frames, actions, uniform: chances } = batch;
        let embeddings = &self.embeddings;
        let context = self.corrupt(frames, chances);
        let targets = frames.slice(1, 1, None, 1);
        let mean = |logits: &Tensor, tokens| cross_entropy(logits, tokens).mean(Kind::Float);
        // The flow's targets are the corrupted frames too, which saves decoding the window twice.
        let (hints, flow_loss) = (self.flow.as_ref())
            .map(|flow| flow.hints_and_loss(&self.tokenizer, embeddings, &context, actions).into())
            .unzip();
        let (video, action_logits, draft) = match &self.architecture {
            Architecture::Wham(wham) => {
                let [frame_logits, action_logits] =
                    wham.forward(embeddings, &context, actions, checkpoint);
                (mean(&frame_logits, &targets), action_logits, None)
            }
            Architecture::Whamm(whamm) => {
                let summaries = whamm.summaries(embeddings, &context, actions, hints, checkpoint);
                let uniform = chances.slice(1, 1, None, 1).select(-1, 3);
                let refined =
                    whamm.refiner_loss(embeddings, &summaries, &targets, &uniform, checkpoint);
                let draft = mean(&embeddings.frame_logits(&summaries), &targets);
                (refined, whamm.action_logits(embeddings, &context, actions), Some(draft))
            }
        };
        let action = mean(&action_logits, actions);
        let [draft, flow] =
            [draft, flow_loss].map(|loss| loss.unwrap_or_else(|| video.zeros_like()));
        let total = &video + &draft + &flow + self.config.loss.actions * &action;
        [total, video, action, draft, flow].map(|loss| loss * share)
    }

    /// Estimates the cost of training on one window.
    pub fn cost(&self) -> Cost {
        let model = self.config.model;
        let cells = self.config.grid().count() as f64;
        let [width, layers, context] =
            [model.width, model.layers, model.context as i64].map(|size| size as f64);
        let (tokens, keys) = match self.architecture {
            Architecture::Wham(_) => {
                let tokens = (context + 1.0) * (cells + self.embeddings.slots as f64);
                (tokens, layers * tokens / 2.0)
            }
            Architecture::Whamm(_) => {
                let backbone = layers - self.config.refiner.layers as f64;
                (context * cells, layers * cells + backbone * cells * (context + 1.0) / 2.0)
            }
        };
        // WHAMM has logits for its draft too.
        let heads = if matches!(self.architecture, Architecture::Whamm(_)) { 2.0 } else { 1.0 };
        Cost {
            // Nearly every weight is used once for each token.
            flops: 6.0 * tokens * (self.params.count() as f64 + 2.0 * keys * width),
            layer_activations: tokens * (10.0 * width + 2.0 * model.feed_forward as f64),
            layer_inputs: tokens * width,
            // The flow's pictures are held once for all the layers, as logits are.
            logits: heads * context * cells * self.config.tokenizer.codes as f64
                + (context + 1.0) * self.flow_activations() as f64,
        }
    }

    /// Estimates the activations of warping one frame and encoding it again.
    fn flow_activations(&self) -> i64 {
        if self.compensates_motion() { self.tokenizer.activations() } else { 0 }
    }

    /// Estimates the activations that one rollout holds at once.
    pub fn rollout_activations(&self) -> i64 {
        let Config { model, refiner, tokenizer, .. } = &self.config;
        let cells = self.config.grid().count();
        let context = model.context as i64;
        let in_layer = 8 * model.width + 2 * model.feed_forward;
        match self.architecture {
            Architecture::Wham(_) => {
                let tokens = (context + 1) * (cells + self.embeddings.slots);
                tokens * (in_layer + 2 * model.width * model.layers)
            }
            Architecture::Whamm(_) => {
                // The memory is held before and after it slides, and a graph keeps a copy of both.
                let memory = 4 * context * (model.layers - refiner.layers) * 2 * model.width;
                cells * (in_layer + memory + 3 * tokenizer.codes) + self.flow_activations()
            }
        }
    }

    /// Replaces some tokens with similar ones, so that the model learns to go on from frames that
    /// are a little wrong, as its own will be.
    fn corrupt(&self, frames: &Tensor, uniform: &Tensor) -> Tensor {
        let rate = uniform.narrow(2, 0, 1).select(-1, 0) * self.config.model.context_noise; // [B, T, 1]
        let nearest = self.embeddings.nearest(NEIGHBOURS);
        let choice = (uniform.select(-1, 2) * nearest.size()[1]).to_kind(Kind::Int64);
        let changed = nearest.index(&[Some(frames), Some(&choice)]);
        changed.where_self(&uniform.select(-1, 1).lt_tensor(&rate), frames)
    }
}
