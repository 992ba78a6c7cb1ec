//! A command's connection to a coordinator: a fleet's, a live local run's, or one in this process.

use std::path::Path;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use polysect_client::error::usage;
use polysect_client::facts;
use polysect_client::invocation::Invocation;
use polysect_coordinator::{Holder, StateDir};
use polysect_proto::{BisectId, Connection, Empty, Status, cause};
use polysect_repo::user::location::origin;
use polysect_repo::user::{Repo, mirror};
use polysect_store::files;
use tempfile::TempDir;

use crate::place::{Place, Target};
use crate::retention::ARTIFACT_BUDGET;
use crate::{network, repository, settings, values};

/// How long a command waits for a coordinator that is restarting.
const PATIENCE: Duration = Duration::from_secs(20);

/// Whose coordinator it is.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    Fleet,
    /// That of another process, which is running the bisect.
    Live,
    /// This process's own.
    Own,
}

pub struct Session {
    pub connection: Connection,
    pub reach: Reach,
    pub place: Place,
    pub state: StateDir,
    /// The flags that another command needs to find the same state.
    place_flags: String,
    _socket_folder: Option<TempDir>,
}

impl Session {
    /// For a command that runs no steps.
    pub fn open(flags: &Place) -> Result<Self> {
        Self::new(flags, false)
    }

    /// For a command that runs a bisect. Other commands then reach a local bisect through this process.
    pub fn open_to_run(flags: &Place) -> Result<Self> {
        Self::new(flags, true)
    }

    /// For a command that makes no sense without a fleet.
    pub fn open_fleet(flags: &Place) -> Result<Self> {
        let session = Self::open(flags)?;
        if !session.is_fleet() {
            return Err(usage("this is about a fleet; give --coordinator and --token-file"));
        }
        Ok(session)
    }

    /// A session for the bisect that the user means, and its status.
    pub async fn find(target: &Target) -> Result<(Self, Status)> {
        Self::open(&target.place)?.attach(target).await
    }

    /// The same, for a command that runs the bisect.
    pub async fn find_to_run(target: &Target) -> Result<(Self, Status)> {
        Self::open_to_run(&target.place)?.attach(target).await
    }

    fn new(flags: &Place, publish: bool) -> Result<Self> {
        let place = settings::place(flags)?;
        let state = settings::state_dir(place.state_dir.clone())?;
        let mut socket_folder = None;
        let (connection, reach) = match place.coordinator.as_deref() {
            None | Some("") => {
                let folder = files::socket_dir().context("cannot make a folder for a socket")?;
                (serve_here(&state, socket_folder.insert(folder), publish)?, Reach::Own)
            }
            Some(address) => (network::connect(address, place.token_file.as_deref())?, Reach::Fleet),
        };
        Ok(Self {
            connection,
            reach,
            place,
            state,
            place_flags: as_typed(flags),
            _socket_folder: socket_folder,
        })
    }

    async fn attach(mut self, target: &Target) -> Result<(Self, Status)> {
        let none_yet = "this repository has no bisect yet; `polysect run` starts one, and `polysect list` shows all";
        let id = match &target.id {
            Some(id) => id.clone(),
            None => self.latest().await?.ok_or_else(|| usage(none_yet))?.id,
        };
        let status = if self.is_fleet() {
            self.get(&id).await?
        } else {
            self.switch_to_holder(&id).await?
        };
        Ok((self, status))
    }

