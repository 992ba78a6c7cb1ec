//! Puts a coordinator under load with light agents that speak the real protocol, and prints what it measured.
//!
//! Usage: load POLYSECT AGENTS BISECTS MOST_STEPS. So many bisects run at once, each with `-j MOST_STEPS`, and each is
//! followed by one more. Latency is taken while all of them run: from sending a result to that agent's next lease, and
//! to the result's receipt. A receipt leaves with the leases that the result has led to.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use polysect_proto::outcome::End;
use polysect_proto::{
    BisectId, Connection, FromAgent, Heartbeat, Hello, Lease, Outcome, PROTOCOL, Phase, Report, Spec, StartRequest,
    State, fault, from_agent, to_agent,
};
use polysect_store::git::git;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_stream::wrappers::UnboundedReceiverStream;

const COMMITS: usize = 1000;
const TEST_MS: std::ops::Range<u64> = 2500..7500;
const HEARTBEAT: Duration = Duration::from_secs(5);

/// The history that all bisects search, and the measurements. A bisect's test is the index of its culprit.
#[derive(Default)]
struct World {
    /// Oldest first.
    hashes: Vec<String>,
    indexes: HashMap<String, usize>,
    measuring: AtomicBool,
    to_lease: Latencies,
    to_receipt: Latencies,
}

#[derive(Default)]
struct Latencies(Mutex<Vec<f64>>);

impl Latencies {
    fn add(&self, since: Option<Instant>) {
        let ms = since.map(|since| since.elapsed().as_secs_f64() * 1000.0);
        self.0.lock().unwrap().extend(ms);
    }

    fn percentile_ms(&self, share: f64) -> Option<f64> {
        let mut all = self.0.lock().unwrap();
        all.sort_by(f64::total_cmp);
        all.get((share * all.len() as f64) as usize).copied()
    }
}

impl World {
    fn create(repo: &Path) -> Result<Self> {
        git(repo, ["init", "--quiet", "--initial-branch=main"]).bytes()?;
        let commit = |time| format!("commit refs/heads/main\ncommitter A <a@example.org> {time} +0000\ndata 0\n");
        let stream: String = (0..=COMMITS).map(commit).collect();
        git(repo, ["fast-import", "--quiet"]).input(stream).bytes()?;
        let hashes = git(repo, ["rev-list", "--reverse", "main"]).lines()?;
        Ok(Self {
            indexes: hashes.iter().cloned().zip(0..).collect(),
            hashes,
            ..Self::default()
        })
    }
}

/// A step that runs nothing. Its report is known at once, and is sent when its time is up.
struct Step {
    ends: Instant,
    report: Report,
}

impl Step {
    fn leased(lease: Lease, world: &World) -> Result<Self> {
        let culprit: usize = lease.steps.unwrap_or_default().test.parse()?;
        let is_bad = world.indexes[&lease.commit] >= culprit;
        let outcome = Outcome {
            phase: Phase::Test.into(),
            end: Some(End::Exit(is_bad.into())),
            ..Outcome::default()
        };
        let report = Report {
            lease: lease.id,
            outcome: Some(outcome),
        };
        let ends = Instant::now() + Duration::from_millis(fastrand::u64(TEST_MS));
        Ok(Self { ends, report })
    }

    fn cancel(&mut self) {
        self.ends = Instant::now();
        self.report.outcome = Some(Outcome::faulted(Phase::Test, fault::Kind::Cancelled, "cancelled"));
    }
}

async fn light_agent(connection: Connection, number: usize, world: Arc<World>) -> Result<()> {
    let (sender, receiver) = tokio::sync::mpsc::unbounded_channel();
    let send = |message| {
        sender
            .send(FromAgent { message: Some(message) })
            .context("the stream ended")
    };
    send(from_agent::Message::Hello(Hello {
        protocol: PROTOCOL,
        name: format!("a{number}"),
        slots: 1,
        ..Hello::default()
    }))?;
    let outgoing = UnboundedReceiverStream::new(receiver);
    let mut incoming = connection.fleet().join(outgoing).await?.into_inner();

    let mut heartbeat = tokio::time::interval(HEARTBEAT);
    let mut running: Option<Step> = None;
    let mut reported: Option<Instant> = None;
    let mut unacknowledged: Option<Instant> = None;
    loop {
        let ends = running.as_ref().map_or(Instant::now(), |step| step.ends);
        tokio::select! {
            received = incoming.message() => match received?.context("the stream ended")?.message {
                Some(to_agent::Message::Lease(lease)) => {
                    world.to_lease.add(reported.take());
                    running = Some(Step::leased(lease, &world)?);
                }
                Some(to_agent::Message::Cancel(lease)) => {
                    if let Some(step) = running.as_mut().filter(|step| step.report.lease == lease) {
                        step.cancel();
                    }
                }
                Some(to_agent::Message::Receipt(_)) => world.to_receipt.add(unacknowledged.take()),
                _ => {}
            },
            () = sleep_until(ends), if running.is_some() => {
                reported = world.measuring.load(Ordering::Relaxed).then(Instant::now);
                unacknowledged = reported;
                send(from_agent::Message::Report(running.take().expect("checked above").report))?;
            }
            _ = heartbeat.tick() => send(from_agent::Message::Heartbeat(Heartbeat::default()))?,
        }
    }
}

struct Bisect {
    id: String,
    culprit: usize,
}

impl Bisect {
    async fn start(admin: &Connection, mut spec: Spec) -> Result<Self> {
        let culprit = fastrand::usize(1..=COMMITS);
        spec.steps.get_or_insert_default().test = culprit.to_string();
        let request = StartRequest {
            spec: Some(spec),
            ..StartRequest::default()
        };
        let id = admin.bisects().start(request).await?.into_inner().id;
        Ok(Self { id, culprit })
    }

