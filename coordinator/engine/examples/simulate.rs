//! Simulated bisects on the real engine, for the benchmark and for tuning the noise models.
//!
//! `simulate TRIALS HISTORY SLOTS BAD GOOD [SPREAD [metric]]` prints one line of JSON.
//!
//! - HISTORY is a number of commits in a row, or `merges:N` for N commits with a merge in every twenty, or
//!   `FILE@HASH` for the output of `git rev-list --parents` and its culprit.
//! - BAD and GOOD are the test's failure rates. With `metric`, they are a number's shift and its noise.
//! - SPREAD is the σ of the log-normal step times.

#[expect(dead_code, reason = "the tests make more kinds of history")]
#[path = "../tests/simulation/history.rs"]
mod history;
#[expect(dead_code, reason = "the tests read more of the result")]
#[path = "../tests/simulation/world.rs"]
mod world;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use history::{graph, line};
use polysect_search::{Graph, Node};
use world::{End, World, measures, planted, shifted};

fn with_merges(commits: u32) -> Graph {
    let parents = |commit: u32| match commit % 20 {
        _ if commit == 0 || commit == 9 => vec![commits],
        9 => vec![commit - 10],
        19 => vec![commit - 11, commit - 1],
        _ => vec![commit - 1],
    };
    graph(&(0..commits).map(parents).collect::<Vec<_>>()).0
}

fn from_rev_list(path: &str, culprit: &str) -> (Graph, Node) {
    let text = std::fs::read_to_string(path).expect("the history's file");
    let lines: Vec<Vec<&str>> = text.lines().rev().map(|line| line.split(' ').collect()).collect();
    let numbers: HashMap<&str, u32> = lines.iter().map(|line| line[0]).zip(0..).collect();
    let number = |hash: &&str| numbers.get(hash).copied().unwrap_or(lines.len() as u32);
    let parents: Vec<Vec<u32>> = lines
        .iter()
        .map(|line| line[1..].iter().map(number).collect())
        .collect();
    let (graph, commits) = graph(&parents);
    let is_culprit = |&commit: &u32| {
        lines
            .get(commit as usize)
            .is_some_and(|line| line[0].starts_with(culprit))
    };
    (
        graph,
        commits
            .iter()
            .position(is_culprit)
            .expect("the culprit is in the range") as Node,
    )
}

/// Also gives the culprit, if the history names one.
fn read_history(history: &str) -> (Graph, Option<Node>) {
    let count = |text: &str| text.parse().expect("a number of commits");
    if let Some(commits) = history.strip_prefix("merges:") {
        return (with_merges(count(commits)), None);
    }
    let Some((path, culprit)) = history.split_once('@') else {
        return (line(count(history)), None);
    };
    let (graph, culprit) = from_rev_list(path, culprit);
    (graph, Some(culprit))
}

fn main() {
    let args: Vec<String> = std::env::args().collect();
    let number = |place: usize| args.get(place).map_or(0.0, |arg| arg.parse::<f64>().expect("a number"));
    let [trials, slots, bad, good, spread] = [1, 3, 4, 5, 6].map(number);
    let metric = args.get(7).is_some_and(|arg| arg == "metric");
    let started = Instant::now();
    let (graph, known_culprit) = read_history(&args[2]);

    let mut trial_ends: Vec<(Node, End)> = Vec::new();
    let mut slowest_choice = Duration::ZERO;
    for seed in 0..trials as u64 {
        let culprit = known_culprit.unwrap_or_else(|| fastrand::Rng::with_seed(!seed).u32(0..=graph.tip()));
        let test = planted(&graph, culprit, bad, good);
        let measure = shifted(&graph, culprit, bad, good);
        let mut last_run: Option<Instant> = None;
        let end = World {
            spread,
            metric,
            ..World::of(slots as usize, seed)
        }
        .bisect(&graph, |probe, rng| {
            let since_last_run = last_run.replace(Instant::now()).map(|last| last.elapsed());
            slowest_choice = slowest_choice.max(since_last_run.unwrap_or_default());
            if metric {
                measures(measure(probe, rng))
            } else {
                test(probe, rng)
            }
        });
        trial_ends.push((culprit, end));
    }

    let right = trial_ends
        .iter()
        .filter(|(culprit, end)| end.culprit == Some(*culprit))
        .count();
    let wrong = trial_ends.iter().filter(|(_, end)| end.culprit.is_some()).count() - right;
    let mean_and_most = |of: fn(&End) -> f64| {
        let values = || trial_ends.iter().map(|(_, end)| of(end));
        (values().sum::<f64>() / trials, values().fold(0.0, f64::max))
    };
    let (runs, most_runs) = mean_and_most(|end| end.runs as f64);
    let (rounds, most_rounds) = mean_and_most(|end| end.rounds);
    let fields = [
        format!(r#""trials": {trials}, "right": {right}, "wrong": {wrong}"#),
        format!(r#""runs": {runs:.1}, "most_runs": {most_runs}"#),
        format!(r#""rounds": {rounds:.2}, "most_rounds": {most_rounds:.1}"#),
        format!(r#""slowest_choice_ms": {:.1}"#, slowest_choice.as_secs_f64() * 1000.0),
        format!(r#""seconds": {:.2}"#, started.elapsed().as_secs_f64()),
    ];
    println!("{{{}}}", fields.join(", "));
}
