//! The `playtrace` executable. It never links libtorch: the model commands go to `playtrace-model`.

mod args;
mod commands;
mod describe;
mod examples;

use std::{path::PathBuf, process::ExitCode};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use commands::*;
use playtrace_cli::{
    model_args::ModelCommand,
    output::{self, Format},
};
use playtrace_recorder::doctor::WINDOW_COMMAND;
use playtrace_schemas::protocol::tray;

/// Record play, curate it into a corpus, and train a model on the corpus.
#[derive(Parser)]
#[command(name = "playtrace", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    format: Format,
}

#[derive(Subcommand)]
enum Command {
    /// Record a game's frames and the player's input
    Record(record::RecordArgs),
    /// Check that this machine can record, and measure how well input and picture line up
    Doctor(doctor::DoctorArgs),
    #[command(name = WINDOW_COMMAND, hide = true)]
    DoctorsWindow,
    #[command(name = tray::COMMAND, hide = true)]
    TrayTask(tray_task::TrayTaskArgs),
    /// Send finished recordings to a bucket
    Upload(upload::UploadArgs),
    /// Align and label recordings into a corpus
    Curate(curate::CurateArgs),
    /// Commit the results of all `curate --part` and `label --part` jobs to their corpus
    Merge(merge::MergeArgs),
    /// Infer the input of steps that have no log with an inverse dynamics model, and audit the logs of the others
    Label(label::LabelArgs),
    /// Fix the mode or task of some steps, give them a note, exclude or erase them, or give a screen's mode and name
    Correct(correct::CorrectArgs),
    /// Summarise a recording, a corpus or a run
    Inspect(inspect::InspectArgs),
    /// List a corpus's episodes, recordings, testers, marks, screens or subsets
    List(list::ListArgs),
    /// Write a video of each bug mark, or of some steps, with the input drawn in
    Clip(clip::ClipArgs),
    /// Find the moments that look like a screenshot or a step, match some words, or are rare
    Search(search::SearchArgs),
    /// Freeze some of a corpus's steps with their labels, to be read as CORPUS@NAME
    Subset(subset::SubsetArgs),
    /// See, check and correct recordings, corpora and runs in your browser
    Studio(studio::StudioArgs),
    /// Write a corpus as a LeRobot data set, or a run as a model to share
    Export(export::ExportArgs),
    /// Check every checksum and invariant of a corpus or a run, or check that recordings can be read to their end
    Verify {
        /// A corpus, a run, a recording in any known format, or a folder of recordings
        path: PathBuf,
    },
    /// Rebuild a damaged, lost or outdated corpus.json from the corpus's other files
    Rebuild {
        /// The corpus, on a disk or at s3://
        corpus: PathBuf,
    },
    /// Remove a tester's play or a recording for good, and refuse it if it is curated again
    Forget(forget::ForgetArgs),
    #[command(flatten)]
    Model(ModelCommand),
    /// Print a script that completes these commands in your shell
    Completions { shell: clap_complete::Shell },
}

fn parser() -> clap::Command {
    examples::add_to(Cli::command())
}

fn main() -> ExitCode {
    let Cli { command, format } =
        Cli::from_arg_matches(&parser().get_matches()).unwrap_or_else(|usage| usage.exit());
    output::exit(match command {
        Command::Record(args) => record::run(args, format),
        Command::Doctor(args) => doctor::run(&args, format),
        Command::DoctorsWindow => playtrace_recorder::show_doctors_window(),
        Command::TrayTask(args) => tray_task::run(&args),
        Command::Upload(args) => upload::run(args, format),
        Command::Curate(args) => curate::run(args, format),
        Command::Merge(args) => merge::run(&args, format),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut parser(), "playtrace", &mut script);
            format.print(&String::from_utf8_lossy(&script), ToString::to_string)
        }
        Command::Label(args) => label::run(args, format),
        Command::Correct(args) => correct::run(args, format),
        Command::Inspect(args) => inspect::run(args, format),
        Command::List(args) => list::run(args, format),
        Command::Clip(args) => clip::run(args, format),
        Command::Search(args) => search::run(args, format),
        Command::Subset(args) => subset::run(args, format),
        Command::Studio(args) => studio::run(&args, format),
        Command::Export(args) => export::run(args, format),
        Command::Verify { path } => verify::run(&path, format),
        Command::Rebuild { corpus } => rebuild::run(&corpus, format),
        Command::Forget(args) => forget::run(&args, format),
        Command::Model(_) => model::run(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_an_example_and_every_example_parses() {
        for listed in Cli::command().get_subcommands().filter(|command| !command.is_hide_set()) {
            assert!(examples::for_command(listed.get_name()).count() > 0, "{}", listed.get_name());
        }
        for arguments in
            examples::EXAMPLES.iter().map(|example| example.1).chain(examples::FIRST_STEPS)
        {
            let parsed = parser().try_get_matches_from(format!("playtrace {arguments}").split(' '));
            assert!(parsed.is_ok(), "{arguments}: {parsed:?}");
        }
    }
}
