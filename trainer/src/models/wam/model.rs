//! GameWAM's network and its forward pass.
//!
//! Training takes a whole window through [`Wam::forward`] at once. Play goes through the same layers
//! with a cache: [`Wam::begin_cycle`], then for each plan [`Wam::observe`] and [`Wam::predict`].

use playtrace_schemas::{Mode, PerMode};
use tch::{Device, Kind, Tensor};

use super::{
    attention::{KvBlock, Role, Sequence, SharedAttention},
    config::Config,
    dit::{CONDITIONING_WIDTH, Conditioning, Dit, DitConfig, Hidden, Rope, modulate, sinusoids},
    history::{History, HistoryEncoder},
    window::{self, ALL_PLANS, BLOCK, PLANS},
};
use crate::nn::{
    ActivationCheckpoint, Conv, Linear, Params, cat, join, layer_norm,
    random::{self, Purpose},
    split,
};

/// The sizes that come from the data. A model with 0 for `text` or `state` does without it.
#[derive(Clone, Copy)]
pub struct Shape {
    pub actions: i64,
    /// The number of an action's dimensions that are axes. They come before its keys.
    pub continuous: i64,
    pub text: i64,
    pub state: i64,
}

pub struct Wam {
    pub params: Params,
    pub config: Config,
    pub shape: Shape,
    pub history: Option<HistoryEncoder>,
    pub(super) stem: Option<Stem>,
    text_input: Option<Linear>,
    state_input: Option<Linear>,
    pub(super) rope: Rope,
    pub(super) video: Dit,
    pub(super) action: Dit,
    video_offset: Tensor,
    video_head: Linear,
    video_skips: Linear,
    gameplay_head: Linear,
    gui_head: Option<Linear>,
    /// Chooses each step's mode. Its LayerNorm needs no weights, since a linear layer follows.
    router: [Linear; 2],
}

/// All that a window's plans may see. Past actions, modes and predictions are never among it.
pub struct Observed<'a> {
    pub history: Option<&'a History>,
    pub latents: Tensor,            // [B, PLANS, T, values]
    pub frames: Option<&'a Tensor>, // bytes for the stem, [B, PLANS, height, width, 3]
    pub task: Option<Tensor>,       // [B, text]
    pub state: Option<Tensor>,      // [B, STATES, features]
}

/// The blocks of one or more plans side by side, each block at its own noise level.
pub struct Noisy {
    pub values: Tensor, // [B, blocks, T, values]
    pub sigma: Tensor,  // [B, blocks]
}

/// The predicted velocities, which are shaped like the noisy inputs.
pub struct Output {
    pub video: Option<Tensor>,
    pub action: PerMode<Tensor>,
    /// A step whose logit is above zero is in a GUI.
    pub gui_logit: Tensor, // [B, blocks, BLOCK, 1]
}

impl Output {
    /// Takes each step's velocity from the head of its own mode.
    pub fn routed(&self, is_gui: &Tensor) -> Tensor {
        self.action.gui.where_self(is_gui, &self.action.gameplay)
    }
}

/// What has been observed so far in a cycle of play.
pub struct Cycle {
    /// For each layer, the keys and values of the history and then of each clean latent.
    pub(super) cache: Vec<Vec<KvBlock>>,
    pub(super) attention: SharedAttention,
    pub(super) task: Option<Tensor>,
    pub(super) task_and_state: Option<Tensor>,
    /// The newest frame, repeated to fill a latent: `[B, 1, T, values]`.
    pub(super) anchor: Tensor,
    latents_seen: usize,
}

impl Cycle {
    fn append(&mut self, clean: Sequence) {
        let blocks = self.attention.forward(&mut [clean], &self.cache);
        self.cache.iter_mut().zip(blocks).for_each(|(cached, blocks)| cached.extend(blocks));
    }
}

impl Wam {
    pub fn new(config: &Config, shape: Shape, seed: u64, device: Device) -> Self {
        let random = random::stream(seed, Purpose::ModelWeights, 0);
        Self::build(Params::new(device, random), config, shape)
    }

    /// Makes a model whose weights are yet to be loaded.
    pub fn uninitialised(config: &Config, shape: Shape, device: Device) -> Self {
        Self::build(Params::uninitialised(device), config, shape)
    }

