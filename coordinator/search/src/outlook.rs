//! What a probe would tell, once the probes that are running have answered.

use crate::Spans;
use crate::belief::{Belief, Prior};
use crate::noise::{Model, entropy};

/// The ways that running probes may turn out are thinned to this many.
const MOST_FUTURES: usize = 72;

/// The belief after one way that the running probes may turn out.
pub(crate) struct Future {
    pub chance: f64,
    /// For each class, and last for there being no culprit.
    pub masses: Vec<f64>,
    /// Likewise: the chance of seeing the new side and the noise in it, at a commit without the class and with it.
    terms: Vec<[[f64; 2]; 2]>,
}

pub(crate) struct Outlook {
    pub belief: Belief,
    /// The likeliest first.
    pub futures: Vec<Future>,
    no_culprit_contained: bool,
}

impl Outlook {
    /// Each of `running` must be a site of the belief, so that a class lies wholly in it or out of it.
    pub fn new(belief: Belief, models: &[Model], running: &[Spans], no_culprit_contained: bool) -> Self {
        let mut futures = vec![(1.0, belief.weights.clone())];
        for contains in running {
            let classes = belief.classes.iter().map(|class| contains.contains(class.member));
            let inside: Vec<bool> = classes.chain([no_culprit_contained]).collect();
            futures = thin(futures.into_iter().flat_map(|future| branch(future, models, &inside)).collect());
        }
        futures.sort_by(|a, b| b.0.total_cmp(&a.0));
        let summarise = |(chance, weights): (f64, Vec<f64>)| {
            let rows = || weights.chunks(models.len());
            let terms = |row: &[f64]| {
                [0, 1].map(|side| {
                    let pairs = row.iter().zip(models);
                    pairs.fold([0.0; 2], |sum, (w, model)| {
                        [sum[0] + w * model.new[side], sum[1] + w * model.entropy[side]]
                    })
                })
            };
            Future { chance, masses: rows().map(|row| row.iter().sum()).collect(), terms: rows().map(terms).collect() }
        };
        Self { belief, futures: futures.into_iter().map(summarise).collect(), no_culprit_contained }
    }

    /// The mutual information, in bits, of one more result at a commit that contains `contains`.
    pub fn bits(&self, prior: &Prior, contains: &Spans) -> f64 {
        let mut shares = self.belief.shares(prior, contains);
        shares.push(f64::from(self.no_culprit_contained));
        let in_future = |future: &Future| {
            let (mut new, mut noise) = (0.0, 0.0);
            for (share, [without, with]) in shares.iter().zip(&future.terms) {
                new += share * with[0] + (1.0 - share) * without[0];
                noise += share * with[1] + (1.0 - share) * without[1];
            }
            future.chance * (entropy(new) - noise).max(0.0)
        };
        self.futures.iter().map(in_future).sum()
    }
}

/// The futures in which one more probe shows the old side and the new.
fn branch(
    (chance, mut old): (f64, Vec<f64>),
    models: &[Model],
    inside: &[bool],
) -> impl Iterator<Item = (f64, Vec<f64>)> + use<> {
    let mut new = old.clone();
    for (row, &inside) in new.chunks_mut(models.len()).zip(inside) {
        row.iter_mut().zip(models).for_each(|(weight, model)| *weight *= model.new[usize::from(inside)]);
    }
    old.iter_mut().zip(&new).for_each(|(old, new)| *old -= new);
    [old, new].into_iter().filter_map(move |mut weights| {
        let share: f64 = weights.iter().sum();
        weights.iter_mut().for_each(|weight| *weight /= share);
        (share * chance > 1e-12).then_some((share * chance, weights))
    })
}

/// Keeps the likely futures, and lets evenly spaced ones stand for the rest.
fn thin(mut futures: Vec<(f64, Vec<f64>)>) -> Vec<(f64, Vec<f64>)> {
    if futures.len() <= MOST_FUTURES {
        return futures;
    }
    futures.sort_by(|a, b| b.0.total_cmp(&a.0));
    let (mut kept, mut rest) = (0, futures.iter().map(|future| future.0).sum::<f64>());
    while kept + 1 < MOST_FUTURES && futures[kept].0 * (MOST_FUTURES - kept) as f64 >= rest {
        rest -= futures[kept].0;
        kept += 1;
    }
    let stride = rest / (MOST_FUTURES - kept) as f64;
    let mut passed = stride / 2.0;
    for (chance, weights) in futures.split_off(kept) {
        passed += chance;
        if passed >= stride {
            passed -= stride;
            futures.push((stride, weights));
        }
    }
    futures
}
