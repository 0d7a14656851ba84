//! Windows of real play to judge a model by. A run keeps some, so it needs no corpus to be judged.

use std::{ops::Range, path::Path};

use anyhow::Result;
use playtrace_loader::{ActionLayout, Dataset, Draw, MOTION_AXES, Position, Row, Span, Windows};
use playtrace_schemas::Mode;
use playtrace_util::progress::Progress;
use tch::{Device, Kind, Tensor};

use crate::{
    data::{conditions, past_steps},
    models::wam::{
        Actions, Batch, Conditions,
        autoencoder::Autoencoder,
        window::{self, ACTIONS, CYCLE_FRAMES, FRAMES, FRAMES_PER_LATENT, STEPS},
    },
    nn::tensors::{self, TensorFile},
    run::{Manifest, Run, Trained},
};

const NAMES: [&str; 3] = ["frames", "actions", "modes"];

pub struct HeldOut {
    /// Bytes, `[N, FRAMES, side, side, 3]`.
    pub frames: Tensor,
    /// `[N, 1 + ACTIONS, dimensions]` in raw units, with NaN for unknown motion. The first is the step before the window, which
    /// only a baseline uses; at the start of an episode, that is a step with no input.
    actions: Tensor,
    /// `[N, 1 + ACTIONS]`, as by [`window::mode_number`].
    modes: Tensor,
    conditions: Conditions,
}

impl HeldOut {
    /// `None` if no window fits in `spans`.
    pub fn collect(
        run: &Run,
        dataset: &Dataset,
        spans: &[Span],
        autoencoder: &Autoencoder,
        progress: &dyn Progress,
    ) -> Result<Option<Self>> {
        let Manifest { config, layout, text, .. } = &run.manifest;
        let starts = Windows::within(spans, STEPS).spread(config.eval_windows);
        if starts.is_empty() {
            return Ok(None);
        }
        let (mut actions, mut modes) = (Vec::new(), Vec::new());
        for &start in &starts {
            let before = start.step.min(1);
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
        let pictures = |steps: &[Position]| crate::data::pictures(dataset, steps, config.picture);
        let tasks: Vec<_> =
            starts.iter().map(|at| dataset.episodes[at.episode].task.clone()).collect();
        let tasks =
            text.as_ref().map(|text| text.vectors(&tasks, &run.tasks(), progress)).transpose()?;
        let draw = |(task, &start)| Draw { start, earliest: 0, task };
        let draws: Vec<Draw> = starts.iter().enumerate().map(draw).collect();
        let frame_steps: Vec<_> = starts.iter().copied().flat_map(window::frame_steps).collect();
        let count = starts.len() as i64;
        let past: Vec<_> = draws.iter().flat_map(|draw| past_steps(draw, config)).collect();
        let past = (!past.is_empty()).then(|| pictures(&past)).transpose()?;
        let past = past
            .map(|frames| autoencoder.encode(&frames).to(Device::Cpu).unflatten(0, [count, -1]));
        Ok(Some(Self {
            frames: pictures(&frame_steps)?.unflatten(0, [count, FRAMES as i64]),
            actions: Tensor::from_slice(&actions).view([count, 1 + ACTIONS as i64, -1]),
            modes: Tensor::from_slice(&modes).view([count, -1]),
            conditions: Conditions {
                past,
                ..conditions(dataset, &draws, &run.manifest, tasks.as_ref())
            },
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

    /// One window's steps, beginning with the one before it.
    pub fn steps(&self, window: i64) -> Vec<Action> {
        let (values, modes) =
            (tensors::values(&self.actions.get(window)), tensors::values(&self.modes.get(window)));
        let steps = values.chunks(values.len() / modes.len()).zip(modes);
        steps
            .map(|(values, mode)| Action {
                values: values
                    .iter()
                    .map(|&value| if value.is_nan() { 0.0 } else { value })
                    .collect(),
                has_motion: !values[0].is_nan(),
                mode: window::numbered_mode(mode),
            })
            .collect()
    }

    pub fn batch(&self, windows: Range<i64>, trained: &Trained, layout: &ActionLayout) -> Batch {
        let chosen = |all: &Tensor| all.slice(0, windows.start, windows.end, 1);
        let frames = chosen(&self.frames);
        let newest =
            frames.slice(1, 0, CYCLE_FRAMES as i64, FRAMES_PER_LATENT as i64).flatten(0, 1);
        let latents = trained.autoencoder.encode(&frames.flatten(0, 1));
        let steps = windows.clone().flat_map(|window| self.steps(window).split_off(1));
        let conditions = self.conditions.map(|part| chosen(part).to_kind(Kind::Float));
        let actions = Actions::of(steps, layout);
        trained.model.batch((&latents, Some(newest)), &actions, &conditions)
    }
}

/// One step's action in raw units, as by [`ActionLayout::raw`].
#[derive(Clone, Debug)]
pub struct Action {
    pub values: Vec<f32>,
    /// False if the mouse's motion is unknown, and `values` has 0 for it.
    pub has_motion: bool,
    pub mode: Option<Mode>,
}

impl Action {
    pub fn at(at: Position, dataset: &Dataset, layout: &ActionLayout) -> Self {
        let Row { has_motion, mode, .. } = *dataset.row(at);
        Self { values: layout.raw(dataset, at), has_motion, mode }
    }

    /// From what the model gave for some steps.
    pub fn decoded(actions: &Tensor, is_gui: &Tensor, layout: &ActionLayout) -> Vec<Self> {
        let decode = |(values, is_gui): (&[f32], f32)| {
            let (mut values, mode) = (values.to_vec(), Mode::gui_if(is_gui > 0.0));
            layout.denormalise(&mut values, mode);
            Self { values, has_motion: true, mode: Some(mode) }
        };
        let actions = tensors::values(actions);
        actions.chunks(layout.dimensions()).zip(tensors::values(is_gui)).map(decode).collect()
    }
}
