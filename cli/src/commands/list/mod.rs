//! `playtrace list`, with one file for each kind of list.

pub mod screens;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueEnum};
use playtrace_cli::output::Format;

#[derive(Args)]
pub struct ListArgs {
    /// The corpus, on a disk or at s3://
    corpus: PathBuf,
    /// What to list
    kind: ListKind,
    /// Write a picture of each screen into this folder, as ID.png
    #[arg(long, value_name = "DIR")]
    pictures: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum ListKind {
    /// Each game's distinct screens, such as its inventory or its world, with their modes
    Screens,
}

pub fn run(ListArgs { corpus, kind, pictures }: &ListArgs, format: Format) -> Result<()> {
    match kind {
        ListKind::Screens => screens::run(corpus, pictures.as_deref(), format),
    }
}
