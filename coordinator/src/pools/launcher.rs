//! Launches agents while bisects have work for them, and cancels them afterwards.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use polysect_engine::{BisectId, Demand, Offer};
use polysect_proto::{Launch, PoolInfo, Role};
use polysect_store::files;
use tokio::task::JoinSet;
use tokio::time::MissedTickBehavior;
use tokio_util::sync::CancellationToken;

use super::backoff::Backoff;
use super::command::{Command, Failure};
use super::job::{Job, Next, Sighting};
use super::pool::{Pool, Verb};
use crate::owner::Owner;
use crate::service::context::Service;
use crate::trust::Tokens;

const TICK: Duration = Duration::from_millis(500);

struct EndedCommand {
    agent: String,
    verb: Verb,
    result: Result<(), Failure>,
}

pub struct Launcher {
    pools: Vec<Pool>,
    /// By the pool's name.
    backoffs: HashMap<String, Backoff>,
    /// By the agent's name.
    jobs: HashMap<String, Job>,
    commands: JoinSet<EndedCommand>,
    owner: Owner,
    tokens: Tokens,
    token_folder: PathBuf,
}

impl Launcher {
    pub async fn new(pools: Vec<Pool>, service: &Service, tokens: Tokens) -> Result<Self> {
        let launches = service.owner.ask(|shell| shell.journal.launches()).await?;
        Ok(Self {
            pools,
            backoffs: HashMap::new(),
            jobs: launches
                .into_iter()
                .map(|launch| (launch.name.clone(), Job::of(launch)))
                .collect(),
            commands: JoinSet::new(),
            owner: service.owner.clone(),
            tokens,
            token_folder: service.state.0.join("launches"),
        })
    }

