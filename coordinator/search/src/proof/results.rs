//! The results that the belief was built from, in the order of their runs.

use super::likelihood::Split;
use crate::assessment::Assessment;
use crate::evidence::{Observation, Side};
use crate::node::Node;
use crate::spans::Spans;

pub(super) struct Seen<'a> {
    pub node: Node,
    ancestors: &'a Spans,
    pub side: Side,
}

pub(super) fn results<'a>(assessment: &'a Assessment, observations: &[Observation]) -> Vec<Seen<'a>> {
    let seen = |observation: &Observation| {
        let site = assessment.tested.binary_search(&observation.node).ok()?;
        Some(Seen {
            node: observation.node,
            ancestors: &assessment.sites[site].contains,
            side: observation.side()?,
        })
    };
    observations.iter().filter_map(seen).collect()
}

/// Divides the results by whether their commits contain `culprit`.
pub(super) fn split(results: &[Seen], culprit: Option<Node>) -> Split {
    let mut split = Split::default();
    for seen in results {
        let has_culprit = culprit.is_some_and(|culprit| seen.ancestors.contains(culprit));
        split.add(has_culprit, 1.0, f64::from(seen.side == Side::New));
    }
    split
}
