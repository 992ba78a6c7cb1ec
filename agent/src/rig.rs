//! A test on a rig: lock it, check it, copy the build, install, reboot, test, and fetch what was kept.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use openssh::Stdio;
use polysect_proto::Phase;
use polysect_proto::fault::Kind;
use polysect_proto::outcome::End;
use polysect_store::{archive, blocking, files};
use tokio::time::sleep;

use crate::output::Pipes;
use crate::process::{self, Limit};
use crate::ssh::{Link, LinkError};
use crate::step::Step;
use crate::stop::{FULL_DISK, Stop};

/// The lock lapses this many seconds after it was last renewed.
const LOCK_SPAN: u64 = 30;
const RENEWAL: Duration = Duration::from_secs(2);
const LAST_FETCH: Duration = Duration::from_secs(20);
/// For the health check and the reset, which must not hang the night away.
const CHORE_MS: u64 = 300_000;

/// A step on a rig.
struct Visit<'a> {
    step: &'a mut Step,
    link: &'a Link,
    /// Our folder on the rig, as an absolute path.
    home: String,
    /// The test's folder, within the tree that is copied.
    root: PathBuf,
}

impl Step {
    pub(crate) async fn on_rig(&mut self) -> Result<(), Stop> {
        self.enter(Phase::Deploy);
        self.outcome.leftovers = self.lease.leftovers;
        let agent = self.agent.clone();
        let link = agent.links.iter().find(|link| link.address.host == self.lease.rig);
        let link = link.ok_or_else(|| Stop::fault(Kind::RigUnfit, "this agent has no such rig"))?;
        let root = archive::root_in_tree(
            self.lease.source.as_ref().map_or("", |source| &source.name),
            self.steps.depth,
        );
        let mut visit = Visit {
            step: self,
            link,
            home: String::new(),
            root,
        };

        let started = Instant::now();
        let ended = visit.run_all().await;
        visit.step.outcome.test_ms = started.elapsed().as_millis() as u64;
        if ended.as_ref().is_err_and(|stop| stop.is_fault(Kind::RigLost)) {
            // Whoever comes next should find it working, and unlocked.
            link.disconnect().await;
            if link.connect().await.is_err() && visit.reset().await.is_err() {
                tracing::warn!("{} did not come back", link.address.host);
            }
        }
        if !visit.home.is_empty() && link.call("unlock", &[]).await.is_err() {
            tracing::debug!("the lock on {} is left to lapse", link.address.host);
        }
        ended
    }
}

