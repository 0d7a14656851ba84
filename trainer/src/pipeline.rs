//! The training pipeline, from corpora to a run, for any family of models.

use std::path::Path;

use anyhow::{Context, Result};
use playtrace_schemas::run::{
    Header,
    trained_on::{TRAINED_ON_FILE, TrainedSpan},
};
use playtrace_torch::allow_tf32;
use playtrace_util::{WriteLock, progress::Progress};

use crate::{
    config::{DEFAULT_PRESET, Precision, Settings, When},
    data::{Data, Lineage},
    device::ChosenDevice,
    models::{Model, NewRun},
    nn::ActivationCheckpoint,
    run::{Run, RunManifest},
    train::{
        autoencoder::AutoencoderStage,
        estimate::{Cluster, Estimate},
        fit::fit,
        frame_cache::FrameCache,
        job::{Job, TrainContext},
        memory::{Hardware, MemoryPlan},
        options::TrainOptions,
        report::{GraphUse, Outcome, TrainReport},
    },
    validation::Validation,
};

/// A run's settings and data, once both are checked.
struct Setup<M: Model> {
    run: Run<M::Manifest>,
    data: Data,
    autoencoder_graphs: Option<GraphUse>,
}

/// Trains a new run or resumes one. `M` must be the family that [`TrainOptions::family`] names.
pub fn train<M: Model>(options: &TrainOptions, context: TrainContext) -> Result<TrainReport> {
    let TrainContext { device, group, progress, .. } = context;

    // The leader alone creates the run, and holds its lock until training ends.
    let prepared = group.is_leader().then(|| prepare::<M>(options, context)).transpose()?;
    let (_lock, setup) = prepared.unzip();
    group.barrier()?;
    let setup = setup.map_or_else(|| follow::<M>(&options.out, progress), Ok)?;
    let Setup { run, data, autoencoder_graphs } = setup;

    set_precision(&run.manifest)?;
    let model = M::new(&run, &data, device, progress)?;
    if let Some(parent) = run.pending_parent() {
        model.load_pretrained(&run, &Run::open(parent)?, progress)?;
    }
    let outcome = fit_model(&model, &run, &data, context)?;

    let report = TrainReport::new(&run, model.params(), outcome, context)?;
    Ok(TrainReport { tokenizer: model.tokenizer_report(), autoencoder_graphs, ..report })
}

/// Checks the settings and the data, and estimates the cost of training. It writes nothing.
pub fn estimate<M: Model>(
    options: &TrainOptions,
    device: &ChosenDevice,
    Cluster { processes, gpu_bytes }: Cluster,
    progress: &dyn Progress,
) -> Result<Estimate> {
    let Setup { run: Run { manifest, .. }, data, .. } =
        Setup::<M>::new(options, processes, progress)?;
    let config = manifest.common().config;
    let precision = config.common().compute.precision;
    let hardware = match gpu_bytes {
        Some(bytes) => Hardware::gpus(bytes, precision, processes),
        None => Hardware::present(device, precision, processes),
    };
    let cache = FrameCache::new("".as_ref(), config.common().picture, M::cache_format(config));
    Ok(Estimate::new(&manifest, !options.resume, &M::size(&manifest)?, &data, &cache, hardware))
}

/// Decides how each of so many `processes` makes its share of an update on `device`.
fn plan_memory<M: Model>(
    manifest: &M::Manifest,
    device: &ChosenDevice,
    processes: usize,
) -> Result<MemoryPlan> {
    let settings = manifest.common().config.common();
    let hardware = Hardware::present(device, settings.compute.precision, processes);
    Ok(MemoryPlan::new(settings, manifest.global_batch(), &M::size(manifest)?, hardware))
}

/// Creates the run's folder, and writes whatever it lacks of the files that the model needs.
fn prepare<M: Model>(
    options: &TrainOptions,
    context: TrainContext,
) -> Result<(WriteLock, Setup<M>)> {
    let TrainContext { device, group, progress, .. } = context;
    options.check_out_folder()?;
    let mut setup = Setup::<M>::new(options, group.world_size, progress)?;
    plan_memory::<M>(&setup.run.manifest, device, group.world_size)?.check(device, progress)?;

    let Setup { run, data, autoencoder_graphs } = &mut setup;
    let lock = WriteLock::take(&run.folder)?;
    // Another command may have taken the folder while the data were read.
    options.check_out_folder()?;
    write_manifest_and_spans(run, data)?;
    progress.note(&data.description);
    M::describe(&run.manifest, data, progress);
    let precision = run.manifest.common().config.common().compute.precision;
    if precision == Precision::Bf16 && !device.has_fast_bf16() {
        progress.warn(
            "this device only emulates bf16, which is about ten times slower than f32; set \
             compute.precision = \"auto\" in --config",
        );
    }

    set_precision(&run.manifest)?;
    *autoencoder_graphs = provide_autoencoder::<M>(run, data, context)?;
    M::save_held_out(run, data, device, progress)?;
    Ok((lock, setup))
}

/// Copies or trains the run's autoencoder, if it needs one. Returns how graphs served that training.
fn provide_autoencoder<M: Model>(
    run: &Run<M::Manifest>,
    data: &Data,
    context: TrainContext,
) -> Result<Option<GraphUse>> {
    let config = run.manifest.common().config;
    let Some(training) = config.common().autoencoder else { return Ok(None) };
    if let Some(parent) = run.pending_parent() {
        run.copy_autoencoder_from(parent)?;
    }
    if run.autoencoder().exists() || run.checkpoint().exists() {
        return Ok(None);
    }
    let stage = AutoencoderStage::new(run, data, training, context)?;
    M::train_autoencoder(config, &stage)?;
    // A pretrained autoencoder leaves no checkpoint.
    if run.autoencoder_checkpoint().exists() {
        fs_err::remove_file(run.autoencoder_checkpoint())?;
    }
    Ok(stage.graph_use.into_inner())
}

