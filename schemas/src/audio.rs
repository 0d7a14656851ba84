//! The one form that audio has in playtrace: stereo at 48 kHz.

use crate::{Rate, SECOND_NS};

pub const SAMPLE_RATE: i64 = 48_000;

/// The left and the right channel at one instant, each from -1 to 1.
pub type Sample = [f32; 2];

pub const SILENCE: Sample = [0.0; 2];

/// Adds `samples` to as many of `sum`.
pub fn mix(sum: &mut [Sample], samples: &[Sample]) {
    let values = sum.as_flattened_mut().iter_mut().zip(samples.as_flattened());
    values.for_each(|(sum, value)| *sum += value);
}

/// Returns the number of the sample that is playing at `time_ns`.
pub fn sample_at(time_ns: i64) -> i64 {
    (i128::from(time_ns) * i128::from(SAMPLE_RATE)).div_euclid(SECOND_NS.into()) as i64
}

/// Returns the time at which a sample begins.
pub fn sample_ns(sample: i64) -> i64 {
    (i128::from(sample) * i128::from(SECOND_NS) / i128::from(SAMPLE_RATE)) as i64
}

/// Returns the number of the first sample of a step, if step 0 starts at sample 0.
pub fn first_sample_of_step(step: usize, rate: Rate) -> i64 {
    step as i64 * SAMPLE_RATE / rate.per_second()
}
