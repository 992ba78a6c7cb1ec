//! A build that is stored as an artifact, so that later steps and other bisects can test it.

use crate::ids::CommitId;
use crate::ledger::Step;
use crate::space::overlays::tree_key;
use crate::spec::Spec;

#[derive(Clone, Debug, PartialEq)]
pub struct StoredBuild {
    pub commit: CommitId,
    /// Equal for overlays that make the same tree.
    pub overlays: String,
    pub artifact: String,
    /// As in the build's outcome.
    pub leftovers: u64,
    /// A digest of the environment that it was built in.
    pub environment: String,
}

impl StoredBuild {
    /// None unless the step only built, and succeeded.
    pub(crate) fn made_by(step: &Step, spec: &Spec) -> Option<Self> {
        let outcome = step.built()?;
        Some(Self {
            commit: step.lease.commit.clone(),
            overlays: tree_key(&step.lease.overlays),
            artifact: outcome.artifact.clone(),
            leftovers: outcome.leftovers,
            environment: spec.steps.environment.clone(),
        })
    }
}
