//! Agents on demand. A cluster manager places and limits them; we only ask for them, and give them back.
//!
//! Each launch is in the journal from before its command runs until it has been cancelled, so a restart neither
//! repeats nor forgets one. Each has a token of its own, so a job that starts too late is refused, and exits.

mod command;
mod job;

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use polysect_proto::{Launch, PoolInfo, Role};
use polysect_store::files;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::fleet::Offer;
use crate::owner::Owner;
use crate::scheduler::Demand;
use crate::service::Service;
use crate::trust::Tokens;
use command::{Command, Failure};
use job::{Backoff, Job};
use polysect_text::duration;

const TICK: Duration = Duration::from_millis(500);
/// How often `alive` is asked about a job whose agent is not connected.
const CHECK: Duration = Duration::from_secs(10);
/// How long an agent that was connected may stay away, if nothing says that it is gone.
const AWAY: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Pool {
    pub name: String,
    /// Shell lines. `alive` may be empty.
    pub launch: String,
    pub cancel: String,
    pub alive: String,
    /// Where they run.
    pub folder: PathBuf,
    /// What agents dial.
    pub coordinator: String,
    pub labels: Vec<String>,
    pub max: u32,
    pub slots: u32,
    pub idle: Duration,
    pub start_timeout: Duration,
}

#[derive(Clone, Copy, PartialEq)]
enum Verb {
    Launch,
    Alive,
    Cancel,
}

pub struct Launcher {
    pools: Vec<Pool>,
    /// By the pool's name.
    backoffs: HashMap<String, Backoff>,
    jobs: HashMap<String, Job>,
    commands: JoinSet<(String, Verb, Result<(), Failure>)>,
    owner: Owner,
    tokens: Tokens,
    token_folder: PathBuf,
}

impl Launcher {
    pub async fn new(pools: Vec<Pool>, service: &Service, tokens: Tokens) -> Result<Self> {
        let launches = service.owner.ask(|scheduler| scheduler.journal.launches()).await?;
        Ok(Self {
            backoffs: HashMap::new(),
            jobs: launches
                .into_iter()
                .map(|launch| (launch.name.clone(), Job::of(launch)))
                .collect(),
            commands: JoinSet::new(),
            owner: service.owner.clone(),
            token_folder: service.state.0.join("launches"),
            pools,
            tokens,
        })
    }

    /// After `stop`, the commands that are running are seen out. Agents stay for the next start.
    pub async fn run(mut self, stop: CancellationToken) {
        let mut tick = tokio::time::interval(TICK);
        tick.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        while !self.commands.is_empty() || !stop.is_cancelled() && (self.pools.len() + self.jobs.len() > 0) {
            let done = tokio::select! {
                Some(Ok((name, verb, ended))) = self.commands.join_next() => self.ended(&name, verb, ended).await,
                _ = tick.tick() => if stop.is_cancelled() { Ok(()) } else { self.tick().await },
            };
            if let Err(error) = done {
                tracing::error!("the pools cannot be looked after: {error:#}");
            }
        }
    }

    fn start(&mut self, name: &str, verb: Verb) {
        let job = self.jobs.get_mut(name).expect("a known job");
        let mut variables = vec![("POLYSECT_NAME", name.to_owned())];
        let mut command = (job.launch.cancel.clone(), PathBuf::from(&job.launch.folder));
        if let Some(pool) = self.pools.iter().find(|pool| pool.name == job.launch.pool) {
            let line = match verb {
                Verb::Launch => &pool.launch,
                Verb::Alive => &pool.alive,
                Verb::Cancel => &pool.cancel,
            };
            command = (line.clone(), pool.folder.clone());
            variables.extend([
                ("POLYSECT_COORDINATOR", pool.coordinator.clone()),
                (
                    "POLYSECT_TOKEN_FILE",
                    self.token_folder.join(name).to_string_lossy().into_owned(),
                ),
                ("POLYSECT_SLOTS", pool.slots.to_string()),
                // We cancel an idle agent sooner. This is for when we are gone.
                ("POLYSECT_IDLE_EXIT", format!("{}s", (2 * pool.idle + AWAY).as_secs())),
                ("POLYSECT_PREEMPTIBLE", "true".to_owned()),
            ]);
            variables.extend((!pool.labels.is_empty()).then(|| ("POLYSECT_LABEL", pool.labels.join(","))));
        }
        let (name, (line, folder)) = (name.to_owned(), command);
        job.occupied = true;
        self.commands.spawn(async move {
            (
                name,
                verb,
                Command {
                    line,
                    folder,
                    variables,
                }
                .run()
                .await,
            )
        });
    }

    async fn store(&self, name: &str) -> Result<()> {
        let launch = self.jobs[name].launch.clone();
        Ok(self
            .owner
            .ask(move |scheduler| scheduler.journal.put_launch(&launch))
            .await?)
    }

