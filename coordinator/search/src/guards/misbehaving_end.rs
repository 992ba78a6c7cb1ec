//! An end or a merge base that does not behave as the user said. Each must show its side, or be vouched for.

use super::guard::Guard;
use crate::evidence::{Side, WorkerId};
use crate::filtered::{Case, Filtered};
use crate::graph::Role;
use crate::node::Node;
use crate::request::Request;
use crate::settings::Settings;
use crate::state::Trouble;
use crate::tally::{any_mixed, commits_where};
use crate::testable::Testable;

/// If none of so many commits has passed, the passing end is tested after all.
const TRIED_WITHOUT_A_PASS: usize = 5;

pub(super) struct MisbehavingEnd;

impl Guard for MisbehavingEnd {
    fn check(&self, case: Case, filtered: &Filtered, testable: &Testable) -> Result<Vec<Request>, Trouble> {
        let mut requests = Vec::new();
        for (node, side) in ends(case) {
            match case.evidence.marks.get(&node) {
                Some(&marked) if marked == side => {}
                Some(_) => return Err(Trouble::Misbehaves(node)),
                None if filtered.tally_at(node).has(side) => {}
                None if is_put_off(case, filtered, node, side) => {}
                None if testable.closed.contains(node) => {
                    let is_dispensable = case.graph.role(node) == Some(Role::MergeBase);
                    if !is_dispensable && !filtered.is_requested(node) {
                        return Err(Trouble::Untestable(node));
                    }
                }
                None => requests.push(next_try(case, filtered, node, side).ok_or(Trouble::Misbehaves(node))?),
            }
        }
        Ok(requests)
    }
}

/// The passing end is the costliest build, and a pass further in makes it needless.
fn is_put_off(case: Case, filtered: &Filtered, end: Node, side: Side) -> bool {
    let graph = case.graph;
    let is_passing_end = side != case.settings.failing && graph.role(end) != Some(Role::MergeBase);
    let tallies = filtered.by_commit();
    if !case.builds.put_off_passing_end || !is_passing_end || filtered.at(end).next().is_some() || any_mixed(&tallies) {
        return false;
    }
    let mut passed = commits_where(&tallies, |tally| tally.has(side));
    passed.extend(case.evidence.marked(side));
    if passed.is_empty() {
        return filtered.observations.len() + case.evidence.marks.len() < TRIED_WITHOUT_A_PASS;
    }
    let after_end = graph.descendants(&[end]);
    end == graph.tip() || passed.iter().any(|&node| after_end[node as usize])
}

/// Each end with its side. The failing end comes first, because crashes and timeouts are judged by it.
fn ends(case: Case) -> Vec<(Node, Side)> {
    let mut ends = vec![(case.graph.tip(), Side::New)];
    ends.extend(case.graph.ends().map(|(node, _)| (node, Side::Old)));
    ends.sort_by_key(|&(_, side)| side != case.settings.failing);
    ends
}

/// For an end that has not shown its side: repeats, then the other workers, then a clean build. None after that.
fn next_try(case: Case, filtered: &Filtered, node: Node, side: Side) -> Option<Request> {
    let done = filtered.tally_at(node).total();
    let allowed = tries_allowed(case.settings, side);
    let only_incremental = case.can_clean() && done > 0 && filtered.clean_at(node).next().is_none();
    let request = Request::once(node).clean_if(only_incremental);
    if done < allowed {
        return Some(request.times(done.clamp(1, allowed - done)));
    }
    if case.settings.is_trusted() {
        return None;
    }
    let untried = untried_workers(case, filtered, node);
    (!untried.is_empty() || only_incremental).then(|| request.on(untried))
}

/// A test that seldom fails is common, and one that seldom passes is not. So the failing end gets more tries.
fn tries_allowed(settings: &Settings, side: Side) -> usize {
    if settings.is_trusted() {
        1
    } else if side == settings.failing {
        settings.patience
    } else {
        settings.patience.div_ceil(5).max(3)
    }
}

fn untried_workers(case: Case, filtered: &Filtered, node: Node) -> Vec<WorkerId> {
    let has_tried = |worker: WorkerId| filtered.at(node).any(|seen| seen.worker == worker);
    let mut workers = case.evidence.workers.clone();
    workers.retain(|&worker| !has_tried(worker) && !filtered.findings.doubted.contains(&worker));
    workers
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::evidence::Side::{New, Old};
    use crate::fixture::Fixture;

    const TIP: Node = 9;
    const END: Node = 10;

    fn check(fixture: &Fixture) -> Result<Vec<Request>, Trouble> {
        let case = fixture.case();
        let testable = Testable::new(case.graph, case.evidence, &case.evidence.runs);
        MisbehavingEnd.check(case, &Filtered::everything(case), &testable)
    }

    #[test]
    fn the_failing_end_is_requested_first() {
        let mut fixture = Fixture::line(10);
        assert_eq!(check(&fixture), Ok(vec![Request::once(TIP), Request::once(END)]));
        fixture.search.settings.failing = Old;
        assert_eq!(check(&fixture), Ok(vec![Request::once(END), Request::once(TIP)]));
    }

    #[test]
    fn the_failing_end_gets_more_tries_than_the_passing_one() {
        let passing_tip = |times| Fixture::line(10).saw(END, Old, 1).saw(TIP, Old, times);
        assert_eq!(check(&passing_tip(8)), Ok(vec![Request::once(TIP).times(8)]));
        assert_eq!(check(&passing_tip(40)), Err(Trouble::Misbehaves(TIP)));

        let failing_end = Fixture::line(10).saw(TIP, New, 1).saw(END, New, 8);
        assert_eq!(check(&failing_end), Err(Trouble::Misbehaves(END)));
    }

    #[test]
    fn other_workers_and_a_clean_build_are_tried_before_a_halt() {
        let failing_end = |leftovers| Fixture::line(10).saw(TIP, New, 1).leftovers(leftovers).saw(END, New, 8);
        let elsewhere = Request::once(END).on(vec![WorkerId(1)]);
        assert_eq!(check(&failing_end(0).worker(1)), Ok(vec![elsewhere]));
        assert_eq!(check(&failing_end(7)), Ok(vec![Request::once(END).clean_if(true)]));
    }

    #[test]
    fn the_passing_end_is_put_off_while_a_pass_may_vouch_for_it() {
        let failures = |count: Node| {
            let mut fixture = Fixture::line(10);
            fixture.search.builds.put_off_passing_end = true;
            (0..count).fold(fixture, |fixture, back| fixture.saw(TIP - back, New, 1))
        };
        assert_eq!(check(&failures(4)), Ok(Vec::new()));
        assert_eq!(check(&failures(5)), Ok(vec![Request::once(END)]));
        assert_eq!(check(&failures(5).saw(2, Old, 1)), Ok(Vec::new()));
        assert_eq!(check(&failures(5).saw(TIP, Old, 1)), Ok(vec![Request::once(END)]));
    }

    #[test]
    fn an_untestable_end_halts_unless_it_is_marked() {
        let untestable = || Fixture::line(10).saw(TIP, New, 1).skipped(END, 1);
        assert_eq!(check(&untestable()), Err(Trouble::Untestable(END)));
        assert_eq!(check(&untestable().marked(END, Old)), Ok(Vec::new()));
        assert_eq!(check(&untestable().marked(END, New)), Err(Trouble::Misbehaves(END)));
    }
}
