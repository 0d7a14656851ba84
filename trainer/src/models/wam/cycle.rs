//! The forward pass in play. An [`Observer`] caches the keys and values of what has been seen in a
//! [`Cycle`], and a [`Predictor`] takes a plan's noisy tokens through the layers against that cache.

use tch::Tensor;

use super::{
    attention::{CachedPass, KvCache},
    history::History,
    layer::{Conditioning, Context, LayerContext},
    mask::BlockMask,
    model::{Noisy, Output, Wam},
    window,
};
use crate::nn::{MapTensors, map_tensors};

/// What has been observed so far in a cycle of play.
pub struct Cycle {
    /// The keys and values of the history, and then of each clean latent.
    cache: KvCache,
    mask: BlockMask,
    task_and_state: Option<Tensor>,
    glance: Option<Tensor>,
    /// The newest frame, repeated to fill a latent: `[B, 1, T, values]`.
    pub(super) anchor: Tensor,
    /// The plan that begins at the newest latent.
    plan: usize,
}

map_tensors!(Cycle { cache, mask, task_and_state, glance, anchor; plan });

/// Builds the cycles of one task, latent by latent.
pub struct Observer {
    task: Option<Tensor>,
    /// Clean tokens have the same context in every cycle.
    contexts: Vec<LayerContext>,
    /// The history waits here for the cycle's first latent, and goes through the layers with that.
    history: Option<History>,
    cycle: Option<Cycle>,
}

map_tensors!(Observer { task, contexts, history, cycle });

impl Observer {
    /// `task` is `[B, text]`, and all zero for no task. The first cycle has no history.
    pub fn new(model: &Wam, task: Option<&Tensor>) -> Self {
        let task = model.embed_task(task);
        let contexts = model.video.layer_contexts(&model.clean_context(task.as_ref()));
        Self { task, contexts, history: None, cycle: None }
    }

    pub fn begin_cycle(&mut self, history: Option<History>) {
        self.history = history;
        self.cycle = None;
    }

    /// Adds the next `latent`, `[B, 1, T, values]`, to the cycle. `frame` has the bytes of its last
    /// frame, and `state` has the state of each step of the cycle so far.
    pub fn observe(
        &mut self,
        model: &Wam,
        latent: &Tensor,
        frame: Option<&Tensor>,
        state: Option<&Tensor>,
    ) {
        let history = self.history.take();
        let (plan, cache, mask) = match self.cycle.take() {
            Some(Cycle { plan, cache, mask, .. }) => (plan + 1, Some(cache), mask),
            None => (0, None, model.block_mask(history.as_ref())),
        };
        let anchor = window::newest_frame(latent);
        let frames = frame.map(|frame| frame.unsqueeze(1));
        let newest_state = state.map(|state| state.narrow(1, -1, 1));
        let (stem_tokens, glance) = model.look(frames.as_ref(), newest_state.as_ref());
        let tokens = model.embed_clean(history.as_ref(), latent, &anchor, stem_tokens);
        let sequence = model.clean_sequence(history.is_some(), plan..plan + 1);
        let pass = CachedPass::new(vec![sequence], latent.size()[0], cache.as_ref(), &mask);
        pass.run(&[tokens], |_, layer| self.contexts[layer].share());
        let task_and_state = model.append_state(self.task.as_ref(), state);
        self.cycle = Some(Cycle { cache: pass.cache, mask, task_and_state, glance, anchor, plan });
    }

    pub fn cycle(&self) -> &Cycle {
        self.cycle.as_ref().expect("a latent has been observed")
    }
}

/// Predicts the plan that begins at a cycle's newest latent. It holds all that does not depend on the
/// noisy values, for each of several steps.
pub struct Predictor<'a> {
    model: &'a Wam,
    cycle: &'a Cycle,
    pass: CachedPass<'a>,
    /// These are for the actions, and then for any video.
    contexts: Vec<(Context, Vec<LayerContext>)>,
}

impl<'a> Predictor<'a> {
    /// Each sigma is `[steps, samples, blocks]`, where samples and blocks may be 1 if they share it.
    /// The joint mask requires video.
    pub fn new(
        model: &'a Wam,
        cycle: &'a Cycle,
        samples: i64,
        action_sigma: &Tensor,
        video_sigma: Option<&Tensor>,
    ) -> Self {
        let plan = [cycle.plan];
        let mut sequences = vec![model.action_sequence(&plan)];
        sequences.extend(video_sigma.map(|_| model.video_sequence(&plan)));
        let mut contexts = Vec::new();
        for (sequence, sigma) in sequences.iter().zip([action_sigma].into_iter().chain(video_sigma))
        {
            let conditioning = Conditioning::unmasked(cycle.task_and_state.as_ref());
            let context = sequence.dit.context(sigma, conditioning);
            let layers = sequence.dit.layer_contexts(&context);
            contexts.push((context, layers));
        }
        let pass = CachedPass::new(sequences, samples, Some(&cycle.cache), &cycle.mask);
        Self { model, cycle, pass, contexts }
    }

    /// `action` and `video` are noisy values, `[samples, blocks, T, values]`.
    pub fn predict(&self, step: i64, action: &Tensor, video: Option<&Tensor>) -> Output {
        let Self { model, cycle: Cycle { anchor, glance, .. }, pass, contexts } = self;
        let mut tokens = vec![model.embed_actions(action, glance.as_ref())];
        tokens.extend(video.map(|video| model.embed_video(video, anchor)));
        let mut x = pass.run(&tokens, |sequence, layer| contexts[sequence].1[layer].at_step(step));
        let video = video.map(|video| {
            model.video_velocity(&mut x[1], &contexts[1].0.time.get(step), video, anchor)
        });
        model.output(x[0].tokens(), video)
    }
}

impl Wam {
    /// Predicts once, without gradients, with each block at its own noise level.
    pub fn predict(&self, cycle: &Cycle, action: &Noisy, video: Option<&Noisy>) -> Output {
        let _no_gradient = tch::no_grad_guard();
        let sigma = |noisy: &Noisy| noisy.sigma.unsqueeze(0);
        let samples = action.values.size()[0];
        Predictor::new(self, cycle, samples, &sigma(action), video.map(sigma).as_ref()).predict(
            0,
            &action.values,
            video.map(|video| &video.values),
        )
    }
}
