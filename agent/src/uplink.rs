//! The agent's stream to its coordinator. Steps go on while the stream is down, and their reports wait on disk.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::Duration;

use polysect_proto::{
    Connection, FromAgent, Heartbeat, Hello, Lease, Outcome, PROTOCOL, Phase, Receipt, Report, cause, fault,
    from_agent, to_agent,
};
use polysect_store::files;
use prost::Message;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::Code;

use crate::Config;
use crate::pool::Slot;
use crate::ssh::Link;
use crate::step::{Agent, Step};
use crate::transfer::Store;

/// How much longer than an idle agent one stays that holds results.
const UNHEARD: Duration = Duration::from_secs(3600);
/// A step that ends this shortly before a preemptible agent is told to stop may have been signalled with it.
const PREEMPTION: Duration = Duration::from_secs(1);

/// The coordinator will not have this agent, so trying again is of no use.
#[derive(Debug)]
pub struct Refused(pub String);

impl std::fmt::Display for Refused {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "the coordinator refused this agent: {}", self.0)
    }
}

impl std::error::Error for Refused {}

#[derive(Clone, Copy, PartialEq)]
enum Activity {
    Idle,
    /// Every step is over, and the coordinator has yet to acknowledge some.
    Unheard,
    Working,
}

#[derive(Default)]
struct Running {
    /// Fires when its outcome is known.
    over: CancellationToken,
    bisect: String,
    cancel: CancellationToken,
    phase: Arc<AtomicI32>,
}

struct Finished {
    report: Report,
    /// Stays locked until the coordinator says whether a person will want to see it.
    slot: Option<(Slot, String)>,
}

struct Uplink {
    agent: Arc<Agent>,
    connection: Connection,
    instance: u64,
    stop: CancellationToken,
    activity: watch::Sender<Activity>,
    tasks: JoinSet<(Report, Option<Slot>)>,
    running: HashMap<u64, Running>,
    finished: HashMap<u64, Finished>,
}

/// Works until `stop`, which cancels the running steps.
pub async fn run(config: Config, connection: Connection, stop: CancellationToken) -> anyhow::Result<()> {
    files::private_dir(&config.spool)?;
    let store = Store::open(&config, connection.clone())?;
    let links = config
        .rigs
        .iter()
        .map(|address| Link::new(address.clone(), &config))
        .collect::<Result<_, _>>()?;
    let mut uplink = Uplink {
        agent: Arc::new(Agent { config, store, links }),
        connection,
        instance: fastrand::u64(..),
        stop: stop.child_token(),
        activity: watch::Sender::new(Activity::Idle),
        tasks: JoinSet::new(),
        running: HashMap::new(),
        finished: HashMap::new(),
    };
    uplink.recover()?;
    let (idle_exit, activity) = (uplink.agent.config.idle_exit, uplink.activity.subscribe());
    let ended = tokio::select! {
        refused = uplink.stay_connected() => Some(refused),
        () = stop.cancelled() => None,
        () = idle(activity, idle_exit) => None,
    };
    uplink.stop.cancel();
    // A step that cannot end in this time is killed with this process.
    let _ = tokio::time::timeout(Duration::from_secs(8), async {
        while uplink.tasks.join_next().await.is_some() {}
    })
    .await;
    ended.map_or(Ok(()), |refused| Err(refused.into()))
}

/// Returns once the agent has had no lease for `limit`.
async fn idle(mut activity: watch::Receiver<Activity>, limit: Option<Duration>) {
    let Some(limit) = limit else {
        return std::future::pending().await;
    };
    loop {
        let patience = match *activity.borrow_and_update() {
            Activity::Idle => limit,
            Activity::Unheard => limit + UNHEARD,
            Activity::Working => Duration::MAX,
        };
        if tokio::time::timeout(patience, activity.changed()).await.is_err() {
            return tracing::info!("leaving, since there is nothing to do");
        }
    }
}

