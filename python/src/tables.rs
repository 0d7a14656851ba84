//! A corpus's tables through Arrow's C stream interface, which hands over buffers as they are.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, Result, anyhow, bail};
use arrow_array::{
    BooleanArray, Int64Array, RecordBatch, RecordBatchIterator, StringArray,
    ffi_stream::FFI_ArrowArrayStream,
};
use arrow_schema::{ArrowError, Field, Schema, SchemaRef};
use arrow_select::filter::filter_record_batch;
use playtrace_schemas::{
    corpus::{
        Clip, Entry, Episode, LiveFile, Manifest, SelectedEpisodes, Step, Table, column, conform,
        read_batches,
    },
    document::Document,
};
use playtrace_storage::{Lease, Location, Selected};
use pyo3::{prelude::*, types::PyCapsule};

use crate::{detached, selection_from};

const SPAN_TASK: &str = "span_task";

/// The selected steps of a corpus or a subset, as they were when it was opened.
#[pyclass(frozen)]
pub struct Corpus(Arc<Snapshot>);

struct Snapshot {
    location: Location,
    selected: Selected,
    /// `None` if every row of every table is selected.
    episodes: Option<SelectedEpisodes>,
}

#[derive(Clone, Copy, PartialEq)]
enum TableKind {
    Episodes,
    Steps,
    Clips,
}

#[pyclass(frozen)]
pub struct Stream {
    snapshot: Arc<Snapshot>,
    kind: TableKind,
    schema: SchemaRef,
}

#[pymethods]
impl Corpus {
    /// `filters` is a selection, as JSON.
    #[new]
    fn open(py: Python, path: PathBuf, filters: &str) -> PyResult<Self> {
        detached(py, || {
            let selection = selection_from(filters)?;
            let corpus = playtrace_storage::Corpus::open(&path)?;
            let is_whole = corpus.subset.is_none() && selection.is_everything();
            let snapshot = |selected: Selected| {
                let location = corpus.location.clone();
                let find = |file: &LiveFile| location.verified(file);
                let episodes =
                    (!is_whole).then(|| SelectedEpisodes::read(&selected.manifest, find));
                Ok(Snapshot { episodes: episodes.transpose()?, location, selected })
            };
            let pool = rayon::ThreadPoolBuilder::new().build()?;
            Ok(Self(pool.install(|| corpus.read(&selection, snapshot))?.into()))
        })
    }

    /// The top-level `stats` are those of the selected steps.
    fn manifest(&self, py: Python) -> PyResult<String> {
        detached(py, || {
            let manifest = &self.0.selected.manifest;
            let pool = rayon::ThreadPoolBuilder::new().build()?;
            let totals = pool.install(|| manifest.totals_of_selected(|file| self.0.find(file)))?;
            Manifest { stats: totals.stats, ..manifest.clone() }.to_json()
        })
    }

    fn stream(&self, py: Python, table: &str, columns: Option<Vec<String>>) -> PyResult<Stream> {
        detached(py, || {
            let (kind, fields) = match table {
                "episodes" => (TableKind::Episodes, Episode::fields()),
                "steps" => (TableKind::Steps, Step::fields()),
                "clips" => (TableKind::Clips, Clip::fields()),
                _ => bail!("there is no table {table:?}; choose episodes, steps or clips"),
            };
            let fields = match columns {
                Some(names) => {
                    names.iter().map(|name| named(&fields, name)).collect::<Result<_>>()?
                }
                None => fields,
            };
            anyhow::ensure!(!fields.is_empty(), "no column is named; give some, or None for all");
            Ok(Stream { snapshot: self.0.clone(), kind, schema: Arc::new(Schema::new(fields)) })
        })
    }
}

fn named(fields: &[Field], name: &str) -> Result<Field> {
    fields.iter().find(|field| field.name() == name).cloned().with_context(|| {
        let names: Vec<&str> = fields.iter().map(|field| field.name().as_str()).collect();
        format!("there is no column {name:?}; choose from: {}", names.join(", "))
    })
}

#[pymethods]
impl Stream {
    /// One file is held at a time. The interface lets a requested schema be ignored.
    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        drop(requested_schema);
        let (snapshot, kind, schema) = (self.snapshot.clone(), self.kind, self.schema.clone());
        let manifest = &snapshot.selected.manifest;
        let files = match kind {
            TableKind::Clips => manifest.clips.iter().len(),
            _ => manifest.recordings.len(),
        };
        let batches =
            (0..files).flat_map(move |index| match snapshot.read_file(kind, index, &schema) {
                Ok(batches) => batches.into_iter().map(Ok).collect(),
                Err(cause) => vec![Err(ArrowError::ExternalError(anyhow!("{cause:#}").into()))],
            });
        let reader = RecordBatchIterator::new(batches, self.schema.clone());
        PyCapsule::new_with_value(
            py,
            FFI_ArrowArrayStream::new(Box::new(reader)),
            c"arrow_array_stream",
        )
    }
}

