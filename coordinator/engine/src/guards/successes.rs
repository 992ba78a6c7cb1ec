//! The steps that worked. Guards set them beside the skips, to tell a commit's own failure from a passing one.

use crate::case::{Case, Observation};
use crate::event::{Turn, Work};
use crate::outcome::Phase;

pub struct Successes<'a>(Vec<Observation<'a>>);

impl<'a> Successes<'a> {
    pub fn of(case: Case<'a>) -> Self {
        let worked = |seen: &Observation| seen.verdict.is_result() || seen.step.built().is_some();
        Self(case.ended_steps().filter(worked).collect())
    }

    /// An incremental build may work in an outage, or where a clean one never does.
    pub fn clean(case: Case<'a>) -> Self {
        let mut successes = Self::of(case);
        successes.0.retain(Observation::is_clean);
        successes
    }

    /// The steps which show that the skip's own commit can get past the phase where it failed.
    pub fn at_commit_of(&self, skip: &Observation) -> impl Iterator<Item = &Observation<'a>> {
        let (node, was_building) = (skip.node, skip.outcome.phase <= Phase::Build);
        let same_commit = self.0.iter().filter(move |seen| seen.node == node && !seen.is_trial);
        same_commit.filter(move |seen| was_building || seen.verdict.is_result())
    }

    /// Whether a step went through the phase where `skip` failed, from start to end after it and before `turn`.
    pub fn any_between(&self, skip: &Observation, turn: Turn) -> bool {
        let has_that_phase = |seen: &&Observation| match seen.step.lease.work {
            Work::Both => skip.outcome.phase > Phase::Build || !seen.outcome.reused_build,
            Work::Build => skip.outcome.phase <= Phase::Build,
            Work::Test => skip.outcome.phase > Phase::Build,
        };
        let mut alike = self.0.iter().filter(has_that_phase);
        alike.any(|seen| seen.step.leased > skip.step.reported && seen.step.reported < turn)
    }

    pub fn any_after(&self, skip: &Observation) -> bool {
        self.any_between(skip, Turn::MAX)
    }
}
