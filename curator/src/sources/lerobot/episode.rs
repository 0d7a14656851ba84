//! Reads one episode of a data set as an input: its rows, then their times, then their frames.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result, ensure};
use playtrace_media::Video;
use playtrace_schemas::{
    Rate,
    corpus::{SourceDetails, Step, TaskChange, flag},
};

use super::{
    info::{Info, Version, file_in},
    layout::Layout,
    listing::Episode,
    rows::{self, Row, RowIndex, RowSpan},
    tables::numbers,
    timing::{Pairing, Timing},
    vectors::Vectors,
};
use crate::{
    sources::support::{
        READER_REVISION, id_from, name_list, paths::ensure_downloaded, stepped::Rows,
    },
    timeline::{Emit, Input, RepairLog, Source, SourceInfo},
};

pub const LEROBOT: &str = "lerobot";
/// This prefix starts the mark of an event that the source knows only by its task.
pub const TASK_EVENT: &str = "task:";
const VIDEOS_KEPT_OPEN: usize = 4;

/// What a data set's episodes share.
pub struct DataSet {
    pub folder: PathBuf,
    pub info: Info,
    pub vectors: Vectors,
    pub layout: Layout,
    pub layout_digest: String,
    /// Each task's text, by its `task_index`.
    pub tasks: BTreeMap<u64, String>,
    pub task_indices: HashMap<String, u64>,
    pub details: BTreeMap<u64, SourceDetails>,
    pub row_index: RowIndex,
    /// For each video that episodes share, where the last of them ends.
    pub video_ends_ns: HashMap<String, i64>,
    /// The last episode in a list that is cut off.
    pub torn_after: Option<u64>,
    /// The videos opened last. In v3 a file holds many episodes, and is indexed only once.
    pub videos: Mutex<VecDeque<(PathBuf, Arc<Video>)>>,
}

impl DataSet {
    fn video(&self, path: &Path) -> Result<Arc<Video>> {
        let videos = || self.videos.lock().expect("nothing panics while holding it");
        if let Some((_, video)) = videos().iter().find(|(open, _)| open == path) {
            return Ok(video.clone());
        }
        ensure_downloaded(path)?;
        let video = Video::open(path).context("its video cannot be read; fetch it again")?;
        let mut videos = videos();
        videos.truncate(VIDEOS_KEPT_OPEN - 1);
        videos.push_front((path.into(), video.clone()));
        Ok(video)
    }
}

pub struct EpisodeInput {
    pub set: Arc<DataSet>,
    pub episode: Episode,
}

/// An episode's rows, before they have frames.
struct Table<'a> {
    /// What messages call the files that the rows are in.
    file: String,
    rows: Vec<Row>,
    timing: Timing,
    /// `steps` and `tasks` have an entry for each row.
    steps: Vec<Step>,
    tasks: Vec<&'a str>,
}

impl Input for EpisodeInput {
    fn path(&self) -> &Path {
        &self.set.folder
    }

    fn section(&self) -> Option<String> {
        Some(format!("episode {}", self.episode.index))
    }

    fn cache_key(&self) -> String {
        let Self { set, episode } = self;
        // Only the episode's own tasks count, as others are added while the data set grows.
        let tasks = Vec::from_iter(episode.tasks.iter().map(|task| set.task_indices.get(task)));
        let layout = &set.layout_digest;
        format!("episode {:09} {READER_REVISION} {layout} {episode:?} {tasks:?}", episode.index)
    }

    fn files(&self) -> Result<Vec<PathBuf>> {
        let data = self.row_spans()?.into_iter().map(|span| span.file);
        Ok(data.chain(self.video_path()?).collect())
    }

    fn open(
        &self,
        rate: Option<Rate>,
        repairs: &mut RepairLog,
    ) -> Result<(SourceInfo, Source<'_>)> {
        let Self { set, episode } = self;
        let table = self.read_table(repairs)?;
        // The id hashes only what stays fixed as the data set grows and its videos arrive.
        let last_listed_task = episode.tasks.last().map_or("", String::as_str);
        let identity =
            serde_json::to_vec(&(set.info.kind(), episode.index, last_listed_task, &table.rows))?;
        let id = format!("{}-{:06}", id_from(LEROBOT, &identity), episode.index);
        let rate = rate.unwrap_or(table.timing.rate);
        // The keys of the authors' layouts are worked back through their own game's profile.
        let own_game = episode.game.as_ref().filter(|_| !set.layout.is_gamewam());
        let changes = (1..table.rows.len()).filter(|&row| table.changes_task_at(row));
        let change =
            |row: usize| TaskChange { t_ns: table.steps[row].t_ns, task: table.tasks[row].into() };
        let info = SourceInfo {
            game: own_game.unwrap_or(&set.layout.game).clone(),
            tester: episode.tester.clone().unwrap_or_default(),
            task: table.tasks[0].into(),
            task_changes: changes.map(change).collect(),
            has_video: self.video_path()?.is_some(),
            video_name: episode.video.clone(),
            details: set.details.get(&episode.index).cloned().unwrap_or_default(),
            state_slots: set.layout.state_slots.clone(),
            pad_slots: set.layout.pad_slots.clone(),
            ..SourceInfo::new(LEROBOT, id, rate)
        };
        Ok((info, Box::new(move |repairs, emit| self.emit(table, rate, repairs, emit))))
    }
}

impl EpisodeInput {
    fn row_spans(&self) -> Result<Vec<RowSpan>> {
        let listed_file = file_in(&self.set.folder, &self.episode.data)?;
        self.set.row_index.spans_of(&self.episode, &listed_file)
    }

