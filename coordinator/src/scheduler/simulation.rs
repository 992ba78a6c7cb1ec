//! The scheduler against agents that die, freeze and disconnect, whose reports come late, twice and out of order,
//! while the coordinator itself is restarted.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use polysect_proto::outcome::End;
use polysect_proto::to_agent::Message;
use polysect_proto::*;
use polysect_store::blobs::Blobs;
use polysect_store::mirror::Mirror;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::Scheduler;
use crate::bisect::Stores;
use crate::journal::Journal;
use crate::range::Range;

const COMMITS: usize = 32;
const STRIDE_MS: u64 = 700;

struct World {
    mirrors: PathBuf,
    stores: Stores,
    /// Oldest first.
    hashes: Vec<String>,
    artifacts: Vec<String>,
}

impl World {
    fn new(folder: &Path) -> Self {
        let mirror = Mirror::open(&folder.join("mirrors"), "m").unwrap();
        let commit = |n| format!("commit refs/heads/main\ncommitter A <a@example.org> {n} +0000\ndata 0\n");
        mirror
            .git(["fast-import", "--quiet"])
            .input((0..COMMITS).map(commit).collect::<String>())
            .bytes()
            .unwrap();
        let hashes = mirror.git(["rev-list", "--reverse", "main"]).lines().unwrap();
        let [blobs, artifacts] = ["blobs", "artifacts"].map(|name| Blobs::open(folder.join(name)).unwrap());
        let digests = hashes
            .iter()
            .map(|hash| artifacts.put(hash.as_bytes()).unwrap())
            .collect();
        Self {
            mirrors: folder.join("mirrors"),
            stores: Stores { blobs, artifacts },
            hashes,
            artifacts: digests,
        }
    }

    fn scheduler(&self) -> Scheduler {
        Scheduler::new(
            Journal::open(Path::new(":memory:"), false).unwrap(),
            self.stores.clone(),
            u64::MAX,
            0,
        )
        .unwrap()
    }

    fn start(&self, scheduler: &mut Scheduler, id: &str, culprit: usize, split: bool, deterministic: bool) {
        let spec = Spec {
            source: Some(Source {
                key: "m".into(),
                ..Source::default()
            }),
            good: vec![self.hashes[0].clone()],
            bad: self.hashes[COMMITS - 1].clone(),
            steps: Some(Steps {
                test: culprit.to_string(),
                artifacts: vec!["out".into(); usize::from(split)],
                rig_wait_ms: 60_000,
                ..Steps::default()
            }),
            deterministic,
            confidence: 0.99,
            ..Spec::default()
        };
        let range = Range::load(&self.mirrors, &spec).unwrap();
        scheduler.start(id.to_owned(), spec, range, Vec::new(), None).unwrap();
    }

    fn place(&self, commit: &str) -> usize {
        self.hashes.iter().position(|hash| hash == commit).unwrap()
    }

    /// A bisect's test is the place of its culprit.
    fn outcome(&self, lease: &Lease, rng: &mut Rng) -> Outcome {
        let (place, culprit) = (
            self.place(&lease.commit),
            lease.steps.as_ref().unwrap().test.parse().unwrap(),
        );
        let ended = |phase: Phase, status| Outcome {
            phase: phase.into(),
            end: Some(End::Exit(status)),
            ..Outcome::default()
        };
        match (rng.u32(..40), lease.work()) {
            (0, _) => Outcome::faulted(Phase::Test, fault::Kind::DiskFull, "full"),
            (1, _) if !lease.rig.is_empty() => Outcome::faulted(Phase::Test, fault::Kind::RigLost, "gone"),
            (2, _) if !lease.rig.is_empty() => Outcome::faulted(Phase::Deploy, fault::Kind::RigUnfit, "sick"),
            (_, Work::Build) => Outcome {
                artifact: self.artifacts[place].clone(),
                ..ended(Phase::Build, 0)
            },
            (_, work) => {
                assert!(
                    work == Work::Both || lease.artifact == self.artifacts[place],
                    "the wrong build is tested"
                );
                ended(Phase::Test, u32::from(place >= culprit))
            }
        }
    }
}

struct Agent {
    hello: Hello,
    stream: Option<(u64, UnboundedReceiver<Result<ToAgent, tonic::Status>>)>,
    /// It does nothing until then.
    frozen: u64,
    running: Vec<(u64, Lease, bool)>,
    unacknowledged: Vec<(Lease, Report)>,
}

struct Run<'a> {
    world: &'a World,
    rng: Rng,
    scheduler: Scheduler,
    agents: Vec<Agent>,
    /// Reports on their way, each with when it arrives.
    post: Vec<(u64, String, Report)>,
    /// The bisects and commits whose verdicts the coordinator has acknowledged, and since when.
    known: HashMap<(String, String), u64>,
    deterministic: bool,
}

