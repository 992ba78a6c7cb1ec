//! Bisecting a number.
//!
//! Each worker measures both ends, which puts its numbers on a common scale: 0 at the older end, 1 at the
//! newer. A threshold then reads a number as old or new, so an outlier is just one wrong result, and the
//! belief learns how often readings are wrong. If the shift that this finds leaves room for a larger one, the
//! threshold moves there.

mod calibrate;
mod contrast;
mod drift;
mod gradual;
mod scale;
mod shifts;
mod threshold;
mod undone;

use crate::assessment::Assessment;
use crate::evidence::Evidence;
use crate::search::Search;
use crate::state::{State, Trouble};
use calibrate::{Calibration, calibrate};
use drift::Drift;

pub(crate) fn assess(search: &Search, evidence: &Evidence) -> Assessment {
    let Some(drift) = Drift::of(search, evidence) else {
        return assess_steady_machines(search, evidence);
    };
    let corrected = evidence.with_observations(drift.corrected.iter().flatten().copied());
    let mut assessment = assess_steady_machines(search, &corrected);
    if drift.is_in_doubt {
        assessment.state = State::Open;
    }
    if assessment.state == State::Open {
        assessment.wants.splice(0..0, drift.requests);
    }
    if !drift.workers.is_empty() {
        assessment.findings.corrected = drift.corrected.iter().map(|&seen| seen?.number()).collect();
    }
    assessment.findings.drifting = drift.workers;
    assessment
}

fn assess_steady_machines(search: &Search, evidence: &Evidence) -> Assessment {
    let Calibration { scale, requests } = calibrate(search, evidence);
    let mut assessment = match &scale {
        Some(scale) => undone::lasting_shift(search, evidence, scale),
        None => threshold::assess_without_numbers(search, evidence),
    };
    if assessment.state != State::Open {
        return assessment;
    }
    if scale.is_none() && requests.is_empty() {
        assessment.state = State::Stuck(Trouble::EndsAlike);
        return assessment;
    }
    // A worker takes other runs only once it has measured the ends.
    let is_calibrated = |worker| scale.as_ref().is_some_and(|scale| scale.middles.contains_key(worker));
    let uncalibrated = evidence.workers.iter().filter(|&worker| !is_calibrated(worker));
    assessment.findings.doubted.extend(uncalibrated);
    assessment.wants.splice(0..0, requests);
    assessment
}
