//! One launched agent, and what to do about it next.

use std::time::Duration;

use polysect_proto::Launch;
use polysect_text::duration;
use tokio::time::Instant;

use super::backoff::Backoff;
use super::pool::{LONGEST_ABSENCE, Pool, Verb};

/// How often `alive` is asked about a job whose agent is not connected.
const CHECK_INTERVAL: Duration = Duration::from_secs(10);

pub struct Job {
    pub launch: Launch,
    /// One of its commands is running.
    pub occupied: bool,
    /// It is to be cancelled.
    pub leaving: Option<Backoff>,
    last_connected: Instant,
    last_useful: Instant,
    last_checked: Instant,
}

/// What the engine says about a job.
#[derive(Clone, Copy)]
pub struct Sighting {
    /// None if its agent is not connected.
    pub busy: Option<bool>,
    /// Whether some bisect could use its pool.
    pub wanted: bool,
    /// Milliseconds since 1970.
    pub at: u64,
}

pub enum Next {
    Run(Verb),
    /// Cancel it, unless a bisect depends on it.
    Retire,
    GiveUp(String),
}

impl Job {
    pub fn of(launch: Launch) -> Self {
        let now = Instant::now();
        Self {
            launch,
            occupied: false,
            leaving: None,
            last_connected: now,
            last_useful: now,
            last_checked: now,
        }
    }

    pub fn is_starting(&self) -> bool {
        !self.launch.joined && self.leaving.is_none()
    }

    /// Returns whether its agent has just connected for the first time.
    pub fn observe(&mut self, sighting: Sighting) -> bool {
        let has_joined = sighting.busy.is_some() && self.is_starting();
        self.launch.joined |= has_joined;
        if sighting.busy.is_some() {
            self.last_connected = Instant::now();
        }
        if has_joined || sighting.busy.unwrap_or(sighting.wanted) {
            self.last_useful = Instant::now();
        }
        has_joined
    }

    /// `pool` is None if the pool has been removed since the launch.
    pub fn next(&mut self, pool: Option<&Pool>, sighting: Sighting) -> Option<Next> {
        if self.occupied {
            return None;
        }
        if let Some(backoff) = &self.leaving {
            return backoff.is_over().then_some(Next::Run(Verb::Cancel));
        }
        let is_connected = sighting.busy.is_some();
        let is_queued = self.launch.submitted && !self.launch.joined;
        let is_idle = sighting.busy != Some(true) && pool.is_none_or(|pool| self.last_useful.elapsed() > pool.idle);
        // An agent that is away may hold results, so it is not retired.
        if is_idle && (is_connected || is_queued) {
            return Some(Next::Retire);
        }
        if is_connected {
            return None;
        }

        let absence = self.last_connected.elapsed();
        if !is_queued && absence > LONGEST_ABSENCE {
            return Some(Next::GiveUp("an agent has gone away".to_owned()));
        }
        let pool = pool?;
        let age = Duration::from_millis(sighting.at.saturating_sub(self.launch.at));
        // After our own restart, an old job gets a moment to connect.
        if is_queued && age > pool.start_timeout && absence > CHECK_INTERVAL.min(pool.start_timeout) {
            let limit = duration(pool.start_timeout.as_millis() as u64);
            return Some(Next::GiveUp(format!(
                "no agent connected to {} within {limit}",
                pool.coordinator
            )));
        }
        if pool.alive.is_empty() || self.last_checked.elapsed() <= CHECK_INTERVAL {
            return None;
        }
        self.last_checked = Instant::now();
        Some(Next::Run(Verb::Alive))
    }
}
