//! Why a search below the culprit ended early.

use std::fmt;

use super::notes::some_of;
use crate::below::results::Stop;
use crate::halt::Halt;

impl fmt::Display for Stop {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NoHistory => out.write_str(
                "the history between the two commits is missing, or they are unrelated. If your clone of it is \
                 shallow, run `git fetch --unshallow` there, and resume",
            ),
            Self::InPlace => out.write_str("--in-place does not search inside it; resume with `--in-place=no`"),
            Self::NoDiff => out.write_str("the diff is empty, or too large for a patch"),
            Self::TooManyHunks => out.write_str("too many hunks are needed together"),
            Self::NotAlone => out
                .write_str("by itself it cannot be tested, or does not fail as the culprit does; its steps say which"),
            Self::Among(commits) => write!(out, "untestable commits hide the answer among {}", some_of(commits)),
            Self::SmallShift(commit) => write!(
                out,
                "{} moves the number most there, but by less than half of the culprit's shift",
                commit.short()
            ),
            Self::Halt(halted) => match &halted.halt {
                Halt::BudgetSpent { budget, .. } => write!(out, "the budget is spent ({budget}); raise it, and resume"),
                Halt::Question { .. } => write!(out, "{}; `polysect mark` and `resume` go on", halted.message()),
                _ => out.write_str(&halted.message()),
            },
        }
    }
}
