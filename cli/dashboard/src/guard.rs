//! Who may see the dashboard, and from where.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Form, Query, Request, State};
use axum::http::{HeaderName, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Redirect, Response};

use crate::backend::Backend;
use crate::pages::notices;

const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self' data:; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub struct Guard {
    backend: Backend,
    /// It holds the port, since browsers share cookies among the ports of a host.
    cookie_name: String,
    hosts: Vec<String>,
}

#[derive(serde::Deserialize)]
pub struct Login {
    token: String,
}

impl Guard {
    pub fn new(backend: Backend, port: u16, mut hosts: Vec<String>) -> Self {
        hosts.push("localhost".to_owned());
        Self {
            backend,
            cookie_name: format!("polysect-{port}"),
            hosts,
        }
    }

    /// Another site can point a name of its own at our address, or post a form to us.
    fn objection(&self, request: &Request) -> Option<&'static str> {
        // HTTP/2 has the host in the URI.
        let authority = request.uri().authority().map(|authority| authority.as_str());
        let host = header_text(request, header::HOST).or(authority).unwrap_or_default();
        if !self.is_our_name(host) {
            return Some("The dashboard is not served under this name. A coordinator takes more with --ui-host.");
        }
        let is_from_us = match header_text(request, header::ORIGIN) {
            Some(origin) => origin.split_once("://").is_some_and(|(_, rest)| rest == host),
            None => request.method() == Method::GET,
        };
        (!is_from_us).then_some("This request comes from another site.")
    }

    fn is_our_name(&self, host: &str) -> bool {
        let name = match host.rsplit_once(':') {
            Some((name, port)) if port.parse::<u16>().is_ok() => name,
            _ => host,
        };
        let is_address = name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
        is_address || self.hosts.iter().any(|known| known.eq_ignore_ascii_case(name))
    }

    fn token_in_cookie(&self, request: &Request) -> Option<String> {
        let lines = request.headers().get_all(header::COOKIE).iter();
        let mut cookies = lines
            .filter_map(|line| line.to_str().ok())
            .flat_map(|line| line.split(';'))
            .filter_map(|cookie| cookie.trim().split_once('='));
        let (_, token) = cookies.find(|(name, _)| *name == self.cookie_name)?;
        Some(token.to_owned())
    }

    fn ask_for_token(&self, was_wrong: bool) -> Response {
        let page = notices::login(self.backend.is_for_admins(), was_wrong);
        (StatusCode::UNAUTHORIZED, Html(page)).into_response()
    }

    /// The redirect takes the token out of the address bar.
    async fn log_in(&self, token: &str) -> Response {
        let token = token.trim();
        if self.backend.admit(token).await.is_none() {
            return self.ask_for_token(true);
        }
        let mut cookie = format!("{}={token}; Path=/; HttpOnly; SameSite=Lax", self.cookie_name);
        // Only a coordinator serves TLS.
        if self.backend.is_for_admins() {
            cookie += "; Secure";
        }
        ([(header::SET_COOKIE, cookie)], Redirect::to("/")).into_response()
    }
}

fn header_text(request: &Request, name: HeaderName) -> Option<&str> {
    request.headers().get(name)?.to_str().ok()
}

/// Refuses requests from other sites, and tells the browser what our own pages may do.
pub async fn check_origin(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    if let Some(why) = guard.objection(&request) {
        return (StatusCode::FORBIDDEN, why).into_response();
    }
    let mut response = next.run(request).await;
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(header::REFERRER_POLICY, HeaderValue::from_static("same-origin"));
    let caching = headers.entry(header::CACHE_CONTROL);
    caching.or_insert(HeaderValue::from_static("no-store"));
    response
}

/// Gives the handler a `Viewer`, or asks for a token.
pub async fn check_token(State(guard): State<Arc<Guard>>, mut request: Request, next: Next) -> Response {
    if let Ok(Query(Login { token })) = Query::try_from_uri(request.uri()) {
        return guard.log_in(&token).await;
    }
    let token = guard.token_in_cookie(&request).unwrap_or_default();
    let Some(viewer) = guard.backend.admit(&token).await else {
        return guard.ask_for_token(false);
    };
    request.extensions_mut().insert(viewer);
    next.run(request).await
}

pub async fn on_login(State(guard): State<Arc<Guard>>, Form(login): Form<Login>) -> Response {
    guard.log_in(&login.token).await
}
