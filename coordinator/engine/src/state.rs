//! Where a bisect stands.

use polysect_search::{Node, Spans};

use crate::halt::Halted;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum State {
    #[default]
    Running,
    Found {
        culprit: Node,
        confidence: f64,
        verified: bool,
    },
    /// Untestable commits hide the boundary.
    Ambiguous {
        candidates: Spans,
        confidence: f64,
    },
    Halted(Box<Halted>),
    /// `polysect check` has tested its commits.
    Checked,
    Cancelled,
}

/// A state without its facts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum StateKind {
    #[default]
    Running,
    Found,
    Ambiguous,
    Halted,
    Checked,
    Cancelled,
}

impl State {
    pub fn kind(&self) -> StateKind {
        match self {
            Self::Running => StateKind::Running,
            Self::Found { .. } => StateKind::Found,
            Self::Ambiguous { .. } => StateKind::Ambiguous,
            Self::Halted(_) => StateKind::Halted,
            Self::Checked => StateKind::Checked,
            Self::Cancelled => StateKind::Cancelled,
        }
    }

    pub fn halted(&self) -> Option<&Halted> {
        match self {
            Self::Halted(halted) => Some(halted),
            _ => None,
        }
    }
}

impl From<Halted> for State {
    fn from(halted: Halted) -> Self {
        Self::Halted(Box::new(halted))
    }
}

impl StateKind {
    pub fn word(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Found => "found",
            Self::Ambiguous => "ambiguous",
            Self::Halted => "halted",
            Self::Checked => "checked",
            Self::Cancelled => "cancelled",
        }
    }
}
