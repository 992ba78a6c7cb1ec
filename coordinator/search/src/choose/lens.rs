//! Whether a probe is chosen as for a steady test or as for a noisy one.

use super::outlook::Outlook;
use crate::assessment::Assessment;
use crate::belief::Belief;
use crate::node::Node;
use crate::partition::Site;
use crate::search::Search;
use crate::spans::Spans;
use crate::tally::Tally;

/// While a steady test is at least this likely, plan as plain bisection would, and repeat only on spare slots.
const STEADY: f64 = 0.3;

/// The noise models that a choice is made under.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Lens {
    /// Only the model of a test that is always right.
    Steady,
    Noisy,
}

impl Lens {
    pub fn likeliest(search: &Search, assessment: &Assessment) -> Self {
        // With no older end, an early pass clears so much history that the belief suspects a miss. Believe the pass.
        let is_stepping_back = !search.has_older_end() && assessment.findings.flaky.is_none() && !search.metric;
        if search.settings.is_trusted() || is_stepping_back || assessment.belief.chance_of_model(0) >= STEADY {
            Self::Steady
        } else {
            Self::Noisy
        }
    }

    pub fn outlook(self, search: &Search, assessment: &Assessment, running: &[Node]) -> Outlook {
        let running: Vec<Spans> = running.iter().map(|&node| search.graph.ancestors(node)).collect();
        let pending = running.iter().map(|ancestors| Site {
            contains: ancestors.clone(),
            tally: Tally::default(),
        });
        let Assessment {
            prior,
            possible,
            steady,
            ..
        } = assessment;
        match self {
            Self::Steady => {
                let sites: Vec<Site> = pending.collect();
                let belief = Belief::new(prior, &search.models[..1], steady, &sites, None);
                Outlook::steady(belief, &search.models[0])
            }
            Self::Noisy => {
                let models = search.models_for(&assessment.findings);
                let sites: Vec<Site> = assessment.sites.iter().cloned().chain(pending).collect();
                let belief = Belief::new(prior, models, possible, &sites, assessment.without_culprit);
                Outlook::noisy(belief, models, &running, search.settings.failing)
            }
        }
    }
}
