//! Finds where each of a recording's episodes lies in its steps table and its video, and opens
//! that video and its audio.

use std::{ops::Range, sync::Arc};

use anyhow::{Context, Result};
use playtrace_media::{AudioReader, VideoReader};
use playtrace_schemas::corpus::{Entry, Episode, LiveFile, read_table};
use playtrace_storage::{Location, RemoteFile};

/// Reads a recording's episodes, each with its rows of the steps table.
pub fn read_with_rows(location: &Location, entry: &Entry) -> Result<Vec<(Episode, Range<u32>)>> {
    let mut episodes = Vec::new();
    let mut end = 0_u32;
    read_table(&location.verified(&entry.episodes)?, |episode: Episode| {
        let rows = end..end.saturating_add(episode.steps);
        end = rows.end;
        episodes.push((episode, rows));
        Ok(())
    })?;
    Ok(episodes)
}

/// Opens a recording's video. In a bucket, only the parts that are decoded are downloaded.
pub fn open_corpus_video(location: &Location, entry: &Entry) -> Result<VideoReader> {
    let video = entry.video.as_ref().with_context(|| format!("{} has no video", entry.id))?;
    let corpus = location.name();
    match streamed(location, video)? {
        Some(remote) => VideoReader::from_reader(remote.reader(), &video.path_in(&corpus)?),
        None => VideoReader::open_unprobed(&video.found_in(&corpus)?),
    }
}

/// Opens a recording's audio, if it has any. It is streamed as the video is.
pub fn open_corpus_audio(location: &Location, entry: &Entry) -> Result<Option<AudioReader>> {
    let Some(audio) = &entry.audio else { return Ok(None) };
    let corpus = location.name();
    match streamed(location, audio)? {
        Some(remote) => AudioReader::from_reader(remote.reader(), &audio.path_in(&corpus)?),
        None => AudioReader::open(&audio.found_in(&corpus)?),
    }
}

/// Returns `None` for a file that is on a disk.
pub fn streamed(location: &Location, file: &LiveFile) -> Result<Option<Arc<RemoteFile>>> {
    let bytes = match location {
        Location::Remote(bucket, _) => bucket.head(&file.path)?.map(|(found, _)| found.bytes),
        Location::Disk(_) => None,
    };
    location.streamed(file, bytes)
}
