//! Puts an error into words, and tells the user's mistakes from failures.

use polysect_proto::{Connection, cause};
use tonic::Code;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Usage(String);

/// An error for wrong usage or bad input.
pub fn usage(message: impl Into<String>) -> anyhow::Error {
    Usage(message.into()).into()
}

/// Whether the user is at fault, by our own checks or by the coordinator's.
pub fn is_usage(error: &anyhow::Error) -> bool {
    let blames_the_caller = |status: &tonic::Status| {
        let codes = [Code::InvalidArgument, Code::NotFound, Code::ResourceExhausted];
        Connection::is_refused(status) || codes.contains(&status.code())
    };
    let mut links = error.chain();
    links.any(|link| link.is::<Usage>() || link.downcast_ref().is_some_and(blames_the_caller))
}

/// The error and its causes, outermost first.
pub fn message(error: &anyhow::Error) -> String {
    let mut parts = Vec::new();
    for link in error.chain() {
        let Some(status) = link.downcast_ref::<tonic::Status>() else {
            parts.push(link.to_string());
            continue;
        };
        // Of a failed call's many layers, only the innermost tells the user anything.
        let cause = cause(status);
        if Connection::is_refused(status) {
            parts.push(format!("the token is refused: {cause}; check --token-file"));
        } else {
            parts.push(cause);
        }
        break;
    }
    parts.join(": ")
}

#[test]
fn a_mistake_stays_a_mistake_under_its_context() {
    let mistake = usage("no such commit").context("case 3");
    assert!(is_usage(&mistake));
    assert_eq!(message(&mistake), "case 3: no such commit");

    let refused = tonic::Status::unauthenticated("unknown").into();
    assert!(is_usage(&refused));
    assert_eq!(message(&refused), "the token is refused: unknown; check --token-file");

    assert!(!is_usage(&tonic::Status::internal("the disk is full").into()));
}
