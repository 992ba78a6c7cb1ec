//! What the caller tells about a free slot, and the probe that it gets back.

use crate::node::Node;

/// What is known about the slot to fill.
pub struct Question<'a> {
    /// Commits whose results are on their way.
    pub running: &'a [Node],
    /// How many slots are being filled at this moment, this one included.
    pub free: usize,
    /// Commits worth a look because they are cheap here.
    pub at_hand: &'a [Node],
    /// What a probe would take, in any unit; infinite for one that cannot be had.
    pub cost: &'a dyn Fn(Node) -> f64,
}

impl<'a> Question<'a> {
    /// One slot, on which every probe costs the same.
    pub fn beside(running: &'a [Node]) -> Self {
        Self {
            running,
            free: 1,
            at_hand: &[],
            cost: &|_| 1.0,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Choice {
    pub node: Node,
    /// What its result is expected to tell.
    pub bits: f64,
}
