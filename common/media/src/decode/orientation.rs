//! Applies the rotation and flips with which a container says that its video is to be shown.

use anyhow::{Result, ensure};
use ffmpeg_next::{format::stream::Stream, packet::side_data::Type};
use playtrace_schemas::{Rect, Size};

use crate::Picture;

/// The flips apply after any transposition.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Orientation {
    is_transposed: bool,
    flips_x: bool,
    flips_y: bool,
}

impl Orientation {
    pub fn from_stream(stream: &Stream) -> Result<Self> {
        let Some(side_data) = stream.side_data().find(|data| data.kind() == Type::DisplayMatrix)
        else {
            return Ok(Self::default());
        };
        let entries = side_data.data().as_chunks().0.iter();
        let matrix: Vec<i32> = entries.map(|bytes| i32::from_ne_bytes(*bytes)).collect();
        // The stored pixel (x, y) is shown at (a x + c y, b x + d y).
        let [a, b, _, c, d, ..] = matrix[..] else { return Ok(Self::default()) };
        let is_transposed = b.unsigned_abs() > a.unsigned_abs();
        let (major, minor) = if is_transposed { (b, a) } else { (a, b) };
        ensure!(
            minor.unsigned_abs() <= major.unsigned_abs() / 64,
            "its rotation is not a multiple of 90 degrees"
        );
        let (x_scale, y_scale) = if is_transposed { (c, b) } else { (a, d) };
        Ok(Self { is_transposed, flips_x: x_scale < 0, flips_y: y_scale < 0 })
    }

    /// Turns a stored size into the size that is shown, or the reverse.
    pub fn turn(self, size: Size) -> Size {
        if self.is_transposed { Size::new(size.height, size.width) } else { size }
    }

    /// Returns where the `pixels` of a frame that is shown at `size` are stored.
    pub fn stored_rect(self, pixels: Rect, size: Size) -> Rect {
        let span = |flips: bool, from: i32, to: i32, side: u32| {
            if flips { (side as i32 - to, side as i32 - from) } else { (from, to) }
        };
        let x = span(self.flips_x, pixels.left, pixels.right, size.width);
        let y = span(self.flips_y, pixels.top, pixels.bottom, size.height);
        let ((left, right), (top, bottom)) = if self.is_transposed { (y, x) } else { (x, y) };
        Rect { left, top, right, bottom }
    }

    pub fn apply(self, stored: Picture) -> Picture {
        if self == Self::default() {
            return stored;
        }
        let mut shown = stored.blank_like(self.turn(stored.size()));
        for ((source, from), (target, to)) in stored.planes().into_iter().zip(shown.planes_mut()) {
            let width = to.width as usize;
            let height = to.height as usize;
            for (index, pixel) in target.iter_mut().enumerate() {
                let x = if self.flips_x { width - 1 - index % width } else { index % width };
                let y = if self.flips_y { height - 1 - index / width } else { index / width };
                let (column, row) = if self.is_transposed { (y, x) } else { (x, y) };
                *pixel = source[row * from.width as usize + column];
            }
        }
        shown
    }
}
