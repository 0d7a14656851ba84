//! Reads a data set's lists of episodes and tasks. A damaged line or file costs only what it lists.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result, anyhow};
use playtrace_schemas::{SECOND_NS, corpus::SourceDetails};
use serde_json::Value;

use super::{
    info::{INFO, Info, MAX_SECONDS, Version, fill_template},
    tables::{Record, parquet_files, read_records, whole_number},
};
use crate::{
    diagnostics::Diagnostics,
    sources::support::{
        lines::{Lines, from_json},
        name_list, recorded_on,
    },
};

/// An episode as its list describes it. Paths are relative to the data set.
#[derive(Debug)]
pub struct Episode {
    pub index: u64,
    /// Every task that its rows or their annotations name.
    pub tasks: Vec<String>,
    pub length: Option<usize>,
    /// Only playtrace's own exports list a game and a tester.
    pub game: Option<String>,
    pub tester: Option<String>,
    /// The frame of the event that the episode was cut around.
    pub anchor: Option<u64>,
    pub data: String,
    pub video: Option<String>,
    /// The episode's span of a video that it shares with others.
    pub from_ns: i64,
    pub to_ns: Option<i64>,
}

#[derive(Default)]
pub struct Listing {
    /// The episodes are in order of index.
    pub episodes: Vec<Episode>,
    /// Each task's text, by its `task_index`.
    pub tasks: BTreeMap<u64, String>,
    /// Each episode's build and day, by its index. Only playtrace's own exports list these.
    pub details: BTreeMap<u64, SourceDetails>,
    /// Whether the end of the list of episodes is cut off, as a crash of its writer leaves it.
    pub is_torn: bool,
}

/// Where a record is, in the words of a message, and the record itself.
type Listed = (String, Result<Record>);

impl Listing {
    pub fn read(
        folder: &Path,
        info: &Info,
        camera: Option<&str>,
        remarks: &mut Diagnostics,
    ) -> Result<Self> {
        let version = info.version()?;
        let mut listed = match version {
            Version::V2 => read_lines(&folder.join("meta/episodes.jsonl"))?,
            Version::V3 => read_tables(folder, &folder.join("meta/episodes")),
        };
        let mut listing = Self::default();
        if listed.len() > 1
            && let Some((place, _)) = listed.pop_if(|(_, record)| record.is_err())
        {
            listing.is_torn = true;
            remarks.warn(format!("its list of episodes is cut off; {place} is left out"));
        }
        let mut by_index = BTreeMap::new();
        let mut repeated = Vec::new();
        for (place, record) in listed {
            let parse =
                |record| Ok((parse_episode(&record, info, camera)?, parse_details(&record)));
            match record.and_then(parse) {
                Ok((episode, details)) => {
                    listing.details.insert(episode.index, details);
                    repeated.extend(by_index.insert(episode.index, episode));
                }
                Err(cause) => remarks.fail(cause.context(format!(
                    "the episodes of {place} are left out; fetch that file again"
                ))),
            }
        }
        if !repeated.is_empty() {
            let indices = name_list(repeated.iter().map(|episode| episode.index));
            remarks.warn(format!(
                "these episodes are listed twice, and the last entry is used: {indices}"
            ));
        }
        listing.episodes = by_index.into_values().collect();
        listing.tasks = read_tasks(folder, version, remarks);
        Ok(listing)
    }
}

