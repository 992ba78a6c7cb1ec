//! The dashboard and the HTML report. Pages are made on the server by templates that escape all text.

mod backend;
mod charts;
mod guard;
mod labels;
mod pages;
mod parts;
mod pictures;

use std::sync::Arc;

use axum::extract::{Form, Path, State};
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Extension, Router, middleware};
use polysect_proto::answer::Kind;

pub use backend::Backend;
use backend::Viewer;
pub use pages::report;

const STYLE: &str = include_str!("style.css");

struct App {
    backend: Backend,
    /// Browsers share cookies among the ports of a host.
    cookie: String,
    /// The names, besides addresses, by which it may be reached.
    hosts: Vec<String>,
}

struct Failure(anyhow::Error);

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let (code, message) = crate::error::explain(&self.0);
        (
            if code == 2 {
                StatusCode::BAD_REQUEST
            } else {
                StatusCode::BAD_GATEWAY
            },
            Html(pages::message(&message)),
        )
            .into_response()
    }
}

type Reply = Result<Response, Failure>;

async fn index(Extension(viewer): Extension<Viewer>) -> Reply {
    let bisects = viewer.bisects().await?;
    let queued = crate::commands::label::list(&viewer.connection, true).await?.len();
    Ok(Html(pages::index(&bisects, &viewer.workers(&bisects).await, queued)).into_response())
}

async fn bisect(Extension(viewer): Extension<Viewer>, Path(id): Path<String>) -> Reply {
    Ok(Html(pages::bisect(&viewer.status(&id).await?)).into_response())
}

#[derive(serde::Deserialize)]
struct Click {
    /// `good`, `bad`, `skip`, `retry`, `undo`, `resume`, `confirm` or `reject`.
    action: String,
    #[serde(default)]
    commit: String,
}

async fn answer(Extension(viewer): Extension<Viewer>, Path(id): Path<String>, Form(click): Form<Click>) -> Reply {
    let status = viewer.status(&id).await?;
    let [new, old] = if status.spec().find_fix {
        [Kind::Good, Kind::Bad]
    } else {
        [Kind::Bad, Kind::Good]
    };
    let kind = [Kind::Good, Kind::Bad, Kind::Skip, Kind::Retry, Kind::Undo]
        .into_iter()
        .find(|kind| kind.word() == click.action);
    let answers = match (
        kind,
        click.action.as_str(),
        status.culprit.as_ref().filter(|culprit| culprit.hash == click.commit),
    ) {
        (Some(kind), ..) if kind == Kind::Undo || polysect_store::git::is_hash(&click.commit) => {
            vec![(kind, click.commit)]
        }
        (_, "resume", _) => Vec::new(),
        (_, "reject", Some(culprit)) => vec![(old, culprit.hash.clone())],
        (_, "confirm", Some(culprit)) => {
            let parents = culprit
                .parents
                .iter()
                .take(if status.spec().first_parent { 1 } else { usize::MAX });
            parents
                .map(|parent| (old, parent.clone()))
                .chain([(new, culprit.hash.clone())])
                .collect()
        }
        _ => return Err(crate::error::usage("that is no answer to this bisect as it stands now").into()),
    };
    let objections = viewer.answer(&id, answers).await?;
    Ok(match objections.is_empty() {
        true => Redirect::to(&format!("/b/{id}")).into_response(),
        false => Html(pages::objection(&id, &objections)).into_response(),
    })
}

/// Whatever a test wrote is served as plain text, so that it never runs as our own page.
async fn file(Extension(viewer): Extension<Viewer>, Path((id, number, name)): Path<(String, u32, String)>) -> Reply {
    let content = match crate::kept::read(&viewer.connection, &id, number, &name).await {
        Err(error) if matches!(&*name, "build.log" | "test.log") && crate::error::explain(&error).0 == 2 => {
            b"Nothing was printed.".to_vec()
        }
        content => content?,
    };
    let disposition = if content.iter().take(4096).any(|&byte| byte == 0) {
        "attachment"
    } else {
        "inline"
    };
    Ok((
        [
            (header::CONTENT_TYPE, "text/plain; charset=utf-8"),
            (header::CONTENT_DISPOSITION, disposition),
        ],
        content,
    )
        .into_response())
}

/// With `against` zero, the picture itself.
async fn picture(Extension(viewer): Extension<Viewer>, Path((id, number, against)): Path<(String, u32, u32)>) -> Reply {
    let png = pictures::png(&viewer.connection, &id, number, against, u32::MAX).await?;
    Ok((
        [
            (header::CONTENT_TYPE, "image/png"),
            (header::CACHE_CONTROL, "private, max-age=86400"),
        ],
        png,
    )
        .into_response())
}

pub fn router(backend: Backend, port: u16, mut hosts: Vec<String>) -> Router {
    hosts.extend([
        "localhost".to_owned(),
        nix::unistd::gethostname()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned(),
    ]);
    let app = Arc::new(App {
        backend,
        cookie: format!("polysect-{port}"),
        hosts,
    });
    let asset = |kind: &'static str, content: &'static str| {
        get(move || async move { ([(header::CONTENT_TYPE, kind)], content) })
    };
    Router::new()
        .route("/", get(index))
        .route("/labels", get(labels::queue).post(labels::decide))
        .route("/b/{id}", get(bisect).post(answer))
        .route("/b/{id}/file/{number}/{*name}", get(file))
        .route("/b/{id}/picture/{number}/{against}", get(picture))
        .route_layer(middleware::from_fn_with_state(app.clone(), guard::token))
        .route(
            "/login",
            post(
                |State(app): State<Arc<App>>, Form(login): Form<guard::Login>| async move {
                    guard::log_in(&app, &login.token).await
                },
            ),
        )
        .route("/style.css", asset("text/css", STYLE))
        .route("/live.js", asset("text/javascript", include_str!("live.js")))
        .route_layer(middleware::from_fn_with_state(app.clone(), guard::origin))
        .with_state(app)
}
