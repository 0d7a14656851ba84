//! From a pass's places in the order of windows to what the model learns from.

use anyhow::Result;
use playtrace_loader::{Draw, Position};
use playtrace_torch::upload;
use tch::{Kind, Tensor};

use crate::{
    data::{Data, conditions, cycles_before, frame_cache::FrameCache, past_steps, pictures},
    models::wam::{
        Actions, Batch, Chance, Conditions, Totals, Wam,
        autoencoder::Autoencoder,
        held_out::Action,
        window::{self, CYCLE_FRAMES, FRAMES, FRAMES_PER_LATENT},
    },
    nn::random::{Purpose, stream},
    run::Manifest,
    train::fit::Pass,
};

pub struct Supply<'a> {
    pub manifest: &'a Manifest,
    pub data: &'a Data,
    /// Without one, each window is decoded as it is drawn.
    pub cache: Option<FrameCache>,
    /// A row for each of the mixture's tasks.
    pub tasks: Option<Tensor>,
}

/// All that can be done for a pass on the CPU.
pub struct Prepared {
    /// `[B, frames, …]`: each window's past, and then its own. They are cached latents, or pixels.
    frames: Tensor,
    /// With a cache, for a stem.
    newest: Option<Tensor>,
    actions: Actions,
    conditions: Conditions,
    chance: Chance,
    totals: Totals,
}

impl Supply<'_> {
    pub fn prepare(&self, Pass { step, examples }: Pass) -> Result<Prepared> {
        let Self { manifest, data: Data { dataset, mixture, .. }, cache, tasks } = self;
        let (config, layout, seed) = (&manifest.config, &manifest.layout, manifest.header.seed);
        let count = manifest.windows_per_step() as u64;
        let places = (step - 1) * count..step * count;
        let draw = |place| mixture.draw(place, |epoch| stream(seed, Purpose::Order, epoch));
        let (all, mut totals) =
            (places.clone().map(draw).collect::<Vec<Draw>>(), Totals::default());
        for draw in &all {
            let rows = &dataset.episodes[draw.start.episode].rows[draw.start.step..];
            totals.count(config, cycles_before(draw, config), |step| rows[step].mode.is_some());
        }

        let draws = &all[examples.clone()];
        let of_window =
            |(draw, place)| (stream(seed, Purpose::Window, place), cycles_before(draw, config));
        let windows = draws.iter().zip(places.skip(examples.start)).map(of_window).collect();
        let starts = || draws.iter().map(|draw| draw.start);
        let with_past = |draw| past_steps(draw, config).chain(window::frame_steps(draw.start));
        let seen: Vec<Position> = draws.iter().flat_map(with_past).collect();
        let frames = match cache {
            Some(cache) => cache.latents.gather(dataset, &seen)?,
            None => pictures(dataset, &seen, config.picture)?,
        };
        let newest: Vec<Position> = starts().flat_map(window::plan_steps).collect();
        let pixels = cache.as_ref().and_then(|cache| cache.pixels.as_ref());
        let steps = starts().flat_map(|start| start.onward(window::ACTIONS));
        let mut shared = stream(seed, Purpose::ModelBatch, step);
        Ok(Prepared {
            frames: frames.unflatten(0, [draws.len() as i64, -1]),
            newest: pixels.map(|pixels| pixels.gather(dataset, &newest)).transpose()?,
            actions: Actions::of(steps.map(|at| Action::at(at, dataset, layout)), layout),
            conditions: conditions(dataset, draws, manifest, tasks.as_ref()),
            chance: Chance::draw((config, manifest.shape()), &mut shared, windows),
            totals,
        })
    }
}

impl Prepared {
    /// On the model's device.
    pub fn finish(self, model: &Wam, autoencoder: &Autoencoder) -> (Batch, Chance, Totals) {
        let (device, mut newest) = (model.params.device, self.newest);
        let (mut frames, own) = (upload(&self.frames, device), FRAMES as i64);
        let [windows, past] = [frames.size()[0], frames.size()[1] - own];
        if frames.kind() == Kind::Uint8 {
            let of_plans =
                frames.slice(1, past, past + CYCLE_FRAMES as i64, FRAMES_PER_LATENT as i64);
            newest = Some(of_plans.flatten(0, 1));
            // Rounded as the cache's are.
            let latents = autoencoder.encode(&frames.flatten(0, 1)).to_kind(Kind::Half);
            frames = latents.unflatten(0, [windows, -1]);
        }
        let part = |first, count| frames.narrow(1, first, count).to_kind(Kind::Float);
        let conditions = Conditions { past: (past > 0).then(|| part(0, past)), ..self.conditions };
        let batch =
            model.batch((&part(past, own).flatten(0, 1), newest), &self.actions, &conditions);
        (batch, self.chance.to(device), self.totals)
    }
}
