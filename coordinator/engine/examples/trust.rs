//! How often the real engine blames an innocent commit, in simulated bisects. Each line of output is a JSON object.
//!
//! - `trust situations TRIALS SEED` runs each of the situations that mislead a bisect.
//! - `trust cell CELL TRIALS SEED` runs one cell. Its number decides its rates, its history and its slots.

#[path = "../tests/simulation/history.rs"]
mod history;
#[path = "../tests/simulation/situations.rs"]
mod situations;
#[expect(dead_code, reason = "the tests read more of the result")]
#[path = "../tests/simulation/world.rs"]
mod world;

use fastrand::Rng;
use situations::{Score, between, size};
use world::{World, planted};

/// Closer rates take thousands of runs.
const LEAST_DIFFERENCE: f64 = 0.25;

fn fields(score: &Score) -> String {
    let Score {
        right,
        wrong,
        unanswered,
        runs,
    } = score;
    let runs = *runs as f64 / (right + wrong + unanswered) as f64;
    format!(r#""right": {right}, "wrong": {wrong}, "unanswered": {unanswered}, "runs": {runs:.1}"#)
}

/// A third of the tests never fail on good commits, a third always fail on bad ones, and the rest do neither.
fn rates(rng: &mut Rng) -> (f64, f64) {
    let difference = between(rng, LEAST_DIFFERENCE, 1.0);
    let good = (1.0 - difference) * [0.0, 1.0, rng.f64()][rng.usize(..3)];
    (good + difference, good)
}

fn cell(number: u64, trials: usize, seed: u64) {
    let mut rng = Rng::with_seed(number);
    let ((bad, good), commits) = (rates(&mut rng), size(&mut rng, 4, 4096));
    let (merged, slots) = (rng.bool(), if rng.bool() { 1 } else { 7 });
    let graph = if merged {
        history::branching(commits, &mut rng)
    } else {
        history::line(commits)
    };
    // The guarantee is for every place, so a cell keeps one.
    let culprit = rng.u32(..commits);

    let mut seeds = Rng::with_seed(rng.u64(..) ^ seed);
    let mut score = Score::default();
    for _ in 0..trials {
        let world = World {
            spread: 0.3,
            ..World::of(slots, seeds.u64(..))
        };
        score.add(
            Some(culprit),
            &world.bisect(&graph, planted(&graph, culprit, bad, good)),
        );
    }
    let history = format!(r#""commits": {commits}, "merged": {merged}, "culprit": {culprit}, "slots": {slots}"#);
    println!(
        r#"{{"cell": {number}, "bad": {bad:.3}, "good": {good:.3}, {history}, {}}}"#,
        fields(&score)
    );
}

fn main() {
    let args: Vec<String> = std::env::args().collect();
    let number = |place: usize| args[place].parse::<u64>().expect("a number");
    match args[1].as_str() {
        "cell" => cell(number(2), number(3) as usize, number(4)),
        "situations" => {
            for (name, situation) in situations::ALL {
                let score = situations::score(situation, number(2) as usize, number(3));
                println!(r#"{{"situation": "{name}", {}}}"#, fields(&score));
            }
        }
        other => panic!("`{other}` is neither `cell` nor `situations`"),
    }
}
