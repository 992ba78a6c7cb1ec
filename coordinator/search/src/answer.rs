//! A proposed answer, as the guards see it before it is given.

use crate::evidence::Side;
use crate::node::Node;
use crate::record::{Records, Shown};
use crate::request::Request;
use crate::spans::Spans;
use crate::state::State;

/// For an answer with several candidates, at most this many commits are checked.
const MOST_CHECKED: usize = 16;

pub(crate) struct Answer<'a> {
    pub records: Records<'a>,
    /// The culprit, or several commits that no test can tell apart.
    pub candidates: Spans,
    /// Candidates first, then their parents.
    pub boundary: Vec<BoundaryCommit>,
}

/// A candidate, which must show the new side, or a parent of one, which must show the old side.
pub(crate) struct BoundaryCommit {
    pub node: Node,
    pub expected: Side,
    pub shown: Shown,
}

/// Why an answer cannot be given.
#[derive(Debug, PartialEq)]
pub(crate) enum Objection {
    Needs(Vec<Request>),
    Instead(State),
}

impl Objection {
    /// None if there are no requests.
    pub fn needing(requests: Vec<Request>) -> Option<Self> {
        (!requests.is_empty()).then_some(Self::Needs(requests))
    }
}

impl<'a> Answer<'a> {
    pub fn new(records: Records<'a>, candidates: Spans) -> Self {
        let graph = records.case.graph;
        let parents = graph.parents_outside(&candidates);
        let mut sides: Vec<(Node, Side)> = candidates.iter().map(|node| (node, Side::New)).collect();
        sides.extend(parents.iter().map(|node| (node, Side::Old)));
        if candidates.len() > 1 {
            let tested = records.filtered.by_commit();
            sides.retain(|(node, _)| tested.contains_key(node) || graph.role(*node).is_some());
            sides.truncate(MOST_CHECKED);
        }
        let across = |side: Side| -> Vec<Node> {
            let others = sides.iter().filter(|(_, other)| *other != side);
            others.map(|(node, _)| *node).collect()
        };
        let check = |&(node, expected)| BoundaryCommit {
            node,
            expected,
            shown: records.shows_opposite(node, expected, &across(expected)),
        };
        let boundary = sides.iter().map(check).collect();
        Self {
            records,
            candidates,
            boundary,
        }
    }

    pub fn first_candidate(&self) -> Node {
        self.candidates.iter().next().expect("an answer has a candidate")
    }

    /// None if there are several candidates.
    pub fn culprit(&self) -> Option<Node> {
        (self.candidates.len() == 1).then(|| self.first_candidate())
    }

    pub fn into_state(self, confidence: f64) -> State {
        match self.culprit() {
            Some(culprit) => State::Found {
                culprit,
                confidence,
                verified: self.boundary.iter().all(|commit| commit.shown != Shown::Untestable),
            },
            None => State::Ambiguous {
                candidates: self.candidates,
                confidence,
            },
        }
    }
}
