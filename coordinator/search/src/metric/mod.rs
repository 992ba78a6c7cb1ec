//! Bisecting a number.
//!
//! Each worker measures both ends, which puts its numbers on a common scale: 0 at the older end, 1 at the
//! newer. A threshold then reads a number as old or new, so an outlier is just one wrong result, and the
//! belief learns how often readings are wrong. If the shift that this finds leaves room for a larger one, the
//! threshold moves there.

mod calibrate;
mod contrast;
mod scale;
mod shifts;
mod threshold;
mod undone;

use crate::assessment::Assessment;
use crate::evidence::Evidence;
use crate::search::Search;
use crate::state::{State, Trouble};
use calibrate::{Calibration, calibrate};

pub(crate) fn assess(search: &Search, evidence: &Evidence) -> Assessment {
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
