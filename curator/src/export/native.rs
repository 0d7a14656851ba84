//! Our own layout: raw input as `action`, and beside it each whole step, by which `curate` gives it back.

use std::{collections::BTreeSet, sync::LazyLock};

use anyhow::Result;
use playtrace_schemas::{
    Mode,
    corpus::{Entry, Step},
    recording::PAD_BUTTONS,
};
use serde_json::{Map, Value, json};

use super::{
    Feature, Layout,
    meta::object,
    plan::{Plan, Planned},
};

/// A step as JSON, without the columns that are empty. A change of its meaning needs a new name.
pub const STEP: &str = "playtrace.step_v1";
pub const AXIS: &str = "axis_";
const BUTTON: &str = "mouse_";
/// A trigger's own name is an axis to other readers.
const PULLED: &str = "_pulled";
const MOTION: [&str; 3] = ["mouse_dx", "mouse_dy", "wheel"];

static EMPTY_STEP: LazyLock<Map<String, Value>> = LazyLock::new(|| object(json!(Step::default())));

pub struct Native {
    action: Vec<String>,
    pad_slots: Vec<String>,
    state_slots: Vec<String>,
}

impl Native {
    pub(super) fn of(plan: &Plan) -> Self {
        let all = |of: for<'a> fn(&'a Planned) -> &'a BTreeSet<String>| {
            BTreeSet::from_iter(plan.recordings.iter().flat_map(of)).into_iter()
        };
        let (pad_slots, state_slots) =
            (plan.slots(|it| &it.pad_slots), plan.slots(|it| &it.state_slots));
        let pad_button =
            |name: &String| name.clone() + if name.ends_with("trigger") { PULLED } else { "" };
        let action = (MOTION.into_iter().map(String::from))
            .chain(all(|it| &it.keys).cloned())
            .chain(all(|it| &it.buttons).map(|name| format!("{BUTTON}{name}")))
            .chain(all(|it| &it.pad_buttons).map(pad_button))
            .chain(pad_slots.iter().map(|name| format!("{AXIS}{name}")));
        Self { action: action.collect(), pad_slots, state_slots }
    }

    /// With the data set's slots in place of its recording's.
    fn in_our_slots(&self, step: &Step, entry: &Entry) -> Step {
        fn moved<T: Copy + Default>(values: &[T], from: &[String], to: &[String]) -> Vec<T> {
            let value = |name| values.get(from.iter().position(|slot| slot == name)?).copied();
            to.iter().map(|name| value(name).unwrap_or_default()).collect()
        }
        Step {
            pad_axes: step
                .pad_axes
                .as_ref()
                .map(|axes| moved(axes, &entry.pad_slots, &self.pad_slots)),
            state: step
                .state
                .as_ref()
                .map(|state| moved(state, &entry.state_slots, &self.state_slots)),
            ..step.clone()
        }
    }
}

impl Layout for Native {
    fn camera(&self) -> &'static str {
        "observation.images.screen"
    }

    fn features(&self) -> Vec<Feature> {
        let valid = self.state_slots.iter().map(|name| format!("{name}_valid")).collect();
        let all = [
            Feature { name: "action", names: self.action.clone(), is_bool: false },
            Feature {
                name: "mode",
                names: Mode::ALL.map(|it| it.name().into()).into(),
                is_bool: true,
            },
            Feature { name: "observation.state", names: self.state_slots.clone(), is_bool: false },
            Feature { name: "observation.state_field_valid", names: valid, is_bool: true },
        ];
        all.into_iter().filter(|feature| !feature.names.is_empty()).collect()
    }

    fn rows(&self, steps: &[Step], entry: &Entry) -> Result<Vec<Vec<Vec<f32>>>> {
        let row = |step| {
            let row =
                vectors(&self.in_our_slots(step, entry), &self.action, self.state_slots.len());
            row.into_iter().filter(|values| !values.is_empty()).collect()
        };
        Ok(steps.iter().map(row).collect())
    }

    fn whole(&self, step: &Step, entry: &Entry) -> Option<String> {
        let step = Step { episode_id: String::new(), step: 0, ..self.in_our_slots(step, entry) };
        let mut columns = object(json!(step));
        columns.retain(|name, value| EMPTY_STEP.get(name) != Some(value));
        Some(Value::from(columns).to_string())
    }
}

pub fn parse(text: &str) -> Result<Step> {
    let mut columns = EMPTY_STEP.clone();
    columns.extend(serde_json::from_str::<Map<String, Value>>(text)?);
    Ok(serde_json::from_value(columns.into())?)
}

/// A row's action, mode, state, and which of the state is known.
pub fn vectors(step: &Step, action_names: &[String], state_slots: usize) -> [Vec<f32>; 4] {
    let state = step.state.clone().unwrap_or_else(|| vec![None; state_slots]);
    [
        action(step, action_names),
        Mode::ALL.map(|mode| f32::from(step.mode == Some(mode))).into(),
        state.iter().map(|value| value.unwrap_or(0.0) as f32).collect(),
        state.iter().map(|value| f32::from(value.is_some())).collect(),
    ]
}

/// The values with these names. The step's axes are in the order of theirs.
fn action(step: &Step, names: &[String]) -> Vec<f32> {
    let mut axes = step.pad_axes.iter().flatten();
    let has = |held: &[String], name: &str| f32::from(held.iter().any(|found| found == name));
    let value = |name: &String| {
        let on_pad = name.strip_suffix(PULLED).unwrap_or(name);
        if let Some(axis) = MOTION.iter().position(|motion| motion == name) {
            [step.mouse_dx, step.mouse_dy, step.wheel][axis] as f32
        } else if name.starts_with(AXIS) {
            axes.next().copied().unwrap_or(0.0)
        } else if let Some(button) = name.strip_prefix(BUTTON) {
            has(&step.buttons, button)
        } else if PAD_BUTTONS.contains(&on_pad) {
            has(step.pad_buttons.as_deref().unwrap_or_default(), on_pad)
        } else {
            has(&step.keys, name)
        }
    };
    names.iter().map(value).collect()
}
