//! One lease's step, from fetching what it needs to its outcome.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::Instant;

use polysect_proto::outcome::End;
use polysect_proto::{Lease, Outcome, Phase, Steps, Work, fault, overlay};
use polysect_store::{archive, blocking, files, limits, picture};
use tokio_util::sync::CancellationToken;

use crate::checkout::Checkout;
use crate::output::Capture;
use crate::pool::{self, Slot};
use crate::process::{self, Limit};
use crate::ssh::Link;
use crate::stop::Stop;
use crate::transfer::Store;
use crate::{Config, linux};

/// What all steps share.
pub(crate) struct Agent {
    pub config: Config,
    pub store: Store,
    pub links: Vec<Link>,
}

pub(crate) struct Step {
    pub agent: Arc<Agent>,
    pub lease: Arc<Lease>,
    pub steps: Steps,
    /// Holds the logs and `out`.
    pub folder: PathBuf,
    pub cancel: CancellationToken,
    /// Read by the heartbeat.
    pub phase: Arc<AtomicI32>,
    pub outcome: Outcome,
    pub slot: Option<Slot>,
}

impl Step {
    /// Returns the outcome, and the checkout if there was one. Everything that the step started has ended.
    pub async fn perform(mut self) -> (Outcome, Option<Slot>) {
        self.enter(Phase::Checkout);
        let ran = match fs::create_dir_all(self.folder.join("out")) {
            Err(error) => Err(error.into()),
            Ok(()) if self.lease.rig.is_empty() => self.in_checkout().await,
            Ok(()) => self.on_rig().await,
        };
        if let Some(slot) = &self.slot {
            let (out, tree) = (self.folder.join("out"), slot.tree.clone());
            // On a full disk the checkout may hold half-written files, and is what takes the room.
            let spoiled = ran.as_ref().is_err_and(|stop| stop.is_fault(fault::Kind::DiskFull));
            blocking(move || {
                linux::end_strays(&out, &tree);
                if spoiled && let Err(error) = files::remove(&tree) {
                    tracing::warn!("{} could not be removed: {error}", tree.display());
                }
            })
            .await;
        }
        self.outcome.end = Some(match ran {
            Ok(()) => End::Exit(0),
            // Whatever went wrong may be the cancelling itself.
            Err(Stop(End::Fault(_) | End::Refusal(_))) if self.cancel.is_cancelled() => Stop::cancelled().0,
            Err(Stop(End::Refusal(why))) if files::is_disk_full(&self.agent.config.state_dir, false) => {
                Stop::fault(fault::Kind::DiskFull, format!("the disk is full: {why}")).0
            }
            Err(Stop(end)) => end,
        });
        let patterns: Vec<&str> = self.steps.patterns().collect();
        self.outcome
            .readings
            .retain(|pattern, _| patterns.contains(&pattern.as_str()));
        self.outcome.kept = kept_files(&self.folder.join("out"));
        if !self.steps.picture.is_empty() {
            let path = self.folder.join("out").join(polysect_proto::PICTURE);
            self.outcome.picture =
                blocking(move || picture::open(&path).ok().map(|image| picture::sum_up(&image))).await;
        }
        (self.outcome, self.slot)
    }

    pub fn enter(&mut self, phase: Phase) {
        self.outcome.set_phase(phase);
        self.phase.store(phase.into(), Ordering::Relaxed);
    }

    pub async fn or_cancel<T, E: Into<Stop>>(&self, work: impl Future<Output = Result<T, E>>) -> Result<T, Stop> {
        self.cancel
            .run_until_cancelled(work)
            .await
            .ok_or_else(Stop::cancelled)?
            .map_err(Into::into)
    }

    async fn in_checkout(&mut self) -> Result<(), Stop> {
        self.check_out().await?;
        let (work, prebuilt) = (self.lease.work(), std::mem::take(&mut self.slot().contents.prebuilt));
        if work != Work::Test && self.outcome.distance.is_none_or(|distance| distance > 0 || !prebuilt) {
            let started = Instant::now();
            let built = self.build().await;
            self.outcome.build_ms = started.elapsed().as_millis() as u64;
            built?;
        }
        let ended = match work {
            Work::Build => self.publish().await,
            _ => {
                let started = Instant::now();
                let tested = self.run(Phase::Test, self.steps.test_line()).await;
                self.outcome.test_ms = started.elapsed().as_millis() as u64;
                tested
            }
        };
        // A step that was cut short may have left half a file, so what it leaves counts as leftovers.
        if let (Ok(()) | Err(Stop(End::Exit(_))), Some(slot)) = (&ended, &mut self.slot) {
            slot.contents.built = pool::identity(&self.lease);
            slot.contents.prebuilt = work == Work::Build && ended.is_ok() && self.steps.artifacts.is_empty();
            slot.save()?;
        }
        ended
    }

