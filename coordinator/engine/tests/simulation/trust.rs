//! No innocent commit: the proof at its worst rates, and the guards in the situations that they are for.

use polysect_engine::{Halt, Note, Outcome, Phase};
use polysect_search::Node;

use crate::history::line;
use crate::situations;
use crate::world::{World, fails_if, planted};

#[test]
fn each_situation_gets_at_most_one_wrong_answer_in_a_hundred_and_95_right() {
    for (name, situation) in situations::ALL {
        let score = situations::score(situation, 100, 7);
        assert!(score.wrong <= 1 && score.right >= 95, "{name}: {score:?}");
    }
}

/// A flaky test may give just the results of a steady test with another culprit. That chance can be worked out.
#[test]
fn at_no_rates_does_a_flaky_test_pass_for_a_steady_one_with_another_culprit() {
    for (commits, slots) in [(1, 1), (5, 1), (40, 1), (40, 7)] {
        let graph = line(commits);
        let runs_for = |culprit: Node| {
            let (test, mut nodes) = (planted(&graph, culprit, 1.0, 0.0), Vec::new());
            let end = World::of(slots, 1).bisect(&graph, |probe, rng| {
                nodes.push(probe.node);
                test(probe, rng)
            });
            assert_eq!(end.culprit, Some(culprit));
            nodes
        };
        let runs: Vec<Vec<Node>> = (0..commits).map(runs_for).collect();
        let rates = (0..=20).flat_map(|bad| (0..=bad).map(move |good| [good, bad].map(|rate| f64::from(rate) / 20.0)));
        // The last culprit is outside the range, and stands for there being none.
        for (rates, culprit) in rates.flat_map(|rates| (0..=commits).map(move |culprit| (rates, culprit))) {
            let chance_of_naming = |named: Node| -> f64 {
                let chance = |node: &Node| {
                    let fails = rates[usize::from((culprit..commits).contains(node))];
                    if (named..commits).contains(node) {
                        fails
                    } else {
                        1.0 - fails
                    }
                };
                runs[named as usize].iter().map(chance).product()
            };
            let wrong: f64 = (0..commits)
                .filter(|&named| named != culprit)
                .map(chance_of_naming)
                .sum();
            assert!(
                wrong <= 0.01,
                "{wrong} at {rates:?}, with the culprit at {culprit} of {commits}"
            );
        }
    }
}

#[test]
fn a_steady_test_shows_its_lead_after_plain_bisection_and_proves_it_in_eight_more_runs() {
    let graph = line(1024);
    let world = World {
        watches_lead: true,
        ..World::of(1, 1)
    };
    for culprit in (5..1024).step_by(31) {
        let end = world.bisect(&graph, planted(&graph, culprit, 1.0, 0.0));
        assert!(
            end.leads[12..].iter().all(|&(_, lead)| lead == Some(culprit)),
            "{end:?}"
        );
        assert_eq!((end.culprit, end.runs), (Some(culprit), 20));
    }
}

#[test]
fn a_test_that_fails_on_every_other_run_gets_nobody_blamed() {
    let graph = line(64);
    for culprit in 0..64 {
        let end = World::of(1, 1).bisect(&graph, |probe, _| {
            fails_if((culprit..64).contains(&probe.node) && probe.number % 2 == 0)
        });
        assert_eq!(end.culprit, Some(culprit));
    }
}

#[test]
fn a_flaky_test_on_several_slots_is_not_taken_for_a_disturbance() {
    let graph = line(64);
    let is_disturbed = |&seed: &u64| {
        let end = World::of(4, seed).bisect(&graph, planted(&graph, 30, 0.5, 0.0));
        end.notes.contains(&Note::StepsDisturb)
    };
    assert_eq!((0..40).filter(is_disturbed).count(), 0);
}

#[test]
fn an_outage_that_lasts_for_hours_halts_after_few_runs() {
    let end = World::of(1, 1).bisect(&line(64), |probe, _| match probe.number {
        ..4 => fails_if((20..64).contains(&probe.node)),
        _ => Outcome::exited(Phase::Build, 1),
    });
    assert!(matches!(end.halt, Some(Halt::Outage(_))) && end.runs < 80, "{end:?}");
}

#[test]
fn a_flaky_change_that_was_reverted_ends_in_a_question_or_at_its_second_landing() {
    let has_change = |node| (10..40).contains(&node) || (50..64).contains(&node);
    for seed in 0..20 {
        let world = World {
            revert: Some((10, 40)),
            ..World::of(1, seed)
        };
        let end = world.bisect(&line(64), |probe, rng| {
            fails_if(has_change(probe.node) && rng.f64() < 0.6)
        });
        let asks = matches!(end.halt, Some(Halt::SecondBoundary { .. }));
        assert!(asks || end.culprit == Some(50), "{end:?}");
    }
}
