//! One plane of a decoded frame, with a border that motion vectors may point into.

use std::array::from_fn;

/// The planes Y, U and V.
pub type Frame = [Plane; 3];

/// A square of samples: 16 on a side for a macroblock's luma, and 8 for its chroma.
pub type Block<const N: usize> = [[u8; N]; N];

/// The border holds a whole block, and the reach of the interpolation filter beyond it.
const BORDER: usize = 32;

#[derive(Clone)]
pub struct Plane {
    samples: Vec<u8>,
    pub width: usize,
    pub height: usize,
    pub stride: usize,
}

impl Plane {
    pub fn new(width: usize, height: usize) -> Self {
        let stride = width + 2 * BORDER;
        Self { samples: vec![0; stride * (height + 2 * BORDER)], width, height, stride }
    }

    /// Returns the index of the sample at a place, which may be in the border.
    #[inline(always)]
    pub fn index(&self, x: isize, y: isize) -> usize {
        (y + BORDER as isize) as usize * self.stride + (x + BORDER as isize) as usize
    }

    /// Returns the first `count` rows, each of which runs on through the border to the next.
    pub fn rows(&self, count: usize) -> &[u8] {
        &self.samples[self.index(0, 0)..][..count * self.stride]
    }

    #[inline(always)]
    pub fn sample(&self, index: usize) -> u8 {
        self.samples[index]
    }

    /// Returns the `H` rows of `W` samples whose top left is at `index`.
    #[inline(always)]
    pub fn window<const W: usize, const H: usize>(&self, index: usize) -> [&[u8; W]; H] {
        let first = self.samples[index..][..(H - 1) * self.stride + W].as_ptr();
        // SAFETY: every row lies within the slice.
        from_fn(|y| unsafe { &*first.add(y * self.stride).cast() })
    }

    /// Writes the block at a column and row of macroblocks, whose rows `row` gives by their number.
    #[inline(always)]
    pub fn put<const N: usize>(&mut self, [x, y]: [usize; 2], row: impl Fn(usize) -> [u8; N]) {
        let index = self.index((N * x) as isize, (N * y) as isize);
        let stride = self.stride;
        let first = self.samples[index..][..(N - 1) * stride + N].as_mut_ptr();
        for y in 0..N {
            // SAFETY: every row lies within the slice.
            unsafe { first.add(y * stride).cast::<[u8; N]>().write(row(y)) };
        }
    }

    /// Copies the block at a column and row of macroblocks.
    #[inline(always)]
    pub fn copy_block<const N: usize>(&mut self, from: &Self, [x, y]: [usize; 2]) {
        let rows = from.window::<N, N>(from.index((N * x) as isize, (N * y) as isize));
        self.put([x, y], |row| *rows[row]);
    }

    /// Fills the border with the nearest samples.
    #[inline(always)]
    pub fn extend_edges(&mut self) {
        let Self { width, height, stride, .. } = *self;
        for row in self.samples.chunks_exact_mut(stride).skip(BORDER).take(height) {
            let [first, last] = [row[BORDER], row[BORDER + width - 1]];
            row[..BORDER].fill(first);
            row[BORDER + width..][..BORDER].fill(last);
        }
        let [top, bottom] = [BORDER * stride, (BORDER + height - 1) * stride];
        for distance in (1..=BORDER).map(|rows| rows * stride) {
            self.samples.copy_within(top..top + stride, top - distance);
            self.samples.copy_within(bottom..bottom + stride, bottom + distance);
        }
    }
}
