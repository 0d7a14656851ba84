//! The network and its forward pass.

use playtrace_schemas::{Mode, PerMode};
use tch::{Device, Kind, Tensor};

use super::{
    Batch,
    attention::{Rotations, joined},
    context::Context,
    history::{History, Recall},
    pass::{Part, Role, Shown, Sight},
    stem::Stem,
    stream::{Hidden, Stream, Told, modulate, parts},
    window::{self, BLOCK, PLANS},
};
use crate::{
    config::Config,
    nn::{
        checkpoint::Tape,
        params::{Linear, Params, layer_norm},
        random::{self, Purpose},
    },
};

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
    pub rotations: Rotations,
    pub context: Context,
    pub stem: Option<Stem>,
    pub video: Stream,
    pub action: Stream,
    video_offset: Tensor,
    video_head: Linear,
    video_skips: Linear,
    gameplay_head: Linear,
    gui_head: Option<Linear>,
    router: Router,
}

/// All that a plan is given. Past actions and modes are never among it, nor is any prediction.
pub struct Cycle {
    /// For each layer: history, and then each latent.
    pub cache: Vec<Vec<Shown>>,
    pub sight: Sight,
    pub task: Option<Tensor>,
    /// The task and the state so far.
    pub context: Option<Tensor>,
    /// `[B, 1, T, values]`, as by [`window::newest_frame`].
    pub anchor: Tensor,
    latents: usize,
}

/// The blocks of one plan or more, `[B, blocks, T, values]`, at the noise levels `[B, blocks]`.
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
    pub fn routed(&self, is_gui: &Tensor) -> Tensor {
        self.action.gui.where_self(is_gui, &self.action.gameplay)
    }
}

impl Wam {
    pub fn new(config: &Config, shape: Shape, seed: u64, device: Device) -> Self {
        let random = random::stream(seed, Purpose::ModelWeights, 0);
        Self::of(Params::new(device, random), config, shape)
    }

    /// With weights that are yet to be loaded.
    pub fn blank(config: &Config, shape: Shape, device: Device) -> Self {
        Self::of(Params::blank(device), config, shape)
    }

    fn of(mut params: Params, config: &Config, shape: Shape) -> Self {
        let (device, [side, values]) = (params.device, config.latent());
        let (model, p) = (&config.model, &mut params);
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
        self.config.blocks_per_plan()
    }

    /// `task` is `[B, text]`, and all zero for none.
    pub fn begin(&self, task: Option<&Tensor>, recall: Option<&Recall>) -> Cycle {
        let mut cycle = Cycle {
            cache: self.video.layers.iter().map(|_| Vec::new()).collect(),
            sight: self.sight(recall),
            task: self.context.of_task(task),
            context: None,
            anchor: Tensor::new(),
            latents: 0,
        };
        if let Some(recall) = recall {
            cycle.add(self.enter_history(recall, cycle.task.as_ref()));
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
        let frames = frame.map(|frame| frame.unsqueeze(1));
        let seen = (latent, &cycle.anchor, frames.as_ref());
        cycle.add(self.enter_latents(cycle.latents, seen, cycle.task.as_ref()));
        cycle.context = self.context.of_plan(cycle.task.as_ref(), state);
        cycle.latents += 1;
    }

    /// For the plan that begins at the newest latent. The joint mask needs `video`.
    pub fn predict(&self, cycle: &Cycle, action: &Noisy, video: Option<&Noisy>) -> Output {
        let (plans, anchor) = ([cycle.latents - 1], &cycle.anchor);
        let told = || told(cycle.context.as_ref(), [0]);
        let mut parts = vec![self.enter_action(&plans, action, told())];
        parts.extend(video.map(|video| self.enter_video(&plans, (video, anchor), told())));
        cycle.sight.pass(&cycle.cache, &mut parts);
        let video = video.map(|video| self.video_velocity(&parts[1].hidden, video, anchor));
        self.output(&parts[0].hidden, video)
    }

    /// What [`Self::predict`] would give in each plan, side by side. `video` is of some of the plans.
    pub fn predict_window<'a>(
        &'a self,
        (batch, recall): (&Batch, Option<&Recall>),
        action: &Noisy,
        video: Option<(&Noisy, &[usize])>,
        tape: &mut Tape<'a>,
    ) -> Output {
        let task = self.context.of_task(batch.task.as_ref());
        let context = self.context.of_plan(task.as_ref(), batch.state.as_ref());
        let states_a_plan = if self.shape.state > 0 && batch.state.is_some() { BLOCK } else { 0 };
        let unseen = |plan: &usize| (PLANS - 1 - plan) * states_a_plan;
        let told = |plans: &[usize]| told(context.as_ref(), plans.iter().map(unseen));
        let latents = batch.tokens.narrow(1, 0, PLANS as i64);
        let anchors = window::newest_frame(&latents);
        let video = video.map(|(video, plans)| {
            let each = plans.iter().flat_map(|&plan| vec![plan as i64; self.blocks_per_plan()]);
            let each: Vec<Tensor> = each.map(|plan| anchors.narrow(1, plan, 1)).collect();
            (video, plans, joined(&each, 1))
        });

        let mut parts = Vec::from_iter(recall.map(|it| self.enter_history(it, task.as_ref())));
        let seen = (&latents, &anchors, batch.newest.as_ref());
        parts.push(self.enter_latents(0, seen, task.as_ref()));
        let (all_plans, known) = (Vec::from_iter(0..PLANS), parts.len());
        parts.push(self.enter_action(&all_plans, action, told(&all_plans)));
        if let Some((video, plans, anchors)) = &video {
            parts.push(self.enter_video(plans, (video, anchors), told(plans)));
        }
        self.sight(recall).pass_on(tape, &mut parts);
        let video = video.map(|(video, _, anchors)| {
            self.video_velocity(&parts[known + 1].hidden, video, &anchors)
        });
        self.output(&parts[known].hidden, video)
    }

