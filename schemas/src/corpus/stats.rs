//! Totals over steps: per-mode statistics and the ledger. Both are sums, so those of recordings add
//! up to those of a corpus.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{InputSource, PerInputSource, Step, flag};
use crate::{Mode, PerMode, Rate};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stats {
    pub episodes: u64,
    pub steps: u64,
    /// This and the next are new in version 6. Read them with [`Self::steps_by_input`].
    #[serde(default, skip_serializing_if = "is_zero")]
    pub steps_with_inferred_input: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub steps_without_input: u64,
    pub modes: PerMode<ModeStats>,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// The statistics of the mouse, the wheel and the keys are of the steps with logged input alone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ModeStats {
    pub steps: u64,
    pub mouse_dx: Moments,
    pub mouse_dy: Moments,
    pub wheel: Moments,
    /// For each key and button, the steps in which it was down.
    pub held: BTreeMap<String, u64>,
    pub flags: BTreeMap<String, u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Moments {
    pub count: u64,
    pub sum: f64,
    pub sum_of_squares: f64,
}

impl Stats {
    pub fn count(&mut self, step: &Step) {
        self.count_as(step, step.input_source());
    }

    /// Counts a step as if its input were from `source`. Before version 6, all counted as logged.
    pub fn count_as(&mut self, step: &Step, source: InputSource) {
        self.episodes += u64::from(step.step == 0);
        self.steps += 1;
        self.steps_with_inferred_input += u64::from(source == InputSource::Inferred);
        self.steps_without_input += u64::from(source == InputSource::Missing);
        let Some(mode) = step.mode else { return };
        let stats = &mut self.modes[mode];
        stats.steps += 1;
        tally(&mut stats.flags, step.flags.iter().map(|name| (name, &1)));
        if source == InputSource::Logged {
            stats.mouse_dx.count(step.mouse_dx);
            stats.mouse_dy.count(step.mouse_dy);
            stats.wheel.count(step.wheel);
            tally(&mut stats.held, step.keys.iter().chain(&step.buttons).map(|name| (name, &1)));
        }
    }

    pub fn steps_by_input(&self) -> PerInputSource<u64> {
        // Before version 6, only the modes' counts of flags tell of missing input.
        let flagged = Mode::ALL.map(|mode| self.modes[mode].flags.get(flag::MISSING_INPUT));
        let missing = self.steps_without_input.max(flagged.into_iter().flatten().sum());
        let inferred = self.steps_with_inferred_input;
        PerInputSource { logged: self.steps.saturating_sub(inferred + missing), inferred, missing }
    }

    pub fn sum<'a>(parts: impl IntoIterator<Item = &'a Stats>) -> Self {
        let mut total = Self::default();
        parts.into_iter().for_each(|part| total.add(part));
        total
    }

    fn add(&mut self, other: &Stats) {
        self.episodes += other.episodes;
        self.steps += other.steps;
        self.steps_with_inferred_input += other.steps_with_inferred_input;
        self.steps_without_input += other.steps_without_input;
        self.modes.gameplay.add(&other.modes.gameplay);
        self.modes.gui.add(&other.modes.gui);
    }
}

impl ModeStats {
    /// The number of steps that `held` and the moments are of.
    pub fn logged_steps(&self) -> u64 {
        self.mouse_dx.count
    }

    fn add(&mut self, other: &ModeStats) {
        self.steps += other.steps;
        self.mouse_dx.add(other.mouse_dx);
        self.mouse_dy.add(other.mouse_dy);
        self.wheel.add(other.wheel);
        tally(&mut self.held, &other.held);
        tally(&mut self.flags, &other.flags);
    }
}

impl Moments {
    pub fn count(&mut self, value: f64) {
        self.add(Moments { count: 1, sum: value, sum_of_squares: value * value });
    }

    fn add(&mut self, other: Moments) {
        self.count += other.count;
        self.sum += other.sum;
        self.sum_of_squares += other.sum_of_squares;
    }

    pub fn mean(&self) -> f64 {
        self.sum / self.count.max(1) as f64
    }

    pub fn std_dev(&self) -> f64 {
        (self.sum_of_squares / self.count.max(1) as f64 - self.mean().powi(2)).max(0.0).sqrt()
    }

    /// The standard error of the mean, which needs at least two values.
    pub fn standard_error(&self) -> Option<f64> {
        (self.count > 1).then(|| self.std_dev() / ((self.count - 1) as f64).sqrt())
    }
}

fn tally<'a>(
    totals: &mut BTreeMap<String, u64>,
    counts: impl IntoIterator<Item = (&'a String, &'a u64)>,
) {
    for (name, count) in counts {
        *totals.entry(name.clone()).or_default() += count;
    }
}

/// What became of some recorded time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// The time is in steps that have no flag.
    Kept,
    Flagged,
    /// The time is in no step.
    LeftOut,
}

impl Status {
    pub fn label(self) -> &'static str {
        match self {
            Self::Kept => "kept",
            Self::Flagged => "flagged",
            Self::LeftOut => "left out",
        }
    }
}

/// A row of the ledger, which accounts for every recorded second.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LedgerRow {
    pub status: Status,
    /// The most severe of the steps' flags, or the reason why there are no steps.
    pub reason: Option<String>,
    pub mode: Option<Mode>,
    pub duration_ns: i64,
}

/// Builds the ledger's rows for steps, counting each step once.
#[derive(Default)]
pub struct StepLedger(BTreeMap<(Option<&'static str>, Option<Mode>), i64>);

impl StepLedger {
    pub fn count(&mut self, step: &Step) {
        let reason = flag::BY_SEVERITY.into_iter().find(|flag| step.has_flag(flag));
        *self.0.entry((reason, step.mode)).or_default() += 1;
    }

    pub fn rows(&self, rate: Rate) -> impl Iterator<Item = LedgerRow> {
        self.0.iter().map(move |(&(reason, mode), &steps)| LedgerRow {
            status: if reason.is_some() { Status::Flagged } else { Status::Kept },
            reason: reason.map(String::from),
            mode,
            duration_ns: rate.start_ns(steps),
        })
    }
}
