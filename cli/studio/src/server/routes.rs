//! Maps each URL to its handler. An API request names its folder with the parameter `in`.

use std::{fs::File, io::Read, sync::Arc};

use anyhow::Result;
use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, Path, Query, State},
    http::{
        StatusCode,
        header::{CONTENT_LENGTH, CONTENT_TYPE},
    },
    middleware,
    response::{IntoResponse, Redirect, Response},
    routing::{self, MethodRouter},
};
use futures_util::stream;
use playtrace_schemas::audio::Sample;
use serde::{Deserialize, de::DeserializeOwned};

use super::{
    assets,
    auth::{self, Auth},
};
use crate::{
    catalog::{Catalog, Content, Item},
    corpus::{
        apply, clips, edits, episode, filter, gallery, list, overview, review, screens, search,
        subsets,
    },
    folder::Conflict,
    run::dream,
    setup::Setup,
};

/// This is enough for the frames of the largest dream tree, sent to be made into a video.
const MAX_REQUEST_BYTES: usize = 600 << 20;
const DOWNLOAD_CHUNK_BYTES: u64 = 256 << 10;

type Handler<Params, Body> = fn(&Item, Params) -> Result<Body>;

#[derive(Deserialize)]
struct NoParams {}

#[derive(Deserialize)]
struct EpisodeId {
    id: String,
}

#[derive(Deserialize)]
struct InFolder<Params> {
    #[serde(rename = "in")]
    folder: String,
    #[serde(flatten)]
    params: Params,
}

/// Adds the static files to `pages`, and puts all of them behind the token.
pub fn router(pages: Router, auth: Arc<Auth>) -> Router {
    let home = format!("/{}/", auth.token);
    let file = async |Path((_, path)): Path<(String, String)>| asset(&path);
    pages
        .route("/{token}", routing::get(async move || Redirect::temporary(&home)))
        .route("/{token}/{*path}", routing::get(file))
        .fallback(async || not_found())
        .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
        .layer(middleware::from_fn_with_state(auth, auth::authorize))
}

pub fn studio(catalog: Catalog) -> Router {
    Router::new()
        .nest("/{token}/api", api())
        .route("/{token}/", routing::get(async || asset("index.html")))
        .with_state(Arc::new(catalog))
}

pub fn setup(setup: Setup) -> Router {
    type Shared = State<Arc<Setup>>;
    let describe = |setup: Shared| respond(move || setup.describe().map(Json));
    let candidates = |setup: Shared| respond(move || setup.candidates().map(Json));
    let check = |setup: Shared| respond(move || setup.check().map(Json));
    let consent = |setup: Shared, Json(given)| respond(move || setup.answer(Some(given)).map(Json));
    let withdraw = |setup: Shared| respond(move || setup.answer(None).map(Json));
    Router::new()
        .route("/{token}/", routing::get(async || asset("setup.html")))
        .route("/{token}/api/setup", routing::get(describe))
        .route("/{token}/api/windows", routing::get(candidates))
        .route("/{token}/api/check", routing::post(check))
        .route("/{token}/api/consent", routing::post(consent))
        .route("/{token}/api/withdraw", routing::post(withdraw))
        .with_state(Arc::new(setup))
}

fn api() -> Router<Arc<Catalog>> {
    let folders = |State(catalog): State<Arc<Catalog>>| respond(move || Ok(Json(catalog.list())));
    let episode = get(|item, EpisodeId { id }| match &item.content {
        Content::Recording(recording) => recording.episode(&id).map(Json),
        _ => episode::read(item.corpus()?, &id).map(Json),
    });
    let frames = get(|item, request| match &item.content {
        Content::Recording(recording) => recording.frames(&request).map(png),
        _ => episode::frames(item.corpus()?, &request).map(png),
    });
    let audio = get(|item, request| match &item.content {
        Content::Recording(recording) => recording.audio(&request).map(pcm),
        _ => episode::audio(item.corpus()?, &request).map(pcm),
    });
    let video =
        |Json(video)| respond(|| Ok(([(CONTENT_TYPE, "video/mp4")], dream::encode_mp4(video)?)));
    Router::new()
        .route("/folders", routing::get(folders))
        .route("/folder", get(|item, NoParams {}| Ok(Json(serde_json::to_value(item)?))))
        .route("/episode", episode)
        .route("/frames", frames)
        .route("/audio", audio)
        .route("/overview", get(|item, NoParams {}| overview::read(item.corpus()?).map(Json)))
        .route("/motion", get(|item, NoParams {}| overview::motion(item.corpus()?).map(Json)))
        .route("/filter", get(|item, NoParams {}| filter::values(item.corpus()?).map(Json)))
        .route("/episodes", get(|item, query| gallery::page(item.corpus()?, &query).map(Json)))
        .route("/list", get(|item, query| list::page(item.corpus()?, &query).map(Json)))
        .route("/clips", post(|item, request| Ok(clips::start(item.corpus()?, request))))
        .route("/download", get(|item, id| zip_file(item.corpus()?.jobs.take_download(&id)?)))
        .route("/search", post(|item, request| search::start(item.corpus()?, request)))
        .route("/save-subset", post(|item, request| subsets::save(item.corpus()?, request)))
        .route("/delete-subset", post(|item, request| subsets::delete(item.corpus()?, request)))
        .route("/job", get(|item, id| item.corpus()?.jobs.status(&id).map(Json)))
        .route("/screens", get(|item, NoParams {}| screens::questions(item.corpus()?).map(Json)))
        .route("/queue", get(|item, NoParams {}| review::queue(item.corpus()?).map(Json)))
        .route("/edits", get(|item, EpisodeId { id }| edits::list(item.corpus()?, &id).map(Json)))
        .route("/edits-of", post(|item, ids| edits::list_all(item.corpus()?, ids)))
        .route("/edit", post(|item, request| edits::save(item.corpus()?, request)))
        .route("/status", get(|item, NoParams {}| apply::status(item.corpus()?).map(Json)))
        .route("/apply", post(|item, NoParams {}| apply::start(item.corpus()?)))
        .route("/prompt", post(|item, request| episode::prompt(item.corpus()?, request)))
        .route("/recording", get(|item, NoParams {}| item.recording()?.describe().map(Json)))
        .route("/cut-extent", post(|item, request| item.recording()?.cut_extent(&request)))
        .route("/cut", post(|item, request| item.recording()?.cut(&request)))
        .route("/erase-typed", post(|item, request| item.recording()?.erase_typed(&request)))
        .route("/keep-typed", post(|item, request| item.recording()?.keep_typed(&request)))
        .route("/run", get(|item, NoParams {}| item.run()?.results().map(Json)))
        .route("/picture", get(|item, request| item.run()?.picture(request).map(png)))
        .route("/dream", post(|item, request| item.run()?.ask_model(&request)))
        .route("/video", routing::post(video))
}