    /// The job is to be cancelled. That is a failure of its pool unless its agent has connected.
    fn give_up(&mut self, name: &str, why: String) {
        let job = self.jobs.get_mut(name).expect("a known job");
        let pool = job.launch.pool.clone();
        tracing::warn!(pool, agent = name, "{}", why.escape_debug());
        if job.is_starting() {
            self.backoffs.entry(pool.clone()).or_default().fail(why);
            self.owner.tell(move |scheduler| scheduler.metrics.launch(&pool, false));
        }
        job.leaving.get_or_insert_default();
    }

    async fn ended(&mut self, name: &str, verb: Verb, ended: Result<(), Failure>) -> Result<()> {
        let job = self.jobs.get_mut(name).expect("a job stays while its command runs");
        job.occupied = false;
        match (verb, ended) {
            (Verb::Launch, Ok(())) => {
                job.launch.submitted = true;
                self.store(name).await?;
            }
            (Verb::Launch, Err(failure)) => self.give_up(name, format!("its launch command {}", failure.why)),
            (Verb::Alive, Err(Failure { status: Some(1), .. })) if job.launch.joined => {
                self.give_up(name, "a job has ended".to_owned())
            }
            (Verb::Alive, Err(Failure { status: Some(1), why })) => {
                let said = why.strip_prefix("failed").unwrap_or("; see its log");
                self.give_up(name, format!("a job ended before its agent had connected{said}"));
            }
            (Verb::Alive, _) => {}
            (Verb::Cancel, ended) => {
                let (agent, tokens, over) = (name.to_owned(), self.tokens.clone(), ended.is_ok());
                if let Err(failure) = ended {
                    tracing::warn!(agent, "the cancel command {}", failure.why.escape_debug());
                    job.leaving
                        .get_or_insert_default()
                        .fail(format!("its cancel command {}", failure.why));
                }
                files::remove(&self.token_folder.join(name))?;
                let forgotten = self.owner.ask(move |scheduler| {
                    tokens.revoke(&scheduler.journal, &agent)?;
                    scheduler.forget(&agent);
                    if over {
                        scheduler.journal.remove_launch(&agent)
                    } else {
                        Ok(())
                    }
                });
                forgotten.await?;
                self.jobs.retain(|other, _| !over || other != name);
            }
        }
        Ok(())
    }

    async fn launch(&mut self, pool: &Pool) -> Result<()> {
        let name = format!("{}-{:08x}", pool.name, fastrand::u32(..));
        let (cancel, folder, tokens) = (
            pool.cancel.clone(),
            pool.folder.to_string_lossy().into_owned(),
            self.tokens.clone(),
        );
        let mut launch = Launch {
            name: name.clone(),
            pool: pool.name.clone(),
            cancel,
            folder,
            ..Launch::default()
        };
        let stored = self.owner.ask(move |scheduler| {
            launch.at = scheduler.now;
            scheduler
                .journal
                .put_launch(&launch)
                .map(|()| (tokens.issue(&scheduler.journal, &launch.name, Role::Agent), launch))
        });
        let (token, launch) = stored.await?;
        self.jobs.insert(name.clone(), Job::of(launch));
        let written = token.and_then(|token| {
            files::private_dir(&self.token_folder)?;
            Ok(files::replace(
                &self.token_folder.join(&name),
                format!("{token}\n").as_bytes(),
            )?)
        });
        match written {
            Ok(()) => self.start(&name, Verb::Launch),
            Err(error) => self.give_up(&name, format!("a token could not be written: {error:#}")),
        }
        tracing::info!(pool = pool.name, agent = name, "launching an agent");
        Ok(())
    }

    fn of_pool<'a>(&'a self, pool: &'a Pool) -> impl Iterator<Item = &'a Job> {
        self.jobs.values().filter(|job| job.launch.pool == pool.name)
    }

    /// `busy` is None if its agent is not connected. `wanted` tells whether some bisect could use its pool.
    async fn look_after(&mut self, name: &str, busy: Option<bool>, wanted: bool, now_ms: u64) -> Result<()> {
        let (job, now) = (self.jobs.get_mut(name).expect("a known job"), Instant::now());
        let pool = self.pools.iter().find(|pool| pool.name == job.launch.pool).cloned();
        if busy.is_some() && job.is_starting() {
            let pool = job.launch.pool.clone();
            (job.launch.joined, job.used) = (true, now);
            self.backoffs.remove(&pool);
            self.owner.tell(move |scheduler| scheduler.metrics.launch(&pool, true));
            self.store(name).await?;
        }
        let job = self.jobs.get_mut(name).expect("a known job");
        job.seen = if busy.is_some() { now } else { job.seen };
        job.used = if busy.unwrap_or(wanted) { now } else { job.used };
        let queued = job.launch.submitted && !job.launch.joined;
        let waited = Duration::from_millis(now_ms.saturating_sub(job.launch.at));
        let is_idle = pool.as_ref().is_none_or(|pool| now - job.used > pool.idle) && busy != Some(true);
        match (&job.leaving, &pool) {
            _ if job.occupied => {}
            (Some(backoff), _) if backoff.is_over() => self.start(name, Verb::Cancel),
            (Some(_), _) => {}
            // An agent that is away may hold results.
            (None, _) if is_idle && (busy.is_some() || queued) => {
                let agent = name.to_owned();
                if self.owner.ask(move |scheduler| scheduler.retire(&agent)).await {
                    tracing::info!(agent = name, "cancelling an agent that is not needed");
                    job.leaving = Some(Backoff::default());
                }
            }
            (None, _) if busy.is_some() => {}
            (None, _) if !queued && now - job.seen > AWAY => self.give_up(name, "an agent has gone away".to_owned()),
            (None, Some(pool))
                if queued && waited > pool.start_timeout && now - job.seen > CHECK.min(pool.start_timeout) =>
            {
                let limit = duration(pool.start_timeout.as_millis() as u64);
                self.give_up(
                    name,
                    format!("no agent connected to {} within {limit}", pool.coordinator),
                );
            }
            (None, Some(pool)) if !pool.alive.is_empty() && now - job.checked > CHECK => {
                job.checked = now;
                self.start(name, Verb::Alive);
            }
            _ => {}
        }
        Ok(())
    }

