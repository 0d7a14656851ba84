//! Checks whether a recording's logged input explains its pictures, by comparing that input with
//! what an inverse dynamics model infers from them.
//!
//! A control counts only if the model was often sure of it, so a weak model judges nothing. Only
//! gameplay counts, since a menu shows too little of the input.

mod fault;
mod tally;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use playtrace_schemas::{
    Mode, PerMode,
    corpus::{Step, flag},
    protocol::infer::{About, Inference},
};
use serde::{Deserialize, Serialize};

pub use fault::AuditFault;
use tally::{AxisTally, KeyTally};

const MOUSE_AXES: [&str; 2] = ["mouse_dx", "mouse_dy"];
/// Such a step has no log to check, or a picture that shows nothing of the input.
const SKIPPED_FLAGS: [&str; 6] = [
    flag::MISSING_INPUT,
    flag::INFERRED_INPUT,
    flag::EXCLUDED,
    flag::BLACK,
    flag::LOADING,
    flag::PARTIAL,
];
/// The model must have been sure of a control for this long.
const MIN_SURE_SECONDS: u64 = 2;
/// The log explains a control if the two correlate at least this well.
const MIN_CORRELATION: f64 = 0.5;
/// The log has nothing to do with a control if the two correlate less than this.
const UNRELATED: f64 = 0.3;
/// The video is another's if the log is unrelated to this share of what the model was sure of.
const WRONG_VIDEO_SHARE: f64 = 2.0 / 3.0;
/// A model's own error of scale stays below this factor.
const MAX_SCALE_FACTOR: f64 = 1.3;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AuditResult {
    /// This is false if the model was sure of too little to judge the log.
    pub is_checked: bool,
    pub faults: Vec<AuditFault>,
}

/// The sums over one recording, which take the same memory however long it is.
pub struct Audit {
    min_sure_steps: u64,
    steps: u64,
    axes: Vec<AuditedAxis>,
    keys: Vec<(String, KeyTally)>,
    /// The number of steps in which the log has each key or button down.
    steps_logged: BTreeMap<String, u64>,
}

struct AuditedAxis {
    name: String,
    column: Column,
    tally: AxisTally,
}

/// Where a step has an axis's logged value.
enum Column {
    Mouse(usize),
    /// The slot in `pad_axes`, if the recording has the axis.
    Pad(Option<usize>),
}

/// How the log compares with one control that the model was sure of.
enum Verdict {
    Explained,
    Faulty(AuditFault),
    Unrelated,
    Unclear,
}

impl Audit {
    /// `pad_slots` names the values of the recording's `pad_axes`.
    pub fn new(about: &About, pad_slots: &[String]) -> Self {
        let mouse = (0..).zip(MOUSE_AXES).map(|(axis, name)| (name.into(), Column::Mouse(axis)));
        let slot = |name: &String| Column::Pad(pad_slots.iter().position(|slot| slot == name));
        let pad = about.pad_axes.iter().map(|name| (name.clone(), slot(name)));
        let axis = |(name, column)| AuditedAxis { name, column, tally: AxisTally::default() };
        Self {
            min_sure_steps: MIN_SURE_SECONDS * about.rate.per_second() as u64,
            steps: 0,
            axes: mouse.chain(pad).map(axis).collect(),
            keys: about.keys.iter().map(|key| (key.clone(), KeyTally::default())).collect(),
            steps_logged: BTreeMap::new(),
        }
    }

    /// Steps must come in order.
    pub fn push(&mut self, logged: &Step, inferred: &PerMode<Option<Inference>>) {
        let is_suitable = logged.mode == Some(Mode::Gameplay)
            && !SKIPPED_FLAGS.iter().any(|name| logged.has_flag(name));
        let Some(inferred) = inferred.gameplay.as_ref().filter(|_| is_suitable) else { return };
        self.steps += 1;

        let values = inferred.input.mouse.iter().chain(&inferred.input.axes);
        for ((axis, &value), &chance) in
            self.axes.iter_mut().zip(values).zip(&inferred.direction_chances)
        {
            if let Some(logged) = axis.column.value_in(logged) {
                axis.tally.push(logged, value.into(), chance);
            }
        }
        let pad_buttons = logged.pad_buttons.iter().flatten();
        let held = Vec::from_iter(logged.keys.iter().chain(&logged.buttons).chain(pad_buttons));
        held.iter().for_each(|&key| *self.steps_logged.entry(key.clone()).or_default() += 1);
        for ((_, tally), &chance) in self.keys.iter_mut().zip(&inferred.key_chances) {
            tally.push(&held, chance);
        }
    }

