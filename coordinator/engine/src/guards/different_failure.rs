//! A failure that the model takes for something other than the symptom gets one more run, from a clean checkout.

use super::guard::{Guard, Requests};
use crate::case::Case;
use crate::event::Turn;
use crate::ids::CommitId;
use crate::note::Note;
use crate::opinion::{SURE_PERCENT, TopicKind};
use crate::request::Request;
use crate::spec::Mark;

struct Doubt {
    turn: Turn,
    commit: CommitId,
    reasoning: String,
}

pub struct DifferentFailure {
    doubts: Vec<Doubt>,
}

impl DifferentFailure {
    pub fn new(case: Case) -> Self {
        let mut doubts = Vec::new();
        for (turn, opinion) in &case.ledger.opinions {
            let topic = &opinion.topic;
            let is_about_a_failure = topic.kind == TopicKind::Failure && topic.key == case.ledger.keys.model;
            if is_about_a_failure && opinion.mark == Some(Mark::Good) && opinion.confidence >= SURE_PERCENT {
                doubts.push(Doubt {
                    turn: *turn,
                    commit: topic.commit.clone(),
                    reasoning: opinion.reasoning.clone(),
                });
            }
        }
        Self { doubts }
    }
}

impl Guard for DifferentFailure {
    fn requests(&self, case: Case) -> Requests {
        let second_look = |doubt: &Doubt| {
            let node = case.range.node(&doubt.commit)?;
            let was_run_since = case.at(node).any(|seen| seen.step.leased > doubt.turn);
            let is_settled = was_run_since || case.is_marked(node) || case.spec.deterministic;
            (!is_settled).then(|| Request {
                clean: true,
                ..case.request(node)
            })
        };
        Requests {
            last: self.doubts.iter().filter_map(second_look).collect(),
            ..Requests::default()
        }
    }

    fn notes(&self) -> Vec<Note> {
        let note = |doubt: &Doubt| Note::DifferentFailure {
            commit: doubt.commit.clone(),
            reasoning: doubt.reasoning.clone(),
        };
        self.doubts.iter().map(note).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::Event;
    use crate::opinion::{Opinion, Topic};
    use crate::scene::{Scene, fail};

    fn doubt(scene: &mut Scene, confidence: u32) {
        let key = scene.ledger.keys.model.clone();
        let topic = Topic {
            kind: TopicKind::Failure,
            key,
            commit: scene.range.commit(3),
            ..Topic::default()
        };
        let opinion = Opinion {
            topic,
            mark: Some(Mark::Good),
            confidence,
            ..Opinion::default()
        };
        scene.record(Event::Opinion(opinion.into()));
    }

    #[test]
    fn a_sure_doubt_earns_one_clean_run_and_a_note() {
        let mut scene = Scene::line(8);
        scene.ran(3, fail());
        doubt(&mut scene, SURE_PERCENT - 1);
        assert_eq!(scene.guarded().requests.last, []);

        doubt(&mut scene, SURE_PERCENT);
        assert_eq!(
            scene.guarded().requests.last,
            [Request {
                clean: true,
                ..Request::once(3, Vec::new())
            }]
        );

        let guarded = scene.ran(3, fail()).guarded();
        assert_eq!(guarded.requests.last, []);
        assert!(matches!(guarded.notes[..], [Note::DifferentFailure { .. }]));
    }
}