    fn video_path(&self) -> Result<Option<PathBuf>> {
        let path = self.episode.video.as_ref().map(|name| file_in(&self.set.folder, name));
        Ok(path.transpose()?.filter(|path| path.is_file()))
    }

    fn read_table(&self, repairs: &mut RepairLog) -> Result<Table<'_>> {
        let Self { set, episode } = self;
        let spans = self.row_spans()?;
        let files = spans.iter().filter_map(|span| span.file.strip_prefix(&set.folder).ok());
        let file = name_list(files.map(Path::display));
        let rows = rows::read(episode.index, &spans, &set.vectors)?;
        ensure!(!rows.is_empty(), "{file} has lost its rows; fetch it again");
        let absent = episode.length.unwrap_or(0).saturating_sub(rows.len());
        repairs.count_loss(
            "listed_row_absent",
            absent,
            format!("{file} is short; listed rows missing"),
        );
        if set.info.version()? == Version::V2 && file != episode.data {
            let explanation = format!(
                "its rows are in {file} and not in {}, so its video may be another episode's; rows in doubt",
                episode.data
            );
            repairs.count_loss("row_in_other_file", rows.len(), explanation);
        }
        let timing = Timing::from_rows(&rows, set.info.fps, &file, repairs)?;
        let steps = set.layout.steps(&rows, &timing).with_context(|| format!("in {file}"))?;

        let with_flag =
            rows.iter().zip(&steps).filter(|(_, step)| step.has_flag(flag::MISSING_INPUT));
        let without_action = with_flag.filter(|(row, _)| row.step_json.is_none()).count();
        let explanation =
            format!("{file} has actions that are null or not numbers; steps with no input");
        repairs.count_loss(flag::MISSING_INPUT, without_action, explanation);
        let is_misshapen =
            |row: &&Row| ![0, set.layout.state_slots.len()].contains(&numbers(&row.state).len());
        let explanation =
            format!("{file} has states of another length than is declared; rows in doubt");
        repairs.count_loss(
            "misshapen_state",
            rows.iter().filter(is_misshapen).count(),
            explanation,
        );
        let tasks = self.tasks_of(&rows, &file, repairs)?;
        Ok(Table { file, rows, timing, steps, tasks })
    }

    /// Returns each row's task, by its `task_index` or else as the episode's first.
    fn tasks_of(&self, rows: &[Row], file: &str, repairs: &mut RepairLog) -> Result<Vec<&str>> {
        let Self { set, episode } = self;
        let tasks: Vec<_> = rows.iter().map(|row| set.tasks.get(&row.task_index?)).collect();
        let list = set.info.version()?.tasks_file();
        if rows.iter().any(|row| row.task_index.is_some()) {
            let explanation = format!(
                "{list} cannot be read, or lacks a task_index of {file}; rows given the episode's first task"
            );
            let unknown = tasks.iter().filter(|task| task.is_none()).count();
            repairs.count_loss("unknown_task", unknown, explanation);
        }
        let listed = &episode.tasks;
        let unlisted =
            tasks.iter().flatten().filter(|task| !listed.is_empty() && !listed.contains(task));
        let explanation = format!(
            "the task_index in {file} gives a task of {list} that the episode does not list; rows in doubt"
        );
        repairs.count_loss("unlisted_task", unlisted.count(), explanation);
        Ok(tasks.iter().map(|task| task.or(listed.first()).map_or("", String::as_str)).collect())
    }

    fn emit(
        &self,
        mut table: Table,
        rate: Rate,
        repairs: &mut RepairLog,
        emit: &mut Emit,
    ) -> Result<()> {
        let Self { set, episode } = self;
        if let Some(row) =
            rows::frame_indices(&table.rows).position(|index| Some(index) == episode.anchor)
        {
            table.steps[row].marks.push(format!("{TASK_EVENT}{}", table.tasks[row]));
        }
        let cameras = set.info.features.values().filter(|feature| feature.dtype == "video");
        repairs.count("camera_unused", cameras.count().saturating_sub(1));
        repairs.count("torn_last_line", (set.torn_after == Some(episode.index)).into());

        let video = self.video_path()?.map(|path| set.video(&path)).transpose()?;
        let listed_end_ns = episode.video.as_ref().and_then(|name| set.video_ends_ns.get(name));
        let pair = |video| {
            Pairing::by_timestamp(&table.timing, video, episode, listed_end_ns.copied(), repairs)
        };
        let pairing = video.as_ref().map(pair).transpose()?;
        let follows_gap =
            table.timing.find_gaps(&table.rows, pairing.as_ref(), &table.file, repairs);
        let mut episode_lengths = Vec::new();
        let mut first = 0;
        for (row, follows_gap) in follows_gap.into_iter().enumerate() {
            if follows_gap || table.changes_task_at(row) {
                episode_lengths.push(row - first);
                first = row;
            }
            // A row that came late is still the very next step.
            let since_first_ns = table.timing.rate.start_ns((row - first) as i64);
            table.steps[row].t_ns = table.steps[first].t_ns + since_first_ns;
        }
        episode_lengths.push(table.rows.len() - first);
        let rows = Rows {
            steps: table.steps,
            episode_lengths,
            rate: table.timing.rate,
            frames: pairing.zip(video).map(|(pairing, video)| pairing.frames(&video)),
            video_name: episode.video.clone().unwrap_or_default(),
        };
        rows.emit_at(rate, repairs, emit)
    }
}

impl Table<'_> {
    fn changes_task_at(&self, row: usize) -> bool {
        row > 0 && self.tasks[row] != self.tasks[row - 1]
    }
}