    pub fn finish(self) -> AuditResult {
        let axes = self.axes.iter().map(|axis| (axis.tally.sure, axis.verdict()));
        let keys = self.keys.iter().map(|(key, tally)| (tally.sure, self.key_verdict(key, tally)));
        let verdicts: Vec<_> =
            axes.chain(keys).filter(|(sure, _)| sure.is_enough(self.min_sure_steps)).collect();

        let unrelated = verdicts.iter().filter(|(_, own)| matches!(own, Verdict::Unrelated));
        let unrelated_steps: u64 = unrelated.map(|(sure, _)| sure.steps).sum();
        let sure_steps: u64 = verdicts.iter().map(|(sure, _)| sure.steps).sum();
        if unrelated_steps as f64 > WRONG_VIDEO_SHARE * sure_steps as f64 {
            return AuditResult { is_checked: true, faults: vec![AuditFault::WrongVideo] };
        }
        let is_checked = verdicts.iter().any(|(_, own)| !matches!(own, Verdict::Unclear));
        let fault = |(_, own)| if let Verdict::Faulty(fault) = own { Some(fault) } else { None };
        let mut faults: Vec<_> = verdicts.into_iter().filter_map(fault).collect();
        faults.dedup();
        AuditResult { is_checked, faults }
    }

    fn key_verdict(&self, key: &str, tally: &KeyTally) -> Verdict {
        let correlation = |logged: &str| {
            let steps_logged = self.steps_logged.get(logged).copied().unwrap_or(0);
            tally.correlation(logged, steps_logged, self.steps)
        };
        let own = correlation(key);
        let others = self.steps_logged.keys().map(|logged| (logged, correlation(logged)));
        match others.max_by(|one, other| one.1.total_cmp(&other.1)) {
            _ if own >= MIN_CORRELATION => Verdict::Explained,
            _ if own >= UNRELATED => Verdict::Unclear,
            Some((logged, best)) if best >= MIN_CORRELATION && !self.explains_itself(logged) => {
                Verdict::Faulty(AuditFault::OtherBinding {
                    shown: key.into(),
                    logged: logged.clone(),
                })
            }
            Some(_) => Verdict::Unrelated,
            None => Verdict::Faulty(AuditFault::NotLogged { control: "a key".into() }),
        }
    }

    /// Whether the model finds a logged key under its own name. Such a key is not another's binding.
    fn explains_itself(&self, logged: &str) -> bool {
        self.keys.iter().any(|(key, tally)| {
            key == logged && tally.correlation(key, self.steps_logged[key], self.steps) >= UNRELATED
        })
    }
}

impl AuditedAxis {
    fn verdict(&self) -> Verdict {
        let axis = self.name.clone();
        let (correlation, factor) = (self.tally.correlation(), self.tally.scale_factor());
        if factor == 0.0 {
            Verdict::Faulty(AuditFault::NotLogged { control: axis })
        } else if correlation <= -MIN_CORRELATION {
            Verdict::Faulty(AuditFault::InvertedAxis { axis })
        } else if correlation < UNRELATED {
            Verdict::Unrelated
        } else if correlation < MIN_CORRELATION {
            Verdict::Unclear
        } else if factor.max(factor.recip()) > MAX_SCALE_FACTOR {
            Verdict::Faulty(AuditFault::OtherSensitivity { axis, factor })
        } else {
            Verdict::Explained
        }
    }
}

impl Column {
    /// Returns `None` if the step does not say, as without a gamepad.
    fn value_in(&self, step: &Step) -> Option<f64> {
        match *self {
            Self::Mouse(_) if step.has_flag(flag::POINTER_MOTION) => None,
            Self::Mouse(axis) => Some([step.mouse_dx, step.mouse_dy][axis]),
            Self::Pad(slot) => Some((*step.pad_axes.as_ref()?.get(slot?)?).into()),
        }
    }
}
