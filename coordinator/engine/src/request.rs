//! The runs that guards and inquiries need.

use polysect_search::{Node, WorkerId};

use crate::event::Turn;
use crate::ids::Time;
use crate::spec::Overlay;

/// A run that must be made, whatever it would tell about the culprit.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub node: Node,
    pub overlays: Vec<Overlay>,
    pub clean: bool,
    /// The build must be made over a build of this commit.
    pub after: Option<Node>,
    /// The workers that may test it. Empty means any.
    pub on: Vec<WorkerId>,
    pub not_built_on: Option<WorkerId>,
    /// How many such runs are useful at once.
    pub times: usize,
    /// A stored build does only if it was started after this.
    pub built_after: Option<Turn>,
    /// No other step of the bisect may run on its machine meanwhile.
    pub alone: bool,
    pub not_before: Time,
}

impl Request {
    pub fn once(node: Node, overlays: Vec<Overlay>) -> Self {
        Self {
            node,
            overlays,
            clean: false,
            after: None,
            on: Vec::new(),
            not_built_on: None,
            times: 1,
            built_after: None,
            alone: false,
            not_before: 0,
        }
    }
}