impl Run<'_> {
    fn send(&mut self, agent: usize, report: &Report) {
        for _ in 0..self.rng.choice([1, 1, 1, 2]).unwrap() {
            let delay = self.rng.choice([0, 0, 0, 2_000, 40_000]).unwrap();
            self.post.push((
                self.scheduler.now + delay,
                self.agents[agent].hello.name.clone(),
                report.clone(),
            ));
        }
    }

    fn obey(&mut self, index: usize) {
        let (agent, now) = (&mut self.agents[index], self.scheduler.now);
        while let Some(Ok(order)) = agent.stream.as_mut().map(|(_, orders)| orders.try_recv()) {
            match order.map(|order| order.message.unwrap()) {
                Err(_) => agent.stream = None,
                Ok(Message::Lease(lease)) => {
                    let room = if lease.rig.is_empty() {
                        agent.hello.slots as usize
                    } else {
                        1
                    };
                    assert!(
                        agent
                            .running
                            .iter()
                            .filter(|(_, other, _)| other.rig == lease.rig)
                            .count()
                            < room,
                        "a worker is overbooked"
                    );
                    let granted = self
                        .scheduler
                        .bisect_of(lease.id)
                        .and_then(|bisect| bisect.ledger.step(lease.id))
                        .map(|step| step.started);
                    let known = self.known.get(&(lease.bisect.clone(), lease.commit.clone()));
                    let repeat = lease.work() != Work::Build && known.is_some_and(|&since| Some(since) < granted);
                    assert!(!(self.deterministic && repeat), "a finished test is run again");
                    agent.running.push((now + self.rng.u64(500..6_000), lease, false));
                }
                Ok(Message::Cancel(id)) => {
                    agent
                        .running
                        .iter_mut()
                        .filter(|step| step.1.id == id)
                        .for_each(|step| (step.0, step.2) = (now, true));
                }
                Ok(Message::Receipt(receipt)) => {
                    for (lease, report) in agent
                        .unacknowledged
                        .extract_if(.., |(lease, _)| lease.id == receipt.lease)
                    {
                        if lease.work() != Work::Build && report.outcome.unwrap().fault().is_none() {
                            self.known.insert((lease.bisect, lease.commit), now);
                        }
                    }
                }
            }
        }
    }

    fn live(&mut self, index: usize) {
        let now = self.scheduler.now;
        if self.agents[index].frozen > now {
            return;
        }
        self.obey(index);
        let agent = &mut self.agents[index];
        let mut reports = Vec::new();
        if agent.stream.is_none() {
            let leases = agent
                .running
                .iter()
                .map(|step| step.1.id)
                .chain(agent.unacknowledged.iter().map(|(lease, _)| lease.id))
                .collect();
            let (orders, receiver) = unbounded_channel();
            agent.stream = Some((
                self.scheduler
                    .join(
                        Hello {
                            leases,
                            ..agent.hello.clone()
                        },
                        orders,
                    )
                    .unwrap(),
                receiver,
            ));
            reports.extend(agent.unacknowledged.iter().map(|(_, report)| report.clone()));
        }
        self.scheduler
            .heartbeat(&agent.hello.name, agent.stream.as_ref().unwrap().0, &Default::default());
        for (_, lease, cancelled) in agent.running.extract_if(.., |step| step.0 <= now) {
            let cut = Outcome::faulted(Phase::Test, fault::Kind::Cancelled, "cancelled");
            reports.push(Report {
                lease: lease.id,
                outcome: Some(if cancelled {
                    cut
                } else {
                    self.world.outcome(&lease, &mut self.rng)
                }),
            });
            agent.unacknowledged.push((lease, reports.last().unwrap().clone()));
        }
        reports.iter().for_each(|report| self.send(index, report));
    }

    fn make_trouble(mut self) -> Self {
        let (now, index) = (self.scheduler.now, self.rng.usize(..self.agents.len()));
        let (agent, kind) = (&mut self.agents[index], self.rng.u32(..120));
        if let Some((stream, _)) = agent.stream.take_if(|_| kind < 4) {
            self.scheduler.left(&agent.hello.name, stream);
        }
        match kind {
            0 | 1 => {
                (agent.running, agent.unacknowledged, agent.hello.instance, agent.frozen) =
                    (vec![], vec![], self.rng.u64(..), now + 8_000)
            }
            2..5 => agent.frozen = now + self.rng.u64(..45_000),
            5 => {
                self.scheduler =
                    Scheduler::new(self.scheduler.journal, self.world.stores.clone(), u64::MAX, now).unwrap();
                self.agents.iter_mut().for_each(|agent| agent.stream = None);
                for id in self.scheduler.journal.open_bisects().unwrap() {
                    self.load(&id);
                }
            }
            _ => {}
        }
        self
    }

    fn load(&mut self, id: &str) {
        let ledger = self.scheduler.ledger(id).unwrap();
        let range = Range::load(&self.world.mirrors, &ledger.spec).unwrap();
        self.scheduler.adopt(id.to_owned(), ledger, range, None).unwrap();
    }
}

