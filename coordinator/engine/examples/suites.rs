//! The real engine on a simulated suite, with one slot and 1,024 commits. It prints a JSON object.
//!
//! `suites TRIALS SEED CULPRITS BROKEN FLAKY PASSING`, where the last three count tests. Each flaky test fails at a
//! rate of its own, drawn at random, and has no culprit.

#[expect(dead_code, reason = "the tests use more histories")]
#[path = "../tests/simulation/history.rs"]
mod history;
#[path = "../tests/simulation/suite.rs"]
mod suite;
#[expect(dead_code, reason = "the tests read more of the result")]
#[path = "../tests/simulation/world.rs"]
mod world;

use std::time::Duration;

use fastrand::Rng;
use suite::Suite;
use world::World;

fn main() {
    let numbers = std::env::args().skip(1).map(|word| word.parse().expect("a number"));
    let [trials, seed, culprits, broken, flaky, passing] = numbers.collect::<Vec<usize>>()[..] else {
        panic!("usage: suites TRIALS SEED CULPRITS BROKEN FLAKY PASSING");
    };
    let (graph, mut rng) = (history::line(1024), Rng::with_seed(seed as u64));
    let (mut wrong, mut incomplete, mut builds, mut runs) = (0, 0, 0, 0);
    let mut thinking = Vec::new();
    for _ in 0..trials {
        let suite = Suite::broken(&graph, broken, culprits, &mut rng);
        let suite = suite.with_innocent(flaky, || rng.f64()).with_innocent(passing, || 0.0);
        let world = World {
            suite: true,
            builds: true,
            incremental: true,
            ..World::of(1, rng.u64(..))
        };
        let end = world.bisect(&graph, |probe, rng| suite.run(probe, rng));
        let (blamed_wrongly, missed) = suite.mistakes(&end);
        wrong += usize::from(blamed_wrongly > 0);
        incomplete += usize::from(missed > 0);
        (builds, runs) = (builds + end.builds, runs + end.runs);
        thinking.extend(end.thinking);
    }
    let [builds, runs] = [builds, runs].map(|total| total as f64 / trials as f64);
    let longest = thinking.iter().max().map_or(0.0, Duration::as_secs_f64);
    let seconds = thinking.iter().sum::<Duration>().as_secs_f64() / trials as f64;
    let counts = format!(r#""wrong": {wrong}, "incomplete": {incomplete}, "builds": {builds:.1}, "runs": {runs:.1}"#);
    println!(r#"{{{counts}, "longest_choice": {longest:.4}, "seconds": {seconds:.4}}}"#);
}
