//! `train`: from corpora to a run.

mod setup;

use std::{
    path::{Path, PathBuf},
    sync::atomic::AtomicBool,
    time::Instant,
};

use anyhow::Result;
use playtrace_loader::{Draw, Position, Windows};
use playtrace_schemas::{
    document::{Document, write_atomically},
    folder::{self, WriteLock},
    progress::Progress,
    run::{Metrics, read_metrics},
};
use rand::RngExt;
use serde::Serialize;
use tch::{Device, Kind, Tensor};

use crate::{
    ChosenDevice,
    autoencoder::{Autoencoder, frames_from},
    data::{Data, conditions},
    fit::{Control, Job},
    frame_cache::FrameCache,
    held_out::HeldOut,
    init::Parent,
    random::{Purpose, stream},
    run::{Manifest, Run},
    text::Text,
    wam::{LOSS_NAMES, Wam, window},
};
use setup::{plan, reopen};

/// When resuming, whatever is left out is as the run has it.
#[derive(Default)]
pub struct TrainOptions {
    pub corpora: Vec<PathBuf>,
    pub out: PathBuf,
    pub preset: Option<String>,
    pub config: Option<PathBuf>,
    pub steps: Option<u64>,
    pub seed: Option<u64>,
    pub resume: bool,
    /// A run to begin from.
    pub init: Option<PathBuf>,
}

#[derive(Debug, Serialize)]
pub struct TrainReport {
    pub run: String,
    pub device: &'static str,
    pub parameters: usize,
    pub steps: u64,
    /// Of the main model, in this command; `None` if there was nothing left to do.
    pub windows_per_second: Option<f64>,
    pub first_metrics: Option<Metrics>,
    pub last_metrics: Option<Metrics>,
}

/// Setting `stop` ends training at the next step, with a checkpoint and an error that says so.
pub fn train(
    options: &TrainOptions,
    device: &ChosenDevice,
    stop: &AtomicBool,
    progress: &dyn Progress,
) -> Result<TrainReport> {
    let control = Control { stop, progress };
    let (run, data) =
        if options.resume { reopen(options, progress)? } else { plan(options, progress)? };
    let _lock = WriteLock::take(&run.folder)?;
    if !options.resume {
        folder::expect_free(&run.folder)?;
    }
    run.manifest.write(&run.folder)?;
    describe(&run.manifest, &data, progress);

    let Manifest { header, config, init, .. } = &run.manifest;
    let model = Wam::new(config, run.manifest.shape(), header.seed, device.device);
    match init.as_ref().filter(|_| !run.checkpoint().exists()) {
        Some(parent) => inherit(&run, Path::new(parent), &model, progress)?,
        None if run.autoencoder().exists() || run.checkpoint().exists() => {}
        None => train_autoencoder(&run, &data, device.device, control)?,
    }
    let autoencoder = Autoencoder::load(&config.autoencoder, &run.autoencoder(), device.device)?;
    let text = run.manifest.text.as_ref();
    let tasks = text.map(|text| text.stored(&run.tasks(), progress)).transpose()?;
    if !run.held_out().exists()
        && let Some(held_out) =
            HeldOut::collect(&run, &data.dataset, &data.partition.held_out, &autoencoder, progress)?
    {
        held_out.save(&run.held_out())?;
    }
    let (cache, dataset) = (run.frame_cache()?, &data.dataset);
    let inputs = Inputs {
        latents: FrameCache::of_latents(&cache, dataset, &autoencoder, config, control)?,
        pixels: (config.model.stem > 0)
            .then(|| FrameCache::of_pixels(&cache, dataset, config, control))
            .transpose()?,
        tasks,
    };

    let started = Instant::now();
    let windows =
        train_model(&run, &data, &inputs, &model, control)? * config.training.batch as u64;
    let metrics = read_metrics(&run.metrics())?;
    Ok(TrainReport {
        run: run.folder.display().to_string(),
        device: device.name(),
        parameters: model.params.count(),
        steps: header.steps,
        windows_per_second: (windows > 0).then(|| windows as f64 / started.elapsed().as_secs_f64()),
        first_metrics: metrics.first().cloned(),
        last_metrics: metrics.last().cloned(),
    })
}

