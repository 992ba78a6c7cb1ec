//! How strongly the results speak for the lead, against each rival.
//!
//! A score is an e-value: if the rival is the culprit, then at any rates the chance that its score ever reaches
//! `1 / α` is at most `α`. It is the weighted sum of two such values, one from all runs and one from the attempt.

use super::attempt::OVERALL_WEIGHT;
use super::likelihood::{Lean, Split};
use crate::evidence::Side;
use crate::node::Node;
use crate::spans::Spans;

const LEANS: [Lean; 2] = [Lean::Later, Lean::Earlier];

/// Another class of commits that could hold the culprit, or there being no culprit.
#[derive(Clone)]
pub(super) struct Rival {
    /// One of the class. None for there being no culprit.
    pub member: Option<Node>,
    pub all: Split,
    /// The results of the lead's attempt.
    pub attempt: Split,
    /// The lead's share of the error budget, if the test leans later and if it leans earlier.
    pub shares: [f64; 2],
}

impl Rival {
    pub fn shares(of: impl Fn(Lean) -> f64) -> [f64; 2] {
        LEANS.map(of)
    }

    pub fn is_in(&self, ancestors: &Spans) -> bool {
        self.member.is_some_and(|member| ancestors.contains(member))
    }

    /// `log_mixture` and `log_attempt` are the lead's likelihoods for all runs and for the attempt, with its weight.
    fn score(&self, log_mixture: f64, log_attempt: f64) -> f64 {
        let at_lean = |(lean, share): (Lean, f64)| {
            let from_all = share * (log_mixture - self.all.log_best(lean)).exp();
            let from_attempt = (log_attempt - self.attempt.log_best(lean)).exp();
            OVERALL_WEIGHT * from_all + from_attempt
        };
        let scores = LEANS.into_iter().zip(self.shares).map(at_lean);
        scores.fold(f64::INFINITY, f64::min)
    }
}

#[derive(Clone)]
pub(super) struct Contest {
    /// One of the leading class.
    pub member: Node,
    pub lead: Split,
    /// The log of the attempt's weight, less the lead's log mixture when it began. Minus infinity with no attempt.
    pub attempt_offset: f64,
    pub rivals: Vec<Rival>,
    pub failing: Side,
    /// Scores that are scaled by shares which sum to one can be added up, so all searches together keep the guarantee.
    pub error_share: f64,
}

impl Contest {
    /// One for each rival.
    pub fn scores(&self) -> impl Iterator<Item = f64> + '_ {
        let log_mixture = self.lead.log_mixture(self.failing);
        self.rivals
            .iter()
            .map(move |rival| self.error_share * rival.score(log_mixture, log_mixture + self.attempt_offset))
    }

    /// Negative while the lead has not begun to win.
    pub fn confidence(&self) -> f64 {
        1.0 - 1.0 / self.scores().fold(f64::INFINITY, f64::min)
    }

    /// Keeps the `most` strongest of the rivals that are not yet beaten.
    pub fn keep_unbeaten(&mut self, confidence: f64, most: usize) {
        let mut scored: Vec<(f64, Rival)> = self.scores().zip(self.rivals.iter().cloned()).collect();
        scored.retain(|(score, _)| 1.0 - 1.0 / score < confidence);
        scored.sort_by(|(a, _), (b, _)| a.total_cmp(b));
        self.rivals = scored.into_iter().take(most).map(|(_, rival)| rival).collect();
    }

    /// Adds the results that `runs` runs would give at a commit with these ancestors, if the lead is right.
    pub fn expect(&mut self, ancestors: &Spans, runs: f64) {
        let has_lead = ancestors.contains(self.member);
        let rate = if has_lead {
            self.lead.with.rate().unwrap_or(1.0)
        } else {
            self.lead.without.rate().unwrap_or(0.0)
        };
        self.lead.add(has_lead, runs, rate);
        for rival in &mut self.rivals {
            let has_rival = rival.is_in(ancestors);
            rival.all.add(has_rival, runs, rate);
            rival.attempt.add(has_rival, runs, rate);
        }
    }
}
