//! An end or a merge base that does not behave as the user said. Each must show its side before any answer stands.

use super::guard::Guard;
use crate::evidence::{Side, WorkerId};
use crate::filtered::{Case, Filtered};
use crate::graph::Role;
use crate::node::Node;
use crate::request::Request;
use crate::settings::Settings;
use crate::state::Trouble;
use crate::testable::Testable;

pub(super) struct MisbehavingEnd;

impl Guard for MisbehavingEnd {
    fn check(&self, case: Case, filtered: &Filtered, testable: &Testable) -> Result<Vec<Request>, Trouble> {
        let mut requests = Vec::new();
        for (node, side) in ends(case) {
            match case.evidence.marks.get(&node) {
                Some(&marked) if marked == side => {}
                Some(_) => return Err(Trouble::Misbehaves(node)),
                None if filtered.tally_at(node).has(side) => {}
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
    let only_incremental = done > 0 && filtered.clean_at(node).next().is_none();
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
    fn an_untestable_end_halts_unless_it_is_marked() {
        let untestable = || Fixture::line(10).saw(TIP, New, 1).skipped(END, 1);
        assert_eq!(check(&untestable()), Err(Trouble::Untestable(END)));
        assert_eq!(check(&untestable().marked(END, Old)), Ok(Vec::new()));
        assert_eq!(check(&untestable().marked(END, New)), Err(Trouble::Misbehaves(END)));
    }
}
