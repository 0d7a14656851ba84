//! The sync audit: how long after a turn of the mouse or stick the picture turns.
//!
//! For each lag, the input between two frames' capture times is set against the shift between
//! those frames. Walking, turning by key and flicks too fast to follow all spoil a plain
//! correlation, so the lag is the one at which most frames agree with the input. The lags of
//! stretches of the recording give its drift.
//!
//! An outlier costs the whole recording its place in training, so it needs more proof than an
//! estimate does: it must fit better than every usual lag, in many separate moments.

use std::ops::Range;

use playtrace_schemas::{MILLISECOND_NS, corpus::SyncAudit};

use crate::features::{
    statistics::median,
    table::{Cue, Track},
};

const LAG_STEP_MS: i64 = 10;
const LAGS_EACH_WAY: usize = 70;
const LAGS: usize = 2 * LAGS_EACH_WAY + 1;
/// In pixels. Less is noise, and more is beyond the search for shifts.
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
/// From the first stretch that has a lag to the last.
const USUAL_DRIFT_MS: f64 = 75.0;
/// The frames of one turn all fit or all miss, so those within this time count as one sample.
const SAMPLE_NS: i64 = 500 * MILLISECOND_NS;
/// In standard errors. It takes at least its square in samples to reach this.
const MIN_OUTLIER_LEAD: f32 = 2.5;
/// An unusual lag that is unproven still stands as an estimate if it is this near a usual one.
const LAG_ERROR_MS: f64 = 50.0;

#[derive(Clone, Copy)]
pub struct Sync {
    pub audit: SyncAudit,
    /// How far the picture moves against the mouse, in pixels a count. 0 for a stick.
    pub pixels_per_count: f32,
    middle_ns: i64,
    /// 0 unless the drift is more than noise.
    drift: f64,
}

impl Sync {
    pub fn measure(track: &Track) -> Option<Self> {
        let by_mouse = Turns::of(track, |cue| cue.mouse[0]).and_then(|turns| turns.fit());
        // A game that warps the pointer turns its travel into something that mimics a lag.
        let by_mouse = by_mouse.filter(|sync| !(track.has_pointer_motion && sync.audit.outlier));
        let by_stick = Turns::of(track, |cue| cue.stick).and_then(|turns| turns.fit());
        let both =
            by_mouse.into_iter().chain(by_stick.map(|sync| Self { pixels_per_count: 0.0, ..sync }));
        both.max_by(|a, b| a.audit.correlation.total_cmp(&b.audit.correlation))
    }

    pub fn lag_ns_at(&self, t_ns: i64) -> i64 {
        (self.audit.lag_ms * MILLISECOND_NS as f64 + self.drift * (t_ns - self.middle_ns) as f64)
            as i64
    }
}

/// A picture that moved.
#[derive(Clone, Copy)]
struct Shift {
    /// The capture times of the picture before, and of this one.
    between_ns: [i64; 2],
    /// To the left.
    pixels: f32,
    episode: usize,
}

impl Shift {
    /// From 1, if it is as `expected`, toward 0.
    fn agreement(&self, expected: f32) -> f32 {
        let error = (self.pixels - expected) / (0.2 * self.pixels.abs() + 0.15);
        1.0 / (1.0 + error * error)
    }
}

struct Turns<'a> {
    track: &'a Track,
    /// The sum of the input before each step.
    totals: Vec<f64>,
    shifts: Vec<Shift>,
}

impl<'a> Turns<'a> {
    fn of(track: &'a Track, input: fn(&Cue) -> f32) -> Option<Self> {
        let mut turns = Self { track, totals: vec![0.0], shifts: Vec::new() };
        track.cues.iter().for_each(|cue| {
            turns.totals.push(turns.totals[turns.totals.len() - 1] + f64::from(input(cue)))
        });
        let reach = track.steps_in((LAGS_EACH_WAY as i64 * LAG_STEP_MS) as f32 / 1000.0);
        for (episode, steps) in track.episodes.iter().enumerate() {
            let (mut before, mut last) = (&track.cues[steps.start], None::<Shift>);
            for step in steps.start + 1..steps.end {
                let (cue, near) =
                    (&track.cues[step], step.saturating_sub(reach)..steps.end.min(step + reach));
                let pixels = -cue.sight.map_or(0.0, |sight| sight.shift_x);
                if cue.is_wide()
                    && MEASURABLE.contains(&pixels.abs())
                    && track.cues[near].iter().any(|cue| input(cue) != 0.0)
                {
                    let shift =
                        Shift { between_ns: [before.frame_t_ns, cue.frame_t_ns], pixels, episode };
                    let last = last
                        .replace(shift)
                        .filter(|last| last.between_ns[1] == shift.between_ns[0]);
                    // Frames that fall unevenly on steps would beat against input that does too.
                    let length_ns = |shift: &Shift| shift.between_ns[1] - shift.between_ns[0];
                    let uneven =
                        last.filter(|last| length_ns(last).abs_diff(length_ns(&shift)) > UNEVEN_NS);
                    turns.shifts.push(uneven.map_or(shift, |last| Shift {
                        between_ns: [last.between_ns[0], cue.frame_t_ns],
                        pixels: last.pixels + pixels,
                        episode,
                    }));
                }
                // A picture that a slow game shows twice is timed by its first showing.
                let is_repeat =
                    cue.is_still() && track.around(&track.cues, step)[0].iter().any(Cue::is_wide);
                before = if is_repeat { before } else { cue };
            }
        }
        (!turns.shifts.is_empty()).then_some(turns)
    }

