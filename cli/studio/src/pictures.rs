//! Some steps' pictures as one PNG, each below the one before.

use anyhow::{Result, ensure};
use playtrace_media::{Scaler, VideoReader};
use playtrace_schemas::Size;
use serde::Deserialize;

use crate::{Conflict, episode::Span};

const REPLACED: Conflict = Conflict(
    "This recording has been cut or curated again since the page was opened. Reload the page.",
);

const MAX_FRAMES: usize = 16;
const MAX_SIDE: u32 = 1280;
const LOST_GREY: u8 = 40;
const LOST_SIZE: Size = Size::new(320, 180);

#[derive(Deserialize)]
pub struct Asked {
    pub id: String,
    first: usize,
    count: usize,
    /// The [footage](crate::episode::Row::footage) that the page shows the steps of.
    footage: Option<String>,
}

impl Asked {
    /// Fails if the page knows other footage, as it would show these pictures at the wrong steps.
    pub fn expect_footage(&self, current: &str) -> Result<()> {
        ensure!(self.footage.as_ref().is_none_or(|known| known == current), REPLACED);
        Ok(())
    }

    pub fn span(&self) -> Result<Span> {
        ensure!(self.count <= MAX_FRAMES, "ask for at most {MAX_FRAMES} frames");
        Ok([self.first, self.first.saturating_add(self.count)])
    }
}

/// All its frames have the size of the first.
#[derive(Default)]
pub struct Strip {
    scaler: Scaler,
    size: Option<Size>,
    frames: usize,
    rgb: Vec<u8>,
}

impl Strip {
    /// Adds the frame that `reader` last decoded, or a blank for one that is lost.
    pub fn push(&mut self, reader: Option<&mut VideoReader>) -> Result<()> {
        self.frames += 1;
        let Some(reader) = reader else { return Ok(()) };
        let size = *self.size.get_or_insert_with(|| shown_size(reader.size()));
        let bytes = 3 * size.pixels();
        self.rgb.resize(self.frames * bytes, LOST_GREY);
        self.scaler.write_rgb(reader, size, &mut self.rgb[(self.frames - 1) * bytes..])
    }

    pub fn png(mut self) -> Result<Vec<u8>> {
        let (size, mut file) = (self.size.unwrap_or(LOST_SIZE), Vec::new());
        self.rgb.resize(self.frames * 3 * size.pixels(), LOST_GREY);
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

fn shown_size(Size { width, height }: Size) -> Size {
    let longest = width.max(height).max(MAX_SIDE);
    Size::new(width * MAX_SIDE / longest, height * MAX_SIDE / longest).encodable()
}
