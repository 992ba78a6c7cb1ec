//! The steps that only a person can judge, and which of them is worth a halt.

use polysect_search::{Assessment, Evidence, Node, Side, Spans, State, Trouble};

use crate::case::Case;
use crate::event::Turn;
use crate::halt::{Halt, Halted, QuestionKind};
use crate::verdict::meaning::Verdict;
use crate::words::reasons;

/// With `--on-halt continue`, this many questions in a row still halt the bisect.
const MOST_IN_A_ROW: usize = 3;
/// The answer to a question of this many bits nearly halves the range.
const HALVING_BITS: f64 = 0.8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Question {
    /// The step's place in the ledger.
    pub index: usize,
    pub node: Node,
    kind: QuestionKind,
    reported: Turn,
}

impl Question {
    pub fn halt(self, case: Case) -> Halted {
        let reason = reasons::of_step(case, self.index);
        Halt::Question {
            kind: self.kind,
            reason,
        }
        .at(case.ledger.steps[self.index].place())
    }
}

/// The unanswered questions, in the order in which they came up.
pub struct Questions(Vec<Question>);

impl Questions {
    pub fn of(case: Case) -> Self {
        let mut questions = Vec::new();
        for seen in case.observations().filter(|seen| !case.is_marked(seen.node)) {
            if let Verdict::Question(kind) = seen.verdict {
                questions.push(Question {
                    index: seen.index,
                    node: seen.node,
                    kind,
                    reported: seen.step.reported,
                });
            }
        }
        questions.sort_by_key(|question| question.reported);
        Self(questions)
    }

    pub fn iter(&self) -> impl Iterator<Item = Question> + '_ {
        self.0.iter().copied()
    }

    pub fn has_step(&self, index: usize) -> bool {
        self.iter().any(|question| question.index == index)
    }

    pub fn add_to(&self, evidence: &mut Evidence, case: Case) {
        for Question { node, .. } in self.iter() {
            // For now the user's word stands for an end. The question is asked before any result is given.
            if case.range.is_end(node) && case.spec.rules.continue_on_halt {
                let side = if node == case.range.graph().tip() {
                    Side::New
                } else {
                    Side::Old
                };
                evidence.marks.insert(node, side);
            } else {
                evidence.unanswered.push(node);
            }
        }
    }

    /// Of the questions without which the search cannot end, the one that tells most.
    pub fn needed(&self, case: Case, assessment: &Assessment) -> Option<Question> {
        let needed: Vec<Question> = self
            .iter()
            .filter(|question| is_needed(case, assessment, question.node))
            .collect();
        if needed.is_empty() {
            return None;
        }
        let nodes: Vec<Node> = needed.iter().map(|question| question.node).collect();
        let bits = case.range.search.bits(assessment, &nodes);
        // `max_by` takes the last of equals, and the oldest is wanted.
        let best = needed.into_iter().zip(bits).rev().max_by(|a, b| a.1.total_cmp(&b.1));
        best.map(|(question, _)| question)
    }

    /// A question that halts the bisect, although the search could do without it.
    pub fn pressing(&self, case: Case, assessment: &Assessment) -> Option<Question> {
        let last_action = case.ledger.actions.last();
        let new: Vec<Question> = self.iter().filter(|question| question.reported > last_action).collect();
        if case.spec.rules.continue_on_halt {
            let kills_rigs = new.iter().find(|question| question.kind == QuestionKind::KillsRigs);
            return kills_rigs.copied().or_else(|| first_in_a_row(case, &new));
        }
        // The person is here anyway, so an older question that halves the range is worth asking too.
        let halves = |question: &Question| case.range.search.bits(assessment, &[question.node])[0] > HALVING_BITS;
        new.first().copied().or_else(|| self.iter().find(halves))
    }
}

fn is_needed(case: Case, assessment: &Assessment, node: Node) -> bool {
    let borders = |answer: &Spans| answer.contains(node) || case.range.graph().parents_outside(answer).contains(node);
    match &assessment.state {
        State::Stuck(Trouble::Untestable(end)) => *end == node,
        State::Found { culprit, verified, .. } => {
            case.range.is_end(node) || (!verified && borders(&Spans::from_iter([*culprit])))
        }
        State::Ambiguous { candidates, .. } => case.range.is_end(node) || borders(candidates),
        _ => assessment.hidden.as_ref().is_some_and(|hidden| hidden.contains(node)),
    }
}

/// The first of several questions with no other verdict between them.
fn first_in_a_row(case: Case, questions: &[Question]) -> Option<Question> {
    let is_unbroken = |row: &&[Question]| {
        let turns = row[0].reported..row[MOST_IN_A_ROW - 1].reported;
        !case
            .observations()
            .any(|seen| !seen.verdict.is_question() && turns.contains(&seen.step.reported))
    };
    questions.windows(MOST_IN_A_ROW).find(is_unbroken).map(|row| row[0])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::outcome::{Outcome, Phase};
    use crate::scene::{Scene, pass};
    use crate::spec::Mark;

    fn exit_255() -> Outcome {
        Outcome::exited(Phase::Test, 255)
    }

    fn pressing(scene: &Scene) -> Option<Node> {
        scene
            .read(|case, assessment| Questions::of(case).pressing(case, assessment))
            .map(|question| question.node)
    }

    #[test]
    fn a_question_halts_until_it_is_answered() {
        let mut scene = Scene::line(32);
        assert_eq!(pressing(scene.ran(9, exit_255())), Some(9));
        assert_eq!(pressing(scene.mark(9, Mark::Good)), None);
    }

    #[test]
    fn with_on_halt_continue_only_three_in_a_row_halt() {
        let mut scene = Scene::with_spec(32, |spec| spec.rules.continue_on_halt = true);
        scene
            .ran(20, exit_255())
            .ran(1, pass())
            .ran(9, exit_255())
            .ran(12, exit_255());
        assert_eq!(pressing(&scene), None);
        assert_eq!(pressing(scene.ran(15, exit_255())), Some(9));
    }
}
