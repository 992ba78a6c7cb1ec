//! The advice that is being sought for a bisect: at most one hint, and one question to its model.

use crate::advice::hints;
use crate::advice::questions::Questioner;
use crate::advice::transcript::Transcript;
use crate::bisect::loaded::Bisect;
use crate::effects::{Action, Effects, Errand, Task};
use crate::ids::AdviceId;
use crate::opinion::{ModelQuestion, Topic};
use crate::state::State;

/// Ids are never reused, so the answer to a stopped errand cannot pass for a current one.
#[derive(Default)]
pub struct AdviceIds(u64);

#[derive(Default)]
pub struct Errands {
    /// As in `Load`.
    pub consults: bool,
    hinting: Option<AdviceId>,
    asking: Option<(AdviceId, Topic)>,
}

impl Errands {
    /// Starts the errands that are wanted, and stops a question that no longer is.
    pub fn send(&mut self, bisect: &Bisect, ids: &mut AdviceIds, effects: &mut Effects) {
        let question = self.next_question(bisect);
        // While the search is open, any answer is of some use.
        let is_wanted =
            |topic: &Topic| bisect.is_running() || question.as_ref().is_some_and(|next| next.topic == *topic);
        if let Some((id, _)) = self.asking.take_if(|(_, topic)| !is_wanted(topic)) {
            effects.actions.push(Action::StopAdvice(id));
        }

        let mut start = |task: Task| {
            ids.0 += 1;
            let failure = hints::bad_end_failure(bisect.case()).map(|seen| seen.index + 1);
            let id = AdviceId(ids.0);
            let errand = Errand {
                id,
                bisect: bisect.id.clone(),
                spec: bisect.ledger.spec.clone(),
                failure,
                task,
            };
            effects.actions.push(Action::Advise(errand));
            id
        };
        if self.hinting.is_none() && self.may_consult(bisect) && *bisect.top_state() == State::Running {
            self.hinting = hints::wanted(bisect.case()).map(|request| start(Task::Hint(request)));
        }
        if let (None, Some(question)) = (&self.asking, question) {
            let topic = question.topic.clone();
            self.asking = Some((start(Task::Ask(question.into())), topic));
        }
    }

    /// Returns false if the errand had been stopped.
    pub fn finish(&mut self, id: AdviceId) -> bool {
        self.hinting.take_if(|hinting| *hinting == id).is_some()
            || self.asking.take_if(|(asking, _)| *asking == id).is_some()
    }

    pub fn stop_all(self, effects: &mut Effects) {
        let running = self.hinting.into_iter().chain(self.asking.map(|(id, _)| id));
        effects.actions.extend(running.map(Action::StopAdvice));
    }

    /// Whether the model has yet to say why the culprit causes the symptom.
    pub fn is_explaining(&self, bisect: &Bisect) -> bool {
        !bisect.is_running() && self.next_question(bisect).is_some()
    }

    fn may_consult(&self, bisect: &Bisect) -> bool {
        self.consults && !bisect.spec().is_check()
    }

    fn next_question(&self, bisect: &Bisect) -> Option<ModelQuestion> {
        let case = bisect.case();
        if case.spec.model.is_none() || !self.may_consult(bisect) || Transcript::new(case).trouble().is_some() {
            return None;
        }
        let questioner = Questioner::new(case, bisect.assessment(), &bisect.prior);
        match *bisect.top_state() {
            State::Running => questioner.while_searching(),
            State::Found { culprit, .. } => questioner.explain(culprit),
            _ => None,
        }
    }
}
