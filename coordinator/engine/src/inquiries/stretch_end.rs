//! Finding where a stretch of untestable commits ends, by bisection. The commit that ends it holds the fix.

use std::collections::VecDeque;

use polysect_search::{Node, Spans};

use crate::case::Case;

/// Enough to keep the slots of a large machine busy.
const MOST_CUTS: usize = 15;

/// The commits to test next, best first, to find the end of the stretch that `start` lies in. Empty once the end is
/// known, or if it cannot be found.
pub fn cuts(case: Case, start: Node, failed: &Spans, testable: &Spans) -> Vec<Node> {
    let graph = case.range.graph();
    let is_open = |node: &Node| case.may_test(*node) && case.is_untried(*node);
    let after_start = graph.descendants(&[start]);
    let in_range_after = |node: &Node| *node <= graph.tip() && after_start[*node as usize];
    let Some(upper) = testable.iter().find(in_range_after) else {
        return Vec::from_iter(Some(graph.tip()).filter(in_range_after).filter(is_open));
    };

    let before_upper = graph.ancestors(upper);
    let failed_between = failed.intersection(&before_upper).iter().rfind(in_range_after);
    let lower = failed_between.unwrap_or(start);
    if graph.parents(upper).contains(&lower) {
        return Vec::new();
    }
    let after_lower = graph.descendants(&[lower]);
    let tried: Spans = case.observations().map(|seen| seen.node).collect();
    let untried = before_upper.without(&tried);
    let is_between = |node: &Node| after_lower[*node as usize] && case.may_test(*node);
    let between: Vec<Node> = untried.iter().filter(is_between).collect();

    let mut cuts = halvings(&between);
    // A step that has started is worth finishing, even if a new choice would fall beside it.
    let running = case.ledger.steps.running();
    let running = case.range.nodes(running.map(|step| &step.lease.commit));
    let started: Vec<Node> = running
        .iter()
        .filter(|node| between.binary_search(node).is_ok())
        .collect();
    cuts.retain(|node| !started.contains(node));
    cuts.extend(started);
    cuts
}

/// The middle, then the middles of the halves, and so on.
fn halvings(nodes: &[Node]) -> Vec<Node> {
    let mut cuts = Vec::new();
    let mut parts = VecDeque::from([nodes]);
    while let Some(part) = parts.pop_front().filter(|_| cuts.len() < MOST_CUTS) {
        if let (before, [middle, after @ ..]) = part.split_at(part.len() / 2) {
            cuts.push(*middle);
            parts.extend([before, after]);
        }
    }
    cuts
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scene::{Scene, build_error, fail};

    /// Tests the best cut until there is none, where the commits before `fix` do not build. Returns those tested.
    fn search(scene: &mut Scene, start: Node, fix: Node) -> Vec<Node> {
        scene.ran(start, build_error(1));
        let mut tested = vec![];
        loop {
            let failed = tested
                .iter()
                .copied()
                .filter(|&node| node < fix)
                .chain([start])
                .collect();
            let testable = tested.iter().copied().filter(|&node| node >= fix).collect();
            let Some(&node) = scene.read(|case, _| cuts(case, start, &failed, &testable)).first() else {
                return tested;
            };
            scene.ran(node, if node < fix { build_error(1) } else { fail() });
            tested.push(node);
        }
    }

    #[test]
    fn the_end_of_a_stretch_is_found_by_halving() {
        for fix in 11..64 {
            let tested = search(&mut Scene::line(64), 10, fix);
            assert!(tested.contains(&fix) && (fix == 11 || tested.contains(&(fix - 1))));
            assert!(tested.len() <= 7, "{tested:?}");
        }
    }

    #[test]
    fn a_stretch_may_start_at_the_older_end() {
        assert_eq!(search(&mut Scene::line(8), 8, 2), [7, 3, 1, 2]);
    }

    #[test]
    fn several_slots_cut_the_gap_evenly() {
        assert_eq!(halvings(&[1, 2, 3, 4, 5, 6, 7]), [4, 2, 6, 1, 3, 5, 7]);
    }
}
