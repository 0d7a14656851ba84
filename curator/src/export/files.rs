//! A data set's tables and videos. In v2.1 each episode has its own, and in v3 several share a pair.

use std::{ops::Range, path::PathBuf, sync::Arc};

use anyhow::{Context, Result};
use arrow_array::{
    ArrayRef, BooleanArray, Float32Array, Int64Array, RecordBatch, StringArray,
    builder::{BooleanBuilder, Float32Builder, ListBuilder},
};
use parquet::{arrow::ArrowWriter, basic::Compression, file::properties::WriterProperties};
use playtrace_media::{FrameDecoder, Splicer, Video};
use playtrace_schemas::corpus::{Entry, Episode, Step};

use super::{
    Export, Feature, Layout, Version, native,
    plan::{MAX_SECONDS, Piece, Plan},
    stats::{ByFeature, Stats},
};

pub const CHUNK: usize = 1000;
pub const COUNTERS: [&str; 4] = ["frame_index", "episode_index", "index", "task_index"];
const FRAMES_LOOKED_AT: usize = 16;
const PIXELS_APART: usize = 7;

/// One of LeRobot's episodes.
pub struct Written {
    pub source: Episode,
    /// The source's step that it starts at.
    pub first_step: u32,
    pub task_index: usize,
    /// Through the whole data set.
    pub rows: Range<usize>,
    pub file: usize,
    /// Within its video.
    pub first_frame: usize,
    pub stats: ByFeature,
}

pub struct Files<'a> {
    export: &'a Export,
    plan: &'a Plan<'a>,
    layout: &'a dyn Layout,
    open: Option<(Splicer, Option<ArrowWriter<fs_err::File>>)>,
    files: usize,
    tasks: std::collections::HashMap<String, usize>,
    written: Vec<Written>,
    frames_encoded: usize,
}

impl<'a> Files<'a> {
    pub fn new(export: &'a Export, plan: &'a Plan<'a>, layout: &'a dyn Layout) -> Self {
        let (open, files, tasks, written, frames_encoded) = Default::default();
        Self { export, plan, layout, open, files, tasks, written, frames_encoded }
    }

    pub fn add(
        &mut self,
        entry: &Entry,
        piece: &Piece,
        steps: &[Step],
        video: &Arc<Video>,
    ) -> Result<()> {
        let (rate, matrix) = (self.plan.rate, video.matrix());
        let room = MAX_SECONDS * rate.per_second() as usize;
        let fits =
            |(open, _): &(Splicer, _)| open.matrix == matrix && open.frames + steps.len() <= room;
        if self.export.version == Version::V2 || !self.open.as_ref().is_some_and(fits) {
            self.close()?;
            self.files += 1;
            self.open =
                Some((Splicer::create(&self.paths()?[1], self.plan.size, rate, matrix)?, None));
        }
        let (known, first) =
            (self.tasks.len(), self.written.last().map_or(0, |last| last.rows.end));
        let mut written = Written {
            source: piece.episode.clone(),
            first_step: steps.first().context("its table of steps is short")?.step,
            task_index: *self.tasks.entry(piece.episode.task.clone()).or_insert(known),
            rows: first..first + steps.len(),
            file: self.files - 1,
            first_frame: 0,
            stats: [(self.layout.camera(), colours(video, &piece.rows, self.plan)?)].into(),
        };
        let (batch, [path, _]) = (self.batch(entry, steps, &mut written)?, self.paths()?);
        let (splicer, table) = self.open.as_mut().expect("it was just opened");
        written.first_frame = splicer.frames;
        self.frames_encoded += splicer.add(video, piece.rows.clone())?;
        let table = match table {
            Some(table) => table,
            none => none.insert(table_at(&path, &batch)?),
        };
        // An episode to a row group, as LeRobot's own have.
        table
            .write(&batch)
            .and_then(|()| table.flush())
            .with_context(|| format!("cannot write {}", path.display()))?;
        self.written.push(written);
        Ok(())
    }

    /// Also returns the count of frames that were encoded again.
    pub fn finish(mut self) -> Result<(Vec<Written>, usize)> {
        self.close()?;
        Ok((self.written, self.frames_encoded))
    }

    fn close(&mut self) -> Result<()> {
        let Some((splicer, table)) = self.open.take() else { return Ok(()) };
        let cannot_write = || format!("cannot write into {}", self.export.out.display());
        table.map(ArrowWriter::close).transpose().with_context(cannot_write)?;
        splicer.finish()
    }

