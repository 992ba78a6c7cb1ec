//! The real engine on one slot. Each test waits until advice has no more to say, as a slow build would make it.

use std::path::Path;

use anyhow::Result;
use polysect_engine::{
    Action, Advice, BisectId, Capability, Dated, Engine, Errand, Event, Hello, Input, Lease, Ledger, Load, Outcome,
    Phase, Report, StateKind, StreamId, Task, Time, ToAgent,
};
use polysect_store::blobs::Blobs;
use polysect_store::mirror::Mirror;

use super::examiner::Examiner;
use super::score::{Attempt, Test};
use crate::chores::look_up;
use crate::history::History;
use crate::wire;

const AGENT: &str = "eval";
const STREAM: StreamId = StreamId(1);
const TEST_MS: u64 = 1000;

/// The engine, and what it has asked for.
struct Driver {
    engine: Engine,
    now: Time,
    mirror: Mirror,
    patches: Blobs,
    errands: Vec<Errand>,
    lease: Option<Lease>,
}

impl Driver {
    /// Lets the engine plan after the input, and answers its lookups.
    fn give(&mut self, input: Input) {
        let mut effects = self.engine.handle(self.now, input);
        effects.append(self.engine.handle(self.now, Input::Tick));
        for action in effects.actions {
            match action {
                Action::Advise(errand) => self.errands.push(errand),
                Action::StopAdvice(id) => self.errands.retain(|errand| errand.id != id),
                Action::Send {
                    message: ToAgent::Lease(assignment),
                    ..
                } => self.lease = Some(assignment.lease),
                Action::LookUp { bisect, lookup } => {
                    let answer = look_up::answer(&lookup, &self.mirror, &self.patches);
                    self.give(Input::LookedUp { bisect, lookup, answer });
                }
                _ => {}
            }
        }
    }

    /// A hint comes before a question. That question is dropped, since the hint may lead to a better one.
    fn next_errand(&mut self) -> Option<Errand> {
        self.errands.sort_by_key(|errand| matches!(errand.task, Task::Hint(_)));
        self.errands.pop()
    }

    fn advise(&mut self, errand: Errand, advice: Advice) {
        for Errand { bisect, id, .. } in std::mem::take(&mut self.errands) {
            drop(self.engine.handle(
                self.now,
                Input::Advised {
                    bisect,
                    id,
                    advice: Advice::None,
                },
            ));
        }
        self.give(Input::Advised {
            bisect: errand.bisect,
            id: errand.id,
            advice,
        });
    }

    fn next_step(&mut self) -> Option<Lease> {
        self.give(Input::SetPaused(false));
        self.give(Input::SetPaused(true));
        self.lease.take()
    }

    fn report(&mut self, lease: Lease, outcome: Outcome) {
        self.now += TEST_MS;
        self.give(Input::Heartbeat {
            agent: AGENT.into(),
            stream: STREAM,
            steps: Vec::new(),
        });
        self.give(Input::Report {
            agent: lease.agent,
            report: Report {
                lease: lease.id,
                outcome: outcome.into(),
            },
        });
    }
}

pub async fn bisect(
    examiner: &mut Examiner<'_>,
    folder: &Path,
    spec: &polysect_proto::Spec,
    test: Test<'_>,
) -> Result<Attempt> {
    let spec = wire::spec::read(spec)?;
    let History { range, mirror, .. } = History::load(&folder.join("mirrors"), &spec)?;
    let patches = Blobs::open(folder.join("blobs"))?;
    let mut driver = Driver {
        engine: Engine::new([0; 32]),
        now: 0,
        mirror,
        patches,
        errands: Vec::new(),
        lease: None,
    };
    let id = BisectId::default();
    let hello = Hello {
        name: AGENT.into(),
        slots: 1,
        capabilities: Capability::ALL.to_vec(),
        ..Hello::default()
    };
    let ledger = Ledger::of([Dated {
        at: 0,
        event: Event::Spec(spec.clone()),
    }]);
    let load = Load {
        id: id.clone(),
        ledger,
        range,
        builds: Vec::new(),
        consults: true,
        steps_are_lost: false,
        earlier: None,
    };
    driver.give(Input::SetPaused(true));
    driver.give(Input::Joined {
        stream: STREAM,
        hello: hello.into(),
    });
    driver.give(Input::Load(load.into()));

    let mut outputs: Vec<String> = Vec::new();
    // With no test, the answer to the request for an explanation may open the search again.
    while driver.engine.queries().state(&id) == Some(StateKind::Running) || !spec.has_test() {
        if let Some(errand) = driver.next_errand() {
            let failure = errand.failure.map_or("", |number| &outputs[number - 1]);
            let advice = match &errand.task {
                Task::Hint(request) => Advice::Hint(polysect_advice::hint(request, &spec, &driver.mirror, failure)),
                Task::Ask(question) => Advice::Opinion(examiner.ask(question, failure).await?.into()),
            };
            driver.advise(errand, advice);
        } else if let Some(lease) = driver.next_step() {
            let (status, output) = test(lease.commit.as_str())?;
            outputs.push(output.clone());
            driver.report(
                lease,
                Outcome {
                    tail: output,
                    ..Outcome::exited(Phase::Test, status)
                },
            );
        } else {
            break;
        }
    }
    let status = driver
        .engine
        .queries()
        .status(&id, driver.now)
        .expect("the bisect is loaded");
    let confidence = status.culprit.is_some().then_some(status.candidates.confidence);
    Ok(examiner.finish(status.culprit.map(|culprit| culprit.commit), confidence, outputs.len()))
}
