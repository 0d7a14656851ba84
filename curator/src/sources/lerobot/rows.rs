//! Finds each episode's rows by the `episode_index` that the rows themselves have, and reads them.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    ops::Range,
    path::{Path, PathBuf},
};

use anyhow::{Result, anyhow, bail};
use playtrace_schemas::limits::DATA_FILE_ROWS;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    info::{INFO, Info, file_in},
    listing::Episode,
    raw::{INPUT_CONFIDENCE_COLUMN, INPUT_SOURCE_COLUMN, STEP_COLUMN},
    tables::{Record, for_each_row, numbers, parquet_files, read_records, whole_number},
    vectors::Vectors,
};
use crate::{diagnostics::Diagnostics, sources::support::name_list};

/// This many unlisted episodes are enough for a warning, and bound what a damaged file can cost.
const MAX_UNLISTED: usize = 10_000;
const NO_EPISODE: u64 = u64::MAX;

/// One row of an episode. The serialised fields make the episode's id, so they must never change.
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
    pub step_json: Option<String>,
    #[serde(skip)]
    pub state: Value,
    /// The mode is read only in playtrace's own exports.
    #[serde(skip)]
    pub mode: Value,
    /// Only playtrace's own exports have these two, and only if some input was not logged.
    #[serde(skip)]
    pub input_source: Value,
    #[serde(skip)]
    pub input_confidence: Value,
    #[serde(skip)]
    pub frame_index: Option<u64>,
    /// The timestamp is in seconds.
    #[serde(skip)]
    pub timestamp: Option<f64>,
    #[serde(skip)]
    pub task_index: Option<u64>,
}

