//! The `inferred` table: what a model made of a recording's steps that have no logged input.
//!
//! The table has an answer for each mode. `annotate` chooses between them, so correcting a step's
//! mode needs no model.

use std::{collections::VecDeque, ops::Range, path::Path};

use anyhow::{Context, Result};
use arrow_schema::{
    DataType::{self, Float32, Int64, Struct, Utf8},
    Field,
};
use playtrace_schemas::{
    PerMode,
    corpus::{Entry, InferredInput, Table, optional, read_rows, read_table, required},
    protocol::infer::Inference,
};
use playtrace_storage::Lease;
use serde::{Deserialize, Serialize};

use crate::store::{INFERRED, StagedTable, Staging};

/// A reader holds this many rows in memory.
const PAGE_ROWS: usize = 8192;

#[derive(Serialize, Deserialize)]
pub struct InferredRow {
    /// The step's row in the evidence, which is also its frame in the video.
    pub row: u32,
    pub modes: PerMode<Option<Answer>>,
    /// A table's first row has its [`Header`], as JSON.
    header: Option<String>,
}

/// A step's input, if the step is in a certain mode.
#[derive(Serialize, Deserialize)]
pub struct Answer {
    /// Keys, mouse buttons, pad buttons and wheel directions.
    pub held: Vec<String>,
    pub mouse_dx: f32,
    pub mouse_dy: f32,
    /// The values are in the order of the model's `pad_axes`.
    pub pad_axes: Vec<f32>,
    pub confidence: f32,
}

/// What `rebuild` needs to give a table back to its recording.
#[derive(Serialize, Deserialize)]
pub struct Header {
    pub video_sha256: String,
    pub inferred: InferredInput,
}

impl InferredRow {
    pub fn new(row: u32, inferences: &PerMode<Option<Inference>>) -> Self {
        let answer = |Inference { input, confidence, .. }: &Inference| Answer {
            held: input.held.clone(),
            mouse_dx: input.mouse[0],
            mouse_dy: input.mouse[1],
            pad_axes: input.axes.clone(),
            confidence: confidence.clamp(0.0, 1.0),
        };
        let modes = PerMode::from_fn(|mode| inferences[mode].as_ref().map(answer));
        Self { row, modes, header: None }
    }
}

impl Table for InferredRow {
    fn fields() -> Vec<Field> {
        let answer = vec![
            required("held", DataType::new_list(Utf8, true)),
            required("mouse_dx", Float32),
            required("mouse_dy", Float32),
            required("pad_axes", DataType::new_list(Float32, true)),
            required("confidence", Float32),
        ];
        let modes = ["gameplay", "gui"].map(|mode| optional(mode, Struct(answer.clone().into())));
        let modes = required("modes", Struct(modes.to_vec().into()));
        vec![required("row", Int64), modes, optional("header", Utf8)]
    }
}

impl Header {
    pub fn read(table: &Path) -> Result<Self> {
        let mut json = None;
        read_rows(table, None, Some(0..1), |first: InferredRow| {
            json = first.header;
            Ok(())
        })?;
        let header = json.and_then(|json| serde_json::from_str(&json).ok());
        header.with_context(|| format!("{} does not say which model made it", table.display()))
    }
}

/// Stages a table for the entry's `inferred_input`, with the rows that `write` pushes in order. If
/// there is no row, the entry loses its inferred input.
pub fn stage_table(
    entry: &mut Entry,
    staging: &Staging,
    write: impl FnOnce(&mut dyn FnMut(InferredRow) -> Result<()>) -> Result<()>,
) -> Result<()> {
    let Some((inferred, video)) = entry.inferred_input.as_mut().zip(entry.video.as_ref()) else {
        return Ok(());
    };
    inferred.file = None;
    let header = Header { video_sha256: video.sha256.clone(), inferred: inferred.clone() };
    let mut header = Some(serde_json::to_string(&header)?);
    let mut table = StagedTable::create(staging)?;
    write(&mut |row| table.push(InferredRow { header: header.take(), ..row }))?;
    match header {
        None => inferred.file = Some(table.seal(staging, INFERRED, &entry.id)?),
        Some(_) => entry.set_inferred_input(None),
    }
    Ok(())
}

/// Renumbers the entry's inferred input after an erasure. `episodes` are the old rows of each episode
/// that is left, and `is_kept` has a value for every old row. An answer goes if it depended on an
/// erased picture.
pub fn keep_rows(
    entry: &mut Entry,
    episodes: &[Range<usize>],
    is_kept: &[bool],
    staging: &Staging,
) -> Result<()> {
    let Some(InferredInput { file: Some(file), model, .. }) = &entry.inferred_input else {
        return Ok(());
    };
    // A lost table must not stand in the way of an erasure.
    let Ok(old_table) = staging.find(file) else {
        entry.set_inferred_input(None);
        return Ok(());
    };
    let context = model.context.max(1) as usize;
    let mut new_rows = episodes.iter().cloned().flatten().zip(0..).peekable();
    stage_table(entry, staging, |push| {
        read_table(&old_table, |answers: InferredRow| {
            let old = answers.row as usize;
            while new_rows.next_if(|&(kept, _)| kept < old).is_some() {}
            let mut seen = is_kept.iter().take(old + context + 1).skip(old.saturating_sub(context));
            match new_rows.peek() {
                Some(&(_, row)) if seen.all(|&is_kept| is_kept) => {
                    push(InferredRow { row, ..answers })
                }
                _ => Ok(()),
            }
        })
    })
}

/// Looks up a table's rows in order, and holds only a page of them in memory.
pub struct InferredReader {
    table: Lease,
    page: VecDeque<InferredRow>,
    /// The offset of the next page, until the last page has been read.
    next_page: Option<usize>,
}

impl InferredReader {
    pub fn new(table: Lease) -> Self {
        Self { table, page: VecDeque::new(), next_page: Some(0) }
    }

    /// Each call must ask for a later `row` than the one before.
    pub fn take(&mut self, row: u32) -> Result<Option<InferredRow>> {
        loop {
            self.page.drain(..self.page.partition_point(|own| own.row < row));
            match (self.page.front(), self.next_page) {
                (Some(next), _) if next.row == row => return Ok(self.page.pop_front()),
                (None, Some(start)) => self.read_page(start)?,
                _ => return Ok(None),
            }
        }
    }

    fn read_page(&mut self, start: usize) -> Result<()> {
        read_rows(&self.table, None, Some(start..start + PAGE_ROWS), |row| {
            self.page.push_back(row);
            Ok(())
        })?;
        self.next_page = (self.page.len() == PAGE_ROWS).then_some(start + PAGE_ROWS);
        Ok(())
    }
}
