//! The coordinator: it keeps the journal, decides what to test, and hands steps to agents.

mod advice;
mod announce;
pub mod backup;
mod bisect;
mod commits;
mod fleet;
mod http;
mod journal;
mod learning;
mod metrics;
mod owner;
mod pools;
mod range;
mod scheduler;
mod service;
mod state;
mod trust;

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Context;
use polysect_proto::admin_server::AdminServer;
use polysect_proto::bisects_server::BisectsServer;
use polysect_proto::fleet_server::FleetServer;
use polysect_proto::learning_server::LearningServer;
use polysect_proto::{MESSAGE_LIMIT, Role, Status};
use polysect_store::blobs::Blobs;
use polysect_store::files;
use tokio::net::{TcpListener, UnixListener};
use tokio_stream::wrappers::UnixListenerStream;
use tokio_util::sync::CancellationToken;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Server, ServerTlsConfig};

pub use learning::trial;
pub use polysect_text::duration;
pub use pools::Pool;
pub use state::{Holder, StateDir};

use bisect::Stores;
use journal::Journal;
use owner::Owner;
use scheduler::Scheduler;
use service::{Admin, Scope, Service};
use trust::{Certificate, Tokens};

pub struct Config {
    pub state_dir: StateDir,
    /// The room for artifacts. Those that a running bisect is about to test stay even past it.
    pub artifact_budget: u64,
}

/// How a fleet's coordinator meets the world.
pub struct Site {
    pub listener: TcpListener,
    /// The site's own certificate and key.
    pub certificate: Option<(PathBuf, PathBuf)>,
    /// Answers what is no gRPC call.
    pub pages: axum::Router,
    pub metrics: Option<TcpListener>,
    pub pools: Vec<Pool>,
}

/// How long a stop waits for the commands of pools, and for people to be told.
const LAST_CHORES: Duration = Duration::from_secs(15);

/// A lease's number is also its key, so it must be beyond guessing.
fn random_lease() -> u64 {
    let mut bytes = [0; 8];
    aws_lc_rs::rand::fill(&mut bytes).expect("the system gives random numbers");
    u64::from_le_bytes(bytes).max(1)
}

fn open(config: &Config, scope: Scope) -> anyhow::Result<Service> {
    let (state, local) = (config.state_dir.clone(), matches!(scope, Scope::Local { .. }));
    files::private_dir(&state.0).with_context(|| {
        format!(
            "cannot make the state folder {}; give another --state-dir",
            state.0.display()
        )
    })?;
    let journal = Journal::open(&state.journal(), local).with_context(|| state.journal().display().to_string())?;
    let stores = Stores {
        blobs: Blobs::open(state.0.join("blobs"))?,
        artifacts: Blobs::open(state.0.join("artifacts"))?,
    };
    let now = SystemTime::UNIX_EPOCH.elapsed()?.as_millis() as u64;
    let scheduler = Scheduler::new(journal, stores.clone(), config.artifact_budget, now)?;
    // A local run's user is waiting for it to end.
    let patience = Duration::from_secs(if local { 40 } else { 6 * 3600 });
    Ok(Service {
        owner: Owner::spawn(scheduler, state.clone(), patience),
        state,
        stores,
        scope,
        label_keys: Default::default(),
    })
}

fn server() -> Server {
    let pinging = Server::builder()
        .http2_keepalive_interval(Some(Duration::from_secs(10)))
        .http2_keepalive_timeout(Some(Duration::from_secs(20)));
    pinging
        .initial_stream_window_size(4 << 20)
        .initial_connection_window_size(16 << 20)
}

/// Serves the bisects of local runs on a socket, which must lie in a private folder. With `publish`, other commands
/// may reach the bisects that this process takes up through the same socket.
pub fn serve_local(config: &Config, socket: &Path, publish: bool) -> anyhow::Result<()> {
    let service = open(
        config,
        Scope::Local {
            socket: publish.then(|| socket.to_owned()),
        },
    )?;
    let incoming = UnixListenerStream::new(UnixListener::bind(socket)?);
    let router = server()
        .add_service(BisectsServer::new(service.clone()).max_decoding_message_size(MESSAGE_LIMIT))
        .add_service(AdminServer::new(Admin {
            owner: service.owner.clone(),
            tokens: None,
        }))
        .add_service(LearningServer::new(service.clone()).max_decoding_message_size(MESSAGE_LIMIT))
        .add_service(FleetServer::new(service));
    tokio::spawn(router.serve_with_incoming(incoming));
    Ok(())
}

