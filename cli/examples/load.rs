//! Puts a coordinator under load with light agents that speak the real protocol, and prints what it measured.
//!
//! Usage: load POLYSECT AGENTS BISECTS. So many bisects run at once, and each is followed by one more. Latency is
//! taken while all of them run: from sending a result to that agent's next lease.

use std::collections::HashMap;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use polysect_proto::outcome::End;
use polysect_proto::{
    BisectId, Connection, FromAgent, Heartbeat, Hello, Outcome, PROTOCOL, Phase, Report, Spec, StartRequest, State,
    fault, from_agent, to_agent,
};
use polysect_store::git::git;
use tokio::task::JoinSet;
use tokio_stream::wrappers::UnboundedReceiverStream;

const COMMITS: usize = 1000;
const TEST_MS: std::ops::Range<u64> = 2500..7500;

#[derive(Default)]
struct World {
    /// Oldest first. A bisect's test is the place of its culprit.
    hashes: Vec<String>,
    places: HashMap<String, usize>,
    measuring: AtomicBool,
    latencies: Mutex<Vec<f64>>,
}

async fn agent(connection: Connection, number: usize, world: Arc<World>) -> Result<()> {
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
    let mut orders = connection
        .fleet()
        .join(UnboundedReceiverStream::new(receiver))
        .await?
        .into_inner();
    let (mut beat, mut running, mut reported) = (tokio::time::interval(Duration::from_secs(5)), None, None::<Instant>);
    loop {
        let due = running.as_ref().map_or(tokio::time::Instant::now(), |(due, _)| *due);
        tokio::select! {
            order = orders.message() => match order?.context("the stream ended")?.message {
                Some(to_agent::Message::Lease(lease)) => {
                    world.latencies.lock().unwrap().extend(reported.take().map(|sent| sent.elapsed().as_secs_f64() * 1000.0));
                    let bad = world.places[&lease.commit] >= lease.steps.unwrap_or_default().test.parse()?;
                    let outcome = Outcome { phase: Phase::Test.into(), end: Some(End::Exit(bad.into())), ..Outcome::default() };
                    let due = tokio::time::Instant::now() + Duration::from_millis(fastrand::u64(TEST_MS));
                    running = Some((due, Report { lease: lease.id, outcome: Some(outcome) }));
                }
                Some(to_agent::Message::Cancel(lease)) if running.take_if(|(_, report)| report.lease == lease).is_some() => {
                    let outcome = Some(Outcome::faulted(Phase::Test, fault::Kind::Cancelled, "cancelled"));
                    running = Some((tokio::time::Instant::now(), Report { lease, outcome }));
                }
                _ => {}
            },
            () = tokio::time::sleep_until(due), if running.is_some() => {
                reported = world.measuring.load(Ordering::Relaxed).then(Instant::now);
                send(from_agent::Message::Report(running.take().expect("checked above").1))?;
            }
            _ = beat.tick() => send(from_agent::Message::Heartbeat(Heartbeat::default()))?,
        }
    }
}

/// Returns the bisect's id and its culprit.
async fn start(admin: &Connection, mut spec: Spec) -> Result<(String, usize)> {
    let culprit = fastrand::usize(1..=COMMITS);
    spec.steps.get_or_insert_default().test = culprit.to_string();
    Ok((
        admin
            .bisects()
            .start(StartRequest {
                spec: Some(spec),
                ..StartRequest::default()
            })
            .await?
            .into_inner()
            .id,
        culprit,
    ))
}

/// Watches as a client does, and returns whether the answer is right.
async fn follow(admin: Connection, (id, culprit): (String, usize), world: Arc<World>) -> Result<bool> {
    let mut statuses = admin.bisects().watch(BisectId { id }).await?.into_inner();
    loop {
        let status = statuses.message().await?.context("the stream ended")?;
        if status.state() != State::Running {
            return Ok(status.verified && status.culprit.is_some_and(|found| found.hash == world.hashes[culprit]));
        }
    }
}

fn history(repo: &Path) -> Result<World> {
    git(repo, ["init", "--quiet", "--initial-branch=main"]).bytes()?;
    let commit = |n| format!("commit refs/heads/main\ncommitter A <a@example.org> {n} +0000\ndata 0\n");
    git(repo, ["fast-import", "--quiet"])
        .input((0..=COMMITS).map(commit).collect::<String>())
        .bytes()?;
    let hashes = git(repo, ["rev-list", "--reverse", "main"]).lines()?;
    Ok(World {
        places: hashes.iter().cloned().zip(0..).collect(),
        hashes,
        ..World::default()
    })
}

