//! The sync audit: how long after a turn of the mouse or stick the picture turns.
//!
//! For each lag, the input between two frames' capture times is correlated with the shift between
//! those frames. The lags that fit windows of the recording give its drift.

use playtrace_schemas::{MILLISECOND_NS, SECOND_NS, corpus::SyncAudit};

use crate::{
    numbers::median,
    track::{Cue, Track},
};

const LAG_STEP_NS: i64 = 10 * MILLISECOND_NS;
const LAGS_EACH_WAY: usize = 70;
const LAGS: usize = 2 * LAGS_EACH_WAY + 1;
const WINDOW_NS: i64 = 20 * SECOND_NS;
const LEAST_FRAMES: usize = 20;
const LEAST_CORRELATION: f64 = 0.4;
/// A line through fewer windows would follow their noise.
const LEAST_WINDOWS: usize = 4;
/// Input cannot show before it is made, and no playable game takes longer than this to show it.
const USUAL_LAG_MS: std::ops::RangeInclusive<f64> = -30.0..=150.0;
/// From one end of the recording to the other.
const USUAL_DRIFT_MS: f64 = 75.0;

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
        let by_mouse = Self::against(track, |cue| cue.mouse[0]);
        let by_stick = Self::against(track, |cue| cue.stick)
            .map(|sync| Self { pixels_per_count: 0.0, ..sync });
        by_mouse
            .into_iter()
            .chain(by_stick)
            .max_by(|a, b| a.audit.correlation.total_cmp(&b.audit.correlation))
    }

    pub fn lag_ns_at(&self, t_ns: i64) -> i64 {
        (self.audit.lag_ms * MILLISECOND_NS as f64 + self.drift * (t_ns - self.middle_ns) as f64)
            as i64
    }

    fn against(track: &Track, turn: fn(&Cue) -> f32) -> Option<Self> {
        let (first_ns, last_ns) = (track.cues.first()?.t_ns, track.cues.last()?.t_ns);
        let windows =
            track.cues.iter().any(|cue| turn(cue) != 0.0).then(|| windows(track, turn))?;
        let mut whole = Sums::default();
        windows.iter().for_each(|window| whole.add(window));
        // The picture moves against the mouse, unless the game drags it along.
        let (usual, inverted) = (whole.best(1.0), whole.best(-1.0));
        let is_inverted = inverted
            .is_some_and(|fit| fit.correlation > usual.map_or(0.0, |fit| fit.correlation) + 0.15);
        let (sign, overall) = if is_inverted { (-1.0, inverted) } else { (1.0, usual) };

        let fits: Vec<(i64, Fit)> =
            windows.iter().filter_map(|sums| Some((sums.middle_ns(), sums.best(sign)?))).collect();
        let (middle_ns, length_ns) = (first_ns.midpoint(last_ns), (last_ns - first_ns) as f64);
        let slope = slope(&fits);
        let drift = slope
            .filter(|slope| (slope * length_ns).abs() > USUAL_DRIFT_MS * MILLISECOND_NS as f64);
        let fit = match drift {
            // Drift smears the fit of the whole.
            Some(drift) => Fit {
                lag_ns: median(
                    fits.iter().map(|(t_ns, fit)| fit.lag_ns - drift * (t_ns - middle_ns) as f64),
                )?,
                correlation: median(fits.iter().map(|(_, fit)| fit.correlation))?,
                gain: median(fits.iter().map(|(_, fit)| fit.gain))?,
            },
            None => overall?,
        };
        let rounded = |value: f64| (value * 1000.0).round() / 1000.0;
        let lag_ms = (fit.lag_ns / MILLISECOND_NS as f64).round();
        let audit = SyncAudit {
            lag_ms,
            drift_ms_per_minute: slope.map(|slope| rounded(slope * 60_000.0)),
            correlation: rounded(fit.correlation),
            outlier: drift.is_some() || !USUAL_LAG_MS.contains(&lag_ms),
        };
        Some(Self {
            audit,
            pixels_per_count: fit.gain as f32,
            middle_ns,
            drift: drift.unwrap_or(0.0),
        })
    }
}

