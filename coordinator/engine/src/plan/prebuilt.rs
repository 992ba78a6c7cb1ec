//! What ready-made builds do to the choice of a probe: they are cheap.

use polysect_search::{Assessment, Node, Spans};

/// The cost of fetching a build, as a share of making one.
const FETCH_COST: f64 = 1.0 / 16.0;
/// Each is weighed exactly, so a long list is thinned out.
const MOST_WEIGHED: usize = 32;
/// They are taken from the stretch that holds the culprit with this chance.
const LIKELY: f64 = 0.8;

pub struct Discount<'a> {
    prebuilt: &'a Spans,
    pub worth_a_look: Vec<Node>,
}

impl<'a> Discount<'a> {
    pub fn new(prebuilt: &'a Spans, assessment: &Assessment) -> Self {
        let mut worth_a_look = Vec::new();
        if !prebuilt.is_empty() {
            let (from, to) = assessment.extent(LIKELY);
            worth_a_look.extend(prebuilt.iter().filter(|node| (from..to).contains(node)));
            let stride = worth_a_look.len().div_ceil(MOST_WEIGHED).max(1);
            worth_a_look = worth_a_look.into_iter().step_by(stride).collect();
        }
        Self { prebuilt, worth_a_look }
    }

    /// The factor on a probe's cost.
    pub fn of(&self, node: Node) -> f64 {
        if self.prebuilt.contains(node) { FETCH_COST } else { 1.0 }
    }
}
