//! Tests whose results no steady test could give. Such a test is searched only once the two ends are shown to differ.
//!
//! One run at an end serves all of them, whereas each would need probes of its own. And among many flaky tests, some
//! would look like a stale build or a faulty worker by chance.

use polysect_search::Node;

use super::tally::Tally;
use crate::case::{Case, Observation};
use crate::guards::disturbance;
use crate::many::no_culprit::NoCulprit;
use crate::request::Request;
use crate::verdict::meaning::{Reason, Verdict};

/// The odds at which the ends of a suite's only test differ. Of all its flaky tests together, one passes by chance
/// once in so many bisects.
const ODDS: f64 = 50.0;
/// Clean runs are made in blocks of this many, since each change of commit costs a build.
const BLOCK: usize = 4;
/// A limit on the runs at one end beyond the usual, in case none of them is ever clean.
const MOST_EXTRA_RUNS: usize = 32;

#[derive(Debug, PartialEq)]
pub enum Gate {
    Steady,
    /// The results are noisy, and the test is to be searched all the same.
    Noisy,
    Needs(Vec<Request>),
    Shut(NoCulprit),
}

/// A run at one of the ends.
#[derive(Clone, Copy)]
struct Run {
    at_bad_end: bool,
    /// None if it gave no result.
    failed: Option<bool>,
    /// It was clean, and alone on its machine.
    is_trusted: bool,
}

/// `case` has the verdicts of one group, which has this `share` of the tests.
pub fn check(case: Case, overlapped: &[bool], share: f64, patience: usize) -> Gate {
    let results = case
        .observations()
        .filter(|seen| seen.side.is_some() && !case.is_marked(seen.node));
    if case.spec.deterministic || disturbance::disputed(case, results.collect::<Vec<_>>().iter()).is_empty() {
        return Gate::Steady;
    }
    let Some(ends) = testable_ends(case) else {
        return Gate::Noisy;
    };
    let mut at_ends: Vec<Observation> = case.observations().filter(|seen| ends.contains(&seen.node)).collect();
    at_ends.sort_by_key(|seen| seen.step.reported);
    let run = |seen: &Observation| Run {
        at_bad_end: seen.node == ends[1],
        failed: seen.side.map(|_| seen.verdict == Verdict::BAD),
        is_trusted: seen.is_clean() && !overlapped[seen.index],
    };
    let runs: Vec<Run> = at_ends.iter().map(run).collect();
    let all = Comparison::of(runs.iter().copied());
    let trusted = Comparison::of(runs.iter().copied().filter(|run| run.is_trusted));
    let needed = (ODDS / share).ln();
    if all.highest.max(trusted.highest) >= needed {
        return Gate::Noisy;
    }

    let [good, bad] = all.tallies;
    let never_passes = good.passed + bad.passed == 0;
    let wanted = match all.log_odds {
        _ if never_passes => [patience.div_ceil(5).max(3), 0],
        odds if odds > needed / 3.0 => [2 * patience; 2],
        _ => [(patience / 2).max(6); 2],
    };
    let request = |end: usize| {
        let times = wanted[end].saturating_sub(all.runs(end));
        (times > 0).then(|| Request {
            times,
            ..case.request(ends[end])
        })
    };
    let mut requests: Vec<Request> = (0..2).filter_map(request).collect();
    // A stale build, or steps that disturb each other, can make a steady test look like this.
    let may_be_steady = trusted.tallies[0].failed + trusted.tallies[1].passed == 0;
    if requests.is_empty() && may_be_steady && all.runs(0).max(all.runs(1)) < 2 * patience + MOST_EXTRA_RUNS {
        let is_due = |&end: &usize| trusted.runs(end) < trusted.runs(1 - end) + BLOCK;
        let is_of_use = |&end: &usize| end == 0 || !never_passes;
        requests.extend((0..2).filter(is_due).filter(is_of_use).map(|end| Request {
            clean: true,
            alone: true,
            ..case.request(ends[end])
        }));
    }
    if !requests.is_empty() {
        return Gate::Needs(requests);
    }
    let passing = case.observations().filter(|seen| seen.verdict == Verdict::GOOD);
    Gate::Shut(match passing.map(|seen| seen.node).max() {
        None => NoCulprit::AlwaysFailed,
        Some(node) if never_passes => NoCulprit::PassesBetween(case.range.commit(node)),
        Some(_) if good.failed > 0 => NoCulprit::Flaky { good, bad },
        Some(_) => NoCulprit::TooRare { good, bad },
    })
}

