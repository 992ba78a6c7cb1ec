//! An older breakage that was fixed: a commit always shows the new side, and a descendant never does.

use std::collections::BTreeMap;

use super::guard::{Guard, REPEATS};
use crate::evidence::Side;
use crate::filtered::{Case, Filtered};
use crate::graph::Graph;
use crate::narrow::narrow;
use crate::node::Node;
use crate::request::Request;
use crate::spans::Spans;
use crate::tally::{Tally, any_mixed, commits_where};

pub(super) struct FixedBreakage;

impl Guard for FixedBreakage {
    fn filter(&mut self, case: Case, filtered: &mut Filtered) {
        let mut tallies = filtered.by_commit();
        let is_flaky = any_mixed(&tallies);
        tallies.retain(|&node, _| node <= case.graph.tip());
        let needed = match (case.settings.is_trusted(), is_flaky) {
            (true, _) => 1,
            (false, true) => 3 * REPEATS,
            (false, false) => REPEATS,
        };
        if is_flaky {
            // A few results at each of many commits may all be noise, and would outvote the culprit's own.
            tallies.retain(|_, tally| tally.total() >= needed);
        }
        for (witness, broken) in disputes(case.graph, &filtered.possible, &tallies) {
            let failures: usize = broken.iter().map(|node| tallies[node].new).sum();
            let passes = witness.map_or(needed, |witness| tallies[&witness].old);
            if failures.min(passes) >= needed {
                filtered.findings.other_cause.extend(broken);
            } else if !is_flaky {
                let least_tested = witness.filter(|_| passes <= failures).unwrap_or(broken[0]);
                filtered.requests.push(Request::once(least_tested));
            }
        }
    }
}

/// The commits whose new side is contradicted, grouped by witness: the descendant that showed the old side most
/// often. A commit has no witness if it conflicts with something else, such as a failure on another branch.
fn disputes(graph: &Graph, possible: &Spans, tallies: &BTreeMap<Node, Tally>) -> BTreeMap<Option<Node>, Vec<Node>> {
    let mut disputes = BTreeMap::<Option<Node>, Vec<Node>>::new();
    let old = commits_where(tallies, |tally| tally.only() == Some(Side::Old));
    let new = commits_where(tallies, |tally| tally.only() == Some(Side::New));
    // A newer end on the old side would contradict every failure. The guard of the ends deals with it.
    if old.contains(&graph.tip()) {
        return disputes;
    }
    let contradicted = narrow(graph, possible, &old, &new).contradicted;
    if contradicted.is_empty() {
        return disputes;
    }
    let witnesses: Vec<(Node, Spans)> = old.iter().map(|&node| (node, graph.ancestors(node))).collect();
    for node in contradicted {
        let descendants = witnesses.iter().filter(|(_, ancestors)| ancestors.contains(node));
        let witness = descendants
            .map(|(witness, _)| *witness)
            .max_by_key(|witness| tallies[witness].old);
        disputes.entry(witness).or_default().push(node);
    }
    disputes
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::evidence::Side::{New, Old};
    use crate::fixture::Fixture;

    fn filter(fixture: &Fixture) -> Filtered {
        fixture.filtered_by(|case, filtered| FixedBreakage.filter(case, filtered))
    }

    fn fixed(failures: usize, passes: usize) -> Fixture {
        Fixture::line(10)
            .saw(9, New, 1)
            .saw(3, New, failures)
            .saw(6, Old, passes)
    }

    #[test]
    fn the_less_tested_commit_is_repeated_until_both_are_steady() {
        assert_eq!(filter(&fixed(1, 2)).requests, [Request::once(3)]);
        assert_eq!(filter(&fixed(REPEATS, 2)).requests, [Request::once(6)]);

        let settled = filter(&fixed(REPEATS, REPEATS));
        assert_eq!(settled.findings.other_cause, [3]);
        assert_eq!(settled.requests, []);
    }

    #[test]
    fn a_flaky_test_needs_more_repeats_and_requests_none() {
        let unsettled = filter(&fixed(REPEATS, REPEATS).saw(9, Old, 1));
        assert!(unsettled.findings.other_cause.is_empty() && unsettled.requests.is_empty());

        let settled = filter(&fixed(3 * REPEATS, 3 * REPEATS).saw(9, Old, 1));
        assert_eq!(settled.findings.other_cause, [3]);
    }

    #[test]
    fn with_a_flaky_test_one_failure_on_another_branch_does_not_retire_many() {
        // Commits 0 and 1 are on two branches, which 2 merges.
        let merge = || {
            Fixture::new(&[vec![3], vec![3], vec![0, 1]])
                .saw(3, Old, 9)
                .saw(3, New, 1)
        };
        for (culprit, other) in [(0, 1), (1, 0)] {
            let filtered = filter(&merge().saw(culprit, New, 3 * REPEATS).saw(other, New, 1));
            assert_eq!(filtered.findings.other_cause, []);
        }
    }

    #[test]
    fn a_trusted_test_needs_no_repeats() {
        assert_eq!(filter(&fixed(1, 1).trusted()).findings.other_cause, [3]);
    }
}
