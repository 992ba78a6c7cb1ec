//! Plain bisection, which believes every result.

use std::cmp::Reverse;

use crate::graph::Graph;
use crate::node::Node;
use crate::spans::Spans;

pub(crate) struct Narrowed {
    /// The commits that may still be the culprit.
    pub left: Spans,
    /// The commits on the new side that the other results contradict.
    pub contradicted: Vec<Node>,
}

/// Narrows `possible` by the commits seen on each side. Old results win a conflict, because a breakage that is
/// absent from a later commit did not last.
pub(crate) fn narrow(graph: &Graph, possible: &Spans, old: &[Node], new: &[Node]) -> Narrowed {
    let old = old.iter().filter(|&&node| node != graph.tip());
    let cleared = Spans::from_intervals(old.flat_map(|&node| graph.ancestors(node).0).collect());
    let mut left = possible.without(&cleared);

    let new = new.iter().filter(|&&node| node <= graph.tip());
    let mut new: Vec<(Node, Spans)> = new.map(|&node| (node, graph.ancestors(node))).collect();
    // Of failures with no common cause, follow the one that shares most history with the old side.
    new.sort_by_cached_key(|(node, ancestors)| {
        let shared = ancestors.intersection(&cleared).len();
        Reverse((graph.is_anchored(*node), shared))
    });
    let mut contradicted = Vec::new();
    for (node, ancestors) in new {
        let both = left.intersection(&ancestors);
        if both.is_empty() {
            contradicted.push(node);
        } else {
            left = both;
        }
    }
    Narrowed { left, contradicted }
}
