//! The sync audit: how long after a turn of the mouse or stick the picture turns.
//!
//! For each lag, the input between two frames' capture times is set against the shift between
//! those frames. Walking, turning by key and flicks too fast to follow all spoil a plain
//! correlation, so the lag is the one at which most frames agree with the input. The lags of
//! stretches of the recording give its drift.
//!
//! An outlier costs the whole recording its place in training, so it needs more proof than an
//! estimate does: it must fit better than every usual lag, in many separate moments.

use std::{array::from_fn, ops::Range};

use playtrace_schemas::{MILLISECOND_NS, corpus::SyncAudit, seconds};

use crate::features::{
    statistics::median,
    table::{FeatureTable, StepFeatures},
};

const LAG_STEP_MS: i64 = 10;
const LAGS_EACH_WAY: usize = 70;
const LAGS: usize = 2 * LAGS_EACH_WAY + 1;
/// This range is in pixels. Less is noise, and more is beyond the search for shifts.
const MEASURABLE: Range<f32> = 0.3..24.0;
const UNEVEN_NS: u64 = 10 * MILLISECOND_NS as u64;
/// Gains are tried in quarters of an octave, from 2⁻¹⁰ to 2⁶ pixels for a unit of input.
const GAINS: usize = 64;
const FRAMES_FOR_GAIN: usize = 400;
const FRAMES_IN_STRETCH: usize = 100;
/// A line through fewer stretches would follow their noise.
const MIN_STRETCHES: usize = 4;
/// A lag is believed if it beats every lag this far from it by so many standard errors.
const RIVAL_LAGS: usize = 15;
const MIN_LEAD: f32 = 2.5;
const MIN_AGREEMENT: f32 = 0.2;
/// Input cannot show before it is made, and no playable game takes longer than this to show it.
const USUAL_LAG_MS: std::ops::RangeInclusive<f64> = -30.0..=150.0;
/// The drift is measured from the first stretch that has a lag to the last.
const USUAL_DRIFT_MS: f64 = 75.0;
/// The frames of one turn all fit or all miss, so those within this time count as one sample.
const SAMPLE_NS: i64 = 500 * MILLISECOND_NS;
/// This lead is in standard errors. It takes at least its square in samples to reach it.
const MIN_OUTLIER_LEAD: f32 = 2.5;
/// An unusual lag that is unproven still stands as an estimate if it is this near a usual one.
const LAG_ERROR_MS: f64 = 50.0;

#[derive(Clone, Copy)]
pub struct SyncEstimate {
    pub audit: SyncAudit,
    /// How far the picture moves against the mouse, in pixels a count. It is 0 for a stick.
    pub pixels_per_count: f32,
    middle_ns: i64,
    /// The lag's growth for each unit of time. It is 0 unless the drift is more than noise.
    drift: f64,
}

impl SyncEstimate {
    /// Returns `None` if neither the mouse nor the stick clearly turns the picture.
    pub fn measure(table: &FeatureTable) -> Option<Self> {
        let by_mouse = TurnSeries::new(table, |row| row.mouse[0]).fit();
        // A game that warps the pointer turns its travel into something that mimics a lag.
        let by_mouse = by_mouse.filter(|sync| !(table.has_pointer_motion && sync.audit.outlier));
        let by_stick = TurnSeries::new(table, |row| row.stick).fit();
        let by_stick = by_stick.map(|sync| Self { pixels_per_count: 0.0, ..sync });
        let both = by_mouse.into_iter().chain(by_stick);
        both.max_by(|a, b| a.audit.correlation.total_cmp(&b.audit.correlation))
    }

    pub fn lag_ns_at(&self, t_ns: i64) -> i64 {
        let drift_ns = self.drift * (t_ns - self.middle_ns) as f64;
        (self.audit.lag_ms * MILLISECOND_NS as f64 + drift_ns) as i64
    }
}

/// A picture that moved.
#[derive(Clone, Copy)]
struct Shift {
    /// These are the capture times of the picture before, and of this one.
    from_ns: i64,
    to_ns: i64,
    /// A shift to the left is positive.
    pixels: f32,
    episode: usize,
}

