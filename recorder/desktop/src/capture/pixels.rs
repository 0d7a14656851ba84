//! Brings captured pixels into the form of a frame: BGRA, and as large as the whole window.

use playtrace_schemas::{Rect, Size};

/// Converts the RGBA that xcap gives.
pub fn into_bgra(mut pixels: Vec<u8>) -> Vec<u8> {
    pixels.as_chunks_mut::<4>().0.iter_mut().for_each(|pixel| pixel.swap(0, 2));
    pixels
}

#[derive(Default)]
pub struct Canvas(Vec<u8>);

impl Canvas {
    /// Places the pixels of `part`, which is on the screen, in a black window of `size`.
    pub fn pad<'a>(&'a mut self, bgra: &'a [u8], part: Rect, size: Size) -> &'a [u8] {
        if part.size() == size {
            return bgra;
        }
        self.0.clear();
        self.0.resize(size.pixels() * 4, 0);
        let rows = self.0.chunks_mut(size.width as usize * 4).skip(part.top as usize);
        for (to, from) in rows.zip(bgra.chunks(part.size().width as usize * 4)) {
            to[part.left as usize * 4..][..from.len()].copy_from_slice(from);
        }
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_over_the_edge_of_a_monitor_at_a_negative_origin_keeps_its_place() {
        let monitor = Rect::at([-1920, -200], Size::new(1920, 1080));
        let window = Rect::at([-1921, -201], Size::new(2, 2));
        let part = monitor.within(window).unwrap();
        assert_eq!(window.within(monitor).unwrap(), Rect::at([0, 0], Size::new(1, 1)));
        let whole = Canvas::default().pad(&[9; 4], part, window.size()).to_vec();
        assert_eq!(whole, [[0; 4], [0; 4], [0; 4], [9; 4]].concat());
    }
}
