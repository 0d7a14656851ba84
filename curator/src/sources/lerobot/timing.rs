//! When an episode's rows happened, and where rows are missing.

use anyhow::{Context, Result};
use playtrace_schemas::{Rate, SECOND_NS, seconds};

use super::{LATEST_SECOND, NOTICEABLE_DRIFT, pairing::Pairing, rows::Row};
use crate::{
    features::statistics::median,
    timeline::{GAP_NS, Repairs, left_out},
};

/// Fewer intervals between rows cannot overrule the declared rate.
const MIN_INTERVALS: usize = 8;

pub struct Timing {
    /// Each row is one step at this rate.
    pub rate: Rate,
    /// Each row's step, with room for the rows that are missing before it.
    pub ticks: Vec<i64>,
    /// From the start of the episode's video, and rising.
    pub times_ns: Vec<i64>,
    /// The usual time between rows.
    pub period_ns: i64,
}

impl Timing {
    /// `file` is what messages call the rows' file.
    pub fn of_rows(rows: &[Row], fps: f64, file: &str, repairs: &mut Repairs) -> Result<Self> {
        let by_timestamp = rising_ns(rows.iter().map(|row| row.timestamp));
        if by_timestamp.is_none() && rows.iter().any(|row| row.timestamp.is_some()) {
            let explanation = format!("the timestamps in {file} do not rise; rows timed by number");
            repairs.lose("bad_timestamp", rows.len(), explanation);
        }
        let numbers = rows.iter().zip(0..).map(|(row, number)| row.frame_index.unwrap_or(number));
        let times_ns = by_timestamp
            .or_else(|| rising_ns(numbers.map(|number| Some(number as f64 / fps))))
            .with_context(|| format!("its rows in {file} repeat a frame; fetch that file again"))?;

        let intervals: Vec<i64> = times_ns.windows(2).map(|pair| pair[1] - pair[0]).collect();
        let declared_ns = (SECOND_NS as f64 / fps) as i64;
        let period_ns = period_ns(&intervals, declared_ns);
        let hz = if period_ns == declared_ns { fps } else { 1.0 / seconds(period_ns) };
        let rate = Rate::try_from(hz.round() as i64).ok().with_context(|| {
            format!("its timestamps in {file} give {hz:.3} rows a second; store them as seconds")
        })?;
        let ticks_in = |duration_ns: i64| (duration_ns + period_ns / 2) / period_ns;
        let mut ticks = vec![ticks_in(times_ns[0]).max(0)];
        for (before, &interval_ns) in intervals.iter().enumerate() {
            ticks.push(ticks[before] + ticks_in(interval_ns).max(1));
        }

        let single: Vec<i64> = intervals.into_iter().filter(|&ns| ticks_in(ns) <= 1).collect();
        let measured = single.len() as f64 / seconds(single.iter().sum());
        if single.len() >= MIN_INTERVALS && (measured / fps - 1.0).abs() > NOTICEABLE_DRIFT {
            let explanation = format!(
                "{file} has {measured:.1} rows a second, where {fps} are declared; rows kept as \
                 steps at {rate} Hz"
            );
            repairs.lose("row_off_rate", rows.len(), explanation);
        }
        Ok(Self { rate, ticks, times_ns, period_ns })
    }

    /// For each row, whether play is missing just before it. A row that only came late, with the
    /// next number and the next frame, follows no gap.
    pub fn find_gaps(
        &self,
        rows: &[Row],
        pairing: Option<&Pairing>,
        file: &str,
        repairs: &mut Repairs,
    ) -> Vec<bool> {
        let mut follows_gap = vec![false; rows.len()];
        let mut missing = pairing.map_or(0, |pairing| pairing.unlogged_ticks);
        for row in 1..rows.len() {
            let indices = rows[row - 1].frame_index.zip(rows[row].frame_index);
            let frames = pairing.and_then(|it| it.numbers[row - 1].zip(it.numbers[row]));
            let skipped = self.ticks[row] - self.ticks[row - 1] - 1;
            follows_gap[row] = skipped > 0
                && (self.times_ns[row] - self.times_ns[row - 1] > GAP_NS
                    || indices.is_some_and(|(before, own)| own - before > 1)
                    || frames.is_some_and(|(before, own)| own - before > 1));
            missing += if follows_gap[row] { skipped } else { 0 };
        }
        let explanation = format!("{file} lacks rows for some of its time; steps left out");
        repairs.lose("frame_without_row", missing as usize, explanation);
        repairs.leave_out(left_out::NO_INPUT, missing.saturating_mul(self.period_ns));
        follows_gap
    }
}

/// `None` unless every time is there, sane, and later than the one before.
fn rising_ns(times: impl Iterator<Item = Option<f64>>) -> Option<Vec<i64>> {
    let in_ns = |time: Option<f64>| {
        time.filter(|time| time.abs() < LATEST_SECOND).map(|time| (time * SECOND_NS as f64) as i64)
    };
    times.map(in_ns).collect::<Option<Vec<i64>>>().filter(|all| all.is_sorted_by(|a, b| a < b))
}

/// The declared period, unless hardly any rows are that far apart, as when every other was dropped.
fn period_ns(intervals: &[i64], declared_ns: i64) -> i64 {
    let is_as_declared = |ns: &&i64| (**ns - declared_ns).abs() <= declared_ns / 10;
    let is_overruled = intervals.len() >= MIN_INTERVALS
        && intervals.iter().filter(is_as_declared).count() < intervals.len() / MIN_INTERVALS;
    median(intervals.iter().copied()).filter(|_| is_overruled).unwrap_or(declared_ns)
}
