//! What the search below the culprit has come to. `words/below.rs` puts a stop into words.

use crate::halt::Halted;
use crate::ids::CommitId;

/// The search inside one dependency.
#[derive(Clone, Debug, PartialEq)]
pub struct Inside {
    pub path: String,
    pub is_pin: bool,
    pub from: CommitId,
    pub to: CommitId,
    /// The commits that were searched are those that the move drops.
    pub are_dropped: bool,
    pub commits: usize,
    pub finding: InsideFinding,
}

#[derive(Clone, Debug, PartialEq)]
pub enum InsideFinding {
    /// With how many commits are left.
    Open(usize),
    Culprit {
        commit: CommitId,
        confidence: f64,
        verified: bool,
        /// It was tested with the rest of the outer commit.
        needs_outer_change: bool,
    },
    /// The move alone does not change the result.
    Innocent,
    Stopped(Stop),
}

/// The smallest part of a change that is known to flip the result.
#[derive(Clone, Debug, PartialEq)]
pub struct Reduced {
    /// As in [`Inside`], or empty for the top repository.
    pub path: String,
    /// The commit that the hunks apply to.
    pub base: CommitId,
    /// Of the stored diff.
    pub digest: String,
    pub total: usize,
    /// In order.
    pub hunks: Vec<usize>,
    pub verified: bool,
    pub is_open: bool,
    pub stop: Option<Stop>,
}

/// Why a search below the culprit ended early.
#[derive(Clone, Debug, PartialEq)]
pub enum Stop {
    NoHistory,
    InPlace,
    NoDiff,
    TooManyHunks,
    /// The change cannot be tested by itself, or does not show the bug then.
    NotAlone,
    /// This commit moves the number most, and by less than half as much as the outer one.
    SmallShift(CommitId),
    /// Untestable commits hide the culprit among these.
    Among(Vec<CommitId>),
    Halt(Box<Halted>),
}
