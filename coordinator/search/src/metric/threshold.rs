//! Reads numbers as sides, so that they can be assessed like any test's results.

use super::scale::Scale;
use crate::assessment::Assessment;
use crate::evidence::{Evidence, Observation, Seen, Side};
use crate::findings::Threshold;
use crate::search::Search;
use crate::sides;

/// A reading above `threshold` is the new side. Numbers that the scale cannot read are left out.
pub(super) fn assess_at(search: &Search, evidence: &Evidence, scale: &Scale, threshold: f64) -> Assessment {
    let side_of = |reading: f64| if reading > threshold { Side::New } else { Side::Old };
    let mut assessment = assess_as_sides(search, evidence, |seen| scale.read(seen).map(side_of));
    for &worker in scale.middles.keys() {
        let own = Threshold {
            number: scale.number(worker, threshold),
            higher_is_new: scale.span > 0.0,
        };
        assessment.findings.thresholds.insert(worker, own);
    }
    assessment
}

/// Until there is a scale, no number can be read.
pub(super) fn assess_without_numbers(search: &Search, evidence: &Evidence) -> Assessment {
    let mut assessment = assess_as_sides(search, evidence, |_| None);
    // Calibration requests the ends itself. Only the checks of build errors are of use yet.
    assessment.wants.retain(|request| request.clean);
    assessment
}

fn assess_as_sides(search: &Search, evidence: &Evidence, read: impl Fn(&Observation) -> Option<Side>) -> Assessment {
    let convert = |original: &Observation| {
        let seen = match original.seen {
            Seen::Number(_) => Seen::Side(read(original)?),
            other => other,
        };
        Some(Observation { seen, ..*original })
    };
    let converted = evidence.with_observations(evidence.runs.iter().filter_map(convert));
    let mut assessment = sides::assess(search, &converted);
    // Readings on both sides of a threshold are ordinary noise, not a flaky test.
    assessment.findings.flaky = None;
    assessment
}
