//! A machine whose speed changes during the search, so that every number moves.
//!
//! Each worker measures the older end again from time to time, as a reference. Once that has moved, the worker
//! measures it after every other run, and each number is corrected by the references next to it.

use std::collections::{BTreeMap, BTreeSet};

use super::contrast::median;
use crate::evidence::{Evidence, Observation, Seen, WorkerId};
use crate::node::Node;
use crate::request::Request;
use crate::search::Search;

/// How many other runs may pass between two references: on a steady worker, and on one that drifts.
const RUNS_BETWEEN: usize = 10;
const RUNS_BETWEEN_IF_DRIFTING: usize = 2;
/// The first references give the worker's speed. So many in a row that are off to one side show a drift.
const IN_A_ROW: usize = 3;
/// A reference is off if it has moved by this share of the difference between the ends, and by this much noise.
const SHARE_OF_SPAN: f64 = 0.25;
const TIMES_THE_NOISE: f64 = 2.5;

pub(super) struct Drift {
    /// Each run as it would have been at its worker's first speed. None if that cannot be told.
    pub corrected: Vec<Option<Observation>>,
    pub workers: Vec<WorkerId>,
    pub requests: Vec<Request>,
    /// A latest reference is off. No answer may be given until the next ones show whether it was an outlier.
    pub is_in_doubt: bool,
}

impl Drift {
    /// None if there is no reference that can be measured again.
    pub fn of(search: &Search, evidence: &Evidence) -> Option<Self> {
        let reference = search.graph.older_end().unwrap_or(0);
        let is_closed = evidence.marks.contains_key(&reference) || evidence.unanswered.contains(&reference);
        if search.settings.is_trusted() || is_closed {
            return None;
        }
        let numbers = || evidence.runs.iter().filter_map(Observation::number);
        let logarithmic = numbers().all(|number| number > 0.0);
        let mut runs: Vec<Option<Observation>> = evidence.runs.iter().copied().map(Some).collect();
        let (mut workers, mut requests, mut is_in_doubt) = (Vec::new(), Vec::new(), false);
        for worker in evidence.runs.iter().map(|seen| seen.worker).collect::<BTreeSet<_>>() {
            let Some(log) = Log::of(evidence, worker, [reference, search.graph.tip()], logarithmic) else {
                continue;
            };
            let drifts = log.drifts();
            if drifts {
                workers.push(worker);
                log.correct(&mut runs);
            }
            let is_present = evidence.workers.contains(&worker);
            let is_off = is_present && !drifts && log.is_latest_reference_off();
            let between = if drifts { RUNS_BETWEEN_IF_DRIFTING } else { RUNS_BETWEEN };
            if is_off || (is_present && log.runs_since_reference() >= between) {
                requests.push(Request::once(reference).on(vec![worker]));
            }
            is_in_doubt |= is_off;
        }
        Some(Self {
            corrected: runs,
            workers,
            requests,
            is_in_doubt,
        })
    }
}

struct Entry {
    /// Its place in the evidence.
    index: usize,
    node: Node,
    /// The number, or its logarithm.
    value: f64,
}

/// One worker's numbers, oldest first.
struct Log {
    entries: Vec<Entry>,
    /// The places of the references among the entries.
    references: Vec<usize>,
    logarithmic: bool,
    /// The value of the reference at first.
    baseline: f64,
    /// How far a reference may move and still count as the same.
    tolerance: f64,
}

impl Log {
    /// None until the worker has measured both `ends`. The older one is the reference.
    fn of(evidence: &Evidence, worker: WorkerId, ends: [Node; 2], logarithmic: bool) -> Option<Self> {
        let entry = |(index, seen): (usize, &Observation)| {
            let number = seen.number().filter(|_| seen.worker == worker)?;
            Some(Entry {
                index,
                node: seen.node,
                value: if logarithmic { number.ln() } else { number },
            })
        };
        let entries: Vec<Entry> = evidence.runs.iter().enumerate().filter_map(entry).collect();
        let at_first = |end: Node| {
            let at_end = entries.iter().filter(|entry| entry.node == end);
            let values: Vec<f64> = at_end.map(|entry| entry.value).take(IN_A_ROW).collect();
            (values.len() == IN_A_ROW).then(|| median(&values))
        };
        let baseline = at_first(ends[0])?;
        let span = (at_first(ends[1])? - baseline).abs();
        Some(Self {
            references: (0..entries.len())
                .filter(|&place| entries[place].node == ends[0])
                .collect(),
            tolerance: (SHARE_OF_SPAN * span).max(TIMES_THE_NOISE * noise(&entries)),
            entries,
            logarithmic,
            baseline,
        })
    }