    /// After `stop`, it waits for the commands that are running. Agents stay for the next start.
    pub async fn run(mut self, stop: CancellationToken) {
        let mut tick = tokio::time::interval(TICK);
        tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let is_unused = self.pools.is_empty() && self.jobs.is_empty();
            let has_work = !is_unused && !stop.is_cancelled();
            if !has_work && self.commands.is_empty() {
                return;
            }
            let done = tokio::select! {
                Some(Ok(ended)) = self.commands.join_next() => self.command_ended(ended).await,
                _ = tick.tick() => if stop.is_cancelled() { Ok(()) } else { self.tick().await },
            };
            if let Err(error) = done {
                tracing::error!("the pools cannot be looked after: {error:#}");
            }
        }
    }

    async fn tick(&mut self) -> Result<()> {
        // A demand names its pools by their places in this list.
        let offered: Vec<Pool> = self.pools.iter().filter(|pool| pool.max > 0).cloned().collect();
        let offers: Vec<Offer> = offered
            .iter()
            .map(|pool| Offer::new(pool.labels.clone(), pool.slots as usize))
            .collect();
        let agents: Vec<String> = self.jobs.keys().cloned().collect();
        let read = self.owner.ask(move |shell| {
            let engine = shell.engine();
            let agents: Vec<_> = agents
                .into_iter()
                .map(|agent| (engine.is_busy(&agent.as_str().into()), agent))
                .collect();
            (engine.demand(&offers, shell.now), agents, shell.now)
        });
        let (demands, agents, at) = read.await;

        for (busy, agent) in agents {
            let mut wanted_pools = demands
                .iter()
                .flat_map(|demand| &demand.offers)
                .map(|&place| &offered[place].name);
            let wanted = wanted_pools.any(|pool| *pool == self.jobs[&agent].launch.pool);
            self.look_after(&agent, Sighting { busy, wanted, at }).await?;
        }
        self.meet(&offered, &demands).await?;

        let infos = self.pools.iter().map(|pool| self.info(pool)).collect();
        let notes = self.notes(&offered, &demands);
        self.owner.tell(move |shell| {
            shell.pools = infos;
            shell.set_pool_notes(notes);
        });
        Ok(())
    }

    async fn look_after(&mut self, agent: &str, sighting: Sighting) -> Result<()> {
        let pool = self.jobs[agent].launch.pool.clone();
        let pool_settings = self.pools.iter().find(|other| other.name == pool).cloned();
        if self.job(agent).observe(sighting) {
            self.backoffs.remove(&pool);
            self.owner.tell(move |shell| shell.counters.launch_ended(&pool, true));
            self.store(agent).await?;
        }
        match self.job(agent).next(pool_settings.as_ref(), sighting) {
            Some(Next::Run(verb)) => self.start(agent, verb),
            Some(Next::GiveUp(why)) => self.give_up(agent, why),
            Some(Next::Retire) => {
                let name = agent.into();
                if self.owner.ask(move |shell| shell.retire(name)).await {
                    tracing::info!(agent, "cancelling an agent that is not needed");
                    self.job(agent).leaving = Some(Backoff::default());
                }
            }
            None => {}
        }
        Ok(())
    }

    /// Each demand first takes the slots that are on their way.
    async fn meet(&mut self, offered: &[Pool], demands: &[Demand]) -> Result<()> {
        let mut coming: Vec<usize> = offered
            .iter()
            .map(|pool| self.starting(pool) * pool.slots as usize)
            .collect();
        for demand in demands {
            let mut lacking = demand.slots;
            for &place in &demand.offers {
                let pool = &offered[place];
                while coming[place] < lacking && self.may_launch(pool) {
                    self.launch(pool).await?;
                    coming[place] += pool.slots as usize;
                }
                let taken = lacking.min(coming[place]);
                lacking -= taken;
                coming[place] -= taken;
            }
        }
        Ok(())
    }

    /// A pool that has been failing proves itself on one launch.
    fn may_launch(&self, pool: &Pool) -> bool {
        let may_try = |backoff: &Backoff| backoff.is_over() && self.starting(pool) == 0;
        self.jobs_of(pool).count() < pool.max as usize && self.backoffs.get(&pool.name).is_none_or(may_try)
    }

    async fn launch(&mut self, pool: &Pool) -> Result<()> {
        let agent = format!("{}-{:08x}", pool.name, fastrand::u32(..));
        let mut launch = Launch {
            name: agent.clone(),
            pool: pool.name.clone(),
            cancel: pool.cancel.clone(),
            folder: pool.folder.to_string_lossy().into_owned(),
            ..Launch::default()
        };
        let tokens = self.tokens.clone();
        let stored = self.owner.ask(move |shell| {
            launch.at = shell.now;
            shell.journal.put_launch(&launch)?;
            anyhow::Ok((tokens.issue(&shell.journal, &launch.name, Role::Agent), launch))
        });
        let (token, launch) = stored.await?;
        self.jobs.insert(agent.clone(), Job::of(launch));

        let written = token.and_then(|token| {
            files::private_dir(&self.token_folder)?;
            Ok(files::replace(
                &self.token_folder.join(&agent),
                format!("{token}\n").as_bytes(),
            )?)
        });
        match written {
            Ok(()) => self.start(&agent, Verb::Launch),
            Err(error) => self.give_up(&agent, format!("a token could not be written: {error:#}")),
        }
        tracing::info!(pool = pool.name, agent, "launching an agent");
        Ok(())
    }

    fn start(&mut self, agent: &str, verb: Verb) {
        let launch = &self.jobs[agent].launch;
        let mut command = match self.pools.iter().find(|pool| pool.name == launch.pool) {
            Some(pool) => pool.command(verb, &self.token_folder.join(agent)),
            // All that is left to do for a removed pool's job is to cancel it.
            None => Command {
                line: launch.cancel.clone(),
                folder: launch.folder.clone().into(),
                variables: Vec::new(),
            },
        };
        command.variables.push(("POLYSECT_NAME", agent.to_owned()));
        self.job(agent).occupied = true;
        let agent = agent.to_owned();
        self.commands.spawn(async move {
            EndedCommand {
                agent,
                verb,
                result: command.run().await,
            }
        });
    }

    async fn command_ended(&mut self, EndedCommand { agent, verb, result }: EndedCommand) -> Result<()> {
        let job = self.job(&agent);
        job.occupied = false;
        match (verb, result) {
            (Verb::Launch, Ok(())) => {
                job.launch.submitted = true;
                self.store(&agent).await?;
            }
            (Verb::Launch, Err(failure)) => self.give_up(&agent, format!("its launch command {}", failure.why)),
            (Verb::Alive, Err(Failure { status: Some(1), .. })) if job.launch.joined => {
                self.give_up(&agent, "a job has ended".to_owned());
            }
            (Verb::Alive, Err(Failure { status: Some(1), why })) => {
                let said = why.strip_prefix("failed").unwrap_or("; see its log");
                self.give_up(&agent, format!("a job ended before its agent had connected{said}"));
            }
            (Verb::Alive, _) => {}
            (Verb::Cancel, result) => self.cancel_ended(agent, result).await?,
        }
        Ok(())
    }

    /// The agent is cut off even if the command failed. The command is then tried again.
    async fn cancel_ended(&mut self, agent: String, result: Result<(), Failure>) -> Result<()> {
        let is_gone = result.is_ok();
        if let Err(failure) = result {
            tracing::warn!(agent, "the cancel command {}", failure.why.escape_debug());
            self.job(&agent)
                .leaving
                .get_or_insert_default()
                .fail(format!("its cancel command {}", failure.why));
        }
        files::remove(&self.token_folder.join(&agent))?;
        let (name, tokens) = (agent.clone(), self.tokens.clone());
        let forgotten = self.owner.ask(move |shell| {
            tokens.revoke(&shell.journal, &name)?;
            shell.forget(name.as_str().into());
            if is_gone {
                shell.journal.remove_launch(&name)
            } else {
                Ok(())
            }
        });
        forgotten.await?;
        if is_gone {
            self.jobs.remove(&agent);
        }
        Ok(())
    }

    /// The job is to be cancelled. That is a failure of its pool, unless its agent has connected.
    fn give_up(&mut self, agent: &str, why: String) {
        let pool = self.jobs[agent].launch.pool.clone();
        tracing::warn!(pool, agent, "{}", why.escape_debug());
        if self.jobs[agent].is_starting() {
            self.backoffs.entry(pool.clone()).or_default().fail(why);
            self.owner.tell(move |shell| shell.counters.launch_ended(&pool, false));
        }
        self.job(agent).leaving.get_or_insert_default();
    }

    async fn store(&self, agent: &str) -> Result<()> {
        let launch = self.jobs[agent].launch.clone();
        Ok(self.owner.ask(move |shell| shell.journal.put_launch(&launch)).await?)
    }

    fn job(&mut self, agent: &str) -> &mut Job {
        self.jobs
            .get_mut(agent)
            .expect("a job stays until its last command has ended")
    }

    fn jobs_of<'a>(&'a self, pool: &'a Pool) -> impl Iterator<Item = &'a Job> {
        self.jobs.values().filter(|job| job.launch.pool == pool.name)
    }

    fn starting(&self, pool: &Pool) -> usize {
        self.jobs_of(pool).filter(|job| job.is_starting()).count()
    }

    fn info(&self, pool: &Pool) -> PoolInfo {
        let of_cancels = self.jobs_of(pool).filter_map(|job| job.leaving.as_ref());
        let mut faults = self
            .backoffs
            .get(&pool.name)
            .into_iter()
            .chain(of_cancels)
            .map(|backoff| &backoff.why);
        PoolInfo {
            name: pool.name.clone(),
            labels: pool.labels.clone(),
            max: pool.max,
            running: self.jobs_of(pool).filter(|job| job.launch.joined).count() as u32,
            starting: self.starting(pool) as u32,
            fault: faults.find(|why| !why.is_empty()).cloned().unwrap_or_default(),
        }
    }

    /// For each bisect, what its pools are doing.
    fn notes(&self, offered: &[Pool], demands: &[Demand]) -> HashMap<BisectId, String> {
        let mut notes = HashMap::<BisectId, String>::new();
        for demand in demands {
            let all = notes.entry(demand.bisect.clone()).or_default();
            for info in demand.offers.iter().map(|&place| self.info(&offered[place])) {
                let note = match info.starting {
                    _ if !info.fault.is_empty() => format!("; pool {}: {}", info.name, info.fault),
                    0 => continue,
                    starting => format!("; pool {} is starting {starting}", info.name),
                };
                if !all.contains(&note) {
                    all.push_str(&note);
                }
            }
        }
        notes
    }
}
