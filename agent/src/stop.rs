//! Why a step went no further.

use std::io;

use polysect_proto::outcome::End;
use polysect_proto::{Fault, fault};
use polysect_store::git::GitError;

#[derive(Debug)]
pub struct Stop(pub End);

impl Stop {
    pub fn fault(kind: fault::Kind, message: impl Into<String>) -> Self {
        Self(End::Fault(Fault {
            kind: kind.into(),
            message: message.into(),
        }))
    }

    pub fn cancelled() -> Self {
        Self::fault(fault::Kind::Cancelled, "cancelled")
    }

    /// The commit's doing, where a fault is ours.
    pub fn refusal(message: impl Into<String>) -> Self {
        Self(End::Refusal(message.into()))
    }

    pub fn is_fault(&self, kind: fault::Kind) -> bool {
        matches!(&self.0, End::Fault(fault) if fault.kind() == kind)
    }
}

/// What tools say on a full disk.
pub const FULL_DISK: [&str; 2] = ["No space left on device", "Disk quota exceeded"];

fn failure(message: String) -> Stop {
    let full = FULL_DISK.iter().any(|words| message.contains(words));
    Stop::fault(
        if full {
            fault::Kind::DiskFull
        } else {
            fault::Kind::Unspecified
        },
        message,
    )
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        failure(error.to_string())
    }
}

impl From<GitError> for Stop {
    fn from(error: GitError) -> Self {
        match error {
            GitError::Refused(message) if !FULL_DISK.iter().any(|words| message.contains(words)) => {
                Self::refusal(message)
            }
            error => failure(error.to_string()),
        }
    }
}
