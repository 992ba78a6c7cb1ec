//! When a resume brings new patterns, the stored logs are read for them, so that no test has to run again.

use std::fs;
use std::path::Path;

use polysect_engine::{Ledger, Outcome, Readings, Reread, Spec};
use polysect_store::scan::Scanner;

use crate::state::StateDir;
use crate::wire::outcome::read_readings;

pub fn logs(state: &StateDir, id: &str, ledger: &Ledger, spec: &Spec) -> Vec<Reread> {
    let is_unread = |outcome: &Outcome| {
        let lacks_a_pattern = spec
            .steps
            .patterns()
            .any(|pattern| !outcome.readings.contains_key(pattern));
        outcome.is_tested() && !outcome.cut && lacks_a_pattern
    };
    let mut rereads = Vec::new();
    for (step, number) in ledger.steps.iter().zip(1..) {
        if step.outcome.as_ref().is_some_and(is_unread)
            && let Some(readings) = scan(&state.step(id, number).join("test.log"), spec)
        {
            rereads.push(Reread {
                lease: step.lease.id,
                readings,
            });
        }
    }
    rereads
}

fn scan(log: &Path, spec: &Spec) -> Option<Readings> {
    let mut scanner = Scanner::new(spec.steps.patterns()).ok()?;
    // A step that printed nothing has no log.
    if log.exists() {
        scanner.feed(&fs::read(log).ok()?);
    }
    let mut readings = Default::default();
    scanner.finish(&mut readings);
    Some(read_readings(readings))
}
