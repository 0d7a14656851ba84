//! Reads a plain video, which has no input log. Every step is flagged `missing_input`.
//!
//! `owner` tells such a video from one that belongs to a recording, and `timing` gives each step its
//! frame. Borders and cuts are found in the pictures, and so belong to `encode`.

mod owner;
mod timing;

use std::{
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, anyhow, ensure};
use playtrace_media::Video;
use playtrace_schemas::{
    Rate,
    corpus::{DEFAULT_RATE, Player},
};

use super::{
    support::{
        AUDIO_READER_REVISION,
        paths::{ensure_downloaded, has_extension},
    },
    vpt,
};
use crate::{
    features::statistics::mix_bits,
    timeline::{Input, RepairLog, Source, SourceInfo},
};
pub use owner::{CLIP_SIGNATURE, Owners};

const EXTENSIONS: [&str; 10] =
    ["mp4", "m4v", "mov", "mkv", "webm", "flv", "ts", "mts", "m2ts", "avi"];
const REMEDY: &str = "fetch it again, or if another program plays it, save it anew as an MP4";

pub fn has_video_extension(file: &Path) -> bool {
    EXTENSIONS.iter().any(|extension| has_extension(file, extension))
}

/// Whether a file that was met in a folder is a video. TypeScript has MPEG-TS's extensions too.
pub fn is_video(file: &Path) -> bool {
    let is_text = || {
        let mut start = [0; 512];
        let length = fs_err::File::open(file).and_then(|mut own| own.read(&mut start));
        length.is_ok_and(|length| !start[..length].contains(&0))
    };
    let may_be_code = has_extension(file, "ts") || has_extension(file, "mts");
    has_video_extension(file) && !(may_be_code && is_text())
}

/// Returns each id that the video had while it was being written, and last the one that it has now.
/// An id hashes all the compressed frames but the last, which may be only partly there.
pub fn ids_while_growing(video: &Video) -> impl Iterator<Item = String> {
    let whole = video.packet_hashes().split_last().map_or(&[][..], |(_, earlier)| earlier);
    whole.iter().scan(0, |hash, packet| {
        *hash = mix_bits(*hash ^ packet);
        Some(format!("video-{hash:016x}"))
    })
}

pub struct PlainVideo(pub PathBuf);

impl Input for PlainVideo {
    fn path(&self) -> &Path {
        &self.0
    }

    fn has_log(&self) -> bool {
        false
    }

    fn cache_key(&self) -> String {
        AUDIO_READER_REVISION.into()
    }

    fn files(&self) -> Result<Vec<PathBuf>> {
        Ok(vec![self.0.clone()])
    }

    fn open(&self, rate: Option<Rate>, _: &mut RepairLog) -> Result<(SourceInfo, Source<'_>)> {
        let video = self.index()?;
        let rate = rate.unwrap_or(DEFAULT_RATE);
        let id = ids_while_growing(&video).last().context(REMEDY)?;
        let mut info = SourceInfo {
            // OBS leaves an MP4 beside the MKV that it was copied from, and the two count once.
            content_id: Some(id.clone()),
            player: Player::Unknown,
            plain_video: Some(video.clone()),
            ..SourceInfo::new("video", id, rate)
        };
        // With its tester known, a VPT video that has lost its log can still be forgotten.
        if let Some(tester) = vpt::tester_in_name(&self.0) {
            info.game = vpt::GAME.into();
            info.tester = tester;
        }
        Ok((info, Box::new(move |repairs, emit| timing::emit_steps(&video, rate, repairs, emit))))
    }
}

impl PlainVideo {
    fn index(&self) -> Result<Arc<Video>> {
        ensure_downloaded(&self.0)?;
        let video = Video::open(&self.0).map_err(|cause| anyhow!("{cause:#}; {REMEDY}"))?;
        ensure!(video.times_ns().len() > 1, "it has under two frames of video; {REMEDY}");
        ensure!(
            !video.has_clock_reset(),
            "its timestamps start again partway; mend them with `ffmpeg -i FILE -c copy new.mkv`"
        );
        Ok(video)
    }
}
