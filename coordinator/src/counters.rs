//! The metrics that are counted as things happen.

use polysect_engine::{BisectId, FaultKind, Outcome, Step};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::wire::outcome::FAULT_KINDS;
use crate::wire::values::WORKS;

pub type Labels = Vec<(&'static str, String)>;

pub struct Counters {
    steps: Family<Labels, Counter>,
    step_seconds: Histogram,
    pub pass_seconds: Histogram,
    pub journal_errors: Counter,
    launches: Family<Labels, Counter>,
}

impl Default for Counters {
    fn default() -> Self {
        Self {
            steps: Family::default(),
            step_seconds: Histogram::new(exponential_buckets(1.0, 3.0, 10)),
            pass_seconds: Histogram::new(exponential_buckets(0.001, 3.0, 9)),
            journal_errors: Counter::default(),
            launches: Family::default(),
        }
    }
}

impl Counters {
    /// Also logs it.
    pub fn step_ended(&self, bisect: &BisectId, step: &Step, outcome: &Outcome) {
        let end = match outcome.fault().map(|fault| fault.kind) {
            None => "done".to_owned(),
            Some(FaultKind::Other) => "fault".to_owned(),
            Some(kind) => FAULT_KINDS.write(kind).word(),
        };
        let lease = &step.lease;
        tracing::info!(
            bisect = bisect.as_str(),
            commit = lease.commit.short(),
            worker = lease.worker().as_str(),
            end,
            ms = step.duration(),
            "a step has ended"
        );
        self.steps
            .get_or_create(&vec![("work", WORKS.write(lease.work).word()), ("end", end)])
            .inc();
        if outcome.fault().is_none() {
            self.step_seconds.observe(step.duration() as f64 / 1000.0);
        }
    }

    pub fn launch_ended(&self, pool: &str, joined: bool) {
        let end = if joined { "joined" } else { "failed" };
        self.launches
            .get_or_create(&vec![("pool", pool.to_owned()), ("end", end.to_owned())])
            .inc();
    }

    pub fn register(&self, registry: &mut Registry) {
        registry.register("steps", "Steps that have ended", self.steps.clone());
        registry.register(
            "step_seconds",
            "The time of steps that had no fault",
            self.step_seconds.clone(),
        );
        registry.register(
            "scheduling_seconds",
            "The time of one pass of the scheduler",
            self.pass_seconds.clone(),
        );
        registry.register(
            "journal_errors",
            "Writes to the journal that failed",
            self.journal_errors.clone(),
        );
        registry.register("pool_launches", "Launches by how they ended", self.launches.clone());
    }
}
