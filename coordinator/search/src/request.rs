//! Requests for more runs.

use crate::evidence::WorkerId;
use crate::node::Node;

/// A run that a guard needs, however little it would tell about the culprit.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub node: Node,
    /// The build must start from a clean checkout.
    pub clean: bool,
    /// The workers that may run it; any, if empty.
    pub on: Vec<WorkerId>,
    /// How many such runs are of use at once.
    pub times: usize,
    /// The build must be made over a build of this commit.
    pub after: Option<Node>,
}

impl Request {
    /// One run on any build and any worker.
    pub(crate) fn once(node: Node) -> Self {
        Self {
            node,
            clean: false,
            on: Vec::new(),
            times: 1,
            after: None,
        }
    }

    pub(crate) fn clean_if(self, clean: bool) -> Self {
        Self { clean, ..self }
    }

    pub(crate) fn after(self, after: Option<Node>) -> Self {
        Self { after, ..self }
    }

    pub(crate) fn on(self, on: Vec<WorkerId>) -> Self {
        Self { on, ..self }
    }

    pub(crate) fn times(self, times: usize) -> Self {
        Self { times, ..self }
    }
}
