//! The right answers to a model's questions, once the culprit is known.

use polysect_engine::{CommitId, Mark, Opinion, Range, Spec, TopicKind};
use polysect_search::Node;

pub struct Truth {
    pub culprit: Node,
    /// For each commit, whether it contains the culprit.
    pub changed: Vec<bool>,
    find_fix: bool,
}

impl Truth {
    /// None if the culprit is not in the range.
    pub fn new(range: &Range, spec: &Spec, culprit: &CommitId) -> Option<Self> {
        let culprit = range.node(culprit).filter(|&node| node <= range.graph().tip())?;
        Some(Self {
            culprit,
            changed: range.graph().descendants(&[culprit]),
            find_fix: spec.find_fix,
        })
    }

    /// The right mark for this kind of diff of the commit.
    pub fn mark(&self, kind: TopicKind, node: Node) -> Mark {
        let has_culprit = match kind {
            TopicKind::Commit => node == self.culprit,
            _ => self.changed[node as usize],
        };
        Mark::bad_if(has_culprit != self.find_fix)
    }

    /// Whether the diff starts after the culprit, as it may after a wrong mark. It then cannot show the change.
    pub fn is_misled(&self, range: &Range, opinion: &Opinion) -> bool {
        let base = opinion.topic.base.as_ref().and_then(|base| range.node(base));
        opinion.topic.kind == TopicKind::Range && base.is_some_and(|base| self.changed[base as usize])
    }

    /// The commit whose diff the model was asked to mark. None for any other question.
    pub fn asked(range: &Range, opinion: &Opinion) -> Option<Node> {
        opinion.chat.as_ref()?;
        range.node(&opinion.topic.commit)
    }
}