    async fn meet(&mut self, pools: &[Pool], demands: &[Demand]) -> Result<()> {
        let starting = |launcher: &Self, pool: &Pool| launcher.of_pool(pool).filter(|job| job.is_starting()).count();
        let mut coming: Vec<usize> = pools
            .iter()
            .map(|pool| starting(self, pool) * pool.slots as usize)
            .collect();
        for demand in demands {
            let mut lacking = demand.slots;
            for &place in &demand.offers {
                let pool = &pools[place];
                // A pool that has been failing proves itself on one launch.
                let may_launch = |launcher: &Self| {
                    launcher.of_pool(pool).count() < pool.max as usize
                        && launcher
                            .backoffs
                            .get(&pool.name)
                            .is_none_or(|backoff| backoff.is_over() && starting(launcher, pool) == 0)
                };
                while coming[place] < lacking && may_launch(self) {
                    self.launch(pool).await?;
                    coming[place] += pool.slots as usize;
                }
                let taken = lacking.min(coming[place]);
                (lacking, coming[place]) = (lacking - taken, coming[place] - taken);
            }
        }
        Ok(())
    }

    fn info(&self, pool: &Pool) -> PoolInfo {
        let stuck = self.of_pool(pool).filter_map(|job| job.leaving.as_ref());
        let faults = self
            .backoffs
            .get(&pool.name)
            .into_iter()
            .chain(stuck)
            .map(|backoff| &backoff.why);
        PoolInfo {
            name: pool.name.clone(),
            labels: pool.labels.clone(),
            max: pool.max,
            running: self.of_pool(pool).filter(|job| job.launch.joined).count() as u32,
            starting: self.of_pool(pool).filter(|job| job.is_starting()).count() as u32,
            fault: faults
                .into_iter()
                .find(|why| !why.is_empty())
                .cloned()
                .unwrap_or_default(),
        }
    }

    async fn tick(&mut self) -> Result<()> {
        let pools: Vec<Pool> = self.pools.iter().filter(|pool| pool.max > 0).cloned().collect();
        let offers: Vec<Offer> = pools
            .iter()
            .map(|pool| Offer::new(pool.labels.clone(), pool.slots))
            .collect();
        let names: Vec<String> = self.jobs.keys().cloned().collect();
        let read = self.owner.ask(move |scheduler| {
            let agents: Vec<_> = names
                .into_iter()
                .map(|name| (scheduler.fleet.is_busy(&name), name))
                .collect();
            (scheduler.demand(&offers), agents, scheduler.now)
        });
        let (demands, agents, now) = read.await;
        for (busy, name) in agents {
            let wanted = demands
                .iter()
                .flat_map(|demand| &demand.offers)
                .any(|&place| pools[place].name == self.jobs[&name].launch.pool);
            self.look_after(&name, busy, wanted, now).await?;
        }
        self.meet(&pools, &demands).await?;

        let infos: Vec<PoolInfo> = self.pools.iter().map(|pool| self.info(pool)).collect();
        let mut notes = HashMap::<String, String>::new();
        for (demand, info) in demands
            .iter()
            .flat_map(|demand| demand.offers.iter().map(|&place| (&*demand, self.info(&pools[place]))))
        {
            let note = match info.starting {
                _ if !info.fault.is_empty() => format!("; pool {}: {}", info.name, info.fault),
                0 => continue,
                starting => format!("; pool {} is starting {starting}", info.name),
            };
            let all = notes.entry(demand.bisect.clone()).or_default();
            *all += if all.contains(&note) { "" } else { &note };
        }
        self.owner.tell(move |scheduler| {
            scheduler.pools = infos;
            scheduler.note_pools(|id| notes.get(id).cloned().unwrap_or_default());
        });
        Ok(())
    }
}