    /// The order in which the weights are made decides what a seed gives, so it must not change.
    fn build(mut params: Params, config: &Config, shape: Shape) -> Self {
        let model = &config.model;
        let [side, values] = config.latent();
        let dit = |stream, group_tokens, token_values| {
            let has_conditioning = shape.text > 0 || shape.state > 0;
            DitConfig { model, stream, group_tokens, token_values, has_conditioning }
        };
        let p = &mut params;
        let input = |p: &mut Params, name, size| {
            (size > 0).then(|| p.linear(name, size, CONDITIONING_WIDTH, 1.0))
        };
        let head = |p: &mut Params, mode: Mode| {
            let name = format!("action.head.{}", mode.name());
            p.linear(&name, model.action.width, shape.actions, 0.0)
        };
        let router_width = (model.action.width / 4).max(4);
        Self {
            text_input: input(p, "context.text", shape.text),
            state_input: input(p, "context.state", shape.state),
            video: Dit::new(p, "video", dit(model.video, side * side, 2 * values)),
            action: Dit::new(p, "action", dit(model.action, BLOCK as i64, shape.actions)),
            gameplay_head: head(p, Mode::Gameplay),
            gui_head: model.per_mode_heads.then(|| head(p, Mode::Gui)),
            router: [
                p.linear("router.hidden", model.action.width, router_width, 1.0),
                p.linear("router.logit", router_width, 1, 0.0),
            ],
            video_offset: p.constant("video.head.offset", &[2, model.video.width], 0.0),
            video_head: p.linear("video.head", model.video.width, values, 0.0),
            video_skips: p.linear("video.skips", model.video.width, 2, 0.0),
            stem: (model.stem > 0).then(|| Stem::new(p, model.stem, model.video.width)),
            history: (config.segments() > 0).then(|| HistoryEncoder::new(p, config)),
            rope: Rope::new(model.head_size, side as usize, p.device),
            config: config.clone(),
            params,
            shape,
        }
    }

    pub fn blocks_per_plan(&self) -> usize {
        self.config.blocks_per_plan()
    }

