//! Which step to start on the workers that are free, and which running steps still matter.

use std::collections::HashMap;

use polysect_proto::{Grant, Overlay, Work};
use polysect_search::{Node, Question};

use super::judge::Meaning;
use super::overlays::identity;
use super::plan::{Order, Seat};
use super::standing::{Job, View};
use super::{Bisect, Step};

/// A build is made ahead if its test would tell at least this much, given those that go before it.
const AHEAD_BITS: f64 = 1.0 / 64.0;
/// A build whose test would tell less than this by itself is of no more use.
const SPENT_BITS: f64 = 1e-3;

#[derive(Clone)]
pub struct Build {
    pub artifact: String,
    leftovers: u64,
}

/// The state of one moment's planning.
pub struct Planner<'a> {
    bisect: &'a Bisect,
    view: &'a View,
    now: u64,
    /// The steps whose results are expected, with their commits.
    pub live: Vec<(&'a Step, Node)>,
    /// By commit and overlays.
    built: HashMap<(Node, String), Build>,
}

impl Bisect {
    pub(super) fn planner(&self, now: u64) -> Planner<'_> {
        let view = self.view();
        let current = |step: &&Step| self.retirement(step, &view.facts.retried).is_none();
        let live = self.ledger.steps.iter().filter(|step| step.is_live()).filter(current);
        let live = live
            .filter_map(|step| Some((step, self.range.node(&step.grant.commit)?)))
            .collect();

        let again: Vec<&String> = self
            .ledger
            .steps
            .iter()
            .filter(|step| step.again)
            .map(|step| &step.grant.commit)
            .collect();
        // Another bisect's build is of use only as an artifact.
        let travels = !self.spec().steps().artifacts.is_empty();
        let borrowed = self.borrowed.iter().filter(|build| {
            travels && !view.facts.retried.contains_key(&build.commit) && !again.contains(&&build.commit)
        });
        let own = self
            .ledger
            .steps
            .iter()
            .filter(current)
            .filter_map(|step| self.made(step));
        let mut built = HashMap::<_, Build>::new();
        for build in borrowed
            .cloned()
            .chain(own)
            .filter(|build| self.stores.artifacts.has(&build.artifact))
        {
            // Another environment may have built something else, so such a build is checked like an incremental one.
            let leftovers = build
                .leftovers
                .max(u64::from(build.environment != self.spec().steps().environment));
            let Some(node) = self
                .range
                .node(&build.commit)
                .filter(|_| leftovers == 0 || !view.now.findings.clean_only)
            else {
                continue;
            };
            if leftovers == 0
                || built
                    .get(&(node, build.overlays.clone()))
                    .is_none_or(|other| other.leftovers != 0)
            {
                built.insert(
                    (node, build.overlays),
                    Build {
                        artifact: build.artifact,
                        leftovers,
                    },
                );
            }
        }
        Planner {
            bisect: self,
            view,
            now,
            live,
            built,
        }
    }
}

