//! The model commands, which `playtrace` hands over to.

mod describe;
mod dream;
mod play;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, ensure};
use clap::{Parser, Subcommand};
use playtrace_cli::{
    model_args::{Device, EvalArgs, ModelCommand, TrainArgs},
    output::Format,
    stop_flag,
    terminal::Terminal,
};
use playtrace_loader::{Dataset, Filter};
use playtrace_model_cli::{choose_device, choose_device_for};
use playtrace_schemas::run::Family;
use playtrace_trainer::{
    Config, DEFAULT_PRESET, Launch, Settings, Team, TrainOptions,
    world::{Encoder, World},
    write_case,
};
use playtrace_util::progress::{Collected, Progress};

/// The part of playtrace that links libtorch. Run it through `playtrace`.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    format: Format,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Model(ModelCommand),
    /// Decode a corpus's frames into its folder, for the bundle of scripts/gpu-check
    #[command(hide = true)]
    DecodeFrames { corpus: PathBuf },
    /// Write a pass of a run on the CPU, for python/compare_twin.py
    #[command(hide = true)]
    WriteCase { run: PathBuf, file: PathBuf },
}

fn main() -> ExitCode {
    let Cli { command, format } = Cli::parse();
    playtrace_model_cli::run(move || match command {
        Command::Model(ModelCommand::Train(args)) => train(args, format),
        Command::Model(ModelCommand::Eval(args)) if args.lasi => play::lasi(&args, format),
        Command::Model(ModelCommand::Eval(args)) => eval(&args, format),
        Command::Model(ModelCommand::Play(args)) => play::play(args, format),
        Command::Model(ModelCommand::Dream { run }) => dream::serve(&run),
        Command::WriteCase { run, file } => {
            write_case(&run, &choose_device(Device::Cpu, &Collected::default())?, &file, true)
        }
        Command::DecodeFrames { corpus } => {
            let size = Config::preset(DEFAULT_PRESET)?.picture_size();
            let dataset = Dataset::open(&[corpus], &Filter::default(), &Terminal::default())?;
            dataset.videos.iter().try_for_each(|video| video.store_decoded(size))
        }
    })
}

fn train(args: TrainArgs, format: Format) -> Result<()> {
    let TrainArgs {
        corpora,
        out,
        model,
        preset,
        config,
        steps,
        device,
        seed,
        resume,
        init,
        dry_run,
    } = args;
    let out = out.unwrap_or_default();
    let options = TrainOptions {
        corpora,
        out,
        model: model.map(Into::into),
        preset,
        config,
        steps,
        seed,
        resume,
        init,
    };
    let terminal = Terminal::default();
    if dry_run {
        let estimate =
            playtrace_trainer::estimate(&options, &choose_device(device, &terminal)?, &terminal)?;
        return format.print(&estimate, describe::estimate);
    }
    let launch = Launch::of_this_process(&options.out)?;
    let (rank, local_rank) = launch.as_ref().map_or((0, 0), |it| (it.meeting.rank, it.local_rank));
    // The others would only say the same.
    let progress: &dyn Progress = if rank == 0 { &terminal } else { &Collected::default() };
    let trained = || {
        let device = choose_device_for(local_rank, device, progress)?;
        launch.iter().for_each(|it| progress.note(&format!("processes: {}", it.meeting.size)));
        let team =
            launch.as_ref().map_or(Ok(Team::alone()), |launch| Team::join(launch, &device))?;
        playtrace_trainer::train(&options, (&device, &team), &*stop_flag()?, progress)
    };
    match rank {
        0 => format.print(&trained()?, describe::training),
        _ => trained().map(drop).with_context(|| format!("in process {rank}")),
    }
}

fn eval(args: &EvalArgs, format: Format) -> Result<()> {
    let terminal = Terminal::default();
    let device = choose_device(args.device, &terminal)?;
    if Family::from_run(&args.run)? != Family::Wam {
        let encoder = match (&args.i3d, args.encoder.as_deref()) {
            (Some(file), _) => Encoder::I3d(file.clone()),
            (None, Some("none")) => Encoder::None,
            (None, name) => Encoder::Dino(name.map(String::from)),
        };
        let world = World::open(&args.run, &device)?;
        return format
            .print(&world.evaluate(args.corpus.as_deref(), &encoder, &terminal)?, describe::world);
    }
    ensure!(
        args.encoder.is_none() && args.i3d.is_none(),
        "--encoder and --i3d are for world models, and {} is GameWAM; leave them out",
        args.run.display()
    );
    let evaluation =
        playtrace_trainer::evaluate(&args.run, args.corpus.as_deref(), &device, &terminal)?;
    format.print(&evaluation, describe::evaluation)
}
