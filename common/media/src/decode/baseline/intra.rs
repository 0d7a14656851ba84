//! Predicts a macroblock from the samples above it and to its left (sections 8.3.3 and 8.3.4).

use std::array::from_fn;

use super::plane::{Block, Plane};

#[derive(Clone, Copy)]
pub enum Mode {
    Vertical,
    Horizontal,
    Mean,
    Gradient,
}

/// The modes by their numbers in the stream.
pub const LUMA_MODES: [Mode; 4] = [Mode::Vertical, Mode::Horizontal, Mode::Mean, Mode::Gradient];
pub const CHROMA_MODES: [Mode; 4] = [Mode::Mean, Mode::Horizontal, Mode::Vertical, Mode::Gradient];

/// Predicts the block at a column and row of macroblocks, unless the mode needs a missing neighbour.
#[inline(always)]
pub fn predict<const N: usize>(plane: &Plane, [x, y]: [usize; 2], mode: Mode) -> Option<Block<N>> {
    let index = plane.index((N * x) as isize, (N * y) as isize);
    let above = (y > 0).then(|| *plane.window::<N, 1>(index - plane.stride)[0]);
    let left = (x > 0).then(|| from_fn(|row| plane.sample(index + row * plane.stride - 1)));
    Some(match mode {
        Mode::Vertical => [above?; N],
        Mode::Horizontal => left?.map(|sample| [sample; N]),
        Mode::Mean if N == 16 => [[mean(part(&above, 0, N), part(&left, 0, N)); N]; N],
        Mode::Mean => chroma_means(above, left),
        Mode::Gradient => gradient(above?, left?, plane.sample(index - plane.stride - 1)),
    })
}

#[inline(always)]
fn part<const N: usize>(edge: &Option<[u8; N]>, first: usize, length: usize) -> Option<&[u8]> {
    edge.as_ref().map(|edge| &edge[first..first + length])
}

#[inline(always)]
fn mean(above: Option<&[u8]>, left: Option<&[u8]>) -> u8 {
    let [above, left] = [above, left].map(Option::unwrap_or_default);
    let sum: usize = above.iter().chain(left).map(|&sample| usize::from(sample)).sum();
    let count = above.len() + left.len();
    (sum + count / 2).checked_div(count).unwrap_or(128) as u8
}

/// Each quarter has a mean of its own. The two off the diagonal prefer the edge that they touch.
#[inline(always)]
fn chroma_means<const N: usize>(above: Option<[u8; N]>, left: Option<[u8; N]>) -> Block<N> {
    let [above, left] = [&above, &left].map(|edge| [part(edge, 0, 4), part(edge, 4, 4)]);
    let means = [
        [mean(above[0], left[0]), mean(above[1].or(left[0]), None)],
        [mean(left[1].or(above[0]), None), mean(above[1], left[1])],
    ];
    from_fn(|y| from_fn(|x| means[y / 4][x / 4]))
}

#[inline(always)]
fn gradient<const N: usize>(above: [u8; N], left: [u8; N], corner: u8) -> Block<N> {
    let centre = N / 2 - 1;
    let slope = |edge: [u8; N]| {
        let before = |distance| centre.checked_sub(distance).map_or(corner, |at| edge[at]);
        let rise = |distance| i32::from(edge[centre + distance]) - i32::from(before(distance));
        let sum: i32 = (1..N / 2 + 1).map(|distance| distance as i32 * rise(distance)).sum();
        (if N == 16 { 5 } else { 34 } * sum + 32) >> 6
    };
    let [across, down] = [slope(above), slope(left)];
    let middle = 16 * (i32::from(above[N - 1]) + i32::from(left[N - 1]));
    let mut block = [[0; N]; N];
    for (y, row) in block.iter_mut().enumerate() {
        let first = middle + down * (y as i32 - centre as i32) - across * centre as i32 + 16;
        for (x, sample) in row.iter_mut().enumerate() {
            *sample = ((first + across * x as i32) >> 5).clamp(0, 255) as u8;
        }
    }
    block
}
