//! Right answers from steady, flaky and misleading tests.

use std::ops::Range;

use fastrand::Rng;
use polysect_engine::{Halt, Outcome, Phase, StateKind};
use polysect_search::Node;
use proptest::prelude::*;

use crate::history::{branching, graph, line};
use crate::world::{End, World, fails_if, measures, normal, planted, shifted};

/// Any history in which every commit descends from the older end and leads to the tip.
fn histories() -> impl Strategy<Value = Vec<Vec<u32>>> {
    let distances_to_parents = prop::collection::vec(1..12u32, 1..4);
    prop::collection::vec(distances_to_parents, 1..120).prop_map(|distances| {
        let end = distances.len() as u32;
        let parents_of = |(commit, distances): (u32, Vec<u32>)| {
            distances
                .iter()
                .map(|&distance| commit.checked_sub(distance).unwrap_or(end))
                .collect()
        };
        let mut parents: Vec<Vec<u32>> = (0..).zip(distances).map(parents_of).collect();
        let is_childless = |commit: &u32| !parents.iter().flatten().any(|parent| parent == commit);
        let childless: Vec<u32> = (0..end - 1).filter(is_childless).collect();
        parents[end as usize - 1].extend(childless);
        for parents in &mut parents {
            parents.sort();
            parents.dedup();
        }
        parents
    })
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, cases: 400, max_shrink_time: 20_000, ..ProptestConfig::default() })]

    #[test]
    fn a_steady_test_gives_the_planted_culprit(
        parents in histories(), pick: u32, slots in 1..9usize, deterministic: bool, seed: u64
    ) {
        let graph = graph(&parents).0;
        let culprit = pick % parents.len() as u32;
        let world = World { spread: 0.6, incremental: true, deterministic, ..World::of(slots, seed) };
        let mut tested = Vec::new();
        let test = planted(&graph, culprit, 1.0, 0.0);
        let end = world.bisect(&graph, |probe, rng| {
            tested.push(probe.node);
            test(probe, rng)
        });
        prop_assert!(end.culprit == Some(culprit) && end.verified, "{end:?}");
        if deterministic && slots == 1 {
            tested.sort();
            prop_assert!(tested.windows(2).all(|pair| pair[0] != pair[1]), "a commit was tested twice: {tested:?}");
        }
    }

    #[test]
    fn untestable_commits_leave_exactly_the_candidates_that_no_test_tells_apart(
        parents in histories(), pick: u32, slots in 1..5usize, seed: u64
    ) {
        let graph = graph(&parents).0;
        let culprit = pick % parents.len() as u32;
        let mut rng = Rng::with_seed(seed);
        let broken: Vec<bool> = (0..=graph.tip() + 1).map(|node| node < graph.tip() && rng.f64() < 0.4).collect();
        let test = planted(&graph, culprit, 1.0, 0.0);
        let end = World::of(slots, seed).bisect(&graph, |probe, rng| {
            if broken[probe.node as usize] { Outcome::exited(Phase::Build, 1) } else { test(probe, rng) }
        });

        let visible_failures = |suspect: Node| -> Vec<bool> {
            graph.descendants(&[suspect]).into_iter().zip(&broken).map(|(guilty, broken)| guilty && !broken).collect()
        };
        let alike: Vec<Node> =
            (0..=graph.tip()).filter(|&suspect| visible_failures(suspect) == visible_failures(culprit)).collect();
        prop_assert!(matches!(end.state, StateKind::Found | StateKind::Ambiguous), "{end:?}");
        prop_assert_eq!(&end.candidates, &alike, "{:?}", end);
    }
}

#[derive(Debug, Default, PartialEq)]
struct Misses {
    wrong: u64,
    unanswered: u64,
}

/// Plants each trial's culprit at random. `bisect` gets the culprit and a seed.
fn misses(trials: u64, commits: u32, mut bisect: impl FnMut(Node, u64) -> End) -> Misses {
    let mut misses = Misses::default();
    for seed in 0..trials {
        let culprit = Rng::with_seed(!seed).u32(1..commits);
        match bisect(culprit, seed).culprit {
            Some(blamed) => misses.wrong += u64::from(blamed != culprit),
            None => misses.unanswered += 1,
        }
    }
    misses
}

