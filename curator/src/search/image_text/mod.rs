//! Finds words in the pictures themselves, through a pretrained image-text model.
//!
//! The model is too slow to see every key frame. It sees a few `representatives` of each game, whose
//! embeddings the `cache` keeps. A key frame then scores by how well a representative fits the
//! words, and by how much it looks like that representative.

pub mod cache;
mod process;
mod representatives;

use std::collections::HashMap;

use anyhow::{Result, ensure};
use playtrace_schemas::{Size, corpus::Entry, protocol::embed::Request};

use super::{
    descriptor::{CompactDescriptor, Template},
    gallery::Gallery,
    query::{Hit, PictureModel},
    scope::Scope,
    similar, text,
};
use crate::episodes::open_corpus_video;
use cache::EmbeddingCache;
use process::ModelProcess;
use representatives::Representative;

/// Only this many of the representatives that fit the words best are looked for.
const MAX_TEMPLATES: usize = 12;
/// A key frame that is nothing like a representative loses this much of its cosine.
const UNLIKENESS_COST: f32 = 0.15;
/// A cosine, counted up from -1, is scaled to stay below the scores of text.
const SCORE_PER_COSINE: f32 = text::MIN_SCORE / 2.0;

pub fn search(scope: &Scope, words: &str, model: &PictureModel) -> Result<Vec<Hit>> {
    if scope.manifest.recordings.iter().all(|entry| entry.video.is_none()) {
        return Ok(Vec::new());
    }
    let mut process = ModelProcess::start(model, scope.progress)?;
    let wanted = process.embed(&Request::Text(format!("{words}, in a video game")))?;
    let cache = EmbeddingCache::open(scope.location, &process.about.version)?;
    let chosen = representatives::choose(scope, model.pictures, &cache)?;
    let embeddings = embed_all(scope, &chosen, &mut process, &cache)?;
    drop(process);

    let cosine = |own: Vec<f32>| own.iter().zip(&wanted).map(|(a, b)| a * b).sum::<f32>();
    let mut ranked: Vec<_> = embeddings.into_iter().map(cosine).zip(&chosen).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    // The same pictures serve every filter of steps, but only those that pass it are looked for.
    let entries: HashMap<&str, &Entry> =
        chosen.iter().map(|own| (&*own.entry.id, own.entry)).collect();
    let selected = scope.select(entries.into_values().cloned().collect())?;
    ranked.retain(|(_, Representative { entry, frame })| {
        selected.iter().any(|own| own.id == entry.id && own.is_selected(frame.row))
    });
    let mut templates = HashMap::<String, Vec<_>>::new();
    for (cosine, Representative { entry, frame }) in ranked.into_iter().take(MAX_TEMPLATES) {
        let of_game = templates.entry(entry.game.to_lowercase()).or_default();
        of_game.push((cosine, Template::new(frame.descriptor)));
    }
    let scorer = |entry: &Entry| {
        let of_game = templates.get(&entry.game.to_lowercase()).map_or(&[][..], Vec::as_slice);
        move |frame: &CompactDescriptor| {
            let score = |(cosine, template): &(f32, Template)| {
                let cost = UNLIKENESS_COST * (1.0 - template.similarity(frame));
                SCORE_PER_COSINE * (1.0 + cosine - cost)
            };
            of_game.iter().map(score).fold(0.0, f32::max)
        }
    };
    let margin = SCORE_PER_COSINE * UNLIKENESS_COST * similar::PLAIN_MARGIN;
    Gallery::load(scope, scorer)?.hits(scope, scorer, margin)
}

/// Returns each representative's embedding. Each new one is stored at once, so a search that is
/// interrupted loses none.
fn embed_all(
    scope: &Scope,
    chosen: &[Representative],
    process: &mut ModelProcess,
    cache: &EmbeddingCache,
) -> Result<Vec<Vec<f32>>> {
    let kept: Vec<_> = chosen.iter().map(|own| cache.get(own.entry, own.frame.row)).collect();
    let missing = kept.iter().filter(|embedding| embedding.is_none()).count();
    if missing > 0 {
        scope.progress.stage("embedding", 0, missing as u64);
    }
    let mut embed = |Representative { entry, frame }: &Representative| {
        let mut video = open_corpus_video(scope.location, entry)?;
        video.seek_frame(frame.row.into(), entry.rate)?;
        let exists = video.advance_to_frame(frame.row.into(), entry.rate)?;
        ensure!(exists, "the video of {} lacks frame {}; curate it again", entry.id, frame.row);
        let side = process.about.side;
        let picture = video.picture(Size::new(side, side).encodable())?;
        let embedding = process.embed(&Request::Picture(picture.to_rgb()))?;
        cache.put(entry, frame.row, &embedding)?;
        scope.progress.advance("pictures that later searches will reuse");
        Ok(embedding)
    };
    kept.into_iter().zip(chosen).map(|(kept, own)| kept.map_or_else(|| embed(own), Ok)).collect()
}
