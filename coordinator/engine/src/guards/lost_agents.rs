//! A commit whose steps take their agent with them, as running out of memory does in a container.

use std::collections::BTreeMap;

use polysect_search::Node;

use super::guard::{Guard, Requests, Revision};
use crate::case::{Case, Observation};
use crate::halt::QuestionKind;
use crate::outcome::AGENT_VANISHED;
use crate::request::Request;
use crate::verdict::meaning::{Reason, Verdict};

/// Agents are also lost for reasons of their own.
const MOST_LOSSES: usize = 3;

pub struct LostAgents {
    /// The latest step and the losses of each commit that is to blame.
    blamed: Vec<(usize, usize)>,
    /// These commits have lost as many agents, but other steps ran there too.
    suspects: Vec<Node>,
}

impl LostAgents {
    pub fn new(case: Case) -> Self {
        let is_lost = |seen: &Observation| {
            seen.outcome
                .fault()
                .is_some_and(|fault| fault.message == AGENT_VANISHED)
        };
        let mut losses = BTreeMap::<Node, Vec<Observation>>::new();
        for seen in case.ended_steps() {
            if is_lost(&seen) && seen.step.reported > case.ledger.actions.last() && case.may_test(seen.node) {
                losses.entry(seen.node).or_default().push(seen);
            } else if seen.verdict != Verdict::None {
                losses.remove(&seen.node);
            }
        }
        let (mut blamed, mut suspects) = (Vec::new(), Vec::new());
        for (node, losses) in losses.into_iter().filter(|(_, losses)| losses.len() >= MOST_LOSSES) {
            let last = losses[losses.len() - 1];
            let was_beside = |other: Observation| {
                let overlaps = other.step.leased < last.step.reported && last.step.leased < other.step.reported;
                overlaps && other.node != node && other.step.lease.agent == last.step.lease.agent
            };
            if losses.len() == MOST_LOSSES && case.ended_steps().filter(is_lost).any(was_beside) {
                suspects.push(node);
            } else {
                blamed.push((last.index, losses.len()));
            }
        }
        Self { blamed, suspects }
    }
}

impl Guard for LostAgents {
    fn revisions(&self, _: Case) -> Vec<Revision> {
        let ask = |&(index, times): &(usize, usize)| {
            let question = Verdict::Question(QuestionKind::KillsAgents);
            Revision::Replace(index, question.because(Reason::LostAgents(times)))
        };
        self.blamed.iter().map(ask).collect()
    }

    fn requests(&self, case: Case) -> Requests {
        let alone = |&node: &Node| Request {
            alone: true,
            ..case.request(node)
        };
        Requests {
            blocking: self.suspects.iter().take(1).map(alone).collect(),
            ..Requests::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::outcome::{FaultKind, Outcome, Phase};
    use crate::scene::{Scene, pass};

    fn loss(message: &str) -> Outcome {
        Outcome::faulted(Phase::Unknown, FaultKind::AgentLost, message)
    }

    #[test]
    fn the_third_loss_at_a_commit_is_a_question_unless_a_result_came_between() {
        let lost = || loss(AGENT_VANISHED);
        let asks = |scene: &Scene| scene.verdicts().contains(&Verdict::Question(QuestionKind::KillsAgents));
        let mut scene = Scene::line(8);
        scene.ran(3, lost()).ran(3, lost()).ran(3, pass()).ran(3, lost());
        assert!(!asks(
            scene
                .ran(4, lost())
                .ran(3, lost())
                .ran(3, loss("its agent was stopped"))
        ));
        assert!(asks(scene.ran(3, lost())));
    }
}
