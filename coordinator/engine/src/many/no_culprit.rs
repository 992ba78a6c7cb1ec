//! Why a suite's test has no culprit. `words/no_culprit.rs` has the reason and the message of each.

use polysect_search::Node;

use crate::case::Case;
use crate::halt::{Budget, Halt, Halted};
use crate::ids::CommitId;
use crate::spec::Mark;
use crate::state::State;
use crate::suite::tally::Tally;
use crate::verdict::meaning::{Reason, Verdict};

#[derive(Clone, Debug, PartialEq)]
pub enum NoCulprit {
    AlwaysFailed,
    /// With its runs at each end.
    Flaky {
        good: Tally,
        bad: Tally,
    },
    /// It has failed since this commit added or enabled it.
    New(CommitId),
    /// It has not failed at the good end, but that may be chance.
    TooRare {
        good: Tally,
        bad: Tally,
    },
    /// It fails at both ends, and has passed at this commit.
    PassesBetween(CommitId),
    /// It fails from this merge on, and only some of the merge's parents have it.
    NewOnOneSide(CommitId),
    NoResultAtEnd(Mark),
    /// The culprit is one of these.
    Hidden(Vec<CommitId>),
    BudgetSpent(Budget),
    /// A bisect of this test alone would have halted so.
    Stuck(Box<Halted>),
}

impl NoCulprit {
    /// For a search that has come to `state`. None if it is open, has its culprit, or must wait for a person.
    pub(super) fn of(case: Case, steps: Case, state: &State) -> Option<Self> {
        match state {
            &State::Found { culprit, .. } => Self::if_added_by(case, culprit),
            State::Ambiguous { candidates, .. } => Some(Self::Hidden(case.range.commits(candidates.iter()))),
            State::Halted(halted) => Self::of_halt(case, steps, halted),
            _ => None,
        }
    }

    fn if_added_by(case: Case, commit: Node) -> Option<Self> {
        let lacks_test = |&&parent: &&Node| case.at(parent).any(|seen| seen.reason == Reason::TestNotYetAdded);
        let parents = case.range.graph().parents(commit);
        match parents.iter().filter(lacks_test).count() {
            0 => None,
            all if all == parents.len() => Some(Self::New(case.range.commit(commit))),
            _ => Some(Self::NewOnOneSide(case.range.commit(commit))),
        }
    }

    fn of_halt(case: Case, steps: Case, halted: &Halted) -> Option<Self> {
        let node = halted.place.commit.as_ref().and_then(|commit| case.range.node(commit));
        match halted.halt {
            Halt::EndUntestable { end, .. } => {
                let has_report = steps.at(node?).any(|seen| seen.verdict == Verdict::Results);
                has_report.then_some(Self::NoResultAtEnd(end))
            }
            Halt::Question { .. } | Halt::NoReport { .. } | Halt::WorkersDisagree(_) | Halt::StaleBuild => None,
            Halt::GoodEndFails(_) | Halt::NoCommitPasses(_) => Some(Self::AlwaysFailed),
            Halt::SameFailureRate => Some(Self::Flaky {
                good: Tally::at(case, node.as_slice()),
                bad: Tally::at(case, &[case.bad_end()]),
            }),
            _ => Some(Self::Stuck(halted.clone().into())),
        }
    }
}
