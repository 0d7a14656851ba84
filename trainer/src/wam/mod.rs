//! GameWAM: a video and an action diffusion transformer that share their attention.
//!
//! Training and play both go through a [`Cycle`]: [`Wam::begin`] it, then for each plan
//! [`Wam::observe`] a latent and [`Wam::predict`]. Tokens attend to each other and to what is in
//! the cycle's cache by then, which is GameWAM's block-causal mask with nothing computed in vain.

mod attention;
mod batch;
mod context;
mod flow;
mod history;
mod sampler;
mod stem;
mod stream;
#[cfg(test)]
mod tests;
pub mod window;

use playtrace_schemas::{Mode, PerMode};
use tch::{Device, Kind, Tensor};

use crate::{
    autoencoder::CELL,
    config::{Config, Mask},
    params::{Linear, Params, layer_norm},
    random::{self, Purpose},
};
use attention::{Rotations, attend, for_batch};
pub use batch::{Batch, Conditions};
use context::Context;
pub use flow::{Denoising, LOSS_NAMES, Plans, noised};
pub use history::Past;
use history::{History, Recall};
pub use sampler::{Method, Noise, Sampler, dct, low_modes};
use stem::Stem;
use stream::{Hidden, Stream, modulate, parts};
use window::{BLOCK, FRAMES_PER_LATENT, PATCH};

/// The sizes that come from the data. Text or state of size 0 is left out.
#[derive(Clone, Copy)]
pub struct Shape {
    pub actions: i64,
    /// The actions that are not keys. They come first.
    pub continuous: i64,
    pub text: i64,
    pub state: i64,
}

pub struct Wam {
    pub params: Params,
    pub config: Config,
    pub shape: Shape,
    pub history: Option<History>,
    rotations: Rotations,
    context: Context,
    stem: Option<Stem>,
    video: Stream,
    action: Stream,
    video_offset: Tensor,
    video_head: Linear,
    video_skips: Linear,
    gameplay_head: Linear,
    gui_head: Option<Linear>,
    router: Router,
}

/// All that a plan is given. Past actions and modes are never among it, nor is any prediction.
pub struct Cycle {
    /// Each layer's keys and values, of history and then of each latent: `[B, heads, N, size]`.
    cache: Vec<[Tensor; 2]>,
    /// For the tokens of history.
    mask: Option<Tensor>,
    task: Option<Tensor>,
    /// The task and the state so far.
    context: Option<Tensor>,
    /// `[B, 1, T, values]`, as by [`window::newest_frame`].
    anchor: Tensor,
    latents: usize,
}

/// A plan's blocks, `[B, blocks, T, values]`, at the noise levels `[B, blocks]`.
pub struct Noisy {
    pub values: Tensor,
    pub sigma: Tensor,
}

/// Velocities, shaped like the noisy inputs.
pub struct Output {
    pub video: Option<Tensor>,
    pub action: PerMode<Tensor>,
    /// `[B, blocks, BLOCK, 1]`: above zero, the step is in a GUI.
    pub gui_logit: Tensor,
}

impl Output {
    /// Each step's velocity from the head of its own mode.
    fn routed(&self, is_gui: &Tensor) -> Tensor {
        self.action.gui.where_self(is_gui, &self.action.gameplay)
    }
}

