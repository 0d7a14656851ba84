//! `train`: from corpora to a run.

use std::{
    path::{Path, PathBuf},
    sync::atomic::AtomicBool,
    time::Instant,
};

use anyhow::{Result, bail, ensure};
use playtrace_loader::{ActionLayout, Draw, Position, StateLayout, TrainingRecord, Windows};
use playtrace_schemas::{
    document::{Document, write_atomically},
    folder::{self, Holds, WriteLock},
    progress::Progress,
    run::{Header, Metrics, read_metrics},
};
use rand::RngExt;
use serde::Serialize;
use tch::{Device, Kind, Tensor};

use crate::{
    ChosenDevice,
    autoencoder::{Autoencoder, frames_from},
    config::{Config, DEFAULT_PRESET},
    data::{Data, conditions},
    fit::{Control, Job, checkpoint_step},
    frame_cache::FrameCache,
    held_out::HeldOut,
    init::Parent,
    random::{Purpose, stream},
    run::{Manifest, Run},
    tensors::TensorFile,
    text::Text,
    wam::{LOSS_NAMES, Wam, window},
};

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

/// Settles everything about a new run, and writes nothing.
fn plan(options: &TrainOptions, progress: &dyn Progress) -> Result<(Run, Data)> {
    if Holds::at(&options.out)? == Holds::Run {
        bail!(
            "{} already holds a run, and nothing was changed; add --resume to go on with it, or \
             give --out a new folder",
            options.out.display()
        );
    }
    folder::expect_free(&options.out)?;
    let parent = options.init.as_deref().map(Parent::open).transpose()?;
    let inherited = parent.as_ref().map(|parent| &parent.run.manifest);
    let preset = options.preset.as_deref().or(inherited.map(|run| &*run.header.preset));
    let preset = preset.unwrap_or(DEFAULT_PRESET);
    let mut config = Config::preset(preset)?;
    if let Some(inherited) = inherited.filter(|_| options.preset.is_none()) {
        // Its weights and filters were for its own corpora.
        config = Config { data: config.data, ..inherited.config.clone() };
    }
    let mut config = config.with_file(options.config.as_deref())?;
    config.training.steps = options.steps.unwrap_or(config.training.steps);
    parent.iter().try_for_each(|parent| parent.check(&config))?;

    let data = Data::open(&options.corpora, &config.data, progress)?;
    let Data { dataset, partition, mixture } = &data;
    let parents_text = inherited.and_then(|run| run.text.as_ref());
    let state_spans = if config.state.enabled { &partition.train[..] } else { &[] };
    let manifest = Manifest {
        header: Header {
            model: "wam".into(),
            preset: preset.into(),
            seed: options.seed.unwrap_or(0),
            steps: config.training.steps,
            corpora: options
                .corpora
                .iter()
                .map(|corpus| absolute(corpus))
                .collect::<Result<_>>()?,
        },
        init: options.init.as_deref().map(absolute).transpose()?,
        rate: dataset.rate,
        corpus_size: Some(dataset.size),
        layout: ActionLayout::fit(dataset, &partition.train, config.model.per_mode_heads),
        state: StateLayout::fit(dataset, state_spans),
        text: Text::choose(&config.text.encoder, mixture, parents_text, progress)?,
        commonest: data.commonest(),
        data_fingerprint: dataset.fingerprint.clone(),
        mixture_fingerprint: Some(mixture.fingerprint()),
        trained_on: TrainingRecord::of(dataset, partition),
        config,
    };
    Ok((Run { folder: options.out.clone(), manifest }, data))
}

/// Checks that the command asks for the run that is there, and writes nothing.
fn reopen(options: &TrainOptions, progress: &dyn Progress) -> Result<(Run, Data)> {
    folder::expect(
        &options.out,
        Holds::Run,
        "there is no run to resume; leave out --resume to start one",
    )?;
    let mut run = Run::open(&options.out)?;
    let done = match run.checkpoint().exists() {
        true => checkpoint_step(&TensorFile::open(&run.checkpoint())?)?,
        false => 0,
    };
    let Manifest { header, config, init, data_fingerprint, mixture_fingerprint, .. } =
        &mut run.manifest;
    let out = options.out.display();
    let differs = |what| {
        format!("{out} began with another {what}; leave that out, or train into a new folder")
    };
    ensure!(options.seed.is_none_or(|seed| seed == header.seed), differs("--seed"));
    ensure!(
        options.preset.as_ref().is_none_or(|preset| *preset == header.preset),
        differs("--preset")
    );
    let asked_init = options.init.as_deref().map(absolute).transpose()?;
    ensure!(asked_init.is_none() || asked_init == *init, differs("--init"));
    let mut asked = config.with_file(options.config.as_deref())?;
    asked.training.steps = config.training.steps;
    ensure!(asked == *config, differs("--config"));
    if let Some(steps) = options.steps.filter(|&steps| steps != header.steps) {
        ensure!(steps >= done, "{out} is already at step {done}; give --steps at least that");
        progress.note(&format!("the learning rate now follows a schedule of {steps} steps"));
        (header.steps, config.training.steps) = (steps, steps);
    }
    if !options.corpora.is_empty() {
        header.corpora =
            options.corpora.iter().map(|corpus| absolute(corpus)).collect::<Result<_>>()?;
    }
    let corpora: Vec<PathBuf> = header.corpora.iter().map(PathBuf::from).collect();
    let data = Data::open(&corpora, &config.data, progress)?;
    ensure!(
        data.dataset.fingerprint == *data_fingerprint
            && mixture_fingerprint.as_ref().is_none_or(|was| *was == data.mixture.fingerprint()),
        "{} is not the data that {out} began with; name the corpus as it was, or train into a new folder",
        header.corpora.join(", ")
    );
    progress.note(&format!("resuming from step {done} of {}", header.steps));
    Ok((run, data))
}

fn absolute(path: &Path) -> Result<String> {
    Ok(std::path::absolute(path)?.components().collect::<PathBuf>().display().to_string())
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
