//! What the bisects would do with more agents, and which agents they can do without.

use std::collections::HashSet;

use super::Scheduler;
use crate::bisect::{Bisect, Seat};
use crate::fleet::Offer;

/// One bisect's wish for builders, or for testers.
pub struct Demand {
    pub bisect: String,
    /// The offers that would do.
    pub offers: Vec<usize>,
    /// Zero if it has no use for more just now.
    pub slots: usize,
}

/// Whether builds travel to their tests, so that each needs seats of its own.
fn is_split(bisect: &Bisect, seats: &[Seat]) -> bool {
    seats
        .iter()
        .filter(|seat| seat.tests)
        .all(|seat| bisect.needs_artifact(seat))
}

const ROLES: [fn(&Seat) -> bool; 2] = [|seat| seat.tests, |seat| seat.builds];

impl Scheduler {
    fn working(&self) -> impl Iterator<Item = &Bisect> {
        self.loaded().filter(|bisect| bisect.is_open() && !bisect.has_no_test())
    }

    pub fn demand(&self, offers: &[Offer]) -> Vec<Demand> {
        let mut demands = Vec::new();
        for bisect in self.working() {
            let real = self.fleet.seats(bisect.spec());
            let offered: Vec<(usize, Seat)> = offers
                .iter()
                .enumerate()
                .filter_map(|(place, offer)| Some((place, offer.seat(bisect.spec())?)))
                .collect();
            let taken: Vec<Seat> = real
                .iter()
                .chain(offered.iter().map(|(_, seat)| seat))
                .map(|seat| Seat {
                    free: 0,
                    ..seat.clone()
                })
                .collect();
            let roles = &ROLES[..1 + usize::from(is_split(bisect, &taken))];
            // Builders are of no use with nobody to test, nor testers with nobody to build.
            if !roles.iter().all(|role| taken.iter().any(role)) {
                continue;
            }
            for (builds, role) in [false, true].into_iter().zip(roles) {
                // Labels stand for what is scarce, so a bisect that needs no GPU launches none.
                let able = || offered.iter().filter(|(_, seat)| role(seat));
                let Some((plainest, seat)) = able().min_by_key(|(place, _)| offers[*place].labels()) else {
                    continue;
                };
                let seat = Seat {
                    builds: builds && seat.builds,
                    tests: !builds && seat.tests,
                    ..seat.clone()
                };
                let has_work = bisect.next(&[&taken[..], &[seat]].concat(), self.now).is_some();
                let most = match roles.len() == 2 && !builds {
                    true => real.iter().filter(|seat| seat.builds).map(|seat| seat.slots).sum(),
                    false => usize::MAX,
                };
                let wanted = if has_work {
                    bisect.room_for_more(builds).min(most).max(1)
                } else {
                    0
                };
                demands.push(Demand {
                    bisect: bisect.id.clone(),
                    offers: able()
                        .map(|(place, _)| *place)
                        .filter(|place| offers[*place].labels() == offers[*plainest].labels())
                        .collect(),
                    slots: wanted.max(usize::from(!real.iter().any(role))),
                });
            }
        }
        demands
    }

    /// The agents without which some bisect would have nobody to test, or nobody to build.
    fn last_of_their_kind(&self) -> HashSet<&str> {
        let mut needed = HashSet::new();
        for bisect in self.working() {
            let seats = self.fleet.seats(bisect.spec());
            for role in &ROLES[..1 + usize::from(is_split(bisect, &seats))] {
                if let [only] = seats.iter().filter(|seat| role(seat)).collect::<Vec<_>>()[..] {
                    needed.insert(only.agent);
                }
            }
        }
        needed
    }

    /// Gives an idle agent no more steps, unless it is needed. Returns whether it may go.
    pub fn retire(&mut self, name: &str) -> bool {
        let spare = self.fleet.is_busy(name) != Some(true) && !self.last_of_their_kind().contains(name);
        if spare {
            self.fleet.set_drained(name.to_owned(), true);
        }
        spare
    }

    /// The agent has been cancelled.
    pub fn forget(&mut self, name: &str) {
        self.fleet.forget(name).into_iter().for_each(|lease| self.lose(lease));
        self.stirred = true;
    }

    /// `note` gives what is to follow a bisect's reason for waiting.
    pub fn note_pools(&mut self, note: impl Fn(&str) -> String) {
        for (id, entry) in &mut self.bisects {
            entry.changed |= std::mem::replace(&mut entry.pool_note, note(id)) != entry.pool_note;
        }
    }
}
