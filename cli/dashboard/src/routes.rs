//! The dashboard's addresses, and what each of them serves.

use std::sync::Arc;

use axum::extract::Path;
use axum::http::header::{CACHE_CONTROL, CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::middleware::from_fn_with_state;
use axum::response::{Html, IntoResponse};
use axum::routing::{get, post};
use axum::{Extension, Router};
use polysect_client::error::is_usage;
use polysect_client::kept::{BUILD_LOG, StepFiles, TEST_LOG};
use polysect_client::labels;

use crate::backend::Backend;
use crate::guard::{self, Guard};
use crate::pages::frame::{SCRIPT, STYLE};
use crate::pictures::Picture;
use crate::reply::Reply;
use crate::viewer::Viewer;
use crate::{clicks, pages};

/// `hosts` are the names by which browsers may reach it, besides `localhost` and IP addresses.
pub fn router(backend: Backend, port: u16, hosts: Vec<String>) -> Router {
    let guard = Arc::new(Guard::new(backend, port, hosts));
    let asset =
        |kind: &'static str, content: &'static str| get(move || async move { ([(CONTENT_TYPE, kind)], content) });
    // A layer covers the routes above it.
    Router::new()
        .route("/", get(index))
        .route("/labels", get(label_queue).post(clicks::on_label))
        .route("/b/{id}", get(bisect).post(clicks::on_bisect))
        .route("/b/{id}/file/{number}/{*name}", get(file))
        .route("/b/{id}/picture/{number}/{against}", get(picture))
        .route_layer(from_fn_with_state(guard.clone(), guard::check_token))
        .route("/login", post(guard::on_login))
        .route("/style.css", asset("text/css", STYLE))
        .route("/live.js", asset("text/javascript", SCRIPT))
        .route_layer(from_fn_with_state(guard.clone(), guard::check_origin))
        .with_state(guard)
}

async fn index(Extension(viewer): Extension<Viewer>) -> Reply {
    let bisects = viewer.bisects().await?;
    let queued = labels::queued(&viewer.connection).await?.len();
    let workers = viewer.workers(&bisects).await;
    Ok(Html(pages::index::page(&bisects, &workers, queued)).into_response())
}

async fn label_queue(Extension(viewer): Extension<Viewer>) -> Reply {
    let queue = labels::queued(&viewer.connection).await?;
    Ok(Html(pages::labels::page(&queue)).into_response())
}

async fn bisect(Extension(viewer): Extension<Viewer>, Path(id): Path<String>) -> Reply {
    let status = viewer.status(&id).await?;
    Ok(Html(pages::bisect::page(&status)).into_response())
}

/// Whatever a test wrote is served as plain text, so that it never runs as our own page.
async fn file(Extension(viewer): Extension<Viewer>, Path((id, step, name)): Path<(String, u32, String)>) -> Reply {
    let is_log = matches!(&*name, BUILD_LOG | TEST_LOG);
    let content = match StepFiles::new(&viewer.connection, &id).read(step, &name).await {
        Err(error) if is_log && is_usage(&error) => b"Nothing was printed.".to_vec(),
        content => content?,
    };
    let is_binary = content.iter().take(4096).any(|&byte| byte == 0);
    let headers = [
        (CONTENT_TYPE, "text/plain; charset=utf-8"),
        (CONTENT_DISPOSITION, if is_binary { "attachment" } else { "inline" }),
    ];
    Ok((headers, content).into_response())
}

async fn picture(Extension(viewer): Extension<Viewer>, Path((id, step, against)): Path<(String, u32, u32)>) -> Reply {
    let files = StepFiles::new(&viewer.connection, &id);
    let png = Picture { step, against }.png(files, u32::MAX).await?;
    let headers = [(CONTENT_TYPE, "image/png"), (CACHE_CONTROL, "private, max-age=86400")];
    Ok((headers, png).into_response())
}
