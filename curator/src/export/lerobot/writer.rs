//! Writes the tables and videos. In v2.1 each episode has its own, and in v3 several share a pair.

use std::{
    collections::HashMap,
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};
use arrow_array::{
    ArrayRef, BooleanArray, Float32Array, Int64Array, RecordBatch, StringArray,
    builder::{BooleanBuilder, Float32Builder, ListBuilder},
};
use arrow_schema::SchemaRef;
use parquet::{arrow::ArrowWriter, basic::Compression, file::properties::WriterProperties};
use playtrace_media::{FrameDecoder, Splicer, Video};
use playtrace_schemas::corpus::{Entry, Episode, Step};

use super::{
    layout::{Feature, Layout},
    plan::{LeRobotVersion, MAX_SECONDS, Piece, Plan},
    stats::{ByFeature, Stats},
};
use crate::sources::lerobot::raw::STEP_COLUMN;

pub const FILES_PER_CHUNK: usize = 1000;
pub const INDEX_COLUMNS: [&str; 4] = ["frame_index", "episode_index", "index", "task_index"];
/// An episode's colour statistics come from this many frames, and every so many of their pixels.
const SAMPLED_FRAMES: usize = 16;
const PIXEL_STRIDE: usize = 7;

/// One of LeRobot's episodes, once its rows and frames are written.
pub struct WrittenEpisode {
    pub source: Episode,
    /// The step of `source` that this episode starts at.
    pub first_step: u32,
    /// The tasks of its rows, each after its index, in the order in which they first occur.
    pub tasks: Vec<(usize, String)>,
    /// The rows are counted through the whole data set.
    pub rows: Range<usize>,
    pub file: usize,
    /// The frames are counted within the video file.
    pub first_frame: usize,
    pub stats: ByFeature,
}

pub struct DataWriter<'a> {
    plan: &'a Plan<'a>,
    layout: &'a dyn Layout,
    /// The current video, and its table once that has a row.
    open: Option<(Splicer, Option<ArrowWriter<fs_err::File>>)>,
    files: usize,
    tasks: HashMap<String, usize>,
    written: Vec<WrittenEpisode>,
    frames_encoded: usize,
}

impl<'a> DataWriter<'a> {
    pub fn new(plan: &'a Plan<'a>, layout: &'a dyn Layout) -> Self {
        let tasks = HashMap::new();
        Self { plan, layout, open: None, files: 0, tasks, written: Vec::new(), frames_encoded: 0 }
    }

    pub fn add(
        &mut self,
        entry: &Entry,
        piece: &Piece,
        steps: &[Step],
        video: &Arc<Video>,
    ) -> Result<()> {
        let Plan { rate, size, export, .. } = *self.plan;
        let matrix = video.matrix();
        let room = MAX_SECONDS * rate.per_second() as usize;
        let fits =
            |(open, _): &(Splicer, _)| open.matrix == matrix && open.frames + steps.len() <= room;
        if export.version == LeRobotVersion::V2 || !self.open.as_ref().is_some_and(fits) {
            self.close()?;
            self.files += 1;
            let [_, video_path] = self.paths()?;
            self.open = Some((Splicer::create(&video_path, size, rate, matrix)?, None));
        }
        let first_row = self.written.last().map_or(0, |last| last.rows.end);
        let mut written = WrittenEpisode {
            source: piece.episode.clone(),
            first_step: steps.first().context("its table of steps is short")?.step,
            tasks: Vec::new(),
            rows: first_row..first_row + steps.len(),
            file: self.files - 1,
            first_frame: 0,
            stats: [(self.layout.camera(), colour_stats(video, &piece.rows, self.plan)?)].into(),
        };
        let task_indices = self.index_tasks(steps, &mut written);
        let batch = self.batch(entry, steps, task_indices, &mut written)?;
        let [path, _] = self.paths()?;
        let (splicer, table) = self.open.as_mut().expect("it was just opened");
        written.first_frame = splicer.frames;
        self.frames_encoded += splicer.add(video, piece.rows.clone())?;
        let table = match table {
            Some(table) => table,
            none => none.insert(create_table(&path, batch.schema())?),
        };
        // Each episode is one row group, as in LeRobot's own files.
        let flushed = table.write(&batch).and_then(|()| table.flush());
        flushed.with_context(|| format!("cannot write {}", path.display()))?;
        self.written.push(written);
        Ok(())
    }

    /// Returns the episodes, and the count of frames that were encoded again.
    pub fn finish(mut self) -> Result<(Vec<WrittenEpisode>, usize)> {
        self.close()?;
        Ok((self.written, self.frames_encoded))
    }

    /// Returns the index of each step's task, which is its span's if it has one, and lists the tasks.
    fn index_tasks(&mut self, steps: &[Step], written: &mut WrittenEpisode) -> Vec<usize> {
        let mut indices = Vec::new();
        for span in steps.chunk_by(|one, other| one.span_task == other.span_task) {
            let task = span[0].span_task.as_ref().unwrap_or(&written.source.task);
            let next_index = self.tasks.len();
            let index = *self.tasks.entry(task.clone()).or_insert(next_index);
            if written.tasks.iter().all(|(listed, _)| *listed != index) {
                written.tasks.push((index, task.clone()));
            }
            indices.resize(indices.len() + span.len(), index);
        }
        indices
    }