fn windows(track: &Track, turn: fn(&Cue) -> f32) -> Vec<Sums> {
    let (mut windows, step_ns) =
        (Vec::<Sums>::new(), SECOND_NS as f64 / track.rate.per_second() as f64);
    for episode in &track.episodes {
        let cues = &track.cues[episode.clone()];
        let mut totals = vec![0.0];
        totals.extend(cues.iter().scan(0.0, |total, cue| {
            *total += f64::from(turn(cue));
            Some(*total)
        }));
        let turned_by = |t_ns: i64| {
            let at = ((t_ns - cues[0].t_ns) as f64 / step_ns).clamp(0.0, cues.len() as f64);
            let step = (at as usize).min(cues.len() - 1);
            totals[step] + (totals[step + 1] - totals[step]) * (at - step as f64)
        };
        // A picture that a slow game shows twice is timed by its first showing.
        let mut before = &cues[0];
        for (last, cue) in cues.iter().zip(&cues[1..]) {
            let is_repeat = cue.is_still() && last.is_wide();
            // In a menu the mouse moves and the picture does not, at any lag.
            if let Some(sight) = cue.sight.filter(|sight| sight.is_wide() && sight.novel < 0.6) {
                if windows.last().is_none_or(|open| cue.t_ns - open.first_ns > WINDOW_NS) {
                    windows.push(Sums { first_ns: cue.t_ns, ..Sums::default() });
                }
                let between = |lag_ns| {
                    turned_by(cue.frame_t_ns - lag_ns) - turned_by(before.frame_t_ns - lag_ns)
                };
                windows.last_mut().expect("one is open").count(
                    cue.t_ns,
                    -f64::from(sight.shift_x),
                    between,
                );
            }
            before = if is_repeat { before } else { cue };
        }
    }
    windows
}

/// The median slope between windows half the recording apart, which a few bad ones cannot move.
fn slope(fits: &[(i64, Fit)]) -> Option<f64> {
    let pairs = fits.iter().zip(&fits[fits.len() / 2..]).filter(|_| fits.len() >= LEAST_WINDOWS);
    let mut slopes: Vec<f64> = pairs
        .map(|((from_ns, a), (to_ns, b))| (b.lag_ns - a.lag_ns) / (to_ns - from_ns) as f64)
        .collect();
    // Of two middle values, the one nearer to no drift.
    slopes.push(0.0);
    slopes.truncate(slopes.len() - (slopes.len() + 1) % 2);
    median(slopes).filter(|_| fits.len() >= LEAST_WINDOWS)
}

#[derive(Clone, Copy)]
struct Fit {
    lag_ns: f64,
    correlation: f64,
    gain: f64,
}

/// Of signed square roots, so that a few flicks do not outweigh the rest.
struct Sums {
    first_ns: i64,
    last_ns: i64,
    frames: usize,
    shift_squares: f64,
    turn_squares: [f64; LAGS],
    products: [f64; LAGS],
}

impl Default for Sums {
    fn default() -> Self {
        Self {
            first_ns: 0,
            last_ns: 0,
            frames: 0,
            shift_squares: 0.0,
            turn_squares: [0.0; LAGS],
            products: [0.0; LAGS],
        }
    }
}

impl Sums {
    fn count(&mut self, t_ns: i64, shift: f64, turn_at_lag: impl Fn(i64) -> f64) {
        let root = |value: f64| value.abs().sqrt().copysign(value);
        (self.last_ns, self.frames) = (t_ns, self.frames + usize::from(shift.abs() > 0.2));
        self.shift_squares += shift.abs();
        for lag in 0..LAGS {
            let turn = turn_at_lag((lag as i64 - LAGS_EACH_WAY as i64) * LAG_STEP_NS);
            self.turn_squares[lag] += turn.abs();
            self.products[lag] += root(turn * shift);
        }
    }

    fn add(&mut self, other: &Self) {
        self.frames += other.frames;
        self.shift_squares += other.shift_squares;
        for lag in 0..LAGS {
            self.turn_squares[lag] += other.turn_squares[lag];
            self.products[lag] += other.products[lag];
        }
    }

    fn middle_ns(&self) -> i64 {
        self.first_ns.midpoint(self.last_ns)
    }

    /// `None` unless one lag fits well, and clearly better than others.
    fn best(&self, sign: f64) -> Option<Fit> {
        let correlation = |lag: usize| {
            sign * self.products[lag]
                / (self.turn_squares[lag] * self.shift_squares).sqrt().max(1e-9)
        };
        let distance = |lag: usize| lag.abs_diff(LAGS_EACH_WAY) as f64 / LAGS_EACH_WAY as f64;
        // Of lags that fit rhythmic motion equally well, the least is the likeliest.
        let score = |lag: usize| correlation(lag) - 0.01 * distance(lag);
        let best = (0..LAGS).max_by(|&a, &b| score(a).total_cmp(&score(b)))?;
        let worst = (0..LAGS).map(correlation).fold(f64::MAX, f64::min);
        let is_clear =
            correlation(best) >= LEAST_CORRELATION.max(worst + 0.05) && distance(best) < 1.0;
        (is_clear && self.frames >= LEAST_FRAMES).then(|| Fit {
            lag_ns: (best as f64 - LAGS_EACH_WAY as f64) * LAG_STEP_NS as f64,
            correlation: correlation(best),
            gain: sign * (self.products[best] / self.turn_squares[best]).powi(2),
        })
    }
}
