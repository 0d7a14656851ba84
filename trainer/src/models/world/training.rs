//! `train --model wham` and `whamm`: the tokenizer, the held-out clips, the cache of tokens, the model.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use playtrace_loader::{Position, Windows};
use playtrace_schemas::run::Family;
use playtrace_torch::{allow_tf32, upload};
use playtrace_util::{WriteLock, progress::Progress};
use tch::{Device, Kind, Tensor};

use super::{
    Actions, Config, Fidelity, Manifest, Model, Tokenizer, UNUSABLE_FLAGS,
    clips::{Clips, frame_steps},
    model::{Batch, CHANCES, LOSS_NAMES},
    tokenizer::{self, Perceptual},
};
use crate::{
    ChosenDevice, Estimate, Speed, Team, TrainOptions, TrainReport,
    config::{Compute, DEFAULT_PRESET, Precision, Settings},
    data::{Data, DataRequest, Lineage, frame_cache::FrameCache, pictures},
    nn::{
        checkpoint::Tape,
        params::Params,
        random::{Purpose, stream, uniform},
    },
    run::Run,
    train::{
        Demands,
        fit::{Control, Job, Pass},
        peak::peak_flops,
        setup,
    },
};

const FRAMES_FOR_FIDELITY: usize = 1024;

pub fn train(
    options: &TrainOptions,
    family: Family,
    (device, team): (&ChosenDevice, &Team),
    control: Control,
) -> Result<TrainReport> {
    let prepared =
        team.leads().then(|| prepare(options, family, (device, team), control)).transpose()?;
    team.wait_for_all()?;
    let (_lock, run, data) = match prepared {
        Some((lock, run, data)) => (Some(lock), run, data),
        None => {
            let run = Run::open(&options.out).context(setup::ONE_OUT)?;
            let data = data_of(&run, control.progress)?;
            (None, run, data)
        }
    };
    let Manifest { header, config, init, .. } = &run.manifest;
    allow_tf32(config.compute.precision != Precision::F32)?;
    let tokenizer = Tokenizer::load(&config.tokenizer, &run.autoencoder(), device.device)?;
    let fidelity = fidelity(&tokenizer, &data, config, control.progress)?;
    let params = Params::new(device.device, stream(header.seed, Purpose::ModelWeights, 0));
    let model = run.manifest.model(params, &tokenizer.codes())?;
    if let Some(parent) = init.as_ref().filter(|_| !run.checkpoint().exists()) {
        inherit(&model, &run.manifest, Path::new(parent), control.progress)?;
    }
    let speed = fit(&run, &data, (&tokenizer, &model), (device, team), control)?;
    let report = TrainReport::of(&run, (header.steps, &model.params), (device, team), speed)?;
    Ok(TrainReport { tokenizer: Some(fidelity), ..report })
}

pub fn estimate(
    options: &TrainOptions,
    family: Family,
    device: &ChosenDevice,
    progress: &dyn Progress,
) -> Result<Estimate> {
    let (run, data) = settle(options, family, 1, progress)?;
    estimate_of(&run.manifest, &data, device)
}

fn estimate_of(manifest: &Manifest, data: &Data, device: &ChosenDevice) -> Result<Estimate> {
    let config = &manifest.config;
    let codes = Tensor::zeros(
        [config.tokenizer.codes, config.tokenizer.channels],
        (Kind::Float, Device::Cpu),
    );
    let model = manifest.model(Params::blank(Device::Cpu), &codes)?;
    let demands = Demands {
        parameters: model.params.count(),
        layers: config.model.layers,
        cost: model.cost(),
        training: config.training,
        compute: config.compute,
        weight_averaging: config.weight_averaging,
        processes: manifest.processes,
        cache_bytes: FrameCache::of_tokens("".as_ref(), config.picture_size()).bytes(&data.dataset),
    };
    Ok(Estimate::meeting(demands, data, device))
}

fn prepare(
    options: &TrainOptions,
    family: Family,
    (device, team): (&ChosenDevice, &Team),
    control: Control,
) -> Result<(WriteLock, Run<Manifest>, Data)> {
    let (lock, run, data) = setup::claim(options, || {
        let (run, data) = settle(options, family, team.size, control.progress)?;
        estimate_of(&run.manifest, &data, device)?.check_memory(device, control.progress)?;
        Ok((run, data))
    })?;
    allow_tf32(run.manifest.config.compute.precision != Precision::F32)?;
    control.progress.note(&data.description);
    match run.manifest.init.as_ref().filter(|_| !run.checkpoint().exists()) {
        Some(parent) => run.inherit_autoencoder(Path::new(parent))?,
        None if run.autoencoder().exists() || run.checkpoint().exists() => {}
        None => tokenizer::train(&run, &data, device.device, control)?,
    }
    if !run.held_out().exists() {
        let (dataset, spans) = data.held_out();
        let clips = Clips::collect(&run.manifest, dataset, spans)?;
        clips.map_or(Ok(()), |clips| clips.save(&run.held_out()))?;
    }
    Ok((lock, run, data))
}

