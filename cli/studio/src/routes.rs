//! What each address gives. A route of the API names its place with `in`.

use std::sync::Arc;

use anyhow::Result;
use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, Path, Query, State},
    http::{StatusCode, header},
    middleware,
    response::{IntoResponse, Redirect, Response},
    routing::{MethodRouter, get, post},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    Conflict, assets, corpus, dream,
    episode::Named,
    guard::{self, Guard},
    places::{Kind, Place, Places},
    recording, run,
};

/// The frames of the largest tree, to be made a video of.
const MAX_REQUEST: usize = 600 << 20;

type Route = MethodRouter<Arc<Places>>;
type Handler<Asked, Answer> = fn(&Arc<Place>, Asked) -> Result<Answer>;

#[derive(Deserialize)]
struct Nothing {}

#[derive(Deserialize)]
struct In<Asked> {
    #[serde(rename = "in")]
    place: String,
    #[serde(flatten)]
    asked: Asked,
}

pub fn all(places: Places, guard: Guard) -> Router {
    let api = Router::new()
        .route(
            "/places",
            get(|State(places): State<Arc<Places>>| answer(move || Ok(Json(places.list())))),
        )
        .route("/overview", json(|place, Nothing {}| corpus::overview::of(place)))
        .route("/motion", json(|place, Nothing {}| corpus::overview::motion(place)))
        .route("/episodes", json(|place, wanted| corpus::search::page(place, &wanted)))
        .route("/queue", json(|place, Nothing {}| corpus::queue::of(place)))
        .route("/edits", json(|place, Named { id }| corpus::edits::of_episode(place, &id)))
        .route("/edit", change(|place, request| corpus::edits::save(place, request)))
        .route("/status", json(|place, Nothing {}| corpus::status::read(place)))
        .route("/apply", change(|place, Nothing {}| corpus::apply::start(place)))
        .route("/recording", json(|place, Nothing {}| recording::describe(place)))
        .route("/reach", change(|place, cut| recording::reach(place, &cut)))
        .route("/cut", change(|place, cut| recording::erase(place, &cut)))
        .route("/erase-typed", change(|place, seen| recording::erase_typed(place, &seen)))
        .route("/run", json(|place, Nothing {}| run::describe(place)))
        .route("/dream", change(|place, request| dream::ask(place, &request)))
        .route("/prompt", change(|place, asked| corpus::prompt::frames(place, asked)))
        .route(
            "/film",
            post(|Json(film)| {
                answer(|| dream::film(film).map(|mp4| ([(header::CONTENT_TYPE, "video/mp4")], mp4)))
            }),
        )
        .route("/picture", png(|place, asked| run::picture(place, asked)))
        .route(
            "/episode",
            json(|place, Named { id }| match place.kind {
                Kind::Recording => recording::episode(place, &id),
                _ => corpus::episode::of(place, &id),
            }),
        )
        .route(
            "/frames",
            png(|place, strip| match place.kind {
                Kind::Recording => recording::frames(place, &strip),
                _ => corpus::episode::frames(place, &strip),
            }),
        );
    let home = format!("/{}/", guard.token);
    Router::new()
        .nest("/{token}/api", api)
        .route("/{token}", get(async move || Redirect::temporary(&home)))
        .route("/{token}/", get(async || asset("index.html")))
        .route("/{token}/{name}", get(async |Path((_, name)): Path<(String, String)>| asset(&name)))
        .fallback(async || not_found())
        .layer(DefaultBodyLimit::max(MAX_REQUEST))
        .layer(middleware::from_fn_with_state(Arc::new(guard), guard::admit))
        .with_state(Arc::new(places))
}

fn asset(name: &str) -> Response {
    let typed = |text| ([(header::CONTENT_TYPE, assets::media_type(name))], text).into_response();
    assets::named(name).map_or_else(not_found, typed)
}

fn not_found() -> Response {
    (StatusCode::NOT_FOUND, "The studio has nothing at this address.").into_response()
}

fn json<Asked, Answer>(handler: Handler<Asked, Answer>) -> Route
where
    Asked: DeserializeOwned + Send + 'static,
    Answer: Serialize + 'static,
{
    reading(move |place, asked| handler(place, asked).map(|answer| Json(answer).into_response()))
}

fn png<Asked: DeserializeOwned + Send + 'static>(handler: Handler<Asked, Vec<u8>>) -> Route {
    let typed = |bytes| ([(header::CONTENT_TYPE, "image/png")], bytes).into_response();
    reading(move |place, asked| handler(place, asked).map(typed))
}

fn reading<Asked: DeserializeOwned + Send + 'static>(
    handler: impl Fn(&Arc<Place>, Asked) -> Result<Response> + Clone + Send + Sync + 'static,
) -> Route {
    // Read twice, as a flattened query gives no numbers.
    get(
        move |State(places): State<Arc<Places>>,
              Query(within): Query<In<Nothing>>,
              Query(asked)| {
            answer(move || handler(&places.named(&within.place)?, asked))
        },
    )
}

fn change<Asked, Answer>(handler: Handler<Asked, Answer>) -> Route
where
    Asked: DeserializeOwned + Send + 'static,
    Answer: Serialize + 'static,
{
    post(move |State(places): State<Arc<Places>>, Json(In { place, asked }): Json<In<Asked>>| {
        answer(move || handler(&places.named(&place)?, asked).map(Json))
    })
}

async fn answer<R: IntoResponse>(work: impl FnOnce() -> Result<R> + Send + 'static) -> Response {
    let (status, message) = match tokio::task::spawn_blocking(|| work().map(R::into_response)).await
    {
        Ok(Ok(response)) => return response,
        Ok(Err(error)) if error.is::<Conflict>() => (StatusCode::CONFLICT, error.to_string()),
        Ok(Err(error)) => (StatusCode::UNPROCESSABLE_ENTITY, format!("{error:#}")),
        Err(_) => {
            let advice = "reading this crashed; `playtrace verify` may find what is damaged";
            (StatusCode::INTERNAL_SERVER_ERROR, advice.into())
        }
    };
    (status, message).into_response()
}
