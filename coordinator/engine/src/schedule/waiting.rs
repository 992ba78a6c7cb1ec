//! Why no worker can serve a bisect. `words/waiting.rs` puts it into words.

use super::fleet::Fleet;
use crate::bisect::health::Health;
use crate::halt::WorkerFault;
use crate::hello::Capability;
use crate::ids::WorkerName;
use crate::plan::worker::{Worker, needs_builders};
use crate::spec::Spec;

/// The lists are the labels that a worker needs.
#[derive(Clone, Debug, PartialEq)]
pub enum Waiting {
    ForTester(Vec<String>),
    ForRig(Vec<String>),
    ForBuilder(Vec<String>),
    /// Every tester, or every builder, is failing.
    Failing(Vec<WorkerFault>),
    ForUpgrade {
        agent: WorkerName,
        lacks: Capability,
    },
}

impl Waiting {
    /// `workers` are the fleet's for this spec.
    pub(crate) fn of(spec: &Spec, fleet: &Fleet, workers: &[Worker], health: &Health) -> Option<Self> {
        if !spec.has_test() {
            return None;
        }
        let tests: fn(&Worker) -> bool = |worker| worker.tests;
        let builds: fn(&Worker) -> bool = |worker| worker.builds;
        let upgrade = |role| {
            fleet.too_old_for(spec, role).map(|(agent, lacks)| Self::ForUpgrade {
                agent: agent.clone(),
                lacks,
            })
        };
        if !workers.iter().any(tests) {
            return Some(upgrade(tests).unwrap_or_else(|| Self::for_tester(spec)));
        }
        let needs_builders = needs_builders(workers, spec);
        if needs_builders && !workers.iter().any(builds) {
            return Some(upgrade(builds).unwrap_or_else(|| Self::ForBuilder(spec.placement.build_on.clone())));
        }
        let all_failing = |role: fn(&Worker) -> bool| {
            let streaks = workers
                .iter()
                .filter(|worker| role(worker))
                .map(|worker| health.streak(worker.name()));
            streaks.map(|streak| Some(streak?.fault())).collect::<Option<Vec<_>>>()
        };
        all_failing(tests)
            .or_else(|| all_failing(builds).filter(|_| needs_builders))
            .map(Self::Failing)
    }

    fn for_tester(spec: &Spec) -> Self {
        let placement = &spec.placement;
        let mut labels = placement.test_on.clone();
        let must_build_too = !spec.steps.has_artifacts() && !placement.rigs;
        if must_build_too {
            labels.extend_from_slice(&placement.build_on);
        }
        labels.dedup();
        if placement.rigs {
            Self::ForRig(labels)
        } else {
            Self::ForTester(labels)
        }
    }
}
