//! What a probe would tell, once the probes that are running have answered.

use crate::belief::Belief;
use crate::evidence::Side;
use crate::noise::{Model, entropy};
use crate::prior::Prior;
use crate::spans::Spans;

/// The ways that running probes may turn out are thinned to this many.
const MOST_FUTURES: usize = 72;
/// A future that is less likely than this is dropped.
const LEAST_CHANCE: f64 = 1e-12;

/// The belief after one way that the running probes may turn out.
pub(super) struct Future {
    pub chance: f64,
    /// For each class, and last for there being no culprit.
    pub masses: Vec<f64>,
    /// For each of the same rows: the forecast at a commit that lacks the class, and at one that contains it.
    forecasts: Vec<[Forecast; 2]>,
}

/// What one row of the belief adds to the prediction of a result.
#[derive(Clone, Copy, Default)]
struct Forecast {
    /// To the chance of seeing the new side.
    new: f64,
    /// To the part of the result's entropy that is noise.
    noise: f64,
}

impl Forecast {
    fn new(row: &[f64], models: &[Model], contains: bool) -> Self {
        let mut forecast = Self::default();
        for (weight, model) in row.iter().zip(models) {
            forecast.new += weight * model.new[usize::from(contains)];
            forecast.noise += weight * model.entropy[usize::from(contains)];
        }
        forecast
    }
}

impl Future {
    fn new(chance: f64, weights: &[f64], models: &[Model]) -> Self {
        let rows = || weights.chunks(models.len());
        let forecasts = |row| [false, true].map(|contains| Forecast::new(row, models, contains));
        Self {
            chance,
            masses: rows().map(|row| row.iter().sum()).collect(),
            forecasts: rows().map(forecasts).collect(),
        }
    }

    /// What a result tells at a commit that contains these shares of the rows.
    fn bits(&self, shares: &[f64]) -> f64 {
        let (mut new, mut noise) = (0.0, 0.0);
        for (share, [without, with]) in shares.iter().zip(&self.forecasts) {
            new += share * with.new + (1.0 - share) * without.new;
            noise += share * with.noise + (1.0 - share) * without.noise;
        }
        (entropy(new) - noise).max(0.0)
    }
}

pub(super) struct Outlook {
    pub belief: Belief,
    /// The likeliest first.
    pub futures: Vec<Future>,
    /// With no culprit, whether every commit behaves as if it contained one.
    no_culprit_contained: bool,
}

impl Outlook {
    /// Each of `running` must be a site of the belief, so that a class lies wholly in it or out of it.
    pub fn new(belief: Belief, models: &[Model], running: &[Spans], failing: Side) -> Self {
        let no_culprit_contained = failing == Side::New;
        let mut futures = vec![(1.0, belief.weights.clone())];
        for ancestors in running {
            let contained = belief.classes.iter().map(|class| ancestors.contains(class.member));
            let mut new = Vec::with_capacity(belief.weights.len());
            for contains in contained.chain([no_culprit_contained]) {
                new.extend(models.iter().map(|model| model.new[usize::from(contains)]));
            }
            let old = new.iter().map(|new| 1.0 - new).collect();
            futures = branch(&futures, &[old, new]);
        }
        futures.sort_by(|a, b| b.0.total_cmp(&a.0));
        let summarise = |(chance, weights): (f64, Vec<f64>)| Future::new(chance, &weights, models);
        Self {
            belief,
            futures: futures.into_iter().map(summarise).collect(),
            no_culprit_contained,
        }
    }

    /// The mutual information, in bits, of one more result at a commit with these ancestors.
    pub fn bits(&self, prior: &Prior, ancestors: &Spans) -> f64 {
        let mut shares = self.belief.shares(prior, ancestors);
        shares.push(f64::from(self.no_culprit_contained));
        self.futures
            .iter()
            .map(|future| future.chance * future.bits(&shares))
            .sum()
    }

    /// How many commits may still be the culprit in this future.
    pub fn candidates(&self, future: &Future) -> usize {
        let classes = self.belief.classes.iter().zip(&future.masses);
        let possible = classes.filter(|(_, mass)| **mass > 0.0);
        possible.map(|(class, _)| class.size).sum()
    }
}

/// A belief's weights after one more result, not yet multiplied out.
struct Update<'a> {
    weights: &'a [f64],
    /// For each weight, the chance of the result.
    likelihoods: &'a [f64],
    /// The chance of the result under the whole belief.
    total: f64,
}

impl Update<'_> {
    fn apply(&self) -> Vec<f64> {
        let scale = self.total.recip();
        let pairs = self.weights.iter().zip(self.likelihoods);
        pairs.map(|(weight, likelihood)| weight * likelihood * scale).collect()
    }
}

/// The futures after one more probe, each as its chance and its weights. `sides` has the likelihoods of the old
/// side and of the new.
fn branch(futures: &[(f64, Vec<f64>)], sides: &[Vec<f64>; 2]) -> Vec<(f64, Vec<f64>)> {
    let mut updates = Vec::with_capacity(2 * futures.len());
    for (chance, weights) in futures {
        for likelihoods in sides {
            let total = dot(weights, likelihoods);
            if total * chance > LEAST_CHANCE {
                let update = Update {
                    weights,
                    likelihoods,
                    total,
                };
                updates.push((total * chance, update));
            }
        }
    }
    // With many slots most of a coordinator's time is spent here, so only the futures that stay are worked out.
    let kept = thin(updates).into_iter();
    kept.map(|(chance, update)| (chance, update.apply())).collect()
}

/// Keeps eight sums side by side, because the compiler may not reorder a single sum to vectorise it.
fn dot(a: &[f64], b: &[f64]) -> f64 {
    let (a, a_rest) = a.as_chunks::<8>();
    let (b, b_rest) = b.as_chunks::<8>();
    let mut sums = [0.0; 8];
    for (a, b) in a.iter().zip(b) {
        sums = std::array::from_fn(|lane| sums[lane] + a[lane] * b[lane]);
    }
    a_rest.iter().zip(b_rest).map(|(a, b)| a * b).chain(sums).sum()
}

/// Keeps the likely futures, and lets evenly spaced ones stand for the rest.
fn thin<T>(mut futures: Vec<(f64, T)>) -> Vec<(f64, T)> {
    if futures.len() <= MOST_FUTURES {
        return futures;
    }
    futures.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut rest: f64 = futures.iter().map(|(chance, _)| chance).sum();
    let mut kept = 0;
    // A future stays as it is while it has at least an even share of the chance that is left.
    while kept + 1 < MOST_FUTURES && futures[kept].0 * (MOST_FUTURES - kept) as f64 >= rest {
        rest -= futures[kept].0;
        kept += 1;
    }
    let stride = rest / (MOST_FUTURES - kept) as f64;
    let mut passed = stride / 2.0;
    for (chance, future) in futures.split_off(kept) {
        passed += chance;
        if passed >= stride {
            passed -= stride;
            futures.push((stride, future));
        }
    }
    futures
}
