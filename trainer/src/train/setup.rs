//! Which run a `train` command means, and its data.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use playtrace_loader::{ActionLayout, StateLayout};
use playtrace_schemas::{
    folder::{self, FolderKind},
    run::{Family, Header, paths},
};
use playtrace_util::{WriteLock, progress::Progress};

use super::TrainOptions;
use crate::{
    Team,
    config::{Compute, Config, DEFAULT_PRESET, Settings},
    data::{Data, Lineage},
    nn::tensors::TensorFile,
    pretrained::text::Text,
    run::{Manifest, Run, RunManifest},
    train::{fit::checkpoint_step, init::Parent},
};

/// Settles everything about the run, and writes nothing.
pub fn settle(options: &TrainOptions, team: &Team, progress: &dyn Progress) -> Result<(Run, Data)> {
    if options.resume { reopen(options, progress) } else { plan(options, team.size, progress) }
}

/// The run's own when resuming, or else the one asked for, that of `--init`, or GameWAM.
pub fn family(options: &TrainOptions) -> Result<Family> {
    let has_run = options.resume && FolderKind::detect(&options.out)? == FolderKind::Run;
    let Some(run) = has_run.then_some(&options.out).or(options.init.as_ref()) else {
        return Ok(options.model.unwrap_or(Family::Wam));
    };
    let own = Family::from_run(run)?;
    ensure!(
        options.model.is_none_or(|asked| asked == own),
        "{} is a run of --model {}; leave out --model, or train anew into a new folder",
        run.display(),
        own.name()
    );
    Ok(own)
}

/// Locks the folder of the run that `settle` gives, and writes its manifest.
pub fn claim<M: RunManifest>(
    options: &TrainOptions,
    settle: impl FnOnce() -> Result<(Run<M>, Data)>,
) -> Result<(WriteLock, Run<M>, Data)> {
    let expect_no_run = || if options.resume { Ok(()) } else { expect_no_run(&options.out) };
    expect_no_run()?;
    let (run, data) = settle()?;
    let lock = WriteLock::take(&run.folder)?;
    expect_no_run()?;
    run.write_manifest()?;
    Ok((lock, run, data))
}

fn expect_no_run(out: &Path) -> Result<()> {
    if FolderKind::detect(out)? == FolderKind::Run {
        bail!(
            "{} already holds a run, and nothing was changed; add --resume to go on with it, or \
             give --out a new folder",
            out.display()
        );
    }
    folder::expect_free(out)
}

pub const ONE_OUT: &str = "every process must see the same --out, as on a shared disk";

/// The run that the leader has written.
pub fn follow(out: &Path, progress: &dyn Progress) -> Result<(Run, Data)> {
    let run = Run::open(out).context(ONE_OUT)?;
    let data = data_of(&run, progress)?;
    Ok((run, data))
}

pub fn header(options: &TrainOptions, family: Family, preset: &str, steps: u64) -> Result<Header> {
    let (seed, corpora) = (options.seed.unwrap_or(0), all_absolute(&options.corpora)?);
    Ok(Header { model: family.name().into(), preset: preset.into(), seed, steps, corpora })
}

fn plan(options: &TrainOptions, processes: usize, progress: &dyn Progress) -> Result<(Run, Data)> {
    let parent = options.init.as_deref().map(Parent::open).transpose()?;
    let inherited = parent.as_ref().map(|parent| &parent.run.manifest);
    let preset = options.preset.as_deref().or(inherited.map(|run| &*run.header.preset));
    let preset = preset.unwrap_or(DEFAULT_PRESET);
    let mut config = Config::preset(preset)?;
    if let Some(inherited) = inherited.filter(|_| options.preset.is_none()) {
        // Its weights and filters were for its own corpora, and its precision for its own device.
        let compute = Compute { precision: config.compute.precision, ..inherited.config.compute };
        config = Config { data: config.data, compute, ..inherited.config.clone() };
    }
    let mut config = config.with_file(options.config.as_deref())?;
    config.training.steps = options.steps.unwrap_or(config.training.steps);
    parent.iter().try_for_each(|parent| parent.check(&config))?;

    let lineage = Lineage::New(inherited.map(|run| &run.trained_on));
    let data = Data::for_wam(&options.corpora, &config.data, lineage, progress)?;
    let Data { dataset, train, mixture, record, .. } = &data;
    let parents_text = inherited.and_then(|run| run.text.as_ref());
    let state_spans = if config.state.enabled { &train[..] } else { &[] };
    let manifest = Manifest {
        header: header(options, Family::Wam, preset, config.training.steps)?,
        init: options.init.as_deref().map(absolute).transpose()?,
        rate: dataset.rate,
        corpus_size: Some(dataset.size),
        layout: ActionLayout::fit(dataset, train, config.model.per_mode_heads),
        state: StateLayout::fit(dataset, state_spans),
        text: Text::choose(&config.text.encoder, mixture, parents_text, progress)?,
        commonest: data.commonest(),
        data_fingerprint: dataset.fingerprint.clone(),
        mixture_fingerprint: Some(mixture.fingerprint()),
        trained_on: record.clone(),
        config,
        processes,
    };
    Ok((Run { folder: options.out.clone(), manifest }, data))
}