    /// Of the open table and video, as [`super::meta`]'s templates give them.
    fn paths(&self) -> Result<[PathBuf; 2]> {
        let (file, camera) = (self.files - 1, self.layout.camera());
        let chunk = format!("chunk-{:03}", file / CHUNK);
        let (name, videos) = match self.export.version {
            Version::V2 => (format!("episode_{file:06}"), format!("videos/{chunk}/{camera}")),
            Version::V3 => {
                (format!("file-{:03}", file % CHUNK), format!("videos/{camera}/{chunk}"))
            }
        };
        let [data, videos] = [format!("data/{chunk}"), videos].map(|it| self.export.out.join(it));
        [&data, &videos].into_iter().try_for_each(fs_err::create_dir_all)?;
        Ok([data.join(format!("{name}.parquet")), videos.join(format!("{name}.mp4"))])
    }

    fn batch(&self, entry: &Entry, steps: &[Step], written: &mut Written) -> Result<RecordBatch> {
        let rows = self.layout.rows(steps, entry)?;
        let mut columns: Vec<(&str, ArrayRef)> = Vec::new();
        let mut count = |name, vectors: &mut dyn Iterator<Item = Vec<f64>>| {
            let stats = written.stats.entry(name).or_default();
            stats.count = steps.len() as u64;
            vectors.for_each(|values| stats.sample(values));
        };
        for (at, feature) in self.layout.features().iter().enumerate() {
            let vectors = || rows.iter().map(|row| &row[at][..]);
            count(
                feature.name,
                &mut vectors().map(|values| values.iter().map(|&it| it.into()).collect()),
            );
            columns.push((feature.name, column(feature, vectors())));
        }
        let seconds =
            (0..steps.len()).map(|frame| frame as f64 / self.plan.rate.per_second() as f64);
        count("timestamp", &mut seconds.clone().map(|value| vec![value]));
        columns.push((
            "timestamp",
            Arc::new(Float32Array::from_iter_values(seconds.map(|it| it as f32))),
        ));
        let lines =
            [(0, 1), (self.written.len(), 0), (written.rows.start, 1), (written.task_index, 0)];
        for (name, (first, each)) in COUNTERS.into_iter().zip(lines) {
            let numbers = (0..steps.len()).map(|frame| (first + each * frame) as i64);
            count(name, &mut numbers.clone().map(|value| vec![value as f64]));
            columns.push((name, Arc::new(Int64Array::from_iter_values(numbers))));
        }
        let whole: Option<Vec<String>> =
            steps.iter().map(|step| self.layout.whole(step, entry)).collect();
        columns.extend(
            whole.map(|texts| (native::STEP, Arc::new(StringArray::from(texts)) as ArrayRef)),
        );
        Ok(RecordBatch::try_from_iter(columns)?)
    }
}

pub fn table_at(path: &std::path::Path, like: &RecordBatch) -> Result<ArrowWriter<fs_err::File>> {
    let properties =
        WriterProperties::builder().set_compression(Compression::ZSTD(Default::default()));
    Ok(ArrowWriter::try_new(fs_err::File::create(path)?, like.schema(), Some(properties.build()))?)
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
            vectors.for_each(|values| lists.append_value(values.iter().map(|&it| Some(it != 0.0))));
            Arc::new(lists.finish())
        }
        (_, false) => {
            let mut lists = ListBuilder::new(Float32Builder::new());
            vectors.for_each(|values| lists.append_value(values.iter().copied().map(Some)));
            Arc::new(lists.finish())
        }
    }
}

/// From 0 to 1, in a sample of the pixels of a few frames.
fn colours(video: &Arc<Video>, frames: &Range<usize>, plan: &Plan) -> Result<Stats> {
    let (mut stats, mut decoder) = (Stats::default(), FrameDecoder::default());
    for number in frames.clone().step_by(frames.len().div_ceil(FRAMES_LOOKED_AT)) {
        let lacks = || {
            format!("{} lacks frame {number}; curate its recording again", video.path().display())
        };
        let frame = video.frame(number).with_context(lacks)?;
        let rgb = decoder.decode(&frame)?.with_context(lacks)?.picture(plan.size)?.to_rgb();
        for pixel in rgb.as_chunks::<3>().0.iter().step_by(PIXELS_APART) {
            stats.sample(pixel.map(|level| f64::from(level) / 255.0));
        }
        stats.count += 1;
    }
    Ok(stats)
}
