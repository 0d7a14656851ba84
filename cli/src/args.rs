//! The commands and their help.

use std::path::PathBuf;

use clap::{
    Args, Parser, Subcommand,
    builder::{PossibleValuesParser, TypedValueParser},
};
use playtrace_cli::{model_args::ModelCommand, output::Format};
use playtrace_recorder::doctor::WINDOW_COMMAND;

use crate::commands::{
    correct::CorrectArgs,
    curate::CurateArgs,
    export::ExportArgs,
    forget::ForgetArgs,
    merge::MergeArgs,
    record::{DoctorArgs, RecordArgs},
    studio::StudioArgs,
    upload::UploadArgs,
};

/// Record play, curate it into a corpus, and train a model on that.
#[derive(Parser)]
#[command(name = "playtrace", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Subcommand)]
pub enum Command {
    /// Record a game's frames and the player's input
    Record(RecordArgs),
    /// Check that this machine can record, and measure how well input and picture line up
    Doctor(DoctorArgs),
    #[command(name = WINDOW_COMMAND, hide = true)]
    DoctorsWindow,
    /// Send finished recordings to a bucket
    Upload(UploadArgs),
    /// Align and label recordings into a corpus
    Curate(CurateArgs),
    /// Commit what `curate --part` has made
    Merge(MergeArgs),
    /// Fix the mode or task of some steps, exclude them, or erase them
    Correct(CorrectArgs),
    /// Summarise a recording, a corpus or a run
    Inspect(InspectArgs),
    /// See, check and correct recordings, corpora and runs in your browser
    Studio(StudioArgs),
    /// Write a corpus as a LeRobot data set, or a run as a model to share
    Export(ExportArgs),
    /// Check every checksum and invariant of a corpus or a run, or that recordings read to their end
    Verify {
        /// A corpus, a run, a recording in any known format, or a folder of recordings
        path: PathBuf,
    },
    /// Make a corpus's corpus.json again from its files, if it is damaged, lost or out of date
    Rebuild {
        /// On a disk or at s3://
        corpus: PathBuf,
    },
    /// Remove a tester's play or a recording for good, and keep it out
    Forget(ForgetArgs),
    #[command(flatten)]
    Model(ModelCommand),
    /// Print a script that completes these commands in your shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
#[command(override_usage = "playtrace inspect [OPTIONS] <PATH>")]
pub struct InspectArgs {
    /// Its folder
    #[arg(required_unless_present = "html")]
    pub path: Option<PathBuf>,
    /// Of a corpus: list where every recorded second went, and each recording's sync
    #[arg(long)]
    pub ledger: bool,
    /// Of a corpus: write the studio's overview as one web page [default: to stdout]
    #[arg(long, value_name = "FILE", conflicts_with = "ledger")]
    pub html: Option<Option<PathBuf>>,
}

/// Parses one of some named values.
pub fn one_of<T: Copy + Send + Sync>(
    choices: &'static [(&'static str, T)],
) -> impl TypedValueParser<Value = T> {
    let value =
        |given: String| choices.iter().find(|(name, _)| *name == given).expect("clap checked it").1;
    PossibleValuesParser::new(choices.iter().map(|(name, _)| name)).map(value)
}
