//! What a client's command comes to. `words/changes.rs` puts a change into words.

use crate::event::Answer;
use crate::ids::{BisectId, CommitId};
use crate::spec::Mark;
use crate::state::StateKind;

pub type Reply = Result<Vec<Change>, Refusal>;

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    Answered(Answer),
    TakenBack(Answer),
    /// The new mark cannot be right if this other commit is what its test, or a person, says.
    Contradicts {
        commit: CommitId,
        mark: Mark,
        by_person: bool,
    },
    /// A bad mark on a suite whose tests differ, with no test named.
    MarkNamesNoTest,
    /// These count steps.
    Retired(usize),
    JudgedAnew(usize),
    RunAgain(usize),
    NothingToCancel(StateKind),
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("the bisect has just ended; try again")]
    NotLoaded,
    #[error("the bisect is not halted at a commit; name the commit that you mean")]
    NoCommitNamed,
    #[error("{} is not in the range of bisect {bisect}", commit.short())]
    NotInRange { commit: CommitId, bisect: BisectId },
    #[error("several commits start with {0}; give more of the hash")]
    SeveralCommits(CommitId),
    #[error("there is no answer to take back")]
    NothingToUndo,
    #[error("no failing test of this bisect is called `{0}`; `polysect status --json` has their names")]
    NoSuchTest(String),
    #[error("only a good, bad or skip mark in a bisect with --results can name tests")]
    NamesTests,
}
