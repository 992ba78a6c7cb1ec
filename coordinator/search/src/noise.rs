//! Noise models: how often a test fails on bad commits and on good ones, and how likely each model is at first.

use crate::Side;
use crate::evidence::Tally;

/// What gives the verdicts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Judge {
    /// A test whose every result is true.
    Trusted,
    /// A test that is probably steady and may be flaky.
    Test,
    /// A noisy number, cut at a threshold that is itself an estimate.
    Number,
}

/// How often the test fails.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rates {
    pub when_bad: f64,
    pub when_good: f64,
}

impl Rates {
    /// The log odds that a commit with these results is bad. Capped rates keep one result from being decisive.
    pub(crate) fn log_odds_bad(self, tally: Tally, failing: Side) -> f64 {
        let (bad, good) = (self.when_bad.min(0.9), self.when_good.max(0.02));
        tally.count(failing) as f64 * (bad / good).ln()
            + tally.count(failing.other()) as f64 * ((1.0 - bad) / (1.0 - good)).ln()
    }
}

pub(crate) struct Model {
    pub rates: Rates,
    pub prior: f64,
    /// The chance of seeing [`Side::New`] on a commit without the culprit, and on one with it.
    pub new: [f64; 2],
    /// The entropy of those two, in bits.
    pub entropy: [f64; 2],
    /// The logarithms of seeing the old side and the new, likewise.
    pub log: [[f64; 2]; 2],
}

pub(crate) fn entropy(chance: f64) -> f64 {
    if chance <= 0.0 || chance >= 1.0 {
        0.0
    } else {
        -chance * chance.log2() - (1.0 - chance) * (1.0 - chance).log2()
    }
}

/// The steady test comes first. The weights were set by the simulations in this crate's `simulate` example.
pub(crate) fn models(judge: Judge, failing: Side) -> Vec<Model> {
    let grid = |bad: &[(f64, f64)], good: &[(f64, f64)]| -> Vec<(f64, f64, f64)> {
        bad.iter()
            .flat_map(|bad| good.iter().map(|good| (bad.0, good.0, bad.1 * good.1)))
            .collect()
    };
    let table = match judge {
        Judge::Trusted => vec![(1.0, 0.0, 1.0)],
        Judge::Test => {
            let misses = [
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
            let bad = [(1.0, 0.15), (0.975, 0.3), (0.9, 0.3), (0.7, 0.15), (0.5, 0.1)];
            let good = [(0.025, 0.05), (0.1, 0.04), (0.25, 0.015)];
            [vec![(1.0, 0.0, 0.4)], grid(&misses, &[(0.0, 1.0)]), grid(&bad, &good)].concat()
        }
        Judge::Number => {
            let errors = [(0.0, 0.3), (0.05, 0.25), (0.15, 0.25), (0.3, 0.15), (0.45, 0.05)];
            grid(&errors.map(|(error, weight)| (1.0 - error, weight)), &errors)
        }
    };
    let model = |(when_bad, when_good, prior): (f64, f64, f64)| {
        let new = if failing == Side::New {
            [when_good, when_bad]
        } else {
            [1.0 - when_bad, 1.0 - when_good]
        };
        let log = new.map(|chance| [(1.0 - chance).ln(), chance.ln()]);
        Model {
            rates: Rates { when_bad, when_good },
            prior,
            new,
            entropy: new.map(entropy),
            log,
        }
    };
    table.into_iter().map(model).collect()
}