impl Wam {
    pub fn new(config: &Config, shape: Shape, seed: u64, device: Device) -> Self {
        let mut params = Params::new(device, random::stream(seed, Purpose::ModelWeights, 0));
        let (model, p) = (&config.model, &mut params);
        let side = i64::from(config.picture) / CELL / PATCH;
        let values = FRAMES_PER_LATENT as i64 * config.autoencoder.channels * PATCH * PATCH;
        let (context, width) = (Context::new(p, &shape), model.video.width);
        let [video, action] = [
            ("video", model.video, [side * side, 2 * values]),
            ("action", model.action, [BLOCK as i64, shape.actions]),
        ]
        .map(|(name, stream, group)| Stream::new(p, name, (model, stream), group, context.width()));
        let mut head = |mode: Mode| {
            p.linear(
                &format!("action.head.{}", mode.name()),
                model.action.width,
                shape.actions,
                0.0,
            )
        };
        Self {
            gameplay_head: head(Mode::Gameplay),
            gui_head: model.per_mode_heads.then(|| head(Mode::Gui)),
            router: Router::new(p, model.action.width),
            video_offset: p.constant("video.head.offset", &[2, width], 0.0),
            video_head: p.linear("video.head", width, values, 0.0),
            video_skips: p.linear("video.skips", width, 2, 0.0),
            stem: (model.stem > 0).then(|| Stem::new(p, model.stem, width)),
            history: (config.segments() > 0)
                .then(|| History::new(p, config.history, [side, values], width)),
            rotations: Rotations::new(model.head_size, side as usize, device),
            config: config.clone(),
            params,
            shape,
            context,
            video,
            action,
        }
    }

    pub fn blocks_per_plan(&self) -> usize {
        self.config.model.plan / BLOCK
    }

    /// `task` is `[B, text]`, and all zero for none.
    pub fn begin(&self, task: Option<&Tensor>, recall: Option<&Recall>) -> Cycle {
        let mut cycle = Cycle {
            cache: Vec::new(),
            mask: recall.map(Recall::mask),
            task: self.context.of_task(task),
            context: None,
            anchor: Tensor::new(),
            latents: 0,
        };
        if let Some(recall) = recall {
            let history = self.clean(recall.tokens.unsqueeze(1), None, &cycle);
            cycle.cache = self.pass(&cycle, &mut [(&self.video, history)], Wanted::Cache);
        }
        cycle
    }

    /// Adds the next `latent`, `[B, 1, T, values]`, whose last `frame` is bytes `[B, H, W, 3]`.
    /// `state` is that of each step of the cycle so far.
    pub fn observe(
        &self,
        cycle: &mut Cycle,
        latent: &Tensor,
        frame: Option<&Tensor>,
        state: Option<&Tensor>,
    ) {
        cycle.anchor = window::newest_frame(latent);
        let rotations = self.rotations.of_latents(cycle.latents, 1);
        let clean = self.clean(self.embed_clean(latent, frame), Some(rotations), cycle);
        cycle.cache = self.pass(cycle, &mut [(&self.video, clean)], Wanted::Cache);
        cycle.context = self.context.of_plan(cycle.task.as_ref(), state);
        cycle.latents += 1;
    }

    /// For the plan that begins at the newest latent. The joint mask needs `video`.
    pub fn predict(&self, cycle: &Cycle, action: &Noisy, video: Option<&Noisy>) -> Output {
        let mut streams = vec![(&self.action, self.enter_action(cycle, action))];
        streams.extend(video.map(|video| (&self.video, self.enter_video(cycle, video))));
        let together = if self.config.model.mask == Mask::Joint { 2 } else { 1 };
        for streams in streams.chunks_mut(together) {
            self.pass(cycle, streams, Wanted::Tokens);
        }
        let video = video.map(|video| self.video_velocity(&streams[1].1, video, &cycle.anchor));
        self.output(&streams[0].1, video)
    }

    /// GameWAM starts from a video model that can already copy a scene forward, which minutes of
    /// training cannot teach. So each token also carries the newest frame that it may see.
    fn embed_clean(&self, latent: &Tensor, frame: Option<&Tensor>) -> Tensor {
        let tokens = self.video.embed(&Tensor::cat(&[latent, &window::newest_frame(latent)], 3));
        match self.stem.as_ref().zip(frame) {
            Some((stem, frame)) => tokens + stem.apply(frame),
            None => tokens,
        }
    }

    /// What is known is video at σ = 0. It sees the task, and no state.
    fn clean(&self, tokens: Tensor, rotations: Option<Tensor>, cycle: &Cycle) -> Hidden {
        let sigma = Tensor::zeros([1, 1], (Kind::Float, self.params.device));
        self.video.enter(tokens, &sigma, rotations, cycle.task.as_ref())
    }

