//! The table in which a run records the steps that it trains on, with the labels that they had.
//!
//! The table names no tester, and holds no picture and no input. Its first three columns make it a
//! file of spans for `--from`.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use arrow_schema::{
    DataType::{self, Int64, Utf8},
    Field,
};
use serde::{Deserialize, Serialize};

use super::Header;
use crate::{
    Mode,
    checksum::sha256_of,
    corpus::{Table, TableWriter, optional, read_table, required},
    document::write_atomically,
};

pub const TRAINED_ON_FILE: &str = "trained-on.parquet";

/// Consecutive steps of one episode, from which a run draws its windows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrainedSpan {
    pub episode_id: String,
    pub start: u32,
    pub steps: u32,
    pub recording_id: String,
    /// The index of the span's corpus among those of the run.
    pub corpus: usize,
    /// The number of the first step's frame in the recording's video.
    pub video_start: u32,
    /// The first step of the unbroken piece of the episode that the span is in. The spans of one
    /// piece are parted only by held-out steps.
    pub piece_start: u32,
    pub task: String,
    pub modes: Vec<ModeRun>,
    /// The clips of the whole piece are listed with its first span.
    pub clips: Vec<TrainedClip>,
    /// A hash of the recording's video and of the span's input.
    pub digest: String,
}

/// Consecutive steps that have the same mode, or that have none and so teach no action.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModeRun {
    pub steps: u32,
    pub mode: Option<Mode>,
}

/// An event clip. Its steps are numbered within the episode.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrainedClip {
    pub start: u32,
    pub steps: u32,
    pub anchor: u32,
    pub event: String,
    pub task: String,
}

impl Table for TrainedSpan {
    fn fields() -> Vec<Field> {
        let list_of =
            |fields: Vec<Field>| DataType::new_list(DataType::Struct(fields.into()), true);
        let mode_run = vec![required("steps", Int64), optional("mode", Utf8)];
        let clip = vec![
            required("start", Int64),
            required("steps", Int64),
            required("anchor", Int64),
            required("event", Utf8),
            required("task", Utf8),
        ];
        vec![
            required("episode_id", Utf8),
            required("start", Int64),
            required("steps", Int64),
            required("recording_id", Utf8),
            required("corpus", Int64),
            required("video_start", Int64),
            required("piece_start", Int64),
            required("task", Utf8),
            required("modes", list_of(mode_run)),
            required("clips", list_of(clip)),
            required("digest", Utf8),
        ]
    }
}

impl TrainedSpan {
    /// Returns the hash of a table that `run.json` stores.
    pub fn fingerprint(spans: &[Self]) -> String {
        let json = |span| serde_json::to_vec(span).expect("it holds only text and numbers");
        sha256_of(spans.iter().map(|span| sha256_of(&json(span))).collect::<String>().as_bytes())
    }

    pub fn write_all(spans: &[Self], run: &Path) -> Result<()> {
        write_atomically(&run.join(TRAINED_ON_FILE), |partial| {
            let mut table = TableWriter::create(partial)?;
            spans.iter().try_for_each(|span| table.push(span.clone()))?;
            table.finish()
        })
    }

    /// Reads a run's table, and checks it against the run's `header`. Returns `None` if the run has
    /// no table, because it is from before version 5 or because `forget` has deleted the table.
    pub fn read_all(run: &Path, header: &Header) -> Result<Option<Vec<Self>>> {
        let path = run.join(TRAINED_ON_FILE);
        if !path.try_exists().with_context(|| format!("cannot read {}", path.display()))? {
            return Ok(None);
        }
        let mut spans = Vec::new();
        let read = read_table(&path, |span| {
            spans.push(span);
            Ok(())
        });
        ensure!(
            read.is_ok() && header.spans_fingerprint == Some(Self::fingerprint(&spans)),
            "{} is damaged, or is another run's; restore it from a copy, or delete it if the corpus \
             has not changed since the run began",
            path.display()
        );
        Ok(Some(spans))
    }
}
