//! The commands for one bisect, carried out in order. Each waits until the bisect's state is known.

use std::collections::VecDeque;

use super::answers;
use super::resume::Resuming;
use crate::bisect::loaded::Bisect;
use crate::effects::{Action, Effects};
use crate::event::Event;
use crate::halt::Halt;
use crate::ids::{BisectId, CallId, Time};
use crate::input::Command;
use crate::reply::{Change, Reply};
use crate::state::StateKind;

enum Task {
    Command(Command),
    FinishResume(Resuming),
}

#[derive(Default)]
pub struct Calls {
    waiting: VecDeque<(CallId, Task)>,
    done: Vec<(CallId, Reply)>,
}

impl Calls {
    pub fn add(&mut self, call: CallId, command: Command) {
        self.waiting.push_back((call, Task::Command(command)));
    }

    pub fn carry_out(&mut self, bisect: &mut Bisect, now: Time, effects: &mut Effects) {
        while !self.waiting.is_empty() {
            bisect.refresh(now, effects);
            if !bisect.is_settled() {
                return;
            }
            let (call, task) = self.waiting.pop_front().expect("it is not empty");
            let reply = match task {
                Task::Command(Command::Look) => Ok(Vec::new()),
                Task::Command(Command::Answer(answer)) => answers::give(bisect, answer, now, effects),
                Task::Command(Command::Cancel) => Ok(cancel(bisect, now, effects)),
                Task::Command(Command::Resume(new_spec)) => {
                    let resuming = Resuming::begin(bisect, new_spec, now, effects);
                    self.waiting.push_front((call, Task::FinishResume(resuming)));
                    continue;
                }
                Task::FinishResume(resuming) => Ok(resuming.finish(bisect, now, effects)),
            };
            self.done.push((call, reply));
        }
    }

    pub fn reply(&mut self, bisect: &BisectId, effects: &mut Effects) {
        let replies = self.done.drain(..).map(|(call, reply)| Action::Reply {
            call,
            bisect: bisect.clone(),
            reply,
        });
        effects.actions.extend(replies);
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.done.is_empty()
    }
}

fn cancel(bisect: &mut Bisect, now: Time, effects: &mut Effects) -> Vec<Change> {
    match bisect.state().kind() {
        // The culprit stands, so only the search below it ends.
        StateKind::Running if bisect.descent.is_open() => {
            let (reason, message) = ("cancelled".to_owned(), "it was cancelled".to_owned());
            bisect.record(
                Event::Halted(Halt::Recorded { reason, message }.anywhere()),
                now,
                effects,
            );
        }
        StateKind::Running | StateKind::Halted => bisect.record(Event::Cancelled, now, effects),
        StateKind::Cancelled => {}
        ended => return vec![Change::NothingToCancel(ended)],
    }
    Vec::new()
}
