//! The episodes that pass a filter, a page at a time, for the gallery of pictures.

use anyhow::Result;
use serde::Serialize;

use super::{
    figure::parameter,
    filter::{Filter, MatchingEpisode, Query},
    state::Corpus,
};
use crate::player::episode::{EpisodeRow, Span};

/// A page ends with the recording that reaches any of these limits.
const PAGE_EPISODES: usize = 48;
const PAGE_STEPS_READ: u64 = 1_000_000;
const PAGE_FAULTS: usize = 3;

#[derive(Default, Serialize)]
pub struct Page {
    episodes: Vec<Tile>,
    faults: Vec<String>,
    /// The `skip` parameter of the next page, which is the number of recordings to pass over.
    next: Option<usize>,
}

#[derive(Serialize)]
struct Tile {
    #[serde(flatten)]
    row: EpisodeRow,
    /// This is absent if all of the episode's steps match.
    matches: Option<Matches>,
}

/// The number of an episode's steps that match, and the first run of them.
#[derive(Serialize)]
struct Matches {
    steps: usize,
    first: Span,
}

pub fn page(corpus: &Corpus, query: &Query) -> Result<Page> {
    let filter = Filter::parse(query)?;
    let skip = parameter(query, "skip")?.unwrap_or(0);
    let manifest = corpus.reader.manifest()?;
    let corrections = corpus.reader.corrections()?;
    let mut matcher = filter.matcher(corpus, &manifest, &corrections)?;
    let mut page = Page::default();
    for (index, entry) in manifest.recordings.iter().enumerate().skip(skip) {
        let is_full = page.episodes.len() >= PAGE_EPISODES || page.faults.len() >= PAGE_FAULTS;
        if is_full || matcher.steps_read >= PAGE_STEPS_READ {
            page.next = Some(index);
            break;
        }
        match matcher.episodes(entry) {
            Ok(found) => page.episodes.extend(found.into_iter().map(tile)),
            Err(fault) => page.faults.push(format!("{fault:#}")),
        }
    }
    Ok(page)
}

fn tile(MatchingEpisode { row, spans }: MatchingEpisode) -> Tile {
    let steps = spans.iter().map(|[first, end]| end - first).sum();
    Tile { matches: (steps < row.steps).then(|| Matches { steps, first: spans[0] }), row }
}
