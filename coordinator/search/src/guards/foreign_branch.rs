//! A branch that may never have been on the old side, because it starts at a root or before the older end.
//!
//! Its first commit would be blamed for lacking what the trunk has. So the merge that brings the branch in is
//! judged first. If the merge is guilty, the branch is grafted: each commit is tested merged with one of the trunk.

use super::guard::Guard;
use crate::answer::{Answer, BoundaryCommit, Objection};
use crate::evidence::Side;
use crate::filtered::Case;
use crate::graph::Role;
use crate::node::Node;
use crate::record::{Records, Shown};
use crate::request::Request;
use crate::spans::Spans;
use crate::state::{State, Trouble};
use crate::tally::commits_where;

pub(super) struct ForeignBranch;

impl Guard for ForeignBranch {
    fn object(&self, answer: &Answer) -> Option<Objection> {
        let branch = Branch {
            records: &answer.records,
            origin: origin(answer)?,
            suspect: answer.first_candidate(),
        };
        let Some(junction) = branch.junction() else {
            return Some(branch.halt());
        };
        Objection::needing(branch.requests_at(&junction)).or_else(|| branch.graft(&junction))
    }
}

/// Where the answer's branch starts, if the branch may be foreign.
fn origin(answer: &Answer) -> Option<Node> {
    let Case { graph, evidence, .. } = answer.records.case;
    let first = answer.first_candidate();
    let is_on_new_side = |commit: &&BoundaryCommit| commit.expected == Side::Old && commit.shown == Shown::Opposite;
    if let Some(parent) = answer.boundary.iter().rfind(is_on_new_side) {
        return Some(parent.node);
    }
    let is_root = graph.parents_outside(&answer.candidates).is_empty();
    if is_root || evidence.graft_of(first).is_some() {
        return Some(first);
    }
    // A parent outside the range that cannot be tested may be on the new side too.
    let is_unknown =
        |commit: &&BoundaryCommit| commit.shown == Shown::Untestable && graph.role(commit.node) == Some(Role::Parent);
    let unknown = answer.boundary.iter().find(is_unknown)?;
    answer.culprit().is_some().then_some(unknown.node)
}

struct Branch<'a> {
    records: &'a Records<'a>,
    /// A parent that is not seen on the old side, or else the suspect itself.
    origin: Node,
    suspect: Node,
}

/// Where a branch joins history that is on the old side.
struct Junction {
    /// A commit on the old side. It and its descendants are the trunk.
    onto: Node,
    /// For every node.
    in_trunk: Vec<bool>,
    /// The first commit of the trunk that contains the suspect.
    merge: Node,
}

