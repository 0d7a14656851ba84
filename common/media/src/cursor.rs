//! Draws the cursor, which no capture includes, into a picture.

use std::ops::Range;

use playtrace_schemas::{CursorImage, Size};

use crate::Picture;

/// Returns a white arrow with a black edge, 16 pixels square, for sources that keep no cursor shape.
pub fn arrow_cursor() -> CursorImage {
    const ROWS: [&str; 16] = [
        "#",
        "##",
        "#o#",
        "#oo#",
        "#ooo#",
        "#oooo#",
        "#ooooo#",
        "#oooooo#",
        "#ooooooo#",
        "#oooooooo#",
        "#ooooo#####",
        "#oo#oo#",
        "#o# #oo#",
        "##  #oo#",
        "#    #oo#",
        "     ####",
    ];
    let pixel = |mark| match mark {
        b'#' => [0, 0, 0, 255],
        b'o' => [255; 4],
        _ => [0; 4],
    };
    let marks = ROWS.iter().flat_map(|row| format!("{row:16}").into_bytes());
    CursorImage { size: Size::new(16, 16), hotspot: [0, 0], rgba: marks.flat_map(pixel).collect() }
}

/// Draws `cursor` as if it had been in the `window` before that was stretched into `picture`.
/// `at` is the pointer's position as fractions of the picture, and may lie outside it.
pub fn draw_cursor(picture: &mut Picture, cursor: &CursorImage, at: [f64; 2], window: Size) {
    let samples: Vec<[f64; 4]> = cursor.rgba.chunks_exact(4).map(premultiplied_yuva).collect();
    let row_length = cursor.size.width as usize;
    for (channel, (plane, size)) in picture.planes_mut().into_iter().enumerate() {
        let across =
            Axis::new(at[0], cursor.hotspot[0], cursor.size.width, window.width, size.width);
        let down =
            Axis::new(at[1], cursor.hotspot[1], cursor.size.height, window.height, size.height);
        for y in down.touched() {
            for x in across.touched() {
                let mut value = 0.0;
                let mut alpha = 0.0;
                for (row, height) in down.covering(y) {
                    for (column, width) in across.covering(x) {
                        let sample = samples[row * row_length + column];
                        value += sample[channel] * width * height;
                        alpha += sample[3] * width * height;
                    }
                }
                let pixel = &mut plane[y * size.width as usize + x];
                *pixel = (value + f64::from(*pixel) * (1.0 - alpha)).round() as u8;
            }
        }
    }
}

/// Converts to BT.709 in limited range. The offsets scale with alpha, as the colour does.
fn premultiplied_yuva(rgba: &[u8]) -> [f64; 4] {
    let [r, g, b, a] = [0, 1, 2, 3].map(|channel| f64::from(rgba[channel]) / 255.0);
    let y = 0.2126 * r + 0.7152 * g + 0.0722 * b;
    let u = (b - y) / 1.8556;
    let v = (r - y) / 1.5748;
    [16.0 * a + 219.0 * y, 128.0 * a + 224.0 * u, 128.0 * a + 224.0 * v, a]
}

/// Where the cursor's pixels fall along one side of a plane, in that plane's pixels.
struct Axis {
    start: f64,
    pixel_length: f64,
    cursor_pixels: f64,
    plane_pixels: f64,
}

impl Axis {
    fn new(at: f64, hotspot: u32, cursor: u32, window: u32, plane: u32) -> Self {
        let plane_pixels = f64::from(plane);
        let pixel_length = plane_pixels / f64::from(window);
        let start = at * plane_pixels - f64::from(hotspot) * pixel_length;
        Self { start, pixel_length, cursor_pixels: cursor.into(), plane_pixels }
    }

    fn touched(&self) -> Range<usize> {
        let end = self.start + self.cursor_pixels * self.pixel_length;
        whole_pixels(self.start, end, self.plane_pixels)
    }

    /// Gives the cursor's pixels within one pixel of the plane, and the share of it that each covers.
    fn covering(&self, pixel: usize) -> impl Iterator<Item = (usize, f64)> {
        let from = (pixel as f64 - self.start) / self.pixel_length;
        let to = from + 1.0 / self.pixel_length;
        whole_pixels(from, to, self.cursor_pixels).map(move |index| {
            let overlap = to.min(index as f64 + 1.0) - from.max(index as f64);
            (index, overlap * self.pixel_length)
        })
    }
}

fn whole_pixels(from: f64, to: f64, limit: f64) -> Range<usize> {
    from.floor().clamp(0.0, limit) as usize..to.ceil().clamp(0.0, limit) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIZE: Size = Size::new(32, 32);

    fn drawn(at: [f64; 2]) -> Picture {
        let square = CursorImage { size: Size::new(8, 8), hotspot: [4, 4], rgba: vec![255; 256] };
        let mut picture = Picture::from_rgb(&[0; 32 * 32 * 3], SIZE);
        draw_cursor(&mut picture, &square, at, Size::new(128, 64));
        picture
    }

    fn white_pixels(picture: &Picture) -> Vec<(usize, usize)> {
        let lit = picture.luma().iter().enumerate().filter(|(_, luma)| **luma != 16);
        lit.inspect(|(_, luma)| assert_eq!(**luma, 235)).map(|(i, _)| (i % 32, i / 32)).collect()
    }

    #[test]
    fn the_cursor_is_stretched_with_the_window_around_its_hotspot() {
        let expected: Vec<_> = (6..10).flat_map(|y| [(15, y), (16, y)]).collect();
        assert_eq!(white_pixels(&drawn([0.5, 0.25])), expected);
    }

    #[test]
    fn the_cursor_is_clipped_at_the_edges() {
        assert_eq!(white_pixels(&drawn([0.0, 1.0])), [(0, 30), (0, 31)]);
        assert_eq!(white_pixels(&drawn([-3.0, 1e12])), []);
    }
}
