//! Where each episode's rows are, by the `episode_index` that the rows themselves have.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    ops::Range,
    path::{Path, PathBuf},
};

use anyhow::{Result, anyhow, bail};
use playtrace_schemas::limits::DATA_FILE_ROWS;
use rayon::prelude::*;
use serde::Deserialize;
use serde_json::Value;

use super::{
    INFO, file_in,
    info::Info,
    listing::{Episode, parquet_files, whole_number},
    tables::for_each_row,
};
use crate::sources::{discover::Remarks, name_list};

/// Enough for a warning, and a bound on what a damaged file can cost.
const MAX_UNLISTED: usize = 10_000;
const NO_EPISODE: u64 = u64::MAX;

/// The rows of one file among which an episode's are. Others may lie between them.
#[derive(Clone, Debug)]
pub struct RowSpan {
    pub file: PathBuf,
    pub rows: Range<usize>,
    count: usize,
}

#[derive(Default)]
pub struct RowIndex {
    spans: BTreeMap<u64, Vec<RowSpan>>,
    /// Each file's error.
    unreadable: BTreeMap<PathBuf, String>,
}

impl RowIndex {
    /// Reads that one column of every data file.
    pub fn scan(
        folder: &Path,
        info: &Info,
        episodes: &[Episode],
        remarks: &mut Remarks,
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

    /// The listed file's rows if they are all there, and otherwise those of every file.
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
                let is_there = |spans: &Vec<RowSpan>| spans.iter().any(|it| it.file == listed_file);
                let others = self.spans.iter().filter(|(_, spans)| is_there(spans));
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
        remarks: &mut Remarks,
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
        let expected: HashSet<PathBuf> = episodes.iter().map(|it| folder.join(&it.data)).collect();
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
