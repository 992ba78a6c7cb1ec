//! From the steps' reports to the verdicts that one group of tests is searched by.

use std::collections::BTreeMap;

use polysect_search::{Node, Spans};

use super::book::{Results, Shown};
use super::groups::{self, Group};
use crate::case::{Case, Observation};
use crate::event::AnswerKind;
use crate::spec::Mark;
use crate::verdict::judged::Judged;
use crate::verdict::meaning::{Judgement, Reason, Verdict};

/// If a test is missing at so many tried commits in a row, the commits between them are not tried for it.
const MISSING_IN_A_ROW: usize = 4;

fn rejudged(steps: Case, judge: impl Fn(&Observation, &Results) -> Judgement) -> Judged {
    let mut judged = steps.judged.clone();
    for seen in steps.ended_steps() {
        if let Some(results) = groups::results(&seen) {
            judged.steps[seen.index].judgement = judge(&seen, results);
        }
    }
    judged
}

fn by_any_failure(results: &Results) -> Judgement {
    match results.tally.failed {
        0 if results.cut => Verdict::Skip.because(Reason::CutBeforeFailure),
        failed => Verdict::Mark(Mark::bad_if(failed > 0)).because(Reason::Reported),
    }
}

/// A step is bad if any test has failed. Without a suite, these are the steps' own verdicts.
pub fn of_any_test(steps: Case) -> Judged {
    rejudged(steps, |_, results| by_any_failure(results))
}

/// Until a test has failed at the bad end, no other report can be judged.
pub fn before_any_group(steps: Case) -> Judged {
    rejudged(steps, |seen, results| match seen.node == steps.bad_end() {
        true if results.whole => by_any_failure(results),
        true => Verdict::None.because(Reason::Reported),
        false => Verdict::Waiting.because(Reason::Reported),
    })
}

/// `is_only_group` says that no test has yet behaved unlike the others.
pub fn of_group(steps: Case, group: &Group, is_only_group: bool) -> Judged {
    let exists = may_exist(steps, group);
    let mut judged = rejudged(steps, |seen, _| match group.shown[seen.index] {
        Shown::Unasked => Verdict::None.because(Reason::Reported),
        Shown::Passed => Verdict::GOOD.because(Reason::Reported),
        Shown::Failed(message) => Verdict::BAD.because(Reason::FailedWith(message)),
        // This only steers the search. No commit is blamed for a test that its parent lacks.
        Shown::Absent if exists.as_ref().is_some_and(|exists| !exists[seen.node as usize]) => {
            Verdict::GOOD.because(Reason::TestNotYetAdded)
        }
        Shown::Absent | Shown::CutOff => Verdict::Skip.because(Reason::TestMissing),
    });
    add_marks(&mut judged, steps, group, is_only_group);
    let missing = missing_stretches(Case {
        judged: &judged,
        ..steps
    });
    judged.overlays.barred = judged.overlays.barred.union(&missing);
    judged
}

/// For a test that an older end lacks: whether each commit, or one of its ancestors, has had a result for it.
fn may_exist(steps: Case, group: &Group) -> Option<Vec<bool>> {
    let graph = steps.range.graph();
    let is_old = |node: Node| graph.role(node).is_some() || steps.spec.good.is_empty();
    let is_absent_early = |seen: Observation| group.shown[seen.index] == Shown::Absent && is_old(seen.node);
    if steps.spec.find_fix || !steps.observations().any(is_absent_early) {
        return None;
    }
    let has_result = |seen: &Observation| matches!(group.shown[seen.index], Shown::Passed | Shown::Failed(_));
    let with_result: Vec<Node> = steps.observations().filter(has_result).map(|seen| seen.node).collect();
    Some(graph.descendants(&with_result))
}

