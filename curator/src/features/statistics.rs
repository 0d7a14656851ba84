//! Small numerical functions that several stages share.

use std::{cmp::Ordering, ops::Range};

/// Of two middle values, this returns the upper.
pub fn median<T: Copy + PartialOrd>(values: impl IntoIterator<Item = T>) -> Option<T> {
    let mut values: Vec<T> = values.into_iter().collect();
    values.sort_by(|a, b| a.partial_cmp(b).unwrap_or(Ordering::Equal));
    values.get(values.len() / 2).copied()
}

/// Returns the mean of some values, each paired with its weight, or 0 if they weigh nothing.
pub fn weighted_mean(values: impl IntoIterator<Item = (f32, f32)>) -> f32 {
    let add = |(sum, total), (value, weight): (f32, f32)| (sum + value * weight, total + weight);
    let (sum, total): (f32, f32) = values.into_iter().fold((0.0, 0.0), add);
    if total > 0.0 { sum / total } else { 0.0 }
}

/// Returns 0 up to the start of `span`, and rises linearly to 1 at its end.
pub fn ramp(value: f32, span: Range<f32>) -> f32 {
    ((value - span.start) / (span.end - span.start)).clamp(0.0, 1.0)
}

/// Labelling takes its transcendental functions from `libm`, which rounds alike on every system.
pub fn sigmoid(log_odds: f32) -> f32 {
    1.0 / (1.0 + libm::expf(-log_odds))
}

/// Scatters a number's bits, the same way on every machine.
pub fn mix_bits(number: u64) -> u64 {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    let mixed = (number ^ number >> 32).wrapping_mul(GOLDEN_RATIO);
    let mixed = (mixed ^ mixed >> 29).wrapping_mul(GOLDEN_RATIO);
    mixed ^ mixed >> 32
}

pub fn hash_text(seed: u64, text: &str) -> u64 {
    text.bytes().fold(seed, |hash, byte| mix_bits(hash ^ u64::from(byte)))
}