fn describe(manifest: &Manifest, data: &Data, progress: &dyn Progress) {
    progress.note(&data.partition.describe(&data.dataset));
    if data.mixture.clip_share > 0.0 {
        progress.note(&format!("event clips are {:.0}% of that", 100.0 * data.mixture.clip_share));
    }
    if let Some(Text { tasks, encoder, .. }) = &manifest.text {
        progress.note(&format!("tasks: {}, read by {encoder}", tasks.len()));
    }
    if manifest.shape().state > 0 {
        progress.note(&format!("state: {}", manifest.state.slots().join(", ")));
    }
}

/// The model's weights mean nothing without the autoencoder that they were trained with.
fn inherit(run: &Run, parent: &Path, model: &Wam, progress: &dyn Progress) -> Result<()> {
    let parent = Parent::open(parent)?;
    parent.check(&run.manifest.config)?;
    write_atomically(&run.autoencoder(), |partial| {
        Ok(fs_err::write(partial, fs_err::read(parent.run.autoencoder())?)?)
    })?;
    parent.bequeath(model, &run.manifest, progress);
    Ok(())
}

fn train_autoencoder(run: &Run, data: &Data, device: Device, control: Control) -> Result<()> {
    let (config, seed) = (&run.manifest.config, run.manifest.header.seed);
    let steps = Windows::within(&data.partition.train, 1).spread(config.autoencoder.frames);
    let frames =
        frames_from(&data.dataset.pictures(&steps, config.picture_size())?, config.picture);
    let mut autoencoder = Autoencoder::new(&config.autoencoder, seed, device);
    let job = Job {
        title: "autoencoder",
        params: &autoencoder.params,
        training: config.autoencoder.training,
        loss_names: ["loss"],
        checkpoint: run.autoencoder_checkpoint(),
        metrics: run.autoencoder_metrics(),
    };
    job.fit(control, |step| {
        let mut random = stream(seed, Purpose::AutoencoderBatch, step);
        let picks: Vec<i64> =
            (0..job.training.batch).map(|_| random.random_range(0..steps.len() as i64)).collect();
        Ok([autoencoder.loss(&frames.index_select(0, &Tensor::from_slice(&picks)))])
    })?;
    autoencoder.calibrate(&frames);
    autoencoder.save(&run.autoencoder())?;
    Ok(fs_err::remove_file(run.autoencoder_checkpoint())?)
}

struct Inputs {
    latents: FrameCache,
    pixels: Option<FrameCache>,
    /// A row for each of the mixture's tasks.
    tasks: Option<Tensor>,
}

fn train_model(
    run: &Run,
    Data { dataset, mixture, .. }: &Data,
    Inputs { latents, pixels, tasks }: &Inputs,
    model: &Wam,
    control: Control,
) -> Result<u64> {
    let Manifest { header, config, layout, .. } = &run.manifest;
    let job = Job {
        title: "model",
        params: &model.params,
        training: config.training,
        loss_names: LOSS_NAMES,
        checkpoint: run.checkpoint(),
        metrics: run.metrics(),
    };
    let latents = |steps: &[Position]| Ok(latents.gather(dataset, steps).to_kind(Kind::Float));
    job.fit(control, |step| {
        let mut random = stream(header.seed, Purpose::ModelBatch, step);
        let draws: Vec<Draw> =
            (0..job.training.batch).map(|_| mixture.sample(&mut random)).collect();
        let starts = || draws.iter().map(|draw| draw.start);
        let frames = latents(&starts().flat_map(window::frame_steps).collect::<Vec<_>>())?;
        let newest: Vec<Position> = starts().flat_map(window::plan_steps).collect();
        let newest = pixels.as_ref().map(|pixels| pixels.gather(dataset, &newest));
        let steps = starts().flat_map(|start| start.onward(window::ACTIONS));
        let actions = steps.map(|at| (layout.raw(dataset, at), dataset.row(at).mode));
        let conditions = conditions(dataset, &draws, &run.manifest, tasks.as_ref(), latents)?;
        Ok(model.losses(&model.batch((&frames, newest), actions, &conditions, layout), &mut random))
    })
}
