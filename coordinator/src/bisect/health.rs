//! Which workers have been failing this bisect. One that has is left alone for a while, and then tried again.

use std::collections::HashMap;

use polysect_proto::fault::Kind;
use polysect_proto::{Halt, Phase, short};
use polysect_search::Trouble;

use super::{Bisect, Seat, Step, number};

const LONGEST_REST_MS: u64 = 120_000;
/// Losing this many rigs with no result in between halts the bisect.
const LOSSES_IN_A_ROW: usize = 3;

/// A worker's faults since its last result.
pub struct Streak<'a> {
    faults: u32,
    since: u64,
    last: &'a Step,
    has_worked: bool,
}

impl Streak<'_> {
    pub fn rests_until(&self) -> u64 {
        self.last.ended + (1000u64 << (self.faults - 1).min(10)).min(LONGEST_REST_MS)
    }

    pub fn message(&self) -> String {
        let fault = self.last.outcome.as_ref().and_then(|outcome| outcome.fault());
        format!(
            "{}: {}",
            self.last.grant.worker(),
            fault.map_or("steps fail there that work elsewhere", |fault| &fault.message)
        )
    }
}

impl Bisect {
    /// By the worker's name. A person's action gives every worker a fresh start.
    pub(super) fn streaks(&self) -> HashMap<&str, Streak<'_>> {
        let faulted = |step: &Step| {
            step.fault()
                .is_some_and(|kind| !matches!(kind, Kind::Cancelled | Kind::AgentLost))
        };
        if !self.ledger.steps.iter().any(faulted)
            && self
                .view
                .iter()
                .flat_map(|view| &view.facts.all)
                .all(|fact| !fact.misfit)
        {
            return HashMap::new();
        }
        let mut steps: Vec<&Step> = self
            .ledger
            .steps
            .iter()
            .filter(|step| !step.is_open() && step.reported > self.ledger.attended())
            .collect();
        steps.sort_by_key(|step| step.reported);
        let (mut streaks, mut worked) = (HashMap::<&str, Streak>::new(), std::collections::HashSet::new());
        for step in steps {
            let worker = step.grant.worker();
            let fact = self
                .view
                .as_ref()
                .zip(self.ledger.index(step.grant.lease))
                .and_then(|(view, index)| view.facts.all.get(index));
            match step
                .fault()
                .or(fact.filter(|fact| fact.misfit).map(|_| Kind::Unspecified))
            {
                None => {
                    streaks.remove(worker);
                    worked.insert(worker);
                }
                Some(Kind::Cancelled | Kind::AgentLost) => {}
                Some(kind) => {
                    let streak = streaks.entry(worker).or_insert(Streak {
                        faults: 0,
                        since: step.ended,
                        last: step,
                        has_worked: worked.contains(worker),
                    });
                    (streak.faults, streak.last) = (streak.faults + 1, step);
                    streak.has_worked |= kind == Kind::RigLost;
                }
            }
        }
        streaks
    }

    /// Takes note of the workers that may serve the bisect, and of why none does.
    pub fn meet(&mut self, seats: &[Seat]) {
        let streaks = self.streaks();
        let fit: Vec<&str> = seats
            .iter()
            .filter(|seat| seat.tests && !streaks.contains_key(seat.name()))
            .map(Seat::name)
            .collect();
        let placement = self.spec().placement();
        let lacking = |work: &str, labels: &[String]| match labels {
            [] => format!("no agent is there to {work}"),
            _ => format!("no agent with the label {} is there to {work}", labels.join(" and ")),
        };
        let (testers, builders) = (
            seats.iter().filter(|seat| seat.tests),
            seats.iter().filter(|seat| seat.builds),
        );
        let failing = |seats: Vec<&Seat>| {
            seats
                .iter()
                .map(|seat| Some(streaks.get(seat.name())?.message()))
                .collect::<Option<Vec<_>>>()
                .map(|all| all.join("; "))
        };
        let split = testers.clone().all(|seat| self.needs_artifact(seat));
        let waiting = if self.has_no_test() {
            String::new()
        } else if testers.clone().next().is_none() {
            let both = self.spec().steps().artifacts.is_empty() && !placement.rigs;
            let mut labels = [&placement.test_on[..], if both { &placement.build_on } else { &[] }].concat();
            labels.dedup();
            lacking(
                if placement.rigs {
                    "test on a rig"
                } else {
                    "run the test"
                },
                &labels,
            )
        } else if split && builders.clone().next().is_none() {
            lacking("build", &placement.build_on)
        } else {
            failing(testers.collect())
                .or_else(|| failing(builders.collect()).filter(|_| split))
                .unwrap_or_default()
        };
        let builders: Vec<&str> = seats
            .iter()
            .filter(|seat| seat.builds && !streaks.contains_key(seat.name()))
            .map(Seat::name)
            .collect();
        self.waiting = waiting;
        let mut numbers = |names: &[&str]| {
            names
                .iter()
                .map(|name| number(&mut self.names, name))
                .collect::<Vec<_>>()
        };
        let (alike, builders) = (fit == builders, numbers(&builders));
        let testers = if alike { builders.clone() } else { numbers(&fit) };
        if testers != self.testers || builders != self.builders {
            // A halt or an answer stands, whoever comes or goes, unless a worker is what it waits for.
            let short_of_workers = self
                .view
                .as_ref()
                .is_some_and(|view| view.now.state == polysect_search::State::Stuck(Trouble::WorkersDisagree));
            self.outdated |= self.is_open() || short_of_workers && !testers.is_empty();
            (self.testers, self.builders) = (testers, builders);
        }
    }

    /// A halt for the state of the workers, if it has come to that.
    pub fn fleet_halt(&self, seats: &[Seat]) -> Option<Halt> {
        let streaks = self.streaks();
        let testers: Vec<&Seat> = seats.iter().filter(|seat| seat.tests).collect();
        let mut results: Vec<&Step> = self
            .ledger
            .steps
            .iter()
            .filter(|step| step.reported > self.ledger.attended() && !step.grant.rig.is_empty())
            .collect();
        results.retain(|step| !step.is_open() && step.fault().is_none_or(|kind| kind == Kind::RigLost));
        results.sort_by_key(|step| step.reported);
        let lost = |step: &&&Step| step.fault().is_some();
        let down = |seat: &&&Seat| {
            streaks.contains_key(seat.name())
                && results
                    .iter()
                    .rfind(|step| step.grant.rig == seat.rig)
                    .is_some_and(|step| lost(&step))
        };
        let (in_a_row, down) = (
            results.iter().rev().take_while(lost).count(),
            testers.iter().filter(down).count(),
        );
        if let Some(last) = results
            .iter()
            .rfind(lost)
            .filter(|_| !self.spec().rules().rig_lost_is_bad)
            && (in_a_row >= LOSSES_IN_A_ROW || in_a_row > 0 && down >= 2 && testers.len() == down + 1)
        {
            let commits: Vec<&str> = results
                .iter()
                .rev()
                .filter(lost)
                .take(in_a_row.max(down))
                .map(|step| short(&step.grant.commit))
                .collect();
            let message = format!(
                "rigs went down while running {}. If that is the bug, resume with `--on-rig-lost bad`",
                commits.join(", ")
            );
            return Some(self.halt("commit-kills-rigs", &last.grant.commit, Some(last), message));
        }

        let hopeless = |seat: &&Seat| {
            let streak = streaks
                .get(seat.name())
                .filter(|streak| streak.last.fault() != Some(Kind::RigBusy))?;
            let never =
                !streak.has_worked && !seat.rig.is_empty() && streak.last.outcome.as_ref()?.phase() <= Phase::Deploy;
            (streak.faults >= 2 && (never || streak.last.ended - streak.since >= self.spec().steps().rig_wait_ms))
                .then(|| streak.message())
        };
        let all = |seats: &[&Seat]| {
            seats
                .iter()
                .map(hopeless)
                .collect::<Option<Vec<_>>>()
                .filter(|all| !all.is_empty())
        };
        let builders: Vec<&Seat> = seats
            .iter()
            .filter(|seat| seat.builds && testers.iter().all(|tester| self.needs_artifact(tester)))
            .collect();
        match (all(&testers), all(&builders)) {
            (Some(faults), _) if testers.iter().all(|seat| !seat.rig.is_empty()) => Some(self.halt(
                "rigs-unreachable",
                "",
                None,
                format!(
                    "no rig can be used ({}). Bring one back, then resume",
                    faults.join("; ")
                ),
            )),
            (Some(faults), _) | (_, Some(faults)) => Some(self.halt(
                "workers-unfit",
                "",
                None,
                format!(
                    "every worker keeps failing ({}). Mend that, then resume",
                    faults.join("; ")
                ),
            )),
            _ => None,
        }
    }

    /// The halt for a search that is open, and yet has nothing to run.
    pub fn stalled(&self) -> Halt {
        self.trouble(self.view(), Trouble::Undecided)
    }
}