    /// Which way the reference at this place has moved: -1, 0 or 1.
    fn direction(&self, place: usize) -> i32 {
        let moved = self.entries[place].value - self.baseline;
        i32::from(moved > self.tolerance) - i32::from(moved < -self.tolerance)
    }

    fn drifts(&self) -> bool {
        let is_off =
            |row: &[usize]| row.iter().map(|&place| self.direction(place)).sum::<i32>().abs() == IN_A_ROW as i32;
        self.references.windows(IN_A_ROW).any(is_off)
    }

    fn latest_reference(&self) -> usize {
        self.references[self.references.len() - 1]
    }

    fn is_latest_reference_off(&self) -> bool {
        self.direction(self.latest_reference()) != 0
    }

    fn runs_since_reference(&self) -> usize {
        self.entries.len() - 1 - self.latest_reference()
    }

    /// The reference's value at the time of an entry. None if it moved between the references around the entry.
    fn reference_at(&self, place: usize) -> Option<f64> {
        let earlier = self.references.partition_point(|&other| other < place);
        let later = self.references.partition_point(|&other| other <= place);
        let value = |reference: Option<&usize>| reference.map(|&place| self.entries[place].value);
        match (
            value(self.references[..earlier].last()),
            value(self.references.get(later)),
        ) {
            (Some(before), Some(after)) => {
                ((after - before).abs() <= 2.0 * self.tolerance).then_some((before + after) / 2.0)
            }
            (before, after) => before.or(after),
        }
    }

    /// Corrects this worker's numbers in `runs`, and removes those that cannot be corrected.
    fn correct(&self, runs: &mut [Option<Observation>]) {
        for (place, entry) in self.entries.iter().enumerate() {
            let run = &mut runs[entry.index];
            *run = run.zip(self.reference_at(place)).map(|(original, reference)| {
                let value = entry.value - reference + self.baseline;
                let seen = Seen::Number(if self.logarithmic { value.exp() } else { value });
                Observation { seen, ..original }
            });
        }
    }
}

/// The spread of one number. It is taken from successive runs of each commit, which a drift hardly changes.
fn noise(entries: &[Entry]) -> f64 {
    let mut latest = BTreeMap::new();
    let change = |entry: &Entry| Some((entry.value - latest.insert(entry.node, entry.value)?).abs());
    // For normal noise, the median of these changes is about its standard deviation.
    median(&entries.iter().filter_map(change).collect::<Vec<_>>())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::Fixture;

    const END: Node = 10;

    fn calibrated() -> Fixture {
        (0..3).fold(Fixture::line(10), |fixture, _| {
            fixture.measured(END, 100.0).measured(9, 200.0)
        })
    }

    fn drift(fixture: &Fixture) -> Drift {
        Drift::of(&fixture.search, &fixture.evidence).unwrap()
    }

    #[test]
    fn the_reference_is_measured_again_from_time_to_time() {
        let busy = |runs| (0..runs).fold(calibrated(), |fixture, _| fixture.measured(4, 100.0));
        assert_eq!(drift(&busy(RUNS_BETWEEN - 2)).requests, []);
        assert_eq!(
            drift(&busy(RUNS_BETWEEN)).requests,
            [Request::once(END).on(vec![WorkerId(0)])]
        );
    }

    #[test]
    fn one_reference_that_is_off_is_checked_and_changes_nothing() {
        let outlier = calibrated().measured(END, 300.0);
        assert!(drift(&outlier).is_in_doubt);
        let cleared = drift(&outlier.measured(END, 100.0));
        assert!(!cleared.is_in_doubt && cleared.workers.is_empty());
    }

    #[test]
    fn after_a_drift_numbers_are_corrected_and_those_around_it_are_dropped() {
        let faster = calibrated()
            .measured(4, 100.0)
            .measured(END, 50.0)
            .measured(END, 50.0)
            .measured(END, 50.0);
        let drift = drift(&faster.measured(5, 100.0));
        assert_eq!(drift.workers, [WorkerId(0)]);
        let at = |node| {
            drift
                .corrected
                .iter()
                .flatten()
                .find(|seen| seen.node == node)?
                .number()
        };
        assert_eq!((at(4), at(5).map(f64::round)), (None, Some(200.0)));
    }
}
