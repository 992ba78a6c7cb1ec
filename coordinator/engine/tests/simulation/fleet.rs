//! Agents die, freeze and disconnect. Their reports come late, twice and out of order. The coordinator restarts.

use std::collections::{BTreeMap, HashMap};

use fastrand::Rng;
use polysect_engine::{
    Action, Assignment, BisectId, CallId, Command, Dated, Engine, FaultKind, Hello, Input, LeaseId, LookedUp, Mark,
    Outcome, Phase, Record, Report, StateKind, StreamId, Time, ToAgent, Verdict, Work, WorkerName,
};
use polysect_search::{Graph, Node};

use crate::history;
use crate::world::fails_if;

const COMMITS: u32 = 31;
const STRIDE_MS: u64 = 700;
const HOUR_MS: u64 = 3_600_000;

struct Step {
    assignment: Assignment,
    ends: Time,
    cancelled: bool,
}

#[derive(Default)]
struct Agent {
    hello: Hello,
    stream: Option<StreamId>,
    /// None stands for the end of the stream.
    inbox: Vec<Option<ToAgent>>,
    frozen_until: Time,
    running: Vec<Step>,
    unacknowledged: Vec<(Assignment, Report)>,
}

/// A report on its way.
struct Letter {
    arrives: Time,
    agent: WorkerName,
    report: Report,
}

struct Simulation {
    graph: Graph,
    rng: Rng,
    now: Time,
    engine: Engine,
    journal: BTreeMap<BisectId, Vec<Dated>>,
    /// Of the bisects that have yet to find them.
    culprits: BTreeMap<BisectId, Node>,
    agents: Vec<Agent>,
    post: Vec<Letter>,
    /// When the coordinator acknowledged a test of each commit.
    tested: HashMap<(BisectId, Node), Time>,
    leased: HashMap<LeaseId, Time>,
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let graph = history::line(COMMITS);
        let mut spec = history::spec(&graph);
        let has_artifacts = rng.bool();
        spec.steps.artifacts.extend(has_artifacts.then(|| "out".to_owned()));
        spec.steps.rig_wait_ms = 60_000;
        spec.deterministic = rng.bool();