    fn enter_action(&self, cycle: &Cycle, Noisy { values, sigma }: &Noisy) -> Hidden {
        let rotations = self.rotations.of_blocks(cycle.latents - 1, self.blocks_per_plan());
        self.action.enter(self.action.embed(values), sigma, Some(rotations), cycle.context.as_ref())
    }

    fn enter_video(&self, cycle: &Cycle, Noisy { values, sigma }: &Noisy) -> Hidden {
        let tokens = self.video.embed(&Tensor::cat(&[values, &cycle.anchor.expand_as(values)], 3));
        let rotations = self.rotations.of_latents(cycle.latents, self.blocks_per_plan());
        self.video.enter(tokens, sigma, Some(rotations), cycle.context.as_ref())
    }

    /// Takes `streams` through the layers, with one softmax over the cache and all their tokens.
    /// Returns the cache with theirs added.
    fn pass(
        &self,
        cycle: &Cycle,
        streams: &mut [(&Stream, Hidden)],
        wanted: Wanted,
    ) -> Vec<[Tensor; 2]> {
        let (layers, batch) = (self.video.layers.len(), streams[0].1.tokens.size()[0]);
        let through = |layer: usize| {
            let projected: Vec<[Tensor; 3]> = streams
                .iter()
                .map(|(stream, hidden)| stream.layers[layer].project(hidden))
                .collect();
            let [keys, values] = [0, 1].map(|part| {
                let cached = cycle.cache.get(layer).map(|cached| for_batch(&cached[part], batch));
                let own = projected.iter().map(|projected| &projected[1 + part]);
                Tensor::cat(&cached.iter().chain(own).collect::<Vec<_>>(), 2)
            });
            if wanted == Wanted::Tokens || layer + 1 < layers {
                let seen =
                    |mask: &Tensor| mask.constant_pad_nd([0, keys.size()[2] - mask.size()[3]]);
                let mask = cycle.mask.as_ref().map(seen);
                for ((stream, hidden), [queries, ..]) in streams.iter_mut().zip(&projected) {
                    let attended = attend(queries, &keys, &values, mask.as_ref());
                    stream.layers[layer].finish(hidden, &attended);
                }
            }
            [keys, values]
        };
        (0..layers).map(through).collect()
    }

    fn video_velocity(&self, hidden: &Hidden, noisy: &Noisy, anchor: &Tensor) -> Tensor {
        let [shift, scale] = parts(&(&hidden.time + &self.video_offset), 2);
        let features = modulate(&hidden.tokens, &shift, &scale);
        // Untrained, this is the velocity from pure noise to "nothing changes".
        let [keep_noise, keep_anchor] = parts(&(self.video_skips.apply(&features) + 1.0), 3);
        self.video_head.apply(&features) + &noisy.values * keep_noise - anchor * keep_anchor
    }

    fn output(&self, Hidden { tokens, .. }: &Hidden, video: Option<Tensor>) -> Output {
        let gameplay = self.gameplay_head.apply(tokens);
        let gui =
            self.gui_head.as_ref().map_or(gameplay.shallow_clone(), |head| head.apply(tokens));
        Output { video, action: PerMode { gameplay, gui }, gui_logit: self.router.apply(tokens) }
    }
}

/// Nothing reads what the last layer makes of tokens that only go into the cache.
#[derive(Clone, Copy, PartialEq)]
enum Wanted {
    Cache,
    Tokens,
}

/// Decides each step's mode. Its LayerNorm needs no weights, being followed by a linear map.
struct Router(Linear, Linear);

impl Router {
    fn new(params: &mut Params, width: i64) -> Self {
        let hidden = (width / 4).max(4);
        Self(
            params.linear("router.hidden", width, hidden, 1.0),
            params.linear("router.logit", hidden, 1, 0.0),
        )
    }

    fn apply(&self, tokens: &Tensor) -> Tensor {
        self.1.apply(&layer_norm(&self.0.apply(tokens).gelu("none")))
    }
}
