//! The model commands, which `playtrace` hands over to.

mod dream;
mod embed;
mod eval;
mod infer;
mod play;
mod train;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use playtrace_cli::{
    model_args::{EvalArgs, ModelCommand, PlayArgs},
    output::Format,
};
use playtrace_schemas::run::Family;
use playtrace_trainer::{GameWam, Model, idm::InverseDynamics, world::WorldModel};

use crate::{dream::Dream, eval::Eval, play::Play};

/// The part of playtrace that links libtorch. Run it through `playtrace`.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: ModelCommand,
    #[command(flatten)]
    format: Format,
}

fn main() -> ExitCode {
    let Cli { command, format } = Cli::parse();
    playtrace_model_cli::run(move || match command {
        ModelCommand::Embed { model } => embed::run(&model),
        ModelCommand::Infer { run, device } => infer::run(&run, device),
        ModelCommand::Diagnose { device } => {
            let mut findings = Vec::new();
            playtrace_model_cli::diagnose(device, |finding| findings.push(finding));
            Ok(serde_json::to_writer(std::io::stdout(), &findings)?)
        }
        // This is the only match on the family. Everything after it goes through traits.
        command => match family(&command)? {
            Family::Wam => run::<GameWam>(command, format),
            Family::Wham | Family::Whamm => run::<WorldModel>(command, format),
            Family::Idm => run::<InverseDynamics>(command, format),
        },
    })
}

fn family(command: &ModelCommand) -> Result<Family> {
    match command {
        ModelCommand::Train(args) => train::options(args).family(),
        ModelCommand::Eval(EvalArgs { runs, .. }) => Family::from_run(&runs[0]),
        ModelCommand::Play(PlayArgs { run, .. }) | ModelCommand::Dream { run } => {
            Family::from_run(run)
        }
        ModelCommand::Embed { .. } | ModelCommand::Infer { .. } | ModelCommand::Diagnose { .. } => {
            unreachable!("they have no choice of family")
        }
    }
}

fn run<M: Model + Eval + Play + Dream>(command: ModelCommand, format: Format) -> Result<()> {
    match command {
        ModelCommand::Train(args) => train::run::<M>(&args, format),
        ModelCommand::Eval(args) => eval::run::<M>(&args, format),
        ModelCommand::Play(args) => M::play(args, format),
        ModelCommand::Dream { run } => M::dream(&run),
        ModelCommand::Embed { .. } | ModelCommand::Infer { .. } | ModelCommand::Diagnose { .. } => {
            unreachable!("they have no choice of family")
        }
    }
}
