//! Noise models: how often a test fails on bad commits and on good ones, and how likely each model is at first.
//!
//! They only steer the search. The proof does not depend on them.

use crate::evidence::Side;
use crate::settings::Judge;
use crate::tally::Tally;

/// A rate, and its weight in the prior.
type Weighted = (f64, f64);

const ALWAYS: Weighted = (1.0, 1.0);
const NEVER: Weighted = (0.0, 1.0);
/// The weight of a test that always fails on bad commits and never on good ones.
const STEADY_WEIGHT: f64 = 0.4;
/// Failure rates on bad commits, for a test that never fails on good ones.
const MISSING: [Weighted; 9] = [
    (0.95, 0.02),
    (0.85, 0.03),
    (0.7, 0.08),
    (0.55, 0.06),
    (0.4, 0.04),
    (0.3, 0.03),
    (0.2, 0.02),
    (0.1, 0.012),
    (0.04, 0.006),
];
/// Failure rates on bad commits and on good ones, for a test that fails on both.
const NOISY_WHEN_BAD: [Weighted; 5] = [(1.0, 0.15), (0.975, 0.3), (0.9, 0.3), (0.7, 0.15), (0.5, 0.1)];
const NOISY_WHEN_GOOD: [Weighted; 3] = [(0.025, 0.05), (0.1, 0.04), (0.25, 0.015)];
/// The same, for rates that are close together or both high.
const MURKY: [(Rates, f64); 6] = [
    (Rates::new(1.0, 0.5), 0.003),
    (Rates::new(0.95, 0.75), 0.001),
    (Rates::new(0.8, 0.5), 0.002),
    (Rates::new(0.65, 0.4), 0.001),
    (Rates::new(0.3, 0.1), 0.002),
    (Rates::new(0.2, 0.025), 0.002),
];
/// How often a number falls on the wrong side of its threshold.
const MISREAD: [Weighted; 5] = [(0.0, 0.3), (0.05, 0.25), (0.15, 0.25), (0.3, 0.15), (0.45, 0.05)];

/// How often the test fails.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rates {
    pub when_bad: f64,
    pub when_good: f64,
}

impl Rates {
    const fn new(when_bad: f64, when_good: f64) -> Self {
        Self { when_bad, when_good }
    }

    /// The log odds that a commit with these results is bad. Capped rates keep one result from being decisive.
    pub(crate) fn log_odds_bad(self, tally: Tally, failing: Side) -> f64 {
        let (bad, good) = (self.when_bad.min(0.9), self.when_good.max(0.02));
        let from_failures = tally.count(failing) as f64 * (bad / good).ln();
        let from_passes = tally.count(failing.other()) as f64 * ((1.0 - bad) / (1.0 - good)).ln();
        from_failures + from_passes
    }

    /// What one run tells about a commit that is as likely bad as good.
    pub(crate) fn bits_per_run(self) -> f64 {
        let of_result = entropy((self.when_bad + self.when_good) / 2.0);
        let of_noise = (entropy(self.when_bad) + entropy(self.when_good)) / 2.0;
        of_result - of_noise
    }
}

/// Each array has an entry for a commit without the culprit, and then one for a commit with it.
pub(crate) struct Model {
    pub rates: Rates,
    pub prior: f64,
    /// The chance of seeing [`Side::New`].
    pub new: [f64; 2],
    /// The entropy of a result, in bits.
    pub entropy: [f64; 2],
    /// The log chances of seeing the old side and the new.
    log: [[f64; 2]; 2],
}

impl Model {
    fn new(rates: Rates, prior: f64, failing: Side) -> Self {
        let new = match failing {
            Side::New => [rates.when_good, rates.when_bad],
            Side::Old => [1.0 - rates.when_bad, 1.0 - rates.when_good],
        };
        Self {
            rates,
            prior,
            new,
            entropy: new.map(entropy),
            log: new.map(|chance| [(1.0 - chance).ln(), chance.ln()]),
        }
    }

    /// The log chance of these results on the commits without the culprit and on those with it.
    pub fn log_likelihood(&self, without: Tally, with: Tally) -> f64 {
        let counts = [without.old, without.new, with.old, with.new];
        let terms = counts.into_iter().zip(self.log.as_flattened());
        // A result that cannot happen has an infinite log, and zero times that is not a number.
        let seen = terms.filter(|&(count, _)| count > 0);
        seen.map(|(count, log)| count as f64 * log).sum()
    }
}

pub(crate) fn entropy(chance: f64) -> f64 {
    if chance <= 0.0 || chance >= 1.0 {
        0.0
    } else {
        -chance * chance.log2() - (1.0 - chance) * (1.0 - chance).log2()
    }
}

/// The steady test comes first.
pub(crate) fn models(judge: Judge, failing: Side) -> Vec<Model> {
    let mut models = Vec::new();
    let mut add_grid = |bad: &[Weighted], good: &[Weighted]| {
        for &(when_bad, bad_weight) in bad {
            for &(when_good, good_weight) in good {
                let rates = Rates { when_bad, when_good };
                models.push(Model::new(rates, bad_weight * good_weight, failing));
            }
        }
    };
    match judge {
        Judge::Trusted => add_grid(&[ALWAYS], &[NEVER]),
        Judge::Test => {
            add_grid(&[(1.0, STEADY_WEIGHT)], &[NEVER]);
            add_grid(&MISSING, &[NEVER]);
            add_grid(&NOISY_WHEN_BAD, &NOISY_WHEN_GOOD);
            models.extend(MURKY.map(|(rates, weight)| Model::new(rates, weight, failing)));
        }
        Judge::Number => add_grid(&MISREAD.map(|(error, weight)| (1.0 - error, weight)), &MISREAD),
    }
    models
}
