//! The rows of one episode.

use anyhow::Result;
use serde::Serialize;
use serde_json::Value;

use super::{
    listing::whole_number,
    row_index::RowSpan,
    tables::{Record, read_records},
    vectors::{Vectors, numbers},
};
use crate::export::native;

/// The columns that are read besides the action's and the state's.
pub const COLUMNS: [&str; 8] = [
    "episode_index",
    "frame_index",
    "timestamp",
    "task_index",
    "mode",
    native::STEP,
    "observation.state_field_valid",
    "observation.state_dim_is_pad",
];

/// The fields that are serialised make the episode's id, so they must never change.
#[derive(Serialize)]
pub struct Row {
    pub action: Value,
    #[serde(rename = "observation.state")]
    state_in_id: Value,
    #[serde(rename = "observation.state_field_valid")]
    pub valid: Value,
    #[serde(rename = "observation.state_dim_is_pad")]
    pub padding: Value,
    #[serde(rename = "playtrace.step_v1", skip_serializing_if = "Option::is_none")]
    pub whole: Option<String>,
    #[serde(skip)]
    pub state: Value,
    /// Read only in our own exports.
    #[serde(skip)]
    pub mode: Value,
    #[serde(skip)]
    pub frame_index: Option<u64>,
    /// In seconds.
    #[serde(skip)]
    pub timestamp: Option<f64>,
    #[serde(skip)]
    pub task_index: Option<u64>,
}

/// Returns them in the order of their `frame_index`.
pub fn read(episode_index: u64, spans: &[RowSpan], vectors: &Vectors) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for RowSpan { file, rows: range, .. } in spans {
        let records = read_records(file, |column| vectors.reads(column), Some(range.clone()))?;
        let is_own = |record: &Record| index(record, "episode_index") == Some(episode_index);
        rows.extend(records.into_iter().filter(is_own).map(|record| row(record, vectors)));
    }
    if rows.iter().all(|row| row.frame_index.is_some()) {
        rows.sort_by_key(|row| row.frame_index);
        if spans.len() > 1 {
            // One of the files may be a stray copy of another.
            rows.dedup_by(|a, b| a.frame_index == b.frame_index && a.action == b.action);
        }
    }
    Ok(rows)
}

fn row(mut record: Record, vectors: &Vectors) -> Row {
    let (action, state) = (vectors.action.value_in(&record), vectors.state.value_in(&record));
    let (frame_index, task_index) = (index(&record, "frame_index"), index(&record, "task_index"));
    let mut take = |column: &str| record.remove(column).unwrap_or_default();
    Row {
        action,
        state,
        frame_index,
        task_index,
        state_in_id: take("observation.state"),
        valid: take("observation.state_field_valid"),
        padding: take("observation.state_dim_is_pad"),
        whole: take(native::STEP).as_str().map(String::from),
        mode: take("mode"),
        timestamp: numbers(&take("timestamp")).first().copied().flatten(),
    }
}

fn index(record: &Record, column: &str) -> Option<u64> {
    whole_number(record.get(column)?)
}
