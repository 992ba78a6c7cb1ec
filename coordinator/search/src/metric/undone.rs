//! Passes over a shift that was undone later.
//!
//! A shift far larger than the difference between the ends was undone, at least in part. If the number came all
//! the way back, another shift is the one that lasts. It is found by skipping the commits that overshoot.

use super::scale::Scale;
use super::shifts::largest_shift;
use crate::assessment::Assessment;
use crate::evidence::{Evidence, Observation, Seen};
use crate::search::Search;
use crate::state::State;

/// A shift this many times the difference between the ends may have been undone.
const SUSPICIOUS: f64 = 1.5;
/// A reading overshoots if it is above this by more than its noise.
const OVERSHOOT: f64 = 1.25;

pub(super) fn lasting_shift(search: &Search, evidence: &Evidence, scale: &Scale) -> Assessment {
    let largest = largest_shift(search, evidence, scale);
    if largest.findings.step.is_none_or(|shift| shift.explains < SUSPICIOUS) {
        return largest;
    }
    let skipping = evidence.runs.iter().map(|seen| skip_if_overshooting(scale, seen));
    let mut other = largest_shift(search, &evidence.with_observations(skipping), scale);
    match (&other.state, &largest.state) {
        (State::Open, _) if other.hidden.is_none() => other,
        (State::Found { culprit: lasting, .. }, State::Found { culprit: undone, .. }) if lasting != undone => {
            other.findings.other_cause.push(*undone);
            other
        }
        _ => largest,
    }
}

fn skip_if_overshooting(scale: &Scale, original: &Observation) -> Observation {
    let limit = OVERSHOOT + 2.0 * scale.noise;
    let overshoots = scale.read(original).is_some_and(|reading| reading > limit);
    if !overshoots || scale.ends.contains(&original.node) {
        return *original;
    }
    Observation {
        seen: Seen::Skip { error: 0 },
        // As a clean build, so that no guard asks to try this skip again.
        leftovers: 0,
        ..*original
    }
}
