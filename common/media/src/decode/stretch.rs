//! Turns decoded frames of any format into pictures, stretched as the ffmpeg program stretches them.

use ffmpeg_next::{
    Error, color,
    format::Pixel,
    frame,
    software::scaling::{Context, Flags},
};
use playtrace_schemas::Size;
use yuv::{YuvPlanarImage, YuvRange, YuvStandardMatrix};

use super::tone_map::ToneMap;
use crate::{ColourMatrix, Picture, picture::Colour};

/// Stretches with libswscale, and keeps a filter for each size, as making one is as slow as a frame.
#[derive(Default)]
pub struct Stretcher(Vec<(Context, frame::Video)>);

// SAFETY: a scaling context owns all its memory, and is tied to no thread.
unsafe impl Send for Stretcher {}

impl Stretcher {
    /// Returns a captured picture as it would be once recorded and curated to `size`.
    pub fn as_curated(&mut self, captured: &Picture, size: Size) -> anyhow::Result<Picture> {
        crate::start_ffmpeg();
        let Size { width, height } = captured.size();
        let mut frame = frame::Video::new(Pixel::YUV420P, width, height);
        frame.set_color_space(color::Space::BT709);
        (0..3).for_each(|plane| captured.copy_plane(plane, &mut frame));
        Ok(self.picture(&frame, size)?)
    }

    pub(crate) fn picture(&mut self, frame: &frame::Video, size: Size) -> Result<Picture, Error> {
        let format = frame.format();
        let width = frame.width();
        let height = frame.height();
        let tone_map = ToneMap::for_frame(frame);
        let output = if tone_map.is_some() { Pixel::YUV444P16LE } else { Pixel::YUV420P };
        self.0.retain(|(context, _)| {
            let input = context.input();
            (input.format, input.width, input.height) == (format, width, height)
                && context.output().format == output
        });
        let is_for_size = |(context, _): &(Context, _)| {
            Size::new(context.output().width, context.output().height) == size
        };
        let index = self.0.iter().position(is_for_size).unwrap_or(self.0.len());
        if index == self.0.len() {
            let Size { width: to_width, height: to_height } = size;
            let context =
                Context::get(format, width, height, output, to_width, to_height, Flags::BICUBIC)?;
            self.0.push((context, frame::Video::empty()));
        }
        let (context, stretched) = &mut self.0[index];
        context.run(frame, stretched)?;
        if let Some(tone_map) = tone_map {
            return Ok(tone_map.apply(stretched, colour_once_stretched(frame)));
        }
        let mut picture = Picture::blank(size);
        for (index, (plane, Size { width, .. })) in picture.planes_mut().into_iter().enumerate() {
            let rows = stretched.data(index).chunks(stretched.stride(index));
            for (row, padded) in plane.chunks_exact_mut(width as usize).zip(rows) {
                row.copy_from_slice(&padded[..row.len()]);
            }
        }
        picture.recolour(colour_once_stretched(frame), nearest_matrix(frame.color_space()));
        Ok(picture)
    }
}

impl Picture {
    /// Copies one plane into a frame of the same size.
    pub(crate) fn copy_plane(&self, index: usize, frame: &mut frame::Video) {
        let (plane, size) = self.planes()[index];
        let stride = frame.stride(index);
        let rows = frame.data_mut(index).chunks_mut(stride).zip(plane.chunks(size.width as usize));
        rows.for_each(|(to, from)| to[..from.len()].copy_from_slice(from));
    }
}

/// Converts a frame straight to RGB, or returns false unless it has a picture's layout and colours.
pub fn write_plain_rgb(frame: &frame::Video, rgb: &mut [u8]) -> bool {
    let size = Size::new(frame.width(), frame.height());
    let Colour { range, matrix } = colour_once_stretched(frame);
    let is_plain = frame.format() == Pixel::YUV420P
        && ToneMap::for_frame(frame).is_none()
        && size == size.encodable()
        && range == YuvRange::Limited
        && matrix == nearest_matrix(frame.color_space()).standard();
    let view = || YuvPlanarImage {
        y_plane: frame.data(0),
        y_stride: frame.stride(0) as u32,
        u_plane: frame.data(1),
        u_stride: frame.stride(1) as u32,
        v_plane: frame.data(2),
        v_stride: frame.stride(2) as u32,
        width: size.width,
        height: size.height,
    };
    is_plain && yuv::yuv420_to_rgb(&view(), rgb, size.width * 3, range, matrix).is_ok()
}

/// Returns the nearer of the two matrices that a picture can have.
pub fn nearest_matrix(space: color::Space) -> ColourMatrix {
    if matches!(space, color::Space::BT709 | color::Space::BT2020NCL) {
        ColourMatrix::Bt709
    } else {
        ColourMatrix::Bt601
    }
}

fn colour_once_stretched(frame: &frame::Video) -> Colour {
    use Pixel::{GRAY8, YUVJ420P, YUVJ422P, YUVJ440P, YUVJ444P};
    // The filter itself narrows the range of formats that imply a full one.
    let is_narrowed = matches!(frame.format(), GRAY8 | YUVJ420P | YUVJ422P | YUVJ440P | YUVJ444P)
        || frame.color_space() == color::Space::RGB;
    let is_full = frame.color_range() == color::Range::JPEG && !is_narrowed;
    Colour {
        range: if is_full { YuvRange::Full } else { YuvRange::Limited },
        matrix: match frame.color_space() {
            color::Space::BT2020NCL => YuvStandardMatrix::Bt2020,
            space => nearest_matrix(space).standard(),
        },
    }
}
