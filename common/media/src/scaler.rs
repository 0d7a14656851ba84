//! Resizes pictures with SIMD. They are stretched to size, and never letterboxed or cropped.

use anyhow::Result;
use fast_image_resize::{
    FilterType, PixelTrait, ResizeAlg, ResizeOptions, Resizer,
    images::{TypedImage, TypedImageRef},
    pixels::{U8, U8x3, U8x4},
};
use playtrace_schemas::Size;

use crate::{Picture, VideoReader};

/// Resizes and converts pictures, and keeps its working memory between frames.
#[derive(Default)]
pub struct Scaler {
    resizer: Resizer,
    pixels: Vec<u8>,
}

impl Scaler {
    /// Converts a captured frame of unpadded BGRA rows; alpha is ignored.
    pub fn convert_bgra(&mut self, bgra: &[u8], from: Size, to: Size) -> Picture {
        if from == to {
            return Picture::from_bgra(bgra, to);
        }
        self.pixels.resize(to.pixels() * 4, 0);
        if from == Size::new(2 * to.width, 2 * to.height) {
            halve(bgra, &mut self.pixels, to.width as usize);
        } else {
            // The box filter is the cheapest that counts every pixel, and this runs beside the game.
            stretch::<U8x4>(&mut self.resizer, bgra, from, &mut self.pixels, to, FilterType::Box);
        }
        Picture::from_bgra(&self.pixels, to)
    }

    /// Returns a picture as a model's input, which is rows of RGB.
    pub fn rgb(&mut self, picture: &Picture, to: Size) -> Vec<u8> {
        let rgb = picture.to_rgb();
        let from = picture.size();
        if from == to {
            return rgb;
        }
        let mut stretched = vec![0; to.pixels() * 3];
        stretch::<U8x3>(&mut self.resizer, &rgb, from, &mut stretched, to, FilterType::Bilinear);
        stretched
    }

    /// Does as [`Self::rgb`] for the frame that `reader` last decoded, and writes into `rgb`.
    pub fn write_rgb(&mut self, reader: &mut VideoReader, to: Size, rgb: &mut [u8]) -> Result<()> {
        let from = reader.size().encodable();
        if from == to {
            return reader.write_rgb(rgb);
        }
        self.pixels.resize(from.pixels() * 3, 0);
        reader.write_rgb(&mut self.pixels)?;
        stretch::<U8x3>(&mut self.resizer, &self.pixels, from, rgb, to, FilterType::Bilinear);
        Ok(())
    }

    /// Returns a small copy to measure, in which every pixel counts alike.
    pub fn thumbnail(&mut self, picture: &Picture, to: Size) -> Picture {
        let mut small = picture.blank_like(to);
        for ((source, from), (plane, size)) in picture.planes().into_iter().zip(small.planes_mut())
        {
            if from == Size::new(2 * size.width, 2 * size.height) {
                halve_plane(source, plane, size.width as usize);
            } else {
                stretch::<U8>(&mut self.resizer, source, from, plane, size, FilterType::Box);
            }
        }
        small
    }
}

/// Averages each 2 by 2 block of `source` into `target`, whose rows have `width` pixels.
pub fn halve_plane(source: &[u8], target: &mut [u8], width: usize) {
    let sum = |pair: &[u8; 2]| u16::from(pair[0]) + u16::from(pair[1]);
    for (rows, target) in source.chunks_exact(4 * width).zip(target.chunks_exact_mut(width)) {
        let (upper, lower) = rows.split_at(2 * width);
        let blocks = upper.as_chunks().0.iter().zip(lower.as_chunks().0);
        for (mean, (upper, lower)) in target.iter_mut().zip(blocks) {
            *mean = ((sum(upper) + sum(lower) + 2) / 4) as u8;
        }
    }
}

/// Applies the box filter to BGRA at exactly 2:1, in a form that compiles to byte averages in SIMD.
fn halve(source: &[u8], target: &mut [u8], width: usize) {
    let mean_up = |a: u8, b: u8| (u16::from(a) + u16::from(b)).div_ceil(2) as u8;
    // The second mean rounds down, so that the two roundings cancel.
    let mean_down = |a: u32, b: u32| (a & b) + (((a ^ b) & 0xfefe_fefe) >> 1);
    let mut merged = vec![0; 8 * width];
    for (rows, target) in source.chunks_exact(16 * width).zip(target.chunks_exact_mut(4 * width)) {
        let (upper, lower) = rows.split_at(8 * width);
        for (mean, (a, b)) in merged.iter_mut().zip(upper.iter().zip(lower)) {
            *mean = mean_up(*a, *b);
        }
        let pairs = merged.as_chunks::<4>().0.as_chunks::<2>().0;
        for (pixel, [a, b]) in target.as_chunks_mut::<4>().0.iter_mut().zip(pairs) {
            *pixel = mean_down(u32::from_ne_bytes(*a), u32::from_ne_bytes(*b)).to_ne_bytes();
        }
    }
}

fn stretch<P: PixelTrait>(
    resizer: &mut Resizer,
    source: &[u8],
    from: Size,
    target: &mut [u8],
    to: Size,
    filter: FilterType,
) {
    const FITS: &str = "both buffers were allocated for these sizes";
    let source = TypedImageRef::<P>::from_buffer(from.width, from.height, source).expect(FITS);
    let mut target = TypedImage::<P>::from_buffer(to.width, to.height, target).expect(FITS);
    let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(filter)).use_alpha(false);
    resizer.resize_typed(&source, &mut target, &options).expect(FITS);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn halving_agrees_with_the_general_box_filter() {
        let from = Size::new(76, 36);
        let to = Size::new(38, 18);
        let noise: Vec<u8> = (0..from.pixels() * 4).map(|i| (i * i * 31 % 251) as u8).collect();
        let [mut fast, mut plain] = [0; 2].map(|zero| vec![zero; to.pixels() * 4]);
        halve(&noise, &mut fast, to.width as usize);
        stretch::<U8x4>(&mut Resizer::new(), &noise, from, &mut plain, to, FilterType::Box);
        assert!(fast.iter().zip(plain).all(|(fast, plain)| fast.abs_diff(plain) <= 1));
    }
}
