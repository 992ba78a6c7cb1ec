//! When to send a heartbeat, and what goes into it.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::outcome::Phase;

pub const TICK: Duration = Duration::from_millis(250);
/// The logs are read less often than the phases.
const TICKS_PER_LOG_READ: u32 = 4;
/// After this many ticks, a heartbeat is sent even if nothing has changed.
const MAX_SILENT_TICKS: u32 = 20;

/// The phase of each running lease, and the end of its log.
#[derive(Clone, Default, PartialEq)]
pub struct Heartbeat {
    pub phases: BTreeMap<u64, Phase>,
    pub tails: BTreeMap<u64, String>,
    /// The agent has been told to stop.
    pub leaving: bool,
}

#[derive(Default)]
pub struct Heartbeats {
    last_sent: Heartbeat,
    ticks_since_sent: u32,
}

impl Heartbeats {
    /// Returns the heartbeat to send, if one is due.
    pub fn tick(
        &mut self,
        phases: BTreeMap<u64, Phase>,
        read_tails: impl FnOnce() -> BTreeMap<u64, String>,
    ) -> Option<Heartbeat> {
        self.ticks_since_sent += 1;
        let tails = if self.ticks_since_sent.is_multiple_of(TICKS_PER_LOG_READ) {
            read_tails()
        } else {
            self.last_sent.tails.clone()
        };
        let heartbeat = Heartbeat {
            phases,
            tails,
            leaving: false,
        };
        if heartbeat == self.last_sent && self.ticks_since_sent < MAX_SILENT_TICKS {
            return None;
        }
        self.last_sent = heartbeat.clone();
        self.ticks_since_sent = 0;
        Some(heartbeat)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The ticks from 1 to 30 at which a heartbeat is sent, for one lease.
    fn sent_at(phase: impl Fn(u32) -> Phase, tail: impl Fn(u32) -> &'static str) -> Vec<u32> {
        let mut heartbeats = Heartbeats::default();
        let is_sent = |&tick: &u32| {
            let phases = BTreeMap::from([(7, phase(tick))]);
            let read_tails = || BTreeMap::from([(7, tail(tick).to_owned())]);
            heartbeats.tick(phases, read_tails).is_some()
        };
        (1..=30).filter(is_sent).collect()
    }

    #[test]
    fn a_quiet_step_still_sends_a_heartbeat_every_twenty_ticks() {
        assert_eq!(sent_at(|_| Phase::Build, |_| "compiling"), [1, 5, 25]);
    }

    #[test]
    fn a_new_phase_is_sent_at_once_and_new_output_at_the_next_read() {
        let phase = |tick| if tick < 7 { Phase::Build } else { Phase::Test };
        let tail = |tick| if tick < 12 { "compiling" } else { "testing" };
        assert_eq!(sent_at(phase, tail), [1, 5, 7, 15]);
    }
}
