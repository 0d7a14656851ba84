//! Saves a filter's steps or a search's hits as a subset, and deletes a subset.

use std::sync::Arc;

use anyhow::{Result, ensure};
use playtrace_curator::{SubsetReport, delete_subset, freeze_subset};
use playtrace_schemas::corpus::{Selection, StepSpan};
use serde::Deserialize;

use super::{
    filter::{Filter, Query},
    jobs::JobId,
    state::Corpus,
};
use crate::player::episode::Span;

#[derive(Deserialize)]
pub struct SaveRequest {
    name: String,
    filter: Query,
    /// If these are given, they take the place of the filter.
    spans: Option<Vec<ShownSpan>>,
}

#[derive(Deserialize)]
struct ShownSpan {
    episode_id: String,
    span: Span,
    footage: String,
}

#[derive(Deserialize)]
pub struct DeleteRequest {
    name: String,
}

pub fn save(corpus: &Arc<Corpus>, request: SaveRequest) -> Result<JobId> {
    corpus.reader.ensure_writable()?;
    let path = corpus.reader.stored()?.location.name();
    let filter = Filter::parse(&request.filter)?;
    let spans = request.spans.map(|spans| check_spans(corpus, spans)).transpose()?;
    let own = corpus.clone();
    Ok(corpus.jobs.start(move |job| {
        let selection = match spans {
            Some(_) => Selection { spans, ..Selection::default() },
            None => filter.to_selection(&own)?,
        };
        freeze_subset(&path, request.name.trim(), selection, job).map(failures)
    }))
}

pub fn delete(corpus: &Corpus, DeleteRequest { name }: DeleteRequest) -> Result<JobId> {
    corpus.reader.ensure_writable()?;
    let path = corpus.reader.stored()?.location.name();
    Ok(corpus.jobs.start(move |job| delete_subset(&path, &name, job).map(failures)))
}

fn failures(report: SubsetReport) -> Vec<String> {
    report.failed.iter().map(|failure| format!("{}: {}", failure.input, failure.cause)).collect()
}

/// Fails if a span's steps have been renumbered since the page showed them.
fn check_spans(corpus: &Corpus, spans: Vec<ShownSpan>) -> Result<Vec<StepSpan>> {
    let check = |ShownSpan { episode_id, span, footage }| {
        let row = corpus.reader.find_episode(&episode_id)?.row;
        ensure!(row.footage == footage, "{episode_id} has been curated again; search again");
        let steps = row.check_span(span)?;
        Ok(StepSpan { episode_id, start: steps.start as u32, steps: steps.len() as u32 })
    };
    spans.into_iter().map(check).collect()
}
