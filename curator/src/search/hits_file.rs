//! Writes hits as a file of spans, which `--from` and DuckDB read.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use arrow_schema::{
    DataType::{Float32, Int64, Utf8},
    Field,
};
use playtrace_schemas::{
    corpus::{Table, TableWriter, read_table, required},
    document::write_atomically,
    folder::expect_on_disk,
};
use serde::{Deserialize, Serialize};

use super::query::Hit;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Row {
    episode_id: String,
    start: u32,
    steps: u32,
    step: u32,
    score: f32,
}

impl Table for Row {
    fn fields() -> Vec<Field> {
        let numbers = ["start", "steps", "step"].map(|name| required(name, Int64));
        [&[required("episode_id", Utf8)], &numbers[..], &[required("score", Float32)]].concat()
    }
}

/// Fails if hits cannot be written to `path`. They replace only the hits of an earlier search.
pub fn check_hits_file(path: &Path) -> Result<()> {
    expect_on_disk(path)?;
    let name = path.display();
    ensure!(path.with_file_name(".").is_dir(), "{name} is in no folder that exists; create it");
    let holds_hits = || match is_parquet(path) {
        true => read_table(path, |_: Row| Ok(())).is_ok(),
        false => csv::Reader::from_path(path).is_ok_and(|mut file| {
            file.headers().is_ok_and(|header| header.is_empty() || header.iter().eq(column_names()))
        }),
    };
    ensure!(
        !path.exists() || path.is_file() && holds_hits(),
        "{name} exists, and does not hold the hits of a search; give another name"
    );
    Ok(())
}

/// Writes Parquet if the name ends in `.parquet`, and otherwise CSV.
pub fn write_hits_file(path: &Path, hits: &[Hit]) -> Result<()> {
    check_hits_file(path)?;
    let mut rows = hits.iter().map(|&Hit { ref episode_id, start, steps, step, score, .. }| Row {
        episode_id: episode_id.clone(),
        start,
        steps,
        step,
        score,
    });
    let write = |partial: &Path| {
        if is_parquet(path) {
            let mut table = TableWriter::create(partial)?;
            rows.try_for_each(|row| table.push(row))?;
            return table.finish();
        }
        let mut table = csv::WriterBuilder::new().has_headers(false).from_path(partial)?;
        table.write_record(column_names())?;
        rows.try_for_each(|row| table.serialize(row))?;
        Ok(table.flush()?)
    };
    write_atomically(path, write).with_context(|| format!("cannot write {}", path.display()))
}

fn column_names() -> Vec<String> {
    Row::fields().iter().map(|field| field.name().clone()).collect()
}

fn is_parquet(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("parquet"))
}
