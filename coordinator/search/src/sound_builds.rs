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
            let mut flips = self.filtered.at(culprit).filter(|seen| seen.side() == Some(Side::New));
            flips.any(|seen| self.origin(seen).is_some_and(|origin| origin.node == self.node))
        });
        let is_sound = |seen: &&Observation| match self.case.builds.stale_check {
            StaleCheck::Flip => self.across.is_empty() || self.flip(seen).is_some(),
            _ => seen.is_clean() || (has_flipped_back && self.is_flip_of_clean(seen)),
        };
        self.filtered.at(self.node).filter(is_sound).collect()
    }

    pub fn request(&self) -> Request {
        let here = Request::once(self.node);
        if self.case.builds.stale_check == StaleCheck::Flip {
            return here.after(self.across.first().copied());
        }
        self.next_flip().unwrap_or(here.clean_if(true))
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
        let may_flip = self.case.builds.stale_check == StaleCheck::CleanThenFlip && !self.is_flaky;
        (may_flip && self.side == Side::Old && self.case.graph.parents(culprit) == [self.node]).then_some(culprit)
    }

    fn origin(&self, seen: &Observation) -> Option<Origin> {
        self.case.evidence.origins.get(&seen.leftovers).copied()
    }

    fn flip(&self, seen: &Observation) -> Option<Origin> {
        self.origin(seen).filter(|origin| self.across.contains(&origin.node))
    }

    /// Such a tree holds nothing of any third commit.
    fn is_flip_of_clean(&self, seen: &Observation) -> bool {
        self.flip(seen).is_some_and(|origin| origin.clean)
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
        let flipped = clean.built_over(CULPRIT, true).saw(PARENT, Old, 1);
        assert_eq!(needed(&flipped), Some(Request::once(CULPRIT).after(Some(PARENT))));
        assert_eq!(needed(&flipped.built_over(PARENT, false).saw(CULPRIT, New, 1)), None);
    }

    #[test]
    fn a_parent_that_was_not_built_over_the_clean_culprit_is_built_from_clean() {
        let clean = start(StaleCheck::CleanThenFlip).leftovers(0).saw(CULPRIT, New, 1);
        let elsewhere = clean.built_over(CULPRIT, false).saw(PARENT, Old, 1);
        assert_eq!(needed(&elsewhere), Some(Request::once(PARENT).clean_if(true)));
    }

    #[test]
    fn a_tree_that_cannot_be_cleaned_needs_a_flip() {
        let from_afar = start(StaleCheck::Flip).built_over(9, false).saw(PARENT, Old, 1);
        assert_eq!(needed(&from_afar), Some(Request::once(PARENT).after(Some(CULPRIT))));
        assert_eq!(needed(&from_afar.built_over(CULPRIT, false).saw(PARENT, Old, 1)), None);
    }
}