/// Writes `run.json`, and then the table of the steps to train on unless the run has it already.
fn write_manifest_and_spans(run: &mut Run<impl RunManifest>, data: &Data) -> Result<()> {
    if run.folder.join(TRAINED_ON_FILE).exists() {
        return run.write_manifest();
    }
    let spans = data.trained_spans(&run.manifest);
    let (header, _) = run.manifest.header_and_config_mut();
    header.spans_fingerprint = Some(TrainedSpan::fingerprint(&spans));
    run.write_manifest()?;
    TrainedSpan::write_all(&spans, &run.folder)
}

/// Opens, in one of the other processes, the run that the leader has prepared.
fn follow<M: Model>(folder: &Path, progress: &dyn Progress) -> Result<Setup<M>> {
    let run =
        Run::open(folder).context("every process must see the same --out, as on a shared disk")?;
    Ok(Setup { data: Data::reopen(&run, progress)?, run, autoencoder_graphs: None })
}

/// Caches every frame's latent, if that pays, and then trains the model from its last checkpoint.
fn fit_model<M: Model>(
    model: &M,
    run: &Run<M::Manifest>,
    data: &Data,
    context: TrainContext,
) -> Result<Outcome> {
    let config = run.manifest.common().config;
    let settings = config.common();
    let cache = FrameCache::new(&run.frame_cache()?, settings.picture, M::cache_format(config));
    let videos = data.dataset.videos_of(&data.train);
    if let Some(parent) = run.pending_parent().filter(|_| settings.compute.cache != When::Never) {
        let parents_cache = Run::<M::Manifest>::open(parent)?.frame_cache()?;
        parents_cache.exists().then(|| cache.adopt(&parents_cache, &videos)).transpose()?;
    }
    let cache = cache.fill_if_wanted(run, &videos, &|frames| model.encode(frames), context)?;
    let loader = M::loader(run, data.training_windows(), cache, context.progress)?;

    let autocast = context.device.autocast(settings.compute.precision);
    let peak_flops =
        context.device.peak_flops(autocast.is_some()) * context.group.world_size as f64;
    let plan = plan_memory::<M>(&run.manifest, context.device, context.group.world_size)?;
    if plan.passes > 1 {
        let MemoryPlan { passes, windows_per_pass, .. } = plan;
        let note = format!("each update takes {passes} passes of up to {windows_per_pass} windows");
        context.progress.note(&note);
    }
    let mut validation = None;
    if settings.compute.validate && context.group.is_leader() {
        // Training can go on without what only the held-out play needs, such as a task's encoder.
        match Validation::load(model, run, data, plan.windows_per_pass, autocast, context.progress)
        {
            Ok(loaded) => validation = loaded,
            Err(cause) => context.progress.warn(&format!("there is no validation loss: {cause:#}")),
        }
    }
    let validate = validation.map(|validation| move || validation.losses());
    let job = Job {
        title: "model",
        params: model.params(),
        training: settings.training,
        global_batch: run.manifest.global_batch(),
        micro_batch: plan.windows_per_pass,
        use_graphs: plan.uses_graphs,
        weight_averaging: settings.weight_averaging,
        loss_names: M::LOSS_NAMES,
        validate: validate.as_ref().map(|validate| validate as _),
        ideal_seconds: Some(M::size(&run.manifest)?.cost.flops / peak_flops),
        checkpoint: run.checkpoint(),
        metrics: run.metrics(),
        context,
    };
    let upload = |batch| {
        let input = model.upload(batch);
        (M::graph_key(&input), input)
    };
    fit(&job, loader, upload, |_, input, gradient| {
        ActivationCheckpoint::new(autocast, settings.compute.recompute)
            .forward_backward(gradient, |checkpointing| model.losses(input, checkpointing))
    })
}

fn set_precision(manifest: &impl RunManifest) -> Result<()> {
    allow_tf32(manifest.common().config.common().compute.precision != Precision::F32)
}

impl<M: Model> Setup<M> {
    /// Decides everything about the run, and writes nothing.
    fn new(options: &TrainOptions, processes: usize, progress: &dyn Progress) -> Result<Self> {
        if options.resume {
            let run = options.resumed_run(progress)?;
            return Ok(Self { data: Data::reopen(&run, progress)?, run, autoencoder_graphs: None });
        }
        let parent = options.init.as_deref().map(Run::<M::Manifest>::open).transpose()?;
        let inherited = parent.as_ref().map(|parent| parent.manifest.common());
        let inherited = inherited.as_ref();

        let preset = options.preset.as_deref().or(inherited.map(|parent| &*parent.header.preset));
        let preset = preset.unwrap_or(DEFAULT_PRESET);
        let config = options.settings(preset, inherited.map(|parent| parent.config))?;
        parent.iter().try_for_each(|parent| M::check_parent(parent, &config))?;

        let lineage = Lineage::New(inherited.map(|parent| parent.trained_on));
        let data = Data::open(&options.corpora, &config, lineage, progress)?;

        let header = Header {
            model: options.family()?.name().into(),
            preset: preset.into(),
            seed: options.seed.unwrap_or(0),
            steps: config.common().training.steps,
            corpora: options.absolute_corpora()?,
            spans_fingerprint: None,
        };
        let new_run = NewRun { header, init: options.absolute_init()?, config, processes };
        let manifest = M::manifest(new_run, &data, parent.map(|run| run.manifest), progress)?;
        Ok(Self {
            run: Run { folder: options.out.clone(), manifest },
            data,
            autoencoder_graphs: None,
        })
    }
}
