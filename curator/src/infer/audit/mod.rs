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
    protocol::{
        infer::{About, Inference},
        policy::{WHEEL_AWAY, WHEEL_TOWARD},
    },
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
/// One such control is a fault by itself if the model was sure of it in this share of the steps.
const PROMINENT_SHARE: f64 = 0.1;
/// A model's own error of scale stays below this factor, where it correlates this well.
const MAX_SCALE_FACTOR: f64 = 1.3;
const MIN_CORRELATION_FOR_SCALE: f64 = 0.7;
/// A stick is in use beyond this value.
const STICK_IN_USE: f32 = 0.3;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AuditResult {
    /// This is false if the model was sure of too little to judge the log.
    pub is_checked: bool,
    pub faults: Vec<AuditFault>,
}

/// What has been counted of one recording.
pub struct Audit {
    min_sure_steps: u64,
    steps: u64,
    knows_pads: bool,
    steps_with_pad: u64,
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
enum Agreement {
    /// The log follows the control, as it should or with a fault.
    Related(Option<AuditFault>),
    Unrelated,
    NotLogged,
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
            knows_pads: !about.pad_axes.is_empty(),
            steps_with_pad: 0,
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
        let is_pushed = |value: &f32| value.abs() > STICK_IN_USE;
        self.steps_with_pad += u64::from(logged.pad_axes.iter().flatten().any(is_pushed));

        let pad_buttons = logged.pad_buttons.iter().flatten();
        let held = logged.keys.iter().chain(&logged.buttons).chain(pad_buttons).map(String::as_str);
        let wheel = if logged.wheel > 0.0 { WHEEL_AWAY } else { WHEEL_TOWARD };
        let held = Vec::from_iter(held.chain((logged.wheel != 0.0).then_some(wheel)));
        held.iter().for_each(|&key| *self.steps_logged.entry(key.into()).or_default() += 1);
        for ((_, tally), &chance) in self.keys.iter_mut().zip(&inferred.key_chances) {
            tally.push(&held, chance);
        }
    }

    pub fn finish(self) -> AuditResult {
        let is_prominent = |steps: u64| steps as f64 > PROMINENT_SHARE * self.steps as f64;
        // A model that knows only a mouse and keys would blame them for all that a gamepad did.
        if !self.knows_pads && is_prominent(self.steps_with_pad) {
            return AuditResult { is_checked: false, faults: Vec::new() };
        }
        let axes = self.axes.iter().map(|axis| (&axis.name, axis.tally.sure, axis.agreement()));
        let keys = self.keys.iter().map(|(key, own)| (key, own.sure, self.key_agreement(key, own)));
        let controls = axes.chain(keys).filter(|(_, sure, _)| sure.is_enough(self.min_sure_steps));

        let mut faults = Vec::new();
        let [mut related_steps, mut unrelated_steps] = [0; 2];
        let mut is_own_video = false;
        for (control, sure, agreement) in controls {
            let is_axis = self.axes.iter().any(|axis| axis.name == *control);
            let control = control.clone();
            match agreement {
                Agreement::Unclear => {}
                Agreement::Unrelated => {
                    unrelated_steps += sure.steps;
                    faults.extend(
                        is_prominent(sure.steps).then_some(AuditFault::Unrelated { control }),
                    );
                }
                Agreement::NotLogged if !is_prominent(sure.steps) => {}
                Agreement::NotLogged => faults.push(AuditFault::NotLogged { control }),
                Agreement::Related(fault) => {
                    related_steps += sure.steps;
                    is_own_video |= is_axis;
                    faults.extend(fault);
                }
            }
        }
        let judged_steps = related_steps + unrelated_steps;
        if !is_own_video && unrelated_steps as f64 > WRONG_VIDEO_SHARE * judged_steps as f64 {
            faults = vec![AuditFault::WrongVideo];
        }
        AuditResult { is_checked: related_steps > 0 || !faults.is_empty(), faults }
    }

    fn key_agreement(&self, key: &str, tally: &KeyTally) -> Agreement {
        let correlation = |logged: &str| {
            let steps_logged = self.steps_logged.get(logged).copied().unwrap_or(0);
            tally.correlation(logged, steps_logged, self.steps)
        };
        let own = correlation(key);
        let others = self.steps_logged.keys().map(|logged| (logged, correlation(logged)));
        match others.max_by(|one, other| one.1.total_cmp(&other.1)) {
            _ if own >= MIN_CORRELATION => Agreement::Related(None),
            // A key that is nearly always down, such as a car's throttle, correlates with nothing.
            _ if own >= UNRELATED || tally.is_mostly_logged_as(key) => Agreement::Unclear,
            Some((logged, best)) if best >= MIN_CORRELATION && !self.explains_itself(logged) => {
                let fault = AuditFault::OtherBinding { shown: key.into(), logged: logged.clone() };
                Agreement::Related(Some(fault))
            }
            _ if self.steps_logged.contains_key(key) => Agreement::Unrelated,
            _ => Agreement::NotLogged,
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
    fn agreement(&self) -> Agreement {
        let axis = self.name.clone();
        let (correlation, factor) = (self.tally.correlation(), self.tally.scale_factor());
        let is_off_scale = factor.max(factor.recip()) > MAX_SCALE_FACTOR;
        match correlation {
            _ if !self.tally.is_logged() => Agreement::NotLogged,
            r if r <= -MIN_CORRELATION => {
                Agreement::Related(Some(AuditFault::InvertedAxis { axis }))
            }
            r if r < UNRELATED => Agreement::Unrelated,
            r if r < MIN_CORRELATION => Agreement::Unclear,
            r if r >= MIN_CORRELATION_FOR_SCALE && is_off_scale => {
                Agreement::Related(Some(AuditFault::OtherSensitivity { axis, factor }))
            }
            _ => Agreement::Related(None),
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