impl Shift {
    /// Returns 1 if the shift is as `expected`, and falls toward 0 with the error.
    fn agreement(&self, expected: f32) -> f32 {
        let error = (self.pixels - expected) / (0.2 * self.pixels.abs() + 0.15);
        1.0 / (1.0 + error * error)
    }

    /// Joins this shift to an adjacent `last` one of another length. Frames that fall unevenly on
    /// steps would otherwise beat against input that does too.
    fn evened(self, last: Self) -> Self {
        let is_uneven = (last.to_ns - last.from_ns).abs_diff(self.to_ns - self.from_ns) > UNEVEN_NS;
        let joined = Self { from_ns: last.from_ns, pixels: last.pixels + self.pixels, ..self };
        if last.to_ns == self.from_ns && is_uneven { joined } else { self }
    }
}

/// One axis of input, and the shifts of the picture that it may explain.
struct TurnSeries<'a> {
    table: &'a FeatureTable,
    /// The sum of the input before each step.
    totals: Vec<f64>,
    shifts: Vec<Shift>,
}

impl<'a> TurnSeries<'a> {
    fn new(table: &'a FeatureTable, input: fn(&StepFeatures) -> f32) -> Self {
        let rows = &table.rows;
        let mut totals = vec![0.0];
        rows.iter().for_each(|row| totals.push(totals[totals.len() - 1] + f64::from(input(row))));
        let radius = table.steps_in((LAGS_EACH_WAY as i64 * LAG_STEP_MS) as f32 / 1000.0);
        let mut shifts = Vec::new();
        for (episode, steps) in table.episodes.iter().enumerate() {
            let mut from_ns = rows[steps.start].frame_t_ns;
            let mut last = None;
            for step in steps.start + 1..steps.end {
                let row = &rows[step];
                let near = &rows[step.saturating_sub(radius)..steps.end.min(step + radius)];
                let pixels = -row.motion.map_or(0.0, |motion| motion.shift_x);
                if row.has_global_motion()
                    && MEASURABLE.contains(&pixels.abs())
                    && near.iter().any(|row| input(row) != 0.0)
                {
                    let shift = Shift { from_ns, to_ns: row.frame_t_ns, pixels, episode };
                    shifts.push(last.replace(shift).map_or(shift, |last| shift.evened(last)));
                }
                // A picture that a slow game shows twice is timed by its first showing.
                let [before, _] = table.neighbours(rows, step);
                let is_repeat =
                    row.is_still() && before.iter().any(StepFeatures::has_global_motion);
                from_ns = if is_repeat { from_ns } else { row.frame_t_ns };
            }
        }
        Self { table, totals, shifts }
    }

    /// Returns the input that caused a shift, supposing that the lag is `lag_ns`.
    fn input(&self, shift: &Shift, lag_ns: i64) -> f32 {
        let steps = &self.table.episodes[shift.episode];
        let total_at = |t_ns: i64| {
            let elapsed = seconds(t_ns - lag_ns - self.table.rows[steps.start].t_ns);
            let at = steps.start as f64
                + (elapsed * self.table.rate.per_second() as f64).clamp(0.0, steps.len() as f64);
            let step = (at as usize).min(steps.end - 1);
            self.totals[step] + (self.totals[step + 1] - self.totals[step]) * (at - step as f64)
        };
        (total_at(shift.to_ns) - total_at(shift.from_ns)) as f32
    }

    fn agreement(&self, shift: &Shift, gain: f32, lag_ns: i64) -> f32 {
        shift.agreement(gain * self.input(shift, lag_ns))
    }

