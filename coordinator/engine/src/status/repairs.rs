//! The repairs that some verdict rests on.

use crate::case::Case;
use crate::event::Amendment;
use crate::ids::CommitId;
use crate::spec::OverlayKind;

const DIGITS: usize = 12;

pub struct UsedRepair<'a> {
    pub amendment: &'a Amendment,
    /// The commits that got it, as `--patch` takes them.
    pub range: String,
}

/// In the order of applying.
pub(super) fn used(case: Case<'_>) -> Vec<UsedRepair<'_>> {
    let is_used = |amendment: &&Amendment| {
        let mut results = case.observations().filter(|seen| seen.verdict.is_result());
        amendment.overlay.kind == OverlayKind::Repair
            && results.any(|seen| seen.step.lease.overlays.contains(&amendment.overlay))
    };
    let amendments = case.ledger.decisions.amendments.iter().rev().filter(is_used);
    amendments
        .map(|amendment| UsedRepair {
            amendment,
            range: range(case, amendment),
        })
        .collect()
}

fn range(case: Case, amendment: &Amendment) -> String {
    let abbreviate = |commit: &CommitId| commit.as_str().chars().take(DIGITS).collect::<String>();
    let (newer_end, _) = case.spec.ends();
    let newest = abbreviate(amendment.parent.as_ref().unwrap_or(newer_end));
    if amendment.is_silencing() {
        return newest;
    }
    let below = case
        .range
        .graph()
        .parents_outside(&case.range.nodes(&amendment.commits));
    match &case.range.commits(below.iter())[..] {
        [only] => format!("{}..{newest}", abbreviate(only)),
        several => several
            .iter()
            .fold(newest, |range, commit| format!("{range} ^{}", abbreviate(commit))),
    }
}