/// The good end and the bad, unless one of them cannot give the test's result.
fn testable_ends(case: Case) -> Option<[Node; 2]> {
    let ends = [case.range.node(case.spec.good.first()?)?, case.bad_end()];
    let may_give_result = |end: Node| {
        let is_result = |seen: Observation| seen.verdict.is_result() && seen.reason != Reason::TestNotYetAdded;
        case.may_test(end) && (case.is_untried(end) || case.at(end).any(is_result))
    };
    ends.into_iter().all(may_give_result).then_some(ends)
}

/// The odds that the bad end fails more often than the good one, against their failing alike, with every rate as
/// likely as any other beforehand.
#[derive(Default)]
struct Comparison {
    /// For the good end and the bad.
    tallies: [Tally; 2],
    log_odds: f64,
    /// The highest that they have been. Going by that, a test that has passed the gate stays through it.
    highest: f64,
}

impl Comparison {
    fn of(runs: impl Iterator<Item = Run>) -> Self {
        let mut comparison = Self::default();
        let mut log_ratio = 0.0;
        for run in runs {
            let [good, bad] = comparison.tallies;
            let own = &mut comparison.tallies[usize::from(run.at_bad_end)];
            let Some(failed) = run.failed else {
                own.missing += 1;
                continue;
            };
            let same = |tally: Tally| if failed { tally.failed } else { tally.passed };
            let chance = |same: usize, results: usize| (same + 1) as f64 / (results + 2) as f64;
            let if_alike = chance(same(good) + same(bad), good.results() + bad.results());
            log_ratio += (chance(same(*own), own.results()) / if_alike).ln();
            *(if failed { &mut own.failed } else { &mut own.passed }) += 1;

            let [good, bad] = comparison.tallies;
            let bad_is_worse = bad.failed * good.results() > good.failed * bad.results();
            comparison.log_odds = if bad_is_worse { log_ratio } else { 0.0 };
            comparison.highest = comparison.highest.max(comparison.log_odds);
        }
        comparison
    }

    fn runs(&self, end: usize) -> usize {
        self.tallies[end].results() + self.tallies[end].missing
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::outcome::Outcome;
    use crate::scene::{Scene, fail, pass};

    /// Serves the gate's requests until it has decided. `fails` gets whether it is the bad end, the number of the run
    /// there, and whether it is clean.
    fn decide(fails: impl Fn(bool, usize, bool) -> bool) -> Gate {
        let mut scene = Scene::line(10);
        let leftovers = |outcome| Outcome {
            leftovers: 1,
            ..outcome
        };
        scene
            .ran(9, leftovers(fail()))
            .ran(3, leftovers(fail()))
            .ran(10, leftovers(fail()));
        loop {
            let gate = scene.read(|case, _| check(case, &disturbance::overlaps(case.ledger), 0.01, 40));
            let Gate::Needs(requests) = gate else { return gate };
            let request = &requests[0];
            let number = scene.read(|case, _| case.at(request.node).count());
            let outcome = if fails(request.node == 9, number, request.clean) {
                fail()
            } else {
                pass()
            };
            scene.serve(request, if request.clean { outcome } else { leftovers(outcome) });
        }
    }

    #[test]
    fn a_test_that_fails_alike_at_both_ends_is_not_searched() {
        assert_eq!(decide(|_, _, _| true), Gate::Shut(NoCulprit::AlwaysFailed));
        let flaky = decide(|_, number, _| number % 3 == 0);
        assert!(matches!(flaky, Gate::Shut(NoCulprit::Flaky { .. })), "{flaky:?}");
    }

    #[test]
    fn a_flaky_test_that_fails_more_at_the_bad_end_is_searched() {
        assert_eq!(
            decide(|at_bad_end, number, _| at_bad_end && number % 2 == 0),
            Gate::Noisy
        );
    }

    #[test]
    fn a_test_that_stale_builds_make_fail_everywhere_is_searched() {
        assert_eq!(decide(|at_bad_end, _, clean| at_bad_end || !clean), Gate::Noisy);
    }
}
