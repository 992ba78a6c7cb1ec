//! The order of the runs that confirm the lead.
//!
//! The commits on both sides of the boundary take turns, so that a spell of misses or a drift hits them alike. The
//! rounds go AB BA BA AB and so on (the Thue-Morse sequence). That has no period, so a test that fails on every other
//! run cannot keep step with it, as it sometimes does with a shuffled order.

use crate::node::Node;
use crate::request::Request;

pub(super) struct Turns<'a> {
    commits: &'a [Node],
    round: usize,
    /// The commits that have yet to run in this round.
    waiting: Vec<Node>,
}

impl<'a> Turns<'a> {
    /// `so_far` are the commits of the earlier runs, oldest first.
    pub fn new(commits: &'a [Node], so_far: impl Iterator<Item = Node>) -> Self {
        let mut turns = Self {
            commits,
            round: 0,
            waiting: commits.to_vec(),
        };
        so_far.for_each(|node| turns.take(node));
        turns
    }

    pub fn next(&mut self) -> Node {
        let is_reversed = self.round.count_ones() % 2 == 1;
        let node = self.waiting[if is_reversed { self.waiting.len() - 1 } else { 0 }];
        self.take(node);
        node
    }

    fn take(&mut self, node: Node) {
        self.waiting.retain(|&other| other != node);
        if self.waiting.is_empty() {
            self.round += 1;
            self.waiting.extend(self.commits);
        }
    }
}

/// Blocks are planned by this and not by turns, since a commit that is ahead must get no more runs.
pub(super) fn least_run(commits: &[Node], so_far: impl Iterator<Item = Node> + Clone) -> Node {
    let runs = |commit: &&Node| so_far.clone().filter(|node| node == *commit).count();
    *commits.iter().min_by_key(runs).expect("a proof repeats some commit")
}

/// For when each change of commit costs a build: the same runs in blocks, starting with the commit that is built. One
/// run of the `culprit` is kept for the end, so that its failures lie on both sides of the passes.
pub(super) fn in_blocks(runs: &mut [Node], built: Option<Node>, culprit: Node) {
    runs.sort_by_key(|&node| (Some(node) != built, node == culprit, node));
    if runs.first() == Some(&culprit) {
        runs.rotate_left(1);
    }
}

/// One request for each run. A request counts the runs that are under way, so slots are filled in this order.
pub(super) fn requests(runs: &[Node]) -> Vec<Request> {
    let request = |(place, &node): (usize, &Node)| {
        let so_far = runs[..=place].iter().filter(|&&other| other == node).count();
        Request::once(node).times(so_far)
    };
    runs.iter().enumerate().map(request).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_turns_go_on_from_the_earlier_runs_and_pass_over_runs_elsewhere() {
        let mut runs: Vec<Node> = Vec::new();
        for _ in 0..8 {
            runs.extend([Turns::new(&[4, 3], runs.iter().copied()).next(), 9]);
        }
        runs.retain(|&node| node != 9);
        assert_eq!(runs, [4, 3, 3, 4, 3, 4, 4, 3]);
    }

    #[test]
    fn blocks_start_with_the_commit_that_is_built_and_end_with_the_culprit() {
        let blocks = |built| {
            let mut runs = [4, 3, 3, 4, 4, 3];
            in_blocks(&mut runs, Some(built), 4);
            runs
        };
        assert_eq!(blocks(4), [4, 4, 3, 3, 3, 4]);
        assert_eq!(blocks(3), [3, 3, 3, 4, 4, 4]);
    }
}
