//! The stored builds that a bisect may test: its own, and those of other bisects with the same build key.

use std::collections::HashSet;

use crate::case::Case;
use crate::ids::CommitId;
use crate::ledger::Ledger;
use crate::spec::Spec;
use crate::stored_build::StoredBuild;

#[derive(Default)]
pub struct Shelf {
    borrowed: Vec<StoredBuild>,
    /// The artifacts that are no longer stored.
    missing: HashSet<String>,
}

impl Shelf {
    pub fn set_borrowed(&mut self, spec: &Spec, builds: Vec<StoredBuild>) {
        // A check is meant to try the build, and another bisect's build is of use only as an artifact.
        // The user's tree may have been configured anew since an earlier build in it.
        let may_borrow = !spec.is_check() && spec.steps.has_artifacts() && !spec.steps.in_place;
        self.borrowed = if may_borrow { builds } else { Vec::new() };
    }

    /// The digests of all builds, stored or not.
    pub fn artifacts<'a>(&'a self, ledger: &'a Ledger) -> impl Iterator<Item = &'a String> {
        let own = ledger.steps.iter().filter_map(|step| Some(&step.built()?.artifact));
        let all = self.borrowed.iter().map(|build| &build.artifact).chain(own);
        all.filter(|artifact| !artifact.is_empty())
    }

    /// Returns whether anything has changed.
    pub fn set_missing(&mut self, ledger: &Ledger, missing: &HashSet<String>) -> bool {
        let ours = self
            .artifacts(ledger)
            .filter(|artifact| missing.contains(*artifact))
            .cloned()
            .collect();
        std::mem::replace(&mut self.missing, ours) != self.missing
    }

    /// The borrowed builds come first. A commit that a person wants tested anew is built anew.
    pub fn usable<'a>(&'a self, case: Case<'a>) -> impl Iterator<Item = StoredBuild> + 'a {
        let steps = case.ledger.steps.iter();
        let again: Vec<&CommitId> = steps
            .clone()
            .filter(|step| step.again)
            .map(|step| &step.lease.commit)
            .collect();
        let is_wanted_anew =
            move |commit: &CommitId| case.judged.retried.contains_key(commit) || again.contains(&commit);
        let borrowed = self
            .borrowed
            .iter()
            .filter(move |build| !case.spec.is_inner && !is_wanted_anew(&build.commit))
            .cloned();
        let builds = steps.filter(move |step| step.lease.is_build() && !case.is_retired(step));
        let own = builds.filter_map(move |step| StoredBuild::made_by(step, case.spec));
        borrowed
            .chain(own)
            .filter(|build| !build.artifact.is_empty() && !self.missing.contains(&build.artifact))
    }
}
