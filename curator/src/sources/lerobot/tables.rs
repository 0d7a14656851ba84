//! Reading a data set's Parquet files, within the limits on memory.

use std::{ops::Range, path::Path};

use anyhow::{Context, Result, ensure};
use arrow_array::RecordBatchReader;
use parquet::{
    arrow::{ProjectionMask, arrow_reader::ParquetRecordBatchReaderBuilder},
    file::metadata::ParquetMetaData,
};
use playtrace_schemas::limits::{TABLE_BYTES, TABLE_ROWS};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::sources::paths::ensure_downloaded;

/// A row of a table, or a line of a list.
pub type Record = Map<String, Value>;

pub fn read_records(
    path: &Path,
    is_wanted: impl Fn(&str) -> bool,
    rows: Option<Range<usize>>,
) -> Result<Vec<Record>> {
    let mut records = Vec::new();
    for_each_row(path, is_wanted, rows, TABLE_ROWS, |record| records.push(record))?;
    Ok(records)
}

/// With no `rows`, it reads them all.
pub fn for_each_row<T: DeserializeOwned>(
    path: &Path,
    is_wanted: impl Fn(&str) -> bool,
    rows: Option<Range<usize>>,
    max_rows: usize,
    mut take: impl FnMut(T),
) -> Result<()> {
    ensure_downloaded(path)?;
    let read = || -> Result<_> {
        let mut builder =
            ParquetRecordBatchReaderBuilder::try_new(fs_err::File::open(path)?.into_file())?;
        let fields = builder.schema().fields().iter().enumerate();
        let wanted = fields.filter(|(_, field)| is_wanted(field.name())).map(|(index, _)| index);
        let mask = ProjectionMask::roots(builder.parquet_schema(), wanted);
        check_size(builder.metadata(), &mask, rows.as_ref(), max_rows)?;
        if let Some(rows) = rows {
            // Episodes share a file, so the groups of rows before this one's are not even opened.
            let ends = builder.metadata().row_groups().iter().scan(0, |end, group| {
                *end += group.num_rows() as usize;
                Some(*end)
            });
            let before: Vec<usize> = ends.take_while(|&end| end <= rows.start).collect();
            let groups = (before.len()..builder.metadata().num_row_groups()).collect();
            let offset = rows.start - before.last().unwrap_or(&0);
            builder = builder.with_row_groups(groups).with_offset(offset).with_limit(rows.len());
        }
        let batches = builder.with_projection(mask).build()?;
        ensure!(!batches.schema().fields().is_empty(), "it lacks LeRobot's columns");
        for batch in batches {
            serde_arrow::from_record_batch::<Vec<T>>(&batch?)?.into_iter().for_each(&mut take);
        }
        Ok(())
    };
    // The library panics on some damaged footers.
    crate::guarded(read)
        .with_context(|| format!("{} cannot be read; fetch it again", path.display()))
}

/// From the footer alone, since a few bytes can stand for any number of equal rows.
fn check_size(
    table: &ParquetMetaData,
    wanted: &ProjectionMask,
    rows: Option<&Range<usize>>,
    max_rows: usize,
) -> Result<()> {
    let groups = table.row_groups();
    let stored =
        groups.iter().map(|group| group.num_rows() as usize).fold(0, usize::saturating_add);
    let count = rows.map_or(stored, |rows| rows.len().min(stored));
    ensure!(count <= max_rows, "it has {count} rows to read at once, and the limit is {max_rows}");
    let bytes = groups
        .iter()
        .flat_map(|group| group.columns().iter().enumerate())
        .filter(|(leaf, _)| wanted.leaf_included(*leaf))
        .map(|(_, column)| column.uncompressed_size() as u64)
        .fold(0, u64::saturating_add);
    ensure!(bytes <= TABLE_BYTES, "it decompresses to over {} GiB", TABLE_BYTES >> 30);
    Ok(())
}
