//! A macroblock's samples while it is being decoded, as rows that each fill an AVX2 register.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::plane::{Block, Frame};

/// 16 numbers of 16 bits.
pub type Row = __m256i;
pub type LumaRows = [Row; 16];
/// Each row has 8 samples of U, and then 8 of V.
pub type ChromaRows = [Row; 8];

pub struct Samples {
    pub luma: LumaRows,
    pub chroma: ChromaRows,
}

impl Samples {
    #[target_feature(enable = "avx2")]
    pub fn new() -> Self {
        Self { luma: [_mm256_setzero_si256(); 16], chroma: [_mm256_setzero_si256(); 8] }
    }

    #[target_feature(enable = "avx2")]
    pub fn load(&mut self, luma: &Block<16>, [u, v]: [&Block<8>; 2]) {
        for (row, samples) in self.luma.iter_mut().zip(luma) {
            *row = widen(samples);
        }
        for (y, row) in self.chroma.iter_mut().enumerate() {
            *row = widen_pair(&u[y], &v[y]);
        }
    }

    /// Clips the samples to bytes, and writes them as the macroblock at a column and row.
    #[target_feature(enable = "avx2")]
    #[inline]
    pub fn store(&self, [luma, u, v]: &mut Frame, macroblock: [usize; 2]) {
        luma.put::<16>(macroblock, |y| cast(narrow(self.luma[y])));
        let halves = |y: usize| -> [[u8; 8]; 2] { cast(narrow(self.chroma[y])) };
        u.put(macroblock, |y| halves(y)[0]);
        v.put(macroblock, |y| halves(y)[1]);
    }
}

#[target_feature(enable = "avx2")]
#[inline]
pub fn widen(samples: &[u8; 16]) -> Row {
    _mm256_cvtepu8_epi16(cast(*samples))
}

#[target_feature(enable = "avx2")]
#[inline]
pub fn widen_pair(first: &[u8; 8], second: &[u8; 8]) -> Row {
    _mm256_cvtepu8_epi16(_mm_set_epi64x(cast(*second), cast(*first)))
}

#[target_feature(enable = "avx2")]
#[inline]
fn narrow(row: Row) -> __m128i {
    _mm_packus_epi16(_mm256_castsi256_si128(row), _mm256_extracti128_si256::<1>(row))
}