    /// Fits a drifting lag if the stretches prove one, and otherwise a steady lag.
    fn fit(&self) -> Option<SyncEstimate> {
        if self.shifts.is_empty() {
            return None;
        }
        let gain = self.gain((0..LAGS).step_by(4));
        let stretches = self.shifts.chunks(FRAMES_IN_STRETCH);
        let scores: Vec<[f32; LAGS]> =
            stretches.clone().map(|shifts| from_fn(|lag| self.score(shifts, gain, lag))).collect();
        let timed_lags = stretches.zip(&scores).filter_map(|(shifts, scores)| {
            Some((shifts[shifts.len() / 2].to_ns, self.clear_lag_ns(shifts, scores, gain)? as f64))
        });
        let lags: Vec<(i64, f64)> = timed_lags.collect();
        let middle_ns = self.table.rows.first()?.t_ns.midpoint(self.table.rows.last()?.t_ns);
        let slope = slope(&lags);
        // Beyond the stretches, a slope would only magnify their noise.
        let measured_ns = lags.first().zip(lags.last()).map_or(0, |(first, last)| last.0 - first.0);
        let drift = slope.filter(|slope| {
            slope.abs() * measured_ns as f64 > USUAL_DRIFT_MS * MILLISECOND_NS as f64
        });
        let estimate = |lag_ns: f64, drift: f64| {
            let lag_ms = (lag_ns / MILLISECOND_NS as f64).round();
            let audit = SyncAudit {
                lag_ms,
                drift_ms_per_minute: slope.map(|slope| hundredths(slope * 60_000.0)),
                correlation: 0.0,
                outlier: drift != 0.0 || !USUAL_LAG_MS.contains(&lag_ms),
            };
            SyncEstimate { audit, pixels_per_count: gain, middle_ns, drift }
        };
        let drifting = drift.and_then(|drift| {
            let at_middle =
                lags.iter().map(|(t_ns, lag_ns)| lag_ns - drift * (t_ns - middle_ns) as f64);
            Some(estimate(median(at_middle)?, drift))
        });
        let steady = || {
            let whole = from_fn(|lag| scores.iter().map(|scores| scores[lag]).sum());
            let mut sync = estimate(self.clear_lag_ns(&self.shifts, &whole, gain)? as f64, 0.0);
            sync.audit.outlier = sync.audit.outlier && self.beats_usual_lags(&sync);
            let lag_ms = sync.audit.lag_ms;
            let beyond_ms = lag_ms - lag_ms.clamp(*USUAL_LAG_MS.start(), *USUAL_LAG_MS.end());
            (sync.audit.outlier || beyond_ms.abs() <= LAG_ERROR_MS).then_some(sync)
        };
        let mut sync = drifting.filter(|sync| self.beats_usual_lags(sync)).or_else(steady)?;
        sync.audit.correlation = hundredths(self.correlation(&sync));
        Some(sync)
    }

    /// Returns whether `sync` explains the shifts better than any usual lag does, beyond chance.
    fn beats_usual_lags(&self, sync: &SyncEstimate) -> bool {
        let usual_lags = (0..LAGS)
            .filter(|&lag| USUAL_LAG_MS.contains(&((lag_ns(lag) / MILLISECOND_NS) as f64)));
        let beats_best_at = |gain: f32| {
            let scored = usual_lags.clone().map(|lag| (self.score(&self.shifts, gain, lag), lag));
            let Some((_, rival)) = scored.max_by(|a, b| a.0.total_cmp(&b.0)) else { return true };
            let lead = |shift: &Shift| {
                self.agreement(shift, sync.pixels_per_count, sync.lag_ns_at(shift.to_ns))
                    - self.agreement(shift, gain, lag_ns(rival))
            };
            let sample_of = |shift: &Shift| shift.to_ns.div_euclid(SAMPLE_NS);
            let samples = self.shifts.chunk_by(|a, b| sample_of(a) == sample_of(b));
            let leads: Vec<f32> = samples.map(|shifts| shifts.iter().map(lead).sum()).collect();
            let error = leads.iter().map(|lead| lead * lead).sum::<f32>().sqrt();
            leads.iter().sum::<f32>() > MIN_OUTLIER_LEAD * error
        };
        // The gain was chosen to suit the unusual lag, so the usual ones get their own too.
        beats_best_at(sync.pixels_per_count) && beats_best_at(self.gain(usual_lags.clone()))
    }

