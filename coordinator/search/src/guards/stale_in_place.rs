//! A stale build in a tree that cannot be cleaned: one commit gives different results, and yet each build is steady.

use super::guard::Guard;
use crate::evidence::Side;
use crate::filtered::{Case, Filtered};
use crate::request::Request;
use crate::state::Trouble;
use crate::tally::{Tally, any_mixed};
use crate::testable::Testable;

/// A flaky test gives so many passes on one build, and as many failures on another, at most once in 500 times.
const RUNS_OF_A_BUILD: usize = 5;
/// A limit, in case every repeat gets a new build.
const MOST_RUNS_OF_A_COMMIT: usize = 8 * RUNS_OF_A_BUILD;

pub(super) struct StaleInPlace;

impl Guard for StaleInPlace {
    fn check(&self, case: Case, filtered: &Filtered, testable: &Testable) -> Result<Vec<Request>, Trouble> {
        if case.can_clean() {
            return Ok(Vec::new());
        }
        let by_build = Tally::by(&filtered.observations, |seen| (seen.node, seen.leftovers));
        if any_mixed(&by_build) || !any_mixed(&filtered.by_commit()) {
            return Ok(Vec::new());
        }

        let steady_on = |side: Side| {
            let builds = by_build
                .iter()
                .filter(move |(_, runs)| runs.count(side) >= RUNS_OF_A_BUILD);
            builds.map(|(&(node, _), _)| node)
        };
        if let Some(node) = steady_on(Side::Old).find(|&old| steady_on(Side::New).any(|new| new == old)) {
            return Err(Trouble::StaleBuild(node));
        }

        let latest = filtered.observations.last().filter(|seen| {
            let runs = by_build.get(&(seen.node, seen.leftovers));
            runs.is_some_and(|runs| runs.total() < RUNS_OF_A_BUILD)
                && filtered.tally_at(seen.node).total() < MOST_RUNS_OF_A_COMMIT
                && !testable.closed.contains(seen.node)
        });
        Ok(Vec::from_iter(latest.map(|seen| Request::once(seen.node))))
    }
}

#[test]
fn builds_are_repeated_until_they_disagree_with_each_other_or_with_themselves() {
    use crate::builds::StaleCheck;
    use crate::evidence::Side::{New, Old};
    use crate::fixture::Fixture;

    let check = |second_build: &[(Side, usize)]| {
        let mut fixture = Fixture::line(10).leftovers(1).saw(4, Old, 5).leftovers(2);
        fixture.search.builds.stale_check = StaleCheck::Flip;
        for &(side, times) in second_build {
            fixture = fixture.saw(4, side, times);
        }
        let case = fixture.case();
        let testable = Testable::new(case.graph, case.evidence, &case.evidence.runs);
        StaleInPlace.check(case, &Filtered::everything(case), &testable)
    };
    assert_eq!(check(&[(Old, 1)]), Ok(Vec::new()));
    assert_eq!(check(&[(New, 4)]), Ok(vec![Request::once(4)]));
    assert_eq!(check(&[(New, 5)]), Err(Trouble::StaleBuild(4)));
    assert_eq!(check(&[(New, 5), (Old, 1)]), Ok(Vec::new()));
}
