//! What a guard can do.

use crate::case::Case;
use crate::halt::Halted;
use crate::note::Note;
use crate::request::Request;
use crate::verdict::meaning::Judgement;

/// A guard is made anew from the evidence after every event, so it needs no place in the journal.
pub trait Guard {
    /// The verdicts to replace before the search sees them. To ask about one step, make its verdict a question.
    fn revisions(&self, _case: Case) -> Vec<Revision> {
        Vec::new()
    }

    /// The runs that it needs. `case` now holds the revisions of every guard.
    fn requests(&self, _case: Case) -> Requests {
        Requests::default()
    }

    fn notes(&self) -> Vec<Note> {
        Vec::new()
    }
}

#[derive(Debug, PartialEq)]
pub enum Revision {
    /// The step at this index gets another verdict.
    Replace(usize, Judgement),
    /// The step at this index failed because of its worker, and has no verdict.
    BlameWorker(usize),
}

#[derive(Debug, Default, PartialEq)]
pub struct Requests {
    /// Nothing else is run, and no answer is given, until these have run.
    pub blocking: Vec<Request>,
    /// Run before all others, while the search is open.
    pub first: Vec<Request>,
    /// These could withdraw a skip, so no halt, repair or unverified answer comes before them.
    pub skip_checks: Vec<Request>,
    /// The same, but run only then.
    pub before_giving_up: Vec<Request>,
    /// Run after the search's own requests, and only while the search is open.
    pub last: Vec<Request>,
    /// Each machine may run only one step at a time.
    pub one_at_a_time: bool,
    pub halt: Option<Halted>,
}

impl Requests {
    pub fn add(&mut self, other: Self) {
        // Two guards that block would undo each other's runs, so the earlier one goes first.
        if self.blocking.is_empty() {
            self.blocking = other.blocking;
        }
        self.first.extend(other.first);
        self.skip_checks.extend(other.skip_checks);
        self.before_giving_up.extend(other.before_giving_up);
        self.last.extend(other.last);
        self.one_at_a_time |= other.one_at_a_time;
        self.halt = self.halt.take().or(other.halt);
    }
}
