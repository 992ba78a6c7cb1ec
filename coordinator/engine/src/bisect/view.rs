//! All that follows from a bisect's events. It is worked out anew whenever they change, so an undo, a changed rule
//! and a restart need no code of their own.

use polysect_search::Assessment;

use super::builds;
use super::conclusion::{Conclusion, Grounds};
use super::pace::Pace;
use super::questions::Questions;
use crate::advice::prior::Prior;
use crate::case::Case;
use crate::guards::list;
use crate::ids::Time;
use crate::inquiries::lookups::Lookups;
use crate::ledger::Ledger;
use crate::note::Note;
use crate::roster::Roster;
use crate::space::range::Range;
use crate::verdict::judged::Judged;

pub struct View {
    pub judged: Judged,
    pub assessment: Assessment,
    pub questions: Questions,
    pub guard_notes: Vec<Note>,
    pub conclusion: Conclusion,
}

impl View {
    /// Also brings the search's patience and its prior up to date.
    pub fn of(
        ledger: &Ledger,
        range: &mut Range,
        roster: &Roster,
        prior: &mut Prior,
        lookups: &Lookups,
        now: Time,
    ) -> Self {
        let mut judged = Judged::of(ledger, range, roster);
        let guarded = list::run(ledger, range, roster, &mut judged);

        let pace = Pace::of(ledger);
        range.search.set_patience(pace.patience());
        range.search.set_builds(builds::of(ledger, &pace));
        if let Some(steering) = prior.update(Case::new(ledger, range, roster, &judged)) {
            range.search.advise(&steering.weights, steering.share);
        }

        let case = Case::new(ledger, range, roster, &judged);
        let questions = Questions::of(case);
        let mut evidence = case.evidence();
        questions.add_to(&mut evidence, case);
        let assessment = range.search.assess(&evidence);
        if !ledger.spec.steps.metric.is_empty() {
            let weighed: Vec<usize> = case.weighed().map(|(seen, _)| seen.index).collect();
            judged.place_numbers(&assessment.findings, &weighed);
        }

        let grounds = Grounds {
            case: Case::new(ledger, range, roster, &judged),
            assessment: &assessment,
            guards: &guarded.requests,
            questions: &questions,
            prior,
            lookups,
        };
        let conclusion = grounds.conclude(now);
        Self {
            judged,
            assessment,
            questions,
            guard_notes: guarded.notes,
            conclusion,
        }
    }
}
