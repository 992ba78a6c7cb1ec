//! The runs at an answer's boundary that no stale build can explain, and the run that gives one more.

use crate::builds::StaleCheck;
use crate::evidence::{Observation, Origin, Side};
use crate::filtered::{Case, Filtered};
use crate::node::Node;
use crate::request::Request;

/// For one commit at the boundary.
pub(crate) struct SoundBuilds<'a> {
    pub case: Case<'a>,
    pub filtered: &'a Filtered,
    pub node: Node,
    pub side: Side,
    /// The testable commits on the other side of the boundary.
    pub across: &'a [Node],
    pub is_flaky: bool,
}

impl<'a> SoundBuilds<'a> {
    pub fn runs(&self) -> Vec<&'a Observation> {
        let has_flipped_back = self.culprit_to_flip().is_some_and(|culprit| {
            let is_flip =
                |seen: &Observation| seen.side() == Some(Side::New) && self.flip_from(&[self.node], seen).is_some();
            self.filtered.at(culprit).any(is_flip)
        });
        let is_sound = |seen: &&Observation| match self.case.builds.stale_check {
            StaleCheck::Flip => self.across.is_empty() || self.flip_from(self.across, seen).is_some(),
            _ => seen.is_clean() || (has_flipped_back && self.is_flip_of_clean(seen)),
        };
        self.filtered.at(self.node).filter(is_sound).collect()
    }

    pub fn request(&self) -> Request {
        let here = Request::once(self.node);
        match (self.case.builds.stale_check, self.across.first()) {
            (StaleCheck::Flip, Some(&other)) => self.flip_in_place(other),
            (StaleCheck::Flip, None) => here,
            _ if self.case.builds.clean_is_cheap => here.clean_if(true),
            _ => self.next_flip().unwrap_or(here.clean_if(true)),
        }
    }

    /// A flip must start from a build that has just shown the `other` commit's side.
    fn flip_in_place(&self, other: Node) -> Request {
        let mut at_either = self
            .filtered
            .observations
            .iter()
            .filter(|seen| seen.node == self.node || seen.node == other);
        match at_either.next_back() {
            Some(latest) if latest.node == other && latest.side() == Some(self.side.other()) => {
                Request::once(self.node).after(Some(other))
            }
            Some(latest) if latest.node == self.node && self.flip_from(self.across, latest).is_some() => {
                Request::once(self.node)
            }
            _ => Request::once(other).after(Some(self.node)),
        }
    }

    /// None once the chance of a flip has passed: the clean build is gone, or the agent made no flip.
    fn next_flip(&self) -> Option<Request> {
        let culprit = self.culprit_to_flip()?;
        let latest = self.filtered.observations.last()?;
        let (to, from) = if latest.node == culprit && latest.is_clean() {
            (self.node, culprit)
        } else if latest.node == self.node && self.is_flip_of_clean(latest) {
            (culprit, self.node)
        } else {
            return None;
        };
        Some(Request::once(to).after(Some(from)))
    }

    /// The culprit, if this is its only parent and may go without a clean build.
    fn culprit_to_flip(&self) -> Option<Node> {
        let &[culprit] = self.across else { return None };
        let may_flip = self.case.builds.stale_check == StaleCheck::CleanThenFlip
            && !self.is_flaky
            && !self.filtered.findings.clean_only;
        (may_flip && self.side == Side::Old && self.case.graph.parents(culprit) == [self.node]).then_some(culprit)
    }

    /// The run's origin, if that is one of `commits` and has shown the other side. Results from two trees, or with
    /// a jump between them, may differ for a stale reason.
    fn flip_from(&self, commits: &[Node], seen: &Observation) -> Option<Origin> {
        let origin = *self.case.evidence.origins.get(&seen.leftovers)?;
        let other_side = if seen.node == self.node {
            self.side.other()
        } else {
            self.side
        };
        let mut of_origin = self
            .filtered
            .at(origin.node)
            .filter(|run| run.leftovers == origin.leftovers);
        (commits.contains(&origin.node) && of_origin.any(|run| run.side() == Some(other_side))).then_some(origin)
    }

    /// Such a tree holds nothing of any third commit.
    fn is_flip_of_clean(&self, seen: &Observation) -> bool {
        self.flip_from(self.across, seen)
            .is_some_and(|origin| origin.leftovers == 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::evidence::Side::{New, Old};
    use crate::fixture::Fixture;

    const PARENT: Node = 4;
    const CULPRIT: Node = 5;

    fn start(stale_check: StaleCheck) -> Fixture {
        let mut fixture = Fixture::line(10).leftovers(1).saw(PARENT, Old, 1);
        fixture.search.builds.stale_check = stale_check;
        fixture
    }

    /// None once the parent has a sound run.
    fn needed(fixture: &Fixture) -> Option<Request> {
        let builds = SoundBuilds {
            case: fixture.case(),
            filtered: &Filtered::everything(fixture.case()),
            node: PARENT,
            side: Old,
            across: &[CULPRIT],
            is_flaky: false,
        };
        builds.runs().is_empty().then(|| builds.request())
    }

    #[test]
    fn flips_both_ways_from_a_clean_culprit_replace_a_clean_parent() {
        let clean = start(StaleCheck::CleanThenFlip).leftovers(0).saw(CULPRIT, New, 1);
        assert_eq!(needed(&clean), Some(Request::once(PARENT).after(Some(CULPRIT))));
        let flipped = clean.built_over(CULPRIT).saw(PARENT, Old, 1);
        assert_eq!(needed(&flipped), Some(Request::once(CULPRIT).after(Some(PARENT))));
        assert_eq!(needed(&flipped.built_over(PARENT).saw(CULPRIT, New, 1)), None);
    }

    #[test]
    fn a_parent_that_was_not_built_over_the_clean_culprit_is_built_from_clean() {
        let clean = start(StaleCheck::CleanThenFlip).leftovers(0).saw(CULPRIT, New, 1);
        let elsewhere = clean.built_over(9).saw(PARENT, Old, 1);
        assert_eq!(needed(&elsewhere), Some(Request::once(PARENT).clean_if(true)));
    }

    #[test]
    fn a_tree_that_cannot_be_cleaned_needs_a_flip() {
        let over_untested = start(StaleCheck::Flip).built_over(CULPRIT).saw(PARENT, Old, 1);
        assert_eq!(needed(&over_untested), Some(Request::once(CULPRIT).after(Some(PARENT))));
        let at_culprit = over_untested.built_over(PARENT).saw(CULPRIT, New, 1);
        assert_eq!(needed(&at_culprit), Some(Request::once(PARENT).after(Some(CULPRIT))));
        assert_eq!(needed(&at_culprit.built_over(CULPRIT).saw(PARENT, Old, 1)), None);
    }
}
