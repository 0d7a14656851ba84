//! What the readers of several formats share.

pub mod event_log;
pub mod lines;
pub mod paths;
pub mod stepped;
pub mod virtual_keys;

use std::{fmt::Display, path::Path, sync::Arc};

use anyhow::{Context, Result};
use playtrace_media::Video;

/// Raise this when other programs' files would give other steps, so that `curate` reads them again.
pub const READER_REVISION: &str = "reader 2";
const MAX_NAMES_SHOWN: usize = 8;
const MAX_NAME_LENGTH: usize = 120;

/// Lists names from a file for a message: the first few, and a count of the rest.
pub fn name_list(names: impl IntoIterator<Item = impl Display>) -> String {
    let mut names = names.into_iter();
    let shortened = |name| format!("{name}").chars().take(MAX_NAME_LENGTH).collect();
    let shown: Vec<String> = names.by_ref().take(MAX_NAMES_SHOWN).map(shortened).collect();
    match names.count() {
        _ if shown.is_empty() => "none".into(),
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// Opens the video that lies beside a log. The log can also be curated without it.
pub fn open_video(path: &Path) -> Result<Arc<Video>> {
    Video::open(path).context("fetch its video again, or move that away to curate the log alone")
}

/// Makes an id from enough of the content's hash that no two recordings share it.
pub fn id_from(format: &str, content: &[u8]) -> String {
    format!("{format}-{}", &playtrace_schemas::checksum::sha256_of(content)[..16])
}
