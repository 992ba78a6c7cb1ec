//! What the bisects would do with more agents, and which agents they can do without.

use super::entries::Entries;
use super::fleet::{Agent, Fleet};
use crate::bisect::loaded::Bisect;
use crate::hello::{Capability, Hello};
use crate::ids::{BisectId, Time, WorkerName};
use crate::plan::worker::{Worker, needs_builders};
use crate::plan::{next, steps};

/// An agent that could be launched.
pub struct Offer(Agent);

impl Offer {
    pub fn new(labels: Vec<String>, slots: usize) -> Self {
        Self(Agent::new(Hello {
            labels,
            slots,
            capabilities: Capability::ALL.to_vec(),
            ..Hello::default()
        }))
    }
}

/// One bisect's wish for builders, or for testers.
pub struct Demand {
    pub bisect: BisectId,
    /// The places of the offers that would do.
    pub offers: Vec<usize>,
    /// Zero if it has no use for more just now.
    pub slots: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Test,
    Build,
}

impl Role {
    fn all_needed(bisect: &Bisect, workers: &[Worker]) -> &'static [Self] {
        if needs_builders(workers, bisect.active().spec()) {
            &[Self::Test, Self::Build]
        } else {
            &[Self::Test]
        }
    }

    fn suits(self, worker: &Worker) -> bool {
        match self {
            Self::Test => worker.tests,
            Self::Build => worker.builds,
        }
    }
}

struct Offered<'a> {
    place: usize,
    labels: usize,
    worker: Worker<'a>,
}

/// The workers that one bisect has, and those that it could get.
struct Market<'a> {
    bisect: &'a Bisect,
    present: Vec<Worker<'a>>,
    offered: Vec<Offered<'a>>,
    /// Both of those, with no slot free.
    all_busy: Vec<Worker<'a>>,
}

impl<'a> Market<'a> {
    fn new(bisect: &'a Bisect, fleet: &'a Fleet, offers: &'a [Offer]) -> Self {
        let present = fleet.workers(bisect.active().spec());
        let offer = |(place, Offer(agent)): (usize, &'a Offer)| {
            Some(Offered {
                place,
                labels: agent.hello.labels.len(),
                worker: agent.workers(bisect.active().spec()).next()?,
            })
        };
        let offered: Vec<Offered> = offers.iter().enumerate().filter_map(offer).collect();
        let all = present.iter().chain(offered.iter().map(|offer| &offer.worker));
        let all_busy = all.map(|&worker| Worker { free: 0, ..worker }).collect();
        Self {
            bisect,
            present,
            offered,
            all_busy,
        }
    }

    fn demands(&self, now: Time) -> Vec<Demand> {
        let roles = Role::all_needed(self.bisect, &self.all_busy);
        // Builders are of no use with nobody to test, nor testers with nobody to build.
        if !roles
            .iter()
            .all(|role| self.all_busy.iter().any(|worker| role.suits(worker)))
        {
            return Vec::new();
        }
        roles.iter().filter_map(|&role| self.demand(role, now)).collect()
    }

    fn demand(&self, role: Role, now: Time) -> Option<Demand> {
        let suitable = || self.offered.iter().filter(|offer| role.suits(&offer.worker));
        // Labels stand for what is scarce, so a bisect that needs no GPU launches none.
        let plainest = suitable().min_by_key(|offer| offer.labels)?;
        let newcomer = Worker {
            builds: role == Role::Build,
            tests: role == Role::Test,
            ..plainest.worker
        };
        let has_work = next::step(self.bisect, &[&self.all_busy[..], &[newcomer]].concat(), now).is_some();
        let slots = if has_work {
            self.useful_slots(role).max(1)
        } else {
            usize::from(!self.present.iter().any(|worker| role.suits(worker)))
        };
        let offers = suitable()
            .filter(|offer| offer.labels == plainest.labels)
            .map(|offer| offer.place)
            .collect();
        Some(Demand {
            bisect: self.bisect.id.clone(),
            offers,
            slots,
        })
    }

    /// How many more steps of this role could be of use at once.
    fn useful_slots(&self, role: Role) -> usize {
        let (spec, ledger) = (self.bisect.active().spec(), &self.bisect.ledger);
        let sharing = self.bisect.active().view.sharing.iter();
        let candidates: usize = sharing
            .map(|target| target.assessment.candidates_left(spec.confidence))
            .sum();
        let most = steps::most_steps(spec).min(candidates + 1);
        if role == Role::Build {
            return most.saturating_sub(steps::running_builds(ledger));
        }
        let room = most.saturating_sub(steps::running_tests(ledger));
        let build_slots = self
            .present
            .iter()
            .filter(|worker| worker.builds)
            .map(|worker| worker.slots)
            .sum();
        if needs_builders(&self.all_busy, spec) {
            room.min(build_slots)
        } else {
            room
        }
    }
}

fn searching(entries: &Entries) -> impl Iterator<Item = &Bisect> {
    let bisects = entries.by_id.values().map(|entry| &entry.bisect);
    bisects.filter(|bisect| bisect.is_running() && bisect.active().spec().has_test())
}

pub(crate) fn demands(entries: &Entries, fleet: &Fleet, offers: &[Offer], now: Time) -> Vec<Demand> {
    searching(entries)
        .flat_map(|bisect| Market::new(bisect, fleet, offers).demands(now))
        .collect()
}

/// Whether some bisect would have nobody to test, or nobody to build, without this agent.
pub(crate) fn is_last_of_its_kind(entries: &Entries, fleet: &Fleet, agent: &WorkerName) -> bool {
    searching(entries).any(|bisect| {
        let workers = fleet.workers(bisect.active().spec());
        Role::all_needed(bisect, &workers).iter().any(|role| {
            let suitable: Vec<&Worker> = workers.iter().filter(|worker| role.suits(worker)).collect();
            matches!(suitable[..], [only] if only.agent == agent)
        })
    })
}
