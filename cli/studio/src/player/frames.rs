//! Sends consecutive frames as one PNG, each below the one before.

use std::{
    io::{Read, Seek},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use playtrace_media::{Scaler, VideoReader};
use playtrace_schemas::{Rate, Size};
use serde::Deserialize;

use super::episode::Span;
use crate::{corpus::CURATE_AGAIN, folder::Conflict};

const FOOTAGE_CHANGED: Conflict = Conflict(
    "This recording has been cut or curated again since the page was opened. Reload the page.",
);

const MAX_FRAMES: usize = 16;
const MAX_AUDIO_STEPS: usize = 1024;
const MAX_SIDE: u32 = 1280;
const BLANK_GREY: u8 = 40;
const BLANK_SIZE: Size = Size::new(320, 180);

/// Asks for the frames or the sound of some steps.
#[derive(Deserialize)]
pub struct StepsRequest {
    pub id: String,
    first: usize,
    count: usize,
    /// The [footage](super::episode::EpisodeRow::footage) whose steps the page shows.
    footage: Option<String>,
}

impl StepsRequest {
    /// Fails if the page knows other footage, as it would show these pictures at the wrong steps.
    pub fn check_footage(&self, current: &str) -> Result<()> {
        ensure!(self.footage.as_ref().is_none_or(|known| known == current), FOOTAGE_CHANGED);
        Ok(())
    }

    pub fn frames_span(&self) -> Result<Span> {
        self.span(MAX_FRAMES)
    }

    pub fn audio_span(&self) -> Result<Span> {
        self.span(MAX_AUDIO_STEPS)
    }

    fn span(&self, max_steps: usize) -> Result<Span> {
        ensure!(self.count <= max_steps, "ask for at most {max_steps} steps");
        Ok([self.first, self.first.saturating_add(self.count)])
    }
}

/// Every frame in a strip is scaled to the size of the first.
#[derive(Default)]
pub struct FrameStrip {
    scaler: Scaler,
    size: Option<Size>,
    frames: usize,
    rgb: Vec<u8>,
}

impl FrameStrip {
    /// Adds the frame that `reader` last decoded, or a blank for one that is lost.
    pub fn push(&mut self, reader: Option<&mut VideoReader>) -> Result<()> {
        self.frames += 1;
        let Some(reader) = reader else { return Ok(()) };
        let size = *self.size.get_or_insert_with(|| display_size(reader.size()));
        let bytes = 3 * size.pixels();
        self.rgb.resize(self.frames * bytes, BLANK_GREY);
        self.scaler.write_rgb(reader, size, &mut self.rgb[(self.frames - 1) * bytes..])
    }

    pub fn into_png(mut self) -> Result<Vec<u8>> {
        let size = self.size.unwrap_or(BLANK_SIZE);
        let mut file = Vec::new();
        self.rgb.resize(self.frames * 3 * size.pixels(), BLANK_GREY);
        let mut encoder =
            png::Encoder::new(&mut file, size.width, size.height * self.frames as u32);
        encoder.set_color(png::ColorType::Rgb);
        encoder.set_compression(png::Compression::Fastest);
        let mut writer = encoder.write_header()?;
        writer.write_image_data(&self.rgb)?;
        writer.finish()?;
        Ok(file)
    }
}

/// Returns one frame of a corpus's video as a PNG file, exactly as the studio shows it. Messages
/// call the video `path`.
pub fn frame_png(
    video: impl Read + Seek + Send + 'static,
    path: &Path,
    number: i64,
    rate: Rate,
) -> Result<Vec<u8>> {
    let mut reader = VideoReader::from_reader(video, path).context(CURATE_AGAIN)?;
    reader.seek_frame(number, rate)?;
    let exists = reader.advance_to_frame(number, rate)?;
    ensure!(exists, "{} lacks frame {number}; {CURATE_AGAIN}", path.display());
    let mut strip = FrameStrip::default();
    strip.push(Some(&mut reader))?;
    strip.into_png()
}

fn display_size(Size { width, height }: Size) -> Size {
    let longest = width.max(height).max(MAX_SIDE);
    Size::new(width * MAX_SIDE / longest, height * MAX_SIDE / longest).encodable()
}
