//! Single rules of the scheduler, step by step.

use polysect_engine::{
    Action, BisectId, CallId, Capability, Command, Engine, Hello, Input, Lease, LookedUp, Outcome, Phase, Report, Spec,
    StateKind, StreamId, Time, ToAgent, Waiting,
};
use polysect_search::{Graph, Node};

use crate::history;
use crate::world::fails_if;

const COMMITS: u32 = 31;

struct Bench {
    engine: Engine,
    graph: Graph,
    now: Time,
}

impl Bench {
    fn new() -> Self {
        Self {
            engine: Engine::new([0; 32]),
            graph: history::line(COMMITS),
            now: 0,
        }
    }

    /// Returns the actions of the input and of a tick.
    fn give(&mut self, input: Input) -> Vec<Action> {
        let mut effects = self.engine.handle(self.now, input);
        effects.append(self.engine.handle(self.now, Input::Tick));
        effects.actions
    }

    fn join(&mut self, hello: Hello) -> Vec<Action> {
        self.give(Input::Joined {
            stream: StreamId(0),
            hello: hello.into(),
        })
    }

    fn start(&mut self, id: &str, change: impl FnOnce(&mut Spec)) -> Vec<Action> {
        let mut spec = history::spec(&self.graph);
        change(&mut spec);
        self.give(history::load(&id.into(), &self.graph, vec![history::first_event(spec)]))
    }

    fn report(&mut self, lease: &Lease, outcome: Outcome) -> Vec<Action> {
        self.give(Input::Report {
            agent: lease.agent.clone(),
            report: Report {
                lease: lease.id,
                outcome: outcome.into(),
            },
        })
    }
}

fn leases(actions: &[Action]) -> Vec<Lease> {
    let lease = |action: &Action| match action {
        Action::Send {
            message: ToAgent::Lease(assignment),
            ..
        } => Some(assignment.lease.clone()),
        _ => None,
    };
    actions.iter().filter_map(lease).collect()
}

fn cancels(actions: &[Action]) -> usize {
    actions
        .iter()
        .filter(|action| {
            matches!(
                action,
                Action::Send {
                    message: ToAgent::Cancel(_),
                    ..
                }
            )
        })
        .count()
}

fn node(lease: &Lease) -> Node {
    history::node(&lease.commit)
}

#[test]
fn an_unwanted_step_that_is_about_to_end_is_cancelled_only_once_it_is_overdue() {
    for deterministic in [false, true] {
        let mut bench = Bench::new();
        bench.join(history::hello("agent", 7));
        let started = leases(&bench.start("b", |spec| spec.deterministic = deterministic));
        let oldest = started.iter().min_by_key(|lease| node(lease)).unwrap();
        bench.now = 4_000;
        let at_once = cancels(&bench.report(oldest, fails_if(true)));
        bench.now = 4_600;
        let when_overdue = cancels(&bench.give(Input::Tick));
        // Of the seven, one has ended and two are at the ends.
        assert_eq!((at_once, when_overdue), if deterministic { (4, 0) } else { (0, 4) });
    }
}

#[test]
fn a_bisect_with_nothing_running_takes_one_slot_from_another() {
    let mut bench = Bench::new();
    bench.join(history::hello("agent", 4));
    assert_eq!(leases(&bench.start("first", |_| {})).len(), 4);
    assert_eq!(cancels(&bench.start("second", |_| {})), 1);
    bench.now = 1_000;
    assert_eq!(cancels(&bench.give(Input::Tick)), 0);
}

#[test]
fn a_step_never_goes_to_an_agent_that_lacks_its_capability() {
    let mut bench = Bench::new();
    bench.join(Hello {
        capabilities: vec![Capability::Steps],
        ..history::hello("old", 4)
    });
    assert_eq!(
        leases(&bench.start("b", |spec| spec.steps.picture = "a.png".into())),
        []
    );
    let waiting = bench.engine.queries().status(&"b".into(), 0).unwrap().waiting.cloned();
    assert_eq!(
        waiting,
        Some(Waiting::ForUpgrade {
            agent: "old".into(),
            lacks: Capability::Pictures
        })
    );

    let started = leases(&bench.join(history::hello("new", 2)));
    assert_eq!(
        started.iter().map(|lease| lease.agent.as_str()).collect::<Vec<_>>(),
        ["new", "new"]
    );
    assert_eq!(leases(&bench.start("plain", |_| {})).len(), 4);
}

#[test]
fn an_artifact_that_has_gone_is_built_again() {
    let mut bench = Bench::new();
    bench.join(history::hello("agent", 1));
    let build = leases(&bench.start("b", |spec| spec.steps.artifacts = vec!["out".into()])).remove(0);
    bench.give(Input::SetPaused(true));
    bench.report(
        &build,
        Outcome {
            artifact: "digest".into(),
            ..Outcome::exited(Phase::Build, 0)
        },
    );
    bench.give(Input::MissingArtifacts(["digest".to_owned()].into()));
    let next = leases(&bench.give(Input::SetPaused(false))).remove(0);
    assert_eq!((next.work, next.commit), (build.work, build.commit));
}

#[test]
fn nobody_hears_of_a_bisect_while_its_state_waits_for_a_lookup() {
    let mut bench = Bench::new();
    let id = BisectId::from("b");
    bench.join(history::hello("agent", 1));
    let mut actions = bench.start("b", |_| {});
    while let Some(lease) = leases(&actions).pop() {
        actions = bench.report(&lease, fails_if((9..COMMITS).contains(&node(&lease))));
    }
    let [Action::LookUp { lookup, .. }] = &actions[..] else {
        panic!("{actions:?}");
    };
    assert!(
        bench
            .give(Input::Call {
                call: CallId(1),
                bisect: id.clone(),
                command: Command::Look
            })
            .is_empty()
    );
    assert_eq!(bench.engine.queries().state(&id), None);

    let told = bench.give(Input::LookedUp {
        bisect: id.clone(),
        lookup: lookup.clone(),
        answer: LookedUp::Nothing,
    });
    assert!(matches!(
        told[..],
        [
            Action::Send {
                message: ToAgent::Receipt { .. },
                ..
            },
            Action::Publish(_),
            Action::Reply { .. }
        ]
    ));
    assert_eq!(bench.engine.queries().state(&id), Some(StateKind::Found));
}
