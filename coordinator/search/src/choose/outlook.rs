//! What a probe would tell, once the probes that are running have answered.

use crate::belief::Belief;
use crate::evidence::Side;
use crate::noise::{Model, entropy};
use crate::prior::Prior;
use crate::spans::Spans;

/// The ways that running probes may turn out are thinned, the more so the more probes there are. With the limit on
/// cells, that keeps the cost of a choice about the same on a hundred slots as on ten.
const MOST_FUTURES: usize = 48;
const FEWEST_FUTURES: usize = 12;
const FUTURES_TIMES_PROBES: usize = 720;
/// While probes are running, only the heaviest pairs of class and model are looked at.
const MOST_CELLS: usize = 256;
/// A future that is less likely than this is dropped.
const LEAST_CHANCE: f64 = 1e-12;

/// The belief after one way that the running probes may turn out.
pub(super) struct Future {
    pub chance: f64,
    /// For each class, and last for there being no culprit.
    pub masses: Vec<f64>,
    /// Each row that has a mass, with the forecast at a commit that lacks the class, and at one that contains it.
    forecasts: Vec<(usize, [Forecast; 2])>,
}

/// What one row of the belief adds to the prediction of a result.
#[derive(Clone, Copy, Default)]
struct Forecast {
    /// To the chance of seeing the new side.
    new: f64,
    /// To the part of the result's entropy that is noise.
    noise: f64,
}

/// One weight of the belief: a row under a model.
#[derive(Clone, Copy)]
struct Cell<'a> {
    row: usize,
    model: &'a Model,
}

impl Future {
    /// `cells` are in the order of their rows.
    fn new<'a>(chance: f64, rows: usize, cells: impl Iterator<Item = (Cell<'a>, f64)>) -> Self {
        let mut masses = vec![0.0; rows];
        let mut forecasts: Vec<(usize, [Forecast; 2])> = Vec::new();
        for (Cell { row, model }, weight) in cells.filter(|&(_, weight)| weight > 0.0) {
            masses[row] += weight;
            if forecasts.last().is_none_or(|&(last, _)| last != row) {
                forecasts.push((row, Default::default()));
            }
            let (_, of_row) = forecasts.last_mut().expect("it was just pushed");
            for (contains, forecast) in of_row.iter_mut().enumerate() {
                forecast.new += weight * model.new[contains];
                forecast.noise += weight * model.entropy[contains];
            }
        }
        Self {
            chance,
            masses,
            forecasts,
        }
    }

    /// What a result tells at a commit that contains these shares of the rows.
    fn bits(&self, shares: &[f64]) -> f64 {
        let (mut new, mut noise) = (0.0, 0.0);
        for &(row, [without, with]) in &self.forecasts {
            let share = shares[row];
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
    /// For a steady test. The running probes must be the belief's only sites, so each class is one future.
    pub fn steady(belief: Belief, model: &Model) -> Self {
        let rows = belief.weights.len();
        let possible = belief
            .weights
            .iter()
            .enumerate()
            .filter(|(_, chance)| **chance > LEAST_CHANCE);
        let future = |(row, &chance)| Future::new(chance, rows, std::iter::once((Cell { row, model }, 1.0)));
        let futures = possible.map(future).collect();
        Self::of(belief, futures, false)
    }

    /// Each of `running` must be a site of the belief, so that a class lies wholly in it or out of it.
    pub fn noisy(belief: Belief, models: &[Model], running: &[Spans], failing: Side) -> Self {
        let no_culprit_contained = failing == Side::New;
        let most_cells = if running.is_empty() { usize::MAX } else { MOST_CELLS };
        let (cells, weights) = heaviest_cells(&belief, models, most_cells);
        let most_futures = (FUTURES_TIMES_PROBES / running.len().max(1)).clamp(FEWEST_FUTURES, MOST_FUTURES);
        let mut futures = vec![(1.0, weights)];
        for ancestors in running {
            let contained = belief.classes.iter().map(|class| ancestors.contains(class.member));
            let contained: Vec<bool> = contained.chain([no_culprit_contained]).collect();
            let new: Vec<f64> = cells
                .iter()
                .map(|cell| cell.model.new[usize::from(contained[cell.row])])
                .collect();
            let old = new.iter().map(|new| 1.0 - new).collect();
            futures = branch(&futures, &[old, new], most_futures);
        }
        let rows = belief.classes.len() + 1;
        let summarise =
            |(chance, weights): (f64, Vec<f64>)| Future::new(chance, rows, cells.iter().copied().zip(weights));
        let futures = futures.into_iter().map(summarise).collect();
        Self::of(belief, futures, no_culprit_contained)
    }

    fn of(belief: Belief, mut futures: Vec<Future>, no_culprit_contained: bool) -> Self {
        futures.sort_by(|a, b| b.chance.total_cmp(&a.chance));
        Self {
            belief,
            futures,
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

/// At most `most` cells, in order, with weights that sum to one.
fn heaviest_cells<'a>(belief: &Belief, models: &'a [Model], most: usize) -> (Vec<Cell<'a>>, Vec<f64>) {
    let weights = &belief.weights;
    let mut places: Vec<usize> = (0..weights.len()).filter(|&place| weights[place] > 0.0).collect();
    if places.len() > most {
        places.select_nth_unstable_by(most, |&a, &b| weights[b].total_cmp(&weights[a]));
        places.truncate(most);
        places.sort_unstable();
    }
    let total: f64 = places.iter().map(|&place| weights[place]).sum();
    let cell = |place: usize| Cell {
        row: place / models.len(),
        model: &models[place % models.len()],
    };
    places
        .into_iter()
        .map(|place| (cell(place), weights[place] / total))
        .unzip()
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
fn branch(futures: &[(f64, Vec<f64>)], sides: &[Vec<f64>; 2], most: usize) -> Vec<(f64, Vec<f64>)> {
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
    let kept = thin(updates, most).into_iter();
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
fn thin<T>(mut futures: Vec<(f64, T)>, most: usize) -> Vec<(f64, T)> {
    if futures.len() <= most {
        return futures;
    }
    futures.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut rest: f64 = futures.iter().map(|(chance, _)| chance).sum();
    let mut kept = 0;
    // A future stays as it is while it has at least an even share of the chance that is left.
    while kept + 1 < most && futures[kept].0 * (most - kept) as f64 >= rest {
        rest -= futures[kept].0;
        kept += 1;
    }
    let stride = rest / (most - kept) as f64;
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
