//! Few clean builds, and still no answer that rests on a stale one.

use fastrand::Rng;
use polysect_engine::{Halt, Outcome};
use polysect_search::Node;

use crate::history::line;
use crate::world::{End, Probe, World, fails_if};

const COMMITS: Node = 200;
const TRIALS: u64 = 100;

/// The good end is the node after the last commit, and comes before all others.
fn place(node: Node) -> Node {
    (node + 1) % (COMMITS + 1)
}

/// Each trial's culprit and end. `test` gets the culprit's place.
fn trials(in_place: bool, slots: usize, test: impl Fn(Node, &Probe, &mut Rng) -> Outcome) -> Vec<(Node, End)> {
    let trial = |seed: u64| {
        let culprit = Rng::with_seed(!seed).u32(..COMMITS);
        let world = World {
            incremental: true,
            builds: true,
            in_place,
            ..World::of(slots, seed)
        };
        (
            culprit,
            world.bisect(&line(COMMITS), |probe, rng| test(place(culprit), probe, rng)),
        )
    };
    (0..TRIALS).map(trial).collect()
}

/// The faulty file is compiled only along with a neighbour, which changes at every tenth commit.
fn lacks_a_dependency(culprit: Node, probe: &Probe, _: &mut Rng) -> Outcome {
    let places: Vec<Node> = probe.built.iter().map(|&node| place(node)).collect();
    let last_rebuild = places.windows(2).rfind(|pair| pair[0] / 10 != pair[1] / 10);
    fails_if(last_rebuild.map_or(places[0], |pair| pair[1]) >= culprit)
}

#[test]
fn a_missing_dependency_does_not_change_the_answer() {
    for (culprit, end) in trials(false, 1, lacks_a_dependency) {
        assert_eq!(end.culprit, Some(culprit), "{end:?}");
    }
}

#[test]
fn a_bug_that_only_clean_builds_show_or_hide_does_not_change_the_answer() {
    for stale_builds_fail in [true, false] {
        let test = |culprit, probe: &Probe, _: &mut Rng| {
            fails_if(if probe.clean {
                place(probe.node) >= culprit
            } else {
                stale_builds_fail
            })
        };
        for (culprit, end) in trials(false, 1, test) {
            assert_eq!(end.culprit, Some(culprit), "{end:?}");
        }
    }
}

#[test]
fn in_place_a_missing_dependency_gives_the_culprit_or_a_halt_that_says_so() {
    for slots in [1, 3] {
        for (culprit, end) in trials(true, slots, lacks_a_dependency) {
            assert!(
                end.culprit == Some(culprit) || end.halt == Some(Halt::StaleBuild),
                "{culprit}: {end:?}"
            );
        }
    }
}

#[test]
fn in_place_a_flaky_test_is_not_taken_for_a_stale_build() {
    for (slots, rate) in [(1, 1.0), (1, 0.9), (1, 0.5), (3, 0.6)] {
        let test = |culprit, probe: &Probe, rng: &mut Rng| fails_if(place(probe.node) >= culprit && rng.f64() < rate);
        let trials = trials(true, slots, test);
        let misses: Vec<_> = trials
            .iter()
            .filter(|(culprit, end)| end.culprit != Some(*culprit))
            .collect();
        assert!(misses.len() <= 1, "{misses:?}");
    }
}
