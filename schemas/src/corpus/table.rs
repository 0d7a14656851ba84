//! Reads and writes rows as zstd-compressed Parquet, a batch at a time.

use std::{
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, bail};
use arrow_array::{RecordBatch, new_null_array};
use arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef};
use parquet::{
    arrow::{ArrowWriter, ProjectionMask, arrow_reader::ParquetRecordBatchReaderBuilder},
    basic::{Compression, ZstdLevel},
    file::properties::WriterProperties,
};
use serde::{Serialize, de::DeserializeOwned};

const BATCH_ROWS: usize = 1024;
/// About seven minutes of steps, which is what a writer holds in memory.
const ROW_GROUP_ROWS: usize = 8192;

pub trait Table: Serialize + DeserializeOwned {
    fn fields() -> Vec<Field>;
}

pub fn required(name: &str, data_type: DataType) -> Field {
    Field::new(name, data_type, false)
}

pub fn optional(name: &str, data_type: DataType) -> Field {
    Field::new(name, data_type, true)
}

pub struct TableWriter<T> {
    path: PathBuf,
    schema: SchemaRef,
    parquet: ArrowWriter<fs_err::File>,
    pending: Vec<T>,
}

impl<T: Table> TableWriter<T> {
    pub fn create(path: &Path) -> Result<Self> {
        Self::with_row_groups(path, ROW_GROUP_ROWS)
    }

    /// Creates a table whose row groups have up to `rows` rows, all of which it holds in memory.
    pub fn with_row_groups(path: &Path, rows: usize) -> Result<Self> {
        let schema = Arc::new(Schema::new(T::fields()));
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::try_new(3)?))
            .set_max_row_group_row_count(Some(rows))
            .build();
        let file = fs_err::File::create(path)?;
        let parquet = ArrowWriter::try_new(file, schema.clone(), Some(properties))?;
        Ok(Self { path: path.into(), schema, parquet, pending: Vec::new() })
    }

    pub fn push(&mut self, row: T) -> Result<()> {
        self.pending.push(row);
        if self.pending.len() == BATCH_ROWS {
            self.write_pending()?;
        }
        Ok(())
    }

    /// Appends rows that were read from another table of this kind, which may be of an older version.
    pub fn push_batch(&mut self, batch: &RecordBatch) -> Result<()> {
        if !self.pending.is_empty() {
            self.write_pending()?;
        }
        let batch = conform(batch, &self.schema)?;
        self.parquet.write(&batch).with_context(|| format!("cannot write {}", self.path.display()))
    }

    pub fn finish(mut self) -> Result<()> {
        self.write_pending()?;
        self.parquet.finish().with_context(|| format!("cannot write {}", self.path.display()))?;
        Ok(())
    }

    fn write_pending(&mut self) -> Result<()> {
        let batch = serde_arrow::to_record_batch(self.schema.fields(), &self.pending)?;
        self.pending.clear();
        self.parquet.write(&batch).with_context(|| format!("cannot write {}", self.path.display()))
    }
}

/// Calls `visit` with each row in turn.
pub fn read_table<T: Table>(path: &Path, visit: impl FnMut(T) -> Result<()>) -> Result<()> {
    read_columns(path, None, visit)
}

/// Like [`read_table`], but reads only the named columns.
pub fn read_columns<T: DeserializeOwned>(
    path: &Path,
    columns: Option<&[&str]>,
    visit: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    read_rows(path, columns, None, visit)
}

/// Like [`read_columns`], but reads only a range of rows.
pub fn read_rows<T: DeserializeOwned>(
    path: &Path,
    columns: Option<&[&str]>,
    rows: Option<Range<usize>>,
    mut visit: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    read_batch_range(path, columns, rows, |batch| {
        let rows: Vec<T> = serde_arrow::from_record_batch(batch).with_context(|| damaged(path))?;
        rows.into_iter().try_for_each(&mut visit)
    })
}

/// Calls `visit` with each Arrow batch, which is many times as fast as reading rows.
pub fn read_batches(
    path: &Path,
    columns: Option<&[&str]>,
    visit: impl FnMut(&RecordBatch) -> Result<()>,
) -> Result<()> {
    read_batch_range(path, columns, None, visit)
}

/// Returns a batch's column as an array of type `T`.
pub fn column<'a, T: 'static>(batch: &'a RecordBatch, name: &str) -> Result<&'a T> {
    let column = batch.column_by_name(name).and_then(|column| column.as_any().downcast_ref());
    column.with_context(|| format!("it lacks the column {name}"))
}

/// Gives a batch the columns of `schema`. An optional column that an older table lacks is null.
pub fn conform(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let column = |field: &FieldRef| match batch.column_by_name(field.name()) {
        Some(found) => Ok(found.clone()),
        None if field.is_nullable() => Ok(new_null_array(field.data_type(), batch.num_rows())),
        None => bail!("it lacks the column {}", field.name()),
    };
    let columns = schema.fields().iter().map(column).collect::<Result<_>>()?;
    Ok(RecordBatch::try_new(schema.clone(), columns)?)
}

fn read_batch_range(
    path: &Path,
    columns: Option<&[&str]>,
    rows: Option<Range<usize>>,
    mut visit: impl FnMut(&RecordBatch) -> Result<()>,
) -> Result<()> {
    let mut batches =
        ParquetRecordBatchReaderBuilder::try_new(fs_err::File::open(path)?.into_file())
            .and_then(|mut builder| {
                let mask = columns.map_or(ProjectionMask::all(), |names| {
                    ProjectionMask::columns(builder.parquet_schema(), names.iter().copied())
                });
                if let Some(rows) = rows {
                    builder = builder.with_offset(rows.start).with_limit(rows.len());
                }
                builder.with_projection(mask).with_batch_size(BATCH_ROWS).build()
            })
            .with_context(|| damaged(path))?;
    batches.try_for_each(|batch| visit(&batch.with_context(|| damaged(path))?))
}

fn damaged(path: &Path) -> String {
    format!("{} is damaged; curate its recording again", path.display())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Mode, corpus::Step};

    #[test]
    fn steps_round_trip_across_batches() {
        let step = |step: u32| Step {
            step,
            keys: vec!["KeyW".into(); step as usize % 3],
            mouse_dx: f64::from(step) / 3.0,
            mode: [None, Some(Mode::Gui), Some(Mode::Gameplay)][step as usize % 3],
            state: step.is_multiple_of(2).then(|| vec![Some(1.5), None]),
            ..Step::default()
        };
        let written: Vec<Step> = (0..BATCH_ROWS as u32 + 5).map(step).collect();
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut writer = TableWriter::create(file.path()).unwrap();
        written.iter().for_each(|step| writer.push(step.clone()).unwrap());
        writer.finish().unwrap();

        let mut read = Vec::new();
        read_table(file.path(), |step: Step| {
            read.push(step);
            Ok(())
        })
        .unwrap();
        assert_eq!(read, written);
    }
}
