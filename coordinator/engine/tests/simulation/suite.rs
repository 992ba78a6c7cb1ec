//! A simulated suite, with a culprit planted for some of its tests.

use std::collections::HashMap;

use fastrand::Rng;
use polysect_engine::{Outcome, TestReport};
use polysect_search::{Graph, Node};

use super::world::{End, Probe, fails_if};

/// As long as the names of a conformance suite.
const PREFIX: &str = "conformance.pipeline.monolithic.blend.format.case_";

pub fn name(test: usize) -> String {
    format!("{PREFIX}{test:07}")
}

fn number(name: &str) -> usize {
    name[PREFIX.len()..].parse().unwrap()
}

/// A run of the `tests` that the probe asks for. `fails` gives None for a test that has no result.
pub fn run(probe: &Probe, tests: usize, mut fails: impl FnMut(usize) -> Option<bool>) -> Outcome {
    let mut report = TestReport {
        whole: probe.tests.is_empty(),
        ..TestReport::default()
    };
    let all = (0..tests).filter(|_| probe.tests.is_empty());
    for test in all.chain(probe.tests.iter().map(|name| number(name))) {
        match fails(test) {
            Some(true) => report.failed.push((name(test), String::new())),
            Some(false) => report.passed.push(name(test)),
            None if report.whole => {}
            None => report.missing.push(name(test)),
        }
    }
    Outcome {
        report: Some(report.into()),
        ..fails_if(true)
    }
}

/// A test fails at the first rate without its culprit, and at the second with it.
#[derive(Clone, Copy)]
struct Test {
    culprit: Option<Node>,
    rates: [f64; 2],
}

#[derive(Default)]
pub struct Suite {
    tests: Vec<Test>,
    guilty: HashMap<Node, Vec<bool>>,
}

impl Suite {
    /// So many steady tests, broken by so many commits at random. Each commit breaks at least one.
    pub fn broken(graph: &Graph, tests: usize, culprits: usize, rng: &mut Rng) -> Self {
        let culprits = rng.choose_multiple(0..=graph.tip(), culprits);
        let mut suite = Self::default();
        for test in 0..tests {
            let culprit = culprits.get(test).copied().or(rng.choice(culprits.iter().copied()));
            suite.plant(graph, culprit.unwrap(), [0.0, 1.0]);
        }
        suite
    }

    pub fn plant(&mut self, graph: &Graph, culprit: Node, rates: [f64; 2]) {
        self.guilty
            .entry(culprit)
            .or_insert_with(|| graph.descendants(&[culprit]));
        let culprit = Some(culprit);
        self.tests.push(Test { culprit, rates });
    }

    /// Adds tests that fail alike at every commit, each at the rate that `rate` gives.
    pub fn with_innocent(mut self, tests: usize, mut rate: impl FnMut() -> f64) -> Self {
        self.tests.extend((0..tests).map(|_| Test {
            culprit: None,
            rates: [rate(); 2],
        }));
        self
    }

    pub fn run(&self, probe: &Probe, rng: &mut Rng) -> Outcome {
        run(probe, self.tests.len(), |test| {
            let Test { culprit, rates } = self.tests[test];
            let has_culprit = culprit.is_some_and(|culprit| self.guilty[&culprit][probe.node as usize]);
            Some(rng.f64() < rates[usize::from(has_culprit)])
        })
    }

    /// How many tests were blamed on an innocent commit, and how many that have a culprit did not get it.
    pub fn mistakes(&self, end: &End) -> (usize, usize) {
        let blamed = end
            .culprits
            .iter()
            .flat_map(|(node, tests)| tests.iter().map(|test| (*node, number(test))));
        let (right, wrong): (Vec<_>, Vec<_>) = blamed.partition(|&(node, test)| self.tests[test].culprit == Some(node));
        let planted = self.tests.iter().filter(|test| test.culprit.is_some()).count();
        (wrong.len(), planted - right.len())
    }
}
