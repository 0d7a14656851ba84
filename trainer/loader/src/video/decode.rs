//! Decoding some frames of a corpus's video.

use std::{
    collections::VecDeque,
    path::{Path, PathBuf},
    process,
    sync::{Arc, Mutex, MutexGuard},
};

use anyhow::{Context, Result, ensure};
use playtrace_media::{CorpusReader, VideoReader};
use playtrace_schemas::{Rate, Size};
use playtrace_storage::RemoteFile;

use super::Wanted;

const REMEDY: &str = "curate its recording again";
/// Each open decoder holds a file and its index, which take a few megabytes for an hour.
const MAX_KEPT_OPEN: usize = 32;

/// The most recently used is last. A video's name has a hash of its content, so none goes stale.
type KeptOpen = VecDeque<(PathBuf, CorpusReader)>;

/// The open decoders, and the id of the process that opened them.
static KEPT_OPEN: Mutex<(u32, KeptOpen)> = Mutex::new((0, VecDeque::new()));

pub fn decode<'a>(
    path: &Path,
    streamed: Option<&Arc<RemoteFile>>,
    rate: Rate,
    frames: impl Iterator<Item = Wanted<'a>>,
    size: Size,
) -> Result<()> {
    let mut reader = take_or_open(path, streamed, rate)?;
    for (frame, rgb) in frames {
        let is_there = reader.write_rgb(frame as i64, size, rgb)?;
        ensure!(is_there, "{} lacks frame {frame}; {REMEDY}", path.display());
    }
    let kept = &mut kept_open().1;
    if kept.len() == MAX_KEPT_OPEN {
        kept.pop_front();
    }
    kept.push_back((path.into(), reader));
    Ok(())
}

/// A forked process shares its parent's file offsets, and so must open its own decoders.
fn kept_open() -> MutexGuard<'static, (u32, KeptOpen)> {
    let mut kept = KEPT_OPEN.lock().expect("nothing panics with it");
    if kept.0 != process::id() {
        std::mem::forget(std::mem::replace(&mut *kept, (process::id(), VecDeque::new())));
    }
    kept
}

fn take_or_open(
    path: &Path,
    streamed: Option<&Arc<RemoteFile>>,
    rate: Rate,
) -> Result<CorpusReader> {
    let mut kept = kept_open();
    let index = kept.1.iter().rposition(|(open, _)| open == path);
    if let Some((_, reader)) = index.and_then(|index| kept.1.remove(index)) {
        return Ok(reader);
    }
    drop(kept);
    let reader = match streamed {
        Some(streamed) => VideoReader::from_reader(streamed.reader(), path),
        None => VideoReader::open_unprobed(path),
    };
    Ok(CorpusReader::new(reader.context(REMEDY)?, rate))
}
