//! GameWAM's network and its forward pass.
//!
//! Training takes a whole window through [`Wam::forward`] at once. Play goes through the same layers
//! with a cache, in `cycle.rs`.

use std::ops::Range;

use playtrace_schemas::{Mode, PerMode};
use tch::{Device, Kind, Tensor};

use super::{
    attention::{Sequence, TrainingPass},
    config::Config,
    dit::{CONDITIONING_WIDTH, Dit, DitConfig, sinusoids},
    glance::Glance,
    history::{self, History, HistoryEncoder},
    layer::{Conditioning, Context, LayerConfig},
    mask::{BlockMask, Role, Span, hide_last_keys, total_tokens},
    rope::Rope,
    stem::Stem,
    window::{self, ALL_PLANS, BLOCK, PLANS},
};
use crate::nn::{
    ActivationCheckpoint, Linear, MapTensors, Params, cat,
    fused::Residual,
    join, layer_norm,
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
    stem: Option<Stem>,
    glance: Option<Glance>,
    text_input: Option<Linear>,
    state_input: Option<Linear>,
    rope: Rope,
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

/// The predicted velocities, which are shaped like the noisy inputs. All but the video may be bf16.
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
        let values = config.token_values();
        let dit = |stream, group_tokens, token_values| {
            let has_conditioning = shape.text > 0 || shape.state > 0;
            let layer = LayerConfig { model, stream, has_conditioning };
            DitConfig { layer, group_tokens, token_values }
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
            video: Dit::new(p, "video", dit(model.video, config.grid().count(), 2 * values)),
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
            glance: (model.glance > 0).then(|| Glance::new(p, config, shape.state)),
            rope: Rope::new(model, config.grid(), p.device),
            config: config.clone(),
            params,
            shape,
        }
    }

    pub fn blocks_per_plan(&self) -> usize {
        self.config.blocks_per_plan()
    }

    /// Predicts all plans of a window side by side, each as it would be in play.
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
        let noisy_context = |sequence: &Sequence, plans: &[usize], noisy: &Noisy| {
            let later_states = |plan: &usize| ((PLANS - 1 - plan) * BLOCK) as i64;
            let hidden = Vec::from_iter(plans.iter().map(later_states));
            let conditioning = task_and_state.share().map(|tokens| {
                let shape = [total_tokens(&sequence.spans), tokens.size()[1]];
                let mask = || hide_last_keys(&hidden, shape, sequence.options());
                Conditioning { mask: has_state.then(mask), tokens }
            });
            sequence.dit.context(&noisy.sigma, conditioning)
        };

        // 2. Embed three sequences: history with the clean latents, noisy actions, and noisy video.
        let anchors = window::newest_frame(latents); // [B, PLANS, T, values]
        let mut sequences = vec![
            self.clean_sequence(history.is_some(), 0..PLANS),
            self.action_sequence(&ALL_PLANS),
        ];
        let newest_states = state.as_ref().map(|state| state.slice(1, 0, None, BLOCK as i64));
        let (stem_tokens, glances) = self.look(*frames, newest_states.as_ref());
        let blocks = self.blocks_per_plan() as i64;
        let glances = glances.map(|own| own.repeat_interleave_self_int(blocks, 1, None));
        let mut tokens = vec![
            self.embed_clean(*history, latents, &anchors, stem_tokens),
            self.embed_actions(&action.values, glances.as_ref()),
        ];
        let mut contexts = vec![
            self.clean_context(task.as_ref()),
            noisy_context(&sequences[1], &ALL_PLANS, action),
        ];
        let video = video.map(|noisy| {
            let each = video_plans.iter().flat_map(|&plan| vec![plan; self.blocks_per_plan()]);
            let anchors = join(each.map(|plan| anchors.narrow(1, plan as i64, 1)), 1);
            sequences.push(self.video_sequence(video_plans));
            tokens.push(self.embed_video(&noisy.values, &anchors));
            contexts.push(noisy_context(&sequences[2], video_plans, noisy));
            (noisy, anchors)
        });

        // 3. Run both transformers, which share one attention under the block mask.
        let pass = TrainingPass::new(sequences, &self.block_mask(*history));
        let tokens = pass.run(tokens, &contexts, checkpoint);

        // 4. Read the velocities and the modes from the heads.
        let video = video.map(|(noisy, anchors)| {
            let mut x = Residual::new(&tokens[2]);
            self.video_velocity(&mut x, &contexts[2].time, &noisy.values, &anchors)
        });
        self.output(&tokens[1], video)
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

    /// Returns the stem's tokens and the glance for each plan, as far as the model has those parts.
    /// `frames` and `states` are each plan's newest.
    pub(super) fn look(
        &self,
        frames: Option<&Tensor>,
        states: Option<&Tensor>,
    ) -> (Option<Tensor>, Option<Tensor>) {
        let tokens = self.stem.as_ref().zip(frames).map(|(stem, frames)| stem.forward(frames));
        let glance = self.glance.as_ref().zip(tokens.as_ref());
        let glances = glance.map(|(glance, tokens)| glance.forward(tokens, states));
        (tokens, glances)
    }

    pub(super) fn embed_actions(&self, values: &Tensor, glances: Option<&Tensor>) -> Tensor {
        glances.into_iter().fold(self.action.embed(values), |tokens, glances| tokens + glances)
    }

    /// Embeds any history and then `latents`, as one group: `[B, 1, N, W]`. Each latent comes with
    /// its anchor, which is the newest frame that it may see. The paper needs no anchor: its
    /// pretrained video model can already copy a scene forward.
    pub(super) fn embed_clean(
        &self,
        history: Option<&History>,
        latents: &Tensor,
        anchors: &Tensor,
        stem_tokens: Option<Tensor>,
    ) -> Tensor {
        let mut tokens = self.embed_video(latents, anchors); // [B, count, T, W]
        if let Some(stem_tokens) = stem_tokens {
            tokens += stem_tokens;
        }
        let history = history.map(|history| history.tokens.share());
        join(history.into_iter().chain([tokens.flatten(1, 2)]), 1).unsqueeze(1)
    }

    pub(super) fn embed_video(&self, values: &Tensor, anchors: &Tensor) -> Tensor {
        self.video.embed(&cat([values, &anchors.expand_as(values)], 3))
    }

    /// Clean tokens are video at σ = 0. They see the task, but no state.
    pub(super) fn clean_context(&self, task: Option<&Tensor>) -> Context {
        let sigma = Tensor::zeros([1, 1], (Kind::Float, self.params.device));
        self.video.context(&sigma, Conditioning::unmasked(task))
    }

    /// History can only come before a cycle's first latent.
    pub(super) fn clean_sequence(&self, has_history: bool, latents: Range<usize>) -> Sequence<'_> {
        let rope = match has_history {
            true => self.rope.history_and_latents(latents.len()),
            false => self.rope.latents(latents.start, latents.len()),
        };
        let history = Span { role: Role::History, tokens: history::TOKENS as i64 };
        let tokens = self.config.grid().count();
        let latents = latents.map(|plan| Span { role: Role::CleanLatent(plan), tokens });
        let spans = has_history.then_some(history).into_iter().chain(latents).collect();
        Sequence { dit: &self.video, spans, rope }
    }

    pub(super) fn action_sequence(&self, plans: &[usize]) -> Sequence<'_> {
        let rope = |plan| self.rope.blocks(plan, self.blocks_per_plan());
        noisy_sequence(&self.action, plans, Role::NoisyAction, rope)
    }

    pub(super) fn video_sequence(&self, plans: &[usize]) -> Sequence<'_> {
        let rope = |plan| self.rope.latents(plan + 1, self.blocks_per_plan());
        noisy_sequence(&self.video, plans, Role::NoisyVideo, rope)
    }

    pub(super) fn block_mask(&self, history: Option<&History>) -> BlockMask {
        BlockMask { kind: self.config.model.mask, history: history.map(History::mask) }
    }

    pub(super) fn video_velocity(
        &self,
        x: &mut Residual,
        time: &Tensor,
        noisy: &Tensor,
        anchor: &Tensor,
    ) -> Tensor {
        let [shift, scale] = split(&(time + &self.video_offset), 2);
        let x = x.norm(Some([&shift, &scale]), self.video_head.kind()); // [B, blocks, T, W]
        // Before training, the skips give the velocity from pure noise to an unchanged scene.
        let skips = self.video_skips.forward(&x).to_kind(Kind::Float) + 1.0;
        let [keep_noise, keep_anchor] = split(&skips, 3);
        self.video_head.forward(&x).addcmul(noisy, &keep_noise).addcmul(anchor, &-keep_anchor)
    }

    /// Reads the action transformer's last `tokens`, `[B, blocks, BLOCK, W]`.
    pub(super) fn output(&self, tokens: &Tensor, video: Option<Tensor>) -> Output {
        let x = tokens.to_kind(self.gameplay_head.kind());
        let gameplay = self.gameplay_head.forward(&x); // [B, blocks, BLOCK, dimensions]
        let gui = self.gui_head.as_ref().map_or(gameplay.share(), |head| head.forward(&x));
        let gui_logit = self.router[1].forward(&layer_norm(&self.router[0].forward_gelu(&x)));
        Output { video, action: PerMode { gameplay, gui }, gui_logit }
    }
}

/// Lays out a span for each of `plans`.
fn noisy_sequence<'a>(
    dit: &'a Dit,
    plans: &[usize],
    role: fn(usize) -> Role,
    rope: impl Fn(usize) -> Tensor,
) -> Sequence<'a> {
    let rope = join(plans.iter().copied().map(rope), 0);
    let tokens = rope.size()[0] / plans.len() as i64;
    let spans = plans.iter().map(|&plan| Span { role: role(plan), tokens }).collect();
    Sequence { dit, spans, rope }
}
