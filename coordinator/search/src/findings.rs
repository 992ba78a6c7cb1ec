//! What a search learns about the test, the builds and the workers, beside the culprit.

use std::collections::BTreeMap;

use crate::evidence::{Side, WorkerId};
use crate::node::Node;
use crate::noise::Rates;

#[derive(Clone, Debug, Default)]
pub struct Findings {
    /// Set once a commit has both passed and failed.
    pub flaky: Option<Rates>,
    /// Incremental builds do not count, so every further build must be clean.
    pub clean_only: bool,
    /// An incremental build behaved unlike a clean one.
    pub stale_builds: bool,
    /// Workers whose observations do not count at present. They get only the requests that name them.
    pub doubted: Vec<WorkerId>,
    /// The doubted workers that are given up, each with the only side that it shows.
    pub one_sided: Vec<(WorkerId, Side)>,
    /// Commits that show the new side for a cause that did not last. They say nothing about the culprit.
    pub other_cause: Vec<Node>,
    /// Marks that other marks contradict.
    pub overruled: Vec<Node>,
    /// How the number moved at the culprit.
    pub step: Option<Shift>,
    /// Workers whose speed has changed, so that their numbers are judged against a reference commit.
    pub drifting: Vec<WorkerId>,
    /// If the number changes gradually: commits along the way, oldest first, each with its number.
    pub gradual: Option<Vec<(Node, f64)>>,
    /// For each worker that has measured both ends.
    pub(crate) thresholds: BTreeMap<WorkerId, Threshold>,
    /// One for each run of the evidence. Empty unless a worker drifts.
    pub(crate) corrected: Vec<Option<f64>>,
}

impl Findings {
    /// The `number` of the evidence's run at this place, corrected for any drift. None if it cannot be corrected.
    pub fn corrected(&self, run: usize, number: f64) -> Option<f64> {
        self.corrected.get(run).copied().unwrap_or(Some(number))
    }

    /// The side that a worker's number stands for.
    pub fn read(&self, worker: WorkerId, number: f64) -> Option<Side> {
        let threshold = self.thresholds.get(&worker)?;
        let is_new = (number > threshold.number) == threshold.higher_is_new;
        Some(if is_new { Side::New } else { Side::Old })
    }
}

/// The number that divides the sides on one worker.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Threshold {
    pub number: f64,
    pub higher_is_new: bool,
}

/// How the number moved at the culprit, in its own unit, on the worker that measured most.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shift {
    pub before: f64,
    pub after: f64,
    /// A 95% interval for `after - before`.
    pub interval: (f64, f64),
    /// The shift's share of the difference between the ends.
    pub explains: f64,
    /// Whether the number moved elsewhere too.
    pub one_of_several: bool,
}
