//! Finds the moments of a corpus that look like a picture, match some words, or are rare.
//!
//! | File | What it does |
//! |---|---|
//! | `descriptor`, `key_frames`, `index` | Reduce each recording to a few small pictures, and store those |
//! | `scope` | Applies the filters, and reads only the recordings that can have a hit |
//! | `gallery` | Loads the pictures to compare, and ranks them |
//! | `screenshot`, `similar` | Search by a picture |
//! | `text`, `image_text/` | Search by words, in the labels and in the pictures |
//! | `rare` | Finds the outliers of each game |
//! | `spans`, `hits_file` | Turn the scores of key frames into hits, and write those to a file |
//!
//! ```no_run
//! use playtrace_curator::search::{Query, Search, search};
//!
//! let corpus = playtrace_storage::Corpus::open("corpus".as_ref())?;
//! let query = Search::new(Query::Image(std::fs::read("bug.png")?));
//! for hit in search(&corpus, &query, &playtrace_util::progress::Collected::default())?.hits {
//!     println!("{} at step {}", hit.episode_id, hit.step);
//! }
//! # anyhow::Ok(())
//! ```

mod descriptor;
mod gallery;
mod hits_file;
mod image_text;
mod index;
mod key_frames;
mod query;
mod rare;
mod scope;
mod screenshot;
mod similar;
mod spans;
mod text;

use anyhow::{Context, Result};
use playtrace_schemas::corpus::Selection;
use playtrace_storage::Corpus;
use playtrace_util::progress::Progress;

pub use hits_file::{check_hits_file, write_hits_file};
pub(crate) use image_text::cache::remove_retired as remove_retired_embeddings;
pub(crate) use index::update as update_index;
pub use query::{DEFAULT_LIMIT, Found, Hit, PictureModel, Query, Search, UnusableImage};
use scope::{Filters, Scope};

/// Searches a corpus or a subset, and changes nothing in it.
pub fn search(corpus: &Corpus, search: &Search, progress: &dyn Progress) -> Result<Found> {
    let filters = Filters::new(&search.selection);
    let location = &corpus.location;
    corpus.read(&Selection::default(), |whole| {
        if let Err(cause) = image_text::cache::remove_stale(location, &whole.manifest) {
            progress.warn(&format!("{cause:#}"));
        }
        // The step to look for need not pass the filters.
        let example = match &search.query {
            Query::Like { episode_id, .. } => {
                Some(similar::find_episode(&whole.manifest, episode_id)?)
            }
            _ => None,
        };
        let scope = Scope::new(location, whole, &filters, search, progress)?;
        let mut skipped = Vec::new();
        let hits = match &search.query {
            Query::Image(file) => {
                similar::search(&scope, &screenshot::framings(file).context(UnusableImage)?)?
            }
            Query::Like { step, .. } => {
                let (entry, episode_id) = example.expect("it was found above");
                similar::search(
                    &scope,
                    &[similar::framing_of(&scope, &entry, &episode_id, *step)?],
                )?
            }
            Query::Words { text, model } => by_words(&scope, text, model.as_ref(), &mut skipped)?,
            Query::Rare => rare::search(&scope)?,
        };
        let without_video = scope.manifest.recordings.iter().filter(|own| own.video.is_none());
        match (without_video.count(), &search.query) {
            (0, _) | (_, Query::Words { .. }) => {}
            (count, _) => {
                skipped.push(format!("recordings that have no pictures to search: {count}"))
            }
        }
        if scope.has_unseen_name() {
            // Only all of the steps can show that a name is misspelt.
            corpus.select(&search.selection)?;
        }
        let mut hits = spans::without_overlaps(hits);
        hits.truncate(search.limit);
        Ok(Found { hits, skipped })
    })
}

fn by_words(
    scope: &Scope,
    text: &str,
    model: Option<&PictureModel>,
    skipped: &mut Vec<String>,
) -> Result<Vec<Hit>> {
    let mut hits = text::Words::parse(text)?.search(scope)?;
    // No picture scores as much as any text does.
    let has_room = hits.len() < scope.search.limit && scope.search.min_score < text::MIN_SCORE;
    let Some(model) = model.filter(|model| has_room && model.pictures > 0) else { return Ok(hits) };
    match image_text::search(scope, text, model) {
        Ok(in_pictures) => hits.extend(in_pictures),
        Err(cause) if cause.is::<crate::model_process::ModelError>() => skipped.push(format!(
            "only tasks, notes and screens' names were searched, and no pictures, since the model {} \
             cannot be used: {cause}",
            model.name
        )),
        Err(cause) => return Err(cause),
    }
    Ok(hits)
}
