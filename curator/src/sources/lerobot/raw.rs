//! Defines playtrace's own layout, which `export` writes and `curate` reads back. Its `action` is
//! the raw input, and a column beside that holds each whole step.

use std::sync::LazyLock;

use anyhow::Result;
use playtrace_schemas::{Mode, corpus::Step, recording::PAD_BUTTONS};
use serde_json::{Map, Value, json};

/// This column holds a step as JSON, without its empty fields. A new meaning needs a new name.
pub const STEP_COLUMN: &str = "playtrace.step_v1";
/// This column repeats the pointer's position, in the export of a game that is played with one.
pub const CURSOR_COLUMN: &str = "observation.cursor";
/// This column says whether the action was logged, inferred or is missing, unless all were logged.
pub const INPUT_SOURCE_COLUMN: &str = "playtrace.input_source";
/// This column has the confidence in an inferred action, and 0 beside any other.
pub const INPUT_CONFIDENCE_COLUMN: &str = "playtrace.input_confidence";
pub const AXIS: &str = "axis_";
pub const BUTTON: &str = "mouse_";
/// A trigger's button has this suffix, because its own name is an axis to other readers.
pub const PULLED: &str = "_pulled";
pub const MOTION: [&str; 3] = ["mouse_dx", "mouse_dy", "wheel"];

static EMPTY_STEP: LazyLock<Map<String, Value>> =
    LazyLock::new(|| json_object(json!(Step::default())));

pub fn step_json(step: Step) -> String {
    let mut columns = json_object(json!(step));
    columns.retain(|name, value| EMPTY_STEP.get(name) != Some(value));
    Value::from(columns).to_string()
}

pub fn parse_step(text: &str) -> Result<Step> {
    let mut columns = EMPTY_STEP.clone();
    columns.extend(serde_json::from_str::<Map<String, Value>>(text)?);
    Ok(serde_json::from_value(columns.into())?)
}

/// Returns a row's action, mode, state, and which of the state is known.
pub fn vectors(step: &Step, action_names: &[String], state_slots: usize) -> [Vec<f32>; 4] {
    let state = step.state.clone().unwrap_or_else(|| vec![None; state_slots]);
    [
        action(step, action_names),
        Mode::ALL.map(|mode| f32::from(step.mode == Some(mode))).into(),
        state.iter().map(|value| value.unwrap_or(0.0) as f32).collect(),
        state.iter().map(|value| f32::from(value.is_some())).collect(),
    ]
}

/// Returns the values with these names. The step's axes must be in the order of their names.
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

pub fn json_object(value: Value) -> Map<String, Value> {
    match value {
        Value::Object(fields) => fields,
        _ => unreachable!("it was written as one"),
    }
}
