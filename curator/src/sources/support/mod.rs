//! What the readers of several formats share.

pub mod event_log;
pub mod lines;
pub mod paths;
pub mod stepped;
pub mod virtual_keys;

use std::{fmt::Display, path::Path, sync::Arc};

use anyhow::{Context, Result};
use chrono::{NaiveDate, NaiveTime};
use playtrace_media::Video;
use playtrace_schemas::{SECOND_NS, corpus::SourceDetails};

/// Raise this when other programs' files would give other steps, so that `curate` reads them again.
pub const READER_REVISION: &str = "reader 2";
/// The same for the formats whose video may have sound. It is raised whenever that one is.
pub const AUDIO_READER_REVISION: &str = "reader 3";
const MAX_NAMES_SHOWN: usize = 8;
const MAX_NAME_LENGTH: usize = 120;
/// This is in 2001. A clock that reads less counts from the recording's or the machine's start.
const MIN_UNIX_NS: i64 = 1_000_000_000 * SECOND_NS;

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

/// Describes a source whose own clock is the wall clock, and reads `start_ns` at its start.
pub fn started_at(start_ns: i64) -> SourceDetails {
    let start_unix_ns = (start_ns >= MIN_UNIX_NS).then_some(start_ns);
    SourceDetails { start_unix_ns, start_ns: Some(start_ns), ..SourceDetails::default() }
}

/// Describes a source of which the day is known, but not how its clock relates to the wall clock.
pub fn recorded_on(day: Option<NaiveDate>) -> SourceDetails {
    let midnight = day.map(|day| day.and_time(NaiveTime::MIN).and_utc());
    let start_unix_ns = midnight.and_then(|midnight| midnight.timestamp_nanos_opt());
    SourceDetails { start_unix_ns, ..SourceDetails::default() }
}

/// Makes an id from enough of the content's hash that no two recordings share it.
pub fn id_from(format: &str, content: &[u8]) -> String {
    format!("{format}-{}", &playtrace_schemas::checksum::sha256_of(content)[..16])
}
