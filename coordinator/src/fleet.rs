//! The agents that have joined, their rigs, and the leases that each holds.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};

use polysect_proto::{Grant, Hello, PROTOCOL, Spec, ToAgent, Worker, to_agent};
use tokio::sync::mpsc::UnboundedSender;
use tonic::Status;

use crate::bisect::Seat;

/// How long an agent keeps its leases: when silent, when its stream has closed, and after our own restart.
const SILENCE_MS: u64 = 30_000;
const RECONNECTION_MS: u64 = 5_000;
const RESTART_MS: u64 = 15_000;
/// An agent that has been away this long is no longer listed.
const FORGOTTEN_MS: u64 = 24 * 3_600_000;

pub type Orders = UnboundedSender<Result<ToAgent, Status>>;

#[derive(Default)]
struct Agent {
    hello: Hello,
    /// The number of its stream, and where to send.
    stream: Option<(u64, Orders)>,
    deadline: u64,
    /// Each with its rig. A lease takes its place until the agent has reported, even if nobody wants the result.
    leases: HashMap<u64, String>,
}

impl Agent {
    fn taken(&self, rig: &str) -> usize {
        match self.hello.rigs.is_empty() {
            true => self.leases.len(),
            false => self.leases.values().filter(|other| *other == rig).count(),
        }
    }

    fn has(&self, labels: &[String]) -> bool {
        labels.iter().all(|label| self.hello.labels.contains(label))
    }

    /// Adds those of its rigs, and its own slots, that may serve this spec.
    fn add_seats<'a>(&'a self, spec: &Spec, drained: &HashSet<String>, seats: &mut Vec<Seat<'a>>) {
        let (placement, whole, agent) = (spec.placement(), spec.steps().artifacts.is_empty(), &*self.hello.name);
        // A test that asks for nothing expects a checkout, which a rig does not have.
        let on_rigs = placement.rigs || !whole || !placement.test_on.is_empty();
        let (builds, tests) = (self.has(&placement.build_on), self.has(&placement.test_on));
        let rigs = if tests && on_rigs { &self.hello.rigs[..] } else { &[] };
        for rig in rigs.iter().filter(|rig| !drained.contains(*rig)) {
            seats.push(Seat {
                agent,
                rig,
                slots: 1,
                free: 1 - self.taken(rig).min(1),
                builds: false,
                tests,
            });
        }
        let (slots, tests) = (
            self.hello.slots as usize,
            tests && rigs.is_empty() && !placement.rigs && (builds || !whole),
        );
        if slots > 0 && (builds || tests) {
            seats.push(Seat {
                agent,
                rig: "",
                slots,
                free: slots.saturating_sub(self.taken("")),
                builds,
                tests,
            });
        }
    }
}

/// An agent that could be launched.
pub struct Offer(Agent);

impl Offer {
    pub fn new(labels: Vec<String>, slots: u32) -> Self {
        Self(Agent {
            hello: Hello {
                labels,
                slots,
                ..Hello::default()
            },
            ..Agent::default()
        })
    }

    pub fn labels(&self) -> usize {
        self.0.hello.labels.len()
    }

    pub fn seat(&self, spec: &Spec) -> Option<Seat<'_>> {
        let mut seats = Vec::new();
        self.0.add_seats(spec, &HashSet::new(), &mut seats);
        seats.pop()
    }
}

#[derive(Default)]
pub struct Fleet {
    agents: BTreeMap<String, Agent>,
    streams: u64,
    /// Goes up whenever a worker comes or goes.
    pub version: u64,
    drained: HashSet<String>,
    /// By worker: its last fault, until a step succeeds there.
    pub faults: HashMap<String, String>,
    /// What agents will hear once the journal has it on disk.
    outbox: RefCell<Vec<(Orders, to_agent::Message)>>,
}

