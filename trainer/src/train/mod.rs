//! `train`: from corpora to a run.

pub mod adamw;
mod estimate;
pub mod fit;
pub mod init;
pub mod launch;
pub mod peak;
pub mod process_group;
pub mod setup;
mod supply;

use std::{
    path::{Path, PathBuf},
    sync::atomic::AtomicBool,
};

use anyhow::Result;
use playtrace_loader::Windows;
use playtrace_schemas::run::{Family, Metrics, bytes_of_play, read_metrics};
use playtrace_torch::{allow_tf32, upload};
use playtrace_util::{WriteLock, progress::Progress};
use rand::RngExt;
use serde::Serialize;
use tch::{Device, Tensor};

use crate::{
    ChosenDevice, Speed, Team,
    config::Precision,
    data::{Data, frame_cache::FrameCache, pictures},
    models::{
        wam::{
            Cost, LOSS_NAMES, Wam,
            autoencoder::Autoencoder,
            held_out::HeldOut,
            window::{CYCLE_FRAMES, FRAMES},
        },
        world::{self, Fidelity},
    },
    nn::{
        checkpoint::Tape,
        params::Params,
        random::{Purpose, stream},
    },
    pretrained::text::Text,
    run::{Manifest, Run},
    train::{
        fit::{Control, Job, Pass},
        init::Parent,
        peak::peak_flops,
    },
};
pub use estimate::{Demands, Estimate, LESS_MEMORY, estimate};
use supply::{Prepared, Supply};

/// When resuming, whatever is left out is as the run has it.
#[derive(Default)]
pub struct TrainOptions {
    pub corpora: Vec<PathBuf>,
    pub out: PathBuf,
    pub model: Option<Family>,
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
    pub processes: usize,
    /// These three are a [`Speed`] of the main model, in this command; `None` if nothing was left to do.
    pub windows_per_second: Option<f64>,
    pub data_wait: Option<f64>,
    pub utilisation: Option<f64>,
    /// On the first process's device.
    pub peak_bytes: Option<u64>,
    /// Of a world model, on frames that it did not learn from if there are any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokenizer: Option<Fidelity>,
    /// The size of the real frames and input that the run's folder holds.
    pub bytes_of_play: u64,
    pub first_metrics: Option<Metrics>,
    pub last_metrics: Option<Metrics>,
}

/// Setting `stop` ends training at the next step, with a checkpoint and an error that says so.
pub fn train(
    options: &TrainOptions,
    (device, team): (&ChosenDevice, &Team),
    stop: &AtomicBool,
    progress: &dyn Progress,
) -> Result<TrainReport> {
    let control = Control { stop, progress };
    let family = setup::family(options)?;
    if family != Family::Wam {
        return world::train(options, family, (device, team), control);
    }
    let prepared = team.leads().then(|| prepare(options, device, team, control)).transpose()?;
    team.wait_for_all()?;
    let (_lock, (run, data)) = match prepared {
        Some((lock, run, data)) => (Some(lock), (run, data)),
        None => (None, setup::follow(&options.out, progress)?),
    };
    let Manifest { header, config, .. } = &run.manifest;
    allow_tf32(config.compute.precision != Precision::F32)?;
    let model = first_model(&run, device.device, progress)?;
    let speed = train_model(&run, &data, &model, (device, team), control)?;
    TrainReport::of(&run, (header.steps, &model.params), (device, team), speed)
}

impl TrainReport {
    pub(crate) fn of<M>(
        run: &Run<M>,
        (steps, params): (u64, &Params),
        (device, team): (&ChosenDevice, &Team),
        speed: Option<Speed>,
    ) -> Result<Self> {
        let metrics = read_metrics(&run.metrics())?;
        Ok(Self {
            run: run.folder.display().to_string(),
            device: device.name(),
            parameters: params.count(),
            steps,
            processes: team.size,
            windows_per_second: speed.map(|speed| speed.windows_per_second),
            data_wait: speed.map(|speed| speed.data_wait),
            utilisation: speed.map(|speed| speed.utilisation),
            peak_bytes: device.peak_memory(),
            tokenizer: None,
            bytes_of_play: bytes_of_play(&run.folder),
            first_metrics: metrics.first().cloned(),
            last_metrics: metrics.last().cloned(),
        })
    }
}

/// Writes whatever the run lacks of all that comes before its cache and its model.
fn prepare(
    options: &TrainOptions,
    device: &ChosenDevice,
    team: &Team,
    control: Control,
) -> Result<(WriteLock, Run, Data)> {
    let progress = control.progress;
    let (lock, run, data) = setup::claim(options, || {
        let (run, data) = setup::settle(options, team, progress)?;
        Estimate::of(&run.manifest, &data, device).check_memory(device, progress)?;
        Ok((run, data))
    })?;
    describe(&run.manifest, &data, progress);

    let Manifest { config, init, text, .. } = &run.manifest;
    allow_tf32(config.compute.precision != Precision::F32)?;
    match init.as_ref().filter(|_| !run.checkpoint().exists()) {
        Some(parent) => run.inherit_autoencoder(Path::new(parent))?,
        None if run.autoencoder().exists() || run.checkpoint().exists() => {}
        None => train_autoencoder(&run, &data, device.device, control)?,
    }
    text.iter().try_for_each(|text| text.stored(&run.tasks(), progress).map(drop))?;
    if !run.held_out().exists() {
        let autoencoder =
            Autoencoder::load(&config.autoencoder, &run.autoencoder(), device.device)?;
        let (dataset, spans) = data.held_out();
        let held_out = HeldOut::collect(&run, dataset, spans, &autoencoder, progress)?;
        held_out.map_or(Ok(()), |held_out| held_out.save(&run.held_out()))?;
    }
    Ok((lock, run, data))
}

