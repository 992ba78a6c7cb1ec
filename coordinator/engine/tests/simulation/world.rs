//! Runs one bisect through the engine, with a simulated test, slots and clock.

use std::time::{Duration, Instant};

use fastrand::Rng;
use polysect_engine::{
    Action, Advice, BisectId, Engine, Errand, FaultKind, Halt, Hint, Input, Lease, LookedUp, Lookup, Note, Outcome,
    OverlayKind, Phase, Reading, Report, Spec, StateKind, StreamId, Suspect, Task, Time, ToAgent, WorkerName,
};
use polysect_engine::{Assignment, Origin};
use polysect_search::{Graph, Node, Shift};

use super::history;

/// The mean time of a step.
const STEP_MS: f64 = 1000.0;
const MOST_RUNS: usize = 5000;
const METRIC: &str = "(number)";

/// One run of the test.
pub struct Probe {
    pub node: Node,
    pub worker: usize,
    pub clean: bool,
    pub grafted: bool,
    /// The commits whose reverts it has.
    pub reverted: Vec<Node>,
    /// The tests of a suite that are asked for. Empty means all.
    pub tests: Vec<String>,
    /// The commits that were built in its checkout since that was clean, oldest first, and last its own.
    pub built: Vec<Node>,
    /// How many runs have ended before it.
    pub number: usize,
    /// Whether another step was running on its worker when it started.
    pub started_second: bool,
    /// The commit of the latest step that started on its worker while it ran.
    pub started_beside: Option<Node>,
}

pub fn fails_if(fails: bool) -> Outcome {
    Outcome::exited(Phase::Test, u32::from(fails))
}

pub fn measures(number: f64) -> Outcome {
    let reading = Reading {
        matched: true,
        unit: None,
        number: Some(number),
    };
    Outcome {
        readings: [(METRIC.to_owned(), reading)].into(),
        ..fails_if(false)
    }
}

/// A test that fails at the rate `bad` from the culprit on, and at the rate `good` before it.
pub fn planted(graph: &Graph, culprit: Node, bad: f64, good: f64) -> impl Fn(&Probe, &mut Rng) -> Outcome + use<> {
    let guilty = graph.descendants(&[culprit]);
    move |probe, rng| fails_if(rng.f64() < if guilty[probe.node as usize] { bad } else { good })
}

/// A number that moves by the share `shift` at the culprit, with even noise of the standard deviation `noise`.
pub fn shifted(graph: &Graph, culprit: Node, shift: f64, noise: f64) -> impl Fn(&Probe, &mut Rng) -> f64 + use<> {
    let guilty = graph.descendants(&[culprit]);
    move |probe, rng| 1.0 + shift * f64::from(guilty[probe.node as usize]) + noise * 12f64.sqrt() * (rng.f64() - 0.5)
}

