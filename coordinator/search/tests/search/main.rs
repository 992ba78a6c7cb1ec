//! The search in simulated worlds, with a culprit planted in each.

mod world;

use fastrand::Rng;
use polysect_search::{Graph, Judge, Node, Search, Seen, Settings, Side, State, Trouble, WorkerId};
use proptest::prelude::*;
use world::{World, graph, line, measured, normal, planted, side};

fn search(graph: Graph, judge: Judge) -> Search {
    Search::new(
        graph,
        Settings {
            judge,
            ..Settings::default()
        },
        judge == Judge::Number,
    )
}

/// Any history in which every commit descends from the older end and leads to the tip.
fn histories() -> impl Strategy<Value = Vec<Vec<u32>>> {
    prop::collection::vec(prop::collection::vec(1..12u32, 1..4), 1..120).prop_map(|steps| {
        let end = steps.len() as u32;
        let back = |(commit, steps): (u32, Vec<u32>)| {
            steps
                .iter()
                .map(|step| commit.checked_sub(*step).unwrap_or(end))
                .collect()
        };
        let mut parents: Vec<Vec<u32>> = (0..).zip(steps).map(back).collect();
        let loose: Vec<u32> = (0..end - 1)
            .filter(|commit| !parents.iter().flatten().any(|parent| parent == commit))
            .collect();
        parents[end as usize - 1].extend(loose);
        for parents in &mut parents {
            parents.sort();
            parents.dedup();
        }
        parents
    })
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, cases: 400, ..ProptestConfig::default() })]

    #[test]
    fn a_steady_test_gives_the_planted_culprit(parents in histories(), pick: u32, slots in 1..9usize, trusted: bool, seed: u64) {
        let search = search(graph(&parents).0, if trusted { Judge::Trusted } else { Judge::Test });
        let culprit = pick % parents.len() as u32;
        let world = World { spread: 0.6, incremental: true, ..World::of(slots, seed) };
        let end = world.bisect(&search, planted(search.graph(), culprit, 1.0, 0.0));
        prop_assert!(!trusted || slots > 1 || end.runs <= parents.len() + 1, "a commit was tested twice");
        prop_assert!(matches!(end.last.state, State::Found { culprit: found, verified: true, .. } if found == culprit), "{:?}", end.last.state);
    }

    #[test]
    fn untestable_commits_leave_exactly_the_candidates_that_no_test_tells_apart(parents in histories(), pick: u32, slots in 1..5usize, seed: u64) {
        let search = search(graph(&parents).0, Judge::Test);
        let (graph, mut rng) = (search.graph(), Rng::with_seed(seed));
        let culprit = pick % parents.len() as u32;
        let broken: Vec<bool> = (0..=graph.tip() + 1).map(|node| node < graph.tip() && rng.f64() < 0.4).collect();
        let mut test = planted(graph, culprit, 1.0, 0.0);
        let end = World::of(slots, seed).bisect(&search, |probe, rng| if broken[probe.node as usize] { Seen::Skip { error: 1 } } else { test(probe, rng) });
        let seen = |suspect: Node| graph.descendants(&[suspect]).into_iter().zip(&broken).map(|(guilty, broken)| guilty && !broken).collect::<Vec<_>>();
        let alike: Vec<Node> = (0..=graph.tip()).filter(|&suspect| seen(suspect) == seen(culprit)).collect();
        match end.last.state {
            State::Found { culprit, .. } => prop_assert_eq!(vec![culprit], alike),
            State::Ambiguous { candidates, .. } => prop_assert_eq!(candidates.iter().collect::<Vec<_>>(), alike),
            other => prop_assert!(false, "{other:?}"),
        }
    }
}

/// How many of the trials blamed another commit, and how many gave no answer.
fn misses(trials: u64, commits: u32, mut bisect: impl FnMut(Node, u64) -> world::End) -> (usize, usize) {
    let answers: Vec<Option<bool>> = (0..trials)
        .map(|seed| {
            let culprit = Rng::with_seed(!seed).u32(1..commits);
            bisect(culprit, seed).culprit().map(|blamed| blamed == culprit)
        })
        .collect();
    (
        answers.iter().filter(|answer| **answer == Some(false)).count(),
        answers.iter().filter(|answer| answer.is_none()).count(),
    )
}

