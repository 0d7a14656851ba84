//! A data set's lists of episodes and of tasks. A damaged line or file costs only what it lists.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow};
use playtrace_schemas::SECOND_NS;
use serde_json::Value;
use walkdir::WalkDir;

use super::{
    INFO, file_in,
    info::{Info, Version},
    tables::{Record, read_records},
};
use crate::sources::{
    discover::Remarks,
    lines::{Lines, from_json},
    name_list,
    paths::{has_extension, is_hidden},
};

/// An episode as its list describes it. Paths are relative to the data set.
#[derive(Debug)]
pub struct Episode {
    pub index: u64,
    /// Every task that its rows or their annotations name.
    pub tasks: Vec<String>,
    pub length: Option<usize>,
    /// Only our own exports have these two.
    pub game: Option<String>,
    pub tester: Option<String>,
    /// The frame at which the event that it was cut for happens.
    pub anchor: Option<u64>,
    pub data: String,
    pub video: Option<String>,
    /// Its span of a video that it shares with other episodes.
    pub from_ns: i64,
    pub to_ns: Option<i64>,
}

#[derive(Default)]
pub struct Listing {
    /// In order of index.
    pub episodes: Vec<Episode>,
    /// By `task_index`.
    pub tasks: BTreeMap<u64, String>,
    /// Whether the end of the list of episodes is cut off, as a crash of its writer leaves it.
    pub is_torn: bool,
}

/// Where a record is, for messages, and its content.
type Listed = (String, Result<Record>);

impl Listing {
    pub fn read(
        folder: &Path,
        info: &Info,
        camera: Option<&str>,
        remarks: &mut Remarks,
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
        let (mut by_index, mut repeated) = (BTreeMap::new(), Vec::new());
        for (place, record) in listed {
            match record.and_then(|record| episode(&record, info, camera)) {
                Ok(episode) => repeated.extend(by_index.insert(episode.index, episode)),
                Err(cause) => remarks.fail(cause.context(format!(
                    "the episodes of {place} are left out; fetch that file again"
                ))),
            }
        }
        if !repeated.is_empty() {
            let indices = name_list(repeated.iter().map(|episode| episode.index));
            remarks.warn(format!("the last entry is used for each episode that is listed twice, which are numbers {indices}"));
        }
        listing.episodes = by_index.into_values().collect();
        listing.tasks = read_tasks(folder, version, remarks);
        Ok(listing)
    }
}

fn episode(record: &Record, info: &Info, camera: Option<&str>) -> Result<Episode> {
    let number = |name: &str| record.get(name).and_then(whole_number);
    let text = |name: &str| record.get(name).and_then(Value::as_str).map(String::from);
    let index = number("episode_index").context("it has no episode_index")?;
    let of_video = format!("videos/{}", camera.unwrap_or_default());
    let path = |template: &str, files: &str| {
        let chunk = index / info.chunks_size.unwrap_or(1000).max(1);
        let value_of = |name: &str| match name {
            "episode_index" => Some(index.to_string()),
            "episode_chunk" => Some(chunk.to_string()),
            "video_key" => camera.map(String::from),
            name => number(&format!("{files}/{name}")).map(|number| number.to_string()),
        };
        filled(template, value_of).with_context(|| {
            format!("episode {index} lacks what the path {template} of {INFO} needs")
        })
    };
    let time_ns = |end: &str| {
        let seconds = record.get(&format!("{of_video}/{end}_timestamp"))?.as_f64()?;
        Some((seconds.clamp(0.0, super::LATEST_SECOND) * SECOND_NS as f64) as i64)
    };
    let tasks = match record.get("tasks") {
        Some(Value::Array(tasks)) => &tasks[..],
        _ => &[],
    };
    let from_ns = time_ns("from").unwrap_or(0);
    let video = info.video_path.as_ref().filter(|_| camera.is_some());
    Ok(Episode {
        index,
        tasks: tasks.iter().map(|task| task.as_str().unwrap_or_default().into()).collect(),
        length: number("length").map(|length| length as usize),
        game: text("playtrace/game"),
        tester: text("playtrace/tester"),
        anchor: number("event_anchor_frame_idx_in_clip"),
        data: path(&info.data_path, "data")?,
        video: video.map(|template| path(template, &of_video)).transpose()?,
        from_ns,
        to_ns: time_ns("to").filter(|&to_ns| to_ns > from_ns),
    })
}

/// pandas turns a column of integers into floats once any row lacks a value.
/// An index is declared with the shape `[1]`, and some writers store it so.
pub fn whole_number(value: &Value) -> Option<u64> {
    let value = value.get(0).unwrap_or(value);
    let float = || value.as_f64().filter(|number| *number >= 0.0 && number.fract() == 0.0);
    value.as_u64().or_else(|| float().map(|number| number as u64))
}

/// Fills in fields such as `{video_key}` and `{episode_index:06d}`.
pub fn filled(template: &str, value_of: impl Fn(&str) -> Option<String>) -> Option<String> {
    let mut parts = template.split('{');
    let mut path = parts.next()?.to_owned();
    for part in parts {
        let (field, rest) = part.split_once('}')?;
        let (name, format) = field.split_once(':').unwrap_or((field, ""));
        let width = usize::from(format.trim_end_matches('d').parse::<u8>().unwrap_or(0));
        path += &format!("{:0>width$}{rest}", value_of(name)?);
    }
    Some(path)
}

/// A task that cannot be read is reported by each episode that needs it.
fn read_tasks(folder: &Path, version: Version, remarks: &mut Remarks) -> BTreeMap<u64, String> {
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
    let garbled: Vec<u64> = tasks
        .iter()
        .filter(|(_, text)| text.contains('\u{fffd}'))
        .map(|(&index, _)| index)
        .collect();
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
        listed.push((format!("line {} of meta/{name}", lines.number()), from_json(&line)));
    }
    Ok(listed)
}

fn read_tables(folder: &Path, tables: &Path) -> Vec<Listed> {
    let mut listed = Vec::new();
    for file in parquet_files(folder, tables) {
        let name = file.strip_prefix(folder).unwrap_or(&file).display().to_string();
        match read_records(&file, |column| !column.starts_with("stats/"), None) {
            Ok(records) => {
                let rows = records.into_iter().enumerate();
                listed.extend(rows.map(|(row, it)| (format!("row {row} of {name}"), Ok(it))));
            }
            Err(cause) => listed.push((name, Err(anyhow!("{}", cause.root_cause())))),
        }
    }
    listed
}

/// Those below `within` that do not link out of the data set's `folder`, in order of name.
pub fn parquet_files(folder: &Path, within: &Path) -> Vec<PathBuf> {
    let entries = WalkDir::new(within).follow_links(true).sort_by_file_name().into_iter().flatten();
    let tables = entries.map(|entry| entry.into_path());
    tables
        .filter(|path| has_extension(path, "parquet") && !is_hidden(path))
        .filter_map(|path| file_in(folder, path.strip_prefix(folder).ok()?.to_str()?).ok())
        .collect()
}
