//! `playtrace`. It never links libtorch: the model commands go to `playtrace-model`.

mod args;
mod commands;
mod describe;
mod describe_corpus;
mod examples;
#[cfg(not(target_os = "macos"))]
mod handover;

use std::{path::Path, process::ExitCode};

use anyhow::{Result, bail};
use clap::FromArgMatches;
use playtrace_cli::{
    output::{self, Format, fail_with},
    terminal::Terminal,
};
use playtrace_schemas::{
    folder::is_remote,
    summary::{CorpusSummary, Summary},
};
use playtrace_storage::Location;

use args::{Cli, Command, InspectArgs};
use commands::{correct, curate, export, forget, merge, rebuild, record, studio, upload};

fn main() -> ExitCode {
    let Cli { command, format } =
        Cli::from_arg_matches(&examples::command().get_matches()).unwrap_or_else(|it| it.exit());
    output::exit(match command {
        Command::Record(args) => record::run(args, format),
        Command::Doctor(args) => record::doctor(&args, format),
        Command::DoctorsWindow => playtrace_recorder::show_doctors_window(),
        Command::Upload(args) => upload::run(args, format),
        Command::Curate(args) => curate::run(args, format),
        Command::Merge(args) => merge::run(&args, format),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut examples::command(), "playtrace", &mut script);
            format.print(&String::from_utf8_lossy(&script), ToString::to_string)
        }
        Command::Correct(args) => correct::run(args, format),
        Command::Inspect(args) => inspect(args, format),
        Command::Studio(args) => studio::serve(&args, format),
        Command::Export(args) => export::run(args, format),
        Command::Verify { path } => verify(&path, format),
        Command::Rebuild { corpus } => rebuild::run(&corpus, format),
        Command::Forget(args) => forget::run(&args, format),
        #[cfg(not(target_os = "macos"))]
        Command::Model(_) => handover::to_model_executable(),
        #[cfg(target_os = "macos")]
        Command::Model(_) => Err(anyhow::anyhow!(
            "the model commands need Linux or Windows; copy the corpus or run there"
        )),
    })
}

fn inspect(InspectArgs { path, ledger, html }: InspectArgs, format: Format) -> Result<()> {
    let path = match (path, html) {
        (Some(path), None) => path,
        (Some(corpus), Some(file)) => return studio::report(&corpus, file.as_deref(), format),
        // `--html CORPUS`, where the option took the path.
        (None, Some(Some(corpus))) => return studio::report(&corpus, None, format),
        (None, _) => bail!("--html needs a corpus; give its folder"),
    };
    let summary = match is_remote(&path) {
        true => {
            let place = Location::open(&path)?;
            Summary::Corpus(CorpusSummary::new(&place.manifest()?, &place.corrections()?).into())
        }
        false => Summary::read(&path)?,
    };
    match summary {
        summary if !ledger => format.print(&summary, describe::summary),
        Summary::Corpus(corpus) => {
            let text = describe_corpus::ledger(&corpus);
            format.print(&Summary::Corpus(corpus), |_| text.clone())
        }
        _ => bail!("{} is no corpus, and so has no ledger; leave out --ledger", path.display()),
    }
}

fn verify(path: &Path, format: Format) -> Result<()> {
    let verified = playtrace_curator::verify(path, &Terminal::default())?;
    format.print(&verified, describe_corpus::verification)?;
    fail_with(&verified.failed, "faults found")
}
