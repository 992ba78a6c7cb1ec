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
            let rows = classes.chain([no_culprit_contained]);
            let new: Vec<f64> = rows
                .flat_map(|inside| models.iter().map(move |model| model.new[usize::from(inside)]))
                .collect();
            futures = branch(&futures, &[new.iter().map(|new| 1.0 - new).collect(), new]);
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
            Future {
                chance,
                masses: rows().map(|row| row.iter().sum()).collect(),
                terms: rows().map(terms).collect(),
            }
        };
        Self {
            belief,
            futures: futures.into_iter().map(summarise).collect(),
            no_culprit_contained,
        }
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

/// The futures after one more probe. `sides` has, for each weight, the chances of its showing the old side and the new.
fn branch(futures: &[(f64, Vec<f64>)], sides: &[Vec<f64>; 2]) -> Vec<(f64, Vec<f64>)> {
    let ways = futures.iter().flat_map(|(chance, weights)| {
        sides.iter().filter_map(move |side| {
            let share = dot(weights, side);
            (share * chance > 1e-12).then_some((share * chance, (weights, side, share.recip())))
        })
    });
    // With many slots most of a coordinator's time is spent here, so only the futures that stay are worked out.
    let kept = thin(ways.collect()).into_iter();
    kept.map(|(chance, (weights, side, scale))| {
        (
            chance,
            weights
                .iter()
                .zip(side)
                .map(|(weight, shown)| weight * shown * scale)
                .collect(),
        )
    })
    .collect()
}

/// Several sums side by side, since the compiler may not reorder a single one.
fn dot(a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_rest), (b, b_rest), mut sums) = (a.as_chunks::<8>(), b.as_chunks::<8>(), [0.0; 8]);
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
    let (mut kept, mut rest) = (0, futures.iter().map(|future| future.0).sum::<f64>());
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
