//! Reads the `screen` topic, which says which video has the frames and when each was captured.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use playtrace_media::{Frame, Video};
use playtrace_schemas::MILLISECOND_NS;
use serde::Deserialize;

use super::messages::{MAX_TIME_NS, Message};
use crate::{features::statistics::median, sources::support::paths::resolve_inside};

/// The video's clock counts milliseconds, and the messages' counts nanoseconds.
const ROUNDING_NS: i64 = 2 * MILLISECOND_NS;

/// Before version 0.5, the reference's fields were the message's own.
#[derive(Deserialize)]
struct Screen {
    utc_ns: Option<i64>,
    media_ref: Option<Reference>,
    #[serde(flatten)]
    own: Reference,
}

#[derive(Deserialize)]
struct Reference {
    #[serde(alias = "path")]
    uri: Option<String>,
    #[serde(alias = "pts")]
    pts_ns: Option<i64>,
}

/// The frames that the log names in one video.
pub struct VideoTrack {
    pub name: String,
    /// Each frame's `utc_ns` and `pts_ns`.
    times: Vec<[i64; 2]>,
}

/// Adds a `screen` message's frame to the last track, or starts a track for another video.
pub fn add_frame(tracks: &mut Vec<VideoTrack>, message: &Message) -> Result<()> {
    let screen: Screen = message.parse()?;
    let Reference { uri, pts_ns } = screen.media_ref.unwrap_or(screen.own);
    let (name, pts_ns) = uri.zip(pts_ns).context(
        "its frames are images, not places in a video; convert it to one that refers to an .mkv",
    )?;
    let times = [screen.utc_ns.unwrap_or(message.log_ns), pts_ns];
    ensure!(
        times.iter().all(|ns| (0..MAX_TIME_NS).contains(ns)),
        "one of its frames has an impossible time; fetch it again"
    );
    match tracks.last_mut() {
        Some(track) if track.name == name => track.times.push(times),
        _ => tracks.push(VideoTrack { name, times: vec![times] }),
    }
    Ok(())
}

/// Finds the video that a log names, if it is there. Old versions name it by its path on the recording
/// machine, and people rename the pair, so it is also looked for beside the log and under the log's name.
pub fn find_video(name: &str, log: &Path) -> Result<Option<PathBuf>> {
    let folder = log.parent().unwrap_or(log);
    let file_name = name.rsplit(['/', '\\']).next().unwrap_or_default();
    let renamed = log.with_extension("mkv");
    let renamed = renamed.file_name().unwrap_or_default().to_string_lossy();
    let paths = [name, file_name, &renamed].map(|name| resolve_inside(folder, log, name));
    match paths.iter().flatten().find(|path| path.is_file()) {
        Some(path) => Ok(Some(path.clone())),
        None => paths.into_iter().try_for_each(|path| path.map(drop)).map(|()| None),
    }
}

impl VideoTrack {
    /// Gives each frame's capture time, and the frame if the video has it.
    pub fn frames(&self, video: Option<Arc<Video>>) -> impl Iterator<Item = (i64, Option<Frame>)> {
        let origin_ns = self.origin_ns();
        self.times.iter().map(move |&[_, pts_ns]| {
            let frame = video.as_ref().and_then(|video| video.frame_near(pts_ns, 4 * ROUNDING_NS));
            (origin_ns + pts_ns, frame)
        })
    }

    /// Estimates the wall-clock time of the video's start. ocap stamps a frame only when the next
    /// arrives, while converted data has true stamps, which fit their own frames better.
    pub fn origin_ns(&self) -> i64 {
        let fit = |ahead: usize| {
            let pairs = self.times.iter().zip(self.times.iter().skip(ahead));
            let origins: Vec<i64> =
                pairs.map(|([utc_ns, _], [_, pts_ns])| utc_ns - pts_ns).collect();
            let origin_ns = median(origins.iter().copied())?;
            let errors = origins.iter().map(|found| found.abs_diff(origin_ns) as f64);
            Some((origin_ns, errors.sum::<f64>() / origins.len() as f64))
        };
        let (own_ns, own_error) = fit(0).expect("a track has a frame");
        let is_exact = own_error < (ROUNDING_NS / 20) as f64;
        let next = fit(1).filter(|(_, error)| !is_exact && *error < 2.0 * own_error);
        next.map_or(own_ns, |(origin_ns, _)| origin_ns)
    }
}
