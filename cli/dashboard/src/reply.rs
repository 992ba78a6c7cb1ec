//! A handler's reply, and the page for an error.

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use polysect_client::error::{is_usage, message};

use crate::pages::notices;

pub type Reply = Result<Response, Failure>;

pub struct Failure(anyhow::Error);

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let code = if is_usage(&self.0) {
            StatusCode::BAD_REQUEST
        } else {
            StatusCode::BAD_GATEWAY
        };
        (code, Html(notices::failure(&message(&self.0)))).into_response()
    }
}
