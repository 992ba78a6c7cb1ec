//! Learning from bisects whose culprits are known: labelled diffs, a model's own labels, and its evaluation.

pub mod examples;
pub mod labels;
pub mod trial;

use polysect_proto::opinion::Kind;
use polysect_proto::{Opinion, Spec, Verdict};
use polysect_search::Node;

use crate::range::Range;

/// What a known culprit implies.
struct Truth {
    culprit: Node,
    /// For each commit, whether it contains the culprit.
    changed: Vec<bool>,
    find_fix: bool,
}

impl Truth {
    fn new(range: &Range, spec: &Spec, culprit: &str) -> Option<Self> {
        let culprit = range.node(culprit).filter(|&node| node <= range.graph().tip())?;
        Some(Self {
            culprit,
            changed: range.graph().descendants(&[culprit]),
            find_fix: spec.find_fix,
        })
    }

    fn is_changed(&self, kind: Kind, node: Node) -> bool {
        if kind == Kind::Commit {
            node == self.culprit
        } else {
            self.changed[node as usize]
        }
    }

    fn mark(&self, kind: Kind, node: Node) -> Verdict {
        Verdict::bad_if(self.is_changed(kind, node) != self.find_fix)
    }

    /// Whether the diff starts after the culprit, as it may after a wrong mark. It then cannot show the change.
    fn is_misled(&self, range: &Range, opinion: &Opinion) -> bool {
        opinion.kind() == Kind::Range
            && range
                .node(&opinion.base)
                .is_some_and(|base| self.changed[base as usize])
    }

    /// The commit, if the model was asked for a verdict on one of the range's.
    fn asked(range: &Range, opinion: &Opinion) -> Option<Node> {
        range.node(&opinion.commit).filter(|_| opinion.chat.is_some())
    }
}
