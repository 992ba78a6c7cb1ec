//! A step on a rig: holding its lock, running commands on it, and turning its errors into faults.

use std::path::PathBuf;
use std::time::Duration;

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::outcome::{FaultKind, Phase};
use crate::process::Ending;
use crate::rig::{self, Remote, Rig, RigError, Status, Watched};
use crate::step::causes::{self, Machine};
use crate::step::context::Step;
use crate::stop::{Stop, mentions_full_disk};

/// The lock expires this many seconds after it was last renewed.
const LOCK_SECS: u64 = 30;
/// How many times to try again for a lock that someone else holds.
const LOCK_RETRIES: u32 = 100;
/// `BISECT_TESTS`, at the top of the tree that is copied.
pub const TESTS_FILE: &str = ".bisect-tests";

pub struct RigStep<'a> {
    pub step: &'a mut Step,
    pub rig: &'a Rig,
    /// The absolute path of our folder on the rig. It is empty until we have taken the lock.
    home: String,
    /// The test's folder, relative to the tree that is copied.
    root_in_tree: PathBuf,
}

impl<'a> RigStep<'a> {
    pub fn new(step: &'a mut Step, rig: &'a Rig) -> Self {
        let root_in_tree = step.lease.root_in_tree();
        Self {
            step,
            rig,
            home: String::new(),
            root_in_tree,
        }
    }

    /// The local copy of the test's folder.
    pub fn staged_root(&self) -> PathBuf {
        self.step.folder.stage().join(&self.root_in_tree)
    }

    pub fn remote_tree(&self) -> String {
        format!("{}/work", self.home)
    }

    pub fn remote_root(&self) -> String {
        format!("{}/{}", self.remote_tree(), self.root_in_tree.display())
    }

    pub fn remote_out(&self) -> String {
        format!("{}/out", self.home)
    }

    pub fn health_command(&self) -> &str {
        or_default(&self.step.lease.settings.rig.health, &self.step.agent.config.rig_health)
    }

    pub fn reset_command(&self) -> &str {
        or_default(&self.step.lease.settings.rig.reset, &self.step.agent.config.rig_reset)
    }

    /// Waits for a call to the rig, unless the step is cancelled first.
    pub async fn call<T>(&self, call: impl Future<Output = Result<T, RigError>>) -> Result<T, Stop> {
        let call = async { call.await.map_err(|error| self.fault(error)) };
        self.step.or_cancel(call).await
    }

    pub async fn pause(&self, time: Duration) -> Result<(), Stop> {
        let slept = self.step.cancel.run_until_cancelled(sleep(time)).await;
        slept.ok_or_else(Stop::cancelled)
    }

    fn fault(&self, error: RigError) -> Stop {
        // After the deploy phase the commit's code has run on the rig, and may be what brought it down.
        let commit_has_run = self.step.outcome.phase > Phase::Deploy;
        match error {
            RigError::Unreachable(why) if commit_has_run => {
                Stop::fault(FaultKind::RigLost, format!("the rig went away: {why}"))
            }
            RigError::Locked => Stop::fault(FaultKind::RigBusy, "someone else holds the rig's lock"),
            RigError::CannotSpawn(why) => Stop::fault(FaultKind::Unspecified, why),
            RigError::Failed(why) if mentions_full_disk(&why) => Stop::fault(FaultKind::DiskFull, why),
            RigError::Unreachable(why) | RigError::Failed(why) => Stop::fault(FaultKind::RigUnfit, why),
        }
    }

    /// Connects, and takes the rig's lock.
    pub async fn lock(&mut self) -> Result<(), Stop> {
        self.call(self.rig.transport.connect()).await?;
        let mut retries = 0;
        self.home = loop {
            // This call is never cancelled, since that could leave the lock behind.
            match self.rig.lock(LOCK_SECS).await {
                Ok(home) => break home,
                Err(RigError::Locked) if retries < LOCK_RETRIES => retries += 1,
                Err(error) => return Err(self.fault(error)),
            }
            self.pause(Duration::from_millis(fastrand::u64(100..500))).await?;
        };
        Ok(())
    }

