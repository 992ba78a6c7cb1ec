//! Reaching a coordinator: a fleet's, a live local run's, or one in this process.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use polysect_agent::RigAddress;
use polysect_coordinator::{Holder, StateDir};
use polysect_proto::{BisectId, Connection, Empty, Halt, State, Status, Token, cause};
use polysect_store::files;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::error::usage;
use crate::options::{Options, Place, Target};
use crate::repo::{self, Repo};
use crate::settings::{self, Request};

pub const ARTIFACT_BUDGET: &str = "20G";
/// How long a command waits for a coordinator that is restarting.
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    Fleet,
    /// Another process is running the bisect.
    Live,
    Own,
}

pub struct Session {
    pub connection: Connection,
    pub reach: Reach,
    pub place: Place,
    pub state: StateDir,
    /// The flags that another command needs to find the same state.
    hint: String,
    _sockets: Option<tempfile::TempDir>,
}

/// The agent of a local run.
pub struct LocalAgent {
    stop: CancellationToken,
    pub task: JoinHandle<Result<()>>,
}

impl LocalAgent {
    /// Returns when every step has ended.
    pub async fn stop(self) {
        self.stop.cancel();
        if !self.task.is_finished() {
            drop(self.task.await);
        }
    }
}

pub fn connect(address: &str, token_file: Option<&Path>) -> Result<Connection> {
    let path = token_file.ok_or_else(|| {
        usage("--coordinator needs --token-file; the coordinator wrote its tokens into its state folder")
    })?;
    let token: Token = String::from_utf8_lossy(&settings::read("the token", path)?)
        .parse()
        .map_err(|error| usage(format!("{}: {error}", path.display())))?;
    polysect_proto::connect_tls(address, &token).map_err(|error| usage(format!("--coordinator: {error}")))
}

/// The rigs that `--ssh` names.
pub fn rigs(named: &[String], ssh_config: Option<&Path>) -> Result<Vec<RigAddress>> {
    let rigs: Vec<RigAddress> = named
        .iter()
        .map(|text| text.parse().map_err(|why| usage(format!("--ssh: {why}"))))
        .collect::<Result<_>>()?;
    if let Some(rig) = rigs
        .iter()
        .find(|rig| rigs.iter().filter(|other| other.host == rig.host).count() > 1)
    {
        return Err(usage(format!(
            "--ssh names {} twice; a rig runs one test at a time",
            rig.host
        )));
    }
    ssh_config
        .map(|path| settings::read("--ssh-config", path))
        .transpose()?;
    let is_installed = |program: &&str| {
        std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
            .any(|folder| folder.join(program).is_file())
    };
    match ["ssh", "rsync"]
        .into_iter()
        .find(|program| !rigs.is_empty() && !is_installed(program))
    {
        Some(program) => Err(usage(format!("--ssh needs {program}, which is not installed here"))),
        None => Ok(rigs),
    }
}

impl Session {
    /// With `runs`, this process will run a local bisect, and other commands are to reach it here.
    pub fn open(flags: &Place, runs: bool) -> Result<Self> {
        let place = settings::place(flags)?;
        let state = StateDir(settings::state_dir(place.state_dir.clone())?);
        let text = |path: &Option<PathBuf>| path.as_ref().map(|path| path.to_string_lossy().into_owned());
        let named = [
            ("--coordinator", flags.coordinator.clone()),
            ("--token-file", text(&flags.token_file)),
            ("--state-dir", text(&flags.state_dir)),
            ("--config", text(&flags.config)),
        ];
        let hint = named
            .into_iter()
            .filter_map(|(flag, value)| Some(format!(" {flag} {}", shell_words::quote(&value?))))
            .collect();
        if let Some(address) = place.coordinator.as_ref().filter(|address| !address.is_empty()) {
            let connection = connect(address, place.token_file.as_deref())?;
            return Ok(Self {
                connection,
                reach: Reach::Fleet,
                place,
                state,
                hint,
                _sockets: None,
            });
        }
        let sockets = files::socket_dir().context("cannot make a folder for a socket")?;
        let socket = sockets.path().join("coordinator");
        let artifact_budget =
            crate::values::size(&std::env::var("POLYSECT_ARTIFACT_BUDGET").unwrap_or(ARTIFACT_BUDGET.to_owned()))
                .map_err(usage)?;
        polysect_coordinator::serve_local(
            &polysect_coordinator::Config {
                state_dir: state.clone(),
                artifact_budget,
            },
            &socket,
            runs,
        )?;
        Ok(Self {
            connection: polysect_proto::connect_local(&socket),
            reach: Reach::Own,
            place,
            state,
            hint,
            _sockets: Some(sockets),
        })
    }