    /// Returns the pixels for a unit of input, at the best of `lags`. The gain is negative in a
    /// game that drags the picture along.
    fn gain(&self, lags: impl Iterator<Item = usize>) -> f32 {
        let signed = |at: usize| {
            (((at % GAINS) as f32) / 4.0 - 10.0).exp2() * if at < GAINS { -1.0 } else { 1.0 }
        };
        let gains: [f32; 2 * GAINS] = from_fn(signed);
        let mut best = (0.0, 0.0);
        for lag in lags {
            let mut scores = [0.0; 2 * GAINS];
            for shift in self.shifts.iter().step_by(self.shifts.len().div_ceil(FRAMES_FOR_GAIN)) {
                let input = self.input(shift, lag_ns(lag));
                (0..2 * GAINS).for_each(|at| scores[at] += shift.agreement(gains[at] * input));
            }
            for (score, gain) in scores.into_iter().zip(gains) {
                // Motion to and fro fits the opposite gain too, half a swing later.
                let score = if gain > 0.0 { 1.2 * score } else { score };
                best = if score > best.0 { (score, gain) } else { best };
            }
        }
        best.1
    }

    fn score(&self, shifts: &[Shift], gain: f32, lag: usize) -> f32 {
        shifts.iter().map(|shift| self.agreement(shift, gain, lag_ns(lag))).sum()
    }

    /// Returns the best lag, if it is clearly better than those that are far from it.
    fn clear_lag_ns(&self, shifts: &[Shift], scores: &[f32; LAGS], gain: f32) -> Option<i64> {
        let by_score = |a: &usize, b: &usize| scores[*a].total_cmp(&scores[*b]);
        let best = (0..LAGS).max_by(by_score)?;
        let rival = (0..LAGS).filter(|lag| lag.abs_diff(best) >= RIVAL_LAGS).max_by(by_score)?;
        let at = |shift: &Shift, lag| self.agreement(shift, gain, lag_ns(lag));
        let squares = shifts.iter().map(|shift| (at(shift, best) - at(shift, rival)).powi(2));
        let error = squares.sum::<f32>().sqrt();
        let is_clear = scores[best] - scores[rival] > MIN_LEAD * error
            && scores[best] >= MIN_AGREEMENT * shifts.len() as f32;
        (is_clear && (1..LAGS - 1).contains(&best)).then(|| lag_ns(best))
    }

    /// Correlates signed square roots, so that a few flicks do not outweigh the rest.
    fn correlation(&self, sync: &SyncEstimate) -> f64 {
        let mut products = 0.0;
        let mut inputs = 0.0;
        let mut pixels = 0.0;
        for shift in &self.shifts {
            let input = sync.pixels_per_count * self.input(shift, sync.lag_ns_at(shift.to_ns));
            let product = f64::from(input * shift.pixels);
            products += product.abs().sqrt().copysign(product);
            inputs += f64::from(input.abs());
            pixels += f64::from(shift.pixels.abs());
        }
        products / (inputs * pixels).sqrt().max(f64::EPSILON)
    }
}

fn hundredths(value: f64) -> f64 {
    (value * 100.0).round() / 100.0
}

/// Converts an index into the lags that are tried to a duration.
fn lag_ns(lag: usize) -> i64 {
    (lag as i64 - LAGS_EACH_WAY as i64) * LAG_STEP_MS * MILLISECOND_NS
}

/// Returns the median slope between stretches half the recording apart, which resists outliers.
fn slope(lags: &[(i64, f64)]) -> Option<f64> {
    let pairs = lags.iter().zip(&lags[lags.len() / 2..]);
    let slopes: Vec<f64> =
        pairs.map(|((from_ns, a), (to_ns, b))| (b - a) / (to_ns - from_ns).max(1) as f64).collect();
    // Of two middle values, this picks the one nearer to no drift.
    let tie_breaker = slopes.len().is_multiple_of(2).then_some(0.0);
    median(slopes.into_iter().chain(tie_breaker)).filter(|_| lags.len() >= MIN_STRETCHES)
}
