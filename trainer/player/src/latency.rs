//! Summarises how long plans take.

use std::time::Duration;

use serde::Serialize;

/// Percentiles of the milliseconds from the step that calls for a plan until the plan is ready.
#[derive(Debug, PartialEq, Serialize)]
pub struct Latency {
    pub median: f64,
    pub p99: f64,
    pub most: f64,
}

impl Latency {
    pub(crate) fn from_times(mut times: Vec<Duration>) -> Option<Self> {
        times.sort();
        let at = |percent: usize| {
            let rank = (times.len() * percent).div_ceil(100).checked_sub(1)?;
            Some(times[rank].as_micros() as f64 / 1000.0)
        };
        Some(Self { median: at(50)?, p99: at(99)?, most: at(100)? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_by_nearest_rank() {
        let times = (1..=200).rev().map(Duration::from_millis).collect();
        let expected = Latency { median: 100.0, p99: 198.0, most: 200.0 };
        assert_eq!(Latency::from_times(times), Some(expected));
        assert_eq!(Latency::from_times(Vec::new()), None);
    }
}
