//! Reads a data set's Parquet files within the limits on memory, and the values in their rows.

use std::{
    ops::Range,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use arrow_array::RecordBatchReader;
use parquet::{
    arrow::{ProjectionMask, arrow_reader::ParquetRecordBatchReaderBuilder},
    file::metadata::ParquetMetaData,
};
use playtrace_schemas::limits::{TABLE_BYTES, TABLE_ROWS};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use walkdir::WalkDir;

use super::info::file_in;
use crate::{
    sources::support::paths::{ensure_downloaded, has_extension, is_hidden},
    tasks::catch_panic,
};

/// A row of a table, or a line of a list.
pub type Record = Map<String, Value>;

/// Reads an index. pandas turns a column of integers into floats once any row lacks a value, and
/// some writers store an index as a list, since it is declared with the shape `[1]`.
pub fn whole_number(value: &Value) -> Option<u64> {
    let value = value.get(0).unwrap_or(value);
    let float = || value.as_f64().filter(|number| *number >= 0.0 && number.fract() == 0.0);
    value.as_u64().or_else(|| float().map(|number| number as u64))
}

/// Flattens a scalar, or a list at any depth, into its numbers.
pub fn numbers(value: &Value) -> Vec<Option<f64>> {
    let flatten = |element: &Value| if element.is_null() { vec![None] } else { numbers(element) };
    match value {
        Value::Array(elements) => elements.iter().flat_map(flatten).collect(),
        Value::Null => Vec::new(),
        scalar => vec![scalar.as_f64().or(scalar.as_bool().map(f64::from))],
    }
}

/// Lists the tables below `within` in order of name, except any that link out of `folder`.
pub fn parquet_files(folder: &Path, within: &Path) -> Vec<PathBuf> {
    let entries = WalkDir::new(within).follow_links(true).sort_by_file_name().into_iter().flatten();
    let tables = entries.map(|entry| entry.into_path());
    tables
        .filter(|path| has_extension(path, "parquet") && !is_hidden(path))
        .filter_map(|path| file_in(folder, path.strip_prefix(folder).ok()?.to_str()?).ok())
        .collect()
}

pub fn read_records(
    path: &Path,
    is_wanted: impl Fn(&str) -> bool,
    rows: Option<Range<usize>>,
) -> Result<Vec<Record>> {
    let mut records = Vec::new();
    for_each_row(path, is_wanted, rows, TABLE_ROWS, |record| records.push(record))?;
    Ok(records)
}

/// Passes the wanted columns of `rows`, or of all rows, to `take`.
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
    catch_panic(read).with_context(|| format!("{} cannot be read; fetch it again", path.display()))
}

/// Checks the size from the footer alone, since a few bytes can stand for any number of equal rows.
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
