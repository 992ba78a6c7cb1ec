//! How likely a commit is to give a verdict. Untestable commits come in runs.

use std::collections::BTreeMap;

use crate::{Evidence, Graph, Node, Observation, Seen, Spans};

/// What was seen of each commit, testable or not.
pub(crate) struct Testable {
    known: BTreeMap<Node, bool>,
    /// The untestable and the barred.
    pub closed: Spans,
    commits: Node,
}

impl Testable {
    pub fn new(graph: &Graph, evidence: &Evidence, runs: &[Observation]) -> Self {
        let mut known = BTreeMap::<Node, bool>::new();
        for run in runs {
            *known.entry(run.node).or_default() |= !matches!(run.seen, Seen::Skip { .. });
        }
        // A commit that answered once and then kept skipping must not be asked for ever.
        for (&node, testable) in &mut known {
            let latest = runs.iter().rev().filter(|run| run.node == node).take(3);
            *testable &= latest.filter(|run| matches!(run.seen, Seen::Skip { .. })).count() < 3;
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

    /// The distance to the nearest known commit on each side, and whether it was testable.
    fn neighbours(&self, node: Node) -> [(f64, bool); 2] {
        let before = self
            .known
            .range(..node)
            .next_back()
            .map(|(at, testable)| (node - at, *testable));
        let after = self
            .known
            .range(node..self.commits)
            .next()
            .map(|(at, testable)| (at - node, *testable));
        [
            before.unwrap_or((node + 1, true)),
            after.unwrap_or((self.commits - node, true)),
        ]
        .map(|(distance, testable)| (f64::from(distance), testable))
    }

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
        let [(before, before_testable), (after, after_testable)] = self.neighbours(node);
        let gap = before + after;
        // A run's end may lie anywhere in the gap, but short runs are commoner than long ones.
        let ends_within = |distance: f64| 0.5 * distance / gap + 0.5 * distance.ln_1p() / gap.ln_1p();
        match (before_testable, after_testable) {
            (true, true) => 1.0,
            (false, true) => ends_within(before),
            (true, false) => ends_within(after),
            (false, false) => 0.5 * ends_within(before) * ends_within(after),
        }
    }

    /// Whether the commit lies between two untestable ones that are at most `gap` apart.
    pub fn is_enclosed(&self, node: Node, gap: usize) -> bool {
        let [(before, before_testable), (after, after_testable)] = self.neighbours(node);
        !before_testable && !after_testable && before + after <= gap as f64
    }
}
