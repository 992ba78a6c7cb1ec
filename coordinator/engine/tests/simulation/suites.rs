//! Bisects that seek several culprits: `--results` and `--all`.

use fastrand::Rng;
use polysect_engine::{Halt, Note, StateKind};
use polysect_search::Node;

use crate::history;
use crate::suite::{self, Suite, name};
use crate::world::{End, Probe, World, fails_if, measures, normal};

fn world(slots: usize, seed: u64) -> World {
    World {
        suite: true,
        builds: true,
        incremental: true,
        spread: 0.3,
        ..World::of(slots, seed)
    }
}

/// On a line of 100 commits. `fails` also gets the commit's place, which is -1 for the good end.
fn bisect(world: World, tests: usize, fails: impl Fn(usize, i32, &Probe) -> Option<bool>) -> End {
    world.bisect(&history::line(100), |probe, _| {
        let place = if probe.node == 100 { -1 } else { probe.node as i32 };
        suite::run(probe, tests, |test| fails(test, place, probe))
    })
}

fn blamed(culprits: &[(Node, &[usize])]) -> Vec<(Node, Vec<String>)> {
    let names = |tests: &[usize]| tests.iter().map(|&test| name(test)).collect();
    culprits.iter().map(|&(node, tests)| (node, names(tests))).collect()
}

#[test]
fn every_test_gets_its_own_culprit_on_any_history_and_any_number_of_slots() {
    for seed in 0..12 {
        let mut rng = Rng::with_seed(seed);
        let graph = history::branching(300, &mut rng);
        let suite = Suite::broken(&graph, 30, 4, &mut rng).with_innocent(10, || 0.0);
        let world = World {
            deterministic: seed % 4 == 0,
            ..world([1, 3, 16][seed as usize % 3], seed)
        };
        let end = world.bisect(&graph, |probe, rng| suite.run(probe, rng));
        assert_eq!((suite.mistakes(&end), end.verified), ((0, 0), true), "seed {seed}");
        assert!(end.culprits.is_sorted_by(|a, b| a.1.len() >= b.1.len()));
        assert_eq!(end.culprit, Some(end.culprits[0].0));
    }
}

#[test]
fn five_culprits_share_their_builds() {
    let graph = history::line(1024);
    let builds = (0..10).map(|seed| {
        let suite = Suite::broken(&graph, 200, 5, &mut Rng::with_seed(seed));
        world(1, seed).bisect(&graph, |probe, rng| suite.run(probe, rng)).builds
    });
    let most = builds.max().unwrap();
    assert!(most <= 56, "{most}");
}

#[test]
fn many_flaky_tests_get_no_culprit_and_a_flaky_regression_among_them_gets_its_own() {
    for (seed, slots) in [(1, 1), (2, 4)] {
        let (graph, mut rng) = (history::line(200), Rng::with_seed(seed));
        let mut suite = Suite::broken(&graph, 5, 2, &mut rng);
        suite.plant(&graph, 77, [0.0, 0.8]);
        let suite = suite.with_innocent(300, || rng.f64());
        let end = world(slots, seed).bisect(&graph, |probe, rng| suite.run(probe, rng));
        assert_eq!(suite.mistakes(&end), (0, 0));
        assert!(end.unexplained.iter().filter(|(_, reason)| *reason == "flaky").count() > 150);
        assert!(!end.notes.contains(&Note::StepsDisturb));
    }
}

#[test]
fn each_test_without_a_culprit_has_its_reason() {
    for slots in [1, 4] {
        let end = bisect(world(slots, 1), 6, |test, place, probe| match test {
            0 => Some(place >= 30),
            1 => Some(true),
            2 => Some(probe.number % 2 == 0 || probe.tests.is_empty()),
            3 => (place >= 50).then_some(true),
            // Added while it passed, and broken later.
            4 => (place >= 20).then_some(place >= 70),
            // Broken while it was disabled.
            _ => (!(40..60).contains(&place)).then_some(place >= 45),
        });
        assert_eq!(end.culprits, blamed(&[(30, &[0]), (70, &[4])]));
        let reasons = [(1, "always-failed"), (2, "flaky"), (3, "new"), (5, "undecided")];
        assert_eq!(end.unexplained, reasons.map(|(test, reason)| (name(test), reason)));
    }
}

#[test]
fn with_no_culprit_at_all_the_bisect_halts() {
    let end = bisect(world(1, 1), 2, |_, _, _| Some(true));
    let expected = Halt::NoCulprit {
        tests: 2,
        at_good_end: true,
    };
    assert_eq!((end.halt, end.unexplained.len()), (Some(expected), 2));
    let end = bisect(world(1, 1), 2, |_, _, _| Some(false));
    assert!(matches!(end.halt, Some(Halt::BadEndPasses(_))));
}

