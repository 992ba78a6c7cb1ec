//! A type for each kind of id, so that one cannot be passed for another.

use std::fmt;
use std::sync::Arc;

/// Milliseconds since 1970.
pub type Time = u64;

macro_rules! text_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(Arc<str>);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                Self(text.into())
            }
        }

        impl From<String> for $name {
            fn from(text: String) -> Self {
                Self(text.into())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
                out.pad(&self.0)
            }
        }
    };
}

text_id! {
    /// What users pass to `--id`.
    BisectId
}

text_id! {
    /// A whole hash, in lower-case hex.
    CommitId
}

text_id! {
    /// The name of an agent or a rig.
    WorkerName
}

impl CommitId {
    /// The first ten digits.
    pub fn short(&self) -> &str {
        self.0.get(..10).unwrap_or(&self.0)
    }
}

/// Also the secret with which an agent fetches and stores the step's files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LeaseId(pub u64);

/// One connection of an agent. The engine's caller numbers them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StreamId(pub u64);

/// One call of a client. The engine's caller numbers them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CallId(pub u64);

/// One request for advice. The engine numbers them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AdviceId(pub u64);
