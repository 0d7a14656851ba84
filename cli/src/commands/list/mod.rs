//! `playtrace list`.

mod screens;
mod tables;

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use playtrace_cli::{output::Format, selection_args::SelectionArgs};
use playtrace_curator::lists;
use playtrace_schemas::corpus::Selection;
use playtrace_storage::{Corpus, Selected};
use serde::Serialize;

use crate::describe::marks::note_lost_marks;

#[derive(Args)]
pub struct ListArgs {
    /// The corpus or CORPUS@NAME, on a disk or at s3://
    corpus: PathBuf,
    /// What to list
    kind: ListKind,
    /// With `screens`, write a picture of each screen into this folder, as ID.png
    #[arg(long, value_name = "DIR")]
    pictures: Option<PathBuf>,
    #[command(flatten)]
    filters: SelectionArgs,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum ListKind {
    /// Each unbroken stretch of play, with its id and length
    Episodes,
    /// The recordings from worst to best, with what lowered their quality
    Recordings,
    /// Each tester's recorded and usable hours
    Testers,
    /// The moments that testers marked with the hotkey, with their notes
    Marks,
    /// Each game's distinct screens, such as its inventory or its world, with their modes
    Screens,
    /// The subsets that have been frozen, with their filters
    Subsets,
}

pub fn run(ListArgs { corpus, kind, pictures, filters }: ListArgs, format: Format) -> Result<()> {
    ensure!(
        pictures.is_none() || kind == ListKind::Screens,
        "--pictures is only for the list of screens; leave it out"
    );
    let selection = Selection::from(filters);
    let corpus = Corpus::open(&corpus)?;
    let location = &corpus.location;
    match kind {
        ListKind::Episodes => {
            let rows = corpus.read(&selection, |selected| lists::episodes(location, &selected))?;
            print("episodes", &rows, tables::episodes, format)
        }
        ListKind::Recordings => {
            let rows =
                corpus.read(&selection, |selected| lists::recordings(location, &selected))?;
            print("recordings", &rows, tables::recordings, format)
        }
        ListKind::Testers => {
            let rows = corpus.read(&selection, |selected| lists::testers(location, &selected))?;
            print("testers", &rows, tables::testers, format)
        }
        ListKind::Marks => {
            let read = |selected: Selected| {
                Ok((lists::marks(location, &selected)?, lists::lost_marks(&selected.manifest)))
            };
            let (rows, lost) = corpus.read(&selection, read)?;
            print("marks", &rows, tables::marks, format)?;
            note_lost_marks(lost);
            Ok(())
        }
        ListKind::Screens => screens::run(&corpus, &selection, pictures.as_deref(), format),
        ListKind::Subsets => {
            ensure!(selection.is_everything(), "filters choose steps, not subsets; leave them out");
            let mut rows = lists::subsets(&location.manifest()?);
            if let Some(name) = &corpus.subset {
                // This fails, with the names that there are, if the corpus has no such subset.
                corpus.select(&selection)?;
                rows.retain(|row| row.name == *name);
            }
            print("subsets", &rows, tables::subsets, format)
        }
    }
}

fn print<T: Serialize>(
    kind: &str,
    rows: &[T],
    as_table: fn(&[T]) -> String,
    format: Format,
) -> Result<()> {
    let as_text = || if rows.is_empty() { format!("no {kind}") } else { as_table(rows) };
    format.print(&BTreeMap::from([(kind, rows)]), |_| as_text())
}
