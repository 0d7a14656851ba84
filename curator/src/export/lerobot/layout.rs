//! Says what a data set's rows hold, and fills playtrace's own `raw` layout.

use std::collections::BTreeSet;

use anyhow::Result;
use playtrace_schemas::{
    Mode,
    corpus::{Entry, InputSource, Step},
};

use super::plan::{Plan, PlannedRecording};
use crate::sources::lerobot::raw::{
    self, AXIS, BUTTON, CURSOR_COLUMN, INPUT_CONFIDENCE_COLUMN, INPUT_SOURCE_COLUMN, MOTION, PULLED,
};

const CURSOR: [&str; 3] = ["cursor_x", "cursor_y", "cursor_valid"];
const INPUT_SOURCES: [&str; 3] = ["logged", "inferred", "missing"];

/// A column that has a vector of numbers in each row.
pub struct Feature {
    pub name: &'static str,
    /// The name of each element.
    pub names: Vec<String>,
    pub is_bool: bool,
}

pub trait Layout {
    fn camera(&self) -> &'static str;
    fn features(&self) -> Vec<Feature>;
    /// Returns a vector for each feature, for each step of an episode.
    fn rows(&self, steps: &[Step], entry: &Entry) -> Result<Vec<Vec<Vec<f32>>>>;
    /// Returns the key and the value that the layout adds to `info.json`.
    fn schema(&self) -> Option<(&'static str, serde_json::Value)> {
        None
    }
    /// Returns the text of [`raw::STEP_COLUMN`], if the layout has that column.
    fn step_json(&self, _step: &Step, _entry: &Entry) -> Option<String> {
        None
    }
}

pub struct RawLayout {
    action: Vec<String>,
    pad_slots: Vec<String>,
    state_slots: Vec<String>,
    has_cursor: bool,
    has_unlogged_input: bool,
}

impl RawLayout {
    pub fn new(plan: &Plan) -> Self {
        let used = |controls: for<'a> fn(&'a PlannedRecording) -> &'a BTreeSet<String>| {
            BTreeSet::from_iter(plan.recordings.iter().flat_map(controls)).into_iter()
        };
        let pad_slots = plan.slots(|entry| &entry.pad_slots);
        let state_slots = plan.slots(|entry| &entry.state_slots);
        let pad_button =
            |name: &String| name.clone() + if name.ends_with("trigger") { PULLED } else { "" };
        let action = (MOTION.into_iter().map(String::from))
            .chain(used(|recording| &recording.keys).cloned())
            .chain(used(|recording| &recording.buttons).map(|name| format!("{BUTTON}{name}")))
            .chain(used(|recording| &recording.pad_buttons).map(pad_button))
            .chain(pad_slots.iter().map(|name| format!("{AXIS}{name}")));
        let has_cursor = plan.recordings.iter().any(|recording| recording.is_pointer_game);
        let has_unlogged_input = plan.steps_by_input.inferred + plan.steps_by_input.missing > 0;
        Self { action: action.collect(), pad_slots, state_slots, has_cursor, has_unlogged_input }
    }

    /// Moves a step's axes and state from its recording's slots into the data set's.
    fn reslot(&self, step: &Step, entry: &Entry) -> Step {
        fn moved<T: Copy + Default>(values: &[T], from: &[String], to: &[String]) -> Vec<T> {
            let value = |name| values.get(from.iter().position(|slot| slot == name)?).copied();
            to.iter().map(|name| value(name).unwrap_or_default()).collect()
        }
        let mut step = step.clone();
        step.pad_axes = step.pad_axes.map(|axes| moved(&axes, &entry.pad_slots, &self.pad_slots));
        step.state = step.state.map(|state| moved(&state, &entry.state_slots, &self.state_slots));
        step
    }
}

/// Returns the values that [`CURSOR`] names.
fn cursor(step: &Step) -> Vec<f32> {
    step.cursor_x.zip(step.cursor_y).map_or(vec![0.0; 3], |(x, y)| vec![x as f32, y as f32, 1.0])
}

/// Returns the values that [`INPUT_SOURCES`] names, and then the confidence.
fn input_source(step: &Step) -> [Vec<f32>; 2] {
    let sources = InputSource::ALL.map(|source| f32::from(source == step.input_source()));
    [sources.into(), vec![step.input_confidence.unwrap_or(0.0)]]
}

impl Layout for RawLayout {
    fn camera(&self) -> &'static str {
        "observation.images.screen"
    }

    fn features(&self) -> Vec<Feature> {
        let valid = self.state_slots.iter().map(|name| format!("{name}_valid")).collect();
        let modes = Mode::ALL.map(|mode| mode.name().into()).into();
        let cursor = CURSOR.into_iter().filter(|_| self.has_cursor).map(String::from).collect();
        let all = [
            Feature { name: "action", names: self.action.clone(), is_bool: false },
            Feature { name: "mode", names: modes, is_bool: true },
            Feature { name: "observation.state", names: self.state_slots.clone(), is_bool: false },
            Feature { name: "observation.state_field_valid", names: valid, is_bool: true },
            Feature { name: CURSOR_COLUMN, names: cursor, is_bool: false },
        ];
        let sources = INPUT_SOURCES.map(String::from).into();
        let confidence = vec!["confidence".into()];
        let input = [
            Feature { name: INPUT_SOURCE_COLUMN, names: sources, is_bool: true },
            Feature { name: INPUT_CONFIDENCE_COLUMN, names: confidence, is_bool: false },
        ];
        let input = input.into_iter().filter(|_| self.has_unlogged_input);
        all.into_iter().filter(|feature| !feature.names.is_empty()).chain(input).collect()
    }

    fn rows(&self, steps: &[Step], entry: &Entry) -> Result<Vec<Vec<Vec<f32>>>> {
        let row = |step| {
            let row = raw::vectors(&self.reslot(step, entry), &self.action, self.state_slots.len());
            let cursor = self.has_cursor.then(|| cursor(step));
            let input = self.has_unlogged_input.then(|| input_source(step)).into_iter().flatten();
            row.into_iter().filter(|values| !values.is_empty()).chain(cursor).chain(input).collect()
        };
        Ok(steps.iter().map(row).collect())
    }

    fn step_json(&self, step: &Step, entry: &Entry) -> Option<String> {
        Some(raw::step_json(Step {
            episode_id: String::new(),
            step: 0,
            ..self.reslot(step, entry)
        }))
    }
}