    /// Watches as a client does, and returns whether the answer is right.
    async fn follow(self, admin: Connection, world: Arc<World>) -> Result<bool> {
        let mut statuses = admin.bisects().watch(BisectId { id: self.id }).await?.into_inner();
        loop {
            let status = statuses.message().await?.context("the stream ended")?;
            if status.state() != State::Running {
                let planted = &world.hashes[self.culprit];
                return Ok(status.verified && status.culprit.is_some_and(|found| found.hash == *planted));
            }
        }
    }
}

/// The real program, as a coordinator.
struct Coordinator {
    process: tokio::process::Child,
    address: String,
    state_dir: PathBuf,
}

impl Coordinator {
    async fn start(binary: &str, state_dir: PathBuf) -> Result<Self> {
        let address = std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
        let process = tokio::process::Command::new(binary)
            .args(["coordinator", "--listen", &address, "--state-dir"])
            .arg(&state_dir)
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()?;
        while !state_dir.join("agent.token").exists() {
            sleep(Duration::from_millis(50)).await;
        }
        Ok(Self {
            process,
            address,
            state_dir,
        })
    }

    fn connect(&self, role: &str) -> Result<Connection> {
        let token = std::fs::read_to_string(self.state_dir.join(format!("{role}.token")))?;
        Ok(polysect_proto::connect_tls(&self.address, &token.parse()?)?)
    }

    /// Has the real client upload the source. Returns its spec, as the pattern for the others.
    async fn upload(&self, binary: &str, repo: &Path, good: &str, most_steps: &str) -> Result<Spec> {
        let ran = Command::new(binary)
            .args(["run", "--detach", "--test", "1", "--good", good, "-j", most_steps])
            .args(["--coordinator", &self.address, "--token-file"])
            .arg(self.state_dir.join("admin.token"))
            .arg("--state-dir")
            .arg(self.state_dir.with_file_name("client"))
            .current_dir(repo)
            .output()?;
        ensure!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
        let id = String::from_utf8(ran.stdout)?.trim().to_owned();
        let cancelled = self.connect("admin")?.bisects().cancel(BisectId { id }).await?;
        Ok(cancelled.into_inner().spec().clone())
    }

    fn proc_file(&self, name: &str) -> Result<String> {
        let pid = self.process.id().context("the coordinator has ended")?;
        Ok(std::fs::read_to_string(format!("/proc/{pid}/{name}"))?)
    }

    /// Without its children's.
    fn cpu_seconds(&self) -> Result<f64> {
        let stat = self.proc_file("stat")?;
        let user_and_system = stat.split(' ').skip(13).take(2);
        let ticks: f64 = user_and_system.filter_map(|field| field.parse::<f64>().ok()).sum();
        Ok(ticks / 100.0)
    }

    fn peak_megabytes(&self) -> Result<f64> {
        let status = self.proc_file("status")?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        let kilobytes = peak.context("no peak of memory")?.trim_end_matches("kB").trim();
        Ok(kilobytes.parse::<f64>()? / 1000.0)
    }
}

/// Runs twice `at_once` bisects, and returns how many found their culprits.
async fn run(
    coordinator: &Coordinator,
    spec: &Spec,
    world: &Arc<World>,
    agents: usize,
    at_once: usize,
) -> Result<usize> {
    let admin = coordinator.connect("admin")?;
    let start = async || {
        anyhow::Ok(
            Bisect::start(&admin, spec.clone())
                .await?
                .follow(admin.clone(), world.clone()),
        )
    };
    let mut bisects = JoinSet::new();
    for _ in 0..at_once {
        bisects.spawn(start().await?);
    }
    let mut fleet = JoinSet::new();
    for number in 0..agents {
        fleet.spawn(light_agent(coordinator.connect("agent")?, number, world.clone()));
        sleep(Duration::from_millis(1)).await;
    }

    let mut right = 0;
    let mut to_start = at_once;
    while !bisects.is_empty() {
        world.measuring.store(to_start > 0, Ordering::Relaxed);
        tokio::select! {
            Some(ended) = bisects.join_next() => right += usize::from(ended??),
            Some(failed) = fleet.join_next() => failed?.context("an agent was cut off")?,
        }
        if to_start > 0 {
            bisects.spawn(start().await?);
            to_start -= 1;
        }
    }
    Ok(right)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let [_, binary, agents, bisects, most_steps] = &std::env::args().collect::<Vec<_>>()[..] else {
        bail!("usage: load POLYSECT AGENTS BISECTS MOST_STEPS")
    };
    let (agents, bisects): (usize, usize) = (agents.parse()?, bisects.parse()?);
    let (_, hard_limit) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, hard_limit.min(1 << 16), hard_limit)?;

    let repo = tempfile::tempdir()?;
    let world = Arc::new(World::create(repo.path())?);
    let coordinator = Coordinator::start(binary, repo.path().join(".git/hub")).await?;
    let spec = coordinator
        .upload(binary, repo.path(), &world.hashes[0], most_steps)
        .await?;

    let began = Instant::now();
    let right = run(&coordinator, &spec, &world, agents, bisects).await?;
    let seconds = began.elapsed().as_secs_f64();

    let results = world.to_lease.0.lock().unwrap().len();
    let measured = serde_json::json!({
        "bisects": 2 * bisects,
        "right": right,
        "seconds": seconds,
        "cpu_seconds": coordinator.cpu_seconds()?,
        "megabytes": coordinator.peak_megabytes()?,
        "p50_ms": world.to_lease.percentile_ms(0.5),
        "p99_ms": world.to_lease.percentile_ms(0.99),
    "receipt_p99_ms": world.to_receipt.percentile_ms(0.99),
        "results": results,
    });
    println!("{measured}");
    Ok(())
}
