//! While a person judges one commit, the builds for either answer are made.

use polysect_proto::Work;
use polysect_search::{Node, Question};

use super::judge::Meaning;
use super::{Bisect, Standing};

impl Bisect {
    pub fn builds_ahead(&self) -> bool {
        let asks = matches!(self.standing(), Standing::Halted(halt) if matches!(&*halt.reason, "exit-code" | "picture-unknown"));
        asks && self.spec().placement().attended && !self.spec().steps().build.is_empty()
    }

    /// The next commit to build, given those that are built or being built: an end, or one that an answer may call for.
    pub(super) fn next_ahead(&self, prepared: &[Node]) -> Option<Node> {
        let (view, graph) = (self.view(), self.range.graph());
        let is_new = |node: &Node| {
            !view.facts.marks.contains_key(node)
                && !view
                    .facts
                    .own()
                    .any(|(_, tested, fact)| tested == *node && fact.meaning != Meaning::Nothing)
        };
        let mut ends = graph.ends().map(|(end, _)| end).chain([graph.tip()]).filter(is_new);
        let asked = view.questions.iter().filter_map(|&index| view.facts.all[index].node);
        let expected: Vec<Node> = asked.chain(prepared.iter().copied()).collect();
        let cost = |node: Node| {
            if is_new(&node) && !prepared.contains(&node) {
                1.0
            } else {
                f64::INFINITY
            }
        };
        let choose = || {
            self.range.search.choose(
                &view.now,
                &Question {
                    cost: &cost,
                    ..Question::beside(&expected)
                },
            )
        };
        // Two builds cover both answers.
        ends.find(|end| !prepared.contains(end)).or_else(|| {
            choose()
                .filter(|choice| choice.bits > 0.1 && prepared.len() < 2)
                .map(|choice| choice.node)
        })
    }

    /// Whether the step has left a build in its checkout, for a test that is yet to come.
    pub(super) fn is_prebuild(&self, step: &super::Step) -> bool {
        step.grant.work() == Work::Build
            && self.spec().steps().artifacts.is_empty()
            && step.outcome.as_ref().is_some_and(|outcome| outcome.succeeded())
    }
}
