//! A corpus's tables through Arrow's C stream interface, which hands over buffers as they are.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, Result, anyhow, bail};
use arrow_array::{
    RecordBatch, RecordBatchIterator, ffi_stream::FFI_ArrowArrayStream, new_null_array,
};
use arrow_schema::{ArrowError, Field, FieldRef, Schema, SchemaRef};
use playtrace_schemas::{
    corpus::{Clip, Episode, LiveFile, Manifest, Step, Table, read_batches},
    document::Document,
};
use playtrace_storage::Location;
use pyo3::{prelude::*, types::PyCapsule};

use crate::detached;

#[pyclass(frozen)]
pub struct Corpus {
    location: Location,
    manifest: Manifest,
}

#[pyclass(frozen)]
pub struct Stream {
    location: Location,
    files: Vec<LiveFile>,
    schema: SchemaRef,
}

#[pymethods]
impl Corpus {
    #[new]
    fn open(py: Python, path: PathBuf) -> PyResult<Self> {
        detached(py, || {
            let location = Location::open(&path)?;
            Ok(Self { manifest: location.manifest()?, location })
        })
    }

    fn manifest(&self, py: Python) -> PyResult<String> {
        detached(py, || self.manifest.to_json())
    }

    fn stream(&self, py: Python, table: &str, columns: Option<Vec<String>>) -> PyResult<Stream> {
        detached(py, || {
            let entries = self.manifest.recordings.iter();
            let (fields, files): (_, Vec<&LiveFile>) = match table {
                "episodes" => (Episode::fields(), entries.map(|entry| &entry.episodes).collect()),
                "steps" => (Step::fields(), entries.map(|entry| &entry.steps).collect()),
                "clips" => {
                    (Clip::fields(), self.manifest.clips.iter().map(|clips| &clips.file).collect())
                }
                _ => bail!("there is no table {table:?}; choose episodes, steps or clips"),
            };
            let fields = match columns {
                Some(names) => {
                    names.iter().map(|name| named(&fields, name)).collect::<Result<_>>()?
                }
                None => fields,
            };
            anyhow::ensure!(!fields.is_empty(), "no column is named; give some, or None for all");
            let files = files.into_iter().cloned().collect();
            Ok(Stream {
                location: self.location.clone(),
                files,
                schema: Arc::new(Schema::new(fields)),
            })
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
        let location = self.location.clone();
        let schema = self.schema.clone();
        let batches = self.files.clone().into_iter().flat_map(move |file| {
            match read_file(&location, &file, &schema) {
                Ok(batches) => batches.into_iter().map(Ok).collect(),
                Err(cause) => vec![Err(ArrowError::ExternalError(anyhow!("{cause:#}").into()))],
            }
        });
        let reader = RecordBatchIterator::new(batches, self.schema.clone());
        PyCapsule::new_with_value(
            py,
            FFI_ArrowArrayStream::new(Box::new(reader)),
            c"arrow_array_stream",
        )
    }
}

fn read_file(location: &Location, file: &LiveFile, schema: &SchemaRef) -> Result<Vec<RecordBatch>> {
    let names: Vec<&str> = schema.fields().iter().map(|field| field.name().as_str()).collect();
    let mut batches = Vec::new();
    let is_gone = || location.manifest().is_ok_and(|now| now.files().all(|live| live != file));
    let path = location.verified(file).map_err(|cause| match is_gone() {
        true => {
            anyhow!("{} has changed since it was opened; open it again", location.name().display())
        }
        false => cause,
    });
    read_batches(&path?, Some(&names), |batch| {
        // A table of an older version lacks the optional columns that were added since.
        let column = |field: &FieldRef| match batch.column_by_name(field.name()) {
            Some(found) => Ok(found.clone()),
            None if field.is_nullable() => Ok(new_null_array(field.data_type(), batch.num_rows())),
            None => bail!("{} lacks {}; curate it again", file.path, field.name()),
        };
        let columns = schema.fields().iter().map(column).collect::<Result<_>>()?;
        batches.push(RecordBatch::try_new(schema.clone(), columns)?);
        Ok(())
    })?;
    Ok(batches)
}
