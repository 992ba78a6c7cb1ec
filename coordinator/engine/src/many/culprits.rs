//! The proved culprits of all trails, each once.

use std::cmp::Reverse;
use std::sync::Arc;

use indexmap::IndexMap;
use polysect_search::Node;

use super::trail::Trail;
use crate::bisect::target::Target;
use crate::state::State;
use crate::suite::book::TestId;

pub struct Proved {
    pub node: Node,
    /// Those of `target` come first.
    pub tests: Vec<TestId>,
    /// Of the weakest of its searches.
    pub confidence: f64,
    pub verified: bool,
    /// The search of its largest group.
    pub target: Arc<Target>,
    /// The fewest causes that had to be found before it.
    depth: usize,
}

/// The one that broke most tests comes first, and later causes come last.
pub fn of(trails: &[Trail]) -> Vec<Proved> {
    let mut culprits = IndexMap::<Node, Proved>::new();
    for trail in trails {
        for (depth, (node, target)) in trail.found.iter().enumerate() {
            let State::Found {
                confidence, verified, ..
            } = target.conclusion.state
            else {
                continue;
            };
            let culprit = culprits.entry(*node).or_insert_with(|| Proved {
                node: *node,
                tests: Vec::new(),
                confidence,
                verified,
                target: target.clone(),
                depth,
            });
            culprit.tests.extend(&trail.group.tests);
            culprit.confidence = culprit.confidence.min(confidence);
            culprit.verified &= verified;
            culprit.depth = culprit.depth.min(depth);
        }
    }
    let mut culprits: Vec<Proved> = culprits.into_values().collect();
    culprits.sort_by_key(|culprit| (culprit.depth, Reverse(culprit.tests.len()), culprit.node));
    culprits
}
