//! `playtrace inspect`.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail, ensure};
use clap::Args;
use playtrace_cli::{output::Format, selection_args::SelectionArgs};
use playtrace_schemas::{
    corpus::{Clip, LiveFile, Manifest, SelectedEpisodes, Selection, Status, read_table},
    document::write_atomically,
    folder::{FolderKind, is_remote},
    summary::{CorpusSummary, RecordingSummary, RunSummary, Summary},
};
use playtrace_storage::{Corpus, Location, Selected};

use crate::describe;

#[derive(Args)]
#[command(override_usage = "playtrace inspect [OPTIONS] <PATH>")]
pub struct InspectArgs {
    /// The folder of a recording, a corpus or a run, or a subset as CORPUS@NAME
    #[arg(required_unless_present = "html")]
    path: Option<PathBuf>,
    /// For a corpus: list where every recorded second went, and each recording's sync
    #[arg(long)]
    ledger: bool,
    /// For a corpus: write the studio's overview as one web page [default: to stdout]
    #[arg(long, value_name = "FILE", conflicts_with = "ledger")]
    html: Option<Option<PathBuf>>,
    #[command(flatten)]
    filters: SelectionArgs,
}

pub fn run(InspectArgs { path, ledger, html, filters }: InspectArgs, format: Format) -> Result<()> {
    let selection = Selection::from(filters);
    ensure!(
        html.is_none() || selection.is_everything(),
        "--html takes no filters; freeze them with `playtrace subset`, and give CORPUS@NAME"
    );
    let path = match (path, html) {
        (Some(path), None) => path,
        (Some(corpus), Some(file)) => return write_html(&corpus, file.as_deref(), format),
        // In `--html CORPUS`, the option has taken the corpus as its value.
        (None, Some(Some(corpus))) => return write_html(&corpus, None, format),
        (None, _) => bail!("--html needs a corpus; give its folder"),
    };
    match summarise(&path, &selection)? {
        summary if !ledger => {
            format.print(&summary, describe::summary)?;
            if let Summary::Corpus(corpus) = &summary {
                describe::screens::warn_if_doubtful(corpus, &path);
            }
            Ok(())
        }
        Summary::Corpus(corpus) => {
            let text = describe::corpus::ledger(&corpus);
            format.print(&Summary::Corpus(corpus), |_| text.clone())
        }
        _ => bail!("{} is no corpus, and so has no ledger; leave out --ledger", path.display()),
    }
}

fn summarise(path: &Path, selection: &Selection) -> Result<Summary> {
    let kind = if is_remote(path) { FolderKind::Corpus } else { FolderKind::detect(path)? };
    let name = path.display();
    Ok(match kind {
        FolderKind::Corpus | FolderKind::Subset => {
            Summary::Corpus(summarise_corpus(&Corpus::open(path)?, selection)?.into())
        }
        FolderKind::Recording | FolderKind::Run if !selection.is_everything() => {
            bail!("{name} {}, and filters are for a corpus; leave them out", kind.predicate())
        }
        FolderKind::Recording => Summary::Recording(RecordingSummary::read(path)?.into()),
        FolderKind::Run => Summary::Run(RunSummary::read(path)?.into()),
        _ => {
            bail!("{name} {}; give the folder of a recording, a corpus or a run", kind.predicate())
        }
    })
}

fn summarise_corpus(corpus: &Corpus, selection: &Selection) -> Result<CorpusSummary> {
    let location = &corpus.location;
    corpus.read(selection, |Selected { manifest, corrections }| {
        if let Location::Disk(folder) = location {
            manifest.files().try_for_each(|file| file.found_in(folder).map(drop))?;
        }
        if corpus.subset.is_none() && selection.is_everything() {
            return Ok(CorpusSummary::new(&manifest, &corrections));
        }
        let mut totals = manifest.totals_of_selected(|file| location.verified(file))?;
        // Time that is in no step belongs to a whole recording, and to no choice of its steps.
        if manifest.recordings.iter().any(|entry| entry.selected.is_some()) {
            for entry in &mut totals.recordings {
                entry.ledger.retain(|row| row.status != Status::LeftOut);
            }
        }
        Ok(CorpusSummary {
            clips: count_selected_clips(&manifest, location)?,
            // A screen's example may be in a recording that is not selected.
            doubtful_games: Vec::new(),
            ..CorpusSummary::new(&totals, &corrections)
        })
    })
}

fn count_selected_clips(manifest: &Manifest, location: &Location) -> Result<u64> {
    let Some(clips) = &manifest.clips else { return Ok(0) };
    let episodes = SelectedEpisodes::read(manifest, |file: &LiveFile| location.verified(file))?;
    let mut count = 0;
    read_table(&location.verified(&clips.file)?, |clip: Clip| {
        count += u64::from(episodes.has_step(&clip.episode_id, clip.anchor));
        Ok(())
    })?;
    Ok(count)
}

/// Writes the studio's overview of a corpus to `file`, or else to stdout.
fn write_html(corpus: &Path, file: Option<&Path>, format: Format) -> Result<()> {
    let Some(file) = file else {
        let html = playtrace_studio::report(corpus)?;
        return format.print(&BTreeMap::from([("html", &html)]), |_| html.clone());
    };
    let is_page =
        |end: &std::ffi::OsStr| ["html", "htm"].iter().any(|html| end.eq_ignore_ascii_case(html));
    ensure!(
        !file.exists() || file.is_file() && file.extension().is_some_and(is_page),
        "{} exists, and is not a web page; give --html a new file",
        file.display()
    );
    let html = playtrace_studio::report(corpus)?;
    write_atomically(file, |partial| Ok(fs_err::write(partial, html)?))?;
    let name = file.display().to_string();
    format.print(&BTreeMap::from([("file", &name)]), |_| name.clone())
}
