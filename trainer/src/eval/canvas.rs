//! A PNG picture that grows downward in bands, each of which `plotters` draws on.

use std::{io::BufWriter, path::Path};

use anyhow::{Context, Result, anyhow};
use playtrace_schemas::document::write_atomically;
use plotters::{coord::Shift, prelude::*, style::register_font};
use tch::Tensor;

use crate::nn::{Grid, tensors, vector};

pub const BACKGROUND: RGBColor = RGBColor(24, 26, 32);
pub const GRID: RGBColor = RGBColor(40, 43, 52);
pub const TEXT: RGBColor = RGBColor(222, 225, 232);
pub const FAINT: RGBColor = RGBColor(140, 146, 160);
pub const COLOURS: [RGBColor; 3] =
    [RGBColor(86, 180, 233), RGBColor(240, 160, 40), RGBColor(214, 131, 200)];
const FONT: &str = "sans-serif";

pub type Band<'a> = DrawingArea<BitMapBackend<'a>, Shift>;

pub struct Canvas {
    width: u32,
    rgb: Vec<u8>,
}

impl Canvas {
    pub fn new(width: i32) -> Result<Self> {
        // The font is built in, so that the picture needs none from the system.
        register_font(FONT, FontStyle::Normal, dejavu::sans::regular())
            .map_err(|_| anyhow!("the built-in font is damaged; build playtrace again"))?;
        Ok(Self { width: width as u32, rgb: Vec::new() })
    }

    /// Adds an empty band at the bottom, and returns it to draw on.
    pub fn band(&mut self, height: i32) -> Band<'_> {
        let RGBColor(red, green, blue) = BACKGROUND;
        let start = self.rgb.len();
        self.rgb.extend([red, green, blue].repeat(self.width as usize * height as usize));
        BitMapBackend::with_buffer(&mut self.rgb[start..], (self.width, height as u32)).into()
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        write_atomically(path, |partial| {
            let file = BufWriter::new(fs_err::File::create(partial)?);
            let height = self.rgb.len() / 3 / self.width as usize;
            let mut encoder = png::Encoder::new(file, self.width, height as u32);
            encoder.set_color(png::ColorType::Rgb);
            let mut writer = encoder.write_header()?;
            writer.write_image_data(&self.rgb)?;
            Ok(writer.finish()?)
        })
    }
}

pub fn font(colour: RGBColor) -> TextStyle<'static> {
    (FONT, 14).into_font().color(&colour)
}

/// Returns the size at which frames fill a box with this `longest` side, in their own shape.
pub fn fitted(frames: &Tensor, longest: i32) -> Grid {
    let pixels = Grid::of_frames(frames);
    pixels.map(|side| (side * i64::from(longest) / pixels.rows.max(pixels.columns)).max(1))
}

/// Draws a frame of bytes at this `size`, without smoothing.
pub fn draw_frame(band: &Band, left: i32, size: Grid, frame: &Tensor) -> Result<()> {
    let nearest = |axis: usize, shown| vector((0..shown).map(|at| at * frame.size()[axis] / shown));
    let scaled = frame.index_select(0, &nearest(0, size.rows));
    let rgb = tensors::bytes(&scaled.index_select(1, &nearest(1, size.columns)));
    let size = (size.columns as u32, size.rows as u32);
    let image = BitMapElement::with_owned_buffer((left, 0), size, rgb);
    let image: BitMapElement<_> = image.context("a frame is not RGB")?;
    Ok(band.draw(&image)?)
}
