//! The magenta square that a game draws in its top left corner, on the very frames with a menu.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use playtrace_media::{Encoder, Picture, VideoReader, VideoWriter};
use playtrace_schemas::{
    MILLISECOND_NS, Rect, Size,
    document::Document,
    profile::Region,
    recording::{self, Manifest},
};

use crate::copy_folder;

/// The marker's whole macroblock, since compression smears it over that.
const HIDDEN: Size = Size::new(16, 16);
/// Half of the marker, and more than either game ever shows of its colour.
const MIN_PIXELS: usize = 50;

/// Copies the `marked` recording to `clean`, with that corner black in every frame.
/// Returns each frame's capture time, and whether it had the marker.
pub fn read_and_hide(marked: &Path, clean: &Path) -> Result<Vec<(i64, bool)>> {
    let manifest = Manifest::read(marked)?;
    copy_folder(marked, clean)?;
    let mut truth = Vec::new();
    let segments = recording::video_segments(marked)?.into_iter();
    for (from, to) in segments.zip(recording::video_segments(clean)?) {
        fs_err::remove_file(&to)?;
        let mut reader = VideoReader::open(&from)?;
        let mut next_ns = reader.advance()?;
        let size = reader.size();
        let corner =
            Region::from_pixels(Rect::at([0, 0], HIDDEN), size).context("a segment is empty")?;
        let mut writer = VideoWriter::for_recording(&to, size, manifest.fps, Encoder::Software)?;
        while let Some(video_ns) = next_ns {
            let video_ms = video_ns / MILLISECOND_NS;
            let mut picture = reader.picture(size)?;
            truth.push((manifest.time_of_video_ms(video_ms), shows_marker(&picture)));
            picture.black_out(corner);
            ensure!(!shows_marker(&picture), "the marker is outside its corner at {video_ms} ms");
            writer.write(&picture, video_ms, false)?;
            next_ns = reader.advance()?;
        }
        writer.finish()?;
    }
    Ok(truth)
}

/// It looks everywhere, so that a misplaced marker is found too. Doom tints its whole picture
/// when something is picked up, hence the wide margins.
fn shows_marker(picture: &Picture) -> bool {
    let is_magenta = |rgb: &&[u8]| rgb[0] > 200 && rgb[1] < 110 && rgb[2] > 150;
    picture.to_rgb().chunks_exact(3).filter(is_magenta).count() >= MIN_PIXELS
}