/// Writes nothing.
fn settle(
    options: &TrainOptions,
    family: Family,
    processes: usize,
    progress: &dyn Progress,
) -> Result<(Run<Manifest>, Data)> {
    if options.resume {
        let (mut run, done) = setup::resumed::<Manifest>(options)?;
        let Manifest { header, config, init, .. } = &mut run.manifest;
        setup::amend((header, config, init), options, done, progress)?;
        let data = data_of(&run, progress)?;
        return Ok((run, data));
    }
    let parent = options.init.as_deref().map(Run::<Manifest>::open).transpose()?;
    let inherited = parent.as_ref().map(|parent| &parent.manifest);
    let preset = options
        .preset
        .as_deref()
        .or(inherited.map(|it| &*it.header.preset))
        .unwrap_or(DEFAULT_PRESET);
    let mut config = Config::preset(preset)?;
    if let Some(Manifest { config: own, .. }) = inherited.filter(|_| options.preset.is_none()) {
        let compute = Compute { precision: config.compute.precision, ..own.compute };
        config = Config { data: config.data, compute, ..own.clone() };
    }
    let mut config = config.with_file(options.config.as_deref())?;
    config.training.steps = options.steps.unwrap_or(config.training.steps);
    parent.iter().try_for_each(|parent| check_fit(parent, &config))?;

    let lineage = Lineage::New(inherited.map(|run| &run.trained_on));
    let data = open_data(&options.corpora, &config, lineage, progress)?;
    if parent.is_none() && config.tokenizer.perceptual > 0.0 {
        // A failed download must end the command before any folder is made.
        Perceptual::open(&config.tokenizer.encoder, Device::Cpu, progress)?;
    }
    let Data { dataset, train, mixture, record, .. } = &data;
    let manifest = Manifest {
        header: setup::header(options, family, preset, config.training.steps)?,
        init: options.init.as_deref().map(setup::absolute).transpose()?,
        processes,
        rate: dataset.rate,
        corpus_size: dataset.size,
        actions: Actions::fit(dataset, train, config.stride(dataset.rate), config.model.bins),
        data_fingerprint: dataset.fingerprint.clone(),
        mixture_fingerprint: mixture.fingerprint(),
        trained_on: record.clone(),
        config,
    };
    Ok((Run { folder: options.out.clone(), manifest }, data))
}

pub(super) fn open_data(
    corpora: &[PathBuf],
    config: &Config,
    lineage: Lineage,
    progress: &dyn Progress,
) -> Result<Data> {
    let window_steps = &|rate| config.frames().map(|frames| frames * config.stride(rate));
    let request = DataRequest {
        corpora,
        config: &config.data,
        unusable_flags: &UNUSABLE_FLAGS,
        window_steps,
        lineage,
    };
    Data::open(&request, progress)
}

fn data_of(Run { folder, manifest }: &Run<Manifest>, progress: &dyn Progress) -> Result<Data> {
    let corpora: Vec<PathBuf> = manifest.header.corpora.iter().map(PathBuf::from).collect();
    let lineage = Lineage::Begun { record: &manifest.trained_on, run: folder };
    let data = open_data(&corpora, &manifest.config, lineage, progress)?;
    data.expect_same(
        &manifest.data_fingerprint,
        Some(&manifest.mixture_fingerprint),
        folder,
        &manifest.header,
    )?;
    Ok(data)
}

fn check_fit(parent: &Run<Manifest>, config: &Config) -> Result<()> {
    let tokens =
        |it: &Config| (it.picture, it.tokenizer.width, it.tokenizer.codes, it.tokenizer.channels);
    ensure!(
        tokens(config) == tokens(&parent.manifest.config),
        "{} has another picture or tokenizer; leave those out of --config and --preset, or leave out --init",
        parent.folder.display()
    );
    Ok(())
}