    /// The input that caused a shift, if the lag is so long.
    fn input(&self, shift: &Shift, lag_ns: i64) -> f32 {
        let steps = &self.track.episodes[shift.episode];
        let total_at = |t_ns: i64| {
            let elapsed =
                playtrace_schemas::seconds(t_ns - lag_ns - self.track.cues[steps.start].t_ns);
            let at = steps.start as f64
                + (elapsed * self.track.rate.per_second() as f64).clamp(0.0, steps.len() as f64);
            let step = (at as usize).min(steps.end - 1);
            self.totals[step] + (self.totals[step + 1] - self.totals[step]) * (at - step as f64)
        };
        (total_at(shift.between_ns[1]) - total_at(shift.between_ns[0])) as f32
    }

    fn fit(&self) -> Option<Sync> {
        let gain = self.gain((0..LAGS).step_by(4));
        let cues = &self.track.cues;
        let scores: Vec<[f32; LAGS]> =
            self.shifts.chunks(FRAMES_IN_STRETCH).map(|shifts| self.scores(shifts, gain)).collect();
        let of_stretch = |(shifts, scores): (&[Shift], &[f32; LAGS])| {
            Some((
                shifts[shifts.len() / 2].between_ns[1],
                self.clear_lag_ns(shifts, scores, gain)? as f64,
            ))
        };
        let lags: Vec<(i64, f64)> =
            self.shifts.chunks(FRAMES_IN_STRETCH).zip(&scores).filter_map(of_stretch).collect();
        let (first_ns, last_ns) = (cues.first()?.t_ns, cues.last()?.t_ns);
        let (middle_ns, slope) = (first_ns.midpoint(last_ns), slope(&lags));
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
            Sync { audit, pixels_per_count: gain, middle_ns, drift }
        };
        let drifting = drift.and_then(|drift| {
            let at_middle =
                lags.iter().map(|(t_ns, lag_ns)| lag_ns - drift * (t_ns - middle_ns) as f64);
            Some(estimate(median(at_middle)?, drift))
        });
        let steady = || {
            let whole = std::array::from_fn(|lag| scores.iter().map(|scores| scores[lag]).sum());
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

    /// Whether `sync` explains the shifts better than the best usual lag does, beyond chance.
    fn beats_usual_lags(&self, sync: &Sync) -> bool {
        let usual_lags = (0..LAGS)
            .filter(|&lag| USUAL_LAG_MS.contains(&((lag_ns(lag) / MILLISECOND_NS) as f64)));
        let agreement = |shift: &Shift, gain: f32, lag_ns: i64| {
            shift.agreement(gain * self.input(shift, lag_ns))
        };
        let beats_best_at = |gain: f32| {
            let score = |lag: usize| -> f32 {
                self.shifts.iter().map(|shift| agreement(shift, gain, lag_ns(lag))).sum()
            };
            let scored = usual_lags.clone().map(|lag| (score(lag), lag_ns(lag)));
            let Some((_, rival_ns)) = scored.max_by(|a, b| a.0.total_cmp(&b.0)) else {
                return true;
            };
            let lead = |shift: &Shift| {
                agreement(shift, sync.pixels_per_count, sync.lag_ns_at(shift.between_ns[1]))
                    - agreement(shift, gain, rival_ns)
            };
            let sample_of = |shift: &Shift| shift.between_ns[1].div_euclid(SAMPLE_NS);
            let samples = self.shifts.chunk_by(|a, b| sample_of(a) == sample_of(b));
            let leads: Vec<f32> = samples.map(|shifts| shifts.iter().map(lead).sum()).collect();
            let error = leads.iter().map(|lead| lead * lead).sum::<f32>().sqrt();
            leads.iter().sum::<f32>() > MIN_OUTLIER_LEAD * error
        };
        // The gain was chosen to suit the unusual lag, so the usual ones get their own too.
        beats_best_at(sync.pixels_per_count) && beats_best_at(self.gain(usual_lags.clone()))
    }

    /// Pixels for a unit of input, at the best of `lags`. It is negative in a game that drags the
    /// picture along.
    fn gain(&self, lags: impl Iterator<Item = usize>) -> f32 {
        let signed = |at: usize| {
            (((at % GAINS) as f32) / 4.0 - 10.0).exp2() * if at < GAINS { -1.0 } else { 1.0 }
        };
        let (gains, mut best): ([f32; 2 * GAINS], _) = (std::array::from_fn(signed), (0.0, 0.0));
        for lag in lags {
            let mut scores = [0.0; 2 * GAINS];
            for shift in self.shifts.iter().step_by(self.shifts.len().div_ceil(FRAMES_FOR_GAIN)) {
                let input = self.input(shift, lag_ns(lag));
                scores
                    .iter_mut()
                    .zip(gains)
                    .for_each(|(score, gain)| *score += shift.agreement(gain * input));
            }
            // Motion to and fro fits the opposite gain too, half a swing later.
            let favoured = scores
                .into_iter()
                .zip(gains)
                .map(|(score, gain)| (if gain > 0.0 { 1.2 * score } else { score }, gain));
            best = favoured.fold(best, |best, next| if next.0 > best.0 { next } else { best });
        }
        best.1
    }

    fn scores(&self, shifts: &[Shift], gain: f32) -> [f32; LAGS] {
        std::array::from_fn(|lag| {
            shifts.iter().map(|shift| shift.agreement(gain * self.input(shift, lag_ns(lag)))).sum()
        })
    }

    fn clear_lag_ns(&self, shifts: &[Shift], scores: &[f32; LAGS], gain: f32) -> Option<i64> {
        let by_score = |a: &usize, b: &usize| scores[*a].total_cmp(&scores[*b]);
        let best = (0..LAGS).max_by(by_score)?;
        let rival = (0..LAGS).filter(|lag| lag.abs_diff(best) >= RIVAL_LAGS).max_by(by_score)?;
        let at = |shift: &Shift, lag| shift.agreement(gain * self.input(shift, lag_ns(lag)));
        let error = shifts
            .iter()
            .map(|shift| (at(shift, best) - at(shift, rival)).powi(2))
            .sum::<f32>()
            .sqrt();
        let is_clear = scores[best] - scores[rival] > MIN_LEAD * error
            && scores[best] >= MIN_AGREEMENT * shifts.len() as f32;
        (is_clear && (1..LAGS - 1).contains(&best)).then(|| lag_ns(best))
    }

    /// Of signed square roots, so that a few flicks do not outweigh the rest.
    fn correlation(&self, sync: &Sync) -> f64 {
        let (mut products, mut inputs, mut pixels) = (0.0, 0.0, 0.0);
        for shift in &self.shifts {
            let input =
                sync.pixels_per_count * self.input(shift, sync.lag_ns_at(shift.between_ns[1]));
            let product = f64::from(input * shift.pixels);
            products += product.abs().sqrt().copysign(product);
            (inputs, pixels) =
                (inputs + f64::from(input.abs()), pixels + f64::from(shift.pixels.abs()));
        }
        products / (inputs * pixels).sqrt().max(f64::EPSILON)
    }
}

fn hundredths(value: f64) -> f64 {
    (value * 100.0).round() / 100.0
}

fn lag_ns(lag: usize) -> i64 {
    (lag as i64 - LAGS_EACH_WAY as i64) * LAG_STEP_MS * MILLISECOND_NS
}

/// The median slope between stretches half the recording apart, which a few bad ones cannot move.
fn slope(lags: &[(i64, f64)]) -> Option<f64> {
    let pairs = lags.iter().zip(&lags[lags.len() / 2..]);
    let slopes: Vec<f64> =
        pairs.map(|((from_ns, a), (to_ns, b))| (b - a) / (to_ns - from_ns).max(1) as f64).collect();
    // Of two middle values, this picks the one nearer to no drift.
    let tie_breaker = slopes.len().is_multiple_of(2).then_some(0.0);
    median(slopes.into_iter().chain(tie_breaker)).filter(|_| lags.len() >= MIN_STRETCHES)
}
