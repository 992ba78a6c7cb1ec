//! Telling the user's mistakes from failures.

use polysect_proto::{Connection, cause};
use tonic::Code;

/// Wrong usage or bad input.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Usage(String);

pub fn usage(message: impl Into<String>) -> anyhow::Error {
    Usage(message.into()).into()
}

/// The exit status and the message.
pub fn explain(error: &anyhow::Error) -> (u8, String) {
    let (mut code, mut parts) = (1, Vec::new());
    for link in error.chain() {
        if let Some(status) = link.downcast_ref::<tonic::Status>() {
            let refused = Connection::is_refused(status);
            parts.push(if refused {
                format!("the token is refused: {}; check --token-file", cause(status))
            } else {
                cause(status)
            });
            code = if refused
                || matches!(
                    status.code(),
                    Code::InvalidArgument | Code::NotFound | Code::ResourceExhausted
                ) {
                2
            } else {
                code
            };
            break;
        }
        code = if link.is::<Usage>() { 2 } else { code };
        parts.push(link.to_string());
    }
    (code, parts.join(": "))
}
