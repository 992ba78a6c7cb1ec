//! One scale for every worker's numbers. A reading on it is 0 at the older end and 1 at the newer.

use std::collections::BTreeMap;

use crate::evidence::{Observation, WorkerId};
use crate::node::Node;

pub(super) struct Scale {
    /// The older end and the newer.
    pub ends: [Node; 2],
    /// A slower worker multiplies times, so positive numbers are compared by ratio.
    pub logarithmic: bool,
    /// What each worker that has measured both ends would measure halfway between them.
    pub middles: BTreeMap<WorkerId, f64>,
    /// From the older end to the newer. Negative if the number falls.
    pub span: f64,
    /// The spread of one reading.
    pub noise: f64,
}

impl Scale {
    /// None without a number, or if the worker has not measured both ends.
    pub fn read(&self, seen: &Observation) -> Option<f64> {
        let number = seen.number()?;
        let number = if self.logarithmic { number.ln() } else { number };
        Some(0.5 + (number - self.middles.get(&seen.worker)?) / self.span)
    }

    /// The readings at the commits that pass `keep`.
    pub fn readings(&self, observations: &[Observation], keep: impl Fn(Node) -> bool) -> Vec<f64> {
        let kept = observations.iter().filter(|seen| keep(seen.node));
        kept.filter_map(|seen| self.read(seen)).collect()
    }

    /// The number that gives this reading on this worker.
    pub fn number(&self, worker: WorkerId, reading: f64) -> f64 {
        let number = self.middles[&worker] + (reading - 0.5) * self.span;
        if self.logarithmic { number.exp() } else { number }
    }
}
