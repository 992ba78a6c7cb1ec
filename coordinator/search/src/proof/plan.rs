//! The runs that would complete a proof, if the lead is right.

use super::order::{self, Turns};
use super::results::Seen;
use super::score::Contest;
use crate::assessment::Assessment;
use crate::node::Node;
use crate::request::Request;
use crate::search::Search;
use crate::spans::Spans;

/// This many runs are planned one by one, and requested. The number of the others is estimated.
const RUNS_REQUESTED: usize = 64;
const MOST_RUNS_FORESEEN: usize = 10_000;
/// If no run can show one of the sides, a person has vouched for it. That counts as this many runs.
const VOUCHED_RUNS: f64 = 8.0;

pub(super) struct Planner<'a> {
    pub search: &'a Search,
    pub assessment: &'a Assessment,
    /// The results since the attempt began, or else all.
    pub recent: &'a [Seen<'a>],
}

impl Planner<'_> {
    /// Of the tested commits that may be run again and whose ancestors pass `keep`, the one nearest to `lead`.
    fn nearest(&self, lead: Node, keep: impl Fn(&Spans) -> bool) -> Option<Node> {
        let graph = &self.search.graph;
        let sites = self.assessment.tested.iter().zip(&self.assessment.sites);
        let usable = sites.filter(|(node, site)| self.assessment.may_test(**node) && keep(&site.contains));
        // Commits outside the range have the highest numbers, but come before all others.
        let distance = |&node: &Node| {
            let is_parent = graph.parents(lead).contains(&node);
            (!is_parent && node != lead, node > graph.tip(), node.abs_diff(lead))
        };
        usable.map(|(node, _)| *node).min_by_key(distance)
    }

    pub fn add_vouched_runs(&self, contest: &mut Contest) {
        let lead = contest.member;
        let everything = self.search.graph.ancestors(self.search.graph.tip());
        for (has_lead, ancestors) in [(true, everything), (false, Spans::default())] {
            let is_shown_by_runs = self.nearest(lead, |site| site.contains(lead) == has_lead).is_some();
            if !is_shown_by_runs && !self.assessment.marked.is_empty() {
                contest.expect(&ancestors, VOUCHED_RUNS);
            }
        }
    }

    /// A commit on each side of the lead, and whatever else tells it from a rival. Fails with a rival that none does.
    pub fn commits_to_repeat(&self, contest: &Contest) -> Result<Vec<Node>, Option<Node>> {
        let lead = contest.member;
        let mut commits: Vec<Node> = Vec::new();
        commits.extend(self.nearest(lead, |site| site.contains(lead)));
        for rival in contest.rivals.iter().filter(|rival| rival.member.is_some()) {
            let tells_apart = |site: &Spans| site.contains(lead) != rival.is_in(site);
            if !commits.iter().any(|&commit| tells_apart(self.ancestors(commit))) {
                commits.push(self.nearest(lead, tells_apart).ok_or(rival.member)?);
            }
        }
        if commits.iter().all(|&commit| self.ancestors(commit).contains(lead)) {
            commits.extend(self.nearest(lead, |site| !site.contains(lead)));
        }
        if commits.is_empty() { Err(None) } else { Ok(commits) }
    }

    fn ancestors(&self, tested: Node) -> &Spans {
        let site = self.assessment.tested.binary_search(&tested).expect("it was tested");
        &self.assessment.sites[site].contains
    }

    /// Returns the next runs, and about how many it takes in all.
    pub fn plan(&self, mut contest: Contest, commits: &[Node]) -> (Vec<Request>, usize) {
        let is_open = |contest: &Contest| contest.confidence() < self.search.settings.confidence;
        let mut turns = Turns::new(commits, self.recent.iter().map(|seen| seen.node));
        // A flaky test may miss in spells, so it pays for the builds.
        let in_blocks = self.search.builds.repeat_in_blocks && self.assessment.findings.flaky.is_none();
        let mut next = Vec::new();
        while next.len() < RUNS_REQUESTED && is_open(&contest) {
            let node = if in_blocks {
                let so_far = self.recent.iter().map(|seen| seen.node).chain(next.iter().copied());
                order::least_run(commits, so_far)
            } else {
                turns.next()
            };
            contest.expect(self.ancestors(node), 1.0);
            next.push(node);
        }

        let mut runs = next.len();
        while runs < MOST_RUNS_FORESEEN && is_open(&contest) {
            let rounds = runs / 8;
            for &node in commits {
                contest.expect(self.ancestors(node), rounds as f64);
            }
            runs += rounds * commits.len();
        }

        if in_blocks {
            let built = self.recent.last().map(|seen| seen.node);
            order::in_blocks(&mut next, built, contest.member);
        }
        (order::requests(&next), runs)
    }
}
