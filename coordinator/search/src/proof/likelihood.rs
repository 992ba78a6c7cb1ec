//! How likely some results are under one culprit, when the test's rates are not known.

use crate::evidence::Side;
use crate::tally::Tally;

/// The weights of four kinds of test in the mixture. They sum to one. Any others would be as safe, but slower.
const STEADY: f64 = 0.85;
const MISSES_THE_BUG: f64 = 0.085;
const FAILS_WITHOUT_THE_BUG: f64 = 0.02;
const BOTH: f64 = 0.045;

/// How often each side was seen. Expected counts may be fractions.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Counts {
    pub old: f64,
    pub new: f64,
}

impl From<Tally> for Counts {
    fn from(tally: Tally) -> Self {
        Self {
            old: tally.old as f64,
            new: tally.new as f64,
        }
    }
}

impl Counts {
    pub fn total(self) -> f64 {
        self.old + self.new
    }

    /// The share of the new side. None with no results.
    pub fn rate(self) -> Option<f64> {
        (self.total() > 0.0).then(|| self.new / self.total())
    }

    fn log_likelihood(self, rate: f64) -> f64 {
        let term = |count: f64, chance: f64| if count > 0.0 { count * chance.ln() } else { 0.0 };
        term(self.new, rate) + term(self.old, 1.0 - rate)
    }

    /// The log likelihood, averaged over all rates with Jeffreys' prior.
    fn log_mean_likelihood(self) -> f64 {
        ln_gamma(self.new + 0.5) + ln_gamma(self.old + 0.5) - ln_gamma(self.total() + 1.0) - std::f64::consts::PI.ln()
    }
}

/// Results, divided by whether their commits contain a supposed culprit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Split {
    pub with: Counts,
    pub without: Counts,
}

/// Which way a test's errors mostly lead a search. Every pair of rates leans one way or the other.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Lean {
    /// Commits with the culprit show the old side more often than those without it show the new.
    Later,
    Earlier,
}

impl Split {
    /// Adds `runs` runs that show the new side at this rate.
    pub fn add(&mut self, has_culprit: bool, runs: f64, rate: f64) {
        let counts = if has_culprit { &mut self.with } else { &mut self.without };
        counts.new += runs * rate;
        counts.old += runs * (1.0 - rate);
    }

    /// The log likelihood, averaged over all kinds of test.
    pub fn log_mixture(self, failing: Side) -> f64 {
        let (always_new, free_with) = (self.with.log_likelihood(1.0), self.with.log_mean_likelihood());
        let (never_new, free_without) = (self.without.log_likelihood(0.0), self.without.log_mean_likelihood());
        let (errs_with, errs_without) = match failing {
            Side::New => (MISSES_THE_BUG, FAILS_WITHOUT_THE_BUG),
            Side::Old => (FAILS_WITHOUT_THE_BUG, MISSES_THE_BUG),
        };
        let terms = [
            STEADY.ln() + always_new + never_new,
            errs_with.ln() + free_with + never_new,
            errs_without.ln() + always_new + free_without,
            BOTH.ln() + free_with + free_without,
        ];
        let top = terms.into_iter().fold(f64::MIN, f64::max);
        top + terms.iter().map(|term| (term - top).exp()).sum::<f64>().ln()
    }

    /// The greatest log likelihood among the rates that lean this way, and at which the culprit makes the new side
    /// no rarer. These rates form a triangle. The maximum is at the observed rates, or else on one of two edges.
    pub fn log_best(self, lean: Lean) -> f64 {
        let at = |with: f64, without: f64| self.with.log_likelihood(with) + self.without.log_likelihood(without);
        let (with, without) = (self.with.rate().unwrap_or(1.0), self.without.rate().unwrap_or(0.0));
        let leans_so = match lean {
            Lean::Later => with + without <= 1.0,
            Lean::Earlier => with + without >= 1.0,
        };
        if leans_so && with >= without {
            return at(with, without);
        }
        let runs = (self.with.total() + self.without.total()).max(f64::MIN_POSITIVE);
        let pooled = (self.with.new + self.without.new) / runs;
        let equal = match lean {
            Lean::Later => pooled.min(0.5),
            Lean::Earlier => pooled.max(0.5),
        };
        let agreeing = ((self.with.new + self.without.old) / runs).max(0.5);
        at(equal, equal).max(at(agreeing, 1.0 - agreeing))
    }
}

/// By Stirling's series, which is exact to eight digits once `x` is shifted past 8.
fn ln_gamma(mut x: f64) -> f64 {
    let mut shift = 1.0;
    while x < 8.0 {
        shift *= x;
        x += 1.0;
    }
    let correction = 1.0 / (12.0 * x) - 1.0 / (360.0 * x.powi(3));
    (x - 0.5) * x.ln() - x + 0.5 * std::f64::consts::TAU.ln() + correction - shift.ln()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split([with_old, with_new, without_old, without_new]: [usize; 4]) -> Split {
        let counts = |old, new| Tally { old, new }.into();
        Split {
            with: counts(with_old, with_new),
            without: counts(without_old, without_new),
        }
    }

    #[test]
    fn the_mixture_gives_all_sequences_of_results_a_total_chance_of_one() {
        let chance = |results: usize| {
            let (with, without) = ((results & 0b1111).count_ones(), (results >> 4).count_ones());
            let counts = [4 - with, with, 3 - without, without].map(|count| count as usize);
            split(counts).log_mixture(Side::New).exp()
        };
        let total: f64 = (0..1 << 7).map(chance).sum();
        assert!((total - 1.0).abs() < 1e-6, "{total}");
    }

    #[test]
    fn the_best_likelihood_is_that_of_a_search_over_all_rates() {
        for code in 1..256 {
            let split = split([0, 2, 4, 6].map(|shift| [0, 1, 3, 7][code >> shift & 3]));
            let (mut later, mut earlier) = (f64::MIN, f64::MIN);
            for (with, without) in (0..=200).flat_map(|with| (0..=with).map(move |without| (with, without))) {
                let [a, b] = [with, without].map(|rate| f64::from(rate) / 200.0);
                let value = split.with.log_likelihood(a) + split.without.log_likelihood(b);
                if with + without <= 200 {
                    later = later.max(value);
                }
                if with + without >= 200 {
                    earlier = earlier.max(value);
                }
            }
            for (lean, searched) in [(Lean::Later, later), (Lean::Earlier, earlier)] {
                let excess = split.log_best(lean) - searched;
                assert!((-1e-9..0.01).contains(&excess), "{split:?} {lean:?}: {excess}");
            }
        }
    }
}
