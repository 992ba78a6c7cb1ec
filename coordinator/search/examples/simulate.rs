//! Simulated searches, for the benchmark and for tuning the noise models.
//!
//! `simulate TRIALS HISTORY SLOTS BAD GOOD [SPREAD]` prints one line of JSON. HISTORY is a number of commits in
//! a row, `merges:N` for N commits with a merge in every twenty, or `FILE@HASH`: the output of
//! `git rev-list --parents`, with its culprit. BAD and GOOD are the test's failure rates. With `metric` after
//! SPREAD, they are a number's step and its noise.

#[allow(dead_code)]
#[path = "../tests/search/world.rs"]
mod world;

use std::collections::HashMap;
use std::time::Instant;

use polysect_search::{Graph, Judge, Node, Search, Settings};
use world::{World, graph, line, measured, planted};

fn merges(commits: u32) -> Graph {
    let parents = |commit: u32| match commit % 20 {
        _ if commit == 0 || commit == 9 => vec![commits],
        9 => vec![commit - 10],
        19 => vec![commit - 11, commit - 1],
        _ => vec![commit - 1],
    };
    graph(&(0..commits).map(parents).collect::<Vec<_>>()).0
}

fn listed(path: &str, culprit: &str) -> (Graph, Option<Node>) {
    let text = std::fs::read_to_string(path).expect("the history's file");
    let lines: Vec<Vec<&str>> = text.lines().rev().map(|line| line.split(' ').collect()).collect();
    let numbers: HashMap<&str, u32> = lines.iter().map(|line| line[0]).zip(0..).collect();
    let parents = |line: &Vec<&str>| {
        line[1..]
            .iter()
            .map(|hash| *numbers.get(hash).unwrap_or(&(lines.len() as u32)))
            .collect()
    };
    let (graph, order) = graph(&lines.iter().map(parents).collect::<Vec<_>>());
    let named = |&commit: &u32| {
        lines
            .get(commit as usize)
            .is_some_and(|line| line[0].starts_with(culprit))
    };
    (
        graph,
        Some(order.iter().position(named).expect("the culprit is in the range") as Node),
    )
}

fn main() {
    let args: Vec<String> = std::env::args().collect();
    let number = |at: usize| args.get(at).map_or(0.0, |arg| arg.parse::<f64>().expect("a number"));
    let (trials, slots) = (number(1) as u64, number(3) as usize);
    let started = Instant::now();
    let (graph, culprit) = match (args[2].strip_prefix("merges:"), args[2].split_once('@')) {
        (Some(commits), _) => (merges(commits.parse().expect("a number of commits")), None),
        (_, Some((path, culprit))) => listed(path, culprit),
        _ => (line(number(2) as u32), None),
    };
    let metric = args.get(7).is_some_and(|arg| arg == "metric");
    let search = Search::new(
        graph,
        Settings {
            judge: if metric { Judge::Number } else { Judge::Test },
            ..Settings::default()
        },
        metric,
    );
    let (mut right, mut wrong, mut runs, mut times, mut slowest) = (0, 0, Vec::new(), Vec::new(), 0.0f64);
    for seed in 0..trials {
        let culprit = culprit.unwrap_or_else(|| fastrand::Rng::with_seed(!seed).u32(0..=search.graph().tip()));
        let mut test = planted(search.graph(), culprit, number(4), number(5));
        let mut measure = measured(search.graph(), culprit, number(4), number(5));
        let mut last = Instant::now();
        let end = World {
            spread: number(6),
            ..World::of(slots, seed)
        }
        .bisect(&search, |probe, rng| {
            slowest = slowest.max(std::mem::replace(&mut last, Instant::now()).elapsed().as_secs_f64());
            if metric { measure(probe, rng) } else { test(probe, rng) }
        });
        right += u64::from(end.culprit() == Some(culprit));
        wrong += u64::from(end.culprit().is_some_and(|blamed| blamed != culprit));
        runs.push(end.runs as f64);
        times.push(end.time);
    }
    let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
    let most = |values: &[f64]| values.iter().copied().fold(0.0, f64::max);
    println!(
        r#"{{"trials": {trials}, "right": {right}, "wrong": {wrong}, "runs": {:.1}, "most_runs": {}, "rounds": {:.2}, "most_rounds": {:.1}, "slowest_choice_ms": {:.1}, "seconds": {:.2}}}"#,
        mean(&runs),
        most(&runs),
        mean(&times),
        most(&times),
        slowest * 1000.0,
        started.elapsed().as_secs_f64(),
    );
}
