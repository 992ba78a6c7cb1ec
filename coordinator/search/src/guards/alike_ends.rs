//! Ends that look alike because a stale build never changes. Only clean builds may show that they are alike.

use super::guard::{Assess, Guard};
use crate::assessment::Assessment;
use crate::evidence::{Evidence, Observation};
use crate::state::{State, Trouble};

pub(super) struct AlikeEnds;

impl Guard for AlikeEnds {
    fn reassess(&self, evidence: &Evidence, first: &Assessment, assess: Assess) -> Option<Assessment> {
        let may_be_stale = first.can_clean && !evidence.runs.iter().all(Observation::is_clean);
        if first.state != State::Stuck(Trouble::EndsAlike) || !may_be_stale {
            return None;
        }
        let clean = evidence.runs.iter().copied().filter(Observation::is_clean);
        let mut second = assess(&evidence.with_observations(clean));
        second.findings.clean_only = true;
        second.findings.stale_builds |= matches!(second.state, State::Found { .. } | State::Ambiguous { .. });
        Some(second)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::evidence::Side::{New, Old};
    use crate::fixture::Fixture;

    /// Both ends fail half the time.
    fn alike(leftovers: u64) -> Assessment {
        let mut fixture = Fixture::line(10).leftovers(leftovers);
        for end in [9, 10] {
            fixture = fixture.saw(end, Old, 200).saw(end, New, 200);
        }
        fixture.search.assess(&fixture.evidence)
    }

    #[test]
    fn only_clean_builds_show_that_the_ends_are_alike() {
        assert_eq!(alike(0).state, State::Stuck(Trouble::EndsAlike));

        let incremental = alike(7);
        assert_eq!(incremental.state, State::Open);
        assert!(incremental.findings.clean_only && !incremental.findings.stale_builds);
    }
}
