//! A picture to draw on, saved as PNG.

use std::{convert::Infallible, io::BufWriter, path::Path};

use anyhow::Result;
use embedded_graphics::{
    mono_font::{MonoTextStyle, ascii::FONT_7X13},
    pixelcolor::Rgb888,
    prelude::*,
    primitives::{Polyline, PrimitiveStyle, Rectangle},
    text::{Baseline, Text},
};
use playtrace_schemas::document::write_atomically;

pub const PAPER: Rgb888 = Rgb888::new(24, 26, 32);
pub const TRACK: Rgb888 = Rgb888::new(40, 43, 52);
pub const INK: Rgb888 = Rgb888::new(222, 225, 232);
pub const FAINT: Rgb888 = Rgb888::new(140, 146, 160);
pub const COLOURS: [Rgb888; 3] =
    [Rgb888::new(86, 180, 233), Rgb888::new(240, 160, 40), Rgb888::new(214, 131, 200)];

pub struct Canvas {
    width: i32,
    background: Rgb888,
    /// Grows downward as it is drawn on.
    rgb: Vec<u8>,
}

impl Canvas {
    pub fn new(width: i32, background: Rgb888) -> Self {
        Self { width, background, rgb: Vec::new() }
    }

    pub fn text(&mut self, x: i32, y: i32, text: &str, colour: Rgb888) {
        let style = MonoTextStyle::new(&FONT_7X13, colour);
        let Ok(_) = Text::with_baseline(text, Point::new(x, y), style, Baseline::Top).draw(self);
    }

    pub fn fill(&mut self, x: i32, y: i32, width: i32, height: i32, colour: Rgb888) {
        let Ok(()) = self.fill_solid(
            &Rectangle::new(Point::new(x, y), Size::new(width as u32, height as u32)),
            colour,
        );
    }

    pub fn line(&mut self, points: &[Point], colour: Rgb888) {
        let Ok(()) =
            Polyline::new(points).into_styled(PrimitiveStyle::with_stroke(colour, 2)).draw(self);
    }

    /// Draws square RGB pixels at `side` × `side`, without smoothing.
    pub fn image(&mut self, x: i32, y: i32, side: i32, rgb: &[u8]) {
        let source_side = (rgb.len() / 3).isqrt();
        let source = |place: i32| place as usize * source_side / side as usize;
        let colours = (0..side * side).map(|index| {
            let pixel = &rgb[(source(index / side) * source_side + source(index % side)) * 3..];
            Rgb888::new(pixel[0], pixel[1], pixel[2])
        });
        let Ok(()) = self.fill_contiguous(
            &Rectangle::new(Point::new(x, y), Size::new_equal(side as u32)),
            colours,
        );
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        write_atomically(path, |partial| {
            let file = BufWriter::new(fs_err::File::create(partial)?);
            let height = self.rgb.len() / 3 / self.width as usize;
            let mut encoder = png::Encoder::new(file, self.width as u32, height as u32);
            encoder.set_color(png::ColorType::Rgb);
            let mut writer = encoder.write_header()?;
            writer.write_image_data(&self.rgb)?;
            Ok(writer.finish()?)
        })
    }
}

impl OriginDimensions for Canvas {
    fn size(&self) -> Size {
        Size::new(self.width as u32, i16::MAX as u32)
    }
}

impl DrawTarget for Canvas {
    type Color = Rgb888;
    type Error = Infallible;

    fn draw_iter<I: IntoIterator<Item = Pixel<Rgb888>>>(
        &mut self,
        pixels: I,
    ) -> Result<(), Infallible> {
        let channels = |colour: Rgb888| [colour.r(), colour.g(), colour.b()];
        let bounds = self.bounding_box();
        for Pixel(point, colour) in
            pixels.into_iter().filter(|Pixel(point, _)| bounds.contains(*point))
        {
            let at = (point.y * self.width + point.x) as usize * 3;
            while self.rgb.len() <= at {
                self.rgb.extend(channels(self.background).repeat(self.width as usize));
            }
            self.rgb[at..at + 3].copy_from_slice(&channels(colour));
        }
        Ok(())
    }
}
