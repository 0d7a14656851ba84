//! Decoding some frames of a corpus's video.

use std::{
    collections::VecDeque,
    path::{Path, PathBuf},
    sync::Mutex,
};

use anyhow::{Context, Result, ensure};
use playtrace_media::{Scaler, VideoReader};
use playtrace_schemas::{Rate, Size};

use crate::frames::{NEAR_FRAMES, Wanted};

const REMEDY: &str = "curate its recording again";
/// Each holds a file and its index, a few megabytes for an hour.
const MOST_KEPT_OPEN: usize = 32;

/// The most recently used is last. A video's name has a hash of its content, so none goes stale.
static KEPT_OPEN: Mutex<VecDeque<(PathBuf, VideoReader, Scaler)>> = Mutex::new(VecDeque::new());

pub fn decode<'a>(
    path: &Path,
    rate: Rate,
    frames: impl Iterator<Item = Wanted<'a>>,
    size: Size,
) -> Result<()> {
    let (mut reader, mut scaler) = take_or_open(path)?;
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
    let mut kept = KEPT_OPEN.lock().expect("nothing panics with it");
    if kept.len() == MOST_KEPT_OPEN {
        kept.pop_front();
    }
    kept.push_back((path.into(), reader, scaler));
    Ok(())
}

fn take_or_open(path: &Path) -> Result<(VideoReader, Scaler)> {
    let mut kept = KEPT_OPEN.lock().expect("nothing panics with it");
    let place = kept.iter().rposition(|(open, ..)| open == path);
    if let Some((_, reader, scaler)) = place.and_then(|place| kept.remove(place)) {
        return Ok((reader, scaler));
    }
    drop(kept);
    Ok((VideoReader::open_unprobed(path).context(REMEDY)?, Scaler::default()))
}
