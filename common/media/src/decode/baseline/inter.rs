//! Predicts a macroblock from the frame before it (section 8.4.2).

use std::{arch::x86_64::*, array::from_fn};

use super::{
    motion::Motion,
    plane::Plane,
    rows::{ChromaRows, LumaRows, Row, widen, widen_pair},
};

/// Interpolates the luma of the macroblock at a column and row. A sample at a quarter position is
/// the mean of the two nearest at whole or half positions.
#[target_feature(enable = "avx2")]
pub fn luma(plane: &Plane, macroblock: [usize; 2], motion: Motion, rows: &mut LumaRows) {
    let index = origin::<16>(plane, macroblock, motion.map(|quarters| quarters >> 2));
    let [x, y] = motion.map(|quarters| (quarters & 3) as usize);
    let [right, below] = [x / 3, y / 3 * plane.stride];
    let set = |y: usize, row| rows[y] = row;
    match (x, y) {
        (0, 0) => whole(plane, index, set),
        (2, 1..) | (1.., 2) => half_both_ways(plane, index, set),
        (0, _) => half_down(plane, index, set),
        _ => half_across(plane, index + below, set),
    }
    let average = |y: usize, row| rows[y] = _mm256_avg_epu16(rows[y], row);
    match (x, y) {
        (0 | 2, 0 | 2) => {}
        (0, _) | (_, 0) => whole(plane, index + right + below, average),
        (2, _) => half_across(plane, index + below, average),
        _ => half_down(plane, index + right, average),
    }
}

/// Interpolates both chroma planes bilinearly, in eighths of a sample.
#[target_feature(enable = "avx2")]
pub fn chroma([u, v]: &[Plane; 2], macroblock: [usize; 2], motion: Motion, rows: &mut ChromaRows) {
    let index = origin::<8>(u, macroblock, motion.map(|eighths| eighths >> 3));
    let mix = |near: Row, far: Row, eighths: i16| {
        let step = _mm256_mullo_epi16(_mm256_sub_epi16(far, near), _mm256_set1_epi16(eighths & 7));
        _mm256_add_epi16(_mm256_slli_epi16::<3>(near), step)
    };
    let [u_left, u_right] = [u.window::<8, 9>(index), u.window::<8, 9>(index + 1)];
    let [v_left, v_right] = [v.window::<8, 9>(index), v.window::<8, 9>(index + 1)];
    if (motion[0] | motion[1]) & 7 == 0 {
        for (y, row) in rows.iter_mut().enumerate() {
            *row = widen_pair(u_left[y], v_left[y]);
        }
        return;
    }
    let across = |y: usize| {
        mix(widen_pair(u_left[y], v_left[y]), widen_pair(u_right[y], v_right[y]), motion[0])
    };
    let mut upper = across(0);
    for (y, row) in rows.iter_mut().enumerate() {
        let lower = across(y + 1);
        let sum = _mm256_add_epi16(mix(upper, lower, motion[1]), _mm256_set1_epi16(32));
        *row = _mm256_srli_epi16::<6>(sum);
        upper = lower;
    }
}

/// Returns the index of a moved block. Far outside the frame, moving further changes no sample.
#[inline(always)]
fn origin<const N: usize>(plane: &Plane, [x, y]: [usize; 2], moved: [i16; 2]) -> usize {
    let place = |at: usize, moved: i16, side: usize| {
        ((N * at) as isize + isize::from(moved)).max(-(N as isize) - 3).min(side as isize + 2)
    };
    plane.index(place(x, moved[0], plane.width), place(y, moved[1], plane.height))
}

#[target_feature(enable = "avx2")]
fn whole(plane: &Plane, index: usize, mut put: impl FnMut(usize, Row)) {
    for (y, samples) in plane.window::<16, 16>(index).into_iter().enumerate() {
        put(y, widen(samples));
    }
}

#[target_feature(enable = "avx2")]
fn half_across(plane: &Plane, index: usize, mut put: impl FnMut(usize, Row)) {
    for (y, samples) in plane.window::<24, 16>(index - 2).into_iter().enumerate() {
        put(y, to_samples(filter_across(samples)));
    }
}

#[target_feature(enable = "avx2")]
fn half_down(plane: &Plane, index: usize, mut put: impl FnMut(usize, Row)) {
    let window = plane.window::<16, 21>(index - 2 * plane.stride);
    for y in 0..16 {
        let pair =
            |near: usize| _mm256_add_epi16(widen(window[y + near]), widen(window[y + 5 - near]));
        let inner = _mm256_sub_epi16(_mm256_slli_epi16::<2>(pair(2)), pair(1));
        let sum = _mm256_add_epi16(pair(0), _mm256_mullo_epi16(inner, _mm256_set1_epi16(5)));
        put(y, to_samples(sum));
    }
}

#[target_feature(enable = "avx2")]
fn half_both_ways(plane: &Plane, index: usize, mut put: impl FnMut(usize, Row)) {
    let mut across = [_mm256_setzero_si256(); 21];
    for (row, samples) in
        across.iter_mut().zip(plane.window::<24, 21>(index - 2 * plane.stride - 2))
    {
        *row = filter_across(samples);
    }
    for y in 0..16 {
        let pair = |near: usize| _mm256_add_epi16(across[y + near], across[y + 5 - near]);
        let (outer, middle, inner) = (pair(0), pair(1), pair(2));
        // This is (outer - 5 × middle + 20 × inner) / 16, in steps that stay within 16 bits. The one
        // step that can saturate does so only where the sample is clipped in any case.
        let sum = _mm256_sub_epi16(_mm256_srai_epi16::<2>(_mm256_sub_epi16(outer, middle)), middle);
        let sum = _mm256_add_epi16(_mm256_srai_epi16::<2>(_mm256_adds_epi16(sum, inner)), inner);
        put(y, clip(_mm256_srai_epi16::<6>(_mm256_add_epi16(sum, _mm256_set1_epi16(32)))));
    }
}

/// Applies the filter (1, -5, 20, 20, -5, 1) at each of the first 16 samples.
#[target_feature(enable = "avx2")]
fn filter_across(samples: &[u8; 24]) -> Row {
    // Each half of the register takes the samples that 8 sums need.
    let [first, last] = [samples.first_chunk::<16>(), samples.last_chunk()];
    let halves: Row = bytemuck::cast([first, last].map(|half| *half.expect("it has 24 samples")));
    let two_taps = |tap: u8, weights: [i8; 2]| {
        let pairs: [[u8; 2]; 16] = from_fn(|x| [0, 1].map(|next| x as u8 % 8 + tap + next));
        let pairs = _mm256_shuffle_epi8(halves, bytemuck::cast(pairs));
        _mm256_maddubs_epi16(pairs, bytemuck::cast([weights; 16]))
    };
    let sum = _mm256_add_epi16(two_taps(0, [1, -5]), two_taps(2, [20, 20]));
    _mm256_add_epi16(sum, two_taps(4, [-5, 1]))
}

/// Divides a filter's sums by 32, the sum of its taps.
#[target_feature(enable = "avx2")]
fn to_samples(sums: Row) -> Row {
    clip(_mm256_srai_epi16::<5>(_mm256_add_epi16(sums, _mm256_set1_epi16(16))))
}

#[target_feature(enable = "avx2")]
fn clip(row: Row) -> Row {
    _mm256_min_epi16(_mm256_max_epi16(row, _mm256_setzero_si256()), _mm256_set1_epi16(255))
}