    /// A session for the bisect that the user means, and its status.
    pub async fn find(target: &Target, runs: bool) -> Result<(Self, Status)> {
        let mut session = Self::open(&target.place, runs)?;
        let id = match &target.id {
            Some(id) => id.clone(),
            None => session
                .latest()
                .await?
                .ok_or_else(|| {
                    usage("this repository has no bisect yet; `polysect run` starts one, and `polysect list` shows all")
                })?
                .id,
        };
        let (own, deadline) = (session.connection.clone(), Instant::now() + PATIENCE);
        while session.reach != Reach::Fleet {
            let holder = session.state.holder(&id);
            (session.connection, session.reach) = match &holder {
                Holder::Run(socket) => (polysect_proto::connect_local(socket), Reach::Live),
                _ => (own.clone(), Reach::Own),
            };
            // Whoever has the bisect may be letting go of it, or just taking it.
            match session.connection.bisects().get(BisectId { id: id.clone() }).await {
                Ok(status) if !matches!(holder, Holder::Passing) || Instant::now() > deadline => {
                    return Ok((session, status.into_inner()));
                }
                Err(error) if !Connection::is_broken(&error) || Instant::now() > deadline => return Err(error.into()),
                _ => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
        let status = session
            .call(async |fleet| fleet.bisects().get(BisectId { id: id.clone() }).await)
            .await?;
        Ok((session, status))
    }

    /// Whether the error is that of a run which ended, perhaps on the very call, before its reply was out.
    pub fn has_ended(&self, error: &anyhow::Error) -> bool {
        self.reach == Reach::Live && error.downcast_ref().is_some_and(Connection::is_broken)
    }

    /// For a call that may safely be made twice. It rides out a restart of a fleet's coordinator.
    pub async fn call<T>(
        &self,
        call: impl AsyncFn(&Connection) -> Result<tonic::Response<T>, tonic::Status>,
    ) -> Result<T> {
        let (deadline, mut told) = (Instant::now() + PATIENCE, false);
        loop {
            match call(&self.connection).await {
                Err(error) if self.reach == Reach::Fleet && Connection::is_broken(&error) => {
                    let why = format!(
                        "the coordinator at {} cannot be reached",
                        self.place.coordinator.as_deref().unwrap_or_default()
                    );
                    if Instant::now() > deadline {
                        return Err(error).context(why);
                    } else if !std::mem::replace(&mut told, true) {
                        say!("Waiting: {why}: {}", cause(&error));
                    }
                    tokio::time::sleep(Duration::from_millis(250)).await;
                }
                answered => return Ok(answered?.into_inner()),
            }
        }
    }

    pub async fn list(&self) -> Result<Vec<Status>> {
        Ok(self
            .call(async |coordinator| coordinator.bisects().list(Empty {}).await)
            .await?
            .bisects)
    }

    /// The repository's latest bisect. Outside any repository, this machine's latest.
    pub async fn latest(&self) -> Result<Option<Status>> {
        let location = match self.place.repo.as_deref() {
            Some(url) if repo::is_url(url) => Some(url.to_owned()),
            Some(path) => Some(Repo::find(path)?.location),
            None => Repo::find(".").ok().map(|repo| repo.location),
        };
        let (all, here) = (self.list().await?, settings::here()?);
        let of_repository = |status: &&Status| {
            location
                .as_ref()
                .is_some_and(|location| status.spec().source().origin == repo::origin(location))
        };
        let ours = |status: &&Status| {
            self.reach != Reach::Fleet || status.spec().source().origin.starts_with(&repo::origin(""))
        };
        let started_here = |status: &&Status| Request::read(&status.spec().request).folder == here;
        let other = || {
            all.iter()
                .filter(ours)
                .find(|status| self.place.repo.is_none() && (location.is_none() || started_here(status)))
        };
        Ok(all.iter().find(of_repository).or_else(other).cloned())
    }

    /// The repository that a bisect is of, if it is at hand.
    pub fn repo_of(&self, status: &Status) -> Result<Repo> {
        let stored = Request::read(&status.spec().request).repo;
        let ours = repo::origin(&stored) == status.spec().source().origin;
        Repo::open(
            self.place
                .repo
                .as_deref()
                .filter(|given| !ours || repo::origin(given) == repo::origin(&stored))
                .unwrap_or(if ours { &stored } else { "." }),
            &self.state.0,
            false,
        )
    }

    /// A command line for the user to copy.
    pub fn command(&self, words: &str, id: &str) -> String {
        format!("polysect {words} --id {id}{}", self.hint)
    }

    /// A local bisect that no process is running waits for a person, as after any halt.
    pub fn as_shown(&self, mut status: Status) -> Status {
        let attended = self.reach != Reach::Own || matches!(self.state.holder(&status.id), Holder::Run(_));
        if !attended && status.state() == State::Running {
            let message = "nothing is running it; `polysect resume` goes on".to_owned();
            (status.halt, status.waiting) = (
                Some(Halt {
                    reason: "interrupted".to_owned(),
                    message,
                    ..Halt::default()
                }),
                String::new(),
            );
            status.set_state(State::Halted);
        }
        status
    }

    pub fn start_agent(&self, id: &str, options: &Options) -> Result<LocalAgent> {
        let config = polysect_agent::Config {
            name: "local".to_owned(),
            slots: options.jobs.unwrap_or(1),
            labels: Vec::new(),
            rigs: rigs(&options.ssh, options.ssh_config.as_deref())?,
            ssh_config: options.ssh_config.clone(),
            rig_health: String::new(),
            rig_reset: String::new(),
            state_dir: self.state.0.clone(),
            spool: self.state.bisect(id).join("spool"),
            artifact_budget: None,
            idle_exit: None,
            preemptible: false,
        };
        let stop = CancellationToken::new();
        Ok(LocalAgent {
            task: tokio::spawn(polysect_agent::run(config, self.connection.clone(), stop.clone())),
            stop,
        })
    }
}
