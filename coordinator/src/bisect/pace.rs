//! How long steps take, as learned from those that have ended.

use polysect_proto::{Outcome, Phase, Work};

use super::{Bisect, Step};

/// Slots that come free wait this share of a step's time for the steps that are about to end.
const HOLD: f64 = 0.15;
/// Differences in cost below this are noise.
const FLOOR_MS: f64 = 1000.0;
/// The time allowed for showing that an end never behaves as told.
const PATIENCE_MS: f64 = 2.0 * 3600.0 * 1000.0;
const RECENT: usize = 16;

pub struct Pace {
    /// Zero until a step has ended.
    pub build_ms: f64,
    pub test_ms: f64,
    /// An incremental build takes `base + slope * ln(1 + commits moved)`.
    base: f64,
    slope: f64,
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(0.0)
}

impl Pace {
    /// A probe in a checkout that is this many commits away.
    pub fn probe(&self, distance: u32) -> f64 {
        FLOOR_MS + self.test_ms + (self.base + self.slope * f64::from(distance).ln_1p()).max(0.0)
    }

    /// Whether it matters which checkout is near.
    pub fn distance_matters(&self) -> bool {
        self.slope > 0.0 && self.build_ms > FLOOR_MS
    }

    /// A test of a build that is `share` short of being ready. Even a quick build is some reason to prefer a ready one.
    pub fn test_after(&self, share: f64) -> f64 {
        FLOOR_MS / 10.0 + self.test_ms + share * self.build_ms.max((FLOOR_MS / 10.0 + self.test_ms) / 4.0)
    }
}

/// How long the steps that both build and test take.
struct Beat {
    typical: f64,
    even: bool,
}

impl Beat {
    /// If the step is about to end: when it would be overdue.
    fn about_to_end(&self, step: &Step, now: u64) -> Option<u64> {
        let [from, to] = [1.0 - HOLD, 1.0 + HOLD].map(|share| step.started + (share * self.typical) as u64);
        (self.even && step.grant.work() == Work::Both && (from..to).contains(&now)).then_some(to)
    }
}

impl Bisect {
    /// Newest first.
    fn ended(&self) -> impl Iterator<Item = (&Step, &Outcome)> {
        let ended = self
            .ledger
            .steps
            .iter()
            .rev()
            .filter_map(|step| Some((step, step.outcome.as_ref()?)));
        ended.filter(|(step, outcome)| {
            outcome.fault().is_none()
                && (outcome.phase() == Phase::Test || outcome.succeeded())
                && step.grant.build_key == self.build_key
        })
    }

    pub(super) fn pace(&self) -> Pace {
        let builds = || {
            self.ended()
                .filter(|(step, _)| step.grant.work() != Work::Test)
                .take(4 * RECENT)
        };
        let build_ms = median(builds().map(|(step, outcome)| if step.grant.work() == Work::Build { step.duration() } else { outcome.build_ms } as f64).collect());
        let tests = self
            .ended()
            .filter(|(step, _)| step.grant.work() != Work::Build)
            .take(RECENT);
        let test_ms = median(
            tests
                .map(|(step, outcome)| step.duration().saturating_sub(outcome.build_ms) as f64)
                .collect(),
        );

        let points: Vec<(f64, f64)> = builds()
            .filter_map(|(_, outcome)| Some((f64::from(outcome.distance?).ln_1p(), outcome.build_ms as f64)))
            .collect();
        let mean = |of: &dyn Fn(&(f64, f64)) -> f64| points.iter().map(of).sum::<f64>() / points.len().max(1) as f64;
        let (x, y) = (mean(&|point| point.0), mean(&|point| point.1));
        // The added constant pulls the slope towards zero while the distances seen are few or alike.
        let slope =
            (mean(&|point| (point.0 - x) * (point.1 - y)) / (mean(&|point| (point.0 - x).powi(2)) + 0.5)).max(0.0);
        Pace {
            build_ms,
            test_ms,
            base: if points.is_empty() { build_ms } else { y - slope * x },
            slope,
        }
    }

    fn durations(&self, work: Work) -> Vec<f64> {
        self.ended()
            .filter(|(step, _)| step.grant.work() == work)
            .take(RECENT)
            .map(|(step, _)| step.duration() as f64)
            .collect()
    }

    /// The share of a typical step's time that this one still needs. A step that is overdue may need any time.
    pub(super) fn share_left(&self, step: &Step, now: u64) -> f64 {
        let typical = median(self.durations(step.grant.work()));
        let done = now.saturating_sub(step.started) as f64 / typical.max(1.0);
        if typical == 0.0 {
            1.0
        } else {
            (1.0 - done).abs().clamp(0.1, 1.0)
        }
    }

    /// Whether cancelling the step would gain another bisect more than it loses this one.
    pub fn is_far_from_done(&self, step: &Step, now: u64) -> bool {
        let (typical, done) = (
            median(self.durations(step.grant.work())),
            now.saturating_sub(step.started) as f64,
        );
        typical == 0.0 || done < typical / 2.0 || done > 2.0 * typical
    }

    pub(super) fn patience(&self) -> usize {
        ((PATIENCE_MS / self.pace().test_ms.max(1.0)) as usize).clamp(6, 40)
    }

    fn beat(&self) -> Beat {
        let durations = self.durations(Work::Both);
        let typical = median(durations.clone());
        let spread = median(durations.iter().map(|duration| (duration - typical).abs()).collect());
        Beat {
            typical,
            even: durations.len() < 3 || spread < HOLD * typical / 2.0,
        }
    }

    /// Takes the steps that are about to end out of `unwanted`, and returns when the first of them is overdue. They are
    /// paid for, and their results help to rule out flakiness: without those, the answer often takes another round.
    pub fn spare(&self, unwanted: &mut Vec<u64>, now: u64) -> Option<u64> {
        if unwanted.is_empty() || !self.is_open() || self.spec().deterministic {
            return None;
        }
        let (beat, retried) = (self.beat(), &self.view().facts.retried);
        let overdue = |lease: u64| {
            beat.about_to_end(
                self.ledger
                    .step(lease)
                    .filter(|step| self.retirement(step, retried).is_none())?,
                now,
            )
        };
        unwanted
            .extract_if(.., |lease| overdue(*lease).is_some())
            .filter_map(overdue)
            .min()
    }

    /// When to fill free slots, if not now. Probes that start together cut the range into equal parts; started one by
    /// one, each on part of the news, they take an extra round.
    pub fn hold_until(&mut self, now: u64) -> Option<u64> {
        let beat = self.beat();
        let mut open = self.ledger.open_steps().filter(|step| step.grant.work() == Work::Both);
        if !open.any(|step| step.cancelling || beat.about_to_end(step, now).is_some()) {
            self.holding = None;
            return None;
        }
        let until = *self.holding.get_or_insert(now) + (HOLD * beat.typical) as u64;
        (now < until).then_some(until)
    }
}
