//! Reads the levels of all of a macroblock's blocks (section 7.3.5.3).

use super::{
    bits::Bits,
    cavlc::{read_coefficients, read_token},
    codes::{Tables, TokenTable},
    transform::{Levels, chroma_dc, lane, luma_dc},
};

/// The counts of coefficients in the blocks along one edge of a macroblock: four of luma, and two
/// of each chroma plane. The counts above a block and to its left choose the table of its codes.
pub type Edge = [u8; 8];

/// The count of a block outside the frame.
const MISSING: u8 = 64;
pub const FRAME_EDGE: Edge = [MISSING; 8];

/// The table of tokens for each sum of two neighbours' counts.
const TOKEN_TABLES: [u8; 256] = {
    let mut tables = [0; 256];
    let mut sum = 0;
    while sum < tables.len() {
        let expected =
            if sum < MISSING as usize { sum.div_ceil(2) } else { sum % MISSING as usize };
        tables[sum] = (expected >= 2) as u8 + (expected >= 4) as u8 + (expected >= 8) as u8;
        sum += 1;
    }
    tables
};
const CHROMA_DC_TOKEN_TABLE: usize = 4;

/// A 4×4 block's places in the two edges, and its lane in the levels.
struct Place {
    above: usize,
    left: usize,
    lane: usize,
}

/// The blocks in the order of the stream.
const LUMA_BLOCKS: [[Place; 4]; 4] = [luma(0, 0), luma(2, 0), luma(0, 2), luma(2, 2)];
const CHROMA_BLOCKS: [Place; 8] = {
    const fn at(plane: usize, x: usize, y: usize) -> Place {
        Place { above: 4 + 2 * plane + x, left: 4 + 2 * plane + y, lane: lane(2 * plane + x, y) }
    }
    [
        at(0, 0, 0),
        at(0, 1, 0),
        at(0, 0, 1),
        at(0, 1, 1),
        at(1, 0, 0),
        at(1, 1, 0),
        at(1, 0, 1),
        at(1, 1, 1),
    ]
};

const fn luma(x: usize, y: usize) -> [Place; 4] {
    const fn at(x: usize, y: usize) -> Place {
        Place { above: x, left: y, lane: lane(x, y) }
    }
    [at(x, y), at(x + 1, y), at(x, y + 1), at(x + 1, y + 1)]
}

/// Reads one macroblock, and leaves its bottom edge in `above` and its right edge in `left`.
pub struct LevelReader<'a> {
    pub bits: Bits<'a>,
    pub tables: &'a Tables,
    pub above: Edge,
    pub left: Edge,
}

impl<'a> LevelReader<'a> {
    /// Reads an intra macroblock's DC levels, and scales them.
    #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,movbe")]
    pub fn luma_dc(&mut self, scale: i16) -> Option<[i16; 16]> {
        let mut dc = [0; 16];
        let table = self.token_table(&LUMA_BLOCKS[0][0]);
        let token = read_token(&mut self.bits, table);
        let put = |place: usize, level| dc[place % 16] = level;
        read_coefficients::<16>(&mut self.bits, self.tables, token, put)?;
        Some(luma_dc(dc, scale))
    }

    /// Reads the quarters whose bits are set in `pattern`. Blocks of 15 lack the DC level.
    #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,movbe")]
    pub fn luma<const LENGTH: usize>(&mut self, pattern: u8, levels: &mut Levels) -> Option<()> {
        for (quarter, blocks) in LUMA_BLOCKS.iter().enumerate() {
            if pattern >> quarter & 1 == 1 {
                self.blocks::<LENGTH, _>(blocks, levels)?;
            } else {
                self.above[quarter % 2 * 2..][..2].fill(0);
                self.left[quarter / 2 * 2..][..2].fill(0);
            }
        }
        Some(())
    }

    /// Reads the DC levels of both chroma planes, and scales them.
    #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,movbe")]
    pub fn chroma_dc(&mut self, scale: i16) -> Option<[i16; 16]> {
        let mut bits = self.bits;
        let mut scaled = [0; 16];
        for plane in 0..2 {
            let token = read_token(&mut bits, &self.tables.tokens[CHROMA_DC_TOKEN_TABLE]);
            let mut dc = [0; 4];
            let put = |place: usize, level| dc[place % 4] = level;
            read_coefficients::<4>(&mut bits, self.tables, token, put)?;
            scaled[lane(2 * plane, 0)..][..4].copy_from_slice(&chroma_dc(dc, scale));
        }
        self.bits = bits;
        Some(scaled)
    }

    #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,movbe")]
    pub fn chroma_ac(&mut self, levels: &mut Levels) -> Option<()> {
        self.blocks::<15, _>(&CHROMA_BLOCKS, levels)
    }

    #[inline(always)]
    pub fn skip_chroma(&mut self) {
        self.above[4..].fill(0);
        self.left[4..].fill(0);
    }

    #[inline(always)]
    fn blocks<const LENGTH: usize, const COUNT: usize>(
        &mut self,
        blocks: &[Place; COUNT],
        levels: &mut Levels,
    ) -> Option<()> {
        // A copy can stay in registers.
        let mut bits = self.bits;
        let mut table = self.token_table(&blocks[0]);
        for (index, block) in blocks.iter().enumerate() {
            let token = read_token(&mut bits, table);
            (self.above[block.above % 8], self.left[block.left % 8]) = (token.count, token.count);
            // Found this early, the next table is ready however the branches below are predicted.
            table = self.token_table(&blocks[(index + 1) % COUNT]);
            let put = |place: usize, level| {
                levels.0[(16 - LENGTH + place) % 16][block.lane % 16] = level;
            };
            read_coefficients::<LENGTH>(&mut bits, self.tables, token, put)?;
        }
        self.bits = bits;
        Some(())
    }

    #[inline(always)]
    fn token_table(&self, block: &Place) -> &'a TokenTable {
        let sum = self.above[block.above % 8] + self.left[block.left % 8];
        &self.tables.tokens[usize::from(TOKEN_TABLES[usize::from(sum)]) % 4]
    }
}
