//! What the scheduler asks of a bisect: its next step, the lease for it, and what can be given up.

use polysect_proto::{Grant, Lease, Work};
use polysect_search::Node;

use super::overlays::identity;
use super::standing::Standing;
use super::{Bisect, Step};
use crate::journal::StoredBuild;

/// The most builds, and the most tests, that one bisect runs at once unless it says otherwise. Each doubling of
/// probes tells one more bit.
const MOST_STEPS: usize = 64;

/// A worker that may serve the bisect: an agent's slots, or a rig.
#[derive(Clone, Debug, Hash)]
pub struct Seat<'a> {
    pub agent: &'a str,
    pub rig: &'a str,
    pub slots: usize,
    pub free: usize,
    pub builds: bool,
    pub tests: bool,
}

impl<'a> Seat<'a> {
    pub fn name(&self) -> &'a str {
        if self.rig.is_empty() { self.agent } else { self.rig }
    }
}

pub struct Order {
    /// Without its lease's number.
    pub grant: Grant,
    pub(super) leftovers: u64,
}

impl Bisect {
    pub fn needs_artifact(&self, tester: &Seat) -> bool {
        !tester.rig.is_empty() || !self.spec().steps().artifacts.is_empty()
    }

    pub(super) fn most_steps(&self) -> usize {
        Some(self.spec().placement().most_steps as usize)
            .filter(|&most| most > 0)
            .unwrap_or(MOST_STEPS)
    }

    pub(super) fn running(&self, builds: bool) -> usize {
        self.ledger
            .open_steps()
            .filter(|step| (step.grant.work() == Work::Build) == builds)
            .count()
    }

    /// How many more builds, or tests, could be of use at once.
    pub fn room_for_more(&self, builds: bool) -> usize {
        let useful = self.view().now.candidates_left(self.spec().confidence) + 1;
        self.most_steps().min(useful).saturating_sub(self.running(builds))
    }

    /// What a step has built, if anything.
    pub fn made(&self, step: &Step) -> Option<StoredBuild> {
        let outcome = step
            .outcome
            .as_ref()
            .filter(|outcome| step.grant.work() == Work::Build && outcome.succeeded())?;
        Some(StoredBuild {
            commit: step.grant.commit.clone(),
            overlays: identity(&step.grant.overlays),
            artifact: outcome.artifact.clone(),
            leftovers: outcome.leftovers,
            environment: self.spec().steps().environment.clone(),
        })
    }

    /// The most useful step that one of the seats could start now.
    pub fn next(&self, seats: &[Seat], now: u64) -> Option<Order> {
        if !(self.is_open() || self.builds_ahead()) || seats.iter().all(|seat| seat.free == 0) {
            return None;
        }
        let streaks = self.streaks();
        let mut seats = seats.to_vec();
        for seat in &mut seats {
            // A worker that has been failing proves itself on one step.
            if let Some(streak) = streaks.get(seat.name()) {
                let busy = self.ledger.open_steps().any(|step| step.grant.worker() == seat.name());
                seat.free = seat.free.min(usize::from(!busy && streak.rests_until() <= now));
            }
        }
        seats.sort_by_key(|seat| (streaks.contains_key(seat.name()), std::cmp::Reverse(seat.free)));
        self.planner(now).next(&seats)
    }

    /// Whether it matters which of several like workers is free.
    pub fn tells_workers_apart(&self) -> bool {
        let view = self.view();
        view.jobs
            .iter()
            .any(|job| !job.on.is_empty() || job.not_built_on.is_some())
            || !view.now.findings.doubted.is_empty()
            || !self.streaks().is_empty()
    }

    /// When a resting worker may next be tried.
    pub fn rests_until(&self, now: u64) -> Option<u64> {
        self.streaks()
            .values()
            .map(|streak| streak.rests_until())
            .filter(|&until| until > now)
            .min()
    }

    /// The leases whose results can no longer matter.
    pub fn unwanted(&self, now: u64) -> Vec<u64> {
        let live = self.ledger.steps.iter().filter(|step| step.is_live());
        if live.clone().next().is_none() {
            return Vec::new();
        }
        let wanted = match self.standing() {
            Standing::Open => self.planner(now).wanted(),
            Standing::Halted(_) => self
                .planner(now)
                .live
                .iter()
                .map(|(step, _)| step.grant.lease)
                .collect(),
            _ => Vec::new(),
        };
        live.map(|step| step.grant.lease)
            .filter(|lease| !wanted.contains(lease))
            .collect()
    }

    /// Whether the step's checkout must stay as it is: for a person to see, or for its test.
    pub fn holds(&self, lease: u64) -> bool {
        let halted_there =
            |step: &Step| matches!(self.standing(), Standing::Halted(halt) if halt.commit == step.grant.commit);
        self.ledger.index(lease).is_some_and(|index| {
            let step = &self.ledger.steps[index];
            self.view().questions.contains(&index) || halted_there(step) || self.is_prebuild(step)
        })
    }

    pub fn lease(&self, order: &Order) -> Lease {
        let grant = order.grant.clone();
        let node = self
            .range
            .node(&grant.commit)
            .expect("an order names one of our commits");
        let ahead = if self.ledger.steps.iter().any(|step| self.is_prebuild(step)) {
            self.planner(0).ahead()
        } else {
            Vec::new()
        };
        let prebuilds = self.ledger.steps.iter().filter(|step| {
            self.is_prebuild(step)
                && self
                    .range
                    .node(&step.grant.commit)
                    .is_some_and(|node| ahead.contains(&node))
        });
        Lease {
            id: grant.lease,
            bisect: self.id.clone(),
            source: self.spec().source.clone(),
            steps: self.spec().steps.clone(),
            work: grant.work,
            commit: grant.commit,
            overlays: grant.overlays,
            clean: grant.clean,
            artifact: grant.artifact,
            leftovers: order.leftovers,
            rig: grant.rig,
            position: self.position(node),
            held: self
                .view()
                .questions
                .iter()
                .map(|&index| &self.ledger.steps[index])
                .chain(prebuilds)
                .map(|step| step.grant.lease)
                .collect(),
        }
    }

    /// Commits outside the range are older than those in it.
    pub(super) fn position(&self, node: Node) -> u32 {
        if node > self.range.graph().tip() { 0 } else { node + 1 }
    }

    /// The artifacts that are still to be tested, or are being tested.
    pub fn artifacts_in_use(&self, now: u64) -> Vec<String> {
        let mut used: Vec<String> = self
            .ledger
            .open_steps()
            .map(|step| step.grant.artifact.clone())
            .collect();
        if self.is_open() {
            let planner = self.planner(now);
            let needed = self.view().jobs.iter().filter_map(|job| planner.build_for(job));
            let ahead = planner
                .ahead()
                .into_iter()
                .filter_map(|node| planner.build_for(&planner.probe(node)));
            used.extend(needed.chain(ahead).map(|build| build.artifact.clone()));
            // The newest may have been made for a repeat.
            used.extend(
                self.ledger
                    .steps
                    .iter()
                    .filter(|step| self.made(step).is_some())
                    .max_by_key(|step| step.reported)
                    .and_then(|step| self.made(step))
                    .map(|build| build.artifact),
            );
        }
        used
    }
}
