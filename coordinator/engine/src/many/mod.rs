//! A bisect that seeks several culprits on shared builds: one for each failing test of a suite, or each cause in turn.

pub mod culprits;
pub mod no_culprit;
mod requests;
pub mod trail;

use std::sync::Arc;

use polysect_search::Node;

use crate::bisect::budget;
use crate::bisect::conclusion::Conclusion;
use crate::bisect::target::{Aim, Common, Target};
use crate::case::Case;
use crate::guards::disturbance;
use crate::halt::{Basis, Halt, Place};
use crate::ids::Time;
use crate::spec::Mark;
use crate::state::State;
use crate::suite::gate::{self, Gate};
use crate::suite::groups::{self, Group};
use crate::suite::repeats::{self, Repeat};
use crate::suite::{order, verdicts};
use culprits::Proved;
use no_culprit::NoCulprit;
use trail::{Standing, Trail};

/// A probe is weighed for at most this many targets. The others wait for their turn.
const MOST_SHARING: usize = 64;

pub struct Many {
    /// That of the largest group comes first.
    pub trails: Vec<Trail>,
    pub culprits: Vec<Proved>,
    /// What the bad end is to run once more.
    repeat: Option<Repeat>,
}

impl Many {
    pub fn of(common: Common, patience: usize, now: Time) -> Self {
        let steps = common.steps;
        let mut trails = trails_of_groups(common, patience);
        let (is_open, is_flaky) = (trails.iter().any(Trail::is_open), trails.iter().any(Trail::is_flaky));
        let mut repeat = repeats::wanted(steps, is_open, is_flaky).filter(|_| !trails.is_empty());
        if trails.is_empty() {
            let judged = verdicts::before_any_group(steps);
            trails.push(Trail::follow(common, Group::default(), judged, Aim::default(), false));
        }
        let culprits = culprits::of(&trails);
        // With no culprit to give, the bisect halts instead.
        if let Some(budget) = budget::spent(steps.ledger, now).filter(|_| !culprits.is_empty()) {
            trails.iter_mut().for_each(|trail| trail.spend(common, budget));
            repeat = None;
        }
        Self {
            trails,
            culprits,
            repeat,
        }
    }

    /// First causes come before later ones.
    fn open_targets(&self) -> Vec<&Arc<Target>> {
        let open = self.trails.iter().filter_map(|trail| match &trail.standing {
            Standing::Open(target) => Some(target),
            _ => None,
        });
        let mut open: Vec<&Arc<Target>> = open.collect();
        open.sort_by_key(|target| target.aim.earlier.len());
        open
    }

    fn is_open(&self) -> bool {
        self.repeat.is_some() || self.trails.iter().any(Trail::is_open)
    }

    /// The target whose state the bisect ends in, if there is one.
    fn decisive_target(&self) -> Option<&Arc<Target>> {
        let standings = || self.trails.iter().map(|trail| &trail.standing);
        let stopped = standings().find_map(|standing| match standing {
            Standing::Stopped(target) => Some(target),
            _ => None,
        });
        let ambiguous = standings().find_map(|standing| match standing {
            Standing::NoCulprit(NoCulprit::Hidden(_), target) => target.as_ref(),
            _ => None,
        });
        let found = self.culprits.first().map(|culprit| &culprit.target);
        stopped.or(found).or(ambiguous).filter(|_| !self.is_open())
    }

    /// As in the view. Empty if no target stands for the bisect.
    pub fn sharing(&self) -> Vec<Arc<Target>> {
        let open = self.open_targets();
        let exploring = open.iter().copied().filter(|target| target.conclusion.exploring);
        let Some(focus) = exploring.clone().next() else {
            return Vec::from_iter(open.first().copied().or(self.decisive_target()).cloned());
        };
        let alike = exploring.filter(|target| takes_same_probes(focus, target));
        alike.take(MOST_SHARING).cloned().collect()
    }

