//! What inquiries need from the repository. The engine's caller reads it, and the answer comes back as an input.

use std::collections::HashMap;
use std::sync::Arc;

use crate::below::contents::Contents;
use crate::ids::CommitId;
use crate::spec::Pin;

/// The changes that lead from one commit to another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Diff {
    pub from: CommitId,
    pub to: CommitId,
}

/// A compiler's warning that stopped a build.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Warning {
    /// As the compiler names it.
    pub file: String,
    /// Such as `-Wformat`.
    pub flag: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Lookup {
    /// Cut the diff into parts that apply by themselves. The answer is [`LookedUp::Parts`].
    Parts(Diff),
    /// Store a patch of these parts. The answer is [`LookedUp::Patch`].
    PatchOfParts(Diff, Vec<usize>),
    /// Store a patch of the whole diff. The answer is [`LookedUp::Patch`].
    Patch(Diff),
    /// Store a patch that turns the warning off at this commit. The answer is [`LookedUp::PatchOfFile`].
    Silencing(CommitId, Warning),
    /// Find those of the `later` commits that undo lines of `commit`. The answer is [`LookedUp::Commits`].
    Undoing { commit: CommitId, later: Vec<CommitId> },
    /// Find the dependencies that the change moves, and store its diff if any does or with `hunks`. The answer is
    /// [`LookedUp::Contents`].
    Contents {
        change: Diff,
        submodules: bool,
        pins: Vec<Pin>,
        hunks: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum LookedUp {
    /// The file that each part changes.
    Parts(Vec<String>),
    /// The digest of the stored patch.
    Patch(String),
    PatchOfFile {
        digest: String,
        file: String,
    },
    Commits(Vec<CommitId>),
    Contents(Arc<Contents>),
    /// The diff is empty, too large, or cannot be read or stored.
    Nothing,
}

/// The answers so far. They are not recorded, since they can be read again.
pub type Lookups = HashMap<Lookup, LookedUp>;
