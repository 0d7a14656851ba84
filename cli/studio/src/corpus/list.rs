//! The tables of `playtrace list`, a page at a time.

use std::{collections::HashMap, sync::Arc};

use anyhow::{Context, Result, bail};
use playtrace_curator::lists::{self, MarkRow};
use playtrace_schemas::corpus::SelectionError;
use playtrace_storage::Selected;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    figure::parameter,
    filter::{Filter, Query},
    reader::{corpus_version, footage_digest, revision},
    state::{CachedList, Corpus, Rows},
};
use crate::folder::lock;

const PAGE_ROWS: usize = 100;
/// Each mark has a picture, which takes time to decode.
const PAGE_MARKS: usize = 24;

#[derive(Serialize)]
pub struct Page {
    rows: Value,
    /// The position of the page's first row, and the number of rows on all pages.
    first: usize,
    count: usize,
    page_rows: usize,
    /// The number of marks that are in the corpus's sources and in no step, whatever the filter.
    lost_marks: u64,
    version: String,
}

/// A mark, with what its page needs to show its picture and to save its note.
#[derive(Serialize)]
struct ShownMark {
    #[serde(flatten)]
    row: MarkRow,
    has_video: bool,
    footage: String,
    revision: String,
}

impl<Row: Serialize + Send + Sync> Rows for Vec<Row> {
    fn count(&self) -> usize {
        self.len()
    }

    fn page(&self, first: usize, count: usize) -> Value {
        json!(self[first..self.len().min(first + count)])
    }
}

/// The query's `of` names the list, and its `first` is the position of a row on the wanted page.
pub fn page(corpus: &Corpus, query: &Query) -> Result<Page> {
    let name: String = parameter(query, "of")?.context("name a list; check the address")?;
    let manifest = corpus.reader.manifest()?;
    let version = corpus_version(&manifest, &corpus.reader.corrections()?);
    let filter: Query = query.iter().filter(|(name, _)| name != "first").cloned().collect();
    let cached = lock(&corpus.last_list).clone().filter(|last| {
        last.query == filter && last.version == version && last.manifest.as_ptr() == &*manifest
    });
    let rows = match cached {
        Some(last) => last.rows,
        None if name == "subsets" => Arc::new(lists::subsets(&manifest)),
        None => read(corpus, &name, &Filter::parse(query)?)?,
    };
    *lock(&corpus.last_list) = Some(CachedList {
        query: filter,
        version: version.clone(),
        manifest: Arc::downgrade(&manifest),
        rows: rows.clone(),
    });
    let page_rows = if name == "marks" { PAGE_MARKS } else { PAGE_ROWS };
    let count = rows.count();
    // The list may have become shorter since the page's address was made.
    let first = parameter(query, "first")?.unwrap_or(0).min(count.saturating_sub(1));
    let first = first - first % page_rows;
    let lost_marks = lists::lost_marks(&manifest);
    Ok(Page { rows: rows.page(first, page_rows), first, count, page_rows, lost_marks, version })
}

fn read(corpus: &Corpus, name: &str, filter: &Filter) -> Result<Arc<dyn Rows>> {
    let stored = corpus.reader.stored()?;
    let location = &stored.location;
    let rows = stored.read(&filter.to_selection(corpus)?, |selected| -> Result<Arc<dyn Rows>> {
        Ok(match name {
            "episodes" => Arc::new(lists::episodes(location, &selected)?),
            "recordings" => Arc::new(lists::recordings(location, &selected)?),
            "testers" => Arc::new(lists::testers(location, &selected)?),
            "marks" => Arc::new(shown_marks(lists::marks(location, &selected)?, &selected)),
            _ => bail!("there is no list of {name:?}; check the address"),
        })
    });
    rows.or_else(|cause| match cause.downcast_ref() {
        Some(SelectionError::NothingLeft) => Ok(Arc::new(Vec::<()>::new()) as Arc<dyn Rows>),
        _ => Err(cause),
    })
}

fn shown_marks(rows: Vec<MarkRow>, selected: &Selected) -> Vec<ShownMark> {
    let entries: HashMap<_, _> =
        selected.manifest.recordings.iter().map(|entry| (&entry.id, entry)).collect();
    let show = |row: MarkRow| {
        let entry = entries[&row.recording_id];
        ShownMark {
            row,
            has_video: entry.video.is_some(),
            footage: footage_digest(entry),
            revision: revision(entry, &selected.corrections),
        }
    };
    rows.into_iter().map(show).collect()
}
