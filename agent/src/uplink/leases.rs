//! The leases that an agent holds, from the start of a step until the coordinator acknowledges its report.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::io;
use std::sync::Arc;

use polysect_store::files;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::idle::Activity;
use super::report::Report;
use crate::agent::Agent;
use crate::checkout::Checkout;
use crate::lease::Lease;
use crate::outcome::Phase;
use crate::process::kill_strays;
use crate::step::{self, Step, StepFolder};

pub struct Leases {
    agent: Arc<Agent>,
    /// Cancels every step and upload.
    stop: CancellationToken,
    activity: watch::Sender<Activity>,
    /// One task for each running lease.
    tasks: JoinSet<(Report, Option<Checkout>)>,
    running: HashMap<u64, Running>,
    finished: HashMap<u64, Finished>,
}

/// A lease whose step is running, or whose files are being uploaded.
#[derive(Default)]
struct Running {
    bisect: String,
    cancel: CancellationToken,
    phase: watch::Sender<Phase>,
    /// Fires when the outcome is known, and only the upload is left.
    has_outcome: CancellationToken,
}

/// A lease whose report waits for the coordinator's receipt.
struct Finished {
    report: Report,
    bisect: String,
    /// Stays locked until the receipt says whether to hold it.
    checkout: Option<Checkout>,
}

impl Leases {
    pub fn new(agent: Arc<Agent>, stop: CancellationToken) -> Self {
        Self {
            agent,
            stop,
            activity: watch::Sender::new(Activity::Idle),
            tasks: JoinSet::new(),
            running: HashMap::new(),
            finished: HashMap::new(),
        }
    }

    /// Takes over the reports that an earlier process could not deliver, and cleans up after its unfinished steps.
    pub fn recover(&mut self) -> io::Result<()> {
        for path in files::list(&self.agent.config.spool) {
            let folder = StepFolder::new(path);
            if let Some(report) = Report::load(&folder) {
                self.resume_upload(folder, report);
            } else {
                kill_strays(&folder.out(), &fs::canonicalize(&self.agent.config.state_dir)?);
                files::remove_or_warn(folder.path());
            }
        }
        Ok(())
    }

    fn resume_upload(&mut self, folder: StepFolder, mut report: Report) {
        let running = Running {
            cancel: self.stop.child_token(),
            ..Running::default()
        };
        running.has_outcome.cancel();
        self.running.insert(report.lease(), running);
        let agent = self.agent.clone();
        let stop = self.stop.clone();
        self.tasks.spawn(async move {
            report.upload_files(&agent.transfers, &folder, &stop).await;
            (report, None)
        });
    }

    pub fn start(&mut self, lease: Lease) {
        tracing::info!(
            bisect = lease.bisect,
            commit = lease.commit,
            rig = lease.rig.as_deref().unwrap_or_default(),
            "starting a step"
        );
        let id = lease.id;
        let running = Running {
            bisect: lease.bisect.clone(),
            cancel: self.stop.child_token(),
            ..Running::default()
        };
        let agent = self.agent.clone();
        let stop = self.stop.clone();
        let folder = self.folder(id);
        let has_outcome = running.has_outcome.clone();
        let step = Step::new(
            agent.clone(),
            lease,
            folder.clone(),
            running.cancel.clone(),
            running.phase.clone(),
        );
        self.running.insert(id, running);
        self.tasks.spawn(async move {
            let (outcome, checkout) = step::perform(step, &stop).await;
            has_outcome.cancel();
            let mut report = Report::new(id, outcome);
            report.save(&folder);
            report.upload_files(&agent.transfers, &folder, &stop).await;
            (report, checkout)
        });
    }

    pub fn cancel(&self, lease: u64) {
        if let Some(running) = self.running.get(&lease) {
            running.cancel.cancel();
        }
    }

    pub async fn cancel_all_and_wait(&mut self) {
        self.stop.cancel();
        while self.tasks.join_next().await.is_some() {}
    }

    /// Waits for a lease to finish, and returns its report; None if none is running. It is safe to cancel.
    pub async fn next_report(&mut self) -> Option<Report> {
        let joined = self.tasks.join_next().await?;
        let (report, checkout) = joined.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
        let running = self.running.remove(&report.lease()).unwrap_or_default();
        let finished = Finished {
            report: report.clone(),
            bisect: running.bisect,
            checkout,
        };
        self.finished.insert(report.lease(), finished);
        Some(report)
    }

    /// The coordinator has the report, so release the checkout and remove the step's folder. With `hold`, a person
    /// or a later step wants the checkout as it is.
    pub fn acknowledge(&mut self, lease: u64, hold: bool) {
        let Some(finished) = self.finished.remove(&lease) else {
            return;
        };
        let released = finished.release_checkout(hold);
        let removed = files::remove(self.folder(lease).path());
        if let Err(error) = released.and(removed) {
            tracing::warn!("could not tidy up after a step: {error}");
        }
    }

    pub fn ids(&self) -> Vec<u64> {
        self.running.keys().chain(self.finished.keys()).copied().collect()
    }

    pub fn unacknowledged_reports(&self) -> impl Iterator<Item = &Report> {
        self.finished.values().map(|finished| &finished.report)
    }

    pub fn phases(&self) -> BTreeMap<u64, Phase> {
        let leases = self.running.iter();
        leases.map(|(&id, running)| (id, *running.phase.borrow())).collect()
    }

    pub fn log_tails(&self) -> BTreeMap<u64, String> {
        let ids = self.running.keys();
        ids.map(|&id| (id, self.folder(id).log_tail())).collect()
    }

    pub fn watch_activity(&self) -> watch::Receiver<Activity> {
        self.activity.subscribe()
    }

    pub fn publish_activity(&self) {
        let now = if self.running.is_empty() && self.finished.is_empty() {
            Activity::Idle
        } else if self.running.values().all(|running| running.has_outcome.is_cancelled()) {
            Activity::Reporting
        } else {
            Activity::Working
        };
        // Each notification restarts the idle timer, so send only changes.
        self.activity
            .send_if_modified(|activity| std::mem::replace(activity, now) != now);
    }

    fn folder(&self, lease: u64) -> StepFolder {
        StepFolder::new(self.agent.config.spool.join(lease.to_string()))
    }
}

impl Finished {
    /// Unlocks the checkout. With `hold`, it is first marked so that other steps leave it as it is.
    fn release_checkout(self, hold: bool) -> io::Result<()> {
        if let Some(mut checkout) = self.checkout
            && hold
        {
            checkout.contents.held = Some((self.bisect, self.report.lease()));
            checkout.save()?;
        }
        Ok(())
    }
}