    fn close(&mut self) -> Result<()> {
        let Some((splicer, table)) = self.open.take() else { return Ok(()) };
        let cannot_write = || format!("cannot write into {}", self.plan.export.out.display());
        table.map(ArrowWriter::close).transpose().with_context(cannot_write)?;
        splicer.finish()
    }

    /// Returns the paths of the current table and video, as the templates of `info.json` give them.
    fn paths(&self) -> Result<[PathBuf; 2]> {
        let export = self.plan.export;
        let file = self.files - 1;
        let camera = self.layout.camera();
        let chunk = format!("chunk-{:03}", file / FILES_PER_CHUNK);
        let (name, videos) = match export.version {
            LeRobotVersion::V2 => {
                (format!("episode_{file:06}"), format!("videos/{chunk}/{camera}"))
            }
            LeRobotVersion::V3 => {
                (format!("file-{:03}", file % FILES_PER_CHUNK), format!("videos/{camera}/{chunk}"))
            }
        };
        let [data, videos] = [format!("data/{chunk}"), videos].map(|name| export.out.join(name));
        [&data, &videos].into_iter().try_for_each(fs_err::create_dir_all)?;
        Ok([data.join(format!("{name}.parquet")), videos.join(format!("{name}.mp4"))])
    }

    fn batch(
        &self,
        entry: &Entry,
        steps: &[Step],
        task_indices: Vec<usize>,
        written: &mut WrittenEpisode,
    ) -> Result<RecordBatch> {
        let rows = self.layout.rows(steps, entry)?;
        let mut columns: Vec<(&str, ArrayRef)> = Vec::new();
        let mut add_stats = |name, vectors: &mut dyn Iterator<Item = Vec<f64>>| {
            let stats = written.stats.entry(name).or_default();
            stats.count = steps.len() as u64;
            vectors.for_each(|values| stats.sample(values));
        };
        for (index, feature) in self.layout.features().iter().enumerate() {
            let vectors = || rows.iter().map(|row| &row[index][..]);
            let widened = |values: &[f32]| values.iter().copied().map(f64::from).collect();
            add_stats(feature.name, &mut vectors().map(widened));
            columns.push((feature.name, column(feature, vectors())));
        }
        let seconds =
            (0..steps.len()).map(|frame| frame as f64 / self.plan.rate.per_second() as f64);
        add_stats("timestamp", &mut seconds.clone().map(|value| vec![value]));
        let timestamps = Float32Array::from_iter_values(seconds.map(|value| value as f32));
        columns.push(("timestamp", Arc::new(timestamps)));
        let indices = [
            (0..steps.len()).collect(),
            vec![self.written.len(); steps.len()],
            written.rows.clone().collect(),
            task_indices,
        ];
        for (name, numbers) in INDEX_COLUMNS.into_iter().zip(indices) {
            let numbers = numbers.iter().map(|&number| number as i64);
            add_stats(name, &mut numbers.clone().map(|value| vec![value as f64]));
            columns.push((name, Arc::new(Int64Array::from_iter_values(numbers))));
        }
        let json = steps.iter().map(|step| self.layout.step_json(step, entry));
        if let Some(json) = json.collect::<Option<Vec<_>>>() {
            columns.push((STEP_COLUMN, Arc::new(StringArray::from(json))));
        }
        Ok(RecordBatch::try_from_iter(columns)?)
    }
}

pub fn create_table(path: &Path, schema: SchemaRef) -> Result<ArrowWriter<fs_err::File>> {
    let properties =
        WriterProperties::builder().set_compression(Compression::ZSTD(Default::default()));
    Ok(ArrowWriter::try_new(fs_err::File::create(path)?, schema, Some(properties.build()))?)
}

/// A vector of one element is stored as a scalar.
fn column<'a>(feature: &Feature, vectors: impl Iterator<Item = &'a [f32]>) -> ArrayRef {
    match (feature.names.len(), feature.is_bool) {
        (1, true) => {
            Arc::new(BooleanArray::from_iter(vectors.map(|values| Some(values[0] != 0.0))))
        }
        (1, false) => Arc::new(Float32Array::from_iter_values(vectors.map(|values| values[0]))),
        (_, true) => {
            let mut lists = ListBuilder::new(BooleanBuilder::new());
            vectors.for_each(|values| lists.append_value(values.iter().map(|&x| Some(x != 0.0))));
            Arc::new(lists.finish())
        }
        (_, false) => {
            let mut lists = ListBuilder::new(Float32Builder::new());
            vectors.for_each(|values| lists.append_value(values.iter().copied().map(Some)));
            Arc::new(lists.finish())
        }
    }
}

/// Measures the colours, from 0 to 1, in a sample of the pixels of a few frames.
fn colour_stats(video: &Arc<Video>, frames: &Range<usize>, plan: &Plan) -> Result<Stats> {
    let mut stats = Stats::default();
    let mut decoder = FrameDecoder::default();
    for number in frames.clone().step_by(frames.len().div_ceil(SAMPLED_FRAMES)) {
        let lacks = || {
            format!("{} lacks frame {number}; curate its recording again", video.path().display())
        };
        let frame = video.frame(number).with_context(lacks)?;
        let rgb = decoder.decode(&frame)?.with_context(lacks)?.picture(plan.size)?.to_rgb();
        for pixel in rgb.as_chunks::<3>().0.iter().step_by(PIXEL_STRIDE) {
            stats.sample(pixel.map(|level| f64::from(level) / 255.0));
        }
        stats.count += 1;
    }
    Ok(stats)
}
