//! An answer whose own commits contradict it: a candidate shows the old side, or the end below it shows the new.

use super::guard::Guard;
use crate::answer::{Answer, BoundaryCommit, Objection};
use crate::evidence::Side;
use crate::graph::Role;
use crate::record::Shown;
use crate::state::{State, Trouble};

pub(super) struct ContradictedBoundary;

impl Guard for ContradictedBoundary {
    fn object(&self, answer: &Answer) -> Option<Objection> {
        let graph = answer.records.case.graph;
        let trouble = |commit: &BoundaryCommit| match (commit.expected, graph.role(commit.node)) {
            (Side::New, _) => Some(Trouble::Undecided),
            (Side::Old, Some(Role::End | Role::MergeBase)) => Some(Trouble::Misbehaves(commit.node)),
            // Any other parent may be the start of a foreign branch, which has its own guard.
            (Side::Old, _) => None,
        };
        let mut opposite = answer.boundary.iter().filter(|commit| commit.shown == Shown::Opposite);
        let trouble = opposite.find_map(trouble)?;
        Some(Objection::Instead(State::Stuck(trouble)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::evidence::Side::{New, Old};
    use crate::fixture::Fixture;
    use crate::node::Node;

    fn object(fixture: Fixture, culprit: Node) -> Option<Objection> {
        fixture
            .trusted()
            .objection(culprit, |answer| ContradictedBoundary.object(answer))
    }

    #[test]
    fn a_culprit_on_the_old_side_is_not_named() {
        let undecided = Objection::Instead(State::Stuck(Trouble::Undecided));
        assert_eq!(object(Fixture::line(10).saw(4, Old, 1), 4), Some(undecided));
        assert_eq!(object(Fixture::line(10).saw(4, New, 1), 4), None);
    }

    #[test]
    fn a_parent_on_the_new_side_halts_only_if_it_is_an_end() {
        let misbehaves = Objection::Instead(State::Stuck(Trouble::Misbehaves(10)));
        assert_eq!(object(Fixture::line(10).saw(10, New, 1), 0), Some(misbehaves));
        assert_eq!(object(Fixture::line(10).saw(3, New, 1), 4), None);
    }
}
