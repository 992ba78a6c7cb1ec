//! What a guard can do.

use crate::case::Case;
use crate::note::Note;
use crate::request::Request;
use crate::verdict::meaning::Judgement;

/// A guard is made anew from the evidence after every event, so it needs no place in the journal.
pub trait Guard {
    /// The verdicts to replace before the search sees them. To halt, make a verdict a question.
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
    /// Run before all others.
    pub first: Vec<Request>,
    /// These could withdraw a skip, so no halt, repair or unverified answer comes before them.
    pub skip_checks: Vec<Request>,
    /// Run after the search's own requests, and only while the search is open.
    pub last: Vec<Request>,
}