#[test]
fn the_stated_confidence_holds_for_flaky_tests() {
    let search = search(line(256), Judge::Test);
    for (bad, good, slots) in [(0.7, 0.0, 1), (0.3, 0.0, 1), (0.9, 0.1, 1), (0.6, 0.0, 5)] {
        let (wrong, none) = misses(150, 256, |culprit, seed| {
            World::of(slots, seed).bisect(&search, planted(search.graph(), culprit, bad, good))
        });
        assert!(
            wrong + none <= 4,
            "{bad}/{good}: {wrong} wrong and {none} without an answer"
        );
    }
}

#[test]
fn slots_that_start_together_take_the_fewest_rounds() {
    let search = search(line(1000), Judge::Test);
    for (slots, rounds) in [(7, 4.0), (15, 3.0)] {
        let time = |culprit| {
            World::of(slots, 1)
                .bisect(&search, planted(search.graph(), culprit, 1.0, 0.0))
                .time
        };
        // A culprit that the first round hits leaves only passes to follow, and so more doubt of flakiness.
        let late = (0..1000).step_by(3).filter(|&culprit| time(culprit) > rounds).count();
        assert!(late <= 6, "{late} of 334 on {slots}");
    }
}

#[test]
fn ends_that_do_not_behave_blame_nobody() {
    let search = search(line(100), Judge::Test);
    for (rate, slots) in [(0.0, 1), (0.0, 4), (1.0, 1), (1.0, 4), (0.5, 1), (0.5, 4)] {
        let end = World::of(slots, 7).bisect(&search, |_, rng| side(rng.f64() < rate));
        assert!(
            matches!(
                end.last.state,
                State::Stuck(Trouble::Misbehaves(_) | Trouble::EndsAlike)
            ),
            "{rate}: {:?}",
            end.last.state
        );
    }
}

#[test]
fn a_blind_worker_gets_nobody_blamed() {
    let search = search(line(200), Judge::Test);
    for blind in 0..3 {
        let found = misses(40, 200, |culprit, seed| {
            let (world, mut test) = (
                World {
                    slots: vec![0, 1, 2],
                    spread: 0.3,
                    ..World::of(0, seed)
                },
                planted(search.graph(), culprit, 1.0, 0.0),
            );
            world.bisect(&search, |probe, rng| {
                if probe.worker == WorkerId(blind) {
                    Seen::Side(Side::Old)
                } else {
                    test(probe, rng)
                }
            })
        });
        assert_eq!(found, (0, 0));
    }
}

