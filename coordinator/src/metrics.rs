//! Prometheus metrics. No label holds a user's text, so they need no token.

use axum::http::header;
use polysect_proto::{Outcome, State, Work};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;

use crate::owner::Owner;
use crate::scheduler::Scheduler;

type Labels = Vec<(&'static str, String)>;

/// What is counted as it happens. The rest is read at each scrape.
pub struct Metrics {
    steps: Family<Labels, Counter>,
    step_seconds: Histogram,
    pub pass_seconds: Histogram,
    pub journal_errors: Counter,
    launches: Family<Labels, Counter>,
}

impl Default for Metrics {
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

/// `done`, or the kind of fault.
pub fn ending(outcome: &Outcome) -> String {
    outcome.fault().map_or("done".to_owned(), |fault| {
        fault.kind().word().replace("unspecified", "fault")
    })
}

impl Metrics {
    pub fn step(&self, work: Work, outcome: &Outcome, duration_ms: u64) {
        self.steps
            .get_or_create(&vec![("work", work.word()), ("end", ending(outcome))])
            .inc();
        if outcome.fault().is_none() {
            self.step_seconds.observe(duration_ms as f64 / 1000.0);
        }
    }

    pub fn launch(&self, pool: &str, joined: bool) {
        let end = if joined { "joined" } else { "failed" };
        self.launches
            .get_or_create(&vec![("pool", pool.to_owned()), ("end", end.to_owned())])
            .inc();
    }
}

fn render(scheduler: &mut Scheduler) -> String {
    let (counted, workers, mut registry) = (
        &scheduler.metrics,
        scheduler.workers(),
        Registry::with_prefix("polysect"),
    );
    let mut gauge = |name: &str, help: &str, values: Vec<(Labels, usize)>| {
        let family = Family::<Labels, Gauge>::default();
        for (labels, value) in values {
            family.get_or_create(&labels).set(value as i64);
        }
        registry.register(name, help, family);
    };
    let by_state = |values: &[(&str, usize)]| {
        values
            .iter()
            .map(|(state, value)| (vec![("state", (*state).to_owned())], *value))
            .collect()
    };
    gauge(
        "build",
        "Always 1",
        vec![(vec![("version", env!("CARGO_PKG_VERSION").to_owned())], 1)],
    );
    let bisects = |state: State, waits: bool| {
        scheduler
            .loaded()
            .filter(|bisect| bisect.state() == state && (state != State::Running || bisect.waiting.is_empty() != waits))
            .count()
    };
    let states = [
        ("running", bisects(State::Running, false)),
        ("waiting", bisects(State::Running, true)),
        ("halted", bisects(State::Halted, false)),
    ];
    gauge(
        "bisects",
        "Unfinished bisects; a waiting one has no worker",
        by_state(&states),
    );
    let states = ["ready", "drained", "sick", "offline"]
        .map(|state| (state, workers.iter().filter(|worker| worker.state == state).count()));
    gauge("workers", "Agents and rigs", by_state(&states));
    let present = || workers.iter().filter(|worker| worker.state != "offline");
    let free = present()
        .filter(|worker| worker.state != "drained")
        .map(|worker| (worker.slots as usize).saturating_sub(worker.steps.len()));
    gauge(
        "slots",
        "Places for steps",
        by_state(&[
            ("busy", present().map(|worker| worker.steps.len()).sum()),
            ("free", free.sum()),
        ]),
    );
    let agents = scheduler.pools.iter().flat_map(|pool| {
        [("running", pool.running), ("starting", pool.starting)].map(|(state, agents)| {
            (
                vec![("pool", pool.name.clone()), ("state", state.to_owned())],
                agents as usize,
            )
        })
    });
    gauge("pool_agents", "Agents that pools have launched", agents.collect());
    registry.register("steps", "Steps that have ended", counted.steps.clone());
    registry.register(
        "step_seconds",
        "The time of steps that had no fault",
        counted.step_seconds.clone(),
    );
    registry.register(
        "scheduling_seconds",
        "The time of one pass of the scheduler",
        counted.pass_seconds.clone(),
    );
    registry.register(
        "journal_errors",
        "Writes to the journal that failed",
        counted.journal_errors.clone(),
    );
    registry.register("pool_launches", "Launches by how they ended", counted.launches.clone());
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry).expect("a string takes any text");
    text
}

pub async fn serve(listener: TcpListener, owner: Owner) {
    let kind = [(
        header::CONTENT_TYPE,
        "application/openmetrics-text; version=1.0.0; charset=utf-8",
    )];
    let page = axum::routing::get(async move || (kind, owner.ask(render).await));
    if let Err(error) = axum::serve(listener, axum::Router::new().route("/metrics", page)).await {
        tracing::error!("metrics are no longer served: {error}");
    }
}
