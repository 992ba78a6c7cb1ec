//! Has each worker measure both ends, and builds the scale once the ends are seen to differ.

use std::collections::BTreeMap;

use super::contrast::Contrast;
use super::scale::Scale;
use crate::evidence::{Evidence, Observation, WorkerId};
use crate::node::Node;
use crate::request::Request;
use crate::search::Search;

/// How often a worker measures each end before its numbers count, unless the test is trusted.
const FEWEST_AT_AN_END: usize = 3;

pub(super) struct Calibration {
    /// None until the ends are seen to differ.
    pub scale: Option<Scale>,
    pub requests: Vec<Request>,
}

/// Numbers measured at the older end and at the newer.
#[derive(Default)]
struct AtEnds([Vec<f64>; 2]);

impl AtEnds {
    /// How often both ends were measured.
    fn pairs(&self) -> usize {
        self.0[0].len().min(self.0[1].len())
    }

    fn contrast(&self) -> Contrast {
        Contrast::new([&self.0[0], &self.0[1]], None)
    }

    /// Adds one worker's numbers, as offsets from that worker's `middle`.
    fn pool(&mut self, other: &Self, middle: f64) {
        for (pooled, numbers) in self.0.iter_mut().zip(&other.0) {
            pooled.extend(numbers.iter().map(|number| number - middle));
        }
    }

    /// The spread of one number, as a share of the difference between the ends.
    fn noise(&self, contrast: &Contrast) -> f64 {
        let [n, m] = self.0.each_ref().map(|numbers| numbers.len() as f64);
        let spread = contrast.error / (1.0 / n + 1.0 / m).sqrt();
        spread / contrast.difference().abs()
    }

    /// The runs that bring both ends to `goal` numbers, the end with fewer first.
    fn requests(&self, ends: [Node; 2], worker: WorkerId, goal: usize) -> impl Iterator<Item = Request> {
        let mut done = [1, 0].map(|end| (ends[end], self.0[end].len()));
        done.sort_by_key(|&(_, count)| count);
        let short = done.into_iter().filter(move |&(_, count)| count < goal);
        short.map(move |(node, count)| Request::once(node).on(vec![worker]).times(goal - count))
    }
}

pub(super) fn calibrate(search: &Search, evidence: &Evidence) -> Calibration {
    let settings = &search.settings;
    let ends = [search.graph.older_end().unwrap_or(0), search.graph.tip()];
    let logarithmic = evidence
        .runs
        .iter()
        .filter_map(Observation::number)
        .all(|number| number > 0.0);
    let measured = measurements(evidence, ends, logarithmic);
    let fewest = if settings.is_trusted() { 1 } else { FEWEST_AT_AN_END };

    let (mut middles, mut pooled) = (BTreeMap::new(), AtEnds::default());
    for (&worker, own) in measured.iter().filter(|(_, own)| own.pairs() >= fewest) {
        let middle = own.contrast().middle();
        middles.insert(worker, middle);
        pooled.pool(own, middle);
    }
    let contrast = pooled.contrast();
    let differ = !middles.is_empty() && contrast.is_real();
    let measured_enough = !middles.is_empty() && (settings.is_trusted() || pooled.pairs() >= settings.patience);

    let mut requests = Vec::new();
    if differ || !measured_enough {
        for (&worker, own) in measured.iter().filter(|(worker, _)| evidence.workers.contains(worker)) {
            // The ends are measured in turn, so that a drift of the machine does not look like a difference.
            let needs_more = !differ && middles.contains_key(&worker);
            let goal = if needs_more { own.pairs() + 2 } else { fewest };
            requests.extend(own.requests(ends, worker, goal));
        }
        if !differ && requests.is_empty() {
            requests.push(Request::once(search.graph.tip()));
        }
    }
    let scale = differ.then(|| Scale {
        ends,
        logarithmic,
        middles,
        span: contrast.difference(),
        noise: pooled.noise(&contrast),
    });
    Calibration { scale, requests }
}

/// Has an entry for every available worker, even if it has measured nothing.
fn measurements(evidence: &Evidence, ends: [Node; 2], logarithmic: bool) -> BTreeMap<WorkerId, AtEnds> {
    let mut measured = BTreeMap::new();
    measured.extend(evidence.workers.iter().map(|&worker| (worker, AtEnds::default())));
    for seen in &evidence.runs {
        let end = ends.iter().position(|&end| end == seen.node);
        if let (Some(end), Some(number)) = (end, seen.number()) {
            let number = if logarithmic { number.ln() } else { number };
            measured.entry(seen.worker).or_default().0[end].push(number);
        }
    }
    measured
}