fn parse_episode(record: &Record, info: &Info, camera: Option<&str>) -> Result<Episode> {
    let number = |name: &str| record.get(name).and_then(whole_number);
    let text = |name: &str| record.get(name).and_then(Value::as_str).map(String::from);
    let index = number("episode_index").context("it has no episode_index")?;
    let video_columns = format!("videos/{}", camera.unwrap_or_default());
    let path = |template: &str, files: &str| {
        let chunk = index / info.chunks_size.unwrap_or(1000).max(1);
        let value_of = |name: &str| match name {
            "episode_index" => Some(index.to_string()),
            "episode_chunk" => Some(chunk.to_string()),
            "video_key" => camera.map(String::from),
            name => number(&format!("{files}/{name}")).map(|number| number.to_string()),
        };
        fill_template(template, value_of).with_context(|| {
            format!("episode {index} lacks what the path {template} of {INFO} needs")
        })
    };
    let time_ns = |end: &str| {
        let seconds = record.get(&format!("{video_columns}/{end}_timestamp"))?.as_f64()?;
        Some((seconds.clamp(0.0, MAX_SECONDS) * SECOND_NS as f64) as i64)
    };
    let tasks = record.get("tasks").and_then(Value::as_array).into_iter().flatten();
    let from_ns = time_ns("from").unwrap_or(0);
    let video = info.video_path.as_ref().filter(|_| camera.is_some());
    Ok(Episode {
        index,
        tasks: tasks.map(|task| task.as_str().unwrap_or_default().into()).collect(),
        length: number("length").map(|length| length as usize),
        game: text("playtrace/game"),
        tester: text("playtrace/tester"),
        anchor: number("event_anchor_frame_idx_in_clip"),
        data: path(&info.data_path, "data")?,
        video: video.map(|template| path(template, &video_columns)).transpose()?,
        from_ns,
        to_ns: time_ns("to").filter(|&to_ns| to_ns > from_ns),
    })
}

fn parse_details(record: &Record) -> SourceDetails {
    let text = |name: &str| record.get(name)?.as_str().filter(|text| !text.is_empty());
    let day = text("playtrace/date").and_then(|date| date.parse().ok());
    SourceDetails { build: text("playtrace/build").map(String::from), ..recorded_on(day) }
}

/// A task that cannot be read is reported by each episode that needs it.
fn read_tasks(folder: &Path, version: Version, remarks: &mut Diagnostics) -> BTreeMap<u64, String> {
    let path = folder.join(version.tasks_file());
    let records = match version {
        Version::V2 => read_lines(&path)
            .map(|lines| lines.into_iter().filter_map(|(_, record)| record.ok()).collect()),
        Version::V3 => read_records(&path, |_| true, None),
    };
    let task = |record: Record| {
        // The text is a pandas index, which has no name in some releases.
        let text = record.get("task").or_else(|| record.values().find(|value| value.is_string()));
        Some((whole_number(record.get("task_index")?)?, text?.as_str()?.to_owned()))
    };
    let tasks: BTreeMap<u64, String> =
        records.unwrap_or_default().into_iter().filter_map(task).collect();
    let garbled = tasks.iter().filter(|(_, text)| text.contains('\u{fffd}'));
    let garbled = Vec::from_iter(garbled.map(|(index, _)| index));
    if !garbled.is_empty() {
        remarks.warn(format!(
            "its list of tasks is not UTF-8, so these lack some letters: {}; save it as UTF-8",
            name_list(garbled)
        ));
    }
    tasks
}

fn read_lines(path: &Path) -> Result<Vec<Listed>> {
    let name = path.file_name().unwrap_or_default().display();
    let remedy = || format!("its meta/{name} cannot be read; fetch it again");
    let mut lines = Lines::open(path, "a line of JSON").with_context(remedy)?;
    let mut listed = Vec::new();
    while let Some(line) = lines.next_text().with_context(remedy)? {
        listed.push((format!("line {} of meta/{name}", lines.line_number()), from_json(&line)));
    }
    Ok(listed)
}

fn read_tables(folder: &Path, tables: &Path) -> Vec<Listed> {
    let mut listed = Vec::new();
    for file in parquet_files(folder, tables) {
        let name = file.strip_prefix(folder).unwrap_or(&file).display().to_string();
        match read_records(&file, |column| !column.starts_with("stats/"), None) {
            Ok(records) => {
                let rows = records.into_iter().zip(0..);
                listed
                    .extend(rows.map(|(record, row)| (format!("row {row} of {name}"), Ok(record))));
            }
            Err(cause) => listed.push((name, Err(anyhow!("{}", cause.root_cause())))),
        }
    }
    listed
}
