//! `playtrace inspect`.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail, ensure};
use clap::Args;
use playtrace_cli::output::Format;
use playtrace_schemas::{
    document::write_atomically,
    folder::is_remote,
    summary::{CorpusSummary, Summary},
};
use playtrace_storage::Location;

use crate::describe;

#[derive(Args)]
#[command(override_usage = "playtrace inspect [OPTIONS] <PATH>")]
pub struct InspectArgs {
    /// The folder of a recording, a corpus or a run
    #[arg(required_unless_present = "html")]
    path: Option<PathBuf>,
    /// For a corpus: list where every recorded second went, and each recording's sync
    #[arg(long)]
    ledger: bool,
    /// For a corpus: write the studio's overview as one web page [default: to stdout]
    #[arg(long, value_name = "FILE", conflicts_with = "ledger")]
    html: Option<Option<PathBuf>>,
}

pub fn run(InspectArgs { path, ledger, html }: InspectArgs, format: Format) -> Result<()> {
    let path = match (path, html) {
        (Some(path), None) => path,
        (Some(corpus), Some(file)) => return write_html(&corpus, file.as_deref(), format),
        // In `--html CORPUS`, the option has taken the corpus as its value.
        (None, Some(Some(corpus))) => return write_html(&corpus, None, format),
        (None, _) => bail!("--html needs a corpus; give its folder"),
    };
    let summary = match is_remote(&path) {
        true => {
            let location = Location::open(&path)?;
            Summary::Corpus(
                CorpusSummary::new(&location.manifest()?, &location.corrections()?).into(),
            )
        }
        false => Summary::read(&path)?,
    };
    match summary {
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
