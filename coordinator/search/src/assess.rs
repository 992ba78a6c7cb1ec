//! The entry point: from the evidence to an assessment.

use crate::assessment::Assessment;
use crate::evidence::Evidence;
use crate::guards::Guards;
use crate::search::Search;
use crate::{metric, sides};

impl Search {
    pub fn assess(&self, evidence: &Evidence) -> Assessment {
        let assess = |evidence: &Evidence| {
            if self.metric {
                metric::assess(self, evidence)
            } else {
                sides::assess(self, evidence)
            }
        };
        let first = assess(evidence);
        Guards::new().reassess(evidence, &first, &assess).unwrap_or(first)
    }
}
