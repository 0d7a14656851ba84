//! Reads the levels of a block, which are the values of its coefficients (section 9.2.2).
//!
//! A level's code is a prefix of zeros, a one, and a suffix. Levels stay as the numbers that their
//! codes give, plus 2: so 2, 3, 4 and 5 stand for 1, -1, 2 and -2, and 0 stands for 0. It is cheaper
//! to turn those into values for a whole macroblock at once.

use super::bits::Bits;

const MAX_SUFFIX_BITS: u32 = 6;
/// Codes of up to this length are never one of the escapes for large levels.
const MAX_PLAIN_BITS: u32 = 14;

/// The trailing ones, by the next three bits, which are their signs.
const TRAILING_ONES: [[i16; 4]; 8] = [
    [2, 2, 2, 0],
    [2, 2, 3, 0],
    [2, 3, 2, 0],
    [2, 3, 3, 0],
    [3, 2, 2, 0],
    [3, 2, 3, 0],
    [3, 3, 2, 0],
    [3, 3, 3, 0],
];

#[inline(always)]
pub fn value_of(level: i16) -> i32 {
    i32::from(level >> 1) * (1 - 2 * i32::from(level & 1))
}

/// Reads `count` levels, of which the first `ones` are 1 or -1. Three bits must be ready.
#[inline(always)]
pub fn read_levels(
    bits: &mut Bits,
    ones: usize,
    count: usize,
    levels: &mut [i16; 16],
) -> Option<()> {
    levels[..4].copy_from_slice(&TRAILING_ONES[(bits.peek() >> 61) as usize]);
    bits.skip(ones as u32);
    let [first, rest @ ..] = levels.get_mut(ones..count)? else { return Some(()) };
    // After fewer than three trailing ones, the next level cannot be 1 or -1.
    let is_large = u32::from(ones < 3);
    *first = (read_level(bits, is_large & u32::from(count > 10))?.0 + 2 * is_large) as i16;
    let mut suffix_bits = 1 + u32::from(*first >= 8);
    for level in rest {
        let (number, prefix) = read_level(bits, suffix_bits)?;
        *level = number as i16;
        // The standard compares the value with 3 << (suffix_bits - 1), which comes to the same.
        suffix_bits = (suffix_bits + u32::from(prefix >= 3)).min(MAX_SUFFIX_BITS);
    }
    Some(())
}

/// Returns a level, and the length of its prefix.
#[inline(always)]
fn read_level(bits: &mut Bits, suffix_bits: u32) -> Option<(u32, u32)> {
    let prefix = bits.peek().leading_zeros();
    let length = prefix + 1 + suffix_bits;
    if length <= bits.ready().min(MAX_PLAIN_BITS) {
        // The one that ends the prefix is read with the suffix, and counts as one of its zeros.
        let number = bits.take(length).wrapping_add(prefix.wrapping_sub(1) << suffix_bits);
        return Some((number + 2, prefix));
    }
    bits.refill();
    let prefix = bits.peek().leading_zeros();
    let (length, base) = match (prefix, suffix_bits) {
        (14, 0) => (4, 14),
        (..15, _) => (suffix_bits, prefix << suffix_bits),
        (15, _) => (12, 15 << suffix_bits.max(1)),
        // The Baseline profile allows no longer prefix.
        _ => return None,
    };
    let suffix = bits.take(prefix + 1 + length) - (1 << length);
    Some((base + suffix + 2, prefix))
}