    /// Predicts all plans of a window side by side, each as [`Self::predict`] would in play.
    /// `action` has the blocks of every plan, and `video` those of the `video_plans`.
    pub fn forward<'a>(
        &'a self,
        observed: &Observed,
        action: &Noisy,
        video: Option<&Noisy>,
        video_plans: &[usize],
        checkpoint: &mut ActivationCheckpoint<'a>,
    ) -> Output {
        let Observed { history, latents, frames, task, state } = observed;

        // 1. Embed the task and the state. A plan sees no state from after its start.
        let task = self.embed_task(task.as_ref()); // [B, 1, CONDITIONING_WIDTH]
        let task_and_state = self.append_state(task.as_ref(), state.as_ref());
        let has_state = self.shape.state > 0 && state.is_some();
        let later_states = |plan: &usize| if has_state { (PLANS - 1 - plan) * BLOCK } else { 0 };
        let conditioning = |plans: &[usize]| {
            Conditioning::new(task_and_state.as_ref(), plans.iter().map(later_states))
        };

        // 2. Embed the tokens: history, clean latents, noisy actions and noisy video.
        let mut sequences = Vec::new();
        sequences.extend(history.map(|history| self.embed_history(history, task.as_ref())));
        let anchors = window::newest_frame(latents); // [B, PLANS, T, values]
        sequences.push(self.embed_latents(0, latents, &anchors, *frames, task.as_ref()));
        let first_noisy = sequences.len();
        sequences.push(self.embed_actions(&ALL_PLANS, action, conditioning(&ALL_PLANS)));
        let video = video.map(|noisy| {
            let each = video_plans.iter().flat_map(|&plan| vec![plan; self.blocks_per_plan()]);
            let anchors = join(each.map(|plan| anchors.narrow(1, plan as i64, 1)), 1);
            let conditioning = conditioning(video_plans);
            sequences.push(self.embed_video(video_plans, noisy, &anchors, conditioning));
            (noisy, anchors)
        });

        // 3. Run both transformers, which share one attention under the block mask.
        self.shared_attention(*history).forward_training(&mut sequences, checkpoint);

        // 4. Read the velocities and the modes from the heads.
        let noisy = &sequences[first_noisy..];
        let video =
            video.map(|(video, anchors)| self.video_velocity(&noisy[1].hidden, video, &anchors));
        self.output(&noisy[0].hidden, video)
    }

    /// Begins a cycle of play. `task` is `[B, text]`, and all zero for no task.
    pub fn begin_cycle(&self, task: Option<&Tensor>, history: Option<&History>) -> Cycle {
        let mut cycle = Cycle {
            cache: self.video.layers.iter().map(|_| Vec::new()).collect(),
            attention: self.shared_attention(history),
            task: self.embed_task(task),
            task_and_state: None,
            anchor: Tensor::new(),
            latents_seen: 0,
        };
        if let Some(history) = history {
            cycle.append(self.embed_history(history, cycle.task.as_ref()));
        }
        cycle
    }

    /// Adds the next `latent`, `[B, 1, T, values]`, to the cache. `frame` has the bytes of its last
    /// frame, and `state` has the state of each step of the cycle so far.
    pub fn observe(
        &self,
        cycle: &mut Cycle,
        latent: &Tensor,
        frame: Option<&Tensor>,
        state: Option<&Tensor>,
    ) {
        let anchor = window::newest_frame(latent);
        let frames = frame.map(|frame| frame.unsqueeze(1));
        let task = cycle.task.as_ref();
        let clean = self.embed_latents(cycle.latents_seen, latent, &anchor, frames.as_ref(), task);
        cycle.append(clean);
        cycle.task_and_state = self.append_state(cycle.task.as_ref(), state);
        cycle.anchor = anchor;
        cycle.latents_seen += 1;
    }

    /// Predicts the plan that begins at the newest latent. [`Mask::Joint`] requires `video`.
    pub fn predict(&self, cycle: &Cycle, action: &Noisy, video: Option<&Noisy>) -> Output {
        let plan = [cycle.latents_seen - 1];
        let conditioning = || Conditioning::new(cycle.task_and_state.as_ref(), [0]);
        let mut noisy = vec![self.embed_actions(&plan, action, conditioning())];
        let embed = |video| self.embed_video(&plan, video, &cycle.anchor, conditioning());
        noisy.extend(video.map(embed));
        cycle.attention.forward(&mut noisy, &cycle.cache);
        let video = video.map(|video| self.video_velocity(&noisy[1].hidden, video, &cycle.anchor));
        self.output(&noisy[0].hidden, video)
    }

    pub(super) fn embed_task(&self, task: Option<&Tensor>) -> Option<Tensor> {
        Some(self.text_input.as_ref()?.forward(task?).unsqueeze(1))
    }

    /// Returns the task's token, followed by a token for each step of `state`, `[B, n, features]`.
    pub(super) fn append_state(
        &self,
        task: Option<&Tensor>,
        state: Option<&Tensor>,
    ) -> Option<Tensor> {
        let state = self.state_input.as_ref().zip(state).map(|(input, state)| {
            let steps = Tensor::arange(state.size()[1], (Kind::Float, state.device()));
            layer_norm(&(input.forward(state) + sinusoids(&steps, CONDITIONING_WIDTH)))
        });
        (task.is_some() || state.is_some()).then(|| cat(task.into_iter().chain(&state), 1))
    }

    fn embed_history(&self, history: &History, task: Option<&Tensor>) -> Sequence<'_> {
        let hidden = self.prepare_clean(history.tokens.unsqueeze(1), None, task);
        Sequence { dit: &self.video, roles: vec![Role::History], hidden }
    }

    /// Embeds latents as tokens, each with its anchor, which is the newest frame that it may see.
    /// The paper needs no anchor: its pretrained video model can already copy a scene forward.
    fn embed_latents(
        &self,
        first: usize,
        latents: &Tensor,
        anchors: &Tensor,
        frames: Option<&Tensor>,
        task: Option<&Tensor>,
    ) -> Sequence<'_> {
        let mut tokens = self.video.embed(&cat([latents, anchors], 3)); // [B, count, T, W]
        if let Some((stem, frames)) = self.stem.as_ref().zip(frames) {
            tokens += stem.forward(frames);
        }
        let count = latents.size()[1] as usize;
        let hidden = self.prepare_clean(tokens, Some(self.rope.latents(first, count)), task);
        let roles = (first..first + count).map(Role::CleanLatent).collect();
        Sequence { dit: &self.video, roles, hidden }
    }

    /// Clean tokens are video at σ = 0. They see the task, but no state.
    fn prepare_clean(&self, tokens: Tensor, rope: Option<Tensor>, task: Option<&Tensor>) -> Hidden {
        let sigma = Tensor::zeros([1, 1], (Kind::Float, self.params.device));
        self.video.prepare(tokens, &sigma, rope, Conditioning::new(task, [0]))
    }

    fn embed_actions(
        &self,
        plans: &[usize],
        noisy: &Noisy,
        conditioning: Option<Conditioning>,
    ) -> Sequence<'_> {
        let rope = plans.iter().map(|&plan| self.rope.blocks(plan, self.blocks_per_plan()));
        let tokens = self.action.embed(&noisy.values); // [B, blocks, BLOCK, W]
        let hidden = self.action.prepare(tokens, &noisy.sigma, Some(join(rope, 0)), conditioning);
        let roles = plans.iter().copied().map(Role::NoisyAction).collect();
        Sequence { dit: &self.action, roles, hidden }
    }

    fn embed_video(
        &self,
        plans: &[usize],
        Noisy { values, sigma }: &Noisy,
        anchors: &Tensor,
        conditioning: Option<Conditioning>,
    ) -> Sequence<'_> {
        let rope = plans.iter().map(|&plan| self.rope.latents(plan + 1, self.blocks_per_plan()));
        let tokens = self.video.embed(&cat([values, &anchors.expand_as(values)], 3));
        let hidden = self.video.prepare(tokens, sigma, Some(join(rope, 0)), conditioning);
        let roles = plans.iter().copied().map(Role::NoisyVideo).collect();
        Sequence { dit: &self.video, roles, hidden }
    }

    fn shared_attention(&self, history: Option<&History>) -> SharedAttention {
        SharedAttention { mask: self.config.model.mask, history_mask: history.map(History::mask) }
    }

    pub(super) fn video_velocity(&self, hidden: &Hidden, noisy: &Noisy, anchor: &Tensor) -> Tensor {
        let [shift, scale] = split(&(&hidden.time + &self.video_offset), 2);
        let x = modulate(&hidden.tokens, &shift, &scale); // [B, blocks, T, W]
        // Before training, the skips give the velocity from pure noise to an unchanged scene.
        let skips = self.video_skips.forward(&x).to_kind(Kind::Float) + 1.0;
        let [keep_noise, keep_anchor] = split(&skips, 3);
        self.video_head.forward(&x) + &noisy.values * keep_noise - anchor * keep_anchor
    }

    pub(super) fn output(&self, action: &Hidden, video: Option<Tensor>) -> Output {
        let velocity = |head: &Linear| head.forward(&action.tokens).to_kind(Kind::Float);
        let gameplay = velocity(&self.gameplay_head); // [B, blocks, BLOCK, dimensions]
        let gui = self.gui_head.as_ref().map_or(gameplay.shallow_clone(), velocity);
        let x = layer_norm(&self.router[0].forward(&action.tokens).gelu("none"));
        let gui_logit = self.router[1].forward(&x).to_kind(Kind::Float);
        Output { video, action: PerMode { gameplay, gui }, gui_logit }
    }
}

