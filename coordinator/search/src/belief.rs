//! The belief: a probability for each pair of culprit and noise model.
//!
//! Commits that the same tested commits contain share their likelihood, so the belief is kept for such
//! classes, and its size follows the evidence rather than the history.

use std::collections::HashMap;

use crate::evidence::Tally;
use crate::noise::Model;
use crate::{Node, Rates, Spans};

/// The prior chance that the ends do not differ: the test is as flaky on one as on the other.
const NO_CULPRIT: f64 = 0.01;

/// Each commit's weight before any test, as running sums.
pub(crate) struct Prior(Vec<f64>);

impl Prior {
    pub fn new(weights: impl Iterator<Item = f64>) -> Self {
        let sums = weights.scan(0.0, |sum, weight| {
            *sum += weight;
            Some(*sum)
        });
        Self(std::iter::once(0.0).chain(sums).collect())
    }

    pub fn of(&self, from: Node, to: Node) -> f64 {
        self.0[to as usize] - self.0[from as usize]
    }

    fn total(&self) -> f64 {
        self.0[self.0.len() - 1]
    }
}

/// A tested commit: what it contains, and what was seen there.
#[derive(Clone)]
pub(crate) struct Site {
    pub contains: Spans,
    pub tally: Tally,
}

pub(crate) struct Segment {
    pub from: Node,
    pub to: Node,
    pub class: usize,
}

pub(crate) struct Class {
    pub member: Node,
    pub size: usize,
    pub prior: f64,
}

pub(crate) struct Belief {
    /// The commits that the marks leave possible, in order.
    pub segments: Vec<Segment>,
    pub classes: Vec<Class>,
    /// A row of models for each class, and a last row for there being no culprit. Sums to one.
    pub weights: Vec<f64>,
    pub models: usize,
}

impl Belief {
    /// `without_culprit` tells whether every commit would count as containing the culprit if the ends did not
    /// differ; None rules that case out.
    pub fn new(
        prior: &Prior,
        models: &[Model],
        possible: &Spans,
        sites: &[Site],
        without_culprit: Option<bool>,
    ) -> Self {
        let (segments, classes, inside) = partition(prior, possible, sites);
        let all = sites.iter().fold(Tally::default(), |sum, site| Tally {
            old: sum.old + site.tally.old,
            new: sum.new + site.tally.new,
        });
        let no_culprit = match without_culprit {
            Some(contained) => (
                NO_CULPRIT * prior.total(),
                if contained { all } else { Tally::default() },
            ),
            None => (0.0, all),
        };
        let rows = classes.iter().map(|class| class.prior).zip(inside).chain([no_culprit]);
        let mut weights = Vec::with_capacity((classes.len() + 1) * models.len());
        for (mass, inside) in rows {
            let counts = [[all.old - inside.old, all.new - inside.new], [inside.old, inside.new]];
            weights.extend(models.iter().map(|model| {
                let terms = counts.as_flattened().iter().zip(model.log.as_flattened());
                let likelihood: f64 = terms.filter(|(n, _)| **n > 0).map(|(n, log)| *n as f64 * log).sum();
                (mass * model.prior).ln() + likelihood
            }));
        }
        let top = weights.iter().copied().fold(f64::MIN, f64::max);
        weights.iter_mut().for_each(|weight| *weight = (*weight - top).exp());
        let total = weights.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        weights.iter_mut().for_each(|weight| *weight /= total);
        Self {
            segments,
            classes,
            weights,
            models: models.len(),
        }
    }

    /// The chance of each class, and last of there being no culprit.
    pub fn masses(&self) -> Vec<f64> {
        self.weights.chunks(self.models).map(|row| row.iter().sum()).collect()
    }

    pub fn chance_of_model(&self, model: usize) -> f64 {
        self.weights.iter().skip(model).step_by(self.models).sum()
    }

    pub fn rates(&self, models: &[Model]) -> Rates {
        let mean = |rate: fn(&Rates) -> f64| {
            models
                .iter()
                .enumerate()
                .map(|(index, model)| self.chance_of_model(index) * rate(&model.rates))
                .sum()
        };
        Rates {
            when_bad: mean(|rates| rates.when_bad),
            when_good: mean(|rates| rates.when_good),
        }
    }

    pub fn members(&self, class: usize) -> Spans {
        let runs = self.segments.iter().filter(|segment| segment.class == class);
        Spans::from_runs(runs.map(|segment| (segment.from, segment.to)).collect())
    }

    /// The classes, those with the likeliest commits first.
    pub fn by_density(&self, masses: &[f64]) -> Vec<usize> {
        let density = |class: usize| masses[class] / self.classes[class].size as f64;
        let mut order: Vec<usize> = (0..self.classes.len()).filter(|&class| masses[class] > 0.0).collect();
        order.sort_by(|&a, &b| density(b).total_cmp(&density(a)));
        order
    }

    /// The share of each class that lies in `spans`.
    pub fn shares(&self, prior: &Prior, spans: &Spans) -> Vec<f64> {
        let mut shares = vec![0.0; self.classes.len()];
        for &(from, to) in &spans.0 {
            let first = self.segments.partition_point(|segment| segment.to <= from);
            for segment in self.segments[first..].iter().take_while(|segment| segment.from < to) {
                shares[segment.class] += prior.of(segment.from.max(from), segment.to.min(to));
            }
        }
        for (share, class) in shares.iter_mut().zip(&self.classes) {
            *share = (*share / class.prior).min(1.0);
        }
        shares
    }
}

/// Sweeps over the edges of the sites' ancestries. Also returns what was seen where each class is contained.
fn partition(prior: &Prior, possible: &Spans, sites: &[Site]) -> (Vec<Segment>, Vec<Class>, Vec<Tally>) {
    let sets = sites.iter().map(|site| &site.contains).chain([possible]).enumerate();
    let mut edges: Vec<(Node, usize)> = sets
        .flat_map(|(set, spans)| spans.0.iter().flat_map(move |run| [(run.0, set), (run.1, set)]))
        .collect();
    edges.sort_unstable();
    let (mut segments, mut classes, mut tallies) = (Vec::new(), Vec::<Class>::new(), Vec::new());
    let mut known = HashMap::<Vec<u64>, usize>::new();
    let mut within = vec![0u64; sites.len() / 64 + 1];
    let is_within = |within: &[u64], set: usize| within[set / 64] >> (set % 64) & 1 == 1;
    let (mut from, mut inside) = (0, Tally::default());
    for (to, set) in edges {
        if from < to && is_within(&within, sites.len()) {
            let class = *known.entry(within.clone()).or_insert_with(|| {
                classes.push(Class {
                    member: from,
                    size: 0,
                    prior: 0.0,
                });
                tallies.push(inside);
                classes.len() - 1
            });
            classes[class].size += (to - from) as usize;
            classes[class].prior += prior.of(from, to);
            segments.push(Segment { from, to, class });
        }
        from = to;
        within[set / 64] ^= 1 << (set % 64);
        if let Some(Site { tally, .. }) = sites.get(set) {
            inside = match is_within(&within, set) {
                true => Tally {
                    old: inside.old + tally.old,
                    new: inside.new + tally.new,
                },
                false => Tally {
                    old: inside.old - tally.old,
                    new: inside.new - tally.new,
                },
            };
        }
    }
    (segments, classes, tallies)
}
