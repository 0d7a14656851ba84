//! A random order that takes no memory, and can be entered at any index.

use rand::{Rng, RngExt};

/// Four rounds would do for large counts, but leave patterns when the count is a few dozen.
const ROUNDS: usize = 8;

/// A Feistel network over the least even number of bits that holds `count`.
pub struct Shuffle {
    count: u64,
    keys: [u64; ROUNDS],
}

impl Shuffle {
    pub fn new(count: u64, random: &mut impl Rng) -> Self {
        Self { count, keys: random.random() }
    }

    /// The number at `index` in the order. Both are below the count.
    pub fn at(&self, index: u64) -> u64 {
        let half = (u64::BITS - self.count.leading_zeros()).div_ceil(2);
        let round = |number: u64, key: &u64| {
            let left = number >> half;
            let right = number & ((1 << half) - 1);
            (right << half) | (left ^ (mix(right ^ key) >> (u64::BITS - half)))
        };
        // Cycle walking: repeating the permutation must come back below the count, where it began.
        let mut number = index;
        loop {
            number = self.keys.iter().fold(number, round);
            if number < self.count {
                return number;
            }
        }
    }
}

/// A hash whose top bits depend on every bit of `number`.
fn mix(number: u64) -> u64 {
    const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;
    let product = number.wrapping_mul(GOLDEN);
    (product ^ (product >> 32)).wrapping_mul(GOLDEN)
}

#[cfg(test)]
mod tests {
    use rand::{SeedableRng, rngs::ChaCha8Rng};

    use super::*;

    fn order(count: u64, seed: u64) -> Vec<u64> {
        let shuffle = Shuffle::new(count, &mut ChaCha8Rng::seed_from_u64(seed));
        (0..count).map(|index| shuffle.at(index)).collect()
    }

    #[test]
    fn each_number_comes_once() {
        for count in (1..70).chain([255, 256, 257, 5000]) {
            let mut numbers = order(count, count);
            numbers.sort_unstable();
            assert_eq!(numbers, Vec::from_iter(0..count));
        }
    }

    #[test]
    fn neighbours_are_as_far_apart_as_in_a_random_order() {
        let gaps: u64 = order(9000, 1).windows(2).map(|pair| pair[0].abs_diff(pair[1])).sum();
        assert!((gaps / 9000).abs_diff(9000 / 3) < 100, "{gaps}");
        assert_ne!(order(50, 1), order(50, 2));
    }
}