fn describe(manifest: &Manifest, data: &Data, progress: &dyn Progress) {
    progress.note(&data.description);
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

/// As it is before any update, unless a checkpoint will fill it.
fn first_model(run: &Run, device: Device, progress: &dyn Progress) -> Result<Wam> {
    let Manifest { header, config, init, .. } = &run.manifest;
    if run.checkpoint().exists() {
        return Ok(Wam::blank(config, run.manifest.shape(), device));
    }
    let model = Wam::new(config, run.manifest.shape(), header.seed, device);
    if let Some(parent) = init {
        let parent = Parent::open(Path::new(parent))?;
        parent.check(config)?;
        parent.bequeath(&model, &run.manifest, progress);
    }
    Ok(model)
}

fn train_autoencoder(run: &Run, data: &Data, device: Device, control: Control) -> Result<()> {
    let (config, seed) = (&run.manifest.config, run.manifest.header.seed);
    let steps = Windows::within(&data.train, 1).spread(config.autoencoder.frames);
    let frames = pictures(&data.dataset, &steps, config.picture)?;
    let mut autoencoder = Autoencoder::new(&config.autoencoder, seed, device);
    let training = config.autoencoder.training;
    let job = Job {
        title: "autoencoder",
        params: &autoencoder.params,
        team: &Team::alone(),
        training,
        examples: training.batch,
        at_once: training.batch,
        averaging: 0.0,
        loss_names: &["loss"],
        least_seconds: None,
        checkpoint: run.autoencoder_checkpoint(),
        metrics: run.autoencoder_metrics(),
    };
    let pick = |Pass { step, examples }| {
        let mut random = stream(seed, Purpose::AutoencoderBatch, step);
        Ok(examples.map(|_| random.random_range(0..steps.len() as i64)).collect::<Vec<_>>())
    };
    job.fit(control, pick, |picks, gradient| {
        let picked = upload(&frames.index_select(0, &Tensor::from_slice(&picks)), device);
        Tape::default().learn(gradient, |_| [autoencoder.loss(&picked)])
    })?;
    autoencoder.calibrate(&frames);
    autoencoder.save(&run.autoencoder())?;
    Ok(fs_err::remove_file(run.autoencoder_checkpoint())?)
}

fn train_model(
    run: &Run,
    data: &Data,
    model: &Wam,
    (device, team): (&ChosenDevice, &Team),
    control: Control,
) -> Result<Option<Speed>> {
    let (manifest, config) = (&run.manifest, &run.manifest.config);
    let autoencoder = Autoencoder::load(&config.autoencoder, &run.autoencoder(), device.device)?;
    let stored = |text: &Text| text.stored(&run.tasks(), control.progress);
    let supply = Supply {
        manifest,
        data,
        cache: frame_cache(run, data, &autoencoder, team, control)?,
        tasks: manifest.text.as_ref().map(stored).transpose()?,
    };
    let autocast = device.autocast(config.compute.precision);
    let peak = peak_flops(device.device, autocast.is_some()) * team.size as f64;
    let job = Job {
        title: "model",
        params: &model.params,
        team,
        training: config.training,
        examples: manifest.windows_per_step(),
        at_once: config.windows_at_once(),
        averaging: config.weight_averaging,
        loss_names: &LOSS_NAMES,
        least_seconds: Some(Cost::of(config, model.shape).flops / peak),
        checkpoint: run.checkpoint(),
        metrics: run.metrics(),
    };
    job.fit(
        control,
        move |pass| supply.prepare(pass),
        |prepared: Prepared, gradient| {
            let (batch, chance, totals) = prepared.finish(model, &autoencoder);
            let tape = Tape::new(autocast, config.compute.recompute);
            tape.learn(gradient, |tape| model.losses(&batch, (&chance, totals), tape))
        },
    )
}

/// Full, if the run is to have one.
fn frame_cache(
    run: &Run,
    Data { dataset, .. }: &Data,
    autoencoder: &Autoencoder,
    team: &Team,
    control: Control,
) -> Result<Option<FrameCache>> {
    let config = &run.manifest.config;
    let cache = FrameCache::at(&run.frame_cache()?, config);
    let windows = config.training.steps as f64 * run.manifest.windows_per_step() as f64;
    let frames = windows * (FRAMES + config.segments() * CYCLE_FRAMES) as f64;
    let encode = |frames: &Tensor| autoencoder.encode(frames);
    cache.filled((dataset, &encode), (config.compute.cache, frames, &run.folder), team, control)
}