pub fn normal(rng: &mut Rng) -> f64 {
    (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (std::f64::consts::TAU * rng.f64()).cos()
}

#[derive(Clone, Default)]
pub struct World {
    /// How many slots each worker has.
    pub workers: Vec<usize>,
    /// The σ of the log-normal step times.
    pub spread: f64,
    /// Whether builds leave files behind.
    pub incremental: bool,
    /// Whether there is a build command, and whether it runs in the user's tree.
    pub builds: bool,
    pub in_place: bool,
    pub deterministic: bool,
    pub metric: bool,
    /// Whether the test writes a report, and whether the bisect goes on after the first cause.
    pub suite: bool,
    pub all: bool,
    pub max_runs: Option<usize>,
    /// The commit that `--suspect` points at.
    pub suspect: Option<Node>,
    /// A commit, and a later one that reverts it.
    pub revert: Option<(Node, Node)>,
    /// Whether to fill in `End::leads`, which is slow.
    pub watches_lead: bool,
    pub seed: u64,
}

#[derive(Debug)]
pub struct End {
    pub state: StateKind,
    pub culprit: Option<Node>,
    pub verified: bool,
    pub candidates: Vec<Node>,
    /// Each of several culprits with its tests, and each test that has none with its reason.
    pub culprits: Vec<(Node, Vec<String>)>,
    pub unexplained: Vec<(String, &'static str)>,
    pub shift: Option<Shift>,
    pub halt: Option<Halt>,
    pub notes: Vec<Note>,
    /// Each time that runs had ended: how many in all, and the lead.
    pub leads: Vec<(usize, Option<Node>)>,
    /// Cancelled runs do not count.
    pub runs: usize,
    pub builds: usize,
    /// The real time that the engine took from a result to its next steps, each time.
    pub thinking: Vec<Duration>,
    /// The time, in mean steps.
    pub rounds: f64,
}

impl World {
    /// One worker.
    pub fn of(slots: usize, seed: u64) -> Self {
        Self {
            workers: vec![slots],
            seed,
            ..Self::default()
        }
    }

    pub fn bisect(&self, graph: &Graph, mut test: impl FnMut(&Probe, &mut Rng) -> Outcome) -> End {
        let id = BisectId::from("b");
        let mut run = Run::new(self);
        run.give(history::load(&id, graph, vec![history::first_event(self.spec(graph))]));
        let mut leads = Vec::new();
        loop {
            let started = Instant::now();
            let wake_at = run.plan();
            run.thinking
                .push(std::mem::take(&mut run.taking_reports) + started.elapsed());
            if run.engine.queries().state(&id) != Some(StateKind::Running) {
                return run.end(&id, leads);
            }
            if self.watches_lead {
                let lead = run.engine.queries().status(&id, run.now).unwrap().lead;
                leads.push((run.runs, lead.map(|lead| history::node(&lead.commit))));
            }
            run.now = run.running().map(|step| step.ends).fold(wake_at, Time::min);
            run.finish_steps(&mut test);
        }
    }

    fn spec(&self, graph: &Graph) -> Spec {
        let mut spec = Spec {
            deterministic: self.deterministic,
            max_runs: self.max_runs.or(Some(MOST_RUNS)),
            all: self.all,
            ..history::spec(graph)
        };
        spec.placement.most_steps = Some(self.workers.iter().sum());
        spec.suspects.extend(self.suspect.map(|_| Suspect::default()));
        if self.builds {
            spec.steps.build = "make".to_owned();
        }
        spec.steps.in_place = self.in_place;
        if self.suite {
            spec.steps.results = "results.xml".to_owned();
        }
        if self.metric {
            spec.steps.metric = METRIC.to_owned();
        }
        spec
    }
}

struct Slot {
    worker: usize,
    /// Its builds since it was clean, each with its leftovers.
    built: Vec<(Node, u64)>,
    step: Option<RunningStep>,
}

struct RunningStep {
    lease: Lease,
    tests: Vec<String>,
    built: Vec<(Node, u64)>,
    ends: Time,
    started_second: bool,
    started_beside: Option<Node>,
}

struct Run<'a> {
    world: &'a World,
    engine: Engine,
    now: Time,
    runs: usize,
    builds: usize,
    thinking: Vec<Duration>,
    taking_reports: Duration,
    rng: Rng,
    agents: Vec<WorkerName>,
    slots: Vec<Slot>,
}

impl<'a> Run<'a> {
    fn new(world: &'a World) -> Self {
        let rng = Rng::with_seed(world.seed);
        let mut run = Self {
            world,
            engine: Engine::new([0; 32]),
            now: 0,
            runs: 0,
            builds: 0,
            thinking: Vec::new(),
            taking_reports: Duration::ZERO,
            rng,
            agents: Vec::new(),
            slots: Vec::new(),
        };
        for (worker, &slots) in world.workers.iter().enumerate() {
            let hello = history::hello(&format!("agent{worker}"), slots);
            run.agents.push(hello.name.clone());
            run.slots.extend((0..slots).map(|_| Slot {
                worker,

                built: Vec::new(),
                step: None,
            }));
            run.give(Input::Joined {
                stream: StreamId(0),
                hello: hello.into(),
            });
        }
        run
    }

    /// Only a tick has actions that matter here.
    fn give(&mut self, input: Input) {
        drop(self.engine.handle(self.now, input));
    }

    fn running(&self) -> impl Iterator<Item = &RunningStep> {
        self.slots.iter().filter_map(|slot| slot.step.as_ref())
    }

    /// Carries out the engine's actions until it has no more. Returns when it wants to be woken.
    fn plan(&mut self) -> Time {
        for agent in self.agents.clone() {
            self.give(Input::Heartbeat {
                agent,
                stream: StreamId(0),
                steps: Vec::new(),
            });
        }
        loop {
            let effects = self.engine.handle(self.now, Input::Tick);
            if effects.actions.is_empty() {
                return effects.wake_at;
            }
            for action in effects.actions {
                match action {
                    Action::Send {
                        message: ToAgent::Lease(assignment),
                        ..
                    } => self.start(*assignment),
                    Action::Send {
                        message: ToAgent::Cancel(lease),
                        ..
                    } => {
                        let mut slots = self.slots.iter_mut();
                        let step = slots
                            .find_map(|slot| slot.step.take_if(|step| step.lease.id == lease))
                            .unwrap();
                        self.report(
                            step.lease,
                            Outcome::faulted(Phase::Test, FaultKind::Cancelled, "cancelled"),
                        );
                    }
                    Action::Advise(errand) => self.advise(errand),
                    Action::LookUp { bisect, lookup } => self.look_up(bisect, lookup),
                    _ => {}
                }
            }
        }
    }

    /// Prefers a slot that has the commit already, as an agent does.
    fn start(&mut self, assignment: Assignment) {
        let Assignment {
            lease, reuse, tests, ..
        } = assignment;
        let after = reuse.after.map(|(after, _)| history::node(&after));
        let node = history::node(&lease.commit);
        let running = self.slots.iter_mut().filter_map(|slot| slot.step.as_mut());
        let mut started_second = false;
        for other in running.filter(|other| other.lease.agent == lease.agent) {
            (started_second, other.started_beside) = (true, Some(node));
        }
        let free = self
            .slots
            .iter_mut()
            .filter(|slot| slot.step.is_none() && self.agents[slot.worker] == lease.agent);
        let slot = free
            .min_by_key(|slot| slot.built.last().is_none_or(|&(held, _)| held != after.unwrap_or(node)))
            .expect("a free slot");
        let has_build = slot
            .built
            .last()
            .is_some_and(|&(held, leftovers)| held == node && !(lease.clean && leftovers != 0));
        self.builds += usize::from(!(has_build && reuse.same_build));
        if !self.world.incremental || lease.clean {
            slot.built.clear();
        }
        for next in after.into_iter().chain([node]) {
            match slot.built.last() {
                Some(&(held, _)) if held == next => {}
                None if !self.world.in_place => slot.built.push((next, 0)),
                _ => slot.built.push((next, self.rng.u64(1..))),
            }
        }
        let spread = self.world.spread;
        let duration = STEP_MS * (spread * normal(&mut self.rng) - spread * spread / 2.0).exp();

        slot.step = Some(RunningStep {
            built: slot.built.clone(),
            lease,
            tests,
            ends: self.now + duration.ceil() as Time,
            started_second,
            started_beside: None,
        });
    }

    fn finish_steps(&mut self, test: &mut impl FnMut(&Probe, &mut Rng) -> Outcome) {
        let now = self.now;
        let ended = self
            .slots
            .iter_mut()
            .filter_map(|slot| Some((slot.worker, slot.step.take_if(|step| step.ends <= now)?)));
        let ended: Vec<(usize, RunningStep)> = ended.collect();
        for (worker, step) in ended {
            let RunningStep {
                lease, built, tests, ..
            } = step;
            let (_, leftovers) = built[built.len() - 1];
            let origin = built.iter().nth_back(1).map(|&(node, leftovers)| Origin {
                commit: history::commit(node),
                leftovers,
            });
            let grafted = lease.overlays.iter().any(|overlay| overlay.kind == OverlayKind::Merge);
            let reverts = lease
                .overlays
                .iter()
                .filter(|overlay| overlay.kind == OverlayKind::Revert);
            let probe = Probe {
                reverted: reverts
                    .map(|revert| history::node(&revert.content.as_str().into()))
                    .collect(),
                tests,
                node: history::node(&lease.commit),
                worker,
                clean: leftovers == 0,
                grafted,
                built: built.iter().map(|&(node, _)| node).collect(),
                number: self.runs,
                started_second: step.started_second,
                started_beside: step.started_beside,
            };
            let outcome = Outcome {
                // So that builds are worth saving.
                build_ms: if self.world.suite { STEP_MS as u64 / 2 } else { 0 },
                leftovers,
                origin,
                ..test(&probe, &mut self.rng)
            };
            self.report(lease, outcome);
            self.runs += 1;
        }
    }

    fn look_up(&mut self, bisect: BisectId, lookup: Lookup) {
        let answer = match (&lookup, self.world.revert) {
            (Lookup::Undoing { commit, .. }, Some((landed, revert))) if history::node(commit) == landed => {
                LookedUp::Commits(vec![history::commit(revert)])
            }
            (Lookup::Patch(diff), _) => LookedUp::Patch(diff.from.to_string()),
            _ => LookedUp::Nothing,
        };
        self.give(Input::LookedUp { bisect, lookup, answer });
    }

    fn report(&mut self, lease: Lease, outcome: Outcome) {
        let started = Instant::now();
        self.give(Input::Report {
            agent: lease.agent,
            report: Report {
                lease: lease.id,
                outcome: outcome.into(),
            },
        });
        self.taking_reports += started.elapsed();
    }

    fn advise(&mut self, errand: Errand) {
        let Task::Hint(request) = errand.task else {
            panic!("there is no model");
        };
        let ranking = self
            .world
            .suspect
            .iter()
            .map(|&node| (history::commit(node), 1.0))
            .collect();
        let advice = Advice::Hint(Hint {
            source: request.source,
            key: request.key,
            ranking,
        });
        self.give(Input::Advised {
            bisect: errand.bisect,
            id: errand.id,
            advice,
        });
    }

    fn end(&self, id: &BisectId, leads: Vec<(usize, Option<Node>)>) -> End {
        let status = self.engine.queries().status(id, self.now).unwrap();
        let culprit = status.culprit.as_ref();
        let names = |tests: &[&str]| Vec::from_iter(tests.iter().map(|&test| test.to_owned()));
        let mut unexplained = Vec::new();
        for group in &status.unexplained {
            unexplained.extend(names(&group.tests).into_iter().map(|test| (test, group.why.reason())));
        }
        End {
            culprits: (status.culprits.iter())
                .map(|cause| (history::node(&cause.commit), names(&cause.tests)))
                .collect(),
            unexplained,
            builds: self.builds,
            thinking: self.thinking.clone(),
            state: status.state,
            culprit: culprit.map(|culprit| history::node(&culprit.commit)),
            verified: culprit.is_some_and(|culprit| culprit.verified),
            candidates: status
                .candidates
                .listed
                .iter()
                .map(|(commit, _)| history::node(commit))
                .collect(),
            shift: culprit.and_then(|culprit| culprit.shift),
            halt: status.halted.map(|halted| halted.halt.clone()),
            notes: status.notes,
            leads,
            runs: self.runs,
            rounds: self.now as f64 / STEP_MS,
        }
    }
}
