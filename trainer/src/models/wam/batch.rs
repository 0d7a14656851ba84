//! Windows of real play, as the model takes them.

use playtrace_loader::ActionLayout;
use playtrace_schemas::Mode;
use playtrace_torch::upload;
use tch::{Kind, Tensor};

use super::{
    action::Action,
    cycle::{Cycle, Observer},
    history::History,
    model::Wam,
    window::{self, BLOCK, BLOCKS, FRAMES, PLANS, STATES},
};
use crate::nn::map_tensors;

/// What a window has besides its own frames. Each is `None` if the model does without it.
#[derive(Default)]
pub struct Conditions {
    /// `[B, text]`: the embedding of the task.
    pub task: Option<Tensor>,
    /// `[B, STATES, features]`: the game's state at each step.
    pub state: Option<Tensor>,
    /// `[B, 12 S, C, h, w]`: the latents of the frames of the S cycles before it.
    pub past: Option<Tensor>,
    /// `[B]`: how many of those cycles there really were.
    pub cycles: Option<Tensor>,
}

impl Conditions {
    pub const NAMES: [&str; 4] = ["task", "state", "past", "cycles"];

    pub fn from_parts([task, state, past, cycles]: [Option<Tensor>; 4]) -> Self {
        Self { task, state, past, cycles }
    }

    /// Returns the fields in the order of [`Self::NAMES`].
    pub fn parts(&self) -> [Option<&Tensor>; 4] {
        [&self.task, &self.state, &self.past, &self.cycles].map(Option::as_ref)
    }

    pub fn map(&self, change: impl Fn(&Tensor) -> Tensor) -> Self {
        Self::from_parts(self.parts().map(|part| part.map(&change)))
    }
}

pub struct Batch {
    /// `[B, 1 + BLOCKS, T, values]`: the window's latents.
    pub tokens: Tensor,
    /// Bytes `[B, PLANS, H, W, 3]`: the newest frame of each plan, for a stem.
    pub newest: Option<Tensor>,
    /// `[B, BLOCKS, BLOCK, dimensions]`, each normalised for its own mode.
    pub actions: Tensor,
    /// `[B, BLOCKS, BLOCK, 1]`, as by [`window::mode_number`].
    pub modes: Tensor,
    /// `[B, BLOCKS, BLOCK, 1]`: 1 where the mouse's motion is known, and 0 elsewhere.
    pub has_motion: Tensor,
    pub task: Option<Tensor>,
    pub state: Option<Tensor>,
    /// The cycles before each window, `[B, S, BLOCKS, T, values]` and oldest first, and how many of
    /// the newest are real, `[B]`.
    pub segments: Option<(Tensor, Tensor)>,
}

map_tensors!(Batch { tokens, newest, actions, modes, has_motion, task, state, segments });

/// The `actions`, `modes` and `has_motion` of a [`Batch`], on the CPU.
pub struct ActionBatch([Tensor; 3]);

impl ActionBatch {
    /// Normalises the raw actions of some windows, which follow each other in `steps`.
    pub fn new(steps: impl Iterator<Item = Action>, layout: &ActionLayout) -> Self {
        let mut actions = Vec::new();
        let mut modes = Vec::new();
        let mut with_motion = Vec::new();
        for Action { values: mut action, has_motion, mode } in steps {
            with_motion.push(f32::from(has_motion));
            layout.normalise(&mut action, mode.unwrap_or(Mode::Gameplay));
            actions.extend(action);
            modes.push(window::mode_number(mode));
        }
        let by_block = |values: &[f32], width: usize| {
            Tensor::from_slice(values).view([-1, BLOCKS as i64, BLOCK as i64, width as i64])
        };
        Self([
            by_block(&actions, layout.dimensions()),
            by_block(&modes, 1),
            by_block(&with_motion, 1),
        ])
    }
}

impl Wam {
    /// Builds a batch on the model's device from the frames' `latents`, window after window.
    pub fn batch(
        &self,
        latents: &Tensor,
        newest: Option<Tensor>,
        actions: &ActionBatch,
        conditions: &Conditions,
    ) -> Batch {
        let stride = self.config.model.frame_stride;
        let upload = |tensor: &Tensor| upload(tensor, self.params.device);
        let [actions, modes, has_motion] = actions.0.each_ref().map(upload);
        let latents = upload(latents).unflatten(0, [-1, FRAMES as i64]);
        let Conditions { task, state, past, cycles } = conditions.map(upload);
        let segments = past.zip(cycles).map(|(past, cycles)| {
            let frames = Tensor::cat(&[past, latents.narrow(1, 0, 1)], 1);
            (window::to_segments(&frames, stride), cycles.to_kind(Kind::Int64))
        });
        Batch {
            tokens: window::to_tokens(&latents, stride),
            newest: newest.map(|frames| upload(&frames).unflatten(0, [-1, PLANS as i64])),
            actions,
            modes,
            has_motion,
            task,
            state,
            segments,
        }
    }

    /// Encodes all the history that a batch has.
    pub(super) fn encode_history(&self, batch: &Batch) -> Option<History> {
        let (encoder, (segments, counts)) = self.history.as_ref().zip(batch.segments.as_ref())?;
        Some(encoder.forward(&encoder.pool(segments), counts))
    }

    /// Goes through a batch's cycle as play would, and calls `plan` with each plan's number.
    pub fn map_plans<T>(&self, batch: &Batch, mut plan: impl FnMut(usize, &Cycle) -> T) -> Vec<T> {
        let _no_gradient = tch::no_grad_guard();
        let mut observer = Observer::new(self, batch.task.as_ref());
        observer.begin_cycle(self.encode_history(batch));
        let next = |(index, steps): (usize, usize)| {
            let frame = batch.newest.as_ref().map(|frames| frames.select(1, index as i64));
            let state = batch.state.as_ref().map(|state| state.narrow(1, 0, steps as i64));
            let latent = batch.tokens.narrow(1, index as i64, 1);
            observer.observe(self, &latent, frame.as_ref(), state.as_ref());
            plan(index, observer.cycle())
        };
        (1..=STATES).step_by(BLOCK).enumerate().map(next).collect()
    }
}