    async fn check_out(&mut self) -> Result<(), Stop> {
        let (store, lease) = (&self.agent.store, &self.lease);
        let source = lease.source.clone().unwrap_or_default();
        let mirror = self.or_cancel(store.mirror(lease.id, &source)).await?;
        let patches = lease
            .overlays
            .iter()
            .filter(|overlay| overlay.kind() != overlay::Kind::Merge);
        let blobs: Vec<&String> = [&source.refs, &self.steps.carried]
            .into_iter()
            .chain(patches.map(|overlay| &overlay.content))
            .collect();
        for digest in blobs.into_iter().filter(|digest| !digest.is_empty()) {
            self.or_cancel(store.blob(lease.id, digest)).await?;
        }
        let artifact = match lease.work() {
            Work::Test => Some(self.or_cancel(store.artifact(lease.id, &lease.artifact)).await?),
            _ => None,
        };

        let (agent, lease, steps, mut outcome) = (
            self.agent.clone(),
            lease.clone(),
            self.steps.clone(),
            self.outcome.clone(),
        );
        let (slot, outcome, prepared) = blocking(move || {
            let mut slot = pool::take(&agent.config.state_dir, &lease)?;
            let blobs = &agent.store.blobs;
            let mut checkout = Checkout {
                slot: &mut slot,
                lease: &lease,
                source: &source,
                steps: &steps,
                mirror: &mirror,
                blobs,
                artifact,
            };
            let prepared = checkout.prepare(&mut outcome);
            std::io::Result::Ok((slot, outcome, prepared))
        })
        .await?;
        self.outcome = Outcome {
            folder: slot.root.to_string_lossy().into_owned(),
            ..outcome
        };
        self.slot = Some(slot);
        prepared?;
        self.outcome.end.take().map_or(Ok(()), |end| Err(Stop(end)))
    }

    fn slot(&mut self) -> &mut Slot {
        self.slot.as_mut().expect("checked out first")
    }

    async fn build(&mut self) -> Result<(), Stop> {
        if !self.slot().contents.set_up {
            self.run(Phase::Setup, self.steps.setup.clone()).await?;
            self.slot().contents.set_up = true;
            self.slot().save()?;
        }
        self.run(Phase::Build, self.steps.build.clone()).await
    }

    /// What a command sees of the step.
    pub fn variables(&self, root: String, out: String) -> Vec<(&'static str, String)> {
        let worker = if self.lease.rig.is_empty() {
            &self.agent.config.name
        } else {
            &self.lease.rig
        };
        vec![
            ("BISECT_COMMIT", self.lease.commit.clone()),
            ("BISECT_WORKER", worker.clone()),
            ("BISECT_ROOT", root),
            ("BISECT_OUT", out),
        ]
    }

    /// Where the phase's output goes, and how long it may take.
    pub fn capture(&self, phase: Phase) -> std::io::Result<(Capture, u64)> {
        match phase {
            Phase::Test => {
                let patterns: Vec<&str> = self.steps.patterns().collect();
                Ok((
                    Capture::new(&self.folder.join("test.log"), &patterns)?,
                    self.steps.test_timeout_ms,
                ))
            }
            _ => Ok((
                Capture::new(&self.folder.join("build.log"), &[])?,
                self.steps.build_timeout_ms,
            )),
        }
    }

    /// Any end but exit 0 stops the step.
    async fn run(&mut self, phase: Phase, line: String) -> Result<(), Stop> {
        self.enter(phase);
        if self.cancel.is_cancelled() {
            return Err(Stop::cancelled());
        }
        if line.is_empty() {
            return Ok(());
        }
        let (root, out) = (self.slot().root.clone(), self.folder.join("out"));
        let env = self.variables(root.to_string_lossy().into_owned(), out.to_string_lossy().into_owned());
        let (mut capture, timeout_ms) = self.capture(phase)?;
        let end = process::run(
            &line,
            &root,
            &env,
            &self.steps.hidden,
            Limit {
                timeout_ms,
                cancel: &self.cancel,
            },
            &mut capture,
        )
        .await?;
        let complained = capture.finish(&mut self.outcome)?;
        let full = [root, std::env::temp_dir()]
            .into_iter()
            .find(|disk| files::is_disk_full(disk, complained));
        match (end, full) {
            (End::Exit(0), _) => Ok(()),
            (End::Exit(_) | End::TimeoutMs(_), Some(disk)) => Err(Stop::fault(
                fault::Kind::DiskFull,
                format!("the disk that holds {} is full", disk.display()),
            )),
            (end, _) => Err(Stop(end)),
        }
    }

    async fn publish(&mut self) -> Result<(), Stop> {
        let (tree, root) = (self.slot().tree.clone(), self.slot().root.clone());
        let root_in_tree = root.strip_prefix(&tree).expect("the root lies in the tree");
        let mut entries = Vec::new();
        let named = self
            .steps
            .artifacts
            .iter()
            .map(|path| (path, true))
            .chain(self.steps.scripts.iter().map(|path| (path, false)));
        for (path, needed) in named {
            match archive::place_in_tree(root_in_tree, Path::new(path))
                .filter(|place| fs::symlink_metadata(tree.join(place)).is_ok())
            {
                Some(place) => entries.push((tree.join(&place), place)),
                None if needed => {
                    return Err(Stop::refusal(format!(
                        "the build left no `{path}`, which --artifact names"
                    )));
                }
                None => {}
            }
        }
        let agent = self.agent.clone();
        let digest = blocking(move || archive::pack(&agent.store.artifacts, limits::ARTIFACT, &entries)).await?;
        self.or_cancel(self.agent.store.put_artifact(self.lease.id, &digest))
            .await?;
        self.outcome.artifact = digest;
        Ok(())
    }
}

/// The files in `out` that fit the limits, smallest first.
fn kept_files(out: &Path) -> Vec<String> {
    let found = walkdir::WalkDir::new(out)
        .follow_root_links(false)
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_file());
    let mut found: Vec<(u64, String)> = found
        .filter_map(|entry| {
            Some((
                entry.metadata().ok()?.len(),
                entry.path().strip_prefix(out).ok()?.to_str()?.to_owned(),
            ))
        })
        .collect();
    found.sort();
    let mut total = 0;
    let fits = |(size, _): &(u64, String)| {
        total += size;
        total <= limits::KEPT
    };
    found
        .into_iter()
        .take(limits::KEPT_FILES)
        .take_while(fits)
        .map(|(_, name)| name)
        .collect()
}