impl Branch<'_> {
    fn halt(&self) -> Objection {
        Objection::Instead(State::Stuck(Trouble::Misbehaves(self.origin)))
    }

    fn junction(&self) -> Option<Junction> {
        let Case { graph, evidence, .. } = self.records.case;
        let has_suspect = graph.descendants(&[self.suspect]);
        let mut bases = evidence.graft_of(self.suspect).into_iter().chain(self.bases());
        bases.find_map(|onto| {
            let in_trunk = graph.descendants(&[onto]);
            let merge = (0..=graph.tip()).find(|&node| has_suspect[node as usize] && in_trunk[node as usize])?;
            Some(Junction { onto, in_trunk, merge })
        })
    }

    /// The commits on the old side that the branch could be grafted onto: ends first, then the oldest.
    fn bases(&self) -> Vec<Node> {
        let Case { graph, evidence, .. } = self.records.case;
        let mut bases: Vec<Node> = evidence.marked(Side::Old).collect();
        let tallies = self.records.filtered.by_commit();
        bases.extend(commits_where(&tallies, |tally| tally.only() == Some(Side::Old)));
        bases.sort_by_key(|&node| (graph.role(node).is_none(), node));
        bases.dedup();

        // Such an origin has a breakage that was fixed, and only its descendants can have the fix.
        let is_parent_in_range = self.origin != self.suspect && graph.role(self.origin).is_none();
        bases.retain(|&node| match graph.role(node) {
            _ if is_parent_in_range => graph.ancestors(node).contains(self.origin),
            Some(role) => role != Role::Parent,
            None => graph.is_anchored(node),
        });
        bases
    }

    /// The runs still needed to show the merge on the new side, and its parents in the trunk on the old side.
    fn requests_at(&self, junction: &Junction) -> Vec<Request> {
        let case = self.records.case;
        let parents = case.graph.parents(junction.merge).iter().copied();
        let trunk_parents = parents.filter(|&parent| junction.in_trunk[parent as usize]);
        let expected = trunk_parents
            .map(|parent| (parent, Side::Old))
            .chain([(junction.merge, Side::New)]);
        let may_repeat = |node: Node| !case.settings.is_trusted() && !case.evidence.marks.contains_key(&node);
        let request = |(node, side)| match self.records.shows(node, side) {
            Shown::NotYet(request) => Some(request),
            // The belief turns away from the branch once this has been seen often enough.
            Shown::Opposite if may_repeat(node) => Some(Request::once(node)),
            _ => None,
        };
        expected.filter_map(request).collect()
    }

    /// Grafts what is not grafted yet. None if the graft is in place and the answer holds under it.
    fn graft(&self, junction: &Junction) -> Option<Objection> {
        let Case { graph, evidence, .. } = self.records.case;
        let is_grafted = |node: Node| evidence.graft_of(node).is_some();
        if is_grafted(self.suspect) && is_grafted(self.origin) {
            return (self.origin != self.suspect).then(|| self.halt());
        }
        let from_origin = graph.descendants(&[self.origin]);
        let in_branch = |node: Node| from_origin[node as usize] && !junction.in_trunk[node as usize];
        let all = 0..from_origin.len() as Node;
        let nodes: Spans = all.filter(|&node| in_branch(node) && !is_grafted(node)).collect();
        if nodes.is_empty() {
            return Some(self.halt());
        }
        let Junction { onto, merge, .. } = *junction;
        Some(Objection::Instead(State::Graft { nodes, onto, merge }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::evidence::Side::{New, Old};
    use crate::fixture::Fixture;

    const MERGE: Node = 4;
    const END: Node = 5;
    const OUTSIDE: Node = 6;

    /// A trunk of 0 and 1, and a branch of 2 and 3. Commit 2 has these parents, and shows the new side.
    fn branch_from(parents: Vec<Node>) -> Fixture {
        let history = Fixture::new(&[vec![END], vec![0], parents, vec![2], vec![1, 3]]);
        history.trusted().saw(2, New, 1)
    }

    fn with_guilty_merge(fixture: Fixture) -> Fixture {
        fixture.saw(END, Old, 1).saw(1, Old, 1).saw(MERGE, New, 1)
    }

    fn object(fixture: &Fixture) -> Option<Objection> {
        fixture.objection(2, |answer| ForeignBranch.object(answer))
    }

    fn graft(nodes: &[Node]) -> Option<Objection> {
        Some(Objection::Instead(State::Graft {
            nodes: nodes.iter().copied().collect(),
            onto: END,
            merge: MERGE,
        }))
    }

    #[test]
    fn the_merge_is_judged_before_a_root_is_blamed() {
        let requests = vec![Request::once(1), Request::once(MERGE)];
        assert_eq!(
            object(&branch_from(vec![]).saw(END, Old, 1)),
            Some(Objection::Needs(requests))
        );
    }

    #[test]
    fn a_root_is_blamed_only_once_its_branch_is_grafted() {
        let mut fixture = with_guilty_merge(branch_from(vec![]));
        assert_eq!(object(&fixture), graft(&[2, 3]));
        fixture.evidence.grafts.push(((2..=3).collect(), END));
        assert_eq!(object(&fixture), None);
    }

    #[test]
    fn a_branch_from_before_the_older_end_is_foreign_unless_its_parent_shows_the_old_side() {
        let forked = || with_guilty_merge(branch_from(vec![OUTSIDE]));
        assert_eq!(object(&forked().saw(OUTSIDE, Old, 1)), None);
        assert_eq!(object(&forked().saw(OUTSIDE, New, 1)), graft(&[2, 3, OUTSIDE]));
        assert_eq!(object(&forked().skipped(OUTSIDE, 1)), graft(&[2, 3, OUTSIDE]));
    }

    #[test]
    fn with_nothing_to_graft_onto_the_search_halts() {
        let halt = Objection::Instead(State::Stuck(Trouble::Misbehaves(2)));
        assert_eq!(object(&branch_from(vec![])), Some(halt));
    }
}
