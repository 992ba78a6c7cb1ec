//! A model's opinions, weighed by themselves. They make a prior for the tests, and are never among their evidence.

use crate::{Evidence, Node, Search, Side, Spans};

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
    fn about(&self, search: &Search) -> Spans {
        if self.alone {
            [self.node].into_iter().collect()
        } else {
            search.graph.ancestors(self.node)
        }
    }
}

impl Search {
    /// Multiplies each commit's weight by how well it explains the opinions, and scales the sum to one.
    pub fn weigh(&self, weights: &mut [f64], opinions: &[Opinion]) {
        let mut steps = vec![0.0; weights.len() + 1];
        for opinion in opinions {
            let odds =
                (opinion.trust / (1.0 - opinion.trust)).ln() * if opinion.side == Side::New { 1.0 } else { -1.0 };
            for (from, to) in opinion.about(self).0 {
                steps[from as usize] += odds;
                steps[to as usize] -= odds;
            }
        }
        (1..steps.len()).for_each(|node| steps[node] += steps[node - 1]);
        let top = steps[..weights.len()].iter().copied().fold(f64::MIN, f64::max);
        weights
            .iter_mut()
            .zip(steps)
            .for_each(|(weight, odds)| *weight *= (odds - top).max(-600.0).exp());
        let total: f64 = weights.iter().sum();
        weights.iter_mut().for_each(|weight| *weight /= total);
    }

    /// Whether the opinion is wrong, whichever of these commits is the culprit.
    pub fn refutes(&self, left: &Spans, opinion: &Opinion) -> bool {
        let about = opinion.about(self);
        !left.is_empty()
            && if opinion.side == Side::New {
                left.intersection(&about)
            } else {
                left.without(&about)
            }
            .is_empty()
    }

    /// The commit that comes nearest to containing half of the weight, among those that are `open`.
    pub fn halve(&self, weights: &[f64], open: impl Fn(Node) -> bool) -> Option<Node> {
        let sums = weights
            .iter()
            .scan(0.0, |sum, weight| Some(std::mem::replace(sum, *sum + weight)));
        let total: f64 = weights.iter().sum();
        let (below, mut best): (Vec<f64>, _) = (sums.chain([total]).collect(), (None, 1e-4));
        self.graph
            .ancestry
            .weigh(0, weights.len() as Node, &below, |node, weight| {
                let smaller = (weight / total).min(1.0 - weight / total);
                if smaller > best.1 && open(node) {
                    best = (Some(node), smaller);
                }
            });
        best.0
    }

    /// The commits that the marks and the tests leave, as far as the tests look steady.
    pub fn left(&self, evidence: &Evidence) -> Spans {
        let sifted = self.sift(evidence);
        if crate::evidence::Tally::by(&sifted.runs, |run| run.node)
            .values()
            .any(|tally| tally.is_mixed())
        {
            return sifted.possible;
        }
        let showing = |side| -> Vec<Node> {
            sifted
                .runs
                .iter()
                .filter(|run| run.side() == Some(side))
                .map(|run| run.node)
                .collect()
        };
        self.narrow(&sifted.possible, &showing(Side::Old), &showing(Side::New))
            .0
    }
}