/// The seeds are fixed, so this allows nothing for chance. A trial with no answer counts as a miss.
fn assert_99_percent_right(trials: u64, commits: u32, bisect: impl FnMut(Node, u64) -> End) {
    let misses = misses(trials, commits, bisect);
    assert!(
        100 * (misses.wrong + misses.unanswered) <= trials,
        "{misses:?} in {trials} trials"
    );
}

#[test]
fn flaky_tests_get_99_percent_right_answers_on_merges_and_on_several_slots() {
    let graph = branching(100, &mut Rng::with_seed(1));
    for (bad, good, slots) in [(0.63, 0.0, 1), (0.87, 0.13, 1), (1.0, 0.37, 5)] {
        assert_99_percent_right(300, 100, |culprit, seed| {
            World::of(slots, seed).bisect(&graph, planted(&graph, culprit, bad, good))
        });
    }
}

#[test]
fn flaky_tests_get_99_percent_right_answers_on_incremental_builds_that_may_be_stale() {
    let graph = line(64);
    assert_99_percent_right(400, 64, |culprit, seed| {
        let builds_go_stale = seed % 2 == 1;
        let test = planted(&graph, culprit, 0.6, 0.0);
        let world = World {
            incremental: true,
            ..World::of(1, seed)
        };
        world.bisect(&graph, |probe, rng| {
            if builds_go_stale && !probe.clean {
                fails_if(rng.f64() < 0.6)
            } else {
                test(probe, rng)
            }
        })
    });
}

#[test]
fn flaky_tests_get_99_percent_right_answers_in_spite_of_wrong_advice() {
    let graph = line(256);
    assert_99_percent_right(400, 256, |culprit, seed| {
        let world = World {
            suspect: Some(Rng::with_seed(seed).u32(..256)),
            ..World::of(1, seed)
        };
        world.bisect(&graph, planted(&graph, culprit, 0.6, 0.0))
    });
}

#[test]
fn right_advice_saves_runs() {
    let graph = line(1000);
    let runs = |suspect| {
        World {
            suspect,
            ..World::of(1, 1)
        }
        .bisect(&graph, planted(&graph, 321, 1.0, 0.0))
        .runs
    };
    assert!(runs(Some(321)) + 3 <= runs(None));
}

#[test]
fn slots_that_start_together_take_the_fewest_rounds_and_the_proof_one_more_at_most() {
    let graph = line(1000);
    for (slots, deterministic, most) in [(7, true, 4.0), (15, true, 3.0), (7, false, 5.0), (15, false, 4.0)] {
        let world = World {
            deterministic,
            ..World::of(slots, 1)
        };
        for culprit in (0..1000).step_by(7) {
            let end = world.bisect(&graph, planted(&graph, culprit, 1.0, 0.0));
            assert!(end.rounds <= most, "{end:?} on {slots}");
        }
    }
}

#[test]
fn ends_that_do_not_behave_blame_nobody() {
    let graph = line(100);
    for slots in [1, 4] {
        let halt = |rate: f64| {
            World::of(slots, 7)
                .bisect(&graph, |_, rng| fails_if(rng.f64() < rate))
                .halt
        };
        assert!(matches!(halt(0.0), Some(Halt::BadEndPasses(_))));
        assert!(matches!(halt(1.0), Some(Halt::GoodEndFails(_))));
        assert!(matches!(halt(0.5), Some(Halt::GoodEndFails(_) | Halt::SameFailureRate)));
    }
}

#[test]
fn a_blind_worker_gets_nobody_blamed() {
    let graph = line(200);
    for blind in 0..3 {
        let misses = misses(40, 200, |culprit, seed| {
            let world = World {
                workers: vec![1; 3],
                spread: 0.3,
                seed,
                ..World::default()
            };
            let test = planted(&graph, culprit, 1.0, 0.0);
            world.bisect(&graph, |probe, rng| {
                if probe.worker == blind {
                    fails_if(false)
                } else {
                    test(probe, rng)
                }
            })
        });
        assert_eq!(misses, Misses::default());
    }
}

