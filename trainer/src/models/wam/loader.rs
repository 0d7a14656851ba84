//! Loads GameWAM's micro-batches: the windows, their history, their conditions and their noise.

use anyhow::Result;
use playtrace_loader::{Dataset, Draw, Position};
use playtrace_schemas::corpus::InputSource;
use playtrace_torch::upload;
use tch::{Kind, Tensor};

use super::{
    ActionBatch, Batch, Conditions, Totals, TrainingNoise, Wam,
    action::Action,
    autoencoder::Autoencoder,
    config::Config,
    run::Manifest,
    window::{
        self, BLOCK, CYCLE_FRAMES, CYCLE_STEPS, FRAMES, FRAMES_PER_LATENT, STATES, STEPS_PER_FRAME,
    },
};
use crate::{
    data::{WindowSource, pictures},
    nn::{
        MapTensors, map_tensors,
        random::{Purpose, stream},
    },
    run::RunManifest,
    train::{frame_cache::FrameCache, job::MicroBatch},
};

pub struct Loader<'a> {
    pub manifest: &'a Manifest,
    pub source: WindowSource<'a>,
    /// Without a cache, each window is decoded as it is drawn.
    pub cache: Option<FrameCache>,
    /// A row for each of the mixture's tasks.
    pub tasks: Option<Tensor>,
}

pub struct CpuBatch {
    /// `[B, frames, …]`: each window's history and then its own frames, as cached latents or pixels.
    pub frames: Tensor,
    /// The pixels of each plan's newest frame, if the model has a stem and `frames` are latents.
    pub newest: Option<Tensor>,
    pub actions: ActionBatch,
    pub conditions: Conditions,
    pub noise: TrainingNoise,
    pub totals: Totals,
}

/// A micro-batch on the device.
pub struct Input {
    pub batch: Batch,
    pub noise: TrainingNoise,
    /// These are from [`Totals::divisors`].
    pub totals: Tensor,
}

map_tensors!(Input { batch, noise, totals });

impl Loader<'_> {
    pub fn load(&self, MicroBatch { update, examples }: MicroBatch) -> Result<CpuBatch> {
        let Self { manifest, source, cache, tasks } = self;
        let Manifest { header, config, layout, .. } = manifest;
        let dataset = source.dataset;

        // The losses are means over the whole update, so all of its windows are counted.
        let count = manifest.global_batch() as u64;
        let indices = (update - 1) * count..update * count;
        let all: Vec<Draw> = indices.clone().map(|index| source.draw(header.seed, index)).collect();
        let mut totals = Totals::default();
        for draw in &all {
            let rows = &dataset.episodes[draw.start.episode].rows[draw.start.step..];
            totals.count(config, cycles_before(draw, config), |step| rows[step].mode.is_some());
        }

        let draws = &all[examples.clone()];
        let starts = || draws.iter().map(|draw| draw.start);
        let with_past = |draw| past_steps(draw, config).chain(window::frame_steps(draw.start));
        let frame_steps: Vec<Position> = draws.iter().flat_map(with_past).collect();
        let frames = match cache {
            Some(cache) => cache.latents.gather(dataset, &frame_steps)?,
            None => pictures(dataset, &frame_steps, config.picture)?,
        };
        let plan_steps: Vec<Position> = starts().flat_map(window::plan_steps).collect();
        let pixels = cache.as_ref().and_then(|cache| cache.pixels.as_ref());
        let steps = starts().flat_map(|start| start.onward(window::ACTIONS));

        let mut update_random = stream(header.seed, Purpose::ModelBatch, update);
        let windows = draws.iter().zip(indices.skip(examples.start)).map(|(draw, index)| {
            (stream(header.seed, Purpose::Window, index), cycles_before(draw, config))
        });
        let mut noise =
            TrainingNoise::draw(config, manifest.shape(), &mut update_random, windows.collect());
        noise.hide_actions(config, |window, block| {
            let mut steps = draws[window].start.onward((block + 1) * BLOCK).skip(block * BLOCK);
            steps.any(|step| dataset.row(step).input == InputSource::Missing)
        });
        Ok(CpuBatch {
            frames: frames.unflatten(0, [draws.len() as i64, -1]),
            newest: pixels.map(|pixels| pixels.gather(dataset, &plan_steps)).transpose()?,
            actions: ActionBatch::new(
                steps.map(|step| Action::from_step(step, dataset, layout)),
                layout,
            ),
            conditions: conditions(dataset, draws, manifest, tasks.as_ref()),
            noise,
            totals,
        })
    }
}

impl CpuBatch {
    /// Moves the batch to the model's device, and encodes its frames there if they were not cached.
    pub fn upload(mut self, model: &Wam, autoencoder: &Autoencoder) -> Input {
        let mut frames = upload(&self.frames, model.params.device);
        let past = frames.size()[1] - FRAMES as i64;
        if frames.kind() == Kind::Uint8 {
            let newest =
                frames.slice(1, past, past + CYCLE_FRAMES as i64, FRAMES_PER_LATENT as i64);
            self.newest = Some(newest.flatten(0, 1));
            // These latents are rounded as the cache's are.
            let latents = autoencoder.encode(&frames.flatten(0, 1)).to_kind(Kind::Half);
            frames = latents.unflatten(0, [frames.size()[0], -1]);
        }
        let part = |first, count| frames.narrow(1, first, count).to_kind(Kind::Float);
        self.conditions.past = (past > 0).then(|| part(0, past));
        let latents = part(past, FRAMES as i64).flatten(0, 1);
        let batch = model.batch(&latents, self.newest, &self.actions, &self.conditions);
        let (noise, totals) = (self.noise, self.totals.divisors()).upload(model.params.device);
        Input { batch, noise, totals }
    }
}

/// Returns every condition but `past`, for windows whose tasks are rows of `tasks`.
pub fn conditions(
    dataset: &Dataset,
    draws: &[Draw],
    Manifest { config, state, .. }: &Manifest,
    tasks: Option<&Tensor>,
) -> Conditions {
    let per_window = |number: &dyn Fn(&Draw) -> usize| {
        Tensor::from_slice(&Vec::from_iter(draws.iter().map(|draw| number(draw) as i64)))
    };
    let steps = draws.iter().flat_map(|draw| draw.start.onward(STATES));
    let state: Vec<f32> = steps.flat_map(|step| state.of_step(dataset, step)).collect();
    Conditions {
        task: tasks.map(|tasks| tasks.index_select(0, &per_window(&|draw| draw.task))),
        state: (!state.is_empty())
            .then(|| Tensor::from_slice(&state).view([draws.len() as i64, STATES as i64, -1])),
        cycles: (config.segments() > 0).then(|| per_window(&|draw| cycles_before(draw, config))),
        past: None,
    }
}

/// Returns how many cycles of history a window really has.
fn cycles_before(draw: &Draw, config: &Config) -> usize {
    ((draw.start.step - draw.earliest) / CYCLE_STEPS).min(config.segments())
}

/// Returns the steps whose frames are a window's history. The oldest real frame fills the cycles
/// that the window lacks, which the model never reads.
pub fn past_steps(draw: &Draw, config: &Config) -> impl Iterator<Item = Position> + use<> {
    let start = draw.start;
    let reach = cycles_before(draw, config) * CYCLE_STEPS;
    let back = (1..=config.segments() * CYCLE_FRAMES).rev().map(|frames| frames * STEPS_PER_FRAME);
    back.map(move |steps| Position { step: start.step - steps.min(reach), ..start })
}
