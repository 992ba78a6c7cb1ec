//! The input of the search: test observations and a person's marks.

use std::collections::BTreeMap;

use crate::node::Node;
use crate::spans::Spans;

/// Which end a commit behaves like.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    Old,
    New,
}

impl Side {
    pub fn other(self) -> Self {
        match self {
            Self::Old => Self::New,
            Self::New => Self::Old,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WorkerId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Seen {
    Side(Side),
    Number(f64),
    /// The commit could not be tested. Equal errors have equal keys.
    Skip {
        error: u64,
    },
}

/// What one test run showed, and where and how it ran.
#[derive(Clone, Copy, Debug)]
pub struct Observation {
    pub node: Node,
    pub seen: Seen,
    pub worker: WorkerId,
    /// Identifies the files that builds of other commits had left in the checkout. Zero for a clean build.
    pub leftovers: u64,
}

impl Observation {
    pub(crate) fn side(&self) -> Option<Side> {
        match self.seen {
            Seen::Side(side) => Some(side),
            _ => None,
        }
    }

    pub(crate) fn number(&self) -> Option<f64> {
        match self.seen {
            Seen::Number(number) => Some(number),
            _ => None,
        }
    }

    pub(crate) fn is_skip(&self) -> bool {
        matches!(self.seen, Seen::Skip { .. })
    }

    pub(crate) fn is_clean(&self) -> bool {
        self.leftovers == 0
    }
}

/// The build that a checkout held just before another commit was built over it.
#[derive(Clone, Copy, Debug)]
pub struct Origin {
    pub node: Node,
    pub leftovers: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Evidence {
    /// Oldest first.
    pub runs: Vec<Observation>,
    /// A person's verdicts. A mark outranks every observation.
    pub marks: BTreeMap<Node, Side>,
    /// Commits never to test.
    pub barred: Spans,
    /// Commits that gave no verdict and are not to be tested again. Their neighbours may well do the same.
    pub unanswered: Vec<Node>,
    /// Branches, each with the commit that it is merged with for its tests. See [`State::Graft`](crate::State::Graft).
    pub grafts: Vec<(Spans, Node)>,
    /// The workers that can run a test now.
    pub workers: Vec<WorkerId>,
    /// By the `leftovers` of the runs, as far as they are known.
    pub origins: BTreeMap<u64, Origin>,
    /// This search's share of the accepted chance of a wrong answer, if other searches have the rest.
    pub error_share: Option<f64>,
    /// The commits of a number's shifts that have been named. The search is for the largest of the others.
    pub named_shifts: Vec<Node>,
}

impl Evidence {
    /// The same evidence with other observations.
    pub(crate) fn with_observations(&self, observations: impl Iterator<Item = Observation>) -> Self {
        Self {
            runs: observations.collect(),
            marks: self.marks.clone(),
            barred: self.barred.clone(),
            unanswered: self.unanswered.clone(),
            grafts: self.grafts.clone(),
            workers: self.workers.clone(),
            origins: self.origins.clone(),
            error_share: self.error_share,
            named_shifts: self.named_shifts.clone(),
        }
    }

    /// The commits that a person put on this side.
    pub(crate) fn marked(&self, side: Side) -> impl Iterator<Item = Node> + '_ {
        let marks = self.marks.iter().filter(move |(_, marked)| **marked == side);
        marks.map(|(node, _)| *node)
    }

    /// The commit that `node` is merged with for its tests, if it is grafted.
    pub(crate) fn graft_of(&self, node: Node) -> Option<Node> {
        let (_, onto) = self.grafts.iter().find(|(nodes, _)| nodes.contains(node))?;
        Some(*onto)
    }
}