/// Serves a fleet over TLS until `stop`. Agents keep working then, and hand their results in after the next start.
pub async fn serve_fleet(config: &Config, site: Site, stop: CancellationToken) -> anyhow::Result<()> {
    let Site {
        listener,
        certificate,
        pages,
        metrics,
        pools,
    } = site;
    let state_dir = config.state_dir.0.clone();
    let service = open(config, Scope::Fleet)?;
    let _lock = files::try_lock(&state_dir.join("coordinator.lock"))?
        .with_context(|| format!("another coordinator is using {}", state_dir.display()))?;
    let certificate = Certificate::load(&state_dir, certificate.as_ref().map(|(chain, key)| (&**chain, &**key)))?;
    let tls = ServerTlsConfig::new()
        .identity(certificate.identity.clone())
        .timeout(Duration::from_secs(20));
    let mut server = server()
        .tls_config(tls)
        .context("the certificate and its key cannot be used")?;
    let tokens = service
        .owner
        .ask(move |scheduler| Tokens::open(&state_dir, &scheduler.journal, &certificate))
        .await?;
    // Agents are let in only now, or their results would meet bisects that are not there yet.
    for id in service.owner.ask(|scheduler| scheduler.journal.open_bisects()).await? {
        if let Err(status) = service.load(&id).await {
            tracing::error!("bisect {id} cannot go on: {}", status.message());
        }
    }

    let (owner, launcher) = (
        service.owner.clone(),
        pools::Launcher::new(pools, &service, tokens.clone()).await?,
    );
    let launching = tokio::spawn(launcher.run(stop.clone()));
    metrics.map(|listener| tokio::spawn(metrics::serve(listener, owner.clone())));

    let (reporter, health) = tonic_health::server::health_reporter();
    let reflection = || {
        let builder = tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(polysect_proto::DESCRIPTORS);
        builder.register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let bisects = BisectsServer::new(service.clone()).max_decoding_message_size(MESSAGE_LIMIT);
    let learning = LearningServer::new(service.clone()).max_decoding_message_size(MESSAGE_LIMIT);
    let admin = Admin {
        owner: service.owner.clone(),
        tokens: Some(tokens.clone()),
    };
    let calls = tonic::service::Routes::new(health)
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?)
        .add_service(InterceptedService::new(bisects, tokens.guard(Role::Admin)))
        .add_service(InterceptedService::new(learning, tokens.guard(Role::Admin)))
        .add_service(AdminServer::with_interceptor(admin, tokens.guard(Role::Admin)))
        .add_service(FleetServer::with_interceptor(service, tokens.guard(Role::Agent)));
    let router = server.add_routes(calls.into_axum_router().merge(pages).into());
    tracing::info!("listening on {}", listener.local_addr()?);
    let chores = async {
        stop.cancelled().await;
        tracing::info!("stopping");
        reporter
            .set_service_status("", tonic_health::ServingStatus::NotServing)
            .await;
        owner.tell(|scheduler| scheduler.stopping = true);
        let done = async {
            drop(launching.await);
            while owner.ask(|scheduler| scheduler.is_notifying()).await {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        // What is cut short is in the journal, and is taken up after the next start.
        drop(tokio::time::timeout(LAST_CHORES, done).await);
    };
    tokio::select! {
        failed = router.serve_with_incoming(TcpIncoming::from(listener).with_nodelay(Some(true))) => failed?,
        () = chores => {}
    }
    owner.ask(Scheduler::close).await?;
    tracing::info!("stopped");
    Ok(())
}

/// Every bisect in a state folder as it was last saved, without probes.
pub fn saved_bisects(state: &StateDir) -> anyhow::Result<Vec<Status>> {
    Ok(if state.journal().exists() {
        Journal::open(&state.journal(), true)?.all_summaries()?
    } else {
        Vec::new()
    })
}
