//! The stopping rule: whether the likeliest answer is sure enough to be given.

use crate::assessment::Assessment;
use crate::belief::Lead;
use crate::search::Search;

/// A lead with this chance is worth verifying, if the test looks steady.
const PROBABLE: f64 = 0.5;
/// Limits the allowance for bad advice, which would be infinite if advice shaped the whole prior.
const LEAST_UNADVISED: f64 = 0.01;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Decision {
    KeepSearching,
    /// Not sure yet, but it is time for the guards to request what they need for this answer.
    Verify,
    /// The answer is given unless a guard objects.
    Stop {
        confidence: f64,
    },
}

pub(crate) fn decide(search: &Search, assessment: &Assessment, lead: Lead) -> Decision {
    // If the advice is worthless, a wrong answer is at most this much likelier than the belief says.
    let chance_wrong = (1.0 - lead.chance) / search.unadvised.max(LEAST_UNADVISED);
    let confidence = 1.0 - chance_wrong;
    if confidence >= search.settings.confidence {
        Decision::Stop { confidence }
    } else if assessment.findings.flaky.is_some() || lead.chance < PROBABLE {
        Decision::KeepSearching
    } else {
        // For a steady test, the runs that verify the answer are the repeats that it needs anyway.
        Decision::Verify
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::evidence::Side::{New, Old};
    use crate::fixture::Fixture;

    fn decision(fixture: &Fixture, chance: f64) -> Decision {
        let assessment = fixture.search.assess(&fixture.evidence);
        decide(&fixture.search, &assessment, Lead { class: Some(0), chance })
    }

    #[test]
    fn a_likelier_lead_is_first_verified_and_then_given() {
        let steady = Fixture::line(10);
        assert_eq!(decision(&steady, 0.4), Decision::KeepSearching);
        assert_eq!(decision(&steady, 0.9), Decision::Verify);
        assert_eq!(decision(&steady, 0.995), Decision::Stop { confidence: 0.995 });
    }

    #[test]
    fn a_flaky_test_is_not_verified_early() {
        let flaky = Fixture::line(10).saw(5, Old, 1).saw(5, New, 1);
        assert_eq!(decision(&flaky, 0.9), Decision::KeepSearching);
    }

    #[test]
    fn advice_raises_the_chance_that_the_lead_needs() {
        let mut advised = Fixture::line(10);
        advised.search.advise(&[0.1; 10], 0.75);
        assert_eq!(decision(&advised, 0.995), Decision::Verify);
        assert!(matches!(decision(&advised, 0.998), Decision::Stop { .. }));
    }
}