impl Snapshot {
    fn find(&self, file: &LiveFile) -> Result<Lease> {
        let location = &self.location;
        let is_gone = || location.manifest().is_ok_and(|now| now.files().all(|live| live != file));
        // A commit moves a table when it packs it, or retains it for a subset.
        let moved = || file.places().iter().find_map(|place| location.verified(place).ok());
        location.verified(file).or_else(|cause| moved().ok_or(cause)).map_err(
            |cause| match is_gone() {
                true => {
                    anyhow!(
                        "{} has changed since it was opened; open it again",
                        location.name().display()
                    )
                }
                false => cause,
            },
        )
    }

    /// Reads the selected rows of the table of clips, or of a table of the recording at `index`.
    fn read_file(
        &self,
        kind: TableKind,
        index: usize,
        schema: &SchemaRef,
    ) -> Result<Vec<RecordBatch>> {
        let Manifest { recordings, clips, .. } = &self.selected.manifest;
        let mut names: Vec<&str> = schema.fields().iter().map(|field| &**field.name()).collect();
        let (file, key_columns): (_, &[&str]) = match kind {
            TableKind::Episodes => (&recordings[index].episodes, &["episode_id"]),
            TableKind::Steps => (&recordings[index].steps, &["t_ns"]),
            TableKind::Clips => {
                (&clips.as_ref().context("it has no clips")?.file, &["episode_id", "anchor"])
            }
        };
        names.extend(key_columns);
        let mut batches = Vec::new();
        let mut first_row = 0;
        read_batches(&self.find(file)?, Some(&names), |stored| {
            let mut batch = conform(stored, schema)
                .with_context(|| format!("{} cannot be read; curate it again", file.path))?;
            let is_selected = match kind {
                TableKind::Steps => {
                    let entry = &recordings[index];
                    batch = self.with_saved_tasks(batch, column(stored, "t_ns")?, entry)?;
                    let rows = first_row..first_row + stored.num_rows() as u32;
                    first_row = rows.end;
                    entry
                        .selected
                        .is_some()
                        .then(|| rows.map(|row| entry.is_selected(row)).collect())
                }
                _ => self.selected_by_id(kind, stored)?,
            };
            batches.push(match is_selected {
                Some(rows) => filter_record_batch(&batch, &BooleanArray::from(rows))?,
                None => batch,
            });
            Ok(())
        })?;
        batches.retain(|batch| batch.num_rows() > 0);
        Ok(batches)
    }

    /// Returns whether each episode has a selected step, or whether each clip's event is in one.
    fn selected_by_id(&self, kind: TableKind, stored: &RecordBatch) -> Result<Option<Vec<bool>>> {
        let Some(episodes) = &self.episodes else { return Ok(None) };
        let ids =
            column::<StringArray>(stored, "episode_id")?.iter().map(Option::unwrap_or_default);
        if kind == TableKind::Episodes {
            return Ok(Some(ids.map(|id| episodes.has_episode(id)).collect()));
        }
        let anchors = column::<Int64Array>(stored, "anchor")?.values();
        Ok(Some(ids.zip(anchors).map(|(id, &step)| episodes.has_step(id, step as u32)).collect()))
    }

    /// Adds the spans' tasks that the table lacks, as it is older than version 5 or than they are.
    fn with_saved_tasks(
        &self,
        batch: RecordBatch,
        times: &Int64Array,
        entry: &Entry,
    ) -> Result<RecordBatch> {
        let corrections = &self.selected.corrections;
        let has_tasks = corrections.for_recording(&entry.id).iter().any(|line| line.task.is_some());
        let Some(position) = batch.schema().index_of(SPAN_TASK).ok().filter(|_| has_tasks) else {
            return Ok(batch);
        };
        let stored = column::<StringArray>(&batch, SPAN_TASK)?.iter().zip(times.values());
        let tasks = stored.map(|(task, &t_ns)| corrections.task_at(entry, t_ns).or(task));
        let mut columns = batch.columns().to_vec();
        columns[position] = Arc::new(tasks.collect::<StringArray>());
        Ok(RecordBatch::try_new(batch.schema(), columns)?)
    }
}
