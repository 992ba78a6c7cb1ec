//! What the search is told, and what it asks for.

use std::collections::BTreeMap;

use crate::{Node, Spans};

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

/// One test run.
#[derive(Clone, Copy, Debug)]
pub struct Observation {
    pub node: Node,
    pub seen: Seen,
    pub worker: WorkerId,
    /// Names the leftovers of other commits that the build lay on; zero for a clean build.
    pub leftovers: u64,
}

impl Observation {
    pub(crate) fn side(&self) -> Option<Side> {
        match self.seen {
            Seen::Side(side) => Some(side),
            _ => None,
        }
    }

    pub(crate) fn is_clean(&self) -> bool {
        self.leftovers == 0
    }
}

#[derive(Clone, Debug, Default)]
pub struct Evidence {
    /// Oldest first.
    pub runs: Vec<Observation>,
    /// A person's word, which outranks every run.
    pub marks: BTreeMap<Node, Side>,
    /// Commits never to test.
    pub barred: Spans,
    /// Commits that gave no verdict and are not to be tested again. Their neighbours may well do the same.
    pub unanswered: Vec<Node>,
    /// Commits that are tested as merged with another, after [`State::Graft`](crate::State::Graft), and that other.
    pub grafts: Vec<(Spans, Node)>,
    /// The workers that can run a test now.
    pub workers: Vec<WorkerId>,
}

/// A run that a rule asks for, whatever it would tell about the culprit.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub node: Node,
    pub clean: bool,
    /// The workers that may run it; any, if empty.
    pub on: Vec<WorkerId>,
    /// How many such runs are of use at once.
    pub times: usize,
}

impl Request {
    pub(crate) fn once(node: Node) -> Self {
        Self {
            node,
            clean: false,
            on: Vec::new(),
            times: 1,
        }
    }
}

/// How often each side was seen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tally {
    pub old: usize,
    pub new: usize,
}

impl Tally {
    pub fn of<'a>(runs: impl IntoIterator<Item = &'a Observation>) -> Self {
        Self::by(runs, |_| ()).remove(&()).unwrap_or_default()
    }

    pub fn at(runs: &[Observation], node: Node) -> Self {
        Self::of(runs.iter().filter(|run| run.node == node))
    }

    pub fn by<'a, K: Ord>(
        runs: impl IntoIterator<Item = &'a Observation>,
        key: impl Fn(&Observation) -> K,
    ) -> BTreeMap<K, Self> {
        let mut tallies = BTreeMap::<K, Self>::new();
        for run in runs {
            match run.side() {
                Some(Side::Old) => tallies.entry(key(run)).or_default().old += 1,
                Some(Side::New) => tallies.entry(key(run)).or_default().new += 1,
                None => {}
            }
        }
        tallies
    }

    pub fn count(self, side: Side) -> usize {
        if side == Side::Old { self.old } else { self.new }
    }

    pub fn total(self) -> usize {
        self.old + self.new
    }

    pub fn is_mixed(self) -> bool {
        self.old > 0 && self.new > 0
    }

    /// The side seen, if there was just one.
    pub fn only(self) -> Option<Side> {
        [Side::Old, Side::New]
            .into_iter()
            .find(|&side| self.count(side) > 0 && !self.is_mixed())
    }
}
