//! Reads the coefficients of a block (section 9.2 of the standard). Most of a frame's time goes here.
//!
//! The bits are too random for the processor to predict a branch on them. This code therefore has
//! few branches, and does what it can before each one.

use super::{
    bits::{Bits, require},
    codes::{Tables, TokenTable},
    level::read_levels,
};

/// How many coefficients of a block are not zero, and how many of the last of those are 1 or -1.
#[derive(Clone, Copy)]
pub struct Token {
    pub count: u8,
    ones: u8,
}

/// Reads the token that begins a block, and leaves the bits refilled.
#[inline(always)]
pub fn read_token(bits: &mut Bits, table: &TokenTable) -> Token {
    bits.make_ready(16);
    let code = table.find(bits.peek());
    bits.skip(code.length.into());
    bits.refill();
    Token { count: code.value / 4, ones: code.value % 4 }
}

/// Reads the rest of a block of `LENGTH` coefficients. It gives `put` the level of each that is not
/// zero, with its place in the scan.
#[inline(always)]
pub fn read_coefficients<const LENGTH: usize>(
    bits: &mut Bits,
    tables: &Tables,
    token: Token,
    mut put: impl FnMut(usize, i16),
) -> Option<()> {
    let count = usize::from(token.count);
    if count == 0 {
        return Some(());
    }
    require(count <= LENGTH)?;
    let mut levels = [0; 16];
    read_levels(bits, token.ones.into(), count, &mut levels)?;

    // The count of zeros takes up to 9 bits, and the runs 3 each, with 8 more if any are long.
    bits.make_ready(14 + 3 * count as u32);
    let total_zeros = if LENGTH == 4 { &tables.chroma_dc_total_zeros } else { &tables.total_zeros };
    let zeros = total_zeros[if count == LENGTH { 0 } else { count }][(bits.peek() >> 55) as usize];
    bits.skip(zeros.length.into());
    let mut zeros_left = usize::from(zeros.value);
    // The levels come from the last place to the first.
    let mut place = zeros_left + count - 1;
    require(place < LENGTH)?;
    put(place, levels[0]);
    for &level in &levels[1..count] {
        let short = tables.runs[zeros_left % 16][(bits.peek() >> 61) as usize];
        let mut run = usize::from(short.value);
        if run <= zeros_left {
            bits.skip(short.length.into());
        } else {
            // A run of 7 or more is coded as 3 or more zeros and a one.
            let leading_zeros = bits.peek().leading_zeros();
            run = leading_zeros as usize + 4;
            require(run <= zeros_left)?;
            bits.skip(leading_zeros + 1);
        }
        zeros_left -= run;
        place -= run + 1;
        put(place, level);
    }
    Some(())
}
