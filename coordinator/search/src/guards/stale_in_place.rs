//! A stale build in a tree that cannot be cleaned: one commit gives different results, and yet each build is steady.

use super::guard::{Assess, Guard};
use crate::assessment::Assessment;
use crate::evidence::{Evidence, Observation, Side};
use crate::node::Node;
use crate::state::State;

use crate::filtered::{Case, Filtered};
use crate::request::Request;
use crate::state::Trouble;
use crate::tally::{Tally, any_mixed, commits_where};
use crate::testable::Testable;

/// A flaky test gives so many passes on one build, and as many failures on another, at most once in 500 times.
const RUNS_OF_A_BUILD: usize = 5;
/// A limit, in case every repeat gets a new build.
const MOST_RUNS_OF_A_COMMIT: usize = 8 * RUNS_OF_A_BUILD;

pub(super) struct StaleInPlace;

/// A commit that has shown both sides, if no single build has.
fn suspect(observations: &[Observation]) -> Option<Node> {
    let is_flaky = any_mixed(&Tally::by(observations, |seen| (seen.node, seen.leftovers)));
    let mixed = commits_where(&Tally::by(observations, |seen| seen.node), Tally::is_mixed);
    mixed.first().copied().filter(|_| !is_flaky)
}

impl Guard for StaleInPlace {
    fn check(&self, case: Case, filtered: &Filtered, testable: &Testable) -> Result<Vec<Request>, Trouble> {
        if case.can_clean() || suspect(&filtered.observations).is_none() {
            return Ok(Vec::new());
        }
        let by_build = Tally::by(&filtered.observations, |seen| (seen.node, seen.leftovers));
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

    /// If the search is stuck anyway, the suspicion is the best explanation.
    fn reassess(&self, evidence: &Evidence, first: &Assessment, assess: Assess) -> Option<Assessment> {
        let is_stuck = matches!(
            first.state,
            State::Stuck(Trouble::EndsAlike | Trouble::Undecided | Trouble::Misbehaves(_))
        );
        if first.can_clean || !is_stuck {
            return None;
        }
        let state = State::Stuck(Trouble::StaleBuild(suspect(&evidence.runs)?));
        Some(Assessment {
            state,
            ..assess(evidence)
        })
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