    pub fn conclusion(&self, common: Common) -> Conclusion {
        let steps = common.steps;
        if steps.spec.is_suite() && self.trails[0].group.tests.is_empty() && steps.is_marked(steps.bad_end()) {
            let (end, basis) = (Mark::Bad, Basis::Marked);
            return Conclusion::of(Halt::NoReport { end, basis }.at(Place::commit(steps.spec.bad.clone())));
        }
        if self.is_open() {
            return self.next_runs(steps);
        }
        let Some(target) = self.decisive_target() else {
            return self.without_culprit();
        };
        let mut conclusion = target.conclusion.clone();
        if let (
            State::Found {
                confidence, verified, ..
            },
            Some(first),
        ) = (&mut conclusion.state, self.culprits.first())
        {
            (*confidence, *verified) = (first.confidence, first.verified);
        }
        conclusion
    }

    fn next_runs(&self, steps: Case) -> Conclusion {
        let open: Vec<&Target> = self.open_targets().into_iter().map(|target| &**target).collect();
        let mut targets = self.trails.iter().flat_map(Trail::targets);
        let mut conclusion = Conclusion {
            requests: Vec::from_iter(self.repeat.map(|_| steps.request(steps.bad_end()))),
            later: requests::at_gates(steps, &self.trails, open.is_empty()),
            exploring: open.iter().any(|target| target.conclusion.exploring),
            one_at_a_time: targets.any(|target| target.conclusion.one_at_a_time),
            pending: open.iter().find_map(|target| target.conclusion.pending.clone()),
            ..Conclusion::default()
        };
        conclusion.requests.extend(requests::of_targets(steps, &open));
        if open.is_empty() {
            conclusion.requests.append(&mut conclusion.later);
        }
        conclusion
    }

    fn without_culprit(&self) -> Conclusion {
        let fails_at_good_end = |trail: &Trail| {
            matches!(
                trail.standing,
                Standing::NoCulprit(NoCulprit::AlwaysFailed | NoCulprit::Flaky { .. }, _)
            )
        };
        let halt = Halt::NoCulprit {
            tests: self.trails.iter().map(|trail| trail.group.tests.len()).sum(),
            at_good_end: self.trails.iter().all(fails_at_good_end),
        };
        Conclusion {
            stuck: true,
            ..Conclusion::of(halt.anywhere())
        }
    }

    /// The names of the tests that a run of this commit is to report. Empty means all.
    pub fn tests_for(&self, case: Case, node: Node) -> Vec<String> {
        let is_whole = self.repeat == Some(Repeat::Whole) && node == case.bad_end();
        if is_whole || self.trails.iter().any(|trail| trail.wants_whole_run(node)) {
            return Vec::new();
        }
        let is_asked = |trail: &&Trail| trail.is_open() || matches!(trail.standing, Standing::Stopped(_));
        let tests = self.trails.iter().filter(is_asked).flat_map(|trail| &trail.group.tests);
        let mut names: Vec<String> = tests.map(|&test| case.ledger.tests.name(test).to_owned()).collect();
        names.sort_unstable();
        names
    }
}

/// Empty unless a test of a suite has failed at the bad end.
fn trails_of_groups(common: Common, patience: usize) -> Vec<Trail> {
    let steps = common.steps;
    let groups = groups::of(steps);
    let tests: usize = groups.iter().map(|group| group.tests.len()).sum();
    let overlapped = disturbance::overlaps(steps.ledger);
    let trail = |group: Group| {
        let mut judged = verdicts::of_group(steps, &group, group.tests.len() == tests);
        let needs_whole_suite = order::matters(common.case(&judged));
        if needs_whole_suite {
            judged = order::of_whole_runs(common.case(&judged));
        }
        // Each test has an equal share of the accepted chance of a wrong answer.
        let share = group.tests.len() as f64 / tests as f64;
        let aim = Aim {
            error_share: Some(share),
            needs_whole_suite,
            ..Aim::default()
        };
        match gate::check(common.case(&judged), &overlapped, share, patience) {
            Gate::Needs(requests) => Trail::new(group, Standing::AtGate(requests)),
            Gate::Shut(why) => Trail::new(group, Standing::NoCulprit(why, None)),
            gate => Trail::follow(common, group, judged, aim, gate == Gate::Noisy),
        }
    };
    groups.into_iter().map(trail).collect()
}

/// Whether a probe that is planned for `focus` counts for `other` too.
fn takes_same_probes(focus: &Target, other: &Target) -> bool {
    let (ours, theirs) = (&focus.assessment.findings, &other.assessment.findings);
    focus.aim.earlier == other.aim.earlier && ours.doubted == theirs.doubted && ours.clean_only == theirs.clean_only
}
