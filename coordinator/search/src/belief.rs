//! The belief: a probability for each pair of culprit and noise model.
//!
//! Commits that the same tested commits contain share their likelihood, so the belief is kept for such
//! classes, and its size follows the evidence rather than the history.

use crate::evidence::Side;
use crate::node::Node;
use crate::noise::{Model, Rates};
use crate::partition::{Class, Segment, Site, partition};
use crate::prior::Prior;
use crate::spans::Spans;
use crate::tally::Tally;

/// The prior chance that the ends do not differ: the test is as flaky on one as on the other.
const NO_CULPRIT: f64 = 0.01;

pub(crate) struct Belief {
    /// The commits that the marks leave possible, in order.
    pub segments: Vec<Segment>,
    pub classes: Vec<Class>,
    /// A row of models for each class, and a last row for there being no culprit. Sums to one.
    pub weights: Vec<f64>,
    models: usize,
}

impl Belief {
    /// `without_culprit` is the side that every commit is on if there is no culprit. None rules that case out.
    pub fn new(
        prior: &Prior,
        models: &[Model],
        possible: &Spans,
        sites: &[Site],
        without_culprit: Option<Side>,
    ) -> Self {
        let (segments, classes) = partition(prior, possible, sites);
        let all = sites.iter().fold(Tally::default(), |sum, site| sum + site.tally);
        let no_culprit = match without_culprit {
            Some(Side::New) => (NO_CULPRIT * prior.total(), all),
            Some(Side::Old) => (NO_CULPRIT * prior.total(), Tally::default()),
            None => (0.0, all),
        };
        let rows = classes.iter().map(|class| (class.prior, class.seen));
        let mut weights = Vec::with_capacity((classes.len() + 1) * models.len());
        for (mass, with_culprit) in rows.chain([no_culprit]) {
            let without = all - with_culprit;
            let log_weight = |model: &Model| (mass * model.prior).ln() + model.log_likelihood(without, with_culprit);
            weights.extend(models.iter().map(log_weight));
        }
        normalise_logs(&mut weights);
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

    pub fn lead(&self) -> Lead {
        let rows = self.masses().into_iter().enumerate();
        let (row, chance) = rows
            .max_by(|(_, a), (_, b)| a.total_cmp(b))
            .expect("there is always the row for no culprit");
        let class = (row < self.classes.len()).then_some(row);
        Lead { class, chance }
    }

    pub fn chance_of_model(&self, model: usize) -> f64 {
        self.weights.iter().skip(model).step_by(self.models).sum()
    }

    /// The mean of the models' rates.
    pub fn rates(&self, models: &[Model]) -> Rates {
        let (mut when_bad, mut when_good) = (0.0, 0.0);
        for (index, model) in models.iter().enumerate() {
            let chance = self.chance_of_model(index);
            when_bad += chance * model.rates.when_bad;
            when_good += chance * model.rates.when_good;
        }
        Rates { when_bad, when_good }
    }

    pub fn members(&self, class: usize) -> Spans {
        let segments = self.segments.iter().filter(|segment| segment.class == class);
        Spans::from_intervals(segments.map(|segment| (segment.from, segment.to)).collect())
    }

    /// `node` must be possible.
    pub fn class_of(&self, node: Node) -> usize {
        let segment = self.segments_in(node, node + 1).next();
        segment.expect("a possible commit is in a segment").class
    }

    /// The classes, those with the likeliest commits first.
    pub fn by_density(&self, masses: &[f64]) -> Vec<usize> {
        let density = |class: usize| masses[class] / self.classes[class].size as f64;
        let mut order: Vec<usize> = (0..self.classes.len()).filter(|&class| masses[class] > 0.0).collect();
        order.sort_by(|&a, &b| density(b).total_cmp(&density(a)));
        order
    }

    /// The factor that turns the prior weight of a commit in this class into its chance.
    pub fn lift(&self, masses: &[f64], class: usize) -> f64 {
        masses[class] / self.classes[class].prior
    }

    /// The parts of the segments that lie in `from..to`.
    pub fn segments_in(&self, from: Node, to: Node) -> impl Iterator<Item = Segment> + '_ {
        let first = self.segments.partition_point(|segment| segment.to <= from);
        let overlapping = self.segments[first..]
            .iter()
            .take_while(move |segment| segment.from < to);
        overlapping.map(move |segment| Segment {
            from: segment.from.max(from),
            to: segment.to.min(to),
            class: segment.class,
        })
    }

    /// The share of each class that lies in `spans`.
    pub fn shares(&self, prior: &Prior, spans: &Spans) -> Vec<f64> {
        let mut shares = vec![0.0; self.classes.len()];
        for &(from, to) in &spans.0 {
            for segment in self.segments_in(from, to) {
                shares[segment.class] += prior.of(segment.from, segment.to);
            }
        }
        for (share, class) in shares.iter_mut().zip(&self.classes) {
            *share = (*share / class.prior).min(1.0);
        }
        shares
    }
}

/// The likeliest explanation of the evidence.
#[derive(Clone, Copy)]
pub(crate) struct Lead {
    /// The class that holds the culprit. None if it is likeliest that there is no culprit.
    pub class: Option<usize>,
    pub chance: f64,
}

/// Turns log weights into chances that sum to one.
fn normalise_logs(weights: &mut [f64]) {
    let top = weights.iter().copied().fold(f64::MIN, f64::max);
    weights.iter_mut().for_each(|weight| *weight = (*weight - top).exp());
    let total = weights.iter().sum::<f64>().max(f64::MIN_POSITIVE);
    weights.iter_mut().for_each(|weight| *weight /= total);
}