        let agent = |number| {
            let rigs = if has_artifacts { rng.u32(..3) } else { 0 };
            let rigs = (0..rigs).map(|rig| format!("rig{number}{rig}").into()).collect();
            Agent {
                hello: Hello {
                    rigs,
                    ..history::hello(&format!("agent{number}"), rng.usize(1..4))
                },
                ..Agent::default()
            }
        };
        let agents = (0..=seed % 3).map(agent).collect();
        let ids = (0..=seed % 2).map(|number| BisectId::from(format!("b{number}")));
        let mut simulation = Self {
            journal: ids
                .clone()
                .map(|id| (id, vec![history::first_event(spec.clone())]))
                .collect(),
            culprits: ids.map(|id| (id, rng.u32(..COMMITS))).collect(),
            graph,
            rng,
            now: 0,
            engine: Engine::new([0; 32]),
            agents,
            post: Vec::new(),
            tested: HashMap::new(),
            leased: HashMap::new(),
        };
        simulation.restart();
        simulation
    }

    fn give(&mut self, input: Input) {
        let effects = self.engine.handle(self.now, input);
        for record in effects.records {
            if let Record::Event { bisect, turn, event } = record {
                let events = self.journal.get_mut(&bisect).unwrap();
                assert_eq!(turn, events.len());
                events.push(event);
            }
        }
        let mut lookups = Vec::new();
        for action in effects.actions {
            let (stream, message) = match action {
                Action::Send { stream, message, .. } => (stream, Some(message)),
                Action::Disconnect { stream, .. } => (stream, None),
                Action::LookUp { bisect, lookup } => {
                    lookups.push((bisect, lookup));
                    continue;
                }
                _ => continue,
            };
            if let Some(ToAgent::Lease(assignment)) = &message {
                assert_eq!(
                    self.leased.insert(assignment.lease.id, self.now),
                    None,
                    "a lease id is used twice"
                );
            }
            if let Some(agent) = self.agents.iter_mut().find(|agent| agent.stream == Some(stream)) {
                agent.inbox.push(message);
            }
        }
        for (bisect, lookup) in lookups {
            let answer = LookedUp::Nothing;
            self.give(Input::LookedUp { bisect, lookup, answer });
            self.give(Input::Tick);
        }
    }

    fn restart(&mut self) {
        self.engine = Engine::new(std::array::from_fn(|_| self.rng.u8(..)));
        self.agents.iter_mut().for_each(|agent| agent.stream = None);
        for (id, events) in self.journal.clone() {
            self.give(history::load(&id, &self.graph, events));
        }
    }

    fn make_trouble(&mut self) {
        let index = self.rng.usize(..self.agents.len());
        match self.rng.u32(..120) {
            0 | 1 => {
                self.disconnect(index);
                let hello = Hello {
                    instance: self.rng.u64(..),
                    ..self.agents[index].hello.clone()
                };
                self.agents[index] = Agent {
                    hello,
                    frozen_until: self.now + 8_000,
                    ..Agent::default()
                };
            }
            kind @ 2..5 => {
                if kind < 4 {
                    self.disconnect(index);
                }
                self.agents[index].frozen_until = self.now + self.rng.u64(..45_000);
            }
            5 => self.restart(),
            _ => {}
        }
    }

    fn disconnect(&mut self, index: usize) {
        if let Some(stream) = self.agents[index].stream.take() {
            self.give(Input::Left {
                agent: self.agents[index].hello.name.clone(),
                stream,
            });
        }
    }

    fn run_agent(&mut self, index: usize) {
        if self.agents[index].frozen_until > self.now {
            return;
        }
        for message in std::mem::take(&mut self.agents[index].inbox) {
            if self.agents[index].stream.is_some() {
                self.obey(index, message);
            }
        }
        let stream = self.agents[index].stream.unwrap_or_else(|| self.join(index));
        self.give(Input::Heartbeat {
            agent: self.agents[index].hello.name.clone(),
            stream,
            steps: Vec::new(),
        });
        let ended: Vec<Step> = self.agents[index]
            .running
            .extract_if(.., |step| step.ends <= self.now)
            .collect();
        for step in ended {
            let report = Report {
                lease: step.assignment.lease.id,
                outcome: self.outcome(&step).into(),
            };
            self.send(index, &report);
            self.agents[index].unacknowledged.push((step.assignment, report));
        }
    }

    fn join(&mut self, index: usize) -> StreamId {
        let stream = StreamId(self.rng.u64(..));
        let agent = &mut self.agents[index];
        agent.stream = Some(stream);
        let reports: Vec<Report> = agent.unacknowledged.iter().map(|(_, report)| report.clone()).collect();
        let running = agent.running.iter().map(|step| step.assignment.lease.id);
        let hello = Hello {
            leases: running.chain(reports.iter().map(|report| report.lease)).collect(),
            ..agent.hello.clone()
        };
        self.give(Input::Joined {
            stream,
            hello: hello.into(),
        });
        reports.iter().for_each(|report| self.send(index, report));
        stream
    }

    fn obey(&mut self, index: usize, message: Option<ToAgent>) {
        let agent = &mut self.agents[index];
        match message {
            None => agent.stream = None,
            Some(ToAgent::Lease(assignment)) => self.start(index, *assignment),
            Some(ToAgent::Cancel(lease)) => {
                for step in agent
                    .running
                    .iter_mut()
                    .filter(|step| step.assignment.lease.id == lease)
                {
                    step.ends = self.now;
                    step.cancelled = true;
                }
            }
            Some(ToAgent::Receipt { lease, .. }) => {
                for (assignment, report) in agent.unacknowledged.extract_if(.., |(_, report)| report.lease == lease) {
                    if report.outcome.is_tested() {
                        self.tested
                            .insert((assignment.bisect, history::node(&assignment.lease.commit)), self.now);
                    }
                }
            }
        }
    }

    fn start(&mut self, index: usize, assignment: Assignment) {
        let agent = &mut self.agents[index];
        let lease = &assignment.lease;
        let room = if lease.rig.is_some() { 1 } else { agent.hello.slots };
        let taken = agent
            .running
            .iter()
            .filter(|step| step.assignment.lease.rig == lease.rig)
            .count();
        assert!(taken < room, "a worker is overbooked");

        let tested = self
            .tested
            .get(&(assignment.bisect.clone(), history::node(&lease.commit)));
        let is_repeat = !lease.is_build() && tested.is_some_and(|&since| since < self.leased[&lease.id]);
        assert!(
            !(is_repeat && assignment.spec.deterministic),
            "a finished test is run again"
        );
        agent.running.push(Step {
            assignment,
            ends: self.now + self.rng.u64(500..6_000),
            cancelled: false,
        });
    }

    /// A build's artifact is its commit's hash.
    fn outcome(&mut self, step: &Step) -> Outcome {
        let lease = &step.assignment.lease;
        let fault = |phase, kind| Outcome::faulted(phase, kind, "a fault");
        match (self.rng.u32(..40), lease.work) {
            _ if step.cancelled => fault(Phase::Test, FaultKind::Cancelled),
            (0, _) => fault(Phase::Test, FaultKind::DiskFull),
            (1, _) if lease.rig.is_some() => fault(Phase::Test, FaultKind::RigLost),
            (2, _) if lease.rig.is_some() => fault(Phase::Deploy, FaultKind::RigUnfit),
            (_, Work::Build) => Outcome {
                artifact: lease.commit.to_string(),
                ..Outcome::exited(Phase::Build, 0)
            },
            (_, work) => {
                assert!(
                    work == Work::Both || lease.artifact == lease.commit.as_str(),
                    "the wrong build is tested"
                );
                match self.culprits.get(&step.assignment.bisect) {
                    Some(&culprit) => fails_if(is_bad(history::node(&lease.commit), culprit)),
                    None => fault(Phase::Test, FaultKind::Cancelled),
                }
            }
        }
    }

    fn send(&mut self, index: usize, report: &Report) {
        for _ in 0..self.rng.choice([1, 1, 1, 2]).unwrap() {
            let arrives = self.now + self.rng.choice([0, 0, 0, 2_000, 40_000]).unwrap();
            self.post.push(Letter {
                arrives,
                agent: self.agents[index].hello.name.clone(),
                report: report.clone(),
            });
        }
    }

    fn deliver_post(&mut self) {
        self.rng.shuffle(&mut self.post);
        let due: Vec<Letter> = self.post.extract_if(.., |letter| letter.arrives <= self.now).collect();
        for Letter { agent, report, .. } in due {
            self.give(Input::Report { agent, report });
        }
    }

    /// Checks a bisect that has halted or ended, and resumes it after a halt.
    fn attend(&mut self, id: BisectId, culprit: Node) {
        if self.engine.queries().state(&id) == Some(StateKind::Running) {
            return;
        }
        let status = self.engine.queries().status(&id, self.now).unwrap();
        for probe in &status.probes {
            let right = Verdict::Mark(Mark::bad_if(is_bad(history::node(probe.commit), culprit)));
            let is_no_verdict = matches!(probe.verdict, Verdict::None | Verdict::Retired | Verdict::Question(_));
            assert!(is_no_verdict || probe.verdict == right, "{:?}", probe.verdict);
        }
        if let Some(halted) = status.halted {
            let reason = halted.halt.reason();
            assert!(
                matches!(
                    reason,
                    "commit-kills-rigs" | "commit-kills-agents" | "rigs-unreachable" | "workers-unfit"
                ),
                "{halted:?}"
            );
            self.give(Input::Call {
                call: CallId(0),
                bisect: id,
                command: Command::Resume(None),
            });
        } else {
            let found = status.culprit.expect("a culprit");
            assert_eq!((history::node(&found.commit), found.verified), (culprit, true));
            self.culprits.remove(&id);
        }
    }

    fn run(mut self) {
        while !self.culprits.is_empty() {
            assert!(self.now < HOUR_MS, "no answer within an hour");
            self.now += STRIDE_MS;
            self.make_trouble();
            (0..self.agents.len()).for_each(|index| self.run_agent(index));
            self.deliver_post();
            self.give(Input::Tick);
            for (id, culprit) in self.culprits.clone() {
                self.attend(id, culprit);
            }
            self.give(Input::Tick);
        }
    }
}

/// The good end is the node `COMMITS`.
fn is_bad(node: Node, culprit: Node) -> bool {
    (culprit..COMMITS).contains(&node)
}

#[test]
fn no_fault_of_the_fleet_changes_a_verdict_or_loses_a_result() {
    for seed in 0..2000 {
        assert!(
            std::panic::catch_unwind(|| Simulation::new(seed).run()).is_ok(),
            "seed {seed}"
        );
    }
}