/// Convolutions that look at the newest frame itself. An autoencoder spends its latent on what is
/// large, but what matters in a game may be a few pixels, such as a far enemy or a cursor.
pub struct Stem([Conv; 3]);

impl Stem {
    /// The least contrast that a frame is divided by, in levels of a byte.
    const MIN_CONTRAST: f64 = 0.05 * 127.5;

    /// The strides multiply to the 16 pixels of a token.
    fn new(params: &mut Params, channels: i64, width: i64) -> Self {
        Self([
            params.strided_conv("stem.0", 3, channels, 2, 1.5),
            params.strided_conv("stem.1", channels, 2 * channels, 2, 1.5),
            params.strided_conv("stem.2", 2 * channels, width, 4, 1.0),
        ])
    }

    /// Maps bytes `[B, count, height, width, 3]` to `[B, count, T, W]`.
    pub fn forward(&self, frames: &Tensor) -> Tensor {
        let [first, second, third] = &self.0;
        let pixels = Self::standardise(&frames.flatten(0, 1)).permute([0, 3, 1, 2]);
        let features = third.forward(&second.forward(&first.forward(&pixels).relu_()).relu_());
        features.flatten(2, 3).transpose(1, 2).unflatten(0, &frames.size()[..2])
    }

    /// Gives a dark scene, such as a menu, as strong a signal as a bright one. It works on whole
    /// rows, since kernels are slow along a dimension of three colours.
    fn standardise(frames: &Tensor) -> Tensor {
        let (_, height, width, colours) = frames.size4().expect("frames have four dimensions");
        let mut rows = frames.flatten(2, 3).to_kind(Kind::Float);
        let columns = rows.mean_dim(1, true, Kind::Float).unflatten(2, [width, colours]);
        rows -= columns.mean_dim(2, false, Kind::Float).repeat([1, 1, width]);
        let count = (height * width * colours) as f64;
        rows /= rows.norm_scalaropt_dim(2, [1, 2], true) / count.sqrt() + Self::MIN_CONTRAST;
        rows.view_as(frames)
    }
}