#[test]
fn stale_incremental_builds_get_nobody_blamed() {
    let graph = line(200);
    for (slots, stale_builds_fail) in [(1, true), (1, false), (4, true), (4, false)] {
        let misses = misses(30, 200, |culprit, seed| {
            let world = World {
                incremental: true,
                ..World::of(slots, seed)
            };
            let test = planted(&graph, culprit, 1.0, 0.0);
            world.bisect(&graph, |probe, rng| {
                if probe.clean {
                    test(probe, rng)
                } else {
                    fails_if(stale_builds_fail)
                }
            })
        });
        assert_eq!(misses, Misses::default(), "{slots} slots");
    }
}

#[test]
fn a_branch_that_never_behaved_is_judged_through_its_merge() {
    // A trunk of 20 commits, a root of its own with 20 more, their merge, and 9 commits after it.
    let parents = |commit: u32| match commit {
        0 => vec![50],
        20 => vec![],
        40 => vec![19, 39],
        _ => vec![commit - 1],
    };
    let graph = graph(&(0..50).map(parents).collect::<Vec<_>>()).0;
    for culprit in [7, 20, 31, 40, 45] {
        let test = planted(&graph, culprit, 1.0, 0.0);
        for slots in [1, 4] {
            let end = World::of(slots, 3).bisect(&graph, |probe, rng| {
                if (20..40).contains(&probe.node) && !probe.grafted {
                    fails_if(true)
                } else {
                    test(probe, rng)
                }
            });
            assert_eq!(end.culprit, Some(culprit), "{end:?}");
        }
    }
}

fn measuring(slots: usize, seed: u64) -> World {
    World {
        metric: true,
        ..World::of(slots, seed)
    }
}

/// The sum of the shifts that cover the commit.
fn level(node: Node, shifts: &[(Range<Node>, f64)]) -> f64 {
    100.0
        + shifts
            .iter()
            .filter(|(nodes, _)| nodes.contains(&node))
            .map(|(_, shift)| shift)
            .sum::<f64>()
}

#[test]
fn a_number_is_bisected_through_noise_outliers_and_unequal_workers() {
    let graph = line(256);
    assert_99_percent_right(200, 256, |culprit, seed| {
        let number = shifted(&graph, culprit, if seed % 2 == 0 { 0.08 } else { -0.08 }, 0.03);
        World {
            workers: vec![1, 1],
            ..measuring(0, seed)
        }
        .bisect(&graph, |probe, rng| {
            let slowness = (1 + probe.worker) as f64;
            let outlier = if rng.f64() < 0.03 { 3.0 } else { 1.0 };
            measures(number(probe, rng) * slowness * outlier)
        })
    });
}

#[test]
fn of_several_shifts_the_largest_is_named() {
    let shifts = [(40..256, 25.0), (120..256, 20.0), (170..256, -10.0), (200..256, 35.0)];
    for seed in 0..20 {
        let end = measuring(2, seed).bisect(&line(256), |probe, rng| {
            measures(level(probe.node, &shifts) + normal(rng))
        });
        assert_eq!(end.culprit, Some(200));
        let shift = end.shift.expect("a shift");
        assert!(shift.one_of_several && (shift.explains - 0.5).abs() < 0.1, "{shift:?}");
    }
}

#[test]
fn ends_with_the_same_number_are_said_to_be_alike() {
    for seed in 0..30 {
        let end = measuring(2, seed).bisect(&line(256), |_, rng| measures(100.0 + normal(rng)));
        assert!(matches!(end.halt, Some(Halt::SameNumber { .. })), "{end:?}");
    }
}

#[test]
fn a_shift_that_was_undone_is_not_named() {
    for (left_over, culprit) in [(0.0, 32), (20.0, 8)] {
        let shifts = [(8..25, 200.0), (25..32, left_over), (32..40, 20.0)];
        let end = measuring(1, 1).bisect(&line(40), |probe, rng| {
            measures(level(probe.node, &shifts) + normal(rng))
        });
        assert_eq!(end.culprit, Some(culprit));
    }
}
