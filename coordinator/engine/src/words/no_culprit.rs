//! The reason and the message for tests that have no culprit.

use polysect_text::count;

use super::notes::some_of;
use crate::many::no_culprit::NoCulprit;
use crate::suite::tally::Tally;

impl NoCulprit {
    /// One of the fixed words in `docs/suites.md`.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::AlwaysFailed => "always-failed",
            Self::Flaky { .. } => "flaky",
            Self::New(_) => "new",
            _ => "undecided",
        }
    }

    pub fn message(&self) -> String {
        match self {
            Self::AlwaysFailed => "fails at the good end too".to_owned(),
            Self::Flaky { good, bad } => format!("fails at random: {}", at_ends(*good, *bad)),
            Self::New(commit) => format!("has failed since it first ran, at {}", commit.short()),
            Self::TooRare { good, bad } => format!("fails too seldom to tell the ends apart: {}", at_ends(*good, *bad)),
            Self::PassesBetween(commit) => format!(
                "fails at both ends, but passed at {0}; to search from there, resume with --good {0}",
                commit.short()
            ),
            Self::NewOnOneSide(merge) => format!(
                "fails from the merge {} on, and does not run on one of its sides; the cause may lie on that side",
                merge.short()
            ),
            Self::NoResultAtEnd(end) => format!(
                "has no result at the {0} end; to vouch for it, mark that end {0} with --test",
                end.word()
            ),
            Self::Hidden(commits) => format!(
                "has no result at the commits that would tell {} apart; a mark with --test can stand in for one",
                some_of(commits)
            ),
            Self::BudgetSpent(budget) => format!("the budget is spent: {budget}"),
            Self::Stuck(halted) => halted.message(),
        }
    }
}

fn at_ends(good: Tally, bad: Tally) -> String {
    format!(
        "in {} of {} at the good end, and {} of {} at the bad",
        good.failed,
        count(good.results(), "run"),
        bad.failed,
        bad.results()
    )
}