impl Planner<'_> {
    pub fn probe(&self, node: Node) -> Job {
        Job::once(node, self.view.facts.overlays.at(node))
    }

    fn is_clean(&self, job: &Job) -> bool {
        !self.bisect.spec().deterministic && (job.clean || self.view.now.findings.clean_only)
    }

    fn may_test(&self, job: &Job, worker: &str) -> bool {
        let worker = self.bisect.worker(worker);
        job.on.contains(&worker) || job.on.is_empty() && !self.view.now.findings.doubted.contains(&worker)
    }

    fn steps_for<'b>(&'b self, job: &'b Job) -> impl Iterator<Item = &'b Step> {
        let alike = |&&(step, node): &&(&Step, Node)| {
            node == job.node && identity(&step.grant.overlays) == identity(&job.overlays)
        };
        self.live.iter().filter(alike).map(|(step, _)| *step)
    }

    /// An incremental step is waited for too: its checkout may turn out to have been clean.
    fn testing(&self, job: &Job) -> usize {
        self.steps_for(job)
            .filter(|step| step.grant.work() != Work::Build && self.may_test(job, step.grant.worker()))
            .count()
    }

    fn building<'b>(&'b self, job: &'b Job) -> Option<&'b Step> {
        self.steps_for(job).find(|step| step.grant.work() == Work::Build)
    }

    pub fn build_for(&self, job: &Job) -> Option<&Build> {
        self.built
            .get(&(job.node, identity(&job.overlays)))
            .filter(|build| build.leftovers == 0 || !self.is_clean(job))
    }

    fn is_own(&self, node: Node, overlays: &[Overlay]) -> bool {
        identity(overlays) == identity(&self.view.facts.overlays.at(node))
    }

    /// The commits of the live builds, or of the live tests, that will be evidence.
    fn under_way(&self, builds: bool) -> Vec<(&Step, Node)> {
        self.live
            .iter()
            .filter(|(step, node)| {
                (step.grant.work() == Work::Build) == builds && self.is_own(*node, &step.grant.overlays)
            })
            .copied()
            .collect()
    }

    /// The commits whose verdicts are on their way.
    fn expected(&self) -> Vec<Node> {
        let waiting = self
            .view
            .facts
            .own()
            .filter(|(_, _, fact)| fact.meaning == Meaning::Waits)
            .map(|(_, node, _)| node);
        self.under_way(false)
            .into_iter()
            .map(|(_, node)| node)
            .chain(waiting)
            .collect()
    }

    fn ready(&self) -> Vec<Node> {
        let mut ready: Vec<Node> = self
            .built
            .keys()
            .map(|(node, _)| *node)
            .filter(|&node| self.build_for(&self.probe(node)).is_some())
            .collect();
        ready.sort_unstable();
        ready.dedup();
        ready
    }

    /// The builds that are ready, and whose tests have yet to start and may still matter.
    pub fn ahead(&self) -> Vec<Node> {
        let (mut ready, expected) = (self.ready(), self.expected());
        ready.retain(|node| {
            !expected.contains(node)
                && !self.view.facts.marks.contains_key(node)
                && !self
                    .view
                    .facts
                    .own()
                    .any(|(_, tested, fact)| tested == *node && fact.meaning != Meaning::Nothing)
        });
        if ready.is_empty() {
            return ready;
        }
        let bits = self.bisect.range.search.bits(&self.view.now, &ready);
        ready
            .into_iter()
            .zip(bits)
            .filter(|(node, bits)| *bits >= SPENT_BITS || self.bisect.is_end(*node))
            .map(|(node, _)| node)
            .collect()
    }

    fn order(&self, seat: &Seat, work: Work, job: &Job) -> Order {
        let build = self.build_for(job).filter(|_| work == Work::Test);
        let grant = Grant {
            lease: 0,
            agent: seat.agent.to_owned(),
            rig: seat.rig.to_owned(),
            work: work.into(),
            commit: self.bisect.range.hash(job.node),
            overlays: job.overlays.clone(),
            clean: self.is_clean(job),
            artifact: build.map(|build| build.artifact.clone()).unwrap_or_default(),
            build_key: self.bisect.build_key.clone(),
            test_key: self.bisect.test_key.clone(),
        };
        Order {
            grant,
            leftovers: build.map_or(0, |build| build.leftovers),
        }
    }

    /// The job's test, if the seat can start it now.
    fn test_on(&self, seat: &Seat, job: &Job) -> Option<Order> {
        match self.bisect.needs_artifact(seat) {
            false => self.building(job).is_none().then(|| self.order(seat, Work::Both, job)),
            true => self.build_for(job).map(|_| self.order(seat, Work::Test, job)),
        }
    }

    pub fn next(&self, seats: &[Seat]) -> Option<Order> {
        let bisect = self.bisect;
        let most = bisect.most_steps();
        let room = |builds: bool| most.saturating_sub(bisect.running(builds));
        let test_room = room(false).min(bisect.runs_allowed());
        let testers: Vec<&Seat> = seats
            .iter()
            .filter(|seat| seat.tests && seat.free > 0 && test_room > 0)
            .collect();
        let split = seats.iter().any(|seat| seat.tests && bisect.needs_artifact(seat));
        let builders = || {
            seats
                .iter()
                .filter(|seat| split && seat.builds && seat.free > 0 && room(true) > 0)
        };
        let build = |job: &Job| {
            let builder = builders().find(|seat| Some(bisect.worker(seat.name())) != job.not_built_on)?;
            (self.build_for(job).is_none() && self.building(job).is_none())
                .then(|| self.order(builder, Work::Build, job))
        };

        let building: Vec<Node> = self.under_way(true).into_iter().map(|(_, node)| node).collect();
        if !bisect.is_open() {
            // With no artifact the build stays in its checkout, so it is made where it can be tested.
            let seat = seats
                .iter()
                .find(|seat| seat.free > 0 && seat.builds && (split || seat.tests) && room(true) > 0)?;
            return Some(self.order(
                seat,
                Work::Build,
                &self.probe(bisect.next_ahead(&[building, self.ahead()].concat())?),
            ));
        }
        for job in self.view.jobs.iter().filter(|job| self.testing(job) < job.times) {
            let test = testers
                .iter()
                .filter(|seat| self.may_test(job, seat.name()))
                .find_map(|seat| self.test_on(seat, job));
            if let Some(order) = test.or_else(|| build(job)) {
                return Some(order);
            }
        }
        if !self.view.exploring {
            return None;
        }

        let (search, pace, mut expected) = (&bisect.range.search, bisect.pace(), self.expected());
        let testers: Vec<&Seat> = testers
            .into_iter()
            .filter(|seat| self.may_test(&self.probe(0), seat.name()))
            .collect();
        let free = testers.iter().map(|seat| seat.free).sum::<usize>().min(test_room);
        let prebuilt = !split && building.len() + self.ahead().len() > 0;
        if let Some(seat) = testers.iter().find(|seat| !bisect.needs_artifact(seat) && !prebuilt) {
            // The checkouts of the worker's latest steps are the ones that it has.
            let latest = bisect
                .ledger
                .steps
                .iter()
                .rev()
                .filter(|step| !step.is_open() && step.grant.worker() == seat.name())
                .take(seat.free);
            let near: Vec<Node> = latest
                .filter(|_| free == 1 && pace.distance_matters())
                .filter_map(|step| bisect.range.node(&step.grant.commit))
                .collect();
            let distance = |node: Node| {
                near.iter()
                    .map(|&other| bisect.position(other).abs_diff(bisect.position(node)))
                    .min()
            };
            let at_hand: Vec<Node> = near
                .iter()
                .copied()
                .filter(|&node| node <= search.graph().tip())
                .collect();
            let question = Question {
                running: &expected,
                free,
                at_hand: &at_hand,
                cost: &|node| pace.probe(distance(node).unwrap_or(0)),
            };
            return Some(self.order(
                seat,
                Work::Both,
                &self.probe(search.choose(&self.view.now, &question)?.node),
            ));
        }

        // A free tester takes what tells most per second, and waits if that is a build that is not ready yet.
        let mut at_hand = [self.ready(), building.clone()].concat();
        at_hand.retain(|&node| node <= search.graph().tip());
        let cost = |node: Node| match self.probe(node) {
            job if self.build_for(&job).is_some() => pace.test_after(0.0),
            job => pace.test_after(
                self.building(&job)
                    .map_or(1.0, |step| 0.99 * bisect.share_left(step, self.now)),
            ),
        };
        for waiting in 0..free {
            let question = Question {
                running: &expected,
                free: free - waiting,
                at_hand: &at_hand,
                cost: &cost,
            };
            let Some(choice) = search.choose(&self.view.now, &question) else {
                break;
            };
            let job = self.probe(choice.node);
            let built_here = |seat: &&&Seat| {
                bisect.ledger.steps.iter().any(|step| {
                    bisect.is_prebuild(step)
                        && step.grant.agent == seat.agent
                        && step.grant.commit == bisect.range.hash(job.node)
                })
            };
            if let Some(order) = self
                .test_on(testers.iter().find(built_here).unwrap_or(&testers[0]), &job)
                .or_else(|| build(&job))
            {
                return Some(order);
            }
            expected.push(choice.node);
        }

        // Idle builders make what the next verdicts may ask for.
        builders().next()?;
        let ahead = self.ahead();
        if ahead.len() + building.len() >= 2 * seats.iter().map(|seat| seat.slots).sum::<usize>().min(most.max(4)) {
            return None;
        }
        let mut planned = [expected, building, ahead].concat();
        planned.sort_unstable();
        planned.dedup();
        let cost = |node: Node| {
            if at_hand.contains(&node) || planned.contains(&node) {
                f64::INFINITY
            } else {
                1.0
            }
        };
        let choice = search.choose(
            &self.view.now,
            &Question {
                cost: &cost,
                ..Question::beside(&planned)
            },
        )?;
        build(&self.probe(choice.node)).filter(|_| choice.bits >= AHEAD_BITS)
    }

    /// The live leases that may still matter.
    pub fn wanted(&self) -> Vec<u64> {
        let mut wanted: Vec<u64> = self
            .view
            .jobs
            .iter()
            .flat_map(|job| self.steps_for(job))
            .map(|step| step.grant.lease)
            .collect();
        if !self.view.exploring {
            return wanted;
        }
        let (search, tests, builds) = (&self.bisect.range.search, self.under_way(false), self.under_way(true));
        if !tests.is_empty() {
            let running: Vec<(Node, f64)> = tests
                .iter()
                .map(|(step, node)| (*node, self.bisect.share_left(step, self.now)))
                .collect();
            let pointless = search.pointless(&self.view.now, &running);
            wanted.extend(
                tests
                    .iter()
                    .zip(pointless)
                    .filter(|(_, pointless)| !pointless)
                    .map(|((step, _), _)| step.grant.lease),
            );
        }
        if !builds.is_empty() {
            let bits = search.bits(
                &self.view.now,
                &builds.iter().map(|(_, node)| *node).collect::<Vec<_>>(),
            );
            // With no test under way, a build may be the one that a tester is waiting for.
            let useful = bits.iter().any(|&bits| bits >= SPENT_BITS) || !tests.is_empty() || !self.view.jobs.is_empty();
            wanted.extend(
                builds
                    .iter()
                    .zip(bits)
                    .filter(|(_, bits)| *bits >= SPENT_BITS || !useful)
                    .map(|((step, _), _)| step.grant.lease),
            );
        }
        wanted
    }
}
