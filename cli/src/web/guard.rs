//! Who may see the dashboard, and from where.

use std::sync::Arc;

use axum::extract::{Query, Request, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Redirect, Response};

use super::{App, Backend, pages};

const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self' data:; connect-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

#[derive(serde::Deserialize)]
pub struct Login {
    pub token: String,
}

/// Another site can point a name of its own at us, or post a form to us.
fn objection(app: &App, request: &Request) -> Option<&'static str> {
    let text = |name| {
        request
            .headers()
            .get(name)
            .and_then(|value: &HeaderValue| value.to_str().ok())
    };
    let host = text(header::HOST)
        .or(request.uri().authority().map(|authority| authority.as_str()))
        .unwrap_or_default();
    let name = host
        .rsplit_once(':')
        .filter(|(_, port)| port.parse::<u16>().is_ok())
        .map_or(host, |(name, _)| name);
    if name.trim_matches(['[', ']']).parse::<std::net::IpAddr>().is_err()
        && !app.hosts.iter().any(|known| known.eq_ignore_ascii_case(name))
    {
        return Some("The dashboard is not served under this name. A coordinator takes more with --ui-host.");
    }
    let is_ours = |origin: &str| origin.split_once("://").is_some_and(|(_, rest)| rest == host);
    (!text(header::ORIGIN).map_or(request.method() == Method::GET, is_ours))
        .then_some("This request comes from another site.")
}

pub async fn origin(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    if let Some(why) = objection(&app, &request) {
        return (StatusCode::FORBIDDEN, why).into_response();
    }
    let mut response = next.run(request).await;
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(header::REFERRER_POLICY, HeaderValue::from_static("same-origin"));
    headers
        .entry(header::CACHE_CONTROL)
        .or_insert(HeaderValue::from_static("no-store"));
    response
}

fn refusal(app: &App, wrong: bool) -> Response {
    (
        StatusCode::UNAUTHORIZED,
        Html(pages::login(matches!(app.backend, Backend::Hub { .. }), wrong)),
    )
        .into_response()
}

/// The redirect takes the token out of the address bar.
pub async fn log_in(app: &App, token: &str) -> Response {
    let token = token.trim();
    let secure = if matches!(app.backend, Backend::Hub { .. }) {
        "; Secure"
    } else {
        ""
    };
    match app.backend.admit(token).await {
        Some(_) => (
            [(
                header::SET_COOKIE,
                format!("{}={token}; Path=/; HttpOnly; SameSite=Lax{secure}", app.cookie),
            )],
            Redirect::to("/"),
        )
            .into_response(),
        None => refusal(app, true),
    }
}

pub async fn token(State(app): State<Arc<App>>, mut request: Request, next: Next) -> Response {
    if let Ok(Query(Login { token })) = Query::try_from_uri(request.uri()) {
        return log_in(&app, &token).await;
    }
    let cookies = request
        .headers()
        .get_all(header::COOKIE)
        .iter()
        .filter_map(|value| value.to_str().ok())
        .flat_map(|line| line.split(';'));
    let token = cookies
        .filter_map(|cookie| cookie.trim().split_once('='))
        .find(|(name, _)| *name == app.cookie)
        .map(|(_, token)| token.to_owned());
    let Some(viewer) = app.backend.admit(&token.unwrap_or_default()).await else {
        return refusal(&app, false);
    };
    request.extensions_mut().insert(viewer);
    next.run(request).await
}