#[test]
fn a_spent_budget_leaves_the_proved_culprits_and_calls_the_rest_undecided() {
    let world = World {
        max_runs: Some(24),
        ..world(1, 1)
    };
    let end = bisect(world, 3, |test, place, _| Some(place >= [20, 20, 80][test]));
    assert_eq!((end.state, end.culprits), (StateKind::Found, blamed(&[(20, &[0, 1])])));
    assert_eq!(end.unexplained, [(name(2), "undecided")]);
}

#[test]
fn a_stale_build_that_misleads_one_test_is_caught() {
    for seed in 0..4 {
        let has_had_bug = |probe: &Probe| probe.built.iter().any(|node| (60..100).contains(node));
        let end = bisect(world(1 + seed % 2, seed as u64), 2, |test, place, probe| {
            Some(if test == 0 { place >= 25 } else { has_had_bug(probe) })
        });
        assert_eq!(end.culprits, blamed(&[(25, &[0]), (60, &[1])]));
    }
}

#[test]
fn a_test_that_fails_beside_other_steps_or_always_on_one_worker_gets_its_culprit() {
    let end = bisect(world(4, 1), 2, |test, place, probe| {
        Some(place >= [25, 60][test] || (test == 1 && probe.started_second))
    });
    assert_eq!(end.culprits, blamed(&[(25, &[0]), (60, &[1])]));

    for seed in 0..4 {
        let world = World {
            workers: vec![1, 1, 1],
            ..world(1, seed)
        };
        let end = bisect(world, 2, |test, place, probe| {
            Some(place >= [25, 60][test] || (test == 1 && probe.worker == seed as usize % 3))
        });
        assert_eq!(end.culprits, blamed(&[(25, &[0]), (60, &[1])]), "seed {seed}");
    }
}

fn has_cause(probe: &Probe, cause: Node) -> bool {
    (cause..100).contains(&probe.node) && !probe.reverted.contains(&cause)
}

#[test]
fn all_finds_each_cause_with_the_earlier_ones_reverted() {
    for slots in [1, 4] {
        let all = World {
            all: true,
            ..world(slots, 1)
        };
        let plain = World {
            suite: false,
            ..all.clone()
        };
        let end = plain.bisect(&history::line(100), |probe, _| {
            fails_if([10, 11, 70].iter().any(|&cause| has_cause(probe, cause)))
        });
        assert_eq!(end.culprits, blamed(&[(10, &[]), (11, &[]), (70, &[])]));

        let end = bisect(all, 2, |test, _, probe| {
            Some(has_cause(probe, 60) || (test == 0 && has_cause(probe, 20)))
        });
        assert_eq!(end.culprits, blamed(&[(60, &[0, 1]), (20, &[0])]));
    }
}

#[test]
fn all_finds_each_shift_of_a_number_and_no_commit_on_a_slope() {
    let shifts = |seed, level: fn(Node) -> f64| {
        let world = World {
            all: true,
            metric: true,
            ..World::of(1, seed)
        };
        let end = world.bisect(&history::line(200), |probe, rng| {
            measures(level(probe.node % 200) + 2.0 * normal(rng))
        });
        Vec::from_iter(end.culprits.iter().map(|&(node, _)| node))
    };
    for seed in 0..4 {
        let three = |node| {
            1000.0
                + [(30, 60.0), (90, 400.0), (150, 150.0)]
                    .iter()
                    .filter(|step| node >= step.0)
                    .map(|step| step.1)
                    .sum::<f64>()
        };
        assert_eq!(shifts(seed, three), [90, 150, 30]);
        assert_eq!(
            shifts(seed, |node| 1000.0
                + f64::from(node) / 2.0
                + 400.0 * f64::from(node >= 90)),
            [90]
        );
    }
}

#[test]
fn a_test_that_depends_on_others_is_blamed_as_the_whole_suite_sees_it() {
    for deterministic in [false, true] {
        let world = || World {
            deterministic,
            ..world(1, 1)
        };
        let needs_another = bisect(world(), 2, |test, place, probe| {
            Some(test == 1 && place >= if probe.tests.is_empty() { 70 } else { 30 })
        });
        assert_eq!(needs_another.culprits, blamed(&[(70, &[1])]));
        let is_spoiled_by_another = bisect(world(), 2, |test, place, probe| {
            Some(test == 1 && place >= 30 && probe.tests.is_empty())
        });
        assert_eq!(is_spoiled_by_another.culprits, blamed(&[(30, &[1])]));
    }
}
