//! How likely a commit is to give a verdict. Untestable commits come in stretches.

use std::collections::BTreeMap;

use crate::evidence::{Evidence, Observation};
use crate::graph::Graph;
use crate::node::Node;
use crate::spans::Spans;

/// After this many skips in a row a commit is untestable, even if it once gave a verdict.
const SKIPS_IN_A_ROW: usize = 3;
/// Fewer untestable commits than this may lie in a row by chance.
const LEAST_IN_A_STRETCH: usize = 3;

pub(crate) struct Testable {
    /// For each commit that was tried or marked, whether it is testable.
    known: BTreeMap<Node, bool>,
    /// The commits that are untestable or barred.
    pub closed: Spans,
    commits: Node,
}

/// The nearest known commit on one side.
struct Neighbour {
    distance: f64,
    testable: bool,
}

impl Neighbour {
    fn new(distance: Node, testable: bool) -> Self {
        let distance = f64::from(distance);
        Self { distance, testable }
    }
}

impl Testable {
    pub fn new(graph: &Graph, evidence: &Evidence, observations: &[Observation]) -> Self {
        let mut known = BTreeMap::<Node, bool>::new();
        for seen in observations {
            *known.entry(seen.node).or_default() |= !seen.is_skip();
        }
        for (&node, testable) in &mut known {
            let latest_first = observations.iter().rev().filter(|seen| seen.node == node);
            let skips = latest_first.take(SKIPS_IN_A_ROW).filter(|seen| seen.is_skip());
            *testable &= skips.count() < SKIPS_IN_A_ROW;
        }
        known.extend(evidence.unanswered.iter().map(|&node| (node, false)));
        known.extend(evidence.marks.keys().map(|&node| (node, true)));
        let untestable: Spans = known
            .iter()
            .filter(|(_, testable)| !**testable)
            .map(|(node, _)| *node)
            .collect();
        Self {
            known,
            closed: untestable.union(&evidence.barred),
            commits: graph.commits() as Node,
        }
    }

    /// The neighbours before and after `node`. The edges of the range count as testable.
    fn neighbours(&self, node: Node) -> [Neighbour; 2] {
        let before = match self.known.range(..node).next_back() {
            Some((&other, &testable)) => Neighbour::new(node - other, testable),
            None => Neighbour::new(node + 1, true),
        };
        let after = match self.known.range(node..self.commits).next() {
            Some((&other, &testable)) => Neighbour::new(other - node, testable),
            None => Neighbour::new(self.commits - node, true),
        };
        [before, after]
    }

    /// The chance that a test of this commit gives a verdict.
    pub fn chance(&self, node: Node) -> f64 {
        if self.closed.is_empty() {
            return 1.0;
        }
        if self.closed.contains(node) {
            return 0.0;
        }
        if node >= self.commits || self.known.contains_key(&node) {
            return 1.0;
        }
        let [before, after] = self.neighbours(node);
        let gap = before.distance + after.distance;
        // An untestable stretch may end anywhere in the gap, but short stretches are more common than long ones.
        let ends_within = |distance: f64| 0.5 * distance / gap + 0.5 * distance.ln_1p() / gap.ln_1p();
        match (before.testable, after.testable) {
            (true, true) => 1.0,
            (false, true) => ends_within(before.distance),
            (true, false) => ends_within(after.distance),
            (false, false) => 0.5 * ends_within(before.distance) * ends_within(after.distance),
        }
    }

    /// Whether at least half of these commits lie in stretches where every commit that was tried is untestable.
    pub fn hides_most_of(&self, commits: &Spans) -> bool {
        let known: Vec<(&Node, &bool)> = self.known.range(..self.commits).collect();
        let stretches = known
            .split(|(_, testable)| **testable)
            .filter(|stretch| stretch.len() >= LEAST_IN_A_STRETCH)
            .map(|stretch| (*stretch[0].0, stretch[stretch.len() - 1].0 + 1));
        let hidden = Spans::from_intervals(stretches.collect()).intersection(commits);
        2 * hidden.len() >= commits.len()
    }

    /// Whether the commit lies between two untestable ones that are at most `gap` apart.
    pub fn is_enclosed(&self, node: Node, gap: usize) -> bool {
        let [before, after] = self.neighbours(node);
        !before.testable && !after.testable && before.distance + after.distance <= gap as f64
    }
}

#[test]
fn three_skips_in_a_row_hide_the_commits_between_them() {
    use crate::evidence::Side;
    use crate::fixture::Fixture;

    let hides_most = |fixture: &Fixture| {
        let case = fixture.case();
        Testable::new(case.graph, case.evidence, &case.evidence.runs).hides_most_of(&(0..100).collect())
    };
    let two = || Fixture::line(100).skipped(20, 1).skipped(80, 1);
    assert!(!hides_most(&two()));
    assert!(hides_most(&two().skipped(50, 1)));
    assert!(!hides_most(&two().skipped(50, 1).saw(60, Side::Old, 1)));
    assert!(!hides_most(
        &Fixture::line(100).skipped(20, 1).skipped(30, 1).skipped(40, 1)
    ));
}