/// Takes the weights that the parent has in the same shape. Those of other actions stay new.
fn inherit(
    model: &Model,
    manifest: &Manifest,
    parent: &Path,
    progress: &dyn Progress,
) -> Result<()> {
    let parent = Run::<Manifest>::open(parent)?;
    let [own, parents] = [manifest, &parent.manifest].map(|it| it.actions.layout.names());
    let (weights, mut taken) = (parent.open_checkpoint()?, 0);
    for (name, weight) in model
        .params
        .named
        .iter()
        .filter(|(name, _)| own == parents || !name.starts_with("actions."))
    {
        if let Some(stored) = weights.optional(name).filter(|stored| stored.size() == weight.size())
        {
            weight.detach().copy_(&stored);
            taken += weight.numel();
        }
    }
    let share = 100.0 * taken as f64 / model.params.count() as f64;
    progress.note(&format!(
        "the tokenizer and {share:.0}% of the weights are from {}",
        parent.folder.display()
    ));
    Ok(())
}

fn fidelity(
    tokenizer: &Tokenizer,
    data: &Data,
    config: &Config,
    progress: &dyn Progress,
) -> Result<Fidelity> {
    let (dataset, spans) = match data.held_out() {
        (_, []) => (&data.dataset, &data.train[..]),
        held_out => held_out,
    };
    let steps = Windows::within(spans, 1).spread(FRAMES_FOR_FIDELITY);
    let fidelity = tokenizer.fidelity(&pictures(dataset, &steps, config.picture)?);
    progress.note(&format!("tokenizer: {fidelity}"));
    Ok(fidelity)
}

fn fit(
    run: &Run<Manifest>,
    Data { dataset, mixture, .. }: &Data,
    (tokenizer, model): (&Tokenizer, &Model),
    (device, team): (&ChosenDevice, &Team),
    control: Control,
) -> Result<Option<Speed>> {
    let Manifest { header, config, actions, processes, .. } = &run.manifest;
    let (examples, [frames, _], seed) =
        (config.training.batch * processes, config.frames(), header.seed);
    let read = (config.training.steps as usize * examples * frames) as f64;
    let cache = FrameCache::of_tokens(&run.frame_cache()?, config.picture_size());
    let encode = |frames: &Tensor| tokenizer.encode(frames);
    let cache = cache.filled(
        (dataset, &encode),
        (config.compute.cache, read, &run.folder),
        team,
        control,
    )?;

    let autocast = device.autocast(config.compute.precision);
    let peak = peak_flops(device.device, autocast.is_some()) * team.size as f64;
    let job = Job {
        title: "model",
        params: &model.params,
        team,
        training: config.training,
        examples,
        at_once: config.compute.at_once(&config.training),
        averaging: config.weight_averaging,
        loss_names: &LOSS_NAMES,
        least_seconds: Some(model.cost().flops / peak),
        checkpoint: run.checkpoint(),
        metrics: run.metrics(),
    };
    let prepare = |Pass { step, examples: own }| {
        let places = own.map(|example| (step - 1) * examples as u64 + example as u64);
        let start = |place| mixture.draw(place, |epoch| stream(seed, Purpose::Order, epoch)).start;
        let steps: Vec<Position> = places
            .clone()
            .flat_map(|place| frame_steps(start(place), frames, actions.stride))
            .collect();
        let tokens: Vec<Vec<i64>> =
            steps.iter().map(|&at| actions.tokens(&actions.raw(dataset, at))).collect();
        let shape = [frames as i64, config.side().pow(2), CHANCES];
        let chances: Vec<Tensor> = places
            .map(|place| uniform(&mut stream(seed, Purpose::Window, place), &shape))
            .collect();
        let seen = match &cache {
            Some(cache) => {
                cache.latents.gather(dataset, &steps)?.flatten(1, -1).to_kind(Kind::Int64)
            }
            None => pictures(dataset, &steps, config.picture)?,
        };
        let [frames, actions] =
            [seen, Tensor::from_slice2(&tokens)].map(|all| all.unflatten(0, [-1, shape[0]]));
        Ok(Batch { frames, actions, chances: Tensor::stack(&chances, 0) })
    };
    job.fit(control, prepare, |Batch { frames, actions, chances }, gradient| {
        let [frames, actions, chances] =
            [frames, actions, chances].map(|it| upload(&it, device.device));
        let frames = if frames.kind() == Kind::Uint8 { tokenizer.encode(&frames) } else { frames };
        let (share, batch) =
            (frames.size()[0] as f64 / examples as f64, Batch { frames, actions, chances });
        Tape::new(autocast, config.compute.recompute)
            .learn(gradient, |tape| model.losses(&batch, share, tape))
    })
}
