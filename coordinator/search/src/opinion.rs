//! A model's opinions. They shape the prior for the tests, and never count as evidence.

use crate::evidence::{Evidence, Side};
use crate::filtered::Case;
use crate::graph::Graph;
use crate::guards::Guards;
use crate::narrow::narrow;
use crate::node::Node;
use crate::prior::Prior;
use crate::search::Search;
use crate::spans::Spans;
use crate::tally::any_mixed;

/// Keeps a weight from being rounded to zero, however many opinions are against it.
const LEAST_LOG_ODDS: f64 = -600.0;
/// A commit that cuts off less than this share of the weight is not worth asking about.
const LEAST_CUT: f64 = 1e-4;

#[derive(Clone, Copy, Debug)]
pub struct Opinion {
    pub node: Node,
    /// With `alone`, the new side means that this very commit is the culprit. Otherwise, that it contains it.
    pub side: Side,
    pub alone: bool,
    /// The chance that it is right.
    pub trust: f64,
}

impl Opinion {
    /// The commits that the opinion blames or clears.
    fn about(&self, graph: &Graph) -> Spans {
        if self.alone {
            [self.node].into_iter().collect()
        } else {
            graph.ancestors(self.node)
        }
    }

    /// What it adds to the log odds of each of those commits.
    fn log_odds(&self) -> f64 {
        let right = (self.trust / (1.0 - self.trust)).ln();
        if self.side == Side::New { right } else { -right }
    }
}

impl Search {
    /// Multiplies each commit's weight by how well it explains the opinions, and scales the sum to one.
    pub fn weigh(&self, weights: &mut [f64], opinions: &[Opinion]) {
        // First the changes from one commit to the next, then their running sums.
        let mut log_odds = vec![0.0; weights.len() + 1];
        for opinion in opinions {
            let change = opinion.log_odds();
            for (from, to) in opinion.about(&self.graph).0 {
                log_odds[from as usize] += change;
                log_odds[to as usize] -= change;
            }
        }
        for node in 1..log_odds.len() {
            log_odds[node] += log_odds[node - 1];
        }

        let top = log_odds[..weights.len()].iter().copied().fold(f64::MIN, f64::max);
        for (weight, odds) in weights.iter_mut().zip(log_odds) {
            *weight *= (odds - top).max(LEAST_LOG_ODDS).exp();
        }
        let total: f64 = weights.iter().sum();
        weights.iter_mut().for_each(|weight| *weight /= total);
    }

    /// Whether the opinion is wrong, whichever of these commits is the culprit.
    pub fn refutes(&self, left: &Spans, opinion: &Opinion) -> bool {
        let about = opinion.about(&self.graph);
        let agreeing = match opinion.side {
            Side::New => left.intersection(&about),
            Side::Old => left.without(&about),
        };
        !left.is_empty() && agreeing.is_empty()
    }

    /// The commit that comes nearest to containing half of the weight, among those that are `open`.
    pub fn halve(&self, weights: &[f64], open: impl Fn(Node) -> bool) -> Option<Node> {
        let prior = Prior::new(weights.iter().copied());
        let (mut best, mut best_cut) = (None, LEAST_CUT);
        let visit = |node: Node, weight: f64| {
            let share = weight / prior.total();
            let cut = share.min(1.0 - share);
            if cut > best_cut && open(node) {
                (best, best_cut) = (Some(node), cut);
            }
        };
        self.graph.ancestry.weigh(0, weights.len() as Node, prior.sums(), visit);
        best
    }

    /// The commits that the marks and the tests leave. Once a test looks flaky, only the marks count.
    pub fn left(&self, evidence: &Evidence) -> Spans {
        let filtered = Guards::new().filter(Case::new(self, evidence));
        if any_mixed(&filtered.by_commit()) {
            return filtered.possible;
        }
        let showing = |side| -> Vec<Node> {
            let on_side = filtered.observations.iter().filter(|seen| seen.side() == Some(side));
            on_side.map(|seen| seen.node).collect()
        };
        let (old, new) = (showing(Side::Old), showing(Side::New));
        narrow(&self.graph, &filtered.possible, &old, &new).left
    }
}
