//! Record, then tell: with a real journal that fails for a while.

use polysect_engine::{BisectId, Command, Input, LeaseId, Outcome, Phase, Report};
use polysect_proto::to_agent::Message;
use polysect_proto::{Hello, PROTOCOL, Source, Spec, Steps};
use polysect_store::mirror::Mirror;

use super::commands::NewBisect;
use super::core::Shell;
use super::streams::Sender;
use crate::history::History;
use crate::journal::database::Journal;
use crate::state::StateDir;
use crate::wire;

fn start_bisect(shell: &mut Shell, state: &StateDir) -> BisectId {
    let mirror = Mirror::open(&state.mirrors(), "m").unwrap();
    let commit = |time| format!("commit refs/heads/main\ncommitter A <a@example.org> {time} +0000\ndata 0\n");
    mirror
        .git(["fast-import", "--quiet"])
        .input((0..9).map(commit).collect::<String>())
        .bytes()
        .unwrap();
    let newest_first = mirror.git(["rev-list", "main"]).lines().unwrap();
    let spec = Spec {
        source: Some(Source {
            key: "m".into(),
            ..Source::default()
        }),
        good: vec![newest_first[8].clone()],
        bad: newest_first[0].clone(),
        steps: Some(Steps {
            test: "test".into(),
            ..Steps::default()
        }),
        confidence: 0.99,
        ..Spec::default()
    };
    let spec = wire::spec::read(&spec).unwrap();
    let history = History::load(&state.mirrors(), &spec).unwrap();
    shell
        .start(NewBisect {
            id: "b".into(),
            spec,
            answers: Vec::new(),
            history,
            lock: None,
            start_key: None,
        })
        .unwrap()
}

#[test]
fn nobody_hears_of_a_report_until_the_journal_has_taken_it() {
    let folder = tempfile::tempdir().unwrap();
    let state = StateDir(folder.path().to_owned());
    let journal = Journal::open(&state.journal(), false).unwrap();
    let mut shell = Shell::new(journal, state.open_stores().unwrap(), u64::MAX, 0).unwrap();
    let (sender, mut stream): (Sender, _) = tokio::sync::mpsc::unbounded_channel();
    let mut heard = || std::iter::from_fn(|| stream.try_recv().ok()?.unwrap().message).collect::<Vec<_>>();
    let hello = Hello {
        protocol: PROTOCOL,
        name: "agent".into(),
        slots: 1,
        ..Hello::default()
    };
    shell.join(wire::agents::read_hello(hello).unwrap(), sender).unwrap();
    let id = start_bisect(&mut shell, &state);
    shell.pass();
    let [Message::Lease(lease)] = &heard()[..] else {
        panic!("one lease was expected");
    };
    let watcher = shell.watch(&id).unwrap();

    let database = rusqlite::Connection::open(state.journal()).unwrap();
    let full_disk = "CREATE TRIGGER no_room BEFORE INSERT ON events BEGIN SELECT RAISE(ABORT, 'no room'); END";
    database.execute_batch(full_disk).unwrap();
    let report = Report {
        lease: LeaseId(lease.id),
        outcome: Outcome::exited(Phase::Test, 1).into(),
    };
    shell.give(Input::Report {
        agent: "agent".into(),
        report,
    });
    shell.pass();
    assert_eq!(heard(), []);
    for status in [&shell.status(&id).unwrap(), &**watcher.borrow()] {
        assert!(status.waiting.contains("no room") && status.probes.iter().all(|probe| probe.running));
    }
    assert!(shell.call(id.clone(), Command::Cancel).is_err());

    database.execute_batch("DROP TRIGGER no_room").unwrap();
    shell.pass();
    assert!(matches!(heard()[..], [Message::Receipt(_), Message::Lease(_)]));
    assert!(!shell.ledger(&id).unwrap().steps[0].is_running());
    assert_eq!(watcher.borrow().waiting, "");
}