fn add_marks(judged: &mut Judged, steps: Case, group: &Group, is_only_group: bool) {
    // That the suite is bad does not say which of its tests fail. So the tests' own results stand, or else none.
    let has_report = |node: Node| steps.at(node).any(|seen| seen.verdict == Verdict::Results);
    for (&node, &mark) in &steps.judged.marks {
        if mark == Some(Mark::Bad) && !is_only_group && node != steps.bad_end() {
            match has_report(node) {
                true => judged.marks.remove(&node),
                false => judged.marks.insert(node, None),
            };
        }
    }

    let name = steps.ledger.tests.name(group.tests[0]);
    let mut named = BTreeMap::new();
    for answer in steps.ledger.actions.answers.iter().map(|given| &given.answer) {
        let Some(node) = steps.range.node(&answer.commit) else {
            continue;
        };
        match answer.kind {
            _ if answer.tests.is_empty() => named.remove(&node),
            _ if answer.tests.iter().all(|test| test != name) => None,
            AnswerKind::Mark(mark) => named.insert(node, Some(mark)),
            _ => named.insert(node, None),
        };
    }
    judged.marks.extend(named);
}

/// The untried commits in stretches where the test seems to be disabled.
fn missing_stretches(case: Case) -> Spans {
    let mut is_missing = BTreeMap::<Node, bool>::new();
    for seen in case
        .observations()
        .filter(|seen| case.range.graph().role(seen.node).is_none())
    {
        *is_missing.entry(seen.node).or_insert(true) &= seen.reason == Reason::TestMissing;
    }
    let tried: Vec<(Node, bool)> = is_missing.into_iter().collect();
    let stretches = tried.split(|&(_, is_missing)| !is_missing);
    let long = stretches.filter(|stretch| stretch.len() >= MISSING_IN_A_ROW);
    long.flat_map(|stretch| stretch.windows(2))
        .flat_map(|pair| pair[0].0 + 1..pair[1].0)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scene::{Scene, suite};

    /// For the group of the test `a`.
    fn judged(scene: &Scene) -> Judged {
        scene.read(|case, _| {
            let groups = groups::of(case);
            let has_a = |group: &&Group| case.ledger.tests.name(group.tests[0]) == "a";
            of_group(case, groups.iter().find(has_a).unwrap(), groups.len() == 1)
        })
    }

    #[test]
    fn a_missing_test_is_a_skip_unless_it_has_yet_to_be_added() {
        let last_verdict = |scene: &Scene| judged(scene).steps.last().unwrap().judgement.verdict;
        let mut scene = Scene::suite(20);
        scene.ran(19, suite("b", "a"));
        assert_eq!(last_verdict(scene.ran(5, suite("b", ""))), Verdict::Skip);
        scene.ran(20, suite("b", "")).ran(10, suite("ab", ""));
        assert_eq!(last_verdict(scene.ran(5, suite("b", ""))), Verdict::GOOD);
        assert_eq!(last_verdict(scene.ran(15, suite("b", ""))), Verdict::Skip);
    }

    #[test]
    fn commits_between_many_that_lack_the_test_are_barred() {
        let mut scene = Scene::suite(20);
        scene.ran(19, suite("b", "a"));
        for node in [4, 6, 7] {
            scene.ran(node, suite("b", ""));
        }
        assert!(judged(&scene).overlays.barred.is_empty());
        let barred = judged(scene.ran(10, suite("b", ""))).overlays.barred;
        assert_eq!(Vec::from_iter(barred.iter()), [5, 8, 9]);
    }

    #[test]
    fn a_bad_mark_for_the_whole_suite_is_a_skip_once_its_tests_differ() {
        let mut scene = Scene::suite(20);
        scene.ran(19, suite("", "ab")).mark(8, Mark::Bad).mark(2, Mark::Good);
        assert_eq!(
            judged(&scene).marks,
            [(2, Some(Mark::Good)), (8, Some(Mark::Bad))].into()
        );
        scene.ran(12, suite("a", "b"));
        assert_eq!(judged(&scene).marks, [(2, Some(Mark::Good)), (8, None)].into());
    }
}
