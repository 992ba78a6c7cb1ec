//! What the search is told about this bisect's builds.

use polysect_search::{Builds, StaleCheck};

use super::pace::Pace;
use crate::ledger::Ledger;

pub fn of(ledger: &Ledger, pace: &Pace) -> Builds {
    let steps = &ledger.spec.steps;
    let has_build = !steps.build.is_empty() || !steps.fetch.is_empty();
    // An artifact is kept, so going back to its commit costs nothing.
    let builds_at_each_move = has_build && !steps.has_artifacts();
    let one_slot = ledger.steps.windows(2).all(|pair| pair[0].reported < pair[1].leased);
    Builds {
        repeat_in_blocks: builds_at_each_move && !pace.builds_are_negligible(),
        one_slot,
        // Numbers and pictures are judged against those of both ends.
        put_off_passing_end: has_build && steps.metric.is_empty() && steps.picture.is_empty(),
        stale_check: match steps.in_place {
            true => StaleCheck::Flip,
            // Several slots make two clean builds in the time of one.
            false if one_slot && builds_at_each_move => StaleCheck::CleanThenFlip,
            false => StaleCheck::Clean,
        },
        // A suite proves many culprits, so a build saved on each adds up.
        clean_is_cheap: ledger.spec.is_suite() && pace.clean_is_cheap,
    }
}
