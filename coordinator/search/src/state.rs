//! The states of a search: open, answered, or in need of help.

use crate::node::Node;
use crate::spans::Spans;

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    Open,
    Found {
        culprit: Node,
        confidence: f64,
        /// No commit at the boundary was left untested.
        verified: bool,
    },
    /// Untestable commits hide the boundary.
    Ambiguous {
        candidates: Spans,
        confidence: f64,
    },
    /// `nodes` are a branch that was never on the old side, and `merge` brings it in. The caller must drop
    /// their observations, and test each of them merged with `onto`.
    Graft {
        nodes: Spans,
        onto: Node,
        merge: Node,
    },
    Stuck(Trouble),
}

/// Why a person is needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    /// An end, a merge base or the oldest commit does not behave as it must.
    Misbehaves(Node),
    /// An end cannot be tested.
    Untestable(Node),
    /// Two builds of this commit behave differently, and the tree cannot be cleaned.
    StaleBuild(Node),
    /// The ends fail equally often, or give the same number.
    EndsAlike,
    /// No available worker can show both sides.
    WorkersDisagree,
    /// The evidence contradicts itself, and no run would help.
    Undecided,
}
