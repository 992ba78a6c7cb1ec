//! Attempts. One begins when a commit and its parents have shown different sides, and counts only the later runs.
//!
//! Those runs had no part in choosing the commit. So they need not share an error budget with all other commits, only
//! with the few other attempts.

use std::collections::BTreeMap;

use crate::evidence::Side;
use crate::graph::Graph;
use crate::node::Node;
use crate::tally::Tally;

/// The weight of the first attempt. At 99%, it is just enough for four runs on each side of a steady test.
const FIRST_WEIGHT: f64 = 0.42;
/// The weight of all later attempts together.
const LATER_WEIGHT: f64 = 0.18;
/// What is left for the score over all runs.
pub(super) const OVERALL_WEIGHT: f64 = 1.0 - FIRST_WEIGHT - LATER_WEIGHT;

pub(super) struct Attempt {
    /// The place of its first result.
    pub start: usize,
    pub weight: f64,
}

impl Attempt {
    /// The attempt to blame `culprit`, if it has begun. `results` are oldest first.
    pub fn at(graph: &Graph, culprit: Node, results: impl Iterator<Item = (Node, Side)>) -> Option<Self> {
        let mut tallies = BTreeMap::<Node, Tally>::new();
        let mut begun: Vec<Node> = Vec::new();
        for (place, (node, side)) in results.enumerate() {
            tallies.entry(node).or_default().record(side);
            let is_touched = |&commit: &Node| commit == node || graph.parents(commit).contains(&node);
            for commit in tallies.keys().copied().filter(is_touched) {
                if begun.contains(&commit) || !is_boundary(graph, &tallies, commit) {
                    continue;
                }
                if commit == culprit {
                    return Some(Self {
                        start: place + 1,
                        weight: weight(begun.len()),
                    });
                }
                begun.push(commit);
            }
        }
        None
    }
}

/// Whether the commit has shown the new side more often than each of its parents, as a share of their runs.
fn is_boundary(graph: &Graph, tallies: &BTreeMap<Node, Tally>, commit: Node) -> bool {
    let own = tallies[&commit];
    let is_older = |parent: &Node| {
        let theirs = tallies.get(parent).copied().unwrap_or_default();
        theirs.new * own.total() < own.new * theirs.total()
    };
    graph.role(commit).is_none() && own.has(Side::New) && graph.parents(commit).iter().all(is_older)
}

fn weight(earlier_attempts: usize) -> f64 {
    match earlier_attempts {
        0 => FIRST_WEIGHT,
        earlier => LATER_WEIGHT / (earlier * (earlier + 1)) as f64,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::evidence::Side::{New, Old};
    use crate::fixture::Fixture;

    fn attempt(culprit: Node, results: &[(Node, Side)]) -> Option<(usize, f64)> {
        let attempt = Attempt::at(&Fixture::line(10).search.graph, culprit, results.iter().copied())?;
        Some((attempt.start, attempt.weight))
    }

    #[test]
    fn an_attempt_starts_after_its_boundary_was_seen_and_a_later_one_weighs_less() {
        let results = [(5, New), (3, Old), (4, Old), (5, New), (4, New), (3, Old)];
        assert_eq!(attempt(5, &results[..2]), None);
        assert_eq!(attempt(5, &results), Some((3, FIRST_WEIGHT)));
        assert_eq!(attempt(4, &results), Some((5, LATER_WEIGHT / 2.0)));
        assert_eq!(attempt(3, &results), None);
    }

    #[test]
    fn all_weights_sum_to_nearly_one() {
        let total = OVERALL_WEIGHT + (0..1000).map(weight).sum::<f64>();
        assert!((0.999..=1.0).contains(&total), "{total}");
    }
}