/// The process's own seconds on a processor, and its peak megabytes.
fn usage(pid: u32) -> Result<(f64, f64)> {
    let [stat, status] = ["stat", "status"].map(|name| std::fs::read_to_string(format!("/proc/{pid}/{name}")));
    let ticks: f64 = stat?
        .split(' ')
        .skip(13)
        .take(2)
        .filter_map(|field| field.parse::<f64>().ok())
        .sum();
    let peak = status?.lines().find_map(|line| {
        line.strip_prefix("VmHWM:")?
            .trim_end_matches("kB")
            .trim()
            .parse::<f64>()
            .ok()
    });
    Ok((ticks / 100.0, peak.context("no peak of memory")? / 1000.0))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let [_, binary, agents, bisects] = &std::env::args().collect::<Vec<_>>()[..] else {
        anyhow::bail!("usage: load POLYSECT AGENTS BISECTS")
    };
    let (agents, bisects, folder): (usize, usize, _) = (agents.parse()?, bisects.parse()?, tempfile::tempdir()?);
    let (_, most) = nix::sys::resource::getrlimit(nix::sys::resource::Resource::RLIMIT_NOFILE)?;
    nix::sys::resource::setrlimit(nix::sys::resource::Resource::RLIMIT_NOFILE, most.min(1 << 16), most)?;
    let (world, hub) = (Arc::new(history(folder.path())?), folder.path().join(".git/hub"));
    let address = std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
    let mut coordinator = tokio::process::Command::new(binary);
    coordinator
        .args(["coordinator", "--listen", &address, "--state-dir"])
        .arg(&hub)
        .stderr(Stdio::null());
    let coordinator = coordinator.kill_on_drop(true).spawn()?;
    while !hub.join("agent.token").exists() {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    let connect = |role: &str| {
        anyhow::Ok(polysect_proto::connect_tls(
            &address,
            &std::fs::read_to_string(hub.join(format!("{role}.token")))?.parse()?,
        )?)
    };

    // The real client hands the source over, and its spec is the pattern for the others.
    let mut client = Command::new(binary);
    client.args([
        "run",
        "--detach",
        "--test",
        "1",
        "--good",
        &world.hashes[0],
        "--coordinator",
        &address,
        "--token-file",
    ]);
    let handed = client
        .arg(hub.join("admin.token"))
        .arg("--state-dir")
        .arg(hub.with_file_name("client"))
        .current_dir(&folder)
        .output()?;
    ensure!(handed.status.success(), "{}", String::from_utf8_lossy(&handed.stderr));
    let (admin, id) = (connect("admin")?, String::from_utf8(handed.stdout)?.trim().to_owned());
    let spec = admin
        .bisects()
        .cancel(BisectId { id })
        .await?
        .into_inner()
        .spec()
        .clone();

    let (began, mut light, mut running) = (Instant::now(), JoinSet::new(), JoinSet::new());
    for _ in 0..bisects {
        running.spawn(follow(admin.clone(), start(&admin, spec.clone()).await?, world.clone()));
    }
    for number in 0..agents {
        light.spawn(agent(connect("agent")?, number, world.clone()));
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    let (mut right, mut to_start) = (0, bisects);
    while !running.is_empty() {
        world.measuring.store(to_start > 0, Ordering::Relaxed);
        tokio::select! {
            Some(ended) = running.join_next() => right += usize::from(ended??),
            Some(failed) = light.join_next() => failed?.context("an agent was cut off")?,
        }
        if to_start > 0 {
            running.spawn(follow(admin.clone(), start(&admin, spec.clone()).await?, world.clone()));
            to_start -= 1;
        }
    }

    let (cpu_seconds, megabytes) = usage(coordinator.id().context("the coordinator has ended")?)?;
    let mut latencies = world.latencies.lock().unwrap().clone();
    latencies.sort_by(f64::total_cmp);
    let at = |share: f64| latencies.get((share * latencies.len() as f64) as usize).copied();
    let measured = serde_json::json!({
        "bisects": 2 * bisects, "right": right, "seconds": began.elapsed().as_secs_f64(), "cpu_seconds": cpu_seconds,
        "megabytes": megabytes, "p50_ms": at(0.5), "p99_ms": at(0.99), "results": latencies.len(),
    });
    println!("{measured}");
    Ok(())
}