fn simulate(world: &World, seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let scheduler = world.scheduler();
    let (split, deterministic) = (rng.bool(), rng.bool());
    let agent = |number| {
        let rigs = (0..rng.u32(..3) * u32::from(split))
            .map(|rig| format!("rig{number}{rig}"))
            .collect();
        let hello = Hello {
            protocol: PROTOCOL,
            name: format!("agent{number}"),
            slots: rng.u32(1..4),
            rigs,
            ..Hello::default()
        };
        Agent {
            hello,
            stream: None,
            frozen: 0,
            running: Vec::new(),
            unacknowledged: Vec::new(),
        }
    };
    let agents = (0..=seed % 3).map(agent).collect();
    let mut run = Run {
        world,
        rng,
        scheduler,
        agents,
        post: Vec::new(),
        known: HashMap::new(),
        deterministic,
    };
    let mut open: Vec<(String, usize)> = (0..=seed % 2)
        .map(|number| (format!("b{number}"), run.rng.usize(1..COMMITS)))
        .collect();
    for (id, culprit) in &open {
        world.start(&mut run.scheduler, id, *culprit, split, deterministic);
    }
    while !open.is_empty() {
        assert!(run.scheduler.now < 3_600_000, "no answer within an hour");
        run.scheduler.now += STRIDE_MS;
        run = run.make_trouble();
        (0..run.agents.len()).for_each(|index| run.live(index));
        run.rng.shuffle(&mut run.post);
        let now = run.scheduler.now;
        run.post
            .extract_if(.., |letter| letter.0 <= now)
            .for_each(|(_, agent, report)| run.scheduler.report(&agent, report));
        run.scheduler.advance();
        open.retain(|(id, culprit)| {
            if run
                .scheduler
                .bisects
                .get(id)
                .is_some_and(|entry| entry.bisect.is_open())
            {
                return true;
            }
            let status = run.scheduler.status(id).unwrap();
            for probe in status.probes.iter().filter(|probe| probe.has_verdict()) {
                assert_eq!(
                    probe.verdict(),
                    if world.place(&probe.commit) >= *culprit {
                        Verdict::Bad
                    } else {
                        Verdict::Good
                    }
                );
            }
            let Some(halt) = &status.halt else {
                assert_eq!(
                    (status.culprit.map(|commit| commit.hash).as_ref(), status.verified),
                    (Some(&world.hashes[*culprit]), true)
                );
                return false;
            };
            assert!(
                matches!(
                    &*halt.reason,
                    "commit-kills-rigs" | "rigs-unreachable" | "workers-unfit"
                ),
                "{halt:?}"
            );
            run.load(id);
            run.scheduler.resume(id, None).unwrap();
            true
        });
    }
}

#[test]
fn no_fault_of_the_fleet_changes_a_verdict_or_loses_a_result() {
    let folder = tempfile::tempdir().unwrap();
    let world = World::new(folder.path());
    std::thread::scope(|scope| {
        for first in 0..4 {
            let world = &world;
            scope.spawn(move || {
                for seed in (first..2000).step_by(4) {
                    let survived = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| simulate(world, seed)));
                    assert!(survived.is_ok(), "seed {seed}");
                }
            });
        }
    });
}

#[test]
fn an_unwanted_step_that_is_about_to_end_is_cancelled_only_once_it_is_overdue() {
    let folder = tempfile::tempdir().unwrap();
    let world = World::new(folder.path());
    for deterministic in [false, true] {
        let (mut scheduler, (sender, mut orders)) = (world.scheduler(), unbounded_channel());
        scheduler
            .join(
                Hello {
                    protocol: PROTOCOL,
                    name: "agent".into(),
                    slots: 7,
                    ..Hello::default()
                },
                sender,
            )
            .unwrap();
        world.start(&mut scheduler, "b", 1, false, deterministic);
        let mut advance = |scheduler: &mut Scheduler, now| {
            scheduler.now = now;
            scheduler.advance();
            std::iter::from_fn(|| orders.try_recv().ok()?.unwrap().message).collect::<Vec<_>>()
        };
        let cancels = |orders: Vec<Message>| {
            orders
                .iter()
                .filter(|order| matches!(order, Message::Cancel(_)))
                .count()
        };

        let leases = advance(&mut scheduler, 0).into_iter().filter_map(|order| match order {
            Message::Lease(lease) if world.place(&lease.commit) > 0 => Some(lease),
            _ => None,
        });
        let oldest = leases.min_by_key(|lease| world.place(&lease.commit)).unwrap();
        let bad = Outcome {
            phase: Phase::Test.into(),
            end: Some(End::Exit(1)),
            ..Outcome::default()
        };
        scheduler.now = 4_000;
        scheduler.report(
            "agent",
            Report {
                lease: oldest.id,
                outcome: Some(bad),
            },
        );
        let (at_once, overdue) = (
            cancels(advance(&mut scheduler, 4_000)),
            cancels(advance(&mut scheduler, 4_600)),
        );
        // Of the seven, one has ended and two are at the ends.
        assert_eq!((at_once, overdue), if deterministic { (4, 0) } else { (0, 4) });
    }
}