    /// Of a window's `blocks`, `[B, BLOCKS, …]`, those of each of `plans`, side by side.
    pub fn of_plans(&self, blocks: &Tensor, plans: &[usize]) -> Tensor {
        let of_plan = |&plan: &usize| blocks.narrow(1, plan as i64, self.blocks_per_plan() as i64);
        joined(&plans.iter().map(of_plan).collect::<Vec<_>>(), 1)
    }

    fn sight(&self, recall: Option<&Recall>) -> Sight {
        Sight { mask: self.config.model.mask, history: recall.map(Recall::mask) }
    }

    fn enter_history(&self, recall: &Recall, task: Option<&Tensor>) -> Part<'_> {
        self.enter_known(vec![Role::History], recall.tokens.unsqueeze(1), None, task)
    }

    /// GameWAM starts from a video model that can already copy a scene forward, which minutes of
    /// training cannot teach. So each token also carries its anchor: the newest frame that it may see.
    fn enter_latents(
        &self,
        first: usize,
        (latents, anchors, frames): (&Tensor, &Tensor, Option<&Tensor>),
        task: Option<&Tensor>,
    ) -> Part<'_> {
        let mut tokens = self.video.embed(&Tensor::cat(&[latents, anchors], 3));
        if let Some((stem, frames)) = self.stem.as_ref().zip(frames) {
            tokens += stem.apply(frames);
        }
        let count = latents.size()[1] as usize;
        let roles = (first..first + count).map(Role::Latent).collect();
        self.enter_known(roles, tokens, Some(self.rotations.of_latents(first, count)), task)
    }

    /// What is known is video at σ = 0. It sees the task, and no state.
    fn enter_known(
        &self,
        roles: Vec<Role>,
        tokens: Tensor,
        rotations: Option<Tensor>,
        task: Option<&Tensor>,
    ) -> Part<'_> {
        let sigma = Tensor::zeros([1, 1], (Kind::Float, self.params.device));
        let hidden = self.video.enter(tokens, &sigma, rotations, told(task, [0]));
        Part { stream: &self.video, roles, hidden }
    }

    fn enter_action(&self, plans: &[usize], noisy: &Noisy, told: Option<Told>) -> Part<'_> {
        let turns = |&plan: &usize| self.rotations.of_blocks(plan, self.blocks_per_plan());
        let rotations = joined(&plans.iter().map(turns).collect::<Vec<_>>(), 0);
        let (stream, roles) = (&self.action, plans.iter().copied().map(Role::Action).collect());
        let hidden = stream.enter(stream.embed(&noisy.values), &noisy.sigma, Some(rotations), told);
        Part { stream, roles, hidden }
    }

    fn enter_video(
        &self,
        plans: &[usize],
        (Noisy { values, sigma }, anchors): (&Noisy, &Tensor),
        told: Option<Told>,
    ) -> Part<'_> {
        let turns = |&plan: &usize| self.rotations.of_latents(plan + 1, self.blocks_per_plan());
        let rotations = joined(&plans.iter().map(turns).collect::<Vec<_>>(), 0);
        let (stream, roles) = (&self.video, plans.iter().copied().map(Role::Video).collect());
        let tokens = stream.embed(&Tensor::cat(&[values, &anchors.expand_as(values)], 3));
        Part { stream, roles, hidden: stream.enter(tokens, sigma, Some(rotations), told) }
    }

    pub fn video_velocity(&self, hidden: &Hidden, noisy: &Noisy, anchor: &Tensor) -> Tensor {
        let [shift, scale] = parts(&(&hidden.time + &self.video_offset), 2);
        let features = modulate(&hidden.tokens, &shift, &scale);
        // Untrained, this is the velocity from pure noise to "nothing changes".
        let [keep_noise, keep_anchor] =
            parts(&(self.video_skips.apply(&features).to_kind(Kind::Float) + 1.0), 3);
        self.video_head.apply(&features) + &noisy.values * keep_noise - anchor * keep_anchor
    }

    pub fn output(&self, Hidden { tokens, .. }: &Hidden, video: Option<Tensor>) -> Output {
        let apply = |head: &Linear| head.apply(tokens).to_kind(Kind::Float);
        let gameplay = apply(&self.gameplay_head);
        let gui = self.gui_head.as_ref().map_or(gameplay.shallow_clone(), apply);
        let gui_logit = self.router.apply(tokens).to_kind(Kind::Float);
        Output { video, action: PerMode { gameplay, gui }, gui_logit }
    }
}

impl Cycle {
    fn add(&mut self, known: Part) {
        let shown = self.sight.pass(&self.cache, &mut [known]);
        self.cache.iter_mut().zip(shown).for_each(|(cache, shown)| cache.extend(shown));
    }
}

/// For runs of tokens that each see all of `context` but its last so many.
pub fn told(context: Option<&Tensor>, unseen: impl IntoIterator<Item = usize>) -> Option<Told> {
    let tokens = context?.shallow_clone();
    let reach = unseen.into_iter().map(|unseen| tokens.size()[1] - unseen as i64).collect();
    Some(Told { tokens, reach })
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
