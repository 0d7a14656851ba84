//! Searches by a screenshot, by words, by a step or for rare footage, as `playtrace search` does.

use std::{
    env,
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use playtrace_curator::search::{self, Found, Hit, PictureModel, Search};
use playtrace_schemas::{Rate, corpus::Manifest};
use playtrace_util::progress::Progress;
use serde::{Deserialize, Serialize};

use super::{
    filter::{Filter, Query},
    jobs::JobId,
    reader::footage_digest,
    state::Corpus,
};
use crate::folder::lock;

/// A search holds this while it runs the image-text model, which takes much memory.
static PICTURE_MODEL: Mutex<()> = Mutex::new(());

#[derive(Deserialize)]
pub struct SearchRequest {
    question: Question,
    filter: Query,
    limit: u16,
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Question {
    Image { base64: String },
    Words { text: String, in_pictures: bool },
    Like { episode_id: String, step: u32 },
    Rare,
}

#[derive(Serialize)]
struct Results {
    hits: Vec<ShownHit>,
    skipped: Vec<String>,
}

#[derive(Serialize)]
struct ShownHit {
    #[serde(flatten)]
    hit: Hit,
    tester: String,
    rate: Rate,
    has_video: bool,
    footage: String,
}

pub fn start(corpus: &Arc<Corpus>, request: SearchRequest) -> Result<JobId> {
    let filter = Filter::parse(&request.filter)?;
    let query = request.question.into_query()?;
    let limit = request.limit.into();
    let own = corpus.clone();
    Ok(corpus.jobs.start(move |job| {
        let search = Search { selection: filter.to_selection(&own)?, limit, ..Search::new(query) };
        run(&own, &search, job)
    }))
}

impl Question {
    fn into_query(self) -> Result<search::Query> {
        Ok(match self {
            Self::Image { base64 } => search::Query::Image(BASE64_STANDARD.decode(base64)?),
            Self::Words { text, in_pictures } => {
                let executable = in_pictures.then(env::current_exe).transpose()?;
                search::Query::Words { text, model: executable.map(PictureModel::new) }
            }
            Self::Like { episode_id, step } => search::Query::Like { episode_id, step },
            Self::Rare => search::Query::Rare,
        })
    }
}

fn run(corpus: &Corpus, search: &Search, progress: &dyn Progress) -> Result<Results> {
    let uses_model = matches!(search.query, search::Query::Words { model: Some(_), .. });
    let _turn = uses_model.then(|| {
        progress.stage("waiting for an earlier search of the pictures", 0, 0);
        lock(&PICTURE_MODEL)
    });
    progress.stage("searching", 0, 0);
    // If a recording is curated again during the search, its hits keep the older footage, and so
    // nothing can be saved on steps that may have been renumbered.
    let before = corpus.reader.manifest()?;
    let Found { hits, skipped } = search::search(&corpus.reader.stored()?, search, progress)?;
    let after = corpus.reader.manifest()?;
    let hits = hits.into_iter().map(|hit| show(hit, [&before, &after]));
    Ok(Results { hits: hits.collect::<Result<_>>()?, skipped })
}

fn show(hit: Hit, manifests: [&Manifest; 2]) -> Result<ShownHit> {
    let mut entries = manifests.into_iter().flat_map(|manifest| &manifest.recordings);
    let entry = entries.find(|entry| entry.id == hit.recording_id);
    let entry = entry.context("the corpus changed during the search; search again")?;
    Ok(ShownHit {
        hit,
        tester: entry.tester.clone(),
        rate: entry.rate,
        has_video: entry.video.is_some(),
        footage: footage_digest(entry),
    })
}
