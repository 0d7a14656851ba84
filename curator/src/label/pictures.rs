//! Compares two pictures: cell by cell, and by what kinds of cell they have.

use std::array::from_fn;

use crate::features::descriptor::{Appearance, CELL_COUNT};

/// A cell's difference counts in full once it is this far above the codec's noise.
const CODEC_NOISE: u16 = 4;
const FULL_DIFFERENCE: u16 = 12;
/// Each cell is quantised twice, on grids half a bin apart, so that no edge of a bin matters much.
pub const WORDS_PER_CELL: usize = 2;
pub const WORD_COUNT: usize = WORDS_PER_CELL * 8 * 16 * 16 * 4;

/// Returns how much each cell differs in brightness, colour and texture, in levels.
pub fn cell_differences(a: &Appearance, b: &Appearance) -> [u16; CELL_COUNT] {
    from_fn(|at| {
        let of = |a: &[u8], b: &[u8]| u16::from(a[at].abs_diff(b[at]));
        let edges = of(&a.edges[0], &b.edges[0]) + of(&a.edges[1], &b.edges[1]);
        of(&a.luma, &b.luma) + of(&a.u, &b.u) + of(&a.v, &b.v) + edges / 2
    })
}

/// Returns the share of the cells that differ.
pub fn changed_share(a: &Appearance, b: &Appearance) -> f32 {
    let counted = |difference: u16| difference.saturating_sub(CODEC_NOISE).min(FULL_DIFFERENCE);
    let total: u16 = cell_differences(a, b).into_iter().map(counted).sum();
    f32::from(total) / f32::from(FULL_DIFFERENCE * CELL_COUNT as u16)
}

/// Returns the picture's visual words, sorted. A word is a cell's quantised brightness, colour and
/// texture, and says nothing of its place, so a camera's move keeps most of them.
pub fn visual_words(picture: &Appearance) -> Vec<u16> {
    let word = |grid: u16, at: usize| {
        let luma = (u16::from(picture.luma[at].saturating_sub(16)).isqrt() + grid) / 2;
        let chroma = |level: u8| ((u16::from(level) + 6 * grid).saturating_sub(26) / 12).min(15);
        let edges = u16::from(picture.edges[0][at]) + u16::from(picture.edges[1][at]);
        let texture = [6, 20, 60].partition_point(|&bound| bound <= edges) as u16;
        let tone = (grid * 8 + luma.min(7)) * 16 + chroma(picture.u[at]);
        (tone * 16 + chroma(picture.v[at])) * 4 + texture
    };
    let grids = 0..WORDS_PER_CELL as u16;
    let mut words: Vec<u16> =
        grids.flat_map(|grid| (0..CELL_COUNT).map(move |at| word(grid, at))).collect();
    words.sort_unstable();
    words
}

/// Returns the share of one picture's sorted words that the other picture lacks.
pub fn new_word_share(a: &[u16], b: &[u16]) -> f32 {
    let mut others = b.iter().peekable();
    let is_new = |word: &&u16| {
        while others.next_if(|other| other < word).is_some() {}
        others.next_if_eq(word).is_none()
    };
    a.iter().filter(is_new).count() as f32 / a.len() as f32
}