impl Uplink {
    fn note_activity(&self) {
        let now = match () {
            () if self.running.is_empty() && self.finished.is_empty() => Activity::Idle,
            () if self.running.values().all(|step| step.over.is_cancelled()) => Activity::Unheard,
            () => Activity::Working,
        };
        self.activity
            .send_if_modified(|activity| std::mem::replace(activity, now) != now);
    }

    fn folder(&self, lease: u64) -> PathBuf {
        self.agent.config.spool.join(lease.to_string())
    }

    /// Takes up the results that an earlier process could not hand in.
    fn recover(&mut self) -> std::io::Result<()> {
        for folder in files::list(&self.agent.config.spool) {
            let Some(report) = fs::read(folder.join("report"))
                .ok()
                .and_then(|bytes| Report::decode(&*bytes).ok())
            else {
                crate::linux::end_strays(&folder.join("out"), &fs::canonicalize(&self.agent.config.state_dir)?);
                files::remove(&folder)?;
                continue;
            };
            let running = Running {
                cancel: self.stop.child_token(),
                ..Running::default()
            };
            running.over.cancel();
            self.running.insert(report.lease, running);
            let (agent, stop) = (self.agent.clone(), self.stop.clone());
            self.tasks
                .spawn(async move { (hand_in(&agent, folder, report, &stop).await, None) });
        }
        Ok(())
    }

    async fn stay_connected(&mut self) -> Refused {
        let (mut pause, mut complaint) = (Duration::ZERO, String::new());
        loop {
            self.note_activity();
            let started = tokio::time::Instant::now();
            let status = self.serve().await;
            if Connection::is_refused(&status)
                || matches!(status.code(), Code::FailedPrecondition | Code::InvalidArgument)
            {
                return Refused(cause(&status));
            }
            if complaint != cause(&status) {
                complaint = cause(&status);
                tracing::warn!("not connected to the coordinator, trying again: {complaint}");
            }
            pause = if started.elapsed().as_secs() > 5 {
                Duration::ZERO
            } else {
                pause
            };
            pause = (2 * pause).clamp(Duration::from_millis(100), Duration::from_secs(2));
            tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        }
    }

    /// Serves one stream, and returns why it ended.
    async fn serve(&mut self) -> tonic::Status {
        let (sender, receiver) = mpsc::unbounded_channel();
        // A closed stream shows on the receiving side, with its reason.
        let send = |message| drop(sender.send(FromAgent { message: Some(message) }));
        let config = &self.agent.config;
        send(from_agent::Message::Hello(Hello {
            protocol: PROTOCOL,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            name: config.name.clone(),
            instance: self.instance,
            slots: config.slots,
            labels: config.labels.clone(),
            rigs: config.rigs.iter().map(|rig| rig.host.clone()).collect(),
            leases: self.running.keys().chain(self.finished.keys()).copied().collect(),
        }));
        self.finished
            .values()
            .for_each(|finished| send(from_agent::Message::Report(finished.report.clone())));
        let mut orders = match self
            .connection
            .fleet()
            .join(UnboundedReceiverStream::new(receiver))
            .await
        {
            Ok(response) => response.into_inner(),
            Err(status) => return status,
        };
        tracing::info!("connected to the coordinator as {}", config.name);
        let (mut tick, mut told) = (
            tokio::time::interval(Duration::from_millis(250)),
            (Heartbeat::default(), 0),
        );
        loop {
            self.note_activity();
            tokio::select! {
                order = orders.message() => match order.map(|order| order.map(|order| order.message)) {
                    Ok(Some(Some(to_agent::Message::Lease(lease)))) => self.start(lease),
                    Ok(Some(Some(to_agent::Message::Cancel(lease)))) => self.running.get(&lease).iter().for_each(|step| step.cancel.cancel()),
                    Ok(Some(Some(to_agent::Message::Receipt(receipt)))) => self.forget(receipt),
                    Ok(Some(None)) => tracing::debug!("ignoring a message of a later version"),
                    Ok(None) => return tonic::Status::unavailable("the coordinator closed the stream"),
                    Err(status) => return status,
                },
                Some(done) = self.tasks.join_next() => {
                    let (report, slot) = done.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
                    let bisect = self.running.remove(&report.lease).map(|step| step.bisect);
                    send(from_agent::Message::Report(report.clone()));
                    self.finished.insert(report.lease, Finished { report, slot: slot.zip(bisect) });
                }
                _ = tick.tick() => {
                    let phases = self.running.iter().map(|(lease, step)| (*lease, step.phase.load(Ordering::Relaxed))).collect();
                    told.1 += 1;
                    let tails = match told.1 % 4 {
                        0 => self.running.keys().map(|&lease| (lease, crate::output::tail_so_far(&self.folder(lease)))).collect(),
                        _ => told.0.tails.clone(),
                    };
                    let heartbeat = Heartbeat { phases, tails };
                    if heartbeat != told.0 || told.1 >= 20 {
                        told = (heartbeat.clone(), 0);
                        send(from_agent::Message::Heartbeat(heartbeat));
                    }
                }
            }
        }
    }

