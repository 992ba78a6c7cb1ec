//! A level below the culprit, with all that follows from the ledger for it.

use crate::advice::prior::Prior;
use crate::bisect::view::View;
use crate::case::Case;
use crate::ids::Time;
use crate::inquiries::lookups::Lookups;
use crate::ledger::Ledger;
use crate::roster::Roster;
use crate::space::range::Range;
use crate::state::State;

/// What every level is worked out from.
#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub ledger: &'a Ledger,
    pub roster: &'a Roster,
    pub lookups: &'a Lookups,
    pub now: Time,
}

pub struct Level {
    pub range: Range,
    pub view: View,
}

impl Level {
    pub fn of(facts: Facts, mut range: Range) -> Self {
        let Facts {
            ledger,
            roster,
            lookups,
            now,
        } = facts;
        let view = View::of(ledger, &mut range, roster, &mut Prior::default(), lookups, now);
        Self { range, view }
    }

    pub fn case<'a>(&'a self, facts: Facts<'a>) -> Case<'a> {
        Case::new(facts.ledger, &self.range, facts.roster, &self.view.focus().judged)
    }

    pub fn state(&self) -> &State {
        &self.view.conclusion.state
    }
}
