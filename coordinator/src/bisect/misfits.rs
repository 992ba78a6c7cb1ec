//! Workers on which commits cannot be built or tested, though they can elsewhere: one that lacks a compiler, say.

use std::collections::HashSet;

use polysect_proto::{Phase, Work};
use polysect_search::WorkerId;

use super::Bisect;
use super::facts::Facts;
use super::judge::Meaning;
use super::overlays::identity;
use super::standing::Job;

/// In case every commit words its own error.
const ERRORS_CHECKED: usize = 8;

impl Bisect {
    /// The skips that a command gave in a clean checkout, each with its worker and error.
    fn skips<'a>(&'a self, facts: &'a Facts) -> impl Iterator<Item = (usize, WorkerId, u64)> + 'a {
        facts
            .all
            .iter()
            .zip(&self.ledger.steps)
            .enumerate()
            .filter_map(|(index, (fact, step))| {
                let outcome = step
                    .outcome
                    .as_ref()
                    .filter(|outcome| outcome.phase() >= Phase::Setup)?;
                (fact.meaning == Meaning::Skip && fact.leftovers == 0).then_some((index, fact.worker, outcome.error))
            })
    }

    /// An error that another worker does not have at the same commit is the worker's fault, wherever it comes.
    pub(super) fn find_misfits(&self, facts: &mut Facts) {
        let steps = &self.ledger.steps;
        let got_further = |&(index, worker, _): &(usize, WorkerId, u64)| {
            let failed = &steps[index];
            facts.all.iter().zip(steps).any(|(fact, step)| {
                let built = fact.meaning == Meaning::Nothing && self.made(step).is_some();
                let judged = matches!(fact.meaning, Meaning::Good | Meaning::Bad | Meaning::Number(_));
                (if failed.grant.work() == Work::Build {
                    built
                } else {
                    judged
                }) && fact.worker != worker
                    && (&step.grant.commit, identity(&step.grant.overlays))
                        == (&failed.grant.commit, identity(&failed.grant.overlays))
            })
        };
        let theirs: HashSet<(u32, u64)> = self
            .skips(facts)
            .filter(got_further)
            .map(|(_, worker, error)| (worker.0, error))
            .collect();
        for (fact, step) in facts
            .all
            .iter_mut()
            .zip(steps)
            .filter(|(fact, _)| fact.meaning == Meaning::Skip)
        {
            if step
                .outcome
                .as_ref()
                .is_some_and(|outcome| theirs.contains(&(fact.worker.0, outcome.error)))
            {
                (fact.meaning, fact.misfit) = (Meaning::Nothing, true);
                fact.reason += ", unlike on another worker";
            }
        }
    }

    /// For each error that only one worker has had: a run of that commit on another.
    pub(super) fn second_workers(&self, facts: &Facts) -> Vec<Job> {
        let skips: Vec<_> = self.skips(facts).collect();
        let mut seen = HashSet::new();
        let first = skips
            .iter()
            .filter(|(index, _, error)| facts.all[*index].own && seen.insert(*error))
            .take(ERRORS_CHECKED);
        let job = |&(index, worker, error): &(usize, WorkerId, u64)| {
            let (node, builds) = (
                facts.all[index].node?,
                self.ledger.steps[index].grant.work() == Work::Build,
            );
            let elsewhere = facts
                .own()
                .any(|(_, tried, fact)| tried == node && fact.worker != worker && fact.meaning != Meaning::Nothing);
            let shared = skips.iter().any(|(_, other, same)| *same == error && *other != worker);
            let others: Vec<WorkerId> = if builds { &self.builders } else { &self.testers }
                .iter()
                .copied()
                .filter(|other| *other != worker)
                .collect();
            let needed = !(elsewhere
                || shared
                || others.is_empty()
                || facts.marks.contains_key(&node)
                || self.spec().deterministic);
            let (on, not_built_on) = if builds {
                (Vec::new(), Some(worker))
            } else {
                (others, None)
            };
            needed.then(|| Job {
                on,
                not_built_on,
                ..Job::once(node, facts.overlays.at(node))
            })
        };
        first.filter_map(job).collect()
    }
}