impl Visit<'_> {
    /// What a failure of the link means at this point.
    fn stop(&self, error: LinkError) -> Stop {
        let at_work = self.step.outcome.phase() > Phase::Deploy;
        match error {
            LinkError::Dead(why) if at_work => Stop::fault(Kind::RigLost, format!("the rig went away: {why}")),
            LinkError::Taken => Stop::fault(Kind::RigBusy, "someone else holds the rig's lock"),
            LinkError::Failed(why) if FULL_DISK.iter().any(|words| why.contains(words)) => {
                Stop::fault(Kind::DiskFull, why)
            }
            LinkError::Dead(why) | LinkError::Failed(why) => Stop::fault(Kind::RigUnfit, why),
        }
    }

    async fn ask<T>(&self, call: impl Future<Output = Result<T, LinkError>>) -> Result<T, Stop> {
        self.step
            .or_cancel(async { call.await.map_err(|error| self.stop(error)) })
            .await
    }

    async fn run_all(&mut self) -> Result<(), Stop> {
        let stage = self.stage().await?;
        match self.make_ready().await {
            Err(stop) if stop.is_fault(Kind::RigUnfit) && self.reset().await? => self.make_ready().await?,
            ready => ready?,
        }
        let work = format!("{}/work", self.home);
        self.step.outcome.folder = format!("{work}/{}", self.root.display());
        self.holding(self.link.push(&stage, &work, true)).await?;
        let steps = self.step.steps.clone();
        self.run(Phase::Install, &steps.install).await?;
        if !steps.reboot.is_empty() {
            self.reboot(&steps.reboot).await?;
            // The folder may have been in memory.
            self.holding(self.link.push(&stage, &work, false)).await?;
        }
        self.run(Phase::RigRuns, &steps.rig_runs).await?;
        let tested = self.run(Phase::Test, &steps.test_line()).await;
        if !matches!(tested, Err(Stop(End::Fault(_)))) {
            self.fetch_kept().await;
        }
        tested
    }

    /// The outcome is in hand and will count, so a cancel gives its files a while, and a rig that dies takes only them.
    async fn fetch_kept(&mut self) {
        let cancel = std::mem::take(&mut self.step.cancel);
        let (there, here) = (format!("{}/out", self.home), self.step.folder.join("out"));
        let fetched = tokio::select! {
            fetched = self.holding(self.link.pull(&there, &here)) => fetched,
            () = async { cancel.cancelled().await; sleep(LAST_FETCH).await } => Err(Stop::cancelled()),
        };
        self.step.cancel = cancel;
        if let Err(stop) = fetched {
            tracing::warn!("BISECT_OUT was not fetched from {}: {stop:?}", self.link.address.host);
        }
    }

    /// Lays out here what the rig's folder should hold.
    async fn stage(&self) -> Result<PathBuf, Stop> {
        let (store, lease) = (&self.step.agent.store, &self.step.lease);
        let mut archives = vec![self.step.or_cancel(store.artifact(lease.id, &lease.artifact)).await?];
        if !self.step.steps.carried.is_empty() {
            archives.push(
                self.step
                    .or_cancel(store.blob(lease.id, &self.step.steps.carried))
                    .await?,
            );
        }
        let (stage, root) = (self.step.folder.join("stage"), self.root.clone());
        let laid = blocking(move || {
            fs::create_dir_all(stage.join(root))?;
            archives
                .iter()
                .try_for_each(|path| archive::unpack(path, &stage).map(drop))
                .map(|()| stage)
        });
        Ok(laid.await?)
    }

    async fn lock(&mut self) -> Result<(), Stop> {
        self.ask(self.link.connect()).await?;
        for waited in 0.. {
            // Not cancelled halfway, which would leave the lock behind.
            match self.link.call("lock", &[LOCK_SPAN.to_string()]).await {
                Ok(home) => self.home = home,
                Err(LinkError::Taken) if waited < 100 => {
                    self.pause(Duration::from_millis(100 + fastrand::u64(..400))).await?;
                    continue;
                }
                Err(error) => return Err(self.stop(error)),
            }
            break;
        }
        Ok(())
    }

    async fn pause(&self, time: Duration) -> Result<(), Stop> {
        self.step
            .cancel
            .run_until_cancelled(sleep(time))
            .await
            .ok_or_else(Stop::cancelled)
    }

    async fn make_ready(&mut self) -> Result<(), Stop> {
        self.lock().await?;
        let health = self.chore(&self.step.steps.rig_health, &self.step.agent.config.rig_health);
        match self.run(Phase::Deploy, &health).await {
            Err(Stop(End::Exit(_) | End::TimeoutMs(_))) => {
                let said = self
                    .step
                    .outcome
                    .tail
                    .lines()
                    .last()
                    .map(|line| format!(": {line}"))
                    .unwrap_or_default();
                Err(Stop::fault(Kind::RigUnfit, format!("its health check failed{said}")))
            }
            other => other,
        }
    }

    fn chore(&self, ours: &str, agents: &str) -> String {
        if ours.is_empty() { agents } else { ours }.to_owned()
    }

    /// Runs the reset line here and waits for the rig. False if there is no such line.
    async fn reset(&mut self) -> Result<bool, Stop> {
        let line = self.chore(&self.step.steps.rig_reset, &self.step.agent.config.rig_reset);
        if line.is_empty() {
            return Ok(false);
        }
        tracing::info!("resetting {}", self.link.address.host);
        self.link.disconnect().await;
        let (folder, text) = (self.step.folder.join("stage").join(&self.root), |path: &PathBuf| {
            path.to_string_lossy().into_owned()
        });
        let env = self.step.variables(text(&folder), text(&self.step.folder.join("out")));
        let (mut capture, _) = self.step.capture(Phase::Deploy)?;
        let end = process::run(
            &line,
            &folder,
            &env,
            &self.step.steps.hidden,
            Limit {
                timeout_ms: CHORE_MS,
                cancel: &self.step.cancel,
            },
            &mut capture,
        )
        .await?;
        let mut said = polysect_proto::Outcome::default();
        capture.finish(&mut said)?;
        if end != End::Exit(0) {
            return Err(Stop::fault(
                Kind::RigUnfit,
                format!("it is dead or sick, and its reset failed: {}", said.tail),
            ));
        }
        match self.await_boot("").await? {
            true => Ok(true),
            false => Err(Stop::fault(Kind::RigUnfit, "it does not answer, even after its reset")),
        }
    }

    /// Whether the rig answers in time, in another boot than `old`.
    async fn await_boot(&self, old: &str) -> Result<bool, Stop> {
        let deadline = Instant::now() + Duration::from_millis(self.step.steps.rig_wait_ms);
        loop {
            let boot = self
                .ask(async { self.link.connect().await.and(self.link.call("boot", &[]).await) })
                .await;
            if boot.is_ok_and(|boot| old.is_empty() || boot != old) {
                return Ok(true);
            }
            if Instant::now() > deadline {
                return Ok(false);
            }
            self.pause(Duration::from_millis(500)).await?;
        }
    }

    async fn reboot(&mut self, line: &str) -> Result<(), Stop> {
        let boot = self.ask(self.link.call("boot", &[])).await?;
        if boot.is_empty() {
            return Err(Stop::fault(
                Kind::RigUnfit,
                "it cannot tell one boot from the next, so --reboot cannot be used",
            ));
        }
        match self.run(Phase::Reboot, &format!("sync; {line}")).await {
            Err(Stop(End::Exit(status @ 1..128))) => {
                return Err(Stop::fault(
                    Kind::RigUnfit,
                    format!("`{line}` exited with {status}: {}", self.step.outcome.tail),
                ));
            }
            Err(stop) if stop.is_fault(Kind::Cancelled) => return Err(stop),
            // Losing the link is what a reboot looks like.
            _ => {}
        }
        // Once the rig is going down, the next step must not find it half way.
        let cancel = std::mem::take(&mut self.step.cancel);
        self.link.disconnect().await;
        let back = tokio::select! {
            back = self.await_boot(&boot) => back,
            () = async { cancel.cancelled().await; sleep(Duration::from_millis(self.step.steps.rig_wait_ms)).await } => Ok(false),
        };
        self.step.cancel = cancel;
        match back? {
            true => self.lock().await,
            false => Err(Stop::fault(Kind::RigLost, "the rig did not come back from its reboot")),
        }
    }

    /// For how long to renew the lock. Nobody can renew it during a reboot.
    fn span(&self) -> [String; 1] {
        let reboot = if self.step.outcome.phase() == Phase::Reboot {
            self.step.steps.rig_wait_ms / 1000
        } else {
            0
        };
        [(LOCK_SPAN + reboot).to_string()]
    }

    /// Renews the lock while `work` runs.
    async fn holding(&self, work: impl Future<Output = Result<(), LinkError>>) -> Result<(), Stop> {
        let renewing = async {
            loop {
                sleep(RENEWAL).await;
                self.link.call("renew", &self.span()).await?;
            }
        };
        self.ask(async {
            tokio::select! { done = work => done, lost = renewing => lost }
        })
        .await
    }

    /// Any end but exit 0 stops the step.
    async fn run(&mut self, phase: Phase, line: &str) -> Result<(), Stop> {
        if line.is_empty() {
            return Ok(());
        }
        self.ask(self.link.call("prepare", &[])).await?;
        self.step.enter(phase);
        if phase == Phase::Reboot {
            self.ask(self.link.call("renew", &self.span())).await?;
        }
        let root = format!("{}/work/{}", self.home, self.root.display());
        let variables = self.step.variables(root.clone(), format!("{}/out", self.home));
        let args: Vec<String> = [root, line.to_owned()]
            .into_iter()
            .chain(variables.iter().map(|(name, value)| format!("{name}={value}")))
            .collect();
        let mut command = self.ask(self.link.command("run", &args)).await?;
        let spawned = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .await;
        let mut child =
            spawned.map_err(|error| Stop::fault(Kind::Unspecified, format!("ssh could not be run: {error}")))?;
        let stdin = child.stdin().take();
        let mut pipes = Pipes::new(
            child.stdout().take().expect("piped"),
            child.stderr().take().expect("piped"),
        );
        let (mut capture, timeout_ms) = self.step.capture(phase)?;
        let limit = Limit {
            timeout_ms: if phase == Phase::Deploy { CHORE_MS } else { timeout_ms },
            cancel: &self.step.cancel,
        };

        let mut exited = Box::pin(child.wait());
        let mut closed = false;
        // ssh stays while a daemon holds the output open, so the status file is read all along.
        let status = async {
            loop {
                closed = tokio::time::timeout(RENEWAL, &mut exited).await.is_ok();
                match self.link.call("renew", &self.span()).await? {
                    status if status.starts_with(|c: char| c.is_ascii_digit()) => return Ok(status),
                    _ if closed => return Err(LinkError::Dead("the connection broke".to_owned())),
                    _ => {}
                }
            }
        };
        let ended = pipes
            .until(&mut capture, async {
                tokio::select! { status = status => Ok(status), end = limit.reached() => Err(end) }
            })
            .await;
        drop(stdin);
        if !closed {
            let _ = pipes
                .until(
                    &mut capture,
                    tokio::time::timeout(Duration::from_secs(if ended.is_err() { 3 } else { 0 }), exited),
                )
                .await;
        }
        pipes.drain(&mut capture, Duration::from_millis(200)).await;
        // A test that hangs may have taken the rig with it, which is not the same as timing out.
        if matches!(ended, Err(End::TimeoutMs(_))) {
            self.ask(self.link.call("renew", &self.span())).await?;
        }
        let complained = capture.finish(&mut self.step.outcome)?;
        let status = ended.map_err(Stop)?.map_err(|error| self.stop(error))?;
        match status
            .split_whitespace()
            .map_while(|word| word.parse::<u64>().ok())
            .collect::<Vec<_>>()[..]
        {
            [0, ..] => Ok(()),
            [_, free, total] if files::is_full(free << 10, total << 10, complained) => {
                Err(Stop::fault(Kind::DiskFull, "the rig's disk is full"))
            }
            [code, ..] => Err(Stop(End::Exit(code as u32))),
            [] => Err(Stop::fault(
                Kind::RigUnfit,
                format!("the rig gave the status `{status}`"),
            )),
        }
    }
}
