//! The windows of real play that GameWAM is evaluated on. A run stores some, so it needs no corpus.

use std::{ops::Range, path::Path};

use anyhow::Result;
use playtrace_loader::{ActionLayout, Dataset, Draw, MOTION_AXES, Position, Span, Windows};
use playtrace_schemas::corpus::InputSource;
use playtrace_util::progress::Progress;
use tch::{Device, Kind, Tensor};

use super::{
    ActionBatch, Batch, Conditions,
    action::Action,
    autoencoder::Autoencoder,
    loader::{conditions, past_steps},
    run::{Manifest, Run, Trained},
    window::{self, ACTIONS, CYCLE_FRAMES, FRAMES_PER_LATENT, STEPS},
};
use crate::{
    data::pictures,
    nn::tensors::{self, TensorFile},
};

const NAMES: [&str; 3] = ["frames", "actions", "modes"];

pub struct HeldOut {
    /// Bytes, `[N, FRAMES, H, W, 3]`.
    pub frames: Tensor,
    /// `[N, 1 + ACTIONS, dimensions]` in raw units, with NaN for unknown motion. The first is the
    /// step before the window, which only a baseline uses; unless that step was logged, it is idle.
    actions: Tensor,
    /// `[N, 1 + ACTIONS]`, as [`window::mode_number`] gives them.
    modes: Tensor,
    conditions: Conditions,
}

impl HeldOut {
    /// Returns `None` if no window fits in `spans`.
    pub fn collect(
        run: &Run,
        dataset: &Dataset,
        spans: &[Span],
        limit: usize,
        autoencoder: &Autoencoder,
        progress: &dyn Progress,
    ) -> Result<Option<Self>> {
        let Manifest { config, layout, text, .. } = &run.manifest;
        let starts = Windows::within(spans, STEPS).spread(limit);
        if starts.is_empty() {
            return Ok(None);
        }
        let mut actions = Vec::new();
        let mut modes = Vec::new();
        for &start in &starts {
            let previous = dataset.episodes[start.episode].rows[..start.step].last();
            let before = usize::from(previous.is_some_and(|row| row.input == InputSource::Logged));
            if before == 0 {
                actions.extend(layout.idle());
                modes.push(window::mode_number(None));
            }
            for at in (Position { step: start.step - before, ..start }).onward(before + ACTIONS) {
                let mut action = layout.raw(dataset, at);
                if !dataset.row(at).has_motion {
                    action[..MOTION_AXES].fill(f32::NAN);
                }
                actions.extend(action);
                modes.push(window::mode_number(dataset.row(at).mode));
            }
        }

        let tasks =
            Vec::from_iter(starts.iter().map(|at| dataset.episodes[at.episode].task.clone()));
        let tasks =
            text.as_ref().map(|text| text.embed(&tasks, &run.tasks(), progress)).transpose()?;
        let draw = |(task, &start)| Draw { start, earliest: 0, task };
        let draws: Vec<Draw> = starts.iter().enumerate().map(draw).collect();
        let mut conditions = conditions(dataset, &draws, &run.manifest, tasks.as_ref());
        let count = starts.len() as i64;
        let past: Vec<_> = draws.iter().flat_map(|draw| past_steps(draw, config)).collect();
        if !past.is_empty() {
            let latents = autoencoder.encode(&pictures(dataset, &past, config.picture)?);
            conditions.past = Some(latents.to(Device::Cpu).unflatten(0, [count, -1]));
        }

        let frame_steps: Vec<_> = starts.into_iter().flat_map(window::frame_steps).collect();
        Ok(Some(Self {
            frames: pictures(dataset, &frame_steps, config.picture)?.unflatten(0, [count, -1]),
            actions: Tensor::from_slice(&actions).view([count, 1 + ACTIONS as i64, -1]),
            modes: Tensor::from_slice(&modes).view([count, -1]),
            conditions,
        }))
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        let own = NAMES.into_iter().zip([&self.frames, &self.actions, &self.modes].map(Some));
        let all = own.chain(Conditions::NAMES.into_iter().zip(self.conditions.parts()));
        let named = all.filter_map(|(name, part)| Some((name.into(), part?.shallow_clone())));
        tensors::save(path, &named.collect::<Vec<_>>())
    }

    pub fn load(path: &Path) -> Result<Self> {
        let file = TensorFile::open(path)?;
        let [frames, actions, modes] = NAMES.map(|name| file.get(name));
        let conditions = Conditions::from_parts(Conditions::NAMES.map(|name| file.optional(name)));
        Ok(Self { frames: frames?, actions: actions?, modes: modes?, conditions })
    }

    pub fn len(&self) -> i64 {
        self.frames.size()[0]
    }

    /// Returns one window's actions, beginning with that of the step before it.
    pub fn steps(&self, window: i64) -> Vec<Action> {
        let action = |(values, mode): (&[f32], f32)| Action {
            values: values.iter().map(|&value| if value.is_nan() { 0.0 } else { value }).collect(),
            has_motion: !values[0].is_nan(),
            mode: window::mode_from_number(mode),
        };
        let values = tensors::values(&self.actions.get(window));
        let modes = tensors::values(&self.modes.get(window));
        values.chunks(values.len() / modes.len()).zip(modes).map(action).collect()
    }

    pub fn batch(&self, windows: Range<i64>, trained: &Trained, layout: &ActionLayout) -> Batch {
        let chosen = |all: &Tensor| all.slice(0, windows.start, windows.end, 1);
        let frames = chosen(&self.frames);
        let newest =
            frames.slice(1, 0, CYCLE_FRAMES as i64, FRAMES_PER_LATENT as i64).flatten(0, 1);
        let latents = trained.autoencoder.encode(&frames.flatten(0, 1));
        let steps = windows.clone().flat_map(|window| self.steps(window).split_off(1));
        let conditions = self.conditions.map(|part| chosen(part).to_kind(Kind::Float));
        let actions = ActionBatch::new(steps, layout);
        trained.model.batch(&latents, Some(newest), &actions, &conditions)
    }
}
