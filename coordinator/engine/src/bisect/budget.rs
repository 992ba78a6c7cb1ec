//! `--max-runs` and `--max-time`.

use crate::halt::Budget;
use crate::ids::Time;
use crate::ledger::{Ledger, Step};

const DEFAULT_MAX_RUNS: usize = 2000;

/// The budget that is spent, if one is.
pub fn spent(ledger: &Ledger, now: Time) -> Option<Budget> {
    let max_runs = max_runs(ledger);
    if runs(ledger).filter(|step| !step.is_running()).count() >= max_runs {
        return Some(Budget::Runs(max_runs));
    }
    let max_time = ledger.spec.max_time_ms?;
    (ledger.steps.working_ms(now) >= max_time).then_some(Budget::Milliseconds(max_time))
}

/// How many more tests may be started.
pub fn runs_left(ledger: &Ledger) -> usize {
    max_runs(ledger).saturating_sub(runs(ledger).count())
}

fn max_runs(ledger: &Ledger) -> usize {
    ledger.spec.max_runs.unwrap_or(DEFAULT_MAX_RUNS)
}

fn runs(ledger: &Ledger) -> impl Iterator<Item = &Step> {
    ledger
        .steps
        .iter()
        .filter(|step| !step.lease.is_build() && step.fault().is_none())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::outcome::{FaultKind, Outcome, Phase};
    use crate::scene::{Scene, pass};

    #[test]
    fn a_fault_is_not_a_run() {
        let mut scene = Scene::with_spec(8, |spec| spec.max_runs = Some(2));
        scene
            .ran(1, pass())
            .ran(2, Outcome::faulted(Phase::Test, FaultKind::DiskFull, "full"));
        assert_eq!((spent(&scene.ledger, 0), runs_left(&scene.ledger)), (None, 1));
        assert_eq!(spent(&scene.ran(2, pass()).ledger, 0), Some(Budget::Runs(2)));
    }

    #[test]
    fn only_the_time_of_steps_counts() {
        let mut scene = Scene::with_spec(8, |spec| spec.max_time_ms = Some(2000));
        assert_eq!(spent(&scene.ran(1, pass()).ledger, 99_000), None);
        assert_eq!(
            spent(&scene.ran(2, pass()).ledger, 99_000),
            Some(Budget::Milliseconds(2000))
        );
    }
}