fn asset(path: &str) -> Response {
    match assets::media_type(path).zip(assets::text(path)) {
        Some((media_type, text)) => ([(CONTENT_TYPE, media_type)], text).into_response(),
        None => not_found(),
    }
}

fn not_found() -> Response {
    (StatusCode::NOT_FOUND, "The studio has nothing at this address.").into_response()
}

fn png(bytes: Vec<u8>) -> Response {
    ([(CONTENT_TYPE, "image/png")], bytes).into_response()
}

/// Sends samples as interleaved little-endian floats.
fn pcm(samples: Vec<Sample>) -> Vec<u8> {
    samples.as_flattened().iter().flat_map(|value| value.to_le_bytes()).collect()
}

/// Sends the file a piece at a time, since it may be larger than the memory.
fn zip_file(file: File) -> Result<Response> {
    let length = file.metadata()?.len().to_string();
    let read_chunk = |file: File| {
        let mut chunk = Vec::new();
        (&file).take(DOWNLOAD_CHUNK_BYTES).read_to_end(&mut chunk)?;
        anyhow::Ok((!chunk.is_empty()).then_some((chunk, file)))
    };
    let chunks = stream::try_unfold(file, move |file| async move {
        tokio::task::spawn_blocking(move || read_chunk(file)).await?
    });
    let headers = [(CONTENT_TYPE, "application/zip"), (CONTENT_LENGTH, &*length)];
    Ok((headers, axum::body::Body::from_stream(chunks)).into_response())
}

/// A GET route, whose parameters are in the query string.
fn get<Params: DeserializeOwned + Send + 'static, Body: IntoResponse + 'static>(
    handler: Handler<Params, Body>,
) -> MethodRouter<Arc<Catalog>> {
    // The query is parsed twice, because a flattened query cannot hold numbers.
    routing::get(move |catalog: State<Arc<Catalog>>, Query(target), Query(params)| {
        let InFolder { folder, params: NoParams {} } = target;
        respond(move || handler(&*catalog.get(&folder)?, params))
    })
}

/// A POST route, which takes and returns JSON.
fn post<Params: DeserializeOwned + Send + 'static, Body: serde::Serialize + 'static>(
    handler: Handler<Params, Body>,
) -> MethodRouter<Arc<Catalog>> {
    routing::post(move |catalog: State<Arc<Catalog>>, Json(InFolder { folder, params })| {
        respond(move || handler(&*catalog.get(&folder)?, params).map(Json))
    })
}

/// Runs blocking work on another thread, and turns its error or panic into a response.
async fn respond<R: IntoResponse>(work: impl FnOnce() -> Result<R> + Send + 'static) -> Response {
    let result = tokio::task::spawn_blocking(|| work().map(R::into_response)).await;
    let (status, message) = match result {
        Ok(Ok(response)) => return response,
        Ok(Err(error)) if error.is::<Conflict>() => (StatusCode::CONFLICT, error.to_string()),
        Ok(Err(error)) => (StatusCode::UNPROCESSABLE_ENTITY, format!("{error:#}")),
        Err(_) => {
            let advice = "the studio crashed reading this; `playtrace verify` may find the damage";
            (StatusCode::INTERNAL_SERVER_ERROR, advice.into())
        }
    };
    (status, message).into_response()
}