    pub async fn unlock(&self) {
        let was_locked = !self.home.is_empty();
        if was_locked && self.rig.unlock().await.is_err() {
            tracing::debug!("the lock on {} is left to lapse", self.rig.host());
        }
    }

    /// How long a renewal lasts. Nobody can renew the lock during a reboot, so that one must last longer.
    fn lock_secs(&self) -> u64 {
        if self.step.outcome.phase == Phase::Reboot {
            LOCK_SECS + self.step.lease.settings.rig.wait_ms / 1000
        } else {
            LOCK_SECS
        }
    }

    /// Keeps renewing the lock while `work` runs.
    pub async fn renewing_lock(&self, work: impl Future<Output = Result<(), RigError>>) -> Result<(), Stop> {
        let renew_until_error = async {
            loop {
                sleep(rig::RENEWAL).await;
                self.rig.renew(self.lock_secs()).await?;
            }
        };
        let work_while_locked = async {
            tokio::select! {
                done = work => done,
                lost = renew_until_error => lost,
            }
        };
        self.call(work_while_locked).await
    }

    /// Runs a shell command on the rig. Any ending but exit status 0 stops the step.
    pub async fn run_command(&mut self, phase: Phase, line: &str) -> Result<(), Stop> {
        if line.is_empty() {
            return Ok(());
        }
        self.call(self.rig.prepare()).await?;
        self.step.enter(phase);
        if phase == Phase::Reboot {
            self.call(self.rig.renew(self.lock_secs())).await?;
        }
        let root = self.remote_root();
        let tests = format!("{}/{TESTS_FILE}", self.remote_tree());
        let variables = self.step.variables(&root, &self.remote_out(), &tests);
        let Remote { mut pipes, handle } = self.call(self.rig.run(&root, line, &variables)).await?;
        let mut capture = self.step.capture(phase)?;
        let limit = self.step.limit(phase);
        let watched = rig::watch(self.rig, self.lock_secs(), handle, &mut pipes, limit, &mut capture).await;

        // What looks like a timeout may be a crash of the whole rig, so check that it still answers.
        if matches!(watched, Watched::Stopped(Ending::TimeoutMs(_))) {
            self.call(self.rig.renew(self.lock_secs())).await?;
        }
        let complained = capture.finish(&mut self.step.outcome.output)?;
        if let Watched::Ended(status) = &watched
            && let Some(Status { code: code @ 1.., .. }) = Status::parse(status)
        {
            let cause = causes::cannot_start(
                line,
                &self.step.outcome.output.tail,
                &self.staged_root(),
                code as u32,
                Machine::Rig,
            );
            self.step.outcome.causes.extend(cause);
        }
        match watched {
            Watched::Ended(status) => check_status(&status, complained),
            Watched::Stopped(ending) => Err(ending.into()),
            Watched::Failed(error) => Err(self.fault(error)),
        }
    }
}

fn check_status(line: &str, complained: bool) -> Result<(), Stop> {
    match Status::parse(line) {
        Some(status) if status.code == 0 => Ok(()),
        Some(status) if status.is_disk_full(complained) => {
            Err(Stop::fault(FaultKind::DiskFull, "the rig's disk is full"))
        }
        Some(status) => Err(Ending::Exit(status.code as u32).into()),
        None => {
            let message = format!("the rig gave the status `{line}`");
            Err(Stop::fault(FaultKind::RigUnfit, message))
        }
    }
}

fn or_default<'a>(command: &'a str, default: &'a str) -> &'a str {
    if command.is_empty() { default } else { command }
}

/// Returns when `grace` has passed since the cancellation.
pub async fn cancelled_for(cancel: &CancellationToken, grace: Duration) {
    cancel.cancelled().await;
    sleep(grace).await;
}