    fn start(&mut self, lease: Lease) {
        tracing::info!(
            bisect = lease.bisect,
            commit = lease.commit,
            rig = lease.rig,
            "starting a step"
        );
        let running = Running {
            bisect: lease.bisect.clone(),
            cancel: self.stop.child_token(),
            ..Running::default()
        };
        let over = running.over.clone();
        let (id, folder, agent, stop) = (lease.id, self.folder(lease.id), self.agent.clone(), self.stop.clone());
        let step = Step {
            agent: agent.clone(),
            steps: lease.steps.clone().unwrap_or_default(),
            lease: Arc::new(lease),
            folder: folder.clone(),
            cancel: running.cancel.clone(),
            phase: running.phase.clone(),
            outcome: Outcome::default(),
            slot: None,
        };
        self.running.insert(id, running);
        self.tasks.spawn(async move {
            let (mut outcome, slot) = tokio::spawn(step.perform()).await.unwrap_or_else(|panic| {
                (
                    Outcome::faulted(
                        Phase::Unspecified,
                        fault::Kind::Unspecified,
                        format!("the agent failed: {panic}"),
                    ),
                    None,
                )
            });
            if agent.config.preemptible && outcome.fault().is_none() {
                tokio::time::sleep(PREEMPTION).await;
                if stop.is_cancelled() {
                    outcome = Outcome::faulted(outcome.phase(), fault::Kind::Cancelled, "its agent was preempted");
                }
            }
            over.cancel();
            let report = Report {
                lease: id,
                outcome: Some(outcome),
            };
            if let Err(error) = files::replace(&folder.join("report"), &report.encode_to_vec()) {
                tracing::warn!("a result is held in memory only: {error}");
            }
            (hand_in(&agent, folder, report, &stop).await, slot)
        });
    }

    fn forget(&mut self, receipt: Receipt) {
        let Some(finished) = self.finished.remove(&receipt.lease) else {
            return;
        };
        let held = finished
            .slot
            .filter(|_| receipt.hold)
            .map_or(Ok(()), |(mut slot, bisect)| {
                slot.contents.held = Some((bisect, receipt.lease));
                slot.save()
            });
        if let Err(error) = held.and(files::remove(&self.folder(receipt.lease))) {
            tracing::warn!("could not tidy up after a step: {error}");
        }
    }
}

/// Sends the step's logs and kept files. The outcome stands without them.
async fn hand_in(agent: &Agent, folder: PathBuf, mut report: Report, stop: &CancellationToken) -> Report {
    let outcome = report.outcome.get_or_insert_default();
    let logs = ["build.log", "test.log"]
        .into_iter()
        .filter(|name| fs::metadata(folder.join(name)).is_ok_and(|meta| meta.len() > 0));
    let names: Vec<String> = logs
        .map(str::to_owned)
        .chain(outcome.kept.iter().map(|name| format!("out/{name}")))
        .collect();
    if !names.is_empty()
        && let Some(Err(error)) = stop
            .run_until_cancelled(agent.store.put_files(report.lease, &folder, &names))
            .await
    {
        tracing::warn!("a step's output was not stored: {error}");
        outcome.cut = true;
        outcome.kept.clear();
    }
    report
}