impl Fleet {
    /// Returns the stream's number, and the leases that the agent should have had and has not.
    pub fn join(&mut self, hello: Hello, orders: Orders, now: u64) -> Result<(u64, Vec<u64>), Status> {
        if hello.protocol != PROTOCOL {
            let (theirs, ours) = (&hello.version, env!("CARGO_PKG_VERSION"));
            let message = format!(
                "it speaks protocol {} (polysect {theirs}) and the coordinator {PROTOCOL} (polysect {ours}); upgrade the older one",
                hello.protocol
            );
            return Err(Status::failed_precondition(message));
        }
        if [&hello.name]
            .into_iter()
            .chain(&hello.rigs)
            .any(|name| name.is_empty() || name.len() > 255 || name.contains(char::is_control))
        {
            return Err(Status::invalid_argument(
                "a worker's name must be one line of 1 to 255 bytes",
            ));
        }
        let agent = self.agents.entry(hello.name.clone()).or_default();
        if agent.stream.as_ref().is_some_and(|(_, orders)| !orders.is_closed())
            && agent.hello.instance != hello.instance
        {
            return Err(Status::already_exists(format!(
                "another agent is named {}; give this one its own --name",
                hello.name
            )));
        }
        let lost = agent
            .leases
            .extract_if(|lease, _| !hello.leases.contains(lease))
            .map(|(lease, _)| lease)
            .collect();
        for &lease in &hello.leases {
            agent.leases.entry(lease).or_default();
        }
        (self.streams, self.version) = (self.streams + 1, self.version + 1);
        tracing::info!("{} has joined", hello.name);
        (agent.hello, agent.stream, agent.deadline) = (hello, Some((self.streams, orders)), now + SILENCE_MS);
        Ok((self.streams, lost))
    }

    fn on_stream(&mut self, name: &str, stream: u64) -> Option<&mut Agent> {
        self.agents
            .get_mut(name)
            .filter(|agent| agent.stream.as_ref().is_some_and(|(current, _)| *current == stream))
    }

    pub fn heard(&mut self, name: &str, stream: u64, now: u64) {
        self.on_stream(name, stream)
            .into_iter()
            .for_each(|agent| agent.deadline = now + SILENCE_MS);
    }

    pub fn left(&mut self, name: &str, stream: u64, now: u64) {
        if let Some(agent) = self.on_stream(name, stream) {
            tracing::info!("{name} has left");
            (agent.stream, agent.deadline) = (None, agent.deadline.min(now + RECONNECTION_MS));
            self.version += 1;
        }
    }

    /// Returns the leases of the agents that have been away too long.
    pub fn expire(&mut self, now: u64) -> Vec<u64> {
        let mut lost = Vec::new();
        for agent in self.agents.values_mut().filter(|agent| agent.deadline <= now) {
            if let Some((_, orders)) = agent.stream.take() {
                tracing::warn!("{} has fallen silent", agent.hello.name);
                self.version += 1;
                drop(orders.send(Err(Status::unavailable("no heartbeat came in time"))));
            }
            lost.extend(agent.leases.drain().map(|(lease, _)| lease));
        }
        self.agents.retain(|_, agent| agent.deadline + FORGOTTEN_MS > now);
        lost
    }

    /// The agent need not have joined yet: after a restart it has a while to come back.
    pub fn assign(&mut self, grant: &Grant, now: u64) {
        let awaited = || Agent {
            hello: Hello {
                name: grant.agent.clone(),
                ..Hello::default()
            },
            deadline: now + RESTART_MS,
            ..Agent::default()
        };
        self.agents
            .entry(grant.agent.clone())
            .or_insert_with(awaited)
            .leases
            .insert(grant.lease, grant.rig.clone());
    }

    pub fn release(&mut self, name: &str, lease: u64) {
        self.agents
            .get_mut(name)
            .into_iter()
            .for_each(|agent| drop(agent.leases.remove(&lease)));
    }

    /// It goes out with the next `flush`. A message that is lost is made up for when the agent joins again.
    pub fn send(&self, name: &str, message: to_agent::Message) {
        if let Some((_, orders)) = self.agents.get(name).and_then(|agent| agent.stream.as_ref()) {
            self.outbox.borrow_mut().push((orders.clone(), message));
        }
    }

    pub fn flush(&mut self) {
        for (orders, message) in self.outbox.get_mut().drain(..) {
            drop(orders.send(Ok(ToAgent { message: Some(message) })));
        }
    }

