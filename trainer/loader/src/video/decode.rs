//! Decoding some frames of a corpus's video.

use std::{
    collections::VecDeque,
    path::{Path, PathBuf},
    process,
    sync::{Arc, Mutex, MutexGuard},
};

use anyhow::{Context, Result, ensure};
use playtrace_media::{Scaler, VideoReader};
use playtrace_schemas::{Rate, Size};
use playtrace_storage::RemoteFile;

use super::{NEAR_FRAMES, Wanted};

const REMEDY: &str = "curate its recording again";
/// Each open decoder holds a file and its index, which take a few megabytes for an hour.
const MAX_KEPT_OPEN: usize = 32;

/// The most recently used is last. A video's name has a hash of its content, so none goes stale.
type KeptOpen = VecDeque<(PathBuf, VideoReader, Scaler)>;

/// The open decoders, and the id of the process that opened them.
static KEPT_OPEN: Mutex<(u32, KeptOpen)> = Mutex::new((0, VecDeque::new()));

pub fn decode<'a>(
    path: &Path,
    streamed: Option<&Arc<RemoteFile>>,
    rate: Rate,
    frames: impl Iterator<Item = Wanted<'a>>,
    size: Size,
) -> Result<()> {
    let (mut reader, mut scaler) = take_or_open(path, streamed)?;
    let mut decoded = i64::MIN;
    for (frame, rgb) in frames {
        let frame = frame as i64;
        if frame > decoded + NEAR_FRAMES as i64 {
            reader.seek_frame(frame, rate)?;
        }
        let is_there = frame == decoded || reader.advance_to_frame(frame, rate)?;
        ensure!(is_there, "{} lacks frame {frame}; {REMEDY}", path.display());
        decoded = frame;
        scaler.write_rgb(&mut reader, size, rgb)?;
    }
    let kept = &mut kept_open().1;
    if kept.len() == MAX_KEPT_OPEN {
        kept.pop_front();
    }
    kept.push_back((path.into(), reader, scaler));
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

fn take_or_open(path: &Path, streamed: Option<&Arc<RemoteFile>>) -> Result<(VideoReader, Scaler)> {
    let mut kept = kept_open();
    let index = kept.1.iter().rposition(|(open, ..)| open == path);
    if let Some((_, reader, scaler)) = index.and_then(|index| kept.1.remove(index)) {
        return Ok((reader, scaler));
    }
    drop(kept);
    let reader = match streamed {
        Some(streamed) => VideoReader::from_reader(streamed.reader(), path),
        None => VideoReader::open_unprobed(path),
    };
    Ok((reader.context(REMEDY)?, Scaler::default()))
}
