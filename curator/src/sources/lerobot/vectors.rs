//! Finds the features that make up a row's action and its state, and names their elements.

use anyhow::{Result, bail};
use serde_json::Value;

use super::{
    info::{Feature, INFO, Info},
    raw::{CURSOR_COLUMN, INPUT_CONFIDENCE_COLUMN, INPUT_SOURCE_COLUMN, STEP_COLUMN},
    tables::Record,
};
use crate::{diagnostics::Diagnostics, sources::support::name_list};

/// These columns are read besides the action's and the state's.
const COLUMNS: [&str; 10] = [
    INPUT_SOURCE_COLUMN,
    INPUT_CONFIDENCE_COLUMN,
    "episode_index",
    "frame_index",
    "timestamp",
    "task_index",
    "mode",
    STEP_COLUMN,
    "observation.state_field_valid",
    "observation.state_dim_is_pad",
];
/// A feature with one of these in its name may hold input.
const INPUT_WORDS: [&str; 7] = ["action", "key", "mouse", "button", "pad", "stick", "control"];
const MOUSE_ELEMENTS: [&str; 7] = ["dx", "dy", "left", "right", "middle", "back", "forward"];

/// One feature, or several that are joined in the order of `info.json`.
#[derive(Debug)]
pub struct Vector {
    /// Each feature's key, and its count of elements.
    columns: Vec<(String, usize)>,
    /// Each element's name.
    pub names: Vec<String>,
}

#[derive(Debug)]
pub struct Vectors {
    pub action: Vector,
    pub state: Vector,
}

impl Vectors {
    pub fn find(info: &Info, remarks: &mut Diagnostics) -> Result<Self> {
        let mut actions = family(info, &["action", "actions"]);
        if actions.is_empty() {
            actions = numeric_keys(info).filter(|key| key.contains("action")).collect();
            if actions.len() != 1 {
                bail!(
                    "its {INFO} has no feature `action` or `actions`; rename the one that holds the \
                     input, among {}",
                    name_list(numeric_keys(info).filter(|key| !is_bookkeeping(key)))
                );
            }
        }
        if actions != ["action"] {
            remarks.note(format!("the action is read from {}", name_list(&actions)));
        }
        let action = Vector::join(info, &actions, remarks);
        let state = Vector::join(info, &family(info, &["observation.state", "state"]), remarks);
        let vectors = Self { action, state };
        vectors.remark_on_unread(info, remarks);
        Ok(vectors)
    }

    pub fn reads(&self, column: &str) -> bool {
        let mut own = self.action.columns.iter().chain(&self.state.columns);
        COLUMNS.contains(&column) || own.any(|(name, _)| name == column)
    }

    fn remark_on_unread(&self, info: &Info, remarks: &mut Diagnostics) {
        let is_unread = |(key, feature): &(&String, &Feature)| {
            !(self.reads(key)
                || is_bookkeeping(key)
                || *key == CURSOR_COLUMN && info.features.contains_key(STEP_COLUMN)
                || ["video", "image"].contains(&&*feature.dtype))
        };
        let unread = info.features.iter().filter(is_unread).map(|(key, _)| key);
        let (inputs, others): (Vec<_>, Vec<_>) =
            unread.partition(|key| INPUT_WORDS.iter().any(|word| key.contains(word)));
        if !inputs.is_empty() {
            remarks
                .warn(format!("features that may hold input are not read: {}", name_list(inputs)));
        }
        if !others.is_empty() {
            remarks.note(format!("features that are not read: {}", name_list(others)));
        }
    }
}

impl Vector {
    fn join(info: &Info, keys: &[&String], remarks: &mut Diagnostics) -> Self {
        // An element's group is its heading, or else the `mouse` of `action.mouse`.
        let mut elements: Vec<(Option<&str>, String)> = Vec::new();
        for &key in keys {
            let feature = &info.features[key];
            let given = feature.names();
            let count = feature.elements();
            let part = key.rsplit('.').next().filter(|_| keys.len() > 1 || is_part(key));
            if given.len() == count {
                let grouped = given.iter().map(|given| (given.heading.or(part), given.name.into()));
                elements.extend(grouped);
                continue;
            }
            // A single name for many elements is only a label.
            if given.len() > 1 {
                remarks.warn(format!(
                    "{key} has {} names in {INFO} for {count} values, so the values are numbered",
                    given.len()
                ));
            }
            elements.extend((0..count).map(|index| match part {
                Some(part) if count == 1 => (None, part.into()),
                Some(part) => (None, format!("{part}.{index}")),
                None => (None, index.to_string()),
            }));
        }
        let is_repeated = |name| elements.iter().filter(|(_, other)| other == name).count() > 1;
        let names = elements.iter().map(|(group, name)| match group {
            Some("mouse") if MOUSE_ELEMENTS.contains(&&**name) => format!("mouse_{name}"),
            Some(group) if is_repeated(name) => format!("{group}.{name}"),
            _ => name.clone(),
        });
        let columns = keys.iter().map(|&key| (key.clone(), info.features[key].elements()));
        Self { columns: columns.collect(), names: names.collect() }
    }

    pub fn value_in(&self, record: &Record) -> Value {
        let value = |column: &String| record.get(column).cloned().unwrap_or_default();
        // A part that is null keeps its room, so that the later parts keep their places.
        let part = |(column, elements): &(String, usize)| match value(column) {
            Value::Null => Value::Array(vec![Value::Null; *elements]),
            value => value,
        };
        match &self.columns[..] {
            [(column, _)] => value(column),
            columns => columns.iter().map(part).collect(),
        }
    }
}

/// Finds the feature with one of these names, or else its parts, such as `action.mouse`.
fn family<'a>(info: &'a Info, names: &[&str]) -> Vec<&'a String> {
    let whole = names.iter().find_map(|name| info.features.get_key_value(*name));
    let is_member = |key: &&String| {
        names.iter().any(|name| key.strip_prefix(name).is_some_and(|rest| rest.starts_with('.')))
    };
    whole.map_or_else(|| numeric_keys(info).filter(is_member).collect(), |(key, _)| vec![key])
}

fn is_part(key: &str) -> bool {
    key.trim_start_matches("observation.").contains('.')
}

fn numeric_keys(info: &Info) -> impl Iterator<Item = &String> {
    info.features.iter().filter(|(_, feature)| feature.is_numeric()).map(|(key, _)| key)
}

fn is_bookkeeping(key: &str) -> bool {
    ["timestamp", "index", "frame_index", "episode_index"].contains(&key)
        || key.ends_with("task_index")
        || key.ends_with("is_pad")
}
