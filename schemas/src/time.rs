//! Times are integer nanoseconds on one monotonic clock, in variables that end in `_ns`.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

pub const MILLISECOND_NS: i64 = 1_000_000;
pub const SECOND_NS: i64 = 1_000_000_000;

pub fn seconds(duration_ns: i64) -> f64 {
    duration_ns as f64 / SECOND_NS as f64
}

/// A number of steps or frames per second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "i64", into = "i64")]
pub struct Rate(u16);

impl Rate {
    const MAX_HZ: u16 = 240;

    pub const fn hz(hz: u16) -> Self {
        assert!(hz >= 1 && hz <= Self::MAX_HZ);
        Self(hz)
    }

    pub fn per_second(self) -> i64 {
        self.0.into()
    }

    /// The number of ticks between frames that comes nearest to `frame_rate` frames per second.
    pub fn stride(self, frame_rate: f64) -> usize {
        ((f64::from(self.0) / frame_rate).round() as usize).max(1)
    }

    /// When tick `index` starts. Computed from the index, so that rounding never accumulates.
    pub fn start_ns(self, index: i64) -> i64 {
        index * SECOND_NS / self.per_second()
    }

    /// The first tick that starts after `elapsed_ns`.
    pub fn tick_after(self, elapsed_ns: i64) -> i64 {
        ((elapsed_ns + 1) * self.per_second() + SECOND_NS - 1) / SECOND_NS
    }

    fn refusal(given: impl fmt::Display) -> String {
        format!("{given} is not a rate; give a whole number from 1 to {}", Self::MAX_HZ)
    }
}

impl TryFrom<i64> for Rate {
    type Error = String;

    fn try_from(hz: i64) -> Result<Self, String> {
        match u16::try_from(hz) {
            Ok(hz @ 1..=Self::MAX_HZ) => Ok(Self(hz)),
            _ => Err(Self::refusal(hz)),
        }
    }
}

impl From<Rate> for i64 {
    fn from(rate: Rate) -> i64 {
        rate.per_second()
    }
}

impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().parse::<f64>() {
            Ok(hz) if hz.fract() == 0.0 => Self::try_from(hz as i64),
            _ => Err(Self::refusal(text)),
        }
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thousand_hours_of_ticks_do_not_drift() {
        assert_eq!(Rate::hz(35).start_ns(35 * 3_600_000), 3_600_000 * SECOND_NS);
    }

    #[test]
    fn tick_after_inverts_start() {
        for rate in [1, 20, 30, 35, 144].map(Rate::hz) {
            for index in 1..200 {
                assert_eq!(rate.tick_after(rate.start_ns(index)), index + 1);
                assert_eq!(rate.tick_after(rate.start_ns(index) - 1), index);
            }
        }
    }

    #[test]
    fn only_whole_rates_in_range_parse() {
        assert_eq!("20.0".parse(), Ok(Rate::hz(20)));
        for text in ["0", "-5", "29.97", "241", "fast", "nan"] {
            assert!(text.parse::<Rate>().unwrap_err().contains("1 to 240"), "{text}");
        }
    }
}
