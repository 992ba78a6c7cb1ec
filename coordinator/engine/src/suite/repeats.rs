//! Repeats of the whole suite at the bad end. One run misses a test that fails only now and then.

use super::groups::results;
use crate::case::{Case, Observation};

const MOST_WHOLE_RUNS: usize = 3;
const WHOLE_RUNS_MS: u64 = 10 * 60_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Repeat {
    Whole,
    /// This shows whether the script leaves the other tests out.
    OpenTests,
}

/// A script that leaves tests out does so because they are slow. So its repeats wait until nothing else `is_open`,
/// and the whole runs at culprits count too, unless some test `is_flaky`.
pub fn wanted(steps: Case, is_open: bool, is_flaky: bool) -> Option<Repeat> {
    let is_subset = |seen: &Observation| results(seen).is_some_and(|results| !results.whole);
    let runs = steps.at(steps.bad_end()).filter(|seen| !is_subset(seen));
    let times: Vec<u64> = runs.map(|seen| seen.outcome.test_ms).collect();
    let with_one_more = times.iter().chain(times.last()).sum::<u64>();
    let may_repeat = !steps.spec.deterministic && steps.may_test(steps.bad_end());
    if !may_repeat || times.len() >= MOST_WHOLE_RUNS || with_one_more > WHOLE_RUNS_MS {
        return None;
    }
    let reports = || steps.observations().filter_map(|seen| results(&seen));
    if reports().any(|report| report.is_partial) {
        let has_room = is_flaky || reports().filter(|report| report.whole).count() < MOST_WHOLE_RUNS;
        return (has_room && !is_open).then_some(Repeat::Whole);
    }
    let is_first_try = is_open && reports().all(|report| report.whole) && times.len() == 1;
    Some(if is_first_try { Repeat::OpenTests } else { Repeat::Whole })
}

#[test]
fn the_bad_end_gets_three_whole_runs_unless_they_are_slow() {
    use crate::outcome::Outcome;
    use crate::scene::{Scene, suite};

    let after = |runs, test_ms| {
        let mut scene = Scene::suite(10);
        for _ in 0..runs {
            scene.ran(
                9,
                Outcome {
                    test_ms,
                    ..suite("", "a")
                },
            );
        }
        scene.read(|case, _| wanted(case, true, false))
    };
    assert_eq!(
        [after(1, 1000), after(2, 1000)],
        [Some(Repeat::OpenTests), Some(Repeat::Whole)]
    );
    assert_eq!([after(3, 1000), after(1, 400_000)], [None, None]);
}