fn reopen(options: &TrainOptions, progress: &dyn Progress) -> Result<(Run, Data)> {
    let (mut run, done): (Run, _) = resumed(options)?;
    let Manifest { header, config, init, .. } = &mut run.manifest;
    amend((header, config, init), options, done, progress)?;
    let data = data_of(&run, progress)?;
    Ok((run, data))
}

/// With the step of its checkpoint.
pub fn resumed<M: RunManifest>(options: &TrainOptions) -> Result<(Run<M>, u64)> {
    folder::expect(
        &options.out,
        FolderKind::Run,
        "there is no run to resume; leave out --resume to start one",
    )?;
    let run = Run::open(&options.out)?;
    let done = match run.checkpoint().exists() {
        true => checkpoint_step(&TensorFile::open(&run.checkpoint())?)?,
        false => 0,
    };
    Ok((run, done))
}

/// Checks that the command asks for the run that is there, and takes the changes that it may.
pub fn amend<C: Settings>(
    (header, config, init): (&mut Header, &mut C, &Option<String>),
    options: &TrainOptions,
    done: u64,
    progress: &dyn Progress,
) -> Result<()> {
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
    let ((own, compute), (wanted, asked_compute)) = (config.adjustable(), asked.adjustable());
    (wanted[0].steps, *compute) = (own[0].steps, *asked_compute);
    for (training, asked) in own.into_iter().zip(wanted) {
        if training.learning_rate != asked.learning_rate {
            progress.note(&format!("the learning rate now peaks at {}", asked.learning_rate));
            training.learning_rate = asked.learning_rate;
        }
    }
    ensure!(asked == *config, differs("--config"));
    if let Some(steps) = options.steps.filter(|&steps| steps != header.steps) {
        ensure!(steps >= done, "{out} is already at step {done}; give --steps at least that");
        progress.note(&format!("the learning rate now follows a schedule of {steps} steps"));
        (header.steps, config.adjustable().0[0].steps) = (steps, steps);
    }
    ensure!(
        !header.corpora.is_empty(),
        "{out} was exported, and cannot be resumed; begin a new run from it with --init"
    );
    if !options.corpora.is_empty() {
        header.corpora = all_absolute(&options.corpora)?;
    }
    progress.note(&format!("resuming from step {done} of {}", header.steps));
    Ok(())
}

fn data_of(run: &Run, progress: &dyn Progress) -> Result<Data> {
    let Manifest { header, config, data_fingerprint, mixture_fingerprint, .. } = &run.manifest;
    let corpora: Vec<PathBuf> = header.corpora.iter().map(PathBuf::from).collect();
    let lineage = Lineage::Begun { record: &run.manifest.trained_on, run: &run.folder };
    let data = Data::for_wam(&corpora, &config.data, lineage, progress)?;
    data.expect_same(data_fingerprint, mixture_fingerprint.as_deref(), &run.folder, header)?;
    Ok(data)
}

pub fn absolute(path: &Path) -> Result<String> {
    Ok(paths::resolved(path)?.display().to_string())
}

fn all_absolute(paths: &[PathBuf]) -> Result<Vec<String>> {
    paths.iter().map(|path| absolute(path)).collect()
}
