//! What one commit's own observations show, whatever the belief says about it.

use crate::assessment::Assessment;
use crate::evidence::{Observation, Side, WorkerId};
use crate::filtered::{Case, Filtered};
use crate::node::Node;
use crate::request::Request;
use crate::search::Search;
use crate::sound_builds::SoundBuilds;
use crate::tally::Tally;

/// The log odds at which a commit's own observations settle its side: 20 to 1.
const SETTLED: f64 = 3.0;

/// Whether a commit has shown the side that is expected of it.
#[derive(Debug, PartialEq)]
pub(crate) enum Shown {
    Yes,
    Untestable,
    Opposite,
    NotYet(Request),
}

/// Every commit's own observations, with what is needed to read them.
pub(crate) struct Records<'a> {
    pub case: Case<'a>,
    pub filtered: &'a Filtered,
    assessment: &'a Assessment,
}

impl<'a> Records<'a> {
    pub fn new(case: Case<'a>, filtered: &'a Filtered, assessment: &'a Assessment) -> Self {
        Self {
            case,
            filtered,
            assessment,
        }
    }

    pub fn shows(&self, node: Node, side: Side) -> Shown {
        self.shows_opposite(node, side, &[])
    }

    /// `across` are the commits on the other side of the boundary.
    pub fn shows_opposite(&self, node: Node, side: Side, across: &[Node]) -> Shown {
        let compare = |seen: Side| if seen == side { Shown::Yes } else { Shown::Opposite };
        if let Some(&marked) = self.case.evidence.marks.get(&node) {
            return compare(marked);
        }
        let tally = self.filtered.tally_at(node);
        if self.is_closed(node) {
            return if tally.only() == Some(side) {
                Shown::Yes
            } else {
                Shown::Untestable
            };
        }
        if self.case.settings.is_trusted() {
            return tally.only().map_or(Shown::NotYet(Request::once(node)), compare);
        }
        let can_be_built = |other: &Node| self.assessment.may_test(*other);
        let across: Vec<Node> = across.iter().copied().filter(can_be_built).collect();
        let builds = SoundBuilds {
            case: self.case,
            filtered: self.filtered,
            node,
            side,
            across: &across,
            is_flaky: self.assessment.findings.flaky.is_some(),
        };
        self.shows_despite_noise(&builds, tally)
    }

    /// The side must come from a sound build, on a worker that has also shown the other side.
    fn shows_despite_noise(&self, builds: &SoundBuilds, tally: Tally) -> Shown {
        let (node, side) = (builds.node, builds.side);
        let sound = builds.runs();
        let odds = self.log_odds(tally, side);
        if odds <= -2.0 * SETTLED && !sound.is_empty() {
            return Shown::Opposite;
        }
        // The belief says nothing about commits outside the range, so their own observations must settle them.
        let is_outside = self.case.graph.role(node).is_some();
        let needed = if is_outside { SETTLED } else { -SETTLED };

        let able = self.workers_that_showed(side.other());
        let confirms =
            |seen: &Observation| seen.side() == Some(side) && (able.is_empty() || able.contains(&seen.worker));
        if odds >= needed && sound.iter().copied().any(confirms) && self.are_enough(&sound, side) {
            return Shown::Yes;
        }
        Shown::NotYet(self.next_request(builds, able))
    }

    /// With a flaky test, one sound run would not expose a stale build. So the sound runs must suffice alone.
    fn are_enough(&self, sound: &[&Observation], side: Side) -> bool {
        self.assessment.findings.flaky.is_none()
            || self.log_odds(Tally::of(sound.iter().copied()), side) >= SETTLED
            || self.filtered.observations.iter().all(Observation::is_clean)
            || sound.len() >= 2 * self.case.settings.patience
    }

    fn next_request(&self, builds: &SoundBuilds, mut able: Vec<WorkerId>) -> Request {
        able.retain(|worker| self.case.evidence.workers.contains(worker));
        let mut observations = self.filtered.observations.iter();
        match observations.rfind(|seen| seen.side() == Some(builds.side.other())) {
            // Every worker that showed the other side has left, so one of the others must show it first.
            Some(seen) if able.is_empty() && !self.is_closed(seen.node) => Request::once(seen.node),
            _ => builds.request().on(able),
        }
    }

    fn workers_that_showed(&self, side: Side) -> Vec<WorkerId> {
        let mut workers = self.filtered.by_worker();
        workers.retain(|_, tally| tally.has(side));
        workers.into_keys().collect()
    }

    /// The log odds that a commit with these results is on `side`.
    fn log_odds(&self, tally: Tally, side: Side) -> f64 {
        let failing = self.case.settings.failing;
        let bad = self.assessment.rates.log_odds_bad(tally, failing);
        if side == failing { bad } else { -bad }
    }

    fn is_closed(&self, node: Node) -> bool {
        self.assessment.testable.closed.contains(node)
    }
}

impl Search {
    /// The side that some runs of one build show, once there are enough of them.
    pub fn settle(&self, assessment: &Assessment, sides: &[Side]) -> Option<Side> {
        if self.settings.is_trusted() {
            return sides.last().copied();
        }
        let failing = self.settings.failing;
        let tally = Tally::of_sides(sides.iter().copied());
        let bad = assessment.rates.log_odds_bad(tally, failing);
        if bad.abs() < SETTLED && sides.len() < 2 * self.settings.patience {
            return None;
        }
        Some(if bad > 0.0 { failing } else { failing.other() })
    }
}
