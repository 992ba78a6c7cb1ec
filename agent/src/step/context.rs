//! The state of a running step, whether it runs in a checkout or on a rig.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use polysect_text::PIN_FOLDER;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::capture::Capture;
use super::compiler_cache;
use super::folder::StepFolder;
use crate::agent::Agent;
use crate::checkout::Checkout;
use crate::checkout::Owner;
use crate::in_place::mount::Mount;
use crate::lease::{Lease, OverlayKind};
use crate::outcome::{Outcome, Phase};
use crate::outside::{Additions, Home, View};
use crate::process::{Ending, Limit, ShellCommand};
use crate::stop::Stop;

/// For a rig's health check and its reset, to which the user's timeouts do not apply.
const DEPLOY_TIMEOUT_MS: u64 = 300_000;

pub struct Step {
    pub(super) agent: Arc<Agent>,
    pub(super) lease: Arc<Lease>,
    pub(super) folder: StepFolder,
    pub(super) cancel: CancellationToken,
    /// Tells the heartbeat which phase the step is in.
    phase: watch::Sender<Phase>,
    /// Filled in as the step goes on.
    pub(super) outcome: Outcome,
    pub(super) checkout: Option<Checkout>,
}

impl Step {
    pub fn new(
        agent: Arc<Agent>,
        lease: Lease,
        folder: StepFolder,
        cancel: CancellationToken,
        phase: watch::Sender<Phase>,
    ) -> Self {
        Self {
            agent,
            lease: Arc::new(lease),
            folder,
            cancel,
            phase,
            outcome: Outcome::default(),
            checkout: None,
        }
    }

    pub(super) fn enter(&mut self, phase: Phase) {
        self.outcome.phase = phase;
        self.phase.send_replace(phase);
    }

    /// Runs `work`, and drops it if the step is cancelled first.
    pub(super) async fn or_cancel<T, E: Into<Stop>>(
        &self,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, Stop> {
        match self.cancel.run_until_cancelled(work).await {
            Some(result) => result.map_err(Into::into),
            None => Err(Stop::cancelled()),
        }
    }

    /// The environment variables that a command gets.
    pub(super) fn variables(&self, root: &str, out: &str, tests: &str) -> Vec<(&'static str, String)> {
        let worker = self.lease.rig.as_ref().unwrap_or(&self.agent.config.name);
        let mut variables = vec![
            ("BISECT_COMMIT", self.lease.commit.clone()),
            ("BISECT_WORKER", worker.clone()),
            ("BISECT_ROOT", root.to_owned()),
            ("BISECT_OUT", out.to_owned()),
            ("BISECT_TESTS", tests.to_owned()),
        ];
        if !self.lease.version.is_empty() {
            variables.push(("BISECT_VERSION", self.lease.version.clone()));
        }
        if self.lease.overlays_of(OverlayKind::Pin).next().is_some() {
            variables.push(("BISECT_PIN_DIR", format!("{root}/{PIN_FOLDER}")));
        }
        variables
    }

    pub(super) fn additions(&self) -> Additions {
        let (source, settings) = (&self.lease.source, &self.lease.settings);
        // What one setup has installed may be needed by a bisect that has none.
        let key = polysect_text::key([&source.key, &settings.setup]);
        Additions::new(Home::of_user(&self.agent.config.state_dir), &key)
    }

    /// Opens the log for a command of this phase.
    pub(super) fn capture(&self, phase: Phase) -> io::Result<Capture> {
        let patterns = match phase {
            Phase::Test => &self.lease.settings.patterns[..],
            _ => &[],
        };
        Capture::new(&self.log(phase), patterns)
    }

    pub(super) fn log(&self, phase: Phase) -> PathBuf {
        match phase {
            Phase::Test => self.folder.test_log(),
            _ => self.folder.build_log(),
        }
    }

    pub(super) fn limit(&self, phase: Phase) -> Limit<'_> {
        let timeout_ms = match phase {
            Phase::Test => self.lease.settings.test_timeout_ms,
            Phase::Deploy => DEPLOY_TIMEOUT_MS,
            _ => self.lease.settings.build_timeout_ms,
        };
        Limit {
            timeout_ms,
            cancel: &self.cancel,
        }
    }

    /// Runs a shell command on the agent's own machine, with `root` as its folder.
    pub(super) async fn run_locally(&self, phase: Phase, line: &str, root: &Path) -> io::Result<(Ending, Capture)> {
        let (out, tests) = (self.folder.out(), self.folder.tests());
        let mut variables = self.variables(
            &root.to_string_lossy(),
            &out.to_string_lossy(),
            &tests.to_string_lossy(),
        );
        // At the user's own path, the cache hits as it is.
        if let Some(checkout @ Checkout { owner: Owner::Us, .. }) = &self.checkout {
            let all_roots = checkout.roots_of_group(self.agent.config.slots);
            variables.extend(compiler_cache::variables(root, &all_roots, |name| {
                std::env::var_os(name).is_some()
            }));
        }
        if let Some(view) = self
            .checkout
            .as_ref()
            .map(Checkout::home_view)
            .filter(|view| view.exists())
        {
            variables.extend(View::new(&self.additions(), &view).enter()?);
        }
        let mount = self.checkout.as_ref().and_then(Checkout::mount);
        let wrapper = mount.as_ref().map(Mount::prepare).transpose()?;
        let command = ShellCommand {
            line,
            wrapper: &wrapper.unwrap_or_default(),
            folder: root,
            variables: &variables,
            hidden: &self.lease.settings.hidden,
        };
        let mut capture = self.capture(phase)?;
        let ending = command.run(self.limit(phase), &mut capture).await?;
        if matches!(ending, Ending::Exit(_)) && mount.is_some_and(|mount| !mount.has_started_command()) {
            let why = self.folder.log_tail();
            return Err(io::Error::other(format!(
                "the copy of your checkout could not be mounted: {}",
                why.trim()
            )));
        }
        Ok((ending, capture))
    }
}