    /// Connects to the process that is running a local bisect, if there is one.
    async fn switch_to_holder(&mut self, id: &str) -> Result<Status> {
        let own = self.connection.clone();
        let deadline = Instant::now() + PATIENCE;
        loop {
            let holder = self.state.holder(id);
            (self.connection, self.reach) = match &holder {
                Holder::Run(socket) => (polysect_proto::connect_local(socket), Reach::Live),
                _ => (own.clone(), Reach::Own),
            };
            let reply = self.connection.bisects().get(BisectId { id: id.to_owned() }).await;
            // Another process may be just taking the bisect, or letting go of it.
            let is_changing_hands = match &reply {
                Ok(_) => matches!(holder, Holder::Passing),
                Err(error) => Connection::is_broken(error),
            };
            if !is_changing_hands || Instant::now() > deadline {
                return Ok(reply?.into_inner());
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    pub fn is_fleet(&self) -> bool {
        self.reach == Reach::Fleet
    }

    /// Whether the call failed because the live run ended before it replied. The call itself may have ended it.
    pub fn has_ended(&self, error: &anyhow::Error) -> bool {
        self.reach == Reach::Live && error.downcast_ref().is_some_and(Connection::is_broken)
    }

    /// Makes a call, and repeats it while a fleet's coordinator restarts. The call must be safe to make twice.
    pub async fn call<T>(
        &self,
        call: impl AsyncFn(&Connection) -> Result<tonic::Response<T>, tonic::Status>,
    ) -> Result<T> {
        let deadline = Instant::now() + PATIENCE;
        let mut has_told = false;
        loop {
            let error = match call(&self.connection).await {
                Err(error) if self.is_fleet() && Connection::is_broken(&error) => error,
                reply => return Ok(reply?.into_inner()),
            };
            let address = self.place.coordinator.as_deref().unwrap_or_default();
            let why = format!("the coordinator at {address} cannot be reached");
            if Instant::now() > deadline {
                return Err(error).context(why);
            }
            if !has_told {
                say!("Waiting: {why}: {}", cause(&error));
                has_told = true;
            }
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }

    pub async fn get(&self, id: &str) -> Result<Status> {
        let id = BisectId { id: id.to_owned() };
        self.call(async |coordinator| coordinator.bisects().get(id.clone()).await)
            .await
    }

    /// Newest first, and without their probes.
    pub async fn list(&self) -> Result<Vec<Status>> {
        let list = self.call(async |coordinator| coordinator.bisects().list(Empty {}).await);
        Ok(list.await?.bisects)
    }

    /// The repository's latest bisect.
    ///
    /// If there is none and no `--repo`, it is this machine's latest from the current folder. Outside any repository it
    /// is this machine's latest of all.
    pub async fn latest(&self) -> Result<Option<Status>> {
        let wanted_origin = match &self.place.repo {
            Some(location) => Some(repository::origin_of(location)?),
            None => repository::origin_of(".").ok(),
        };
        let all = self.list().await?;
        let here = settings::here()?;

        let is_of_repository = |status: &&Status| {
            let is_of_versions_here = self.place.repo.is_none()
                && !status.spec().versions.is_empty()
                && Invocation::of(status).folder == here;
            is_of_versions_here || wanted_origin.as_ref() == Some(&status.spec().source().origin)
        };
        let of_repository = all.iter().find(is_of_repository);
        if of_repository.is_some() || self.place.repo.is_some() {
            return Ok(of_repository.cloned());
        }
        let this_machine = origin("");
        let is_ours = |status: &Status| !self.is_fleet() || status.spec().source().origin.starts_with(&this_machine);
        let fits_folder = |status: &Status| wanted_origin.is_none() || Invocation::of(status).folder == here;
        Ok(all.into_iter().find(|status| is_ours(status) && fits_folder(status)))
    }

    /// A bisect's repository: the one that it was started in if that is on this machine, or else the user's own clone.
    pub fn repo_of(&self, status: &Status) -> Result<Repo> {
        let stored = Invocation::of(status).repo;
        if !status.spec().versions.is_empty() {
            return repository::of_versions(Path::new(&stored), &self.state.0);
        }
        let was_started_here = origin(&stored) == status.spec().source().origin;
        let location = match self.place.repo.as_deref() {
            // The stored URL has lost its password, which the given one may have.
            Some(given) if origin(given) == origin(&stored) => given,
            _ if was_started_here => &stored,
            given => given.unwrap_or("."),
        };
        repository::open(location, &self.state.0)
    }

    /// A whole hash if the repository is at hand. Otherwise the start of one will do for the coordinator.
    pub fn resolve(&self, status: &Status, revision: &str) -> Result<String> {
        if let Some((hash, _)) = status.spec().versions.iter().find(|(_, version)| *version == revision) {
            return Ok(hash.clone());
        }
        let looks_like_a_hash = revision.len() >= 4 && revision.bytes().all(|byte| byte.is_ascii_hexdigit());
        match self.repo_of(status).and_then(|repo| Ok(repo.commit("REV", revision)?)) {
            Ok(hash) => Ok(hash),
            Err(_) if looks_like_a_hash => Ok(revision.to_lowercase()),
            Err(error) => Err(usage(error.to_string())),
        }
    }

    /// `polysect gc` may have freed the mirror that a local bisect's history is read from.
    ///
    /// If the repository is gone too, the call that needs the history says so.
    pub fn restore_mirror(&self, status: &Status) {
        let restore = || anyhow::Ok(mirror::update(&self.repo_of(status)?, &self.state.0)?);
        if self.reach == Reach::Own
            && let Err(error) = restore()
        {
            tracing::debug!("the mirror was not brought up to date: {error}");
        }
    }

    /// A command line for the user to copy.
    pub fn command(&self, words: &str, id: &str) -> String {
        format!("polysect {words} --id {id}{}", self.place_flags)
    }

    /// Shows a local bisect as halted if no process is running it.
    pub fn as_shown(&self, status: Status) -> Status {
        let is_idle = self.reach == Reach::Own && !matches!(self.state.holder(&status.id), Holder::Run(_));
        if is_idle { facts::as_interrupted(status) } else { status }
    }
}

/// Starts a coordinator in this process, and connects to it.
fn serve_here(state: &StateDir, socket_folder: &TempDir, publish: bool) -> Result<Connection> {
    let budget = std::env::var("POLYSECT_ARTIFACT_BUDGET").unwrap_or(ARTIFACT_BUDGET.to_owned());
    let config = polysect_coordinator::Config {
        state_dir: state.clone(),
        artifact_budget: values::size(&budget).map_err(usage)?,
    };
    let socket = socket_folder.path().join("coordinator");
    polysect_coordinator::serve_local(&config, &socket, publish)?;
    Ok(polysect_proto::connect_local(&socket))
}

/// The flags that were given, each after a space.
fn as_typed(flags: &Place) -> String {
    let text = |path: &Option<PathBuf>| Some(path.as_ref()?.to_string_lossy().into_owned());
    let named = [
        ("--coordinator", flags.coordinator.clone()),
        ("--token-file", text(&flags.token_file)),
        ("--state-dir", text(&flags.state_dir)),
        ("--config", text(&flags.config)),
    ];
    let type_in = |(flag, value): (&str, Option<String>)| Some(format!(" {flag} {}", shell_words::quote(&value?)));
    named.into_iter().filter_map(type_in).collect()
}
