//! What a commit's change is made of, as the repository tells it.

use std::fmt;

use polysect_search::Graph;

use crate::ids::CommitId;

#[derive(Debug, Default, PartialEq)]
pub struct Contents {
    pub dependencies: Vec<Dependency>,
    /// None if it was not needed, or is too large.
    pub diff: Option<StoredDiff>,
}

#[derive(Debug, PartialEq)]
pub struct StoredDiff {
    pub digest: String,
    /// The file that each hunk changes.
    pub files: Vec<String>,
}

/// A submodule or a pin that moves.
#[derive(Debug, PartialEq)]
pub struct Dependency {
    /// Of the submodule, or of the file with the pin.
    pub path: String,
    pub pin: Option<PinPlace>,
    pub from: CommitId,
    pub to: CommitId,
    /// The commits that the move adds, and those that it drops. Both are None if they cannot be listed.
    pub added: Option<History>,
    pub dropped: Option<History>,
}

/// Where the old revision stands in its file.
#[derive(Clone, Debug, PartialEq)]
pub struct PinPlace {
    pub words: Vec<String>,
    /// Counted from 1.
    pub lines: Vec<usize>,
}

/// As `Range::new` takes it.
pub struct History {
    pub graph: Graph,
    pub hashes: Vec<u8>,
}

impl PartialEq for History {
    fn eq(&self, other: &Self) -> bool {
        self.hashes == other.hashes
    }
}

impl fmt::Debug for History {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} commits", self.graph.commits())
    }
}