    /// The workers that may serve this spec.
    pub fn seats(&self, spec: &Spec) -> Vec<Seat<'_>> {
        self.seats_of(self.agents.values(), spec)
    }

    /// The same, among these agents.
    pub fn seats_among(&self, names: &[String], spec: &Spec) -> Vec<Seat<'_>> {
        self.seats_of(names.iter().filter_map(|name| self.agents.get(name)), spec)
    }

    fn seats_of<'a>(&self, agents: impl Iterator<Item = &'a Agent>, spec: &Spec) -> Vec<Seat<'a>> {
        let mut seats = Vec::with_capacity(agents.size_hint().0);
        agents
            .filter(|agent| self.may_work(agent))
            .for_each(|agent| agent.add_seats(spec, &self.drained, &mut seats));
        seats
    }

    fn may_work(&self, agent: &Agent) -> bool {
        agent.stream.is_some() && !self.drained.contains(&agent.hello.name)
    }

    /// For each kind of agent, one that has room: what that one cannot start, no other like it can.
    pub fn kinds_with_room(&self) -> Vec<String> {
        let mut kinds = HashSet::new();
        let has_room = |agent: &&Agent| {
            agent.taken("") < agent.hello.slots as usize || agent.hello.rigs.iter().any(|rig| agent.taken(rig) == 0)
        };
        let free = self
            .agents
            .values()
            .filter(has_room)
            .filter(|agent| self.may_work(agent));
        free.filter(|agent| !agent.hello.rigs.is_empty() || kinds.insert(&agent.hello.labels))
            .map(|agent| agent.hello.name.clone())
            .collect()
    }

    /// Whether the agent holds a lease; None if it is not connected.
    pub fn is_busy(&self, name: &str) -> Option<bool> {
        self.agents
            .get(name)
            .filter(|agent| agent.stream.is_some())
            .map(|agent| !agent.leases.is_empty())
    }

    /// For an agent that will not come back. Returns its leases.
    pub fn forget(&mut self, name: &str) -> Vec<u64> {
        self.drained.remove(name);
        self.faults.remove(name);
        self.version += 1;
        self.agents
            .remove(name)
            .into_iter()
            .flat_map(|agent| agent.leases.into_keys())
            .collect()
    }

    pub fn set_drained(&mut self, name: String, drained: bool) {
        self.version += 1;
        if drained {
            self.drained.insert(name)
        } else {
            self.drained.remove(&name)
        };
    }

    pub fn knows(&self, worker: &str) -> bool {
        self.drained.contains(worker)
            || self
                .agents
                .iter()
                .any(|(name, agent)| name == worker || agent.hello.rigs.iter().any(|rig| rig == worker))
    }

    /// `describe` tells what a lease is for.
    pub fn workers(&self, describe: impl Fn(u64) -> Option<String>) -> Vec<Worker> {
        let mut workers = Vec::new();
        for (agent_name, agent) in &self.agents {
            for rig in [""].into_iter().chain(agent.hello.rigs.iter().map(String::as_str)) {
                let name = if rig.is_empty() { agent_name } else { rig };
                let state = match self.faults.contains_key(name) {
                    _ if agent.stream.is_none() => "offline",
                    _ if self.drained.contains(name) || self.drained.contains(agent_name) => "drained",
                    true => "sick",
                    false => "ready",
                };
                workers.push(Worker {
                    name: name.to_owned(),
                    agent: if rig.is_empty() {
                        String::new()
                    } else {
                        agent_name.clone()
                    },
                    labels: agent.hello.labels.clone(),
                    slots: if rig.is_empty() { agent.hello.slots } else { 1 },
                    state: state.to_owned(),
                    fault: self.faults.get(name).cloned().unwrap_or_default(),
                    steps: agent
                        .leases
                        .iter()
                        .filter(|(_, other)| *other == rig)
                        .filter_map(|(lease, _)| describe(*lease))
                        .collect(),
                    version: agent.hello.version.clone(),
                });
            }
        }
        workers
    }
}