#[test]
fn stale_incremental_builds_get_nobody_blamed() {
    let search = search(line(200), Judge::Test);
    for (slots, stale) in [(1, true), (1, false), (4, true), (4, false)] {
        let found = misses(30, 200, |culprit, seed| {
            let mut test = planted(search.graph(), culprit, 1.0, 0.0);
            World {
                incremental: true,
                ..World::of(slots, seed)
            }
            .bisect(
                &search,
                |probe, rng| if probe.clean { test(probe, rng) } else { side(stale) },
            )
        });
        assert_eq!(found, (0, 0), "{slots} slots");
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
    let search = search(graph(&(0..50).map(parents).collect::<Vec<_>>()).0, Judge::Test);
    for (culprit, slots) in [7, 20, 31, 40, 45]
        .into_iter()
        .flat_map(|culprit| [(culprit, 1), (culprit, 4)])
    {
        let mut test = planted(search.graph(), culprit, 1.0, 0.0);
        let end = World::of(slots, 3).bisect(&search, |probe, rng| {
            if (20..40).contains(&probe.node) && !probe.grafted {
                side(true)
            } else {
                test(probe, rng)
            }
        });
        assert_eq!(end.culprit(), Some(culprit), "{:?}", end.last.state);
    }
}

#[test]
fn a_number_is_bisected_through_noise_outliers_and_unequal_workers() {
    let search = search(line(256), Judge::Number);
    for step in [0.08, -0.08] {
        let found = misses(60, 256, |culprit, seed| {
            let mut test = measured(search.graph(), culprit, step, 0.03);
            World {
                slots: vec![0, 1],
                ..World::of(0, seed)
            }
            .bisect(&search, |probe, rng| {
                let Seen::Number(number) = test(probe, rng) else {
                    unreachable!()
                };
                Seen::Number(number * f64::from(1 + probe.worker.0) * if rng.f64() < 0.03 { 3.0 } else { 1.0 })
            })
        });
        assert!(found.0 <= 1 && found.1 <= 1, "{step}: {found:?}");
    }
}

#[test]
fn of_several_steps_the_largest_is_named() {
    let search = search(line(256), Judge::Number);
    for seed in 0..20 {
        let level = |node: Node| {
            [(40, 25.0), (120, 20.0), (170, -10.0), (200, 35.0)]
                .iter()
                .filter(|(from, _)| (*from..256).contains(&node))
                .map(|(_, step)| step)
                .sum::<f64>()
        };
        let end = World::of(2, seed).bisect(&search, |probe, rng| {
            Seen::Number(100.0 + level(probe.node) + normal(rng))
        });
        let step = end.last.findings.step.expect("a step");
        assert_eq!(end.culprit(), Some(200));
        assert!(step.one_of_several && (step.explains - 0.5).abs() < 0.1, "{step:?}");
    }
}

#[test]
fn ends_with_the_same_number_are_said_to_be_alike() {
    let search = search(line(256), Judge::Number);
    for seed in 0..30 {
        assert_eq!(
            World::of(2, seed)
                .bisect(&search, |_, rng| Seen::Number(100.0 + normal(rng)))
                .last
                .state,
            State::Stuck(Trouble::EndsAlike)
        );
    }
}

#[test]
fn a_step_that_was_undone_is_not_named() {
    let search = search(line(40), Judge::Number);
    for (later, culprit) in [(100.0, 32), (120.0, 8)] {
        let level = |node: Node| {
            [(8..25, 300.0), (25..32, later), (32..40, 120.0)]
                .into_iter()
                .find(|(nodes, _)| nodes.contains(&node))
                .map_or(100.0, |(_, level)| level)
        };
        assert_eq!(
            World::of(1, 1)
                .bisect(&search, |probe, rng| Seen::Number(level(probe.node) + normal(rng)))
                .culprit(),
            Some(culprit)
        );
    }
}

#[test]
fn a_flaky_test_on_incremental_builds_keeps_its_confidence() {
    let search = search(line(64), Judge::Test);
    for stale in [false, true] {
        let (wrong, none) = misses(300, 64, |culprit, seed| {
            let mut test = planted(search.graph(), culprit, 0.6, 0.0);
            World {
                incremental: true,
                ..World::of(1, seed)
            }
            .bisect(&search, |probe, rng| {
                if stale && !probe.clean {
                    side(rng.f64() < 0.6)
                } else {
                    test(probe, rng)
                }
            })
        });
        assert!(
            wrong <= 5 && none <= 5,
            "stale {stale}: {wrong} wrong and {none} without an answer"
        );
    }
}

#[test]
fn wrong_advice_does_not_make_a_flaky_answer_less_sure() {
    let (wrong, none) = misses(300, 256, |culprit, seed| {
        let (mut search, mut advice) = (search(line(256), Judge::Test), vec![0.0; 256]);
        advice[Rng::with_seed(seed).usize(..256)] = 1.0;
        search.advise(&advice, 0.5);
        World::of(1, seed).bisect(&search, planted(search.graph(), culprit, 0.6, 0.0))
    });
    assert!(wrong + none <= 6, "{wrong} wrong and {none} without an answer");
}
