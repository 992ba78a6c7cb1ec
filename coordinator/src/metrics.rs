//! The Prometheus page. No label holds a user's text, so it needs no token.

use axum::http::header;
use polysect_engine::{Queries, StateKind, WorkerState, WorkerStatus};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;

use crate::counters::Labels;
use crate::owner::Owner;
use crate::shell::core::Shell;

const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Values = Vec<(Labels, usize)>;

pub async fn serve(listener: TcpListener, owner: Owner) {
    let page = axum::routing::get(async move || ([(header::CONTENT_TYPE, CONTENT_TYPE)], owner.ask(render).await));
    if let Err(error) = axum::serve(listener, axum::Router::new().route("/metrics", page)).await {
        tracing::error!("metrics are no longer served: {error}");
    }
}

fn render(shell: &mut Shell) -> String {
    let mut registry = Registry::with_prefix("polysect");
    let mut gauge = |name: &str, help: &str, values: Values| {
        let family = Family::<Labels, Gauge>::default();
        for (labels, value) in values {
            family.get_or_create(&labels).set(value as i64);
        }
        registry.register(name, help, family);
    };
    let workers = shell.engine().workers();
    gauge(
        "build",
        "Always 1",
        vec![(vec![("version", env!("CARGO_PKG_VERSION").to_owned())], 1)],
    );
    gauge(
        "bisects",
        "Unfinished bisects; a waiting one has no worker",
        bisects(shell.engine()),
    );
    gauge("workers", "Agents and rigs", workers_by_state(&workers));
    gauge("slots", "Places for steps", slots(&workers));
    gauge("pool_agents", "Agents that pools have launched", pool_agents(shell));
    shell.counters.register(&mut registry);

    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry).expect("a string takes any text");
    text
}

fn in_state(state: &str, value: usize) -> (Labels, usize) {
    (vec![("state", state.to_owned())], value)
}

fn bisects(engine: Queries) -> Values {
    let state = |id| match engine.state(id) {
        Some(StateKind::Running) if engine.is_waiting(id) => "waiting",
        state => state.unwrap_or(StateKind::Running).word(),
    };
    let count = |wanted| in_state(wanted, engine.loaded().filter(|id| state(id) == wanted).count());
    ["running", "waiting", "halted"].map(count).to_vec()
}

fn workers_by_state(workers: &[WorkerStatus]) -> Values {
    let count = |state: WorkerState| {
        in_state(
            state.word(),
            workers.iter().filter(|worker| worker.state == state).count(),
        )
    };
    WorkerState::ALL.map(count).to_vec()
}

fn slots(workers: &[WorkerStatus]) -> Values {
    let present = || workers.iter().filter(|worker| worker.state != WorkerState::Offline);
    let busy = present().map(|worker| worker.steps.len()).sum();
    let usable = present().filter(|worker| worker.state != WorkerState::Drained);
    let free = usable
        .map(|worker| worker.slots().saturating_sub(worker.steps.len()))
        .sum();
    vec![in_state("busy", busy), in_state("free", free)]
}

fn pool_agents(shell: &Shell) -> Values {
    let mut values = Values::new();
    for pool in &shell.pools {
        for (state, agents) in [("running", pool.running), ("starting", pool.starting)] {
            values.push((
                vec![("pool", pool.name.clone()), ("state", state.to_owned())],
                agents as usize,
            ));
        }
    }
    values
}
