//! Scales a macroblock's coefficients and transforms them back into samples (section 8.5).
//!
//! A valid stream keeps every value within 16 bits. The arithmetic wraps, so a damaged one cannot
//! make it panic.

use std::{arch::x86_64::*, array::from_fn};

use super::{level::value_of, rows::Row};

/// For each place in a 4×4 block, by rows, its place in the zigzag scan.
const SCAN_PLACES: [usize; 16] = [0, 1, 5, 6, 2, 4, 7, 12, 3, 8, 11, 13, 9, 10, 14, 15];
/// The scales of the lowest six QPs. They double with every six more.
const SCALES: [Scales; 6] =
    [[10, 13, 16], [11, 14, 18], [13, 16, 20], [14, 18, 23], [16, 20, 25], [18, 23, 29]];
/// The QP of chroma, for a luma QP from 30 on. Below that, the two are equal.
const HIGH_CHROMA_QP: [u8; 22] =
    [29, 30, 31, 32, 32, 33, 34, 34, 35, 35, 36, 36, 37, 37, 37, 38, 38, 38, 39, 39, 39, 39];

/// The levels of up to 16 blocks, by their place in the scan and then by the block's [`lane`]. One
/// instruction therefore takes a step of the transform for all of the blocks.
#[derive(Default)]
#[repr(align(32))]
pub struct Levels(pub [[i16; 16]; 16]);

/// Returns the lane of the block at a column and row. In this order, the lanes unpack into rows.
#[inline(always)]
pub const fn lane(x: usize, y: usize) -> usize {
    x / 2 * 8 + 2 * y + x % 2
}

#[inline(always)]
pub fn chroma_qp(luma_qp: i32, offset: i32) -> i32 {
    let qp = (luma_qp + offset).clamp(0, 51);
    if qp < 30 { qp } else { HIGH_CHROMA_QP[qp as usize - 30].into() }
}

/// The scale of a place in a block with two, one and no even coordinates.
pub type Scales = [i16; 3];

#[inline(always)]
pub fn scales(qp: i32) -> &'static Scales {
    static BY_QP: [Scales; 52] = {
        let mut all = [[0; 3]; 52];
        let mut qp = 0;
        while qp < all.len() {
            let [even, mixed, odd] = SCALES[qp % 6];
            all[qp] = [even << (qp / 6), mixed << (qp / 6), odd << (qp / 6)];
            qp += 1;
        }
        all
    };
    &BY_QP[qp as usize]
}

/// Turns the DC levels of an intra macroblock into the scaled DC of each of its luma blocks.
#[inline(always)]
pub fn luma_dc(levels: [i16; 16], scale: i16) -> [i16; 16] {
    let hadamard =
        |[a, b, c, d]: [i32; 4]| [a + b + c + d, a + b - c - d, a - b - c + d, a - b + c - d];
    let rows: [[i32; 4]; 4] =
        from_fn(|y| hadamard(from_fn(|x| value_of(levels[SCAN_PLACES[4 * y + x]]))));
    let mut scaled = [0; 16];
    for x in 0..4 {
        for (y, sum) in hadamard(rows.map(|row| row[x])).into_iter().enumerate() {
            scaled[lane(x, y)] = ((sum * i32::from(scale) + 2) >> 2) as i16;
        }
    }
    scaled
}

/// Turns the DC levels of a chroma plane into the scaled DC of each of its four blocks.
#[inline(always)]
pub fn chroma_dc(levels: [i16; 4], scale: i16) -> [i16; 4] {
    let [a, b, c, d] = levels.map(value_of);
    let sums = [a + b + c + d, a - b + c - d, a + b - c - d, a - b - c + d];
    sums.map(|sum| ((sum * i32::from(scale)) >> 1) as i16)
}

/// Adds the residual of the blocks that cover `rows`. Blocks whose DC levels have a transform of
/// their own get the result as `dc`.
#[target_feature(enable = "avx2")]
pub fn add_residual<const N: usize>(
    levels: &Levels,
    scales: &Scales,
    dc: Option<[i16; 16]>,
    rows: &mut [Row; N],
) {
    let scaled = |place: usize| {
        let levels = bytemuck::cast(levels.0[SCAN_PLACES[place]]);
        // This does as `value_of`. The lowest bit becomes the sign.
        let signs = _mm256_or_si256(_mm256_slli_epi16::<15>(levels), levels);
        let values = _mm256_sign_epi16(_mm256_srli_epi16::<1>(levels), signs);
        match dc {
            Some(dc) if place == 0 => bytemuck::cast(dc),
            _ => _mm256_mullo_epi16(values, _mm256_set1_epi16(scales[place % 2 + place / 4 % 2])),
        }
    };
    let across = |y: usize| {
        butterfly(scaled(4 * y), scaled(4 * y + 1), scaled(4 * y + 2), scaled(4 * y + 3))
    };
    let across = [across(0), across(1), across(2), across(3)];
    let down = |x: usize| {
        let rounded = _mm256_add_epi16(across[0][x], _mm256_set1_epi16(32));
        butterfly(rounded, across[1][x], across[2][x], across[3][x])
    };
    let columns = [down(0), down(1), down(2), down(3)];
    for y in 0..4 {
        let [a, b, c, d] = [columns[0][y], columns[1][y], columns[2][y], columns[3][y]];
        let low = [_mm256_unpacklo_epi16(a, b), _mm256_unpacklo_epi16(c, d)];
        let high = [_mm256_unpackhi_epi16(a, b), _mm256_unpackhi_epi16(c, d)];
        let in_each_row_of_blocks = [
            _mm256_unpacklo_epi32(low[0], low[1]),
            _mm256_unpackhi_epi32(low[0], low[1]),
            _mm256_unpacklo_epi32(high[0], high[1]),
            _mm256_unpackhi_epi32(high[0], high[1]),
        ];
        for (rows, residual) in rows.as_chunks_mut::<4>().0.iter_mut().zip(in_each_row_of_blocks) {
            rows[y] = _mm256_add_epi16(rows[y], _mm256_srai_epi16::<6>(residual));
        }
    }
}

#[target_feature(enable = "avx2")]
fn butterfly(a: Row, b: Row, c: Row, d: Row) -> [Row; 4] {
    let even = [_mm256_add_epi16(a, c), _mm256_sub_epi16(a, c)];
    let odd = [
        _mm256_add_epi16(b, _mm256_srai_epi16::<1>(d)),
        _mm256_sub_epi16(_mm256_srai_epi16::<1>(b), d),
    ];
    [
        _mm256_add_epi16(even[0], odd[0]),
        _mm256_add_epi16(even[1], odd[1]),
        _mm256_sub_epi16(even[1], odd[1]),
        _mm256_sub_epi16(even[0], odd[0]),
    ]
}
