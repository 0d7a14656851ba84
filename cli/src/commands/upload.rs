//! `playtrace upload`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use playtrace_cli::{
    output::{Facts, Format, fail_with},
    terminal::Terminal,
};
use playtrace_curator::typing::spans_in_recording;
use playtrace_recorder::Settings;
use playtrace_schemas::upload_settings::UploadSettings;
use playtrace_storage::UploadOptions;

use crate::args::default_config;

#[derive(Args)]
pub struct UploadArgs {
    /// Recordings, or folders to search for them [default: the config's folder]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The destination, as s3://BUCKET/FOLDER; the access key and endpoint come from the config, or from AWS_ variables
    #[arg(long, value_name = "URL")]
    to: Option<PathBuf>,
    /// The highest upload speed, in megabytes per second [default: the config's, or no limit]
    #[arg(long, value_name = "MB/S")]
    limit: Option<f64>,
    /// Delete each local recording once its upload has been read back and matches
    #[arg(long)]
    pub delete: bool,
    /// The team's settings [default, without --to or a PATH: playtrace.toml, here or beside playtrace]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl UploadArgs {
    /// Returns the paths to upload and their destination, from the arguments and the config.
    pub fn resolve(self) -> Result<(Vec<PathBuf>, UploadSettings)> {
        let Self { mut paths, to, limit, config, .. } = self;
        let config = match config {
            None if to.is_none() || paths.is_empty() => Some(
                default_config()
                    .context("name the recordings and --to s3://BUCKET/FOLDER, or use a config")?,
            ),
            given => given,
        };
        let mut destination = UploadSettings::default();
        if let Some(config) = config {
            destination = UploadSettings::read(&config)?;
            if paths.is_empty() {
                paths.push(Settings::read(&config)?.folder);
            }
        }
        destination.to = to.or(destination.to);
        destination.limit = limit.or(destination.limit);
        Ok((paths, destination))
    }
}

pub fn run(args: UploadArgs, format: Format) -> Result<()> {
    let deletes = args.delete;
    let profiles = Settings::load(args.config.as_deref())?.games;
    let (paths, destination) = args.resolve()?;
    // A recording that cannot be read is still worth sending.
    let count_typed_spans =
        |folder: &Path| spans_in_recording(folder, &profiles).map_or(0, |spans| spans.len());
    let options = UploadOptions { sends: true, deletes, count_typed_spans: &count_typed_spans };
    let uploaded = playtrace_storage::upload(&paths, &destination, &options, &Terminal::default())?;
    format.print(&uploaded, describe)?;
    fail_with(&uploaded.failed, "recordings that failed, and are still here")
}

fn describe(uploaded: &playtrace_storage::UploadReport) -> String {
    let mut facts = Facts::default();
    let megabytes = uploaded.bytes_sent as f64 / 1e6;
    facts.add("uploaded", format_args!("{}, in {megabytes:.1} MB", uploaded.uploaded));
    let others = [
        ("already there", uploaded.already_there),
        ("in use", uploaded.in_use),
        ("deleted here", uploaded.deleted),
        ("typed spans", uploaded.typed_spans),
    ];
    for (label, count) in others.into_iter().filter(|(_, count)| *count > 0) {
        facts.add(label, count);
    }
    facts.text()
}
