//! The model commands, which `playtrace` hands over to.

mod describe;
mod play;

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::{Parser, Subcommand};
use playtrace_cli::{
    model_args::{EvalArgs, Model, ModelCommand, TrainArgs},
    output::Format,
    stop_flag,
    terminal::Terminal,
};
use playtrace_loader::{Dataset, Filter};
use playtrace_model_cli::choose_device;
use playtrace_trainer::{Config, DEFAULT_PRESET, TrainOptions};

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
}

fn main() -> ExitCode {
    let Cli { command, format } = Cli::parse();
    playtrace_model_cli::run(move || match command {
        Command::Model(ModelCommand::Train(args)) => train(args, format),
        Command::Model(ModelCommand::Eval(args)) if args.lasi => play::lasi(&args, format),
        Command::Model(ModelCommand::Eval(args)) => eval(&args, format),
        Command::Model(ModelCommand::Play(args)) => play::play(args, format),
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
        model: Model::Wam,
        preset,
        config,
        steps,
        device,
        seed,
        resume,
        init,
    } = args;
    let options = TrainOptions { corpora, out, preset, config, steps, seed, resume, init };
    let terminal = Terminal::default();
    let device = choose_device(device, &terminal)?;
    let report = playtrace_trainer::train(&options, &device, &*stop_flag()?, &terminal)?;
    format.print(&report, describe::training)
}

fn eval(args: &EvalArgs, format: Format) -> Result<()> {
    let terminal = Terminal::default();
    let device = choose_device(args.device, &terminal)?;
    let evaluation =
        playtrace_trainer::evaluate(&args.run, args.corpus.as_deref(), &device, &terminal)?;
    format.print(&evaluation, describe::evaluation)
}