/// Reads an episode's rows, in the order of their `frame_index`.
pub fn read(episode_index: u64, spans: &[RowSpan], vectors: &Vectors) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for RowSpan { file, rows: range, .. } in spans {
        let records = read_records(file, |column| vectors.reads(column), Some(range.clone()))?;
        let is_own = |record: &Record| index(record, "episode_index") == Some(episode_index);
        rows.extend(records.into_iter().filter(is_own).map(|record| parse_row(record, vectors)));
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

fn parse_row(mut record: Record, vectors: &Vectors) -> Row {
    let action = vectors.action.value_in(&record);
    let state = vectors.state.value_in(&record);
    let frame_index = index(&record, "frame_index");
    let task_index = index(&record, "task_index");
    let mut take = |column: &str| record.remove(column).unwrap_or_default();
    Row {
        action,
        state,
        frame_index,
        task_index,
        state_in_id: take("observation.state"),
        valid: take("observation.state_field_valid"),
        padding: take("observation.state_dim_is_pad"),
        step_json: take(STEP_COLUMN).as_str().map(String::from),
        mode: take("mode"),
        input_source: take(INPUT_SOURCE_COLUMN),
        input_confidence: take(INPUT_CONFIDENCE_COLUMN),
        timestamp: numbers(&take("timestamp")).first().copied().flatten(),
    }
}

/// Gives each row's `frame_index`, or its position if it has none.
pub fn frame_indices(rows: &[Row]) -> impl Iterator<Item = u64> {
    rows.iter().zip(0..).map(|(row, position)| row.frame_index.unwrap_or(position))
}

fn index(record: &Record, column: &str) -> Option<u64> {
    whole_number(record.get(column)?)
}

/// The range of one file's rows that holds an episode's. Other episodes' rows may lie between them.
#[derive(Clone, Debug)]
pub struct RowSpan {
    pub file: PathBuf,
    pub rows: Range<usize>,
    count: usize,
}

#[derive(Default)]
pub struct RowIndex {
    spans: BTreeMap<u64, Vec<RowSpan>>,
    /// The error of each file that could not be read.
    unreadable: BTreeMap<PathBuf, String>,
}

impl RowIndex {
    /// Reads the `episode_index` column of every data file.
    pub fn scan(
        folder: &Path,
        info: &Info,
        episodes: &[Episode],
        remarks: &mut Diagnostics,
    ) -> Result<Self> {
        let fixed_start = info.data_path.split('{').next().unwrap_or_default();
        let data_folder = fixed_start.rsplit_once('/').map_or("", |(folder, _)| folder);
        let mut files = parquet_files(folder, &file_in(folder, data_folder)?);
        files.retain(|file| !file.starts_with(folder.join(INFO).with_file_name("")));
        let listed: HashSet<u64> = episodes.iter().map(|episode| episode.index).collect();
        let scanned: Vec<_> = files.par_iter().map(|file| scan_file(file, &listed)).collect();

        let mut index = Self::default();
        for (file, spans) in files.into_iter().zip(scanned) {
            match spans {
                Ok(spans) => spans.into_iter().for_each(|(episode, span)| {
                    index.spans.entry(episode).or_default().push(span);
                }),
                Err(cause) => drop(index.unreadable.insert(file, format!("{cause:#}"))),
            }
        }
        index.remark_on_unlisted(folder, episodes, &listed, remarks);
        Ok(index)
    }

    /// Returns the listed file's rows if they are all there, and otherwise those of every file.
    pub fn spans_of(&self, episode: &Episode, listed_file: &Path) -> Result<Vec<RowSpan>> {
        let spans = self.spans.get(&episode.index).map_or(&[][..], Vec::as_slice);
        let is_whole = |span: &&RowSpan| {
            span.file == listed_file && episode.length.is_none_or(|length| span.count >= length)
        };
        if let Some(span) = spans.iter().find(is_whole) {
            return Ok(vec![span.clone()]);
        } else if !spans.is_empty() {
            return Ok(spans.to_vec());
        }
        let name = listed_file.display();
        match self.unreadable.get(listed_file) {
            Some(cause) => Err(anyhow!("{cause}")),
            None if !listed_file.exists() => bail!("{name} is missing; fetch it again"),
            None => {
                let is_listed = |span: &RowSpan| span.file == listed_file;
                let others = self.spans.iter().filter(|(_, spans)| spans.iter().any(is_listed));
                bail!(
                    "no data file has its rows, and those in {name} have the episode_index {}; mend \
                     that column, or fetch the data set again",
                    name_list(others.map(|(&episode, _)| label(episode)))
                )
            }
        }
    }

    fn remark_on_unlisted(
        &self,
        folder: &Path,
        episodes: &[Episode],
        listed: &HashSet<u64>,
        remarks: &mut Diagnostics,
    ) {
        let unlisted = || self.spans.iter().filter(|(episode, _)| !listed.contains(episode));
        if unlisted().next().is_some() {
            let spans = unlisted().flat_map(|(_, spans)| spans);
            let files: BTreeSet<&Path> =
                spans.filter_map(|span| span.file.strip_prefix(folder).ok()).collect();
            remarks.warn(format!(
                "episodes that its list lacks are left out: {}, whose rows are in {}",
                name_list(unlisted().map(|(&episode, _)| label(episode))),
                name_list(files.iter().map(|file| file.display()))
            ));
        }
        let expected: HashSet<_> =
            episodes.iter().map(|listed| folder.join(&listed.data)).collect();
        for (_, cause) in self.unreadable.iter().filter(|(file, _)| !expected.contains(*file)) {
            remarks.warn(format!("a data file of no listed episode is left out, as {cause}"));
        }
    }
}

fn label(episode: u64) -> String {
    if episode == NO_EPISODE { "one with no episode_index".into() } else { episode.to_string() }
}

fn scan_file(file: &Path, listed: &HashSet<u64>) -> Result<BTreeMap<u64, RowSpan>> {
    #[derive(Deserialize)]
    struct Row {
        episode_index: Value,
    }
    let mut spans = BTreeMap::<u64, RowSpan>::new();
    let mut row_number = 0;
    let is_wanted = |column: &str| column == "episode_index";
    for_each_row(file, is_wanted, None, DATA_FILE_ROWS, |row: Row| {
        // A row with no usable index is reported as one of an episode that is not listed.
        let episode_index = whole_number(&row.episode_index).unwrap_or(NO_EPISODE);
        if let Some(span) = spans.get_mut(&episode_index) {
            span.rows.end = row_number + 1;
            span.count += 1;
        } else if spans.len() < MAX_UNLISTED || listed.contains(&episode_index) {
            let span = RowSpan { file: file.into(), rows: row_number..row_number + 1, count: 1 };
            spans.insert(episode_index, span);
        }
        row_number += 1;
    })?;
    Ok(spans)
}
