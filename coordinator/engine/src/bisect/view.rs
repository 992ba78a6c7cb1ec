//! All that follows from a bisect's events. It is worked out anew whenever they change, so an undo, a changed rule
//! and a restart need no code of their own.

use std::sync::Arc;

use polysect_search::Shift;

use super::builds;
use super::conclusion::Conclusion;
use super::pace::Pace;
use super::target::{Aim, Common, Target};
use crate::advice::prior::Prior;
use crate::case::Case;
use crate::guards::list;
use crate::ids::Time;
use crate::inquiries::lookups::Lookups;
use crate::ledger::Ledger;
use crate::many::Many;
use crate::note::Note;
use crate::roster::Roster;
use crate::space::range::Range;
use crate::suite::verdicts;
use crate::verdict::judged::Judged;

/// Below the culprit of a steady test, so many passes show that a tree does not fail.
const STEADY_PATIENCE: usize = 6;

pub struct View {
    /// The verdicts of the steps as a whole.
    pub steps: Judged,
    /// The target that the status speaks of, and then any others that the same probes can serve.
    pub sharing: Vec<Arc<Target>>,
    /// None for a bisect that seeks one culprit.
    pub many: Option<Many>,
    pub guard_notes: Vec<Note>,
    pub conclusion: Conclusion,
    /// How the number moved at the culprit.
    pub shift: Option<Shift>,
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
        let mut steps = Judged::of(ledger, range, roster);
        let guarded = list::run(ledger, range, roster, &mut steps);

        let pace = Pace::of(ledger);
        let is_steady = range.inner.as_ref().is_some_and(|inner| inner.reference.is_steady);
        let patience = if is_steady { STEADY_PATIENCE } else { pace.patience() };
        range.search.set_patience(patience);
        range.search.set_builds(builds::of(ledger, &pace));
        if range.inner.is_none()
            && let Some(steering) = prior.update(Case::new(ledger, range, roster, &steps))
        {
            range.search.advise(&steering.weights, steering.share);
        }

        let common = Common {
            steps: Case::new(ledger, range, roster, &steps),
            guards: &guarded.requests,
            prior,
            lookups,
        };
        let many = range.spec(ledger).seeks_many().then(|| Many::of(common, patience, now));
        let mut sharing = many.as_ref().map(Many::sharing).unwrap_or_default();
        if sharing.is_empty() {
            sharing.push(
                common
                    .assess(verdicts::of_any_test(common.steps), Aim::default())
                    .into(),
            );
        }
        let grounds = common.grounds(&sharing[0]);
        let conclusion = grounds.conclude(now, || match &many {
            Some(many) => many.conclusion(common),
            None => grounds.search(),
        });
        Self {
            shift: sharing[0].assessment.findings.step,
            steps,
            sharing,
            many,
            guard_notes: guarded.notes,
            conclusion,
        }
    }

    /// The target that the status speaks of.
    pub fn focus(&self) -> &Target {
        &self.sharing[0]
    }
}
